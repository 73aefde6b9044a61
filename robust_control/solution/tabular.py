"""The solution of a `TabularMDP`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Floats, Ints, offsets
from robust_control.bellman.stage import Mix
from robust_control.bellman.sweep import decide, plan_blocks
from robust_control.errors import ModelError
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import plain
from robust_control.runtime.workers import Workers
from robust_control.solution.base import Solution
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.stage import TabularScheme

if TYPE_CHECKING:
    import xarray


class TabularSolution(Solution):
    """A `Solution` that takes and returns the model's labels."""

    scheme: TabularScheme

    @property
    def model(self) -> TabularMDP:
        return self.scheme.mdp

    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any]) -> Ints:
        given = [*state, *named.values()]
        if len(given) != 1 or set(named) - {"state"}:
            raise ModelError(
                "Give one state or one array of states, by position or as state=, and t by name."
            )
        return self.model.state_indices(given[0])[..., None]

    def _costs(self, states: Ints, t: int) -> Floats:
        return self.values.relative[t][states[:, 0]] + self.values.levels[t]

    def actions(self, states: Ints, t: int) -> Ints:
        rows, slots = self.values.mixes[t].rows, self.model.shape[1]
        first, last = rows.searchsorted([states[:, 0] * slots, (states[:, 0] + 1) * slots])
        if (random := last - first > 1).any():
            label = self.model.labels.states[states[random.argmax(), 0]]
            raise ModelError(f"The policy is random at state {label!r}. Use action_probabilities({label!r}).")
        return rows[first] % slots

    def _decode_actions(self, codes: Ints) -> Any:
        return plain(self.model.action_array[codes])

    def action_probabilities(self, state: Any, t: int = 0) -> Floats:
        """The probability of each action, in the order of `model.actions`, along a last axis."""
        slots = self.model.shape[1]
        rows, shares = self.values.mixes[self.criterion.stage_of(t)]
        wanted = self.model.state_indices(state)[..., None] * slots + np.arange(slots)
        places = rows.searchsorted(wanted).clip(max=len(rows) - 1)
        return np.where(rows[places] == wanted, shares[places], 0.0)

    def worst_case(self, /, *state: Any, t: int = 0, action: Any = None, **named: Any) -> Empirical:
        """Nature's law of the next state: under the policy, or after a given `action`."""
        states, t = self._read_states(state, named), self.criterion.stage_of(t)
        if states.size != 1:
            raise ModelError(
                "worst_case gives the law at one state. For all of them, use worst_transitions()."
            )
        place = int(states.item())
        shares = self.action_probabilities(self.model.labels.states[place], t)
        if action is not None:
            slot = int(self.model.action_indices(action))
            if not self.model.layer(t).available[place, slot]:
                raise ModelError(f"{self.model.labels.pair(place * len(shares) + slot)} is not available.")
            shares = np.arange(len(shares)) == slot
        rows = self._laws(t, place, place + 1).tocoo()
        successors, places = np.unique(rows.col, return_inverse=True)
        masses = np.bincount(places, shares[rows.row] * rows.data)
        return Empirical(self.model.state_array[successors[masses > 0]], masses[masses > 0])

    def worst_transitions(self, t: int = 0) -> Any:
        """Nature's transition probabilities for every available pair, as a sparse `(S*A, S)` array."""
        from scipy import sparse

        t = self.criterion.stage_of(t)
        blocks = plan_blocks(self.scheme.stage(t, Workers(1)), self.model.shape[1])
        return sparse.vstack([self._laws(t, *block) for block in blocks], format="csr")

    def _laws(self, t: int, first: int, last: int) -> Any:
        """Nature's law for each row of some states. Rows that get none of a shared budget stay nominal."""
        from scipy import sparse

        stage, future, slots = self.scheme.stage(t, Workers(1)), self.future(t), self.model.shape[1]
        rows = first * slots + np.flatnonzero(stage.available[first:last])
        radii = stage.radii(rows)
        if stage.ambiguity.norm < np.inf:
            decision = decide(stage, future, first, last)
            spent = rows.searchsorted(decision.mix.rows)
            parts = radii[spent] if decision.radii is None else decision.radii
            radii = np.zeros(len(rows))
            radii[spent] = parts
        outcomes = stage.outcomes(rows, future)
        q = stage.worst(outcomes.batch, radii).q
        sizes = np.zeros((last - first) * slots, dtype=np.int64)
        sizes[rows - first * slots] = outcomes.batch.size
        laws = sparse.csr_array((q, outcomes.targets, offsets(sizes)), (len(sizes), len(future)), copy=True)
        laws.sum_duplicates()
        laws.eliminate_zeros()
        return laws

    def to_xarray(self) -> "xarray.Dataset":
        """`value` and `action`. A random policy gives its likeliest action, and each one's `probability`."""
        mdp, stages = self.model, range(self.criterion.stages)
        variables: dict[str, Any] = {
            "value": (("state",), [self.node_values(t) for t in stages]),
            "action": (("state",), [mdp.action_array[self._likeliest(mix)] for mix in self.values.mixes]),
        }
        coords = {"state": mdp.state_array}
        if any(len(mix.rows) > mdp.shape[0] for mix in self.values.mixes):
            variables["probability"] = (
                ("state", "choice"),
                [self.action_probabilities(mdp.state_array, t) for t in stages],
            )
            coords["choice"] = mdp.action_array
        return self._dataset(variables, coords)

    def _likeliest(self, mix: Mix) -> Ints:
        states, slots = np.divmod(mix.rows, self.model.shape[1])
        return slots[np.lexsort((-mix.shares, states))][states.searchsorted(np.arange(self.model.shape[0]))]

    def _size(self) -> str:
        return "{:,} states × {:,} actions".format(*self.model.shape)
