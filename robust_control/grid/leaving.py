"""Whether the dynamics stay in the state space."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from robust_control.arrays import Bools, Floats, Ints
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.evaluator import Evaluator
from robust_control.functions.steps import Step
from robust_control.grid.interpolation_kernel import flag_outside
from robust_control.models.spaces import Finite, describe
from robust_control.runtime.workers import Workers

_BLOCK = 2**17


def misses(step: Step, states: Floats, width: int, beyond_ends: bool) -> Bools:
    """For each run of `width` states `(d, n)`: whether one is NaN or between a discrete space's members.

    With `beyond_ends`, lying past the ends of a space counts too.
    """
    flags = np.zeros(states.shape[1] // width, dtype=bool)
    for values, space in zip(states, step.outputs.values(), strict=True):
        low, high = space.ends
        if not beyond_ends:
            values = np.clip(values, low, high)
        if isinstance(space, Finite):
            values, low, high = values - space.nearest(values), 0, 0
        flag_outside(values, width, float(low), float(high), space.rounding, not space.continuous, flags)
    return flags


def check_next_states(step: Step, dynamics: Evaluator, calls: Calls, states: Floats) -> None:
    """Raise for the first next state that is not in the space and that `outside=` does not excuse."""
    if (missed := misses(step, states, 1, step.problem.outside != "clip")).any():
        _reject(step, dynamics, calls, states, missed)


def _reject(step: Step, dynamics: Evaluator, calls: Calls, states: Floats, missed: Bools) -> NoReturn:
    place = int(missed.argmax())
    state = states[:, place : place + 1].copy()
    if np.isnan(state).any():
        dynamics.function.reject(dynamics.t, calls, place)
    remedy = (
        f"Widen the state space, restrict the {step.noun}, or pass outside='clip' to project back or "
        "outside='forbid' to rule such decisions out."
    )
    if step.problem.outside == "forbid":
        remedy = "With outside='forbid', a policy must avoid actions that can leave."
    if misses(step, state, 1, False)[0]:
        remedy = "Return a member: round the result, or make the variables that feed it discrete too."
    target = ", ".join(
        describe({name: space}, code) if space.kind is object else f"{name}={code[0]:.10g}"
        for (name, space), code in zip(step.outputs.items(), state, strict=True)
    )
    raise ModelError(
        f"dynamics leaves the state space {dict(step.problem.states)}: from "
        f"{dynamics.function.place(calls, dynamics.t, place)} it gives {target}. {remedy}"
    )


def require_members(step: Step, dynamics: Evaluator, calls: Calls, states: Floats) -> None:
    """Raise for the first next state that is NaN, or between the members of a discrete space."""
    if (missed := misses(step, states, 1, False)).any():
        _reject(step, dynamics, calls, states, missed)


Complaint = Callable[[Step, Evaluator, Calls, Floats], None]


def leaving_rows(
    step: Step, dynamics: Evaluator, calls: Calls, complain: Complaint | None, workers: Workers
) -> Ints:
    """The rows that can leave the space. `complain` sees each block that has some, and may raise."""
    width, dimension = int(calls.size[0]), len(step.outputs)
    count = max(1, _BLOCK // width)

    def check(first: int) -> Ints:
        part = calls.part(first, first + count)
        states = workers.workspace.array("next", dimension * width * len(part.rows)).reshape(dimension, -1)
        dynamics(part, states)
        leaving = misses(step, states, width, step.problem.outside != "clip")
        if complain is not None and leaving.any():
            complain(step, dynamics, part, states)
        return part.rows[leaving]

    return np.concatenate(workers.map(check, range(0, len(calls.rows), count), dynamics.releases_gil))
