"""What the formula of `dynamics` shows at one stage. Each fact saves work, and none changes a result."""

from typing import NamedTuple

import numpy as np

from robust_control.functions.analysis import STILL, WAYWARD, trends
from robust_control.functions.tracing import Trace
from robust_control.models.spaces import Spaces


class Motion(NamedTuple):
    stays_inside: bool = False  # no next state can lie outside the space
    worst_at_corners: bool = False  # if one can, it does at a corner of the disturbances' box
    shaken: tuple[int, ...] | None = None  # the state variables that the disturbance moves, if known


def read_motion(states: Spaces, disturbances: int, trace: Trace | None) -> Motion:
    if trace is None or trace.doubt != trace.graph.false:
        return Motion()
    spaces, moves = list(states.values()), trends(trace, disturbances)
    whole = all(
        space.continuous
        or (bounds.whole and space.kind is not float and space.count == np.ptp(space.ends) + 1)
        for space, bounds in zip(spaces, trace.bounds, strict=True)
    )
    inside = (
        s.ends[0] <= own.low and own.high <= s.ends[1] for s, own in zip(spaces, trace.bounds, strict=True)
    )
    return Motion(
        whole and all(inside),
        whole and not any(WAYWARD in each for each in moves),
        tuple(axis for axis, each in enumerate(moves) if set(each) != {STILL}),
    )
