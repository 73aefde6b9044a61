"""The solution of a `Problem`: a model, a value function, and a way to look ahead."""

from typing import Any, Protocol

import numpy as np

from robust_control.arrays import Floats, distinct_rows
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import plain
from robust_control.models.encoding import read_query
from robust_control.models.problem import Problem
from robust_control.models.spaces import decode_columns
from robust_control.radii import Radii
from robust_control.runtime.workers import Workers
from robust_control.solution.base import Solution


class ValueFunction(Protocol):
    def costs(self, states: Floats, t: int) -> Floats: ...

    def objective(self, problem: Problem) -> float:
        """The cost from the problem's `initial`."""


class LookAhead(Protocol):
    problem: Problem
    laws: Laws

    @property
    def policy(self) -> Any:
        """The policy that was evaluated, or None."""

    def actions(self, values: Any, states: Floats, t: int, workers: Workers) -> Floats: ...

    def worst_case(self, values: Any, state: Floats, t: int, workers: Workers) -> tuple[Floats, Floats]: ...


class ProblemSolution(Solution):
    laws: Laws

    def __init__(
        self, look_ahead: LookAhead, values: ValueFunction, radii: Radii, error_bound: float
    ) -> None:
        super().__init__(look_ahead.problem.criterion, radii, error_bound, look_ahead.policy is not None)
        self.look_ahead, self.values, self.laws = look_ahead, values, look_ahead.laws

    @property
    def model(self) -> Problem:
        return self.look_ahead.problem

    def _objective_cost(self) -> float:
        return self.values.objective(self.model)

    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any]) -> Floats:
        return read_query(self.model.states, state, named)

    def _costs(self, states: Floats, t: int) -> Floats:
        return self.values.costs(states, t)

    def _decode_actions(self, codes: Floats) -> Any:
        actions = {name: plain(values) for name, values in decode_columns(self.model.actions, codes).items()}
        return actions if len(actions) > 1 else next(iter(actions.values()))

    def actions(self, states: Floats, t: int, threads: int | None = None) -> Floats:
        with Workers(threads) as workers:
            return self.look_ahead.actions(self.values, states, t, workers)

    def worst_case(self, /, *state: Any, t: int = 0, **named: Any) -> Empirical:
        states, t = self._read_states(state, named), self.criterion.stage_of(t)
        if states.size != len(self.model.states):
            raise ModelError("worst_case gives the law at one state. Call it once for each state.")
        return self._as_law(*self.look_ahead.worst_case(self.values, states.reshape(1, -1), t, Workers(1)))

    def nominal_case(self, /, *state: Any, t: int = 0, **named: Any) -> Empirical:
        states = self._read_states(state, named).reshape(1, -1)
        indices, shares = self.laws.mixture(states, self.criterion.stage_of(t))
        faced = [
            (self.laws.laws[k], share) for k, share in zip(indices[0], shares[0], strict=True) if share > 0
        ]
        points = np.concatenate([law.points for law, _ in faced])
        return self._as_law(points, np.concatenate([share * law.weights for law, share in faced]))

    def _as_law(self, points: Floats, masses: Floats) -> Empirical:
        distinct, places = distinct_rows(points)
        return Empirical(decode_columns(self.model.disturbances, distinct), np.bincount(places, masses))
