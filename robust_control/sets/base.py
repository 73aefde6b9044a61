"""The base class of every ambiguity set."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError, suggest
from robust_control.inputs.labelled import read_labelled
from robust_control.inputs.numbers import (
    as_floats,
    finite_floats,
    is_number,
    locate,
    plain,
    probabilities,
    share,
)
from robust_control.runtime.pickling import Portable
from robust_control.runtime.workspace import Workspace
from robust_control.sets.batch import Batch, Layouts, Worst

BOUNDS = ("tight", "classical", "asymptotic")
REACHES = ("observed", "costliest", "anywhere")
Radius = float | Callable[[int], float] | Floats | None


@dataclass(frozen=True)
class WorstCase:
    """The largest expected cost over a ball.

    Attributes:
        value: That expected cost.
        weights: A law in the ball that attains it.
    """

    value: float
    weights: Floats


class _Offer(NamedTuple):
    """What a call of `worst_law` needs beyond its row."""

    points: Floats
    ball: "Ball"  # one that knows the variables' names


class Ball:
    """All laws within `radius` of the nominal one.

    To add a ball, subclass this and write `worst_law`.

    Args:
        radius: A number, a function of the sample size, or for a tabular model an `(S, A)` array.
        confidence: In place of a radius, the probability with which the ball must hold the true law.
        bound: How `confidence` becomes a radius: `"tight"`, `"classical"` or `"asymptotic"`.

    Attributes:
        reach: Where the worst case can put mass: on `"observed"` points only, on those and the
            `"costliest"` other point, or `"anywhere"`, depending on the points' coordinates.
        convex: Whether the distance is convex in the candidate law, as `SRectangular` needs.
    """

    reach: ClassVar[Literal["observed", "costliest", "anywhere"]] = "anywhere"
    convex: ClassVar[bool] = False
    compiled: ClassVar[bool] = False  # a built-in kernel finds the worst case: exactly, and without the GIL
    needs_positions: ClassVar[bool] = False
    largest_radius: ClassVar[float] = np.inf  # every law lies within this of every other

    radius: Any = None
    labelled_radius: Any = None  # the radius as given, if it came with labels
    confidence: float | None = None
    bound: str = "tight"
    order: float = 1.0  # the worst case is concave in radius**order; above 1, short moves matter

    def __init__(
        self, radius: Radius = None, *, confidence: float | None = None, bound: str = "tight"
    ) -> None:
        if radius is not None and confidence is not None:
            raise ModelError("Give a ball either a radius or confidence=, not both.")
        if confidence is not None:
            confidence = share(confidence, "confidence")
        if bound not in BOUNDS:
            raise ModelError(f"bound={bound!r} is not known. {suggest(bound, BOUNDS)}")
        self.radius, self.confidence, self.bound = read_radius(radius), confidence, bound
        self.labelled_radius = _if_labelled(radius)

    def __init_subclass__(cls) -> None:
        if cls.reach not in REACHES:
            raise ModelError(
                f"{cls.__name__}.reach = {cls.reach!r} is not known. {suggest(cls.reach, REACHES)}"
            )

    def worst_law(self, costs: Floats, weights: Floats, points: Floats, radius: float) -> Floats:
        """The law within `radius` of `weights` that has the largest expected cost.

        Args:
            costs: The cost of each of K points.
            weights: Their nominal probabilities. Some may be 0.
            points: Their coordinates: `(K,)` for one variable and `(K, d)` for several.
            radius: A positive number.
        """
        raise ModelError(
            f"{type(self).__name__} must define worst_law(self, costs, weights, points, radius)."
        )

    def with_radius(self, radius: Radius) -> Self:
        """A copy with this radius, and no `confidence`."""
        changed = copy.copy(self)
        changed.radius, changed.confidence = read_radius(radius), None
        changed.labelled_radius = _if_labelled(radius)
        return changed

    def worst_case(self, costs: Any, weights: Any, points: Any = None) -> WorstCase:
        """Maximise the expected cost over the ball around `weights`.

        Args:
            costs: The cost of each of K points.
            weights: Their nominal probabilities.
            points: Their coordinates, `(K,)` or `(K, d)`; 0, 1, 2, ... by default.
        """
        if not is_number(self.radius):
            raise ModelError(f"worst_case needs a numeric radius, which {self} lacks. Use with_radius.")
        z = finite_floats(costs, "costs")
        p = read_pmf(weights, z.shape, "weights")
        return solve_row(self.prepare, self.maximise, z, p, read_coordinates(points, len(p)), self.radius)

    def distance(self, q: Any, p: Any, points: Any = None) -> float:
        """The distance from the centre `p` to the candidate `q`, two laws on the same points.

        A transport distance takes a move of under 2e-15 of the mass for rounding, and leaves it out.
        """
        p = read_pmf(p, np.shape(p), "p")
        return float(self._distance(read_pmf(q, p.shape, "q"), p, read_coordinates(points, len(p))))

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        raise ModelError(f"{type(self).__name__} has no distance. Define distance(self, q, p, points=None).")

    @property
    def acts_at_zero(self) -> bool:
        """Whether radius 0 still leaves the adversary a choice."""
        return False

    def radius_for(self, steps: Floats, points: Floats, weights: Floats, names: tuple[str, ...]) -> Floats:
        """Radii that move a mean by roughly these many standard deviations of a law."""
        return steps

    def covering_radius(self, diameters: Floats) -> Floats:
        """The largest distance between two laws whose points lie within these diameters."""
        return np.full(len(diameters), self.largest_radius)

    def variation_bound(self, radius: float, spacing: float) -> float:
        """A bound on Σ |q − p| in the ball, if no two points are closer than `spacing`."""
        return 2.0

    def unit_steps(self, directions: Floats, names: tuple[str, ...]) -> Floats:
        """Each direction, stretched to length 1 in the ground metric."""
        return directions / np.linalg.norm(directions, axis=1, keepdims=True)

    def prepare(self, layouts: Layouts, radius: float, names: tuple[str, ...]) -> Any:
        """Whatever `maximise` needs to know of the points, for radii up to `radius`."""
        points = layouts.points[:, 0] if layouts.points.shape[1] == 1 else layouts.points
        return _Offer(points, self._for_variables(names))

    def _for_variables(self, names: tuple[str, ...]) -> Self:
        """This ball, able to apply its settings by name to columns of coordinates."""
        return self

    def effort(self, geometry: Any) -> float:
        """Roughly the nanoseconds that `maximise` spends on each outcome."""
        return 100.0

    def maximise(
        self, batch: Batch, geometry: Any, radii: Floats, out: Worst, scales: Floats | None = None
    ) -> None:
        """Solve every row. A row with a cost that is not finite gets NaN.

        Slopes are needed only if `scales` is given: for each row, the largest radius that they serve.
        """
        for row, (z, p, points, q) in enumerate(_rows(batch, geometry.points, out.q)):
            radius = radii[row]
            out.magnitude[row] = np.abs(z).max()
            if not np.isfinite(out.magnitude[row]):
                out.value[row] = np.nan
                continue
            q[:] = geometry.ball._checked_law(z, p, points, radius)
            out.value[row] = q @ z
            if scales is not None:
                # A chord of a concave function bounds it like a tangent, outside the chord's own short span.
                scale, order, step = scales[row] or 1.0, self.order, 1e-6
                wider = scale * ((radius / scale) ** order + step) ** (1 / order)
                rise = max((geometry.ball._checked_law(z, p, points, wider) - q) @ z, 0)
                out.slope[row] = rise / step * order * (radius / scale) ** (order - 1) / scale
                out.magnitude[row] += 1e5 * np.ptp(z) + 1e4 * out.magnitude[row]

    def influence(self, batch: Batch, geometry: Any, radii: Floats, worst: Worst) -> Floats:
        """Fill `worst`, and return the value's derivative in each weight, up to a constant."""
        self.maximise(batch, geometry, radii, worst)
        influence, step = np.zeros(len(batch.z)), 1e-6
        for row, (z, p, points, h) in enumerate(_rows(batch, geometry.points, influence)):
            for k in np.flatnonzero(p):
                tilted = (1 - step) * p
                tilted[k] += step
                law = geometry.ball._checked_law(z, tilted, points, radii[row])
                h[k] = (law @ z - worst.value[row]) / step
        return influence

    def _checked_law(self, z: Floats, p: Floats, points: Floats, radius: float) -> Floats:
        if radius == 0 and not self.acts_at_zero:
            return p
        what = f"{type(self).__name__}.worst_law at radius {radius:g}"
        try:
            law = self.worst_law(z.copy(), p.copy(), points.copy(), float(radius))
        except Exception as error:
            if isinstance(error, TypeError) and not _takes_four_arguments(self.worst_law):
                raise ModelError(
                    f"{what} raised {error!r}. It must take (self, costs, weights, points, radius)."
                ) from error
            error.add_note(f"Raised in {what}.")
            raise
        if law is None or (isinstance(law, tuple) and not all(map(is_number, law))):
            raise ModelError(
                f"{what} returned {law!r:.40}. It must return just the law, one probability a point."
            )
        q = read_pmf(law, z.shape, what)
        if (q - p) @ (z - z.min()) < -1e-6 * np.ptp(z):
            raise ModelError(
                f"{what} returned a law with expected cost {q @ z:.6g}, below the nominal {p @ z:.6g}. It "
                "must maximise the expected cost; the library negates rewards itself."
            )
        if self.reach == "observed" and (q[p == 0] > 0).any():
            raise ModelError(f"{what} put mass on a point of weight 0. Set reach = 'anywhere' on the class.")
        return q

    def settings(self) -> dict[str, Any]:
        """The arguments, other than the radius, that differ from their defaults."""
        return {"confidence": self.confidence, "bound": None if self.bound == "tight" else self.bound}

    def __repr__(self) -> str:
        if isinstance(self.radius, np.ndarray):
            parts = [f"<array {self.radius.shape}>"]
        else:
            parts = (
                [] if self.radius is None else ["<function>" if callable(self.radius) else f"{self.radius:g}"]
            )
        parts += [f"{name}={value!r}" for name, value in self.settings().items() if value is not None]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        state = dict(self.__dict__)
        if callable(self.radius):
            state["radius"] = Portable(self.radius)
        return state

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin


def _takes_four_arguments(method: Callable[..., Any]) -> bool:
    try:
        inspect.signature(method).bind(*range(4))
    except TypeError:
        return False
    return True


def solve_row(
    prepare: Callable[[Layouts, float, tuple[str, ...]], Any],
    maximise: Callable[[Batch, Any, Floats, Worst], None],
    z: Floats,
    p: Floats,
    coordinates: Floats,
    radius: float,
) -> WorstCase:
    """One law's worst case, from a ball's methods for batches."""
    order = np.lexsort(coordinates.T[::-1])
    geometry = prepare(Layouts.single(coordinates[order], p[order] > 0), radius, ())
    first = np.zeros(1, dtype=np.int64)
    batch = Batch(z[order], first, np.array([len(z)]), p[order], first, first, Workspace())
    worst = Worst.empty(batch, np.empty(len(z)))
    maximise(batch, geometry, np.array([radius], dtype=np.float64), worst)
    return WorstCase(float(worst.value[0]), worst.q[np.argsort(order)])


def _rows(batch: Batch, points: Floats, like_z: Floats) -> Any:
    starts = zip(batch.start, batch.size, batch.weight_start, batch.point_start, strict=True)
    for start, size, weight_start, point_start in starts:
        weights, place = batch.weights[weight_start:][:size], points[point_start:][:size]
        yield batch.z[start:][:size], weights, place, like_z[start:][:size]


def _if_labelled(radius: Any) -> Any:
    return None if read_labelled(radius, "state") is None else copy.deepcopy(radius)


def read_radius(radius: Any) -> Any:
    if radius is None or callable(radius):
        return radius
    table = read_labelled(radius, "state")
    array = as_floats(radius if table is None else table.values, "The radius")
    if (bad := ~(array >= 0)).any():
        raise ModelError(f"The radius must be a number from 0, not {locate(bad, array)}.")
    return plain(array.copy())


def read_pmf(weights: Any, shape: tuple[int, ...], what: str) -> Floats:
    array = finite_floats(weights, what)
    if array.shape != shape or array.ndim != 1:
        raise ModelError(
            f"{what} has shape {array.shape}. Give one flat probability for each of {shape} points."
        )
    if abs(array.sum() - 1) > min(1e-6 * len(array), 1e-3):
        raise ModelError(f"{what} sums to {array.sum():.9g}, not 1. Divide it by its sum.")
    return probabilities(np.where(array > -1e-9, np.maximum(array, 0), array), what)


def read_coordinates(points: Any, count: int) -> Floats:
    array = np.arange(count, dtype=np.float64) if points is None else finite_floats(points, "points")
    if array.ndim not in (1, 2) or len(array) != count:
        raise ModelError(f"points has shape {array.shape}. It must be ({count},) or ({count}, d).")
    return array.reshape(count, -1)
