"""The states from which a problem can go on for good, where others are dead ends."""

from dataclasses import dataclass

import numpy as np

from robust_control.arrays import Bools, Floats
from robust_control.bellman.stage import Future
from robust_control.grid.state_grid import StateGrid

# Distances are in shares of each variable's range, summed.
ON_EDGE = 1e-9  # a state this far outside still counts as alive
NEAR = 0.02  # a policy still acts this far outside, as it must where it meets another grid's edge
RULED_OUT = 1.0  # at least the excess of what no small move can mend


@dataclass(frozen=True, eq=False)
class Region:
    """Interpolating an infinite value would lose a cell at every stage, so a signed distance is kept instead.

    A dead node takes the value of its stand-in, the nearest state that is alive.
    """

    grid: StateGrid
    margins: Floats  # of each node; negative inside
    stand_ins: Floats  # (nodes, d)

    def margin(self, states: Floats) -> Floats:
        return self.grid.interpolate(Future(self.margins), states)

    def holds(self, states: Floats) -> Bools:
        return self.margin(states) <= ON_EDGE

    @property
    def alive(self) -> Bools:
        return np.asarray(self.margins <= ON_EDGE)
