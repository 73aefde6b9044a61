"""Stepping a `TabularMDP`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.errors import ModelError
from robust_control.policies import TablePolicy
from robust_control.simulation.world import PAYMENT, Record, as_runs
from robust_control.tabular.mdp import TabularMDP


class TableWorld:
    names: Sequence[str] = ("state", "action", "next_state")

    def __init__(self, mdp: TabularMDP, data: Any) -> None:
        if data is not None:
            raise ModelError("A TabularMDP draws from its own transitions. Drop data=.")
        self.mdp, self.criterion = mdp, mdp.criterion

    def read_policy(self, policy: Any) -> TablePolicy:
        return TablePolicy(policy, self.mdp)

    def read_paths(self, paths: Any, one_step: bool) -> Ints:
        return as_runs(self.mdp.state_indices(paths, "A next state in paths"), one_step)

    def first_states(self, initial: Any, runs: int, rng: np.random.Generator) -> Ints:
        weights = self.mdp.initial_weights if initial is None else self.mdp.read_initial(initial)
        return rng.choice(len(weights), runs, p=weights)

    def draw(self, t: int, runs: int, rng: np.random.Generator, replayed: Ints | None) -> Any:
        return *rng.random((2, runs)), None if replayed is None else np.broadcast_to(replayed, runs)

    def step(
        self, rule: TablePolicy, states: Ints, luck: Any, t: int, clock: int, work: int
    ) -> tuple[Ints, Record]:
        mdp, layer, mix = self.mdp, self.mdp.layer(t), rule.mix(clock)
        (count, slots), (for_action, for_successor, following) = mdp.shape, luck
        first, last = mix.rows.searchsorted([states * slots, (states + 1) * slots])
        rows = mix.rows[_pick(mix.shares, first, last, for_action)]
        first, last = layer.bounds[rows], layer.bounds[rows + 1]
        if following is None:
            if (blind := layer.unobserved[rows]).any():
                raise ModelError(
                    f"There are no counts to draw from at {mdp.labels.pair(rows[blind.argmax()])}. Add some."
                )
            entries = _pick(layer.probabilities, first, last, for_successor)
            following = layer.successors[entries].astype(np.int64)
        elif len(layer.entry_costs):
            entries = layer.keys.searchsorted(wanted := rows * count + following).clip(
                max=len(layer.keys) - 1
            )
            if (unlisted := layer.keys[entries] != wanted).any():
                where = mdp.labels.transition(wanted[unlisted.argmax()])
                raise ModelError(f"paths asks for {where}, which the support rules out. Widen the support.")
        cost = layer.pair_costs[rows] + (layer.entry_costs[entries] if len(layer.entry_costs) else 0)
        record = self.describe(states) | {
            "action": mdp.action_array[rows % slots],
            "next_state": mdp.state_array[following],
        }
        return following, record | {PAYMENT: self.criterion.sign * cost}

    def describe(self, states: Ints) -> Record:
        return {"state": self.mdp.state_array[states]}

    def terminal(self, states: Ints) -> Floats:
        return self.criterion.sign * self.mdp.terminal_costs[states]


def _pick(masses: Floats, first: Ints, last: Ints, levels: Floats) -> Ints:
    """In each range of `masses`, the entry in which the running total passes a level."""
    place, left, fallback = first.copy(), levels.copy(), first.copy()
    pending = np.arange(len(first))
    while len(pending):
        mass = masses[place[pending]]
        fallback[pending[mass > 0]] = place[pending[mass > 0]]
        left[pending] -= mass
        pending = pending[(left[pending] >= 0) & (place[pending] + 1 < last[pending])]
        place[pending] += 1
    return fallback
