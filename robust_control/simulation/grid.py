"""Stepping a `Problem`, with no grid."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.laws import read_laws
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.model import FrozenModel
from robust_control.grid.leaving import check_next_states
from robust_control.grid.rules import ActionRules
from robust_control.inputs.containers import named_columns
from robust_control.inputs.numbers import as_array
from robust_control.models.encoding import WIDEN, read_states, split_columns
from robust_control.models.problem import Problem
from robust_control.models.spaces import decode_columns
from robust_control.policies import read_grid_policy
from robust_control.simulation.world import PAYMENT, Record, as_runs

Luck = Callable[[Floats], Floats]  # the runs' disturbances, given their states


class GridWorld:
    def __init__(self, problem: Problem, data: Any, drawing: bool) -> None:
        self._model = FrozenModel(problem)
        self.problem = problem = self._model.problem
        if drawing and data is None:
            raise ModelError("Give data= to draw the disturbances from, or paths= to replay.")
        self.criterion = problem.criterion
        self._laws = read_laws(data, problem) if drawing else None
        self._rules = ActionRules(self._model)
        self.names: Sequence[str] = [*problem.states, *problem.actions, *problem.disturbances]

    def read_policy(self, policy: Any) -> Any:
        return read_grid_policy(policy, self.problem)

    def read_paths(self, paths: Any, one_step: bool) -> Floats:
        spaces = self.problem.disturbances
        if named_columns(paths) is not None:
            columns = split_columns(paths, spaces, "paths")
        elif len(spaces) == 1:
            columns = [paths]
        elif (array := as_array(paths, "paths")).shape[-1:] == (len(spaces),):
            columns, one_step = list(np.moveaxis(array, -1, 0)), True
        else:
            raise ModelError(f"paths has shape {array.shape}. Its last axis must hold {list(spaces)}.")
        codes = [
            as_runs(s.encode(c, f"paths for {k!r}", WIDEN), one_step)
            for (k, s), c in zip(spaces.items(), columns, strict=True)
        ]
        if len({column.shape for column in codes}) > 1:
            raise ModelError(f"paths have shapes {[column.shape for column in codes]}. Make them alike.")
        return np.stack(codes, axis=-1)

    def first_states(self, initial: Any, runs: int, rng: np.random.Generator) -> Floats:
        spaces, initial = self.problem.states, self.problem.initial if initial is None else initial
        if initial is not None:
            states, weights = read_states(initial, spaces, "initial")
            return rng.choice(states, runs, p=weights)
        draws = [
            rng.uniform(s.ends[0], s.ends[1], runs) if s.continuous else rng.choice(s.members(), runs)
            for s in spaces.values()
        ]
        return np.stack(draws, axis=1)

    def draw(self, t: int, runs: int, rng: np.random.Generator, replayed: Floats | None) -> Luck:
        if self._laws is not None:
            return self._laws.luck(t, runs, rng)
        assert replayed is not None
        return lambda states: np.broadcast_to(replayed, (runs, replayed.shape[1]))

    def step(
        self, rule: Any, states: Floats, luck: Luck, t: int, clock: int, work: int
    ) -> tuple[Floats, Record]:
        problem = self.problem
        actions = self._rules.accept(states, rule.actions(states, clock), t).actions
        points = luck(states)
        calls = Calls.of_points(states, actions, points)
        dynamics = self._model.dynamics.at(t, lambda: calls, work)
        following = dynamics.evaluate(calls)
        check_next_states(problem, dynamics, calls, following)
        record = (
            self.describe(states)
            | decode_columns(problem.actions, actions)
            | decode_columns(problem.disturbances, points)
        )
        record[PAYMENT] = self._model.payoff.evaluate(t, calls, work)[0]
        return np.stack(
            [s.nearest(x) for s, x in zip(problem.states.values(), following, strict=True)], axis=1
        ), record

    def describe(self, states: Floats) -> Record:
        return decode_columns(self.problem.states, states)

    def terminal(self, states: Floats) -> Floats:
        terminal = self._model.terminal
        return (
            np.zeros(len(states))
            if terminal is None
            else terminal.evaluate(self.criterion.stages, Calls.of_states(states))[0]
        )
