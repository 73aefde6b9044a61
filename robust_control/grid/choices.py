"""The actions on offer at each state."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import EPSILON, Bools, Floats, Ints
from robust_control.errors import ModelError
from robust_control.functions.calling import Functions, UserFunction
from robust_control.functions.calls import Calls
from robust_control.grid.leaving import leaving_rows
from robust_control.grid.nodes import node_count, nodes_of
from robust_control.models.problem import Problem, end_role
from robust_control.models.spaces import Finite, Space, describe
from robust_control.runtime.memory import require_memory
from robust_control.runtime.workers import Workers


class Choices(NamedTuple):
    states: Floats  # (S, dx)
    actions: Floats  # (S * A, da)
    available: Bools  # (S, A)

    def only(self, rows: Ints) -> "Choices":
        """Just one given row of each state."""
        return Choices(self.states, self.actions[rows], np.ones((len(rows), 1), dtype=bool))

    def calls(self, t: int) -> Calls:
        """One call for each available row."""
        rows = np.flatnonzero(self.available)
        return Calls.of_rows(self.states, self.actions, self.available.shape[1], rows, t)


class ActionRules:
    """Which actions a problem allows. `probes` are the disturbances `(dξ, n)` that test for leaving."""

    def __init__(self, problem: Problem, functions: Functions, probes: Floats) -> None:
        self._problem, self._functions = problem, functions
        self._probes = probes if "disturbance" in functions.dynamics.sources else probes[:, :1].copy()
        self._latest_ends: dict[str, tuple[int, Floats, Floats]] = {}
        discrete = not all(space.continuous for space in problem.states.values())
        self._may_leave = problem.outside != "clip" or discrete
        ruling = [
            f
            for role, f in functions.by_role.items()
            if role not in ("cost", "reward", "terminal", "dynamics")
        ]
        self.ends_timed = any("t" in f.sources for f in ruling if f is not functions.feasible)
        self.timed = any("t" in f.sources for f in ruling + [functions.dynamics] * self._may_leave)

    def ends(self, name: str, states: Floats, t: int, routine: bool = False) -> tuple[Floats, Floats, Floats]:
        """An action's least and largest value at each state, and the rounding allowed beyond them."""
        space, ends = self._problem.actions[name], []
        for side, end in zip(("low", "high"), space.ends, strict=True):
            if callable(end):
                function = self._functions.by_role[end_role(name, side)]
                ends.append(self._end(function, states, t, routine))
            else:
                ends.append(np.full(len(states), float(end)))
        low, high = ends
        slack = 1e-12 * np.abs(high - low) + 16 * EPSILON * np.maximum(np.abs(low), np.abs(high))
        slack += 16 * EPSILON * np.abs(states).max(axis=1) * space.varies
        if not (space.continuous or isinstance(space, Finite)):
            low, high = np.ceil(low - 1e-9), np.floor(high + 1e-9)
        return low, high, slack

    def _end(self, function: UserFunction, states: Floats, t: int, routine: bool) -> Floats:
        """Every stage asks for the ends at the same nodes, so the latest answer is kept."""
        stage = t if "t" in function.sources else 0
        known = self._latest_ends.get(function.role)
        if known is None or known[0] != stage or not np.array_equal(known[1], states):
            work = len(states) * (self._problem.criterion.stages if "t" in function.sources else 1)
            values = function.evaluate(Calls.of_states(states, t), work, not routine or stage > 0)[0]
            known = self._latest_ends[function.role] = stage, states.copy(), values
        return known[2]

    def offer(self, nodes: Mapping[str, Floats], states: Floats, t: int, routine: bool) -> Choices:
        """Every combination of the actions' nodes. A range that varies adds its own two ends."""
        spaces = self._problem.actions
        shape = (len(states), *self.shape(nodes))
        actions, available = np.empty((*shape, len(spaces))), np.ones(shape, dtype=bool)
        for k, (name, space) in enumerate(spaces.items()):
            along = (-1, *(size if j == k else 1 for j, size in enumerate(shape[1:])))
            values = nodes[name]
            if space.varies:
                low, high, slack = (end[:, None] for end in self.ends(name, states, t, routine))
                inner = (values > low + slack) & (values < high - slack)
                available &= np.hstack([high >= low - slack, inner, high > low + slack]).reshape(along)
                values = np.hstack([low, np.broadcast_to(values, inner.shape), high])
            actions[..., k] = values.reshape(along)
        choices = Choices(states, actions.reshape(-1, len(spaces)), available.reshape(len(states), -1))
        self._require_some(choices, t, "its range is empty there. Make the low end at most the high end.")
        if (feasible := self._functions.feasible) is not None:
            calls = choices.calls(t)
            choices.available.flat[calls.rows[feasible.evaluate(calls, recheck=not routine)[0] == 0]] = False
            self._require_some(choices, t, "feasible= rejects every action node. Relax it or refine grid=.")
        return choices

    def in_slots(self, nodes: Mapping[str, Floats], states: Floats, slots: Ints, t: int) -> Floats:
        """The action that `offer` puts in one slot of each state."""
        spaces, columns = self._problem.actions, []
        places = np.unravel_index(slots, self.shape(nodes))
        for (name, space), place in zip(spaces.items(), places, strict=True):
            if space.varies:
                low, high, _ = self.ends(name, states, t, routine=True)
                inner = nodes[name].take(place - 1, mode="clip")
                columns.append(np.where(place == 0, low, np.where(place > len(nodes[name]), high, inner)))
            else:
                columns.append(nodes[name][place])
        return np.stack(columns, axis=1)

    def shape(self, nodes: Mapping[str, Floats]) -> tuple[int, ...]:
        """How many slots each action has."""
        return tuple(len(nodes[name]) + 2 * space.varies for name, space in self._problem.actions.items())

    def screen(self, choices: Choices, t: int, workers: Workers, routine: bool, given: bool = False) -> None:
        """Apply `outside=` to the available rows. `given` actions are never ruled out, only refused."""
        if not self._may_leave:
            return
        calls, dynamics = choices.calls(t), self._functions.dynamics
        calls = calls._replace(points=self._probes, size=calls.size * self._probes.shape[1])
        dynamics.prepare(calls, len(calls.rows) * self._probes.shape[1], not routine)
        forbid = self._problem.outside == "forbid" and not given
        choices.available.flat[leaving_rows(self._problem, dynamics, calls, forbid, workers)] = False
        self._require_some(choices, t, "every action can leave the state space. Widen it or the actions.")

    def accept(self, states: Floats, actions: Floats, t: int) -> Choices:
        """A policy's actions `(n, da)`, one for each state. One that breaks a rule is an error."""
        spaces, actions = self._problem.actions, np.array(actions, order="C")
        for k, (name, space) in enumerate(spaces.items()):
            low, high, slack = self.ends(name, states, t, routine=True)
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
        choices = Choices(np.ascontiguousarray(states), actions, np.ones((len(states), 1), dtype=bool))
        feasible = self._functions.feasible
        if feasible is not None and (bad := feasible.evaluate(choices.calls(t))[0] == 0).any():
            self._refuse(
                states[bad.argmax()], describe(spaces, actions[bad.argmax()]), t, "which feasible= rejects"
            )
        return choices

    def _where(self, state: Floats, t: int) -> str:
        return describe(self._problem.states, state) + f", t={t}" * self._problem.criterion.timed

    def _refuse(self, state: Floats, action: str, t: int, why: str) -> None:
        raise ModelError(
            f"At {self._where(state, t)} the policy chooses {action}, {why}. Keep it to feasible actions."
        )

    def _require_some(self, choices: Choices, t: int, why: str) -> None:
        if (stuck := ~choices.available.any(axis=1)).any():
            where = self._where(choices.states[stuck.argmax()], t)
            raise ModelError(f"No action is left at {where} ({stuck.sum()} such states): {why}")

    def common_nodes(self, grid: Mapping[str, Any], states: Floats) -> dict[str, Floats]:
        """For each action, one set of nodes that spans its range at every state and stage."""
        spaces: dict[str, Space] = {}
        criterion = self._problem.criterion
        self._require_room(
            len(states), {k: v for k, v in self._problem.actions.items() if not v.varies}, grid
        )
        for name, space in self._problem.actions.items():
            if space.varies:
                stages = range(criterion.stages if self.ends_timed else 1)
                ends = np.array(
                    [(e[0].min(), e[1].max()) for e in (self.ends(name, states, t) for t in stages)]
                )
                space = replace(space, low=ends[:, 0].min(), high=max(ends[:, 0].min(), ends[:, 1].max()))
            spaces[name] = space
        self._require_room(len(states), spaces, grid)
        return {
            name: space.codes if isinstance(space, Finite) else nodes_of(space, grid.get(name))
            for name, space in spaces.items()
        }

    def _require_room(self, states: int, spaces: Mapping[str, Space], grid: Mapping[str, Any]) -> None:
        slots = math.prod(int(node_count(space, grid.get(name))) for name, space in spaces.items())
        require_memory(
            states * slots * row_bytes(self._problem, self.timed),
            f"{states:,} states × {slots:,} actions",
            "Use fewer nodes in grid=, narrower Integers, or an Interval in place of wide Integers.",
        )


def row_bytes(problem: Problem, timed: bool) -> int:
    """The memory for each state-action pair: its action, its bound, and passing index arrays."""
    period = problem.period or 1
    return 8 * period + (8 * len(problem.actions) + 1) * (period if timed else 1) + 32
