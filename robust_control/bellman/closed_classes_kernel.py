"""Passes over a chain's links that can show that it has one closed class."""

from robust_control.arrays import Bools, Columns, Floats, Ints
from robust_control.runtime.jit import kernel

NO_LINK = 1e-12  # a smaller probability is rounding, as in interpolating at a node


@kernel
def likeliest_moves(bounds: Ints, columns: Columns, weights: Floats, first: int, moves: Ints) -> None:
    """For the states from `first`, the likeliest other state that comes next, if there is one."""
    for row in range(len(moves)):
        record, moves[row] = NO_LINK, first + row
        for k in range(bounds[row], bounds[row + 1]):
            if weights[k] > record and columns[k] != first + row:
                record, moves[row] = weights[k], columns[k]


@kernel
def mark_predecessors(bounds: Ints, columns: Columns, weights: Floats, marked: Bools, own: Bools) -> int:
    """Mark each row that can move to a marked state. Returns how many are new."""
    new = 0
    for row in range(len(own)):
        if not own[row]:
            for k in range(bounds[row], bounds[row + 1]):
                if marked[columns[k]] and weights[k] > NO_LINK:
                    own[row], new = True, new + 1
                    break
    return new
