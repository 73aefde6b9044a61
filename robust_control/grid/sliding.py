"""Bringing trial decisions back to a slanted boundary, so that a search can slide along it."""

from collections.abc import Callable, Sequence

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.grid.choices import Choices
from robust_control.grid.rules import ActionRules

_NEWTON_STEPS = 4
_NUDGE, _OVERSHOOT = 1e-7, 1e-11  # of the decisions' spans

Violation = Callable[[Choices], Floats]  # of one action at each state: positive if it breaks a rule


def slide(
    rules: ActionRules, choices: Choices, rows: Ints, spans: dict[str, float], t: int, violation: Violation
) -> None:
    """Move the `rows` by the shortest way to where the violation ends. Only the actions in `spans` move."""
    columns: Sequence[int] = [list(rules.step.decisions).index(name) for name in spans]
    states, units = choices.states[rows // choices.slots], np.array(list(spans.values()))
    low, high = np.transpose([rules.reach(name, states, t) for name in spans], (1, 2, 0))
    for _ in range(_NEWTON_STEPS):
        amounts = violation(Choices.single(states, choices.actions[rows]))
        if not (mendable := (amounts > 0) & (amounts < 1e50)).any():
            return
        rows = rows[mendable]
        states, low, high, amounts = (each[mendable] for each in (states, low, high, amounts))
        actions = choices.actions[rows]
        now = actions[:, columns]
        nudges, slopes = np.where(now + _NUDGE * units > high, -_NUDGE, _NUDGE), np.empty(now.shape)
        for k, column in enumerate(columns):
            (moved := actions.copy())[:, column] += nudges[:, k] * units[k]
            slopes[:, k] = (violation(Choices.single(states, moved)) - amounts) / nudges[:, k]
        slopes[~np.isfinite(slopes)] = 0
        slopes[((now <= low) & (slopes > 0)) | ((now >= high) & (slopes < 0))] = 0
        lengths = np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1e-100)
        way = (amounts[:, None] / lengths + _OVERSHOOT) * slopes / lengths
        choices.actions[rows[:, None], columns] = np.clip(now - way * units, low, high)
