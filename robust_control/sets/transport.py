"""Balls that move mass: first at a cost within a budget, then a share of it anywhere for free."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number
from robust_control.sets import distances
from robust_control.sets import transport_kernel as kernel
from robust_control.sets.base import Radius
from robust_control.sets.batch import Batch, Layouts, Worst
from robust_control.sets.built_in import BuiltInBall
from robust_control.sets.geometry import Geometry, Ground, build_geometry

_NO_INFLUENCE = np.empty(0)


class Transport(BuiltInBall):
    """The free share is `_fixed_share + _share_rate * radius`."""

    convex = True
    _fixed_share = 0.0
    _share_rate = 0.0

    @property
    def acts_at_zero(self) -> bool:
        return self._fixed_share > 0

    def effort(self, geometry: Any) -> float:
        if geometry.search == kernel.ROUTES:
            return 10.0 + 2.0 * len(geometry.route_targets) / len(geometry.route_bounds)
        return 5.0 if geometry.search == kernel.STILL else 25.0

    def _run_kernel(self, batch: Batch, geometry: Any, radii: Floats, out: Worst) -> None:
        self._run(batch, geometry, radii, out, _NO_INFLUENCE)

    def influence(self, batch: Batch, geometry: Any, radii: Floats, worst: Worst) -> Floats:
        influence = np.zeros(len(batch.z))
        self._run(batch, geometry, radii, worst, influence)
        return influence

    def _run(self, batch: Batch, geometry: Any, radii: Floats, out: Worst, influence: Floats) -> None:
        width = int(batch.size.max()) + 1
        floats = batch.workspace.array("transport", kernel.FLOAT_ROWS * width).reshape(-1, width)
        indices = batch.workspace.array("transport indices", kernel.INDEX_ROWS * width, np.uint32).reshape(
            -1, width
        )
        shortlist = batch.workspace.array(
            "shortlist", min(width * width, len(geometry.route_targets)) + 1, np.uint32
        )
        arguments: Any = *batch[:6], *geometry, radii, self._fixed_share, self._share_rate, *out, influence
        arguments += floats, indices, shortlist
        kernel.maximise(*arguments)


class TotalVariation(Transport):
    """Total variation, ½ Σ |q − p|: the share of the mass that may move anywhere.

    An L1 budget is twice this radius.
    """

    reach = "costliest"
    largest_radius = 1.0
    _share_rate = 1.0

    def _kernel_geometry(self, layouts: Layouts, radius: float, names: tuple[str, ...]) -> Geometry:
        return Geometry()

    def variation_bound(self, radius: float, spacing: float) -> float:
        return 2 * radius

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        return float(np.abs(q - p).sum() / 2)


class Nominal(TotalVariation):
    """No ambiguity: what `ball=None` means."""

    reach: ClassVar[Any] = "observed"


class GroundedTransport(Transport):
    """A ball that measures how far mass moves."""

    needs_positions = True

    def __init__(
        self,
        radius: Radius = None,
        *,
        metric: str = "euclidean",
        scale: Any = None,
        confidence: float | None = None,
        bound: str = "tight",
    ) -> None:
        super().__init__(radius, confidence=confidence, bound=bound)
        self.ground = Ground(metric, scale)

    @property
    def metric(self) -> str:
        return self.ground.metric

    @property
    def scale(self) -> Any:
        return self.ground.scale

    def variation_bound(self, radius: float, spacing: float) -> float:
        carried = (radius / spacing) ** self.order if radius < spacing else 1.0
        return 2 * (carried + self._fixed_share + self._share_rate * radius)

    def covering_radius(self, diameters: Floats) -> Floats:
        return diameters

    def unit_steps(self, directions: Floats, names: tuple[str, ...]) -> Floats:
        steps = directions * self.ground.units(directions.shape[1], names)
        return steps / self.ground.length(steps, names)[:, None]

    def _kernel_geometry(self, layouts: Layouts, radius: float, names: tuple[str, ...]) -> Geometry:
        return build_geometry(layouts, self.ground, self.order, radius, names)

    def _for_variables(self, names: tuple[str, ...]) -> Self:
        if not isinstance(self.scale, Mapping):
            return self
        named = copy.copy(self)
        named.ground = replace(self.ground, names=names)
        return named

    def settings(self) -> dict[str, Any]:
        metric = None if self.metric == "euclidean" else self.metric
        return {"metric": metric, "scale": self.scale} | super().settings()


class Wasserstein(GroundedTransport):
    """The Wasserstein distance: the `order`-mean of how far the mass moves.

    Args:
        radius: In the units of the disturbance, or of `positions`.
        order: From 1 to inf. With inf, no mass moves farther than the radius.
        metric: `"euclidean"`, `"cityblock"` or `"chebyshev"`.
        scale: One unit for each variable, as a list or a dict by name. Distances are measured in them.
        confidence: In place of a radius, the probability with which the ball must hold the true law.
        bound: `"tight"` or `"classical"`.
    """

    def __init__(
        self,
        radius: Radius = None,
        order: float = 1,
        *,
        metric: str = "euclidean",
        scale: Any = None,
        confidence: float | None = None,
        bound: str = "tight",
    ) -> None:
        super().__init__(radius, metric=metric, scale=scale, confidence=confidence, bound=bound)
        if not (is_number(order) and order >= 1):
            raise ModelError(f"order={order!r} must be a number from 1 to math.inf.")
        self.order = float(order)

    def radius_for(self, steps: Floats, points: Floats, weights: Floats, names: tuple[str, ...]) -> Floats:
        return steps * (np.sqrt(weights @ self.ground.length(points - weights @ points, names) ** 2) or 1.0)

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        return distances.wasserstein(q, p, points, self.ground, self.order)

    def settings(self) -> dict[str, Any]:
        order = int(self.order) if self.order.is_integer() else self.order
        return {"order": None if order == 1 else order} | super().settings()


class Prokhorov(GroundedTransport):
    """The Prokhorov distance: all mass may move by the radius, and a share equal to it may move anywhere.

    Args:
        radius: Both a distance and a probability, so choose `scale` with care.
        mass: The share that may move anywhere, if it should differ from the radius.
        metric: `"euclidean"`, `"cityblock"` or `"chebyshev"`.
        scale: One unit for each variable, as a list or a dict by name.
        confidence: In place of a radius, the probability with which the ball must hold the true law.
        bound: `"tight"` or `"classical"`.
    """

    convex = False
    order = np.inf

    def __init__(
        self,
        radius: Radius = None,
        mass: float | None = None,
        *,
        metric: str = "euclidean",
        scale: Any = None,
        confidence: float | None = None,
        bound: str = "tight",
    ) -> None:
        super().__init__(radius, metric=metric, scale=scale, confidence=confidence, bound=bound)
        if mass is not None and not (is_number(mass) and 0 <= mass <= 1):
            raise ModelError(f"mass={mass!r} must be a probability, from 0 to 1.")
        self.mass = mass
        self._fixed_share, self._share_rate = (0.0, 1.0) if mass is None else (float(mass), 0.0)

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        return distances.prokhorov(q, p, points, self.ground, self.mass)

    def covering_radius(self, diameters: Floats) -> Floats:
        return np.minimum(diameters, 1.0) if self.mass is None else diameters

    def settings(self) -> dict[str, Any]:
        return {"mass": self.mass} | super().settings()


class BoundedLipschitz(GroundedTransport):
    """Dudley's metric: the largest gap in the mean of a function with sup |f| + Lip(f) ≤ 1.

    Args:
        radius: At most 2. It mixes distance with probability, so choose `scale` with care.
        metric: `"euclidean"`, `"cityblock"` or `"chebyshev"`.
        scale: One unit for each variable, as a list or a dict by name.
        confidence: In place of a radius, the probability with which the ball must hold the true law.
        bound: `"tight"` or `"classical"`.
    """

    largest_radius = 2.0
    _share_rate = 0.5

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        return distances.bounded_lipschitz(q, p, points, self.ground)

    def covering_radius(self, diameters: Floats) -> Floats:
        return 2 * diameters / (2 + diameters)
