"""The solution of a `Problem`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Floats, distinct_rows
from robust_control.bellman.sweep import decide, look_ahead
from robust_control.errors import ModelError
from robust_control.grid.stage import GridScheme
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import plain
from robust_control.models.encoding import read_query
from robust_control.models.problem import Problem
from robust_control.models.spaces import decode_columns
from robust_control.runtime.workers import Workers
from robust_control.solution.base import Solution

if TYPE_CHECKING:
    import xarray

_ROWS_AT_ONCE = 2**20


class GridSolution(Solution):
    scheme: GridScheme

    @property
    def model(self) -> Problem:
        return self.scheme.problem

    @property
    def grid(self) -> dict[str, Floats]:
        return self.scheme.nodes()

    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any]) -> Floats:
        return read_query(self.model.states, state, named)

    def _costs(self, states: Floats, t: int) -> Floats:
        return self.scheme.grid.interpolate(self.values.relative[t], states) + self.values.levels[t]

    def _decode_actions(self, codes: Floats) -> Any:
        actions = {name: plain(values) for name, values in decode_columns(self.model.actions, codes).items()}
        return actions if len(actions) > 1 else next(iter(actions.values()))

    def actions(self, states: Floats, t: int, threads: int | None = None) -> Floats:
        """Stored at the nodes, and by one-step lookahead elsewhere."""
        scheme = self.scheme
        if not len(states):
            return np.empty((0, len(self.model.actions)))
        if scheme.policy is not None:
            return scheme.rules.accept(states, scheme.policy.actions(states, t), t).actions
        count = scheme.slots
        nearest = scheme.grid.nearest(states)
        slots = self.values.mixes[t].rows[nearest] % count
        between = np.flatnonzero((scheme.grid.points[nearest] != states).any(axis=1))
        if len(between):
            distinct, places = distinct_rows(states[between])
            found = np.empty(len(distinct), dtype=np.int64)
            found[places] = slots[between]
            step, future = max(1, _ROWS_AT_ONCE // count), self.future(t)
            with Workers(threads) as workers:
                for first in range(0, len(distinct), step):
                    part, guess = distinct[first : first + step], found[first : first + step]
                    stage = scheme.stage_at(part, t, workers)
                    rows = look_ahead(stage, future, workers, np.arange(len(part)) * count + guess).rows
                    guess[:] = rows % count
                    scheme.rules.screen(stage.choices.only(rows), t, workers, routine=True, given=True)
            slots[between] = found[places]
        return scheme.rules.in_slots(scheme.action_nodes, states, slots, t)

    def worst_case(self, /, *state: Any, t: int = 0, **named: Any) -> Empirical:
        states, t = read_query(self.model.states, state, named), self.criterion.stage_of(t)
        if states.size != len(self.model.states):
            raise ModelError("worst_case gives the law at one state. Call it once for each state.")
        stage = self.scheme.stage_at(states.reshape(1, -1), t, Workers(1))
        atoms = decide(stage, self.future(t), 0, 1).atoms
        assert atoms is not None
        points, places = distinct_rows(stage.support.points[atoms.targets])
        return Empirical(decode_columns(self.model.disturbances, points), np.bincount(places, atoms.masses))

    def to_xarray(self) -> "xarray.Dataset":
        grid, problem, stages = self.scheme.grid, self.model, range(self.criterion.stages)
        shape, names = (len(stages), *grid.shape), tuple(problem.states)
        actions = np.reshape([self.actions(grid.points, t) for t in stages], (*shape, -1))
        taken = "value" in problem.states or "value" in problem.actions
        arrays = {
            "value_function" if taken else "value": np.reshape([self.node_values(t) for t in stages], shape)
        }
        arrays |= decode_columns(problem.actions, actions)
        coords = {
            name: space.decode(nodes)
            for (name, space), nodes in zip(grid.spaces.items(), grid.axes, strict=True)
        }
        return self._dataset({name: (names, array) for name, array in arrays.items()}, coords)

    def _size(self) -> str:
        scheme = self.scheme
        counts = dict(zip(self.model.states, scheme.grid.shape, strict=True))
        counts |= {name: len(nodes) for name, nodes in scheme.action_nodes.items()}
        samples = sum(law.size or 0 for law in scheme.laws.laws)
        return " × ".join(
            f"{count:,} {name}" for name, count in counts.items()
        ) + f"; {samples:,} samples" * (samples > 0)

    def _slow_functions(self) -> str:
        functions = self.scheme.functions
        slow = [each.role for each in (functions.dynamics, functions.payoff) if each.resisted]
        return (
            f"{' and '.join(slow)} ran point by point; plain arithmetic on numbers and arrays is far faster"
            * bool(slow)
        )
