"""The states from which a problem can go on for good, where others are dead ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robust_control.arrays import Bools, Floats, ranges
from robust_control.bellman.stage import Future
from robust_control.grid.state_grid import StateGrid

# Distances are in shares of each variable's range, summed.
ON_EDGE = 1e-9  # a state this far outside still counts as alive
NEAR = 0.02  # a policy still acts this far outside, as it must where it meets another grid's edge
RULED_OUT = 1.0  # at least the excess of what no small move can mend
_OUTLINE_NODES, _MOST_CELLS = 4_000, 50  # about: in all, and along one axis


@dataclass(frozen=True, eq=False)
class Region:
    """Interpolating an infinite value would lose a cell at every stage, so a signed distance is kept instead.

    A dead node takes the value of its stand-in, the nearest state that is alive.
    """

    grid: StateGrid
    outline: StateGrid  # has no wide cells, which would cut the region's corners
    margins: Floats  # at each node of the outline; negative inside
    stand_ins: Floats  # for each node of the grid

    def margin(self, states: Floats) -> Floats:
        return self.outline.interpolate(Future(self.margins), states)

    def holds(self, states: Floats) -> Bools:
        return self.margin(states) <= ON_EDGE

    def extended(self, values: Floats, find: Callable[[Floats], Floats]) -> Floats:
        """Carry the slope at the edge on to the dead nodes beside it. `find` gives the value at other states.

        A policy often runs along the edge, where a flat value beyond it would leave an error of first order.
        """
        grid = self.grid
        near = np.flatnonzero(~self.alive & (self.margin(grid.points) < min(grid.widest_cell, RULED_OUT)))
        inner = self.stand_ins[near] + (self.stand_ins[near] - grid.points[near]) / 2
        if not (usable := grid.holds(inner.T) & self.holds(inner)).any():
            return values
        values = values.copy()
        values[near[usable]] += 2 * (values[near[usable]] - find(inner[usable]))
        return values

    @cached_property
    def alive(self) -> Bools:
        """At each node of the grid."""
        return self.holds(self.grid.points)


def outline_of(grid: StateGrid) -> StateGrid:
    """The same nodes, with wide cells cut into equal parts."""
    members = math.prod(len(x) for k, x in enumerate(grid.axes) if k not in grid.interpolated)
    cells = min(_MOST_CELLS, (_OUTLINE_NODES / members) ** (1 / max(len(grid.interpolated), 1)))

    def cut(nodes: Floats) -> Floats:
        parts = np.ceil(np.diff(nodes) * (cells / np.ptp(nodes)) - 0.01).astype(np.int64).clip(min=1)
        places = np.repeat(np.arange(len(parts)), parts) + ranges(0 * parts, parts) / np.repeat(parts, parts)
        return np.append(np.interp(places, np.arange(len(nodes)), nodes), nodes[-1])

    return StateGrid(grid.spaces, [cut(x) if k in grid.interpolated else x for k, x in enumerate(grid.axes)])
