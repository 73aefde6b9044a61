"""Which nodes stand for each variable."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_control.arrays import EPSILON, Floats
from robust_control.errors import ModelError, TooLargeError, suggest
from robust_control.inputs.numbers import finite_floats, whole_number
from robust_control.models.problem import Problem
from robust_control.models.spaces import Space, Spaces
from robust_control.models.vectors import columns_of, present
from robust_control.runtime.memory import large, require_memory

# Default nodes on each Interval, by how many Intervals the state, or the disturbance, has.
_STATE_NODES = (401, 401, 101, 31, 15, 9, 5)
_DISTURBANCE_NODES = (101, 101, 17, 9, 5, 3)
# Default combinations of all Interval actions, by how many Intervals the state has.
_ACTION_SLOTS = {1: (401, 401, 101, 31, 15, 9), 2: (1681, 1681, 441, 121, 49, 25)}
MOST_STATES = 2**31 - 1
FEWER_NODES = "Use fewer nodes in grid=, narrower Integers, or an Interval in place of wide Integers."


def _entry(table: tuple[int, ...], place: int) -> int:
    return table[min(place, len(table) - 1)]


def _continuous(spaces: Spaces) -> int:
    return sum(space.continuous for space in spaces.values())


def default_counts(problem: Problem) -> dict[str, int | Floats]:
    """How many even nodes each Interval has, unless the user or the solver chooses others."""
    states, actions = _continuous(problem.flat.states), max(_continuous(problem.flat.actions), 1)
    recourse = max(_continuous(problem.flat.recourse), 1)
    slots = _entry(_ACTION_SLOTS[min(actions, 2)], states)
    responses = _entry(_ACTION_SLOTS[min(recourse, 2)], states + 1)
    defaults = (
        (problem.flat.states, _entry(_STATE_NODES, states)),
        (problem.flat.actions, max(3, round(slots ** (1 / actions)) | 1)),
        (problem.flat.recourse, max(3, round(responses ** (1 / recourse)) | 1)),
        (problem.flat.disturbances, _entry(_DISTURBANCE_NODES, _continuous(problem.flat.disturbances))),
    )
    return {name: count for spaces, count in defaults for name, space in spaces.items() if space.continuous}


def read_grid(problem: Problem, grid: Any) -> dict[str, int | Floats]:
    """For each Interval that the user names, its nodes or how many there are."""
    spaces, decisions = problem.flat.spaces, {**problem.flat.actions, **problem.flat.recourse}
    intervals = [name for name, space in spaces.items() if space.continuous]
    chosen: dict[str, int | Floats] = {}
    for each in (problem.grid, grid):
        if not isinstance(each, Mapping | None):
            example = next(iter(intervals), "x")
            raise ModelError(f"grid must be a dict by name, such as {{{example!r}: 201}}, not {each!r:.60}.")
    named = {**(problem.grid or {}), **(grid or {})}
    by_column = {column: nodes for key, nodes in named.items() for column in columns_of(spaces, key) or [key]}
    for name, given in by_column.items():
        if name not in spaces:
            raise ModelError(
                f"grid names {name!r}, which is not a variable. {suggest(name, present(spaces))}"
            )
        if name not in intervals:
            raise ModelError(f"grid names {name!r}, but {spaces[name]} is solved exactly. Leave it out.")
        what = f"grid[{name!r}]"
        if isinstance(given, list | tuple) and any(map(np.ndim, given)):
            raise ModelError(
                f"{what} has a list of lists. Name each entry of a vector by itself, such as 'level[0]'."
            )
        if np.ndim(given) == 0:
            chosen[name] = whole_number(given, f"{what}, a count of nodes,", least=2)
        else:
            chosen[name] = _read_nodes(given, spaces[name], what, name not in decisions)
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


def including(nodes: Floats, wanted: Floats) -> Floats:
    """With the `wanted` values among them, each in place of an inner node that differs only by rounding."""
    if not len(wanted := np.unique(wanted[(wanted > nodes[0]) & (wanted < nodes[-1])])):
        return nodes
    nearest = wanted[((wanted[1:] + wanted[:-1]) / 2).searchsorted(nodes)]
    apart = np.abs(nodes - nearest) > 16 * EPSILON * np.abs(nodes).max()
    apart[[0, -1]] = True
    return np.union1d(nodes[apart], wanted)


def axes_of(spaces: Spaces, grid: Mapping[str, Any], bytes_each: float, noun: str) -> list[Floats]:
    """Each variable's nodes, if all their combinations fit in memory."""
    counts = {name: int(node_count(space, grid.get(name))) for name, space in spaces.items()}
    total = math.prod(counts.values())
    what = f"{large(total)} {noun} ({' × '.join(f'{count:,} for {name}' for name, count in counts.items())})"
    require_memory(total * bytes_each, what, FEWER_NODES)
    if total > MOST_STATES:
        raise TooLargeError(f"The problem is too large: {what}, over {MOST_STATES:,}. {FEWER_NODES}")
    return [nodes_of(space, grid.get(name)) for name, space in spaces.items()]
