"""Noticing a feasible set that is too thin for nodes to find, such as an equality between decisions."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.grid.choices import Choices
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.rules import ActionRules

_STATES, _STAGES, _ROWS = 24, 3, 4000
_NUDGE = 1e-4  # of an action's range


def thin_set(look: GridLookAhead, decisions: Sequence[str]) -> ModelError | None:
    """The complaint, if `feasible` pins some of these Interval decisions to values that are nodes by luck.

    One that is pinned at 0 or at an end of its range, as when a unit is off, is on a node by design.
    """
    rng, respond = np.random.default_rng(0), look.steps.respond

    def states(t: int) -> Floats:
        columns = [
            rng.uniform(nodes[0], nodes[-1], _STATES) if space.continuous else rng.choice(nodes, _STATES)
            for space, nodes in zip(look.grid.spaces.values(), look.grid.axes, strict=True)
        ]
        return np.stack(columns, axis=1)

    def seen(t: int) -> Floats:
        actions = look.rules.at_places(
            own := states(t), rng.random((_STATES, len(look.problem.flat.actions))), t
        )
        points = rng.choice(look.rules.probes.T, _STATES)
        return look.steps.whole.dynamics.evaluate(t, Calls.of_points(own, actions, points)).T

    complaint = _thin_set(look.rules, look.plan.decisions, decisions, states)
    if complaint is None and respond is not None:
        with suppress(ModelError):  # those actions may not be allowed
            return _thin_set(ActionRules(respond), look.plan.decisions, decisions, seen)
    return complaint


def _thin_set(
    rules: ActionRules, nodes: Mapping[str, Floats], names: Sequence[str], inputs: Callable[[int], Floats]
) -> ModelError | None:
    step = rules.step
    if step.feasible is None or not (decisions := [name for name in names if name in step.decisions]):
        return None
    for t in np.unique(np.linspace(0, step.problem.criterion.stages - 1, _STAGES).astype(int)).tolist():
        rules.drop_infeasible(choices := rules.in_range(nodes, inputs(t), t), t)
        rows = np.flatnonzero(choices.available)
        rows = rows[:: -(-len(rows) // _ROWS) or 1]
        states, actions = choices.states[rows // choices.slots], choices.actions[rows]
        pinned_inside, pinned_low, pinned_high = np.zeros((3, len(rows)), dtype=bool)
        for name in decisions if len(rows) else ():
            column, (low, high, _) = list(step.decisions).index(name), rules.ends(name, states, t, actions)
            moved = np.repeat(actions[:, None], 2, axis=1)
            moved[..., column] += _NUDGE * (high - low)[:, None] * [-1, 1]
            inside = (moved[..., column] >= low[:, None]) & (moved[..., column] <= high[:, None])
            rules.drop_infeasible(
                beside := Choices(states, moved.reshape(-1, actions.shape[1]), inside.copy()), t
            )
            pinned = ~beside.available.any(axis=1) & (high > low)
            pinned_inside |= pinned & inside.all(axis=1) & (actions[:, column] != 0)
            pinned_low |= pinned & ~inside[:, 0]
            pinned_high |= pinned & ~inside[:, 1]
        # Some inputs may be dead ends, or out of reach.
        excused = choices.available.any() and (step.problem.outside == "forbid" or step.noun == "recourse")
        thin = (choices.available.sum(axis=1) == 0) & (not excused)
        thin[rows[pinned_inside | (pinned_low & pinned_high)] // choices.slots] = True
        if thin.sum() > 1 and choices.available.any():
            return ModelError(f"At {rules.where(choices.states[thin.argmax()], t)}, feasible= leaves {THIN}")
        if thin.sum() > 1:
            return ModelError(
                f"No {step.noun} is left at {rules.where(choices.states[0], t)}: feasible= leaves "
                f"none, or {THIN}"
            )
    return None


THIN = (
    "a set of actions too thin for nodes to find, as an equality between Interval actions does. Keep only "
    "the free decisions as actions and name the others in derived=, as in derived={'b': lambda a: 100 - a}, "
    "with their limits in feasible=. For a few allowed values, use Finite."
)
