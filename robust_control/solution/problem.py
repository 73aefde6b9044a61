"""The solution of a `Problem`: a model, a value function, and a way to look ahead."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from robust_control.arrays import Bools, Floats, distinct_rows
from robust_control.data.laws import Laws
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import plain
from robust_control.inputs.writable import writable
from robust_control.models.encoding import read_query
from robust_control.models.problem import Problem
from robust_control.models.spaces import Spaces, decode_columns, describe
from robust_control.models.vectors import columns_of, decode_variables, variable_of
from robust_control.radii import Radii
from robust_control.runtime.workers import Workers
from robust_control.solution.base import Solution
from robust_control.solution.tables import tabulate

if TYPE_CHECKING:
    import pandas
    import xarray


class ValueFunction(Protocol):
    def costs(self, states: Floats, t: int) -> Floats: ...

    def slopes(self, states: Floats, t: int, column: int, alive: Callable[[Floats], Bools]) -> Floats:
        """Of the cost along one column, from the states that are `alive`."""

    def objective(self, problem: Problem) -> float:
        """The cost from the problem's `initial`."""


class LookAhead(Protocol):
    problem: Problem
    laws: Laws

    @property
    def policy(self) -> Any:
        """The policy that was evaluated, or None."""

    def actions(self, values: Any, states: Floats, t: int, workers: Workers) -> Floats: ...

    def recourse(
        self, values: Any, states: Floats, actions: Floats, points: Floats, t: int, workers: Workers
    ) -> Floats: ...

    def action_values(self, values: Any, state: Floats, t: int, workers: Workers) -> tuple[Floats, Floats]:
        """Some allowed actions at one state, and the cost of each."""

    def worst_case(self, values: Any, state: Floats, t: int, workers: Workers) -> tuple[Floats, Floats]: ...

    def alive(self, states: Floats, t: int) -> Bools:
        """Which states are not dead ends."""

    def accept(self, states: Floats, actions: Floats, t: int) -> Floats:
        """The actions, unless one breaks a rule."""


class ProblemSolution(Solution):
    laws: Laws
    query_effort = 0.0  # nanoseconds for each decision that is asked for, where that outweighs a backup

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

    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any], clip: bool = False) -> Floats:
        return read_query(self.model.flat.states, state, named, clip)

    def _one_state(
        self, state: tuple[Any, ...], named: dict[str, Any], clip: bool, t: int, what: str
    ) -> Floats:
        if (states := self._read_states(state, named, clip)).size != len(self.model.flat.states):
            raise ModelError(f"{what} at one state. Call it once for each state.")
        return self._require_alive(states.reshape(1, -1), t)

    def _require_alive(self, states: Floats, t: int) -> Floats:
        if not (alive := self.look_ahead.alive(states, t)).all():
            where = self.criterion.place(t, describe(self.model.flat.states, states[alive.argmin()]))
            raise ModelError(
                f"The state {where} is a dead end: no decisions keep to the rules from there. Ask about "
                "states whose value() is finite."
            )
        return states

    def _costs(self, states: Floats, t: int) -> Floats:
        return np.where(self.look_ahead.alive(states, t), self.values.costs(states, t), np.inf)

    def _decode_actions(self, codes: Floats) -> Any:
        return _one_or_by_name(self.model.flat.actions, codes)

    def _policy(self, states: Floats, t: int) -> Floats:
        if not self.model.actions:
            raise ModelError(
                "The problem has no actions, only recourse. Use recourse(), with the disturbance."
            )
        return self.actions(self._require_alive(states, t), t)

    def actions(self, states: Floats, t: int, threads: int | None = None) -> Floats:
        with Workers(threads) as workers:
            return self.look_ahead.actions(self.values, states, t, workers)

    def responses(
        self, states: Floats, actions: Floats, points: Floats, t: int, threads: int | None = None
    ) -> Floats:
        """The recourse in codes."""
        with Workers(threads) as workers:
            return self.look_ahead.recourse(self.values, states, actions, points, t, workers)

    def recourse(self, /, *, t: Any = None, clip: bool = False, **seen: Any) -> Any:
        problem, flat = self.model, self.model.flat
        if not problem.recourse:
            return super().recourse()
        acted = any(variable_of(name) in problem.actions for name in seen)
        columns = {
            **flat.states,
            **(flat.disturbances if problem.disturbances else {}),
            **(flat.actions if acted else {}),
        }
        codes = read_query(columns, (), seen, clip, "variable")

        def respond(codes: Floats, t: int) -> Floats:
            def part(spaces: Spaces) -> Floats:
                return np.stack(
                    [codes[:, list(columns).index(k)] if k in columns else 0 * codes[:, 0] for k in spaces],
                    axis=1,
                )

            states = self._require_alive(part(flat.states), t)
            actions = (
                self.look_ahead.accept(states, part(flat.actions), t) if acted else self.actions(states, t)
            )
            return self.responses(states, actions, part(flat.disturbances), t)

        return _one_or_by_name(flat.recourse, self._over_stages(codes, self._given_stage(t), respond))

    def marginal_value(self, name: str, /, *state: Any, t: Any = 0, clip: bool = False, **named: Any) -> Any:
        spaces = self.model.flat.states
        if not (columns := [name] if name in spaces else list(columns_of(spaces, name))):
            raise ModelError(f"{name!r} is not a state variable. {suggest(name, self.model.states)}")
        if any(spaces[k].kind is object or spaces[k].ends[0] == spaces[k].ends[1] for k in columns):
            raise ModelError(
                f"{name!r} has no range of numbers to move along. Compare its values with value()."
            )

        def slopes(states: Floats, t: int) -> Floats:
            alive = partial(self.look_ahead.alive, t=t)
            return np.stack(
                [self.values.slopes(states, t, list(spaces).index(k), alive) for k in columns], axis=1
            )

        found = self._over_stages(self._read_states(state, named, clip), t, slopes, final=True)
        return plain(self.criterion.sign * (found[..., 0] if name in spaces else found) + 0.0)

    def action_values(
        self, /, *state: Any, t: Any = None, clip: bool = False, **named: Any
    ) -> "xarray.DataArray":
        import xarray

        if not self.model.actions:
            raise ModelError("The problem has no actions, only recourse. Use value() or recourse().")
        t, spaces = self.criterion.stage_of(0 if t is None else t), self.model.flat.actions
        states = self._one_state(state, named, clip, t, "action_values gives the actions")
        with Workers() as workers:
            actions, costs = self.look_ahead.action_values(self.values, states, t, workers)
        axes, places = zip(*(np.unique(column, return_inverse=True) for column in actions.T), strict=True)
        table = np.full(tuple(map(len, axes)), np.nan)
        table[places] = self.criterion.sign * costs
        coords = {
            name: writable(space.decode(axis))
            for (name, space), axis in zip(spaces.items(), axes, strict=True)
        }
        return xarray.DataArray(table, coords, list(coords), "value")

    def table(self, /, *, clip: bool = False, **axes: Any) -> "pandas.DataFrame":
        return tabulate(self, axes, clip)

    def worst_case(self, /, *state: Any, t: int = 0, clip: bool = False, **named: Any) -> Empirical:
        t = self.criterion.stage_of(t)
        states = self._one_state(state, named, clip, t, "worst_case gives the law")
        return self._as_law(*self.look_ahead.worst_case(self.values, states, t, Workers(1)))

    def nominal_case(self, /, *state: Any, t: int = 0, clip: bool = False, **named: Any) -> Empirical:
        states = self._read_states(state, named, clip).reshape(1, -1)
        indices, shares = self.laws.mixture(states, self.criterion.stage_of(t))
        faced = [
            (self.laws.laws[k], share) for k, share in zip(indices[0], shares[0], strict=True) if share > 0
        ]
        points = np.concatenate([law.points for law, _ in faced])
        return self._as_law(points, np.concatenate([share * law.weights for law, share in faced]))

    def _as_law(self, points: Floats, masses: Floats) -> Empirical:
        if not self.model.disturbances:
            raise ModelError("The problem has no disturbances, so nature has no law to choose.")
        distinct, places = distinct_rows(points)
        return Empirical(decode_columns(self.model.flat.disturbances, distinct), np.bincount(places, masses))


def _one_or_by_name(columns: Spaces, codes: Floats) -> Any:
    found = {name: plain(values) for name, values in decode_variables(columns, codes).items()}
    return found if len(found) > 1 else next(iter(found.values()))
