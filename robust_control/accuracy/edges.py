"""What is lost where interpolation draws the edge of the dead ends too far in, as it does at a corner."""

from dataclasses import replace

import numpy as np

from robust_control.accuracy.successors import Successors, follow
from robust_control.arrays import Bools, Floats
from robust_control.bellman.stage import Future
from robust_control.functions.model import final_payments
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.region import ON_EDGE
from robust_control.runtime.workers import Workers

_ALLOWANCES = (1, 0.4, 0.15, 0.05)  # of a mean cell


def has_corners(look: GridLookAhead) -> bool:
    """On a line, the edge is found exactly."""
    return look.regions is not None and sum(space.continuous for space in look.grid.spaces.values()) > 1


def gains_beyond_edge(
    look: GridLookAhead, t: int, states: Floats, own: Floats, future: Future, workers: Workers
) -> list[tuple[Floats, Successors]]:
    """For ever smaller steps past the edge: each state's further gain, if it is safe, and where it led."""
    region = look.region(t + 1)
    assert region is not None
    grid = region.outline
    cell = max(
        1 / len(x) for x, space in zip(grid.axes, grid.spaces.values(), strict=True) if space.continuous
    )
    found, best = [], own
    for allowance in _ALLOWANCES:
        mover = look.passage(t, replace(region, margins=region.margins - allowance * cell)).whole
        successors = follow(mover, states, mover.choose(states, future, None, workers)[0], future, workers)
        if not (successors.values < best).any():
            break
        doomed = np.bincount(successors.owners, ~_can_go_on(look, t + 1, successors.states, workers)) > 0
        gains = np.where(doomed, 0, np.maximum(best - successors.values, 0))
        found.append((gains, successors))
        best = best - gains
    return found


def _can_go_on(look: GridLookAhead, t: int, states: Floats, workers: Workers) -> Bools:
    if t == look.problem.horizon:
        return np.isfinite(final_payments(look.model, states))
    return look.at(t % look.problem.criterion.stages).first.least_excess(states, workers)[1] <= ON_EDGE
