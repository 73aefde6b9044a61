"""Deciding between nodes: a search on ever shorter steps around the best action so far."""

from collections.abc import Callable, Mapping
from itertools import combinations

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints
from robust_control.grid.choices import Choices
from robust_control.grid.rules import ActionRules

_MULTIPLES = np.array([-3.0, -2, -1, 1, 2, 3])  # of the step, along each line
_MOST_ROUNDS = 40

# Given choices whose first slot is allowed: each state's value and best slot, and bounds under all the slots.
Compare = Callable[[Choices], tuple[Floats, Ints, Floats]]


def polish(
    rules: ActionRules,
    nodes: Mapping[str, Floats],
    free: list[str],
    start: Choices,
    t: int,
    tolerance: float,
    compare: Compare,
) -> tuple[Floats, Floats]:
    """Actions at least as good as those of `start`, and their values. Only the `free` ones move.

    A state is done when a shorter step could gain no more than `tolerance`, if its cost were convex.
    """
    states, actions = start.states, start.actions.copy()
    columns = [list(nodes).index(name) for name in free]
    ends = [rules.ends(name, states, t) for name in free]
    low, high = (np.stack([each[side] for each in ends], axis=1) for side in (0, 1))
    spacings = np.stack(
        [_spacing(nodes[name], actions[:, k]) for name, k in zip(free, columns, strict=True)], axis=1
    )
    steps, lines = np.minimum(spacings, high - low).clip(min=0) / 4, _lines(len(free))
    moves = np.vstack([np.zeros(len(free)), (lines[:, None] * _MULTIPLES[:, None]).reshape(-1, len(free))])
    values, active = np.empty(len(states)), np.arange(len(states))
    previous = np.full(len(states), np.inf)
    for _ in range(_MOST_ROUNDS):
        wanted = actions[active][:, None, columns] + steps[active, None] * moves
        moved = np.minimum(np.maximum(wanted, low[active, None]), high[active, None])
        moved[:, 0] = wanted[:, 0]
        table = np.repeat(actions[active, None], len(moves), axis=1)
        table[..., columns] = moved
        available = np.ones(table.shape[:2], dtype=bool)
        available[:, 1:] = (moved[:, 1:] != moved[:, :1]).any(axis=2)
        found, slots, bounds = compare(Choices(states[active], table.reshape(-1, table.shape[2]), available))
        bounds[(moved != wanted).any(axis=2) & (np.arange(len(moves)) != slots[:, None])] = np.inf
        values[active], actions[active] = found, table[np.arange(len(active)), slots]
        gained = np.minimum(bounds[:, 0], previous[active]) - found
        previous[active] = found
        travelling = (gained > tolerance) & (len(free) > 1)  # along a ridge, the best may be farther off
        going = (_room(bounds, slots) > tolerance) | travelling
        steps[active] /= np.where(travelling, 1.5, 4)[:, None]
        going &= (steps[active] > 4 * EPSILON * np.abs(actions[active][:, columns])).any(axis=1)
        if not len(active := active[going]):
            break
    return actions, values


def _spacing(nodes: Floats, actions: Floats) -> Floats:
    """The width of the wider cell beside each action."""
    if len(nodes) < 2:
        return np.full(len(actions), np.inf)
    widths = np.diff(nodes)
    place = ((nodes[1:] + nodes[:-1]) / 2).searchsorted(actions)
    return np.maximum(widths.take(place - 1, mode="clip"), widths.take(place, mode="clip"))


def _lines(count: int) -> Floats:
    """Each axis, and the diagonals of each pair."""
    axes = np.eye(count)
    return np.array([*axes, *(a + sign * b for a, b in combinations(axes, 2) for sign in (1, -1))])


def _room(bounds: Floats, slots: Ints) -> Floats:
    """How far under the best slot a convex cost could dip, on the lines through it.

    Beside the best point, the cost lies above the chords that end there or at the next point, extended.
    """
    count, lines = len(bounds), (bounds.shape[1] - 1) // len(_MULTIPLES)
    padded = np.full((count, lines, 11), np.inf)
    padded[..., [2, 3, 4, 6, 7, 8]], padded[..., 5] = bounds[:, 1:].reshape(count, lines, -1), bounds[:, :1]
    line, multiple = np.divmod(slots - 1, len(_MULTIPLES))
    centre = np.where(slots == 0, 5, 5 + _MULTIPLES[multiple]).astype(np.int64)
    around = np.take_along_axis(padded, (centre[:, None] + np.arange(-2, 3))[:, None], axis=2)
    with np.errstate(invalid="ignore"):
        far_left, left, _, right, far_right = np.moveaxis(around - around[..., 2:3], 2, 0)
        rooms = np.fmin([far_left - 2 * left, far_right - 2 * right], [right, left])
    # Past a wall the chord from the other side decides, and between two walls nothing is known.
    rooms = np.where(np.isfinite(rooms), rooms, 0).max(axis=0)
    return np.where((slots == 0)[:, None] | (np.arange(lines) == line[:, None]), rooms, 0).max(axis=1)
