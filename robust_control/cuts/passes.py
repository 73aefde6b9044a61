"""Following the policy forwards from `initial`, and making cuts on the way back."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from robust_control.accuracy.paths import Crowd, interest, thin
from robust_control.arrays import Floats, Ints
from robust_control.cuts.backup import Backup, Desk
from robust_control.cuts.chain import Chain
from robust_control.cuts.knowledge import Knowledge
from robust_control.cuts.nature import Nature
from robust_control.cuts.planes import beats
from robust_control.errors import ModelError

_MOST_STEPS = 600  # of a path with no horizon
_NOMINAL_SHARE = 1 / 3  # of a wandering step
_POINTS_A_PROGRAM = 160  # a cut solves two, and one more for so many points; a sample counts as four


class Visit(NamedTuple):
    """One step of a walk. The weights are probabilities."""

    positions: Floats
    weights: Floats
    values: Floats
    residual: float  # the mean of Tv − v, which only stale planes could make negative
    payments: Crowd  # each outcome's cost as its state


class Walk(NamedTuple):
    visits: list[Visit]
    blocked: bool  # it met a dead end


def path_length(chain: Chain) -> int:
    """With no horizon, whole cycles until the discount leaves a twentieth."""
    criterion = chain.problem.criterion
    if criterion.horizon is not None:
        return criterion.horizon
    return criterion.stages * math.ceil(min(3 / (1 - criterion.discount), _MOST_STEPS) / criterion.stages)


class Planner:
    """A desk for each stage, over one copy of the knowledge."""

    def __init__(self, chain: Chain, knowledge: Knowledge, rng: np.random.Generator) -> None:
        self.chain, self.knowledge, self.rng = chain, knowledge, rng
        self.desks = [Desk(chain, knowledge, t) for t in range(len(chain.stages))]

    @property
    def runs(self) -> int:
        return sum(desk.runs for desk in self.desks)

    def desk(self, step: int) -> Desk:
        return self.desks[step % len(self.desks)]

    def first_positions(self, states: Floats) -> Floats:
        acted = self.desks[0].act(states)
        if (acted.values == np.inf).any():
            raise ModelError(
                "No policy keeps to the rules from initial, for every disturbance in its space. "
                f"{self.desks[0].obstacle}. Add recourse that always works, at a cost, such as a spill or "
                "unmet demand; or widen the ends in conflict, or narrow the disturbance's space."
            )
        return acted.positions

    def walk(
        self,
        size: int,
        look: Callable[[Desk, Floats], Backup],
        wanders: bool,
        review: Callable[[list[Visit]], None] = lambda visits: None,
    ) -> Walk:
        """Follow up to `size` weighted paths against the worst case that `look` finds.

        An outcome that has never been followed looks cheap, and so is never the worst. A walk that `wanders`
        follows the data's own law, and the worst case of costs with noise added. `review` gets the visits
        of each cycle as it ends.
        """
        rows, weights = thin(self.chain.initial[1][:, None], size, self.rng)
        positions, weights = self.first_positions(self.chain.initial[0][rows]), weights[:, 0]
        visits, blocked, cycle = [], False, len(self.desks)
        for step in range(path_length(self.chain)):
            desk = self.desk(step)
            backup, nature = look(desk, positions), desk.nature
            masses = weights[:, None] * (self._wandering(nature, backup) if wanders else backup.laws)
            owners, points = np.nonzero(masses)
            if not len(owners):
                blocked = desk.raise_walls()
                break
            pool, costs = masses[owners, points, None], backup.costs[owners, points]
            rows, kept = thin(pool, size, self.rng, interest(costs, pool))
            owners, responded = owners[rows], desk.respond_at(positions[owners[rows]], points[rows])
            blocked |= desk.raise_walls()
            with np.errstate(invalid="ignore"):
                residual = (weights * (backup.values - desk.bound(positions))).sum()
                residual += (kept[:, 0] * (responded.values - costs[rows])).sum()
            visits.append(
                Visit(
                    positions,
                    weights,
                    backup.values,
                    max(residual, 0.0),
                    Crowd(responded.payments[:, None], kept),
                )
            )
            if len(visits) % cycle == 0:
                review(visits[-cycle:])
            alive = responded.values < np.inf
            if desk.following is None or not alive.any():
                break
            crowd = Crowd(responded.states[alive], kept[alive]).distinct()
            acted = self.desk(step + 1).act(crowd.states)
            alive = acted.values < np.inf
            blocked |= not alive.all()
            if not alive.any():
                break
            positions, weights = acted.positions[alive], crowd.weights[alive, 0]
        review(visits[len(visits) // cycle * cycle :])
        return Walk(visits, blocked)

    def gaps_after(self, step: int, positions: Floats, points: Ints, length: int) -> Floats:
        """From each position and one of nature's points: the residuals along one path of some `length`."""
        gaps, rows, weight = np.zeros(len(positions)), np.arange(len(positions)), 1.0
        states = self.desk(step).respond_at(positions, points).states
        for later in range(step + 1, step + 1 + length):
            desk, weight = self.desk(later), weight * self.chain.problem.criterion.discount
            acted = desk.act(states)
            rows, positions = rows[acted.values < np.inf], acted.positions[acted.values < np.inf]
            if not len(rows):
                break
            backup = desk.backup(positions, 0, self.rng)
            points = (np.cumsum(backup.laws, axis=1) >= self.rng.random((len(rows), 1))).argmax(axis=1)
            responded = desk.respond_at(positions, points)
            residuals = (
                backup.values
                - desk.bound(positions)
                + responded.values
                - backup.costs[np.arange(len(rows)), points]
            )
            alive = np.isfinite(residuals)
            rows, states = rows[alive], responded.states[alive]
            gaps[rows] += weight * residuals[alive]
        return gaps

    def _wandering(self, nature: Nature, backup: Backup) -> Floats:
        costs, rng = backup.costs, self.rng
        noise = (costs.std(axis=1, keepdims=True) + 1e-6) * 10 ** rng.uniform(-1.5, 0.5, (len(costs), 1))
        laws = nature.worst(costs + noise * rng.standard_normal(costs.shape))
        return (backup.values < np.inf)[:, None] * (
            _NOMINAL_SHARE * nature.weights + (1 - _NOMINAL_SHARE) * laws
        )

    def cut(self, desk: Desk, positions: Floats) -> None:
        if not desk.sees_ahead:
            return
        backup = desk.backup(
            positions,
            2 + (3 * len(desk.nature.law.points) + len(desk.nature.points)) // _POINTS_A_PROGRAM,
            self.rng,
        )
        desk.raise_walls()
        alive = backup.values < np.inf
        new = alive & beats(np.where(alive, backup.values, 0), desk.bound(positions))
        desk.outlook.cuts.add(
            desk.stage.passed(positions[new]), backup.values[new], backup.slopes[new], positions[new]
        )

    def improve(self, size: int, wanders: bool) -> None:
        """One pass forwards, with cuts made backwards over each cycle."""

        def cut_backwards(visits: list[Visit]) -> None:
            for t in reversed(range(len(visits))):
                self.cut(self.desks[t], visits[t].positions)

        self.walk(size, lambda desk, positions: desk.glance(positions, self.rng), wanders, cut_backwards)
