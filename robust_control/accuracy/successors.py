"""Following some decisions to the next state, on the true dynamics and against the worst case."""

from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.bellman.stage import Future
from robust_control.grid.choices import Choices
from robust_control.grid.mover import Mover
from robust_control.grid.tables import Relay
from robust_control.runtime.workers import Workers


class Responses(NamedTuple):
    """For each outcome: the recourse found for that very point, its value, and that less the table's."""

    played: Choices
    values: Floats
    gaps: Floats


class Successors(NamedTuple):
    """Every outcome of some actions."""

    values: Floats  # of the actions, by the recourse's table if there is one
    owners: Ints
    masses: Floats
    states: Floats
    costs: Floats
    responses: Responses | None = None

    @property
    def exact_values(self) -> Floats:
        if self.responses is None:
            return self.values
        return self.values + np.bincount(self.owners, self.masses * self.responses.gaps)


def follow(mover: Mover, states: Floats, actions: Floats, future: Future, workers: Workers) -> Successors:
    stage, decision = mover.follow(Choices.single(states, actions), future, workers)
    atoms, rows = decision.atoms, decision.mix.rows
    assert atoms is not None
    outputs, costs = stage.consequences(stage.calls_at(rows, atoms))
    found = Successors(decision.values, np.repeat(rows, atoms.size), atoms.masses, outputs, costs)
    if not isinstance(relay := mover.onward, Relay):
        return found
    recourse, values = relay.mover.choose(outputs, future, None, workers)
    played, gaps = Choices.single(outputs, recourse), np.nan_to_num(values - relay.told(outputs.T, future))
    following, later_costs = relay.mover.stage(played, workers).consequences(played.calls())
    return found._replace(
        states=following, costs=costs + later_costs, responses=Responses(played, values, gaps)
    )
