"""Ground distances between points, in the forms that the transport kernel searches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import EPSILON, Columns, Floats, Ints, cuts, offsets, ranges
from robust_control.errors import ModelError, TooLargeError, suggest
from robust_control.inputs.numbers import finite_floats
from robust_control.runtime.memory import require_memory
from robust_control.sets.batch import Layouts
from robust_control.sets.transport_kernel import DEAREST, LINE, ROUTES, STILL

METRICS = {"euclidean": 2, "cityblock": 1, "chebyshev": np.inf}
MOST_ROUTES = 2**28


@dataclass(frozen=True)
class Ground:
    """A norm on differences, after dividing each variable by its own unit."""

    metric: str = "euclidean"
    scale: Any = None
    names: tuple[str, ...] = ()  # of the variables, for callers that have only coordinates

    def __post_init__(self) -> None:
        if self.metric not in METRICS:
            raise ModelError(f"metric={self.metric!r} is not known. {suggest(self.metric, METRICS)}")
        if self.scale is not None:
            units = list(self.scale.values()) if isinstance(self.scale, Mapping) else self.scale
            if not (finite_floats(units, "scale") > 0).all():
                raise ModelError(f"scale={self.scale!r} must be positive: one unit for each variable.")

    def units(self, count: int, names: tuple[str, ...] = ()) -> Floats:
        scale = 1.0 if self.scale is None else self.scale
        if isinstance(scale, Mapping):
            names = names or self.names
            keys = [
                name if name in scale else name.partition("[")[0] for name in names
            ]  # a vector's serves its entries
            if set(scale) != set(keys):
                raise ModelError(
                    f"scale names {list(scale)}, but the variables are {list(names) or 'unnamed'}."
                )
            scale = [scale[key] for key in keys]
        if np.shape(scale) not in ((), (count,)):
            raise ModelError(f"scale={self.scale!r} must have one unit for each of {count} variables.")
        return np.ones(count) * scale

    def length(self, differences: Floats, names: tuple[str, ...] = ()) -> Floats:
        """The length of each vector along the last axis."""
        scaled = differences / self.units(differences.shape[-1], names)
        return np.linalg.norm(scaled, METRICS[self.metric], axis=-1)

    def slack(self, points: Floats, names: tuple[str, ...] = ()) -> float:
        """How much rounding of the coordinates can lengthen a distance."""
        return 8 * EPSILON * float(self.length(np.abs(points).max(axis=0), names))


class Geometry(NamedTuple):
    """The kernel's arguments that describe the points."""

    search: int = STILL
    order: float = 1.0
    line: Floats = np.empty(0)
    slack: float = 0.0
    route_bounds: Ints = np.empty(0, np.int64)  # for each point, its routes as a source
    route_targets: Columns = np.empty(0, np.uint32)
    route_costs: Floats = np.empty(0)  # (distance / route_unit) ** order; the distance itself for order inf
    route_unit: float = 1.0


def build_geometry(layouts: Layouts, ground: Ground, order: float, radius: float, names: Any) -> Geometry:
    points, slack = layouts.points, ground.slack(layouts.points, names)
    if points.shape[1] > 1:
        return _routes(layouts, ground, order, radius, names, slack)
    line = points[:, 0] / ground.units(1, names)[0]
    repeated = np.diff(line) == 0
    inner = layouts.bounds[(layouts.bounds > 0) & (layouts.bounds < len(line))]
    repeated[inner - 1] = False
    if repeated.any():
        raise _repeated(points[repeated.argmax()])
    return Geometry(LINE, order, line, slack)


def _repeated(point: Floats) -> ModelError:
    return ModelError(f"Two points or positions are both {point.tolist()}. Merge them or move one.")


def _routes(
    layouts: Layouts, ground: Ground, order: float, radius: float, names: Any, slack: float
) -> Geometry:
    """For each source, the common points of its layout and its own added ones, nearest first."""
    points, count = layouts.points, len(layouts.points)
    first = np.repeat(layouts.bounds[:-1], np.diff(layouts.bounds))
    layout = np.repeat(np.arange(len(layouts.bounds) - 1), np.diff(layouts.bounds))
    owners = np.full(count, -1) if layouts.owners is None else layouts.owners
    # Sort the points into lists: one for each layout, then one for each owner.
    lists = np.where(owners < 0, layout, len(layouts.bounds) + first + owners)
    listed = np.argsort(lists, kind="stable")
    list_sizes = np.bincount(lists, minlength=len(layouts.bounds) + count)
    list_starts = offsets(list_sizes)
    sources = np.flatnonzero(layouts.sources)
    own_lists = np.stack([layout[sources], len(layouts.bounds) + sources], axis=1)
    sizes = list_sizes[own_lists].sum(axis=1)
    total = int(sizes.sum())
    remedy = "Use fewer points or grid nodes, a narrower support, or a ball that needs no distances."
    if total > MOST_ROUTES:
        raise TooLargeError(
            f"The problem is too large: {total:,} pairs of points, over {MOST_ROUTES:,}. {remedy}"
        )
    require_memory(24 * total, f"the distances between {total:,} pairs of points", remedy)

    unit = radius if 0 < radius < np.inf else 1.0
    kept, targets, costs = np.zeros(count, np.int64), [], []
    for low, high in cuts(sizes, 2**18):
        chosen = own_lists[low:high].ravel()
        to = listed[ranges(list_starts[chosen], list_sizes[chosen])]
        origin = np.repeat(sources[low:high], sizes[low:high])
        distance = ground.length(points.take(to, axis=0) - points.take(origin, axis=0), names)
        if (twins := (distance == 0) & (to != origin) & (owners[to] < 0)).any():
            raise _repeated(points[to[twins.argmax()]])
        if order == np.inf:
            within = distance <= radius + slack
            to, origin, distance = to[within], origin[within], distance[within]
        ranked = np.argsort(np.where(to == origin, -1.0, distance))
        ranked = ranked[np.argsort((origin - origin[0]).astype(_narrowest(origin))[ranked], kind="stable")]
        kept += np.bincount(origin, minlength=count)
        targets.append((to - first[to])[ranked].astype(np.uint32))
        with np.errstate(over="ignore"):
            costs.append(
                distance[ranked]
                if order == np.inf
                else np.minimum((distance[ranked] / unit) ** order, DEAREST)
            )
    return Geometry(
        ROUTES, order, np.empty(0), slack, offsets(kept), np.concatenate(targets), np.concatenate(costs), unit
    )


def _narrowest(increasing: Ints) -> type:
    """NumPy sorts 16-bit keys by radix, several times faster than wider ones."""
    return np.uint16 if increasing[-1] - increasing[0] < 2**16 else np.int64
