"""Which nodes stand for each variable, and interpolation between the state's."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints, product
from robust_control.bellman.stage import Links
from robust_control.errors import ModelError, suggest
from robust_control.grid import interpolation_kernel as kernel
from robust_control.inputs.numbers import finite_floats, whole_number
from robust_control.models.problem import Problem
from robust_control.models.spaces import Space, Spaces
from robust_control.runtime.memory import require_memory

# Default nodes on each Interval, by how many Intervals the state, or the disturbance, has.
_STATE_NODES = (401, 401, 101, 31, 15, 9, 5)
_DISTURBANCE_NODES = (101, 101, 17, 9, 5, 3)
# Default combinations of all Interval actions, by how many Intervals the state has.
_ACTION_SLOTS = {1: (401, 401, 101, 31, 15, 9), 2: (1681, 1681, 441, 121, 49, 25)}
MOST_STATES = 2**31 - 1

_NO_FLOATS, _NO_INTS = np.empty(0), np.empty(0, np.int64)


def _entry(table: tuple[int, ...], place: int) -> int:
    return table[min(place, len(table) - 1)]


def _continuous(spaces: Spaces) -> int:
    return sum(space.continuous for space in spaces.values())


def read_grid(problem: Problem, grid: Any) -> dict[str, int | Floats]:
    """For each Interval, its nodes or how many there are."""
    states, actions = _continuous(problem.states), max(_continuous(problem.actions), 1)
    slots = _entry(_ACTION_SLOTS[min(actions, 2)], states)
    defaults = (
        (problem.states, _entry(_STATE_NODES, states)),
        (problem.actions, max(3, round(slots ** (1 / actions)) | 1)),
        (problem.disturbances, _entry(_DISTURBANCE_NODES, _continuous(problem.disturbances))),
    )
    chosen: dict[str, int | Floats] = {
        name: count for spaces, count in defaults for name, space in spaces.items() if space.continuous
    }
    for each in (problem.grid, grid):
        if not isinstance(each, Mapping | None):
            example = next(iter(chosen), "x")
            raise ModelError(f"grid must be a dict by name, such as {{{example!r}: 201}}, not {each!r:.60}.")
    spaces = {**problem.states, **problem.actions, **problem.disturbances}
    for name, given in {**(problem.grid or {}), **(grid or {})}.items():
        if name not in spaces:
            raise ModelError(f"grid names {name!r}, which is not a variable. {suggest(name, spaces)}")
        if name not in chosen:
            raise ModelError(f"grid names {name!r}, but {spaces[name]} is solved exactly. Leave it out.")
        what = f"grid[{name!r}]"
        if np.ndim(given) == 0:
            chosen[name] = whole_number(given, f"{what}, a count of nodes,", least=2)
        else:
            chosen[name] = _read_nodes(given, spaces[name], what, name not in problem.actions)
    return chosen


def _read_nodes(given: Any, space: Space, what: str, spanning: bool) -> Floats:
    """A state's or disturbance's nodes gain the ends of the space, if they lack them."""
    nodes = finite_floats(given, what) if space.varies else space.encode(given, what, "Widen the space.")
    if nodes.ndim != 1 or not len(nodes):
        raise ModelError(f"{what} must be a count or a flat list of nodes, not shape {nodes.shape}.")
    if spanning:
        low, high = space.ends
        nodes = np.append(nodes[(nodes > low + space.rounding) & (nodes < high - space.rounding)], space.ends)
    return np.unique(nodes)


def node_count(space: Space, choice: Any) -> float:
    return space.count if not space.continuous else choice if isinstance(choice, int) else len(choice)


def nodes_of(space: Space, choice: Any) -> Floats:
    if not space.continuous:
        return space.members()
    return np.unique(np.linspace(*space.ends, choice)) if isinstance(choice, int) else choice


def axes_of(spaces: Spaces, grid: Mapping[str, Any], bytes_each: float, noun: str) -> list[Floats]:
    """Each variable's nodes, if all their combinations fit in memory."""
    counts = {name: int(node_count(space, grid.get(name))) for name, space in spaces.items()}
    total = math.prod(counts.values())
    what = f"{total:,} {noun} ({' × '.join(f'{count:,} for {name}' for name, count in counts.items())})"
    remedy = "Use fewer nodes in grid=, narrower Integers, or an Interval in place of wide Integers."
    require_memory(total * bytes_each, what, remedy)
    if total > MOST_STATES:
        raise ModelError(f"The problem is too large: {what}, over {MOST_STATES:,}. {remedy}")
    return [nodes_of(space, grid.get(name)) for name, space in spaces.items()]


class StateGrid:
    """The product of the state variables' nodes, with the last variable changing fastest."""

    def __init__(self, spaces: Spaces, axes: list[Floats]) -> None:
        self.spaces, self.axes = spaces, axes
        self.shape = tuple(map(len, axes))
        self.count = math.prod(self.shape)
        table, blended, first = [], [], 0
        for axis, (space, nodes) in enumerate(zip(spaces.values(), axes, strict=True)):
            last, stride = len(nodes) - 1, math.prod(self.shape[axis + 1 :])
            rule = kernel.BLEND if space.continuous and last else kernel.PICK
            if rule == kernel.BLEND:
                blended.append((axis, stride))
            even = np.linspace(nodes[0], nodes[-1], len(nodes))
            if np.abs(nodes - even).max() <= 4 * EPSILON * np.abs(nodes).max():
                table.append((nodes[0], last / (nodes[-1] - nodes[0] or 1), last, stride, rule, first))
            else:
                table.append((0, 1, last, stride, rule + kernel.UNEVEN, first))
            first += len(nodes)
        self._layout = np.array(table, dtype=np.float64), np.concatenate(axes)
        self._blended = tuple(blended)

    @cached_property
    def points(self) -> Floats:
        return product(self.axes)

    def nearest(self, states: Floats) -> Ints:
        """The node closest to each state `(n, d)`."""
        places = [
            ((nodes[1:] + nodes[:-1]) / 2).searchsorted(x)
            for nodes, x in zip(self.axes, states.T, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(places, self.shape))

    def uniform_weights(self) -> Floats:
        """The uniform law on the space itself: trapezoid weights on each Interval."""
        weights = np.ones(1)
        for space, nodes in zip(self.spaces.values(), self.axes, strict=True):
            own = (
                np.convolve(np.diff(nodes), [1, 1])
                if space.continuous and len(nodes) > 1
                else np.ones(len(nodes))
            )
            weights = np.outer(weights, own / own.sum()).ravel()
        return weights

    def continue_from(
        self,
        z: Floats,
        sign: float,
        side: float,
        states: Floats,
        future: Floats,
        averaging: tuple[Ints, Floats, Ints, Floats] = (_NO_INTS, _NO_FLOATS, _NO_INTS, _NO_FLOATS),
    ) -> None:
        """z ← side · (sign · z + future(states)). This overwrites `states`, which is `(d, n)`."""
        corner = np.empty(kernel.TILE, np.uint32)
        kernel.continue_from(z, sign, side, states, future, *self._layout, self._blended, corner, *averaging)

    def interpolate(self, values: Floats, states: Floats) -> Floats:
        """`values` at states `(n, d)`."""
        result = np.zeros(len(states))
        self.continue_from(result, 1.0, 1.0, np.array(states.T, order="C"), values)
        return result

    def spread(self, states: Floats, size: Ints, masses: Floats, mass_start: Ints) -> Links:
        """Laws on states `(d, n)`, which are overwritten, as laws on the nodes."""
        corners = 2 ** len(self._blended)
        most = int(np.minimum(size * corners, self.count).sum())
        bounds = np.empty(len(size) + 1, np.int64)
        columns, weights = np.empty(most, np.uint32), np.empty(most)
        kernel.spread(
            states,
            size,
            masses,
            mass_start,
            self._layout[0],
            self._layout[1],
            np.array(self._blended, dtype=np.int64).reshape(-1, 2),
            np.empty(states.shape[1], np.uint32),
            np.empty(corners),
            np.empty(corners, np.uint32),
            np.empty(self.count, np.uint32),
            bounds,
            columns,
            weights,
        )
        return Links(bounds, columns[: bounds[-1]].copy(), weights[: bounds[-1]].copy())
