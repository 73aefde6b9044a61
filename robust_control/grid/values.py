"""A value function that is known at the nodes of a grid."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robust_control.arrays import Bools, Floats, product
from robust_control.bellman.stage import Future
from robust_control.grid.region import Region
from robust_control.grid.state_grid import StateGrid
from robust_control.models.encoding import read_states
from robust_control.models.problem import Problem

_MOST_KEPT_NODES = 2**22
_PAST_SLIVERS = 3e-7  # of the range
_UNIFORM_POINTS = 2**16


@dataclass(frozen=True, eq=False)
class GridValues:
    """The cost at stage t is `relative[t] + levels[t]`. A finite horizon also has a stage for its end."""

    grid: StateGrid
    relative: list[Floats]
    levels: list[float]
    bends: list[Floats]  # at each stage, as in `Future`
    decisions: list[Floats]  # at each stage, the action at each node
    discount: float
    gain: float | None  # the cost per stage, under the average criterion
    start: Region | None = None  # the states that are alive at first, if some are dead ends
    with_tables: dict[int, Future] = field(default_factory=dict)  # futures whose later steps are solved

    def __reduce__(self) -> tuple[Any, ...]:
        return GridValues, (
            self.grid,
            self.relative,
            self.levels,
            self.bends,
            self.decisions,
            self.discount,
            self.gain,
            self.start,
        )

    def remember(self, t: int, future: Future) -> Future:
        keep_tables(self.with_tables, t, future)
        return future

    def costs(self, states: Floats, t: int) -> Floats:
        return self.grid.interpolate(Future(self.relative[t], self.bends[t]), states) + self.levels[t]

    def slopes(self, states: Floats, t: int, column: int, alive: Callable[[Floats], Bools]) -> Floats:
        """Along one column. NaN at a dead end."""
        nodes, x = self.grid.axes[column], states[:, column]
        future, living = Future(self.relative[t], self.bends[t]), alive(states)

        def slope(start: Floats, end: Floats) -> Floats:
            first, second = np.array([states, states])
            first[:, column], second[:, column] = start, end
            rise = self.grid.interpolate(future, second) - self.grid.interpolate(future, first)
            usable = living & alive(first) & alive(second) & (start != end)
            return np.divide(rise, end - start, out=np.full(len(x), np.nan), where=usable)

        if list(self.grid.spaces.values())[column].continuous:
            # To either side, past the slivers that hold a jump, whose slopes mean nothing.
            step = _PAST_SLIVERS * np.ptp(nodes)
            below, above = (
                slope(*((x + k * side).clip(nodes[0], nodes[-1]) for k in (1, 2))) for side in (-step, step)
            )
            above = np.where(np.isnan(below), above, (below + above) / 2)
        else:
            below, above = (
                slope(x, nodes.take(nodes.searchsorted(x) + side, mode="clip")) for side in (-1, 1)
            )
        return np.where(np.isnan(above), below, above)

    def future(self, t: int) -> Future:
        """The discounted cost of the stage after `t`, up to a constant."""
        t = (t + 1) % len(self.relative)
        return Future(self.discount * self.relative[t], self.discount * self.bends[t])

    def offset(self, t: int) -> float:
        """What turns a backup on `future(t)` into the cost at `t`."""
        return self.discount * self.levels[(t + 1) % len(self.levels)] - (self.gain or 0.0)

    def objective(self, problem: Problem) -> float:
        if self.gain is not None:
            return self.gain
        if (law := initial_law(problem, self.grid, self.start)) is not None:
            states, masses = law
            return (
                float((masses * self.grid.interpolate(Future(self.relative[0], self.bends[0]), states)).sum())
                + self.levels[0]
            )
        mean = float((self.grid.uniform_weights() * self.relative[0]).sum()) + self.levels[0]
        # The mean of f(1 − f) is 1/6.
        return (
            mean
            - sum(float((own * self.grid.uniform_weights(k)).sum()) for k, own in enumerate(self.bends[0]))
            / 6
        )


def keep_tables(kept: dict[int, Future], t: int, future: Future) -> None:
    """Within a budget. The latest is always kept."""
    if future.later_steps is not None:
        nodes = sum(table.grid.count for table in future.later_steps.solved.values()) + len(future.values)
        if nodes * len(kept) > _MOST_KEPT_NODES:
            kept.popitem()
        kept[t] = future


def initial_law(problem: Problem, grid: StateGrid, region: Region | None) -> tuple[Floats, Floats] | None:
    """States and their masses, or None for the uniform law on the whole space."""
    if problem.initial is not None:
        return read_states(problem.initial, problem.flat.states, "initial")
    if region is None:
        return None
    spaces = grid.spaces.values()
    parts = max(1, int((_UNIFORM_POINTS / grid.count) ** (1 / max(sum(s.continuous for s in spaces), 1))))
    axes, weights = [], []
    for axis, nodes in enumerate(grid.axes):
        cut = axis in grid.interpolated
        axes.append(
            np.interp((np.arange(parts * (len(nodes) - 1)) + 0.5) / parts, np.arange(len(nodes)), nodes)
            if cut
            else nodes
        )
        weights.append(np.repeat(np.diff(nodes), parts) if cut else np.ones(len(nodes)))
    states, masses = product(axes), product(weights).prod(axis=1)
    if not (alive := region.holds(states)).any():  # the region has no volume
        states, masses, alive = grid.points, np.ones(grid.count), region.alive
    return states[alive], masses[alive] / masses[alive].sum()


def initial_weights(problem: Problem, grid: StateGrid, region: Region | None) -> Floats:
    law = initial_law(problem, grid, region)
    return grid.uniform_weights() if law is None else grid.weights_of(*law)
