"""How a value function bends inside each cell, judged from the nodes around it.

A parabola with second derivative v″ lies s·f(1 − f) under its chord, where s = h²·v″/2 and f is the share of
the way along a cell of width h. Each array here is `(d, cells)`: a row for each axis.
"""

from collections.abc import Callable, Collection

import numpy as np

from robust_control.arrays import Floats
from robust_control.grid.state_grid import StateGrid

_SLIVER = 1e-6  # of the range: a cell this thin holds a known jump


def bends(grid: StateGrid, values: Floats, curved: Collection[str]) -> Floats:
    """s along the `curved` axes, limited so that kinks and jumps do not ring. Empty if there are none."""
    if not curved:
        return np.empty((0, 0))
    result = np.zeros((len(grid.axes), *grid.shape))
    for axis, name in enumerate(grid.spaces):
        if name in curved and grid.shape[axis] > 3:
            widths, turns, curvatures = _along(grid, values, axis)
            # A cell's tangents must not pass its neighbours' chords. An end cell follows the next one in.
            own = np.empty((len(widths), *turns.shape[1:]))
            own[1:-1] = _least(
                widths[1:-1] * _least(turns[:-1], turns[1:]),
                widths[1:-1] ** 2 * (curvatures[:-1] + curvatures[1:]) / 4,
            )
            for end, inner in ((0, 1), (-1, -2)):
                own[end] = _least(own[inner] * (widths[end] / widths[inner]) ** 2, widths[end] * turns[end])
            np.moveaxis(result[axis], axis, 0)[:-1] = own
            _over_edges(grid, result[axis], axis, _least)
    return result.reshape(len(grid.axes), -1)


def roughness(grid: StateGrid, values: Floats, own_bends: Floats) -> Floats:
    """How far each cell's s could be from the one in use: small where the bend changes slowly."""
    result = np.zeros((len(grid.axes), *grid.shape))
    for axis, space in enumerate(grid.spaces.values()):
        if space.continuous and grid.shape[axis] > 2:
            widths, _, curvatures = _along(grid, values, axis)
            used = (
                np.moveaxis(own_bends[axis].reshape(grid.shape), axis, 0)[:-1]
                if len(own_bends)
                else 0 * widths
            )
            scale = widths**2 / 2
            ends = np.concatenate([curvatures[:1], curvatures, curvatures[-1:]])
            own = np.maximum(np.abs(scale * ends[:-1] - used), np.abs(scale * ends[1:] - used))
            rises = np.abs(np.diff(np.moveaxis(values.reshape(grid.shape), axis, 0), axis=0))
            steepest = rises.copy()
            for here, there in ((slice(1, None), slice(-1)), (slice(-1), slice(1, None))):
                if len(own_bends):  # a kink in mid-cell looks like a parabola, but for the neighbours
                    own[here] = np.maximum(
                        own[here],
                        np.abs(used[there] * (scale[here] / scale[there]) - used[here]).clip(
                            max=np.abs(used[here])
                        ),
                    )
                steepest[here] = np.maximum(steepest[here], rises[there])
            np.moveaxis(result[axis], axis, 0)[:-1] = np.minimum(own, steepest)
            _over_edges(grid, result[axis], axis, np.maximum)
    return result.reshape(len(grid.axes), -1)


def _along(grid: StateGrid, values: Floats, axis: int) -> tuple[Floats, Floats, Floats]:
    """With `axis` first: the cells' widths, and at the inner nodes, the change in slope and v″."""
    nodes, table = grid.axes[axis], np.moveaxis(values.reshape(grid.shape), axis, 0)
    widths = np.diff(nodes).reshape(-1, *[1] * (table.ndim - 1))
    turns = np.diff(np.diff(table, axis=0) / widths, axis=0)
    thinner, wider = np.minimum(widths[:-1], widths[1:]).ravel(), np.maximum(widths[:-1], widths[1:]).ravel()
    turns[(thinner < _SLIVER * (nodes[-1] - nodes[0])) & (1e3 * thinner < wider)] = 0
    return widths, turns, 2 * turns / (widths[:-1] + widths[1:])


def _least(first: Floats, second: Floats) -> Floats:
    """The one nearer to 0, or 0 if their signs differ."""
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), 0))


def _over_edges(
    grid: StateGrid, table: Floats, axis: int, combine: Callable[[Floats, Floats], Floats]
) -> None:
    """Give each cell one figure for all of its edges along `axis`."""
    for other, space in enumerate(grid.spaces.values()):
        if other != axis and space.continuous and grid.shape[other] > 1:
            lines = np.moveaxis(table, other, 0)
            lines[:-1] = combine(lines[:-1], lines[1:])
