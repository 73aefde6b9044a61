"""Finding the states from which no decisions can keep to the rules, stage by stage from the last."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from robust_control.arrays import Bools, Floats, Ints
from robust_control.errors import ModelError
from robust_control.functions.model import final_payments
from robust_control.grid.discretisation import Polishing, discretise
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.nodes import default_counts, including
from robust_control.grid.region import ON_EDGE, RULED_OUT, Region, outline_of
from robust_control.grid.state_grid import StateGrid
from robust_control.models.encoding import read_states
from robust_control.runtime.workers import Workers

_MOST_CYCLES = 500
_SETTLED = 1e-6
_POINTS_A_ROUND = 256  # at which the edge is looked for at once
_REMEDY = "Relax feasible= or terminal=, widen the states or the decisions, or narrow the disturbances."
_MOST_SHARPENINGS, _MOST_CORNERS, _CORNER_PROBES = 5, 4, 8192
_CUT = 5e-4  # a corner that loses less is left
_APART = 1e3  # two members of a discrete space, against the range of an Interval


def with_regions(look: GridLookAhead, workers: Workers) -> GridLookAhead:
    """The same look-ahead, which avoids dead ends. It is an error if `initial` is one, or every state."""
    problem, grid, free = look.problem, look.grid, _free_to_choose(look)
    outline = outline_of(grid)
    regions = [Region(grid, outline, -np.ones(outline.count), grid.points)] * (problem.criterion.stages + 1)
    if problem.horizon:
        regions[-1] = _region(
            grid,
            outline,
            lambda states: np.isfinite(final_payments(look.model, states, forgiving=False)),
            "the terminal cost is infinite at every node",
        )
    for _ in range(1 if problem.horizon else _MOST_CYCLES):
        for t in reversed(range(problem.criterion.stages)):
            mover = free.passage(t, regions[t + 1]).first
            regions[t] = _region(
                grid,
                outline,
                lambda states, mover=mover: mover.least_excess(states, workers)[1] <= ON_EDGE,  # type: ignore[misc]
                f"from t={t} none can go on" if problem.criterion.timed else "none can go on for good",
            )
        if (
            problem.horizon
            or np.abs(regions[0].margin(outline.points) - regions[-1].margin(outline.points)).max()
            <= _SETTLED
        ):
            break
        regions[-1] = regions[0]
    if problem.initial is not None:
        states, masses = read_states(problem.initial, problem.flat.states, "initial")
        if (dead := ~regions[0].holds(states) & (masses > 0)).any():
            raise ModelError(
                f"initial, at {look.rules.where(states[dead.argmax()], 0)}, is a dead end: whatever is "
                "decided, some disturbances leave no decision later on, or an infinite terminal cost. "
                f"{_REMEDY}"
            )
    return look.on(look.plan, regions if problem.horizon else regions[:-1])


def _free_to_choose(look: GridLookAhead) -> GridLookAhead:
    """Dead ends belong to the problem, not to a policy. The solver's own nodes must not add to them."""
    plan, problem = look.plan, look.problem
    decisions = {**problem.flat.actions, **problem.flat.recourse}
    if look.policy is not None:
        plan = discretise(look.model, default_counts(problem) | plan.intervals(problem), decisions)
    elif plan.polishing is None:
        return look
    names = plan.polishing.names if plan.polishing else tuple(k for k, s in decisions.items() if s.continuous)
    plan = replace(plan, polishing=Polishing(names, np.inf) if names else None)
    return GridLookAhead(look.model, look.laws, look.ambiguity, plan, None)


def _region(
    grid: StateGrid, outline: StateGrid, is_alive: Callable[[Floats], Bools], why_none: str
) -> Region:
    """Interpolation cuts corners off, so the outline gains nodes at the points that it wrongly leaves out."""
    rng, region = np.random.default_rng(0), _outlined(grid, outline, is_alive, why_none)
    free = grid.interpolated
    for _ in range(_MOST_SHARPENINGS if len(free) > 1 else 0):
        outline, alive = region.outline, region.margins <= ON_EDGE
        if not len(outer := _crossed_edges(outline, alive, np.array(free))[1]):
            break
        points = outline.points[rng.choice(outer, _CORNER_PROBES)]
        for k in free:
            nodes = outline.axes[k]
            places = nodes.searchsorted(points[:, k]) + rng.uniform(-1.5, 1.5, len(points))
            points[:, k] = np.interp(places, np.arange(len(nodes)), nodes)
        points = points[region.margin(points) > _CUT]
        if not len(points) or not len(missed := points[is_alive(points)]):
            break
        missed = missed[np.argsort(-region.margin(missed))]
        worst = missed[np.sort(np.unique(outline.nearest(missed), return_index=True)[1])[:_MOST_CORNERS]]
        axes = [including(x, worst[:, k]) if k in free else x for k, x in enumerate(outline.axes)]
        region = _outlined(grid, StateGrid(grid.spaces, axes), is_alive, why_none)
    return region


def _outlined(
    grid: StateGrid, outline: StateGrid, is_alive: Callable[[Floats], Bools], why_none: str
) -> Region:
    """Along each axis, the edge is found between the nodes that differ.

    Distances are taken to those points.
    """
    from scipy.spatial import KDTree

    points, alive = outline.points, is_alive(outline.points)
    if not alive.any():
        raise ModelError(f"Every state is a dead end: {why_none}. {_REMEDY}")
    margins = np.where(alive, -RULED_OUT, RULED_OUT)
    continuous = np.array([space.continuous for space in grid.spaces.values()])
    units = np.array(
        [
            np.ptp(x) or 1 if own else np.diff(x).min(initial=1) / _APART
            for own, x in zip(continuous, grid.axes, strict=True)
        ]
    )
    inner, outer = _crossed_edges(outline, alive, np.flatnonzero(continuous))
    edge = _edge_between(points[inner], points[outer], units, is_alive)
    if len(edge):
        distances = KDTree(edge / units).query(points / units, p=1, distance_upper_bound=RULED_OUT)[0]
        margins = np.minimum(distances, RULED_OUT) * np.sign(margins) + 2 * ON_EDGE * ~alive
    region = Region(grid, outline, margins, grid.points.copy())
    if (dead := ~region.alive).any():
        living = np.concatenate([edge, points[alive]])
        region.stand_ins[dead] = living[KDTree(living / units).query(grid.points[dead] / units, p=1)[1]]
    return region


def _crossed_edges(grid: StateGrid, alive: Bools, axes: Ints) -> tuple[Ints, Ints]:
    """Pairs of neighbouring nodes, of which the first is alive and the second is not."""
    numbers, pairs = np.arange(grid.count).reshape(grid.shape), [np.empty((2, 0), np.int64)]
    for axis in axes:
        line = np.moveaxis(numbers, axis, 0)
        both = np.stack([line[:-1].ravel(), line[1:].ravel()])
        pairs += [each[:, alive[each[0]] & ~alive[each[1]]] for each in (both, both[::-1])]
    inner, outer = np.concatenate(pairs, axis=1)
    return inner, outer


def _edge_between(inner: Floats, outer: Floats, units: Floats, is_alive: Callable[[Floats], Bools]) -> Floats:
    """The last point alive on each line.

    It is moved in by more than rounding, which must not add up outwards.
    """
    if not len(inner):
        return inner
    way, parts = outer - inner, int(np.clip(_POINTS_A_ROUND // len(inner), 2, 64))
    lengths, reached, step = np.abs(way / units).sum(axis=1), np.zeros(len(inner)), 1.0
    while step * lengths.max() > ON_EDGE:
        step /= parts
        shares = reached[:, None] + step * np.arange(1, parts)
        found = is_alive((inner[:, None] + shares[..., None] * way[:, None]).reshape(-1, way.shape[1]))
        reached += step * found.reshape(shares.shape).cumprod(axis=1).sum(axis=1)
    return inner + np.maximum(reached - 2 * ON_EDGE / lengths, 0)[:, None] * way
