"""The points to which nature may move the disturbance.

They are the samples, nodes that span the space, and points at the radius's own scale around each sample.
Without the last, a radius that is small against the nodes' spacing would lose its effect.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product as combinations
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints, distinct_rows, offsets, product
from robust_control.data.merging import Weighted
from robust_control.models.spaces import Spaces
from robust_control.sets.ambiguity_set import AmbiguitySet
from robust_control.sets.base import Ball
from robust_control.sets.batch import Layouts
from robust_control.sets.by_value import at_points

# Lengths of the added moves, in radii. On a line they cost about 1% of the premium at order 2.
_LINE_RUNGS = np.array([0.35, 0.65, 1.35, 1.8, 2.5, 3.6, 5.5, 8.5, 13.0])
_SPACE_RUNGS = np.array([0.5, 1.55, 2.5, 4.5])
_PLANE_DIRECTIONS = 16
_NODES_SUFFICE = 3.5  # spacings: moves longer than this are matched well by the nodes


class Support:
    """The points of several laws, end to end."""

    def __init__(
        self,
        laws: Sequence[Weighted],
        radii: Floats,
        ball: AmbiguitySet,
        spaces: Spaces,
        axes: list[Floats],
        detail: int,
    ) -> None:
        """`radii` has a row for each law: those at which it is used. `detail` doubles the short moves."""
        parts = [
            _points(law, own.min(), ball, spaces, axes, detail) for law, own in zip(laws, radii, strict=True)
        ]
        self.points, self.weights, owners, _ = map(np.concatenate, zip(*parts, strict=True))
        self.places = [part.places for part in parts]  # of each law's own points, among those that it gets
        self.columns = np.ascontiguousarray(self.points.T)
        self.size = np.array([len(part.weights) for part in parts])
        bounds = offsets(self.size)
        self.start = bounds[:-1]
        self.targets = np.arange(len(self.weights), dtype=np.uint32)
        layouts = Layouts(self.points, bounds, self.weights > 0, owners)
        self.geometry = geometry_of(ball, spaces, layouts, self.weights, radii)


def geometry_of(ball: AmbiguitySet, spaces: Spaces, layouts: Layouts, weights: Floats, radii: Floats) -> Any:
    """What a set needs to know of some laws' points. `radii` has a row for each law."""
    if ball.limit_risk is None:
        marks = tuple(at_points(array, spaces, layouts.points) for array in ball.outcome_arrays())
    else:
        counts = np.diff(layouts.bounds)
        sizes = np.repeat(radii.reshape(len(counts), -1)[:, 0], counts)  # see `Ambiguity.radii`
        marks = ball.marks_from_counts(np.rint(weights * sizes), sizes, logged=False)
    continuous = any(space.continuous for space in spaces.values())
    return ball.prepare(
        replace(layouts, marks=marks, continuous=continuous), float(radii.max()), tuple(spaces)
    )


class _Points(NamedTuple):
    points: Floats
    weights: Floats
    owners: Ints
    places: Ints


def _points(
    law: Weighted, radius: float, ball: Any, spaces: Spaces, axes: list[Floats], detail: int
) -> _Points:
    if ball.reach == "observed":
        return _Points(law.points, law.weights, np.full(len(law.weights), -1), np.arange(len(law.weights)))
    common = product(axes)
    continuous = any(space.continuous for space in spaces.values())
    if continuous and len(axes) == 1:
        common = np.concatenate(
            [common, ball.further_points(law.points, law.weights, axes[0], detail)[:, None]]
        )
    laddered = continuous and ball.has_radius and 0 < radius < np.inf
    laddered = laddered and (ball.order > 1 or _is_lopsided(ball, spaces, axes))
    if laddered and len(axes) == 1:
        step = radius * float(ball.unit_steps(np.ones((1, 1)), tuple(spaces))[0, 0])
        common = np.concatenate([common, _line_ladder(law, step, ball.order, axes[0], detail)[:, None]])
    points, places = distinct_rows(_unify(np.concatenate([law.points, common]), len(law.points)))
    weights = np.bincount(places[: len(law.points)], law.weights, len(points)).astype(np.float64)
    owners = np.full(len(points), -1)
    if laddered and len(axes) > 1:
        sources = np.flatnonzero(weights)
        moves = _space_ladder(law, radius, ball, spaces, axes, detail)
        ends = np.array([space.ends for space in spaces.values()]).T
        added = np.clip(points[sources, None] + moves, *ends).reshape(-1, len(axes))
        points, weights = np.concatenate([points, added]), np.append(weights, np.zeros(len(added)))
        owners = np.append(owners, np.repeat(sources, len(moves)))
    return _Points(points, weights, owners, places[: len(law.points)])


def _is_lopsided(ball: Ball, spaces: Spaces, axes: list[Floats]) -> bool:
    """At order 1 a move to a node can stand for a short one, but only if nodes lie in every direction."""
    if not ball.needs_positions or len(axes) == 1:
        return False
    units = np.diag(ball.unit_steps(np.eye(len(axes)), tuple(spaces)))
    free = [k for k, space in enumerate(spaces.values()) if space.continuous and len(axes[k]) > 1]
    spacings = [np.diff(axes[k]).max() / units[k] for k in free]
    return bool(spacings) and max(spacings) > 1.5 * min(spacings)


def _unify(points: Floats, samples: int) -> Floats:
    """Make coordinates that differ only by rounding equal, keeping a sample's where there is one."""
    for column in points.T:
        order = np.argsort(column)
        ordered = column[order]
        fresh = np.append(True, np.diff(ordered) > 4 * EPSILON * np.abs(ordered).max())
        cluster = np.empty(len(column), dtype=np.int64)
        cluster[order] = np.cumsum(fresh) - 1
        chosen = ordered[fresh]
        chosen[cluster[:samples]] = column[:samples]
        column[:] = chosen[cluster]
    return points


def _rungs(table: Floats, law: Weighted, order: float, radius_in_spacings: float) -> Floats:
    """The rungs that a sample can afford and that the nodes do not already offer."""
    if order in (1, np.inf):
        return table[:0]
    affordable = table < 1.5 * law.weights.min() ** (-1 / order)
    return table[affordable & (table * radius_in_spacings < _NODES_SUFFICE)]


def _denser(rungs: Floats, detail: int) -> Floats:
    """With a rung between each two, and one more at the foot, `detail` times over."""
    for _ in range(detail):
        full = np.union1d(rungs, [1.0])
        rungs = np.union1d(rungs, np.append(np.sqrt(full[1:] * full[:-1]), rungs[0] / 2))
    return rungs


def _line_ladder(law: Weighted, step: float, order: float, nodes: Floats, detail: int) -> Floats:
    samples, spacing = law.points, float(np.diff(nodes).max(initial=0.0))
    ladder = [(samples + [-step, step]).ravel()]  # noqa: RUF005
    if spacing > 0 and len(rungs := _rungs(_denser(_LINE_RUNGS, detail), law, order, step / spacing)):
        # On a common lattice that includes the nodes, close samples share their rungs.
        pitch = spacing / 2.0 ** max(np.ceil(np.log2(3.5 * 2**detail * spacing / step)), 0)
        lattice = np.rint((samples + step * np.append(-rungs, rungs) - nodes[0]) / pitch)
        ladder.append(nodes[0] + pitch * np.unique(lattice))
    return np.clip(np.concatenate(ladder), nodes[0], nodes[-1])


def _space_ladder(
    law: Weighted, radius: float, ball: Ball, spaces: Spaces, axes: list[Floats], detail: int
) -> Floats:
    free = np.flatnonzero([space.continuous for space in spaces.values()])
    if len(free) == 2:
        angles = np.linspace(0, 2 * np.pi, _PLANE_DIRECTIONS * 2**detail, endpoint=False)
        fan = np.round(np.stack([np.cos(angles), np.sin(angles)], axis=1), 15)
    else:
        signs = np.array(
            list(combinations(np.linspace(-1, 1, 5 if detail and len(free) == 3 else 3), repeat=len(free)))
        )
        moved = np.count_nonzero(signs, axis=1)
        fan = signs[
            (np.abs(signs).max(axis=1) == 1) if len(free) <= 4 else (moved == 1) | (moved == len(free))
        ]
    directions = np.zeros((len(fan), len(axes)))
    directions[:, free] = fan
    steps = radius * ball.unit_steps(directions, tuple(spaces))
    spacings = np.array([np.diff(axes[k]).max(initial=0.0) or np.inf for k in free])
    rungs = _rungs(
        _denser(_SPACE_RUNGS, detail), law, ball.order, (np.abs(steps[:, free]).max(axis=0) / spacings).min()
    )
    return (np.append(1.0, rungs)[:, None, None] * steps).reshape(-1, len(axes))
