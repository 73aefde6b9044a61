"""Which actions a problem allows."""

from collections.abc import Mapping
from typing import NoReturn

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints, for_kernel, product
from robust_control.errors import ModelError
from robust_control.functions.calls import DISTURBANCE, Calls
from robust_control.functions.model import FrozenModel
from robust_control.grid.choices import Choices
from robust_control.grid.leaving import Complaint, check_next_states, leaving_rows
from robust_control.models.problem import end_role
from robust_control.models.spaces import Finite, describe
from robust_control.runtime.workers import Workers


class ActionRules:
    """`probes` are the disturbances `(dξ, n)` that test for leaving the state space."""

    def __init__(self, model: FrozenModel, probes: Floats | None = None) -> None:
        self._model, self._problem = model, model.problem
        probes = np.empty((0, 0)) if probes is None else probes
        self._probes = probes if model.dynamics.function.takes(DISTURBANCE) else probes[:, :1].copy()
        self._corners = for_kernel(
            product([np.array(s.ends, float) for s in self._problem.disturbances.values()]).T
        )
        discrete = not all(space.continuous for space in self._problem.states.values())
        self._may_leave = self._problem.outside != "clip" or discrete
        self.ends_timed = any(each.timed for each in model.ends.values())
        self.timed = (
            self.ends_timed
            or (model.feasible is not None and model.feasible.timed)
            or (self._may_leave and model.dynamics.timed)
        )

    def ends(self, name: str, states: Floats, t: int) -> tuple[Floats, Floats, Floats]:
        """An action's least and largest value at each state, and the rounding allowed beyond them."""
        space = self._problem.actions[name]
        low, high = (
            self._model.ends[end_role(name, side)].evaluate(t, Calls.of_states(states))[0]
            if callable(end)
            else np.full(len(states), float(end))
            for side, end in zip(("low", "high"), space.ends, strict=True)
        )
        slack = 1e-12 * np.abs(high - low) + 16 * EPSILON * np.maximum(np.abs(low), np.abs(high))
        if space.varies:
            slack += 16 * EPSILON * np.abs(states).max(axis=1)
        if not (space.continuous or isinstance(space, Finite)):
            low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9)
        return low, high, slack

    def shape(self, nodes: Mapping[str, Floats]) -> tuple[int, ...]:
        """How many slots each action has. A range that varies adds its own two ends to the nodes."""
        return tuple(len(nodes[name]) + 2 * space.varies for name, space in self._problem.actions.items())

    def in_range(self, nodes: Mapping[str, Floats], states: Floats, t: int) -> Choices:
        """Every combination of the actions' nodes, available where each lies in its range."""
        spaces = self._problem.actions
        shape = (len(states), *self.shape(nodes))
        actions, available = np.empty((*shape, len(spaces))), np.ones(shape, dtype=bool)
        for k, (name, space) in enumerate(spaces.items()):
            along = (-1, *(size if j == k else 1 for j, size in enumerate(shape[1:])))
            values = nodes[name]
            if space.varies:
                low, high, slack = (end[:, None] for end in self.ends(name, states, t))
                inner = (values > low + slack) & (values < high - slack)
                available &= np.hstack([high >= low - slack, inner, high > low + slack]).reshape(along)
                values = np.hstack([low, np.broadcast_to(values, inner.shape), high])
            actions[..., k] = values.reshape(along)
        states = for_kernel(states)
        return Choices(states, actions.reshape(-1, len(spaces)), available.reshape(len(states), -1))

    def drop_infeasible(self, choices: Choices, t: int) -> None:
        if (feasible := self._model.feasible) is not None:
            calls = choices.calls()
            choices.available.flat[calls.rows[feasible.evaluate(t, calls)[0] == 0]] = False

    def drop_leaving(self, choices: Choices, t: int, workers: Workers, complain: Complaint | None) -> None:
        """`complain` sees the calls that leave, and may raise."""
        if not self._may_leave or not choices.available.any():
            return
        self._model.dynamics.at(t, lambda: self._probing(choices, choices.sample, self._probes))
        if (motion := self._model.motion(t)).stays_inside:
            return
        rows = np.flatnonzero(choices.available)
        dynamics = self._model.dynamics.at(t, choices.calls, len(rows) * self._probes.shape[1])
        if motion.worst_at_corners and self._corners.shape[1] < self._probes.shape[1]:
            rows = leaving_rows(
                self._problem, dynamics, self._probing(choices, rows, self._corners), None, workers
            )
            if complain is not check_next_states or not len(rows):
                choices.available.flat[rows] = False
                return
        calls = self._probing(choices, rows, self._probes)
        choices.available.flat[leaving_rows(self._problem, dynamics, calls, complain, workers)] = False

    def _probing(self, choices: Choices, rows: Ints, points: Floats) -> Calls:
        start, size = np.zeros_like(rows), np.full(len(rows), points.shape[1])
        return Calls(choices.states, choices.actions, choices.slots, rows, points, start, size)

    def accept(self, states: Floats, actions: Floats, t: int) -> Choices:
        """A policy's actions `(n, da)`, one for each state. One that breaks a rule is an error."""
        spaces, actions = self._problem.actions, np.array(actions, order="C")
        for k, (name, space) in enumerate(spaces.items()):
            low, high, slack = self.ends(name, states, t)
            if isinstance(space, Finite):
                members, slack = space.nearest(actions[:, k]), slack + space.rounding
            else:
                members = np.clip(actions[:, k] if space.continuous else np.rint(actions[:, k]), low, high)
                slack = slack + 1e-9 * (high - low if space.continuous else 1)
            if (bad := ~(np.abs(members - actions[:, k]) <= np.abs(slack)) | (low > high + slack)).any():
                at = int(bad.argmax())
                allowed = (
                    f"{type(space).__name__}({low[at]:.10g}, {high[at]:.10g})" if space.varies else space
                )
                self._refuse(states[at], f"{name}={actions[at, k]:.10g}", t, f"which is not in {allowed}")
            actions[:, k] = members
        self.drop_infeasible(choices := Choices.single(states, actions), t)
        if not choices.available.all():
            at = int(choices.available.argmin())
            self._refuse(states[at], describe(spaces, actions[at]), t, "which feasible= rejects")
        return choices

    def where(self, state: Floats, t: int) -> str:
        place = describe(self._problem.states, state)
        return f"{place}, t={t}" if self._problem.criterion.timed else place

    def _refuse(self, state: Floats, action: str, t: int, why: str) -> NoReturn:
        raise ModelError(
            f"At {self.where(state, t)} the policy chooses {action}, {why}. Keep it to feasible actions."
        )

    def require_some(self, choices: Choices, t: int, why: str) -> None:
        if (stuck := ~choices.available.any(axis=1)).any():
            where = self.where(choices.states[stuck.argmax()], t)
            raise ModelError(f"No action is left at {where} ({stuck.sum()} such states): {why}")
