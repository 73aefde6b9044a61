"""Which decisions a step allows. They are called actions here, whether they are those or the recourse."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from robust_control.arrays import EPSILON, Bools, Floats, Ints, for_kernel, product
from robust_control.errors import DeadEndError, ModelError
from robust_control.functions.calls import ACTION, DISTURBANCE, Calls
from robust_control.functions.steps import Step
from robust_control.grid.choices import Choices
from robust_control.grid.leaving import Complaint, check_next_states, leaving_rows
from robust_control.grid.nodes import FEWER_NODES
from robust_control.models.formulas import end_role
from robust_control.models.spaces import Finite, describe
from robust_control.runtime.memory import require_memory
from robust_control.runtime.workers import Workers

_SIDES = "low", "high"


class ActionRules:
    """`probes` are the disturbances `(dξ, n)` that test for leaving the state space."""

    def __init__(self, step: Step, probes: Floats | None = None) -> None:
        self.step, self._problem, self._spaces = step, step.problem, step.decisions
        probes = np.zeros((len(step.disturbances), 1)) if probes is None else probes
        self.probes = probes if step.dynamics.function.takes(DISTURBANCE) else probes[:, :1].copy()
        self._corners = for_kernel(product([np.array(s.ends, float) for s in step.disturbances.values()]).T)
        discrete = not all(space.continuous for space in step.outputs.values())
        self._may_leave = step.last and (self._problem.outside != "clip" or discrete)
        self.ends_timed = any(each.timed for each in step.ends.values())
        self.timed = (
            self.ends_timed
            or (step.feasible is not None and step.feasible.timed)
            or (self._may_leave and step.dynamics.timed)
        )
        # The actions with an end that takes an earlier one.
        self.dependent = [
            name
            for name in self._spaces
            if any(
                k in step.ends and step.ends[k].function.takes(ACTION)
                for k in (end_role(name, s) for s in _SIDES)
            )
        ]

    def ends(
        self, name: str, states: Floats, t: int, actions: Floats | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """An action's least and largest value at each state, and the rounding allowed beyond them.

        A dependent one needs each state's earlier `actions`.
        """
        space, calls = self._spaces[name], Calls.of_states(states)
        if name in self.dependent:
            assert actions is not None
            calls = calls._replace(actions=for_kernel(actions))
        low, high = (
            self.step.ends[end_role(name, side)].evaluate(t, calls)[0]
            if callable(end)
            else np.full(len(states), float(end))
            for side, end in zip(_SIDES, space.ends, strict=True)
        )
        slack = 1e-12 * np.abs(high - low) + 16 * EPSILON * np.maximum(np.abs(low), np.abs(high))
        if space.varies:
            slack += 16 * EPSILON * np.abs(states).max(axis=1)
        if not (space.continuous or isinstance(space, Finite)):
            low, high = np.ceil(low - 1e-9) + 0.0, np.floor(high + 1e-9)
        return low, high, slack

    def stages_of_probes(self) -> list[Floats]:
        """The corners of the disturbances' box, if they are a quicker first test, and then every probe."""
        return (
            [self._corners, self.probes]
            if 4 * self._corners.shape[1] < self.probes.shape[1]
            else [self.probes]
        )

    def reach(self, name: str, states: Floats, t: int) -> tuple[Floats, Floats]:
        """Ends within which a search can stay. A dependent action has none until it is moved into range."""
        if name in self.dependent:
            return np.full(len(states), -np.inf), np.full(len(states), np.inf)
        return self.ends(name, states, t)[:2]

    def shape(self, nodes: Mapping[str, Floats]) -> tuple[int, ...]:
        """How many slots each action has. A range that varies adds its own two ends to the nodes."""
        return tuple(len(nodes[name]) + 2 * space.varies for name, space in self._spaces.items())

    def in_range(self, nodes: Mapping[str, Floats], states: Floats, t: int) -> Choices:
        """Every combination of the actions' nodes, available where each lies in its range."""
        count, states = len(states), for_kernel(states)
        columns: list[Floats] = []  # each broadcasts over the states and the slots of the actions so far
        available = np.ones(count, dtype=bool)
        for name, space in self._spaces.items():
            values: Any = nodes[name]
            offered: Any = np.ones(len(values), dtype=bool)
            if space.varies:
                low, high, slack = (
                    end[..., None] for end in self._ends_after(name, states, t, columns, available)
                )
                if not space.continuous:
                    values = _covering(values, low, high)
                inner = (values > low + slack) & (values < high - slack)
                offered = np.concatenate([high >= low - slack, inner, high > low + slack], axis=-1)
                values = np.concatenate([low, np.broadcast_to(values, inner.shape), high], axis=-1)
            columns, available = (
                [*(each[..., None] for each in columns), values],
                available[..., None] & offered,
            )
        return Choices(states, _table(columns, available.shape, len(columns)), available.reshape(count, -1))

    def _ends_after(
        self, name: str, states: Floats, t: int, columns: list[Floats], available: Bools
    ) -> Floats:
        """`ends`, for each combination of the earlier actions."""
        if name not in self.dependent:
            return np.reshape(self.ends(name, states, t), (3, -1, *[1] * len(columns)))
        ends, rows = np.zeros((3, available.size)), np.flatnonzero(available)
        earlier = _table(columns, available.shape, len(self._spaces))[rows]
        ends[:, rows] = self.ends(name, states[rows // (available.size // len(states))], t, earlier)
        return ends.reshape(3, *available.shape)

    def at_places(self, states: Floats, places: Floats, t: int) -> Floats:
        """For each state, the actions that lie at these shares of their ranges."""
        actions = np.zeros(places.shape)
        for k, (name, space) in enumerate(self._spaces.items()):
            low, high, _ = self.ends(name, states, t, actions)
            wanted = low + places[:, k] * (high - low)
            actions[:, k] = (
                wanted if space.continuous else np.rint(wanted) if space.varies else space.nearest(wanted)
            )
        return actions

    def move_into_range(self, choices: Choices, t: int) -> None:
        """Project each dependent action onto the range that the earlier ones leave it."""
        for name in self.dependent:
            rows, column = np.flatnonzero(choices.available), list(self._spaces).index(name)
            low, high, slack = self.ends(
                name, choices.states[rows // choices.slots], t, choices.actions[rows]
            )
            choices.actions[rows, column] = np.clip(choices.actions[rows, column], low, high)
            choices.available.flat[rows[low > high + slack]] = False

    def drop_infeasible(self, choices: Choices, t: int) -> None:
        if (feasible := self.step.feasible) is not None:
            calls = choices.calls()
            choices.available.flat[calls.rows[feasible.evaluate(t, calls)[0] == 0]] = False

    def drop_leaving(self, choices: Choices, t: int, workers: Workers, complain: Complaint | None) -> None:
        """`complain` sees the calls that leave, and may raise."""
        if not self._may_leave or not choices.available.any():
            return
        self.step.dynamics.at(t, lambda: self.probing(choices, choices.sample, self.probes))
        if (motion := self.step.motion(t)).stays_inside:
            return
        rows = np.flatnonzero(choices.available)
        dynamics = self.step.dynamics.at(t, choices.calls, len(rows) * self.probes.shape[1])
        if motion.worst_at_corners and self._corners.shape[1] < self.probes.shape[1]:
            rows = leaving_rows(
                self.step, dynamics, self.probing(choices, rows, self._corners), None, workers
            )
            if complain is not check_next_states or not len(rows):
                choices.available.flat[rows] = False
                return
        calls = self.probing(choices, rows, self.probes)
        choices.available.flat[leaving_rows(self.step, dynamics, calls, complain, workers)] = False

    def probing(self, choices: Choices, rows: Ints, points: Floats) -> Calls:
        start, size = np.zeros_like(rows), np.full(len(rows), points.shape[1])
        return Calls(choices.states, choices.actions, choices.slots, rows, points, start, size)

    def accept(self, states: Floats, actions: Floats, t: int) -> Choices:
        """A policy's actions `(n, da)`, one for each state. One that breaks a rule is an error."""
        spaces, actions = self._spaces, np.array(actions, order="C")
        for k, (name, space) in enumerate(spaces.items()):
            low, high, slack = self.ends(name, states, t, actions)
            if isinstance(space, Finite):
                members, slack = space.nearest(actions[:, k]), slack + space.rounding
            else:
                members = np.clip(actions[:, k] if space.continuous else np.rint(actions[:, k]), low, high)
                # A solver misses an end by more than one operation's rounding.
                slack = 1000 * slack if space.continuous else slack + 1e-9
            if (bad := ~(np.abs(members - actions[:, k]) <= np.abs(slack)) | (low > high + slack)).any():
                at = int(bad.argmax())
                allowed = (
                    f"{type(space).__name__}({low[at]:.10g}, {high[at]:.10g})" if space.varies else space
                )
                self._refuse(states[at], f"{name}={actions[at, k]:.10g}", t, f"which is not in {allowed}")
            actions[:, k] = members
        self.drop_infeasible(choices := Choices.single(states, actions), t)
        if not choices.available.all() and (lenient := self.step.lenient_condition(t)):
            rows = np.flatnonzero(~choices.available)
            lenient.on_arrays(
                Calls.of_rows(choices.states, actions, 1, rows), holds := np.empty((1, len(rows)))
            )
            choices.available.flat[rows] = np.abs(holds[0]) > 0
        self.require_accepted(choices, t, "which feasible= rejects")
        return choices

    def require_accepted(self, choices: Choices, t: int, why: str) -> None:
        if not choices.available.all():
            at = int(choices.available.argmin())
            self._refuse(choices.states[at], describe(self._spaces, choices.actions[at]), t, why)

    def where(self, state: Floats, t: int) -> str:
        return self._problem.criterion.place(t, describe(self.step.inputs, state))

    @property
    def _kind_of_error(self) -> type[ModelError]:
        """Under "forbid", the state may be a dead end, which the solver then rules out."""
        return DeadEndError if self._problem.outside == "forbid" else ModelError

    def _refuse(self, state: Floats, action: str, t: int, why: str) -> NoReturn:
        raise self._kind_of_error(
            f"At {self.where(state, t)} the policy chooses {action}, {why}. Keep it to feasible actions."
        )

    def require_some(self, choices: Choices, t: int, why: str) -> None:
        if (stuck := ~choices.available.any(axis=1)).any():
            where = self.where(choices.states[stuck.argmax()], t)
            raise self._kind_of_error(
                f"No {self.step.noun} is left at {where} ({stuck.sum()} such states): {why}"
            )


def _table(columns: list[Floats], shape: tuple[int, ...], width: int) -> Floats:
    table = np.zeros((*shape, width))
    for k, column in enumerate(columns):
        table[..., k] = column
    return table.reshape(-1, width)


def _covering(members: Floats, low: Floats, high: Floats) -> Floats:
    """Whole numbers that include every one between the ends."""
    least, most = (
        low.min(initial=members[0], where=low < high),
        high.max(initial=members[-1], where=low < high),
    )
    if least >= members[0] - 1 and most <= members[-1] + 1:
        return members
    require_memory(
        32 * low.size * (most - least), f"{most - least:,.0f} whole numbers to choose from", FEWER_NODES
    )
    return np.arange(least, most + 1)
