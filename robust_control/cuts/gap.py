"""How far the policy's own cost lies above the bound.

Along the policy's paths, the discounted sum of the residuals Tv − v is that gap, and has little variance. At
some of the states, nature also steers towards large residuals, and tries points that it does not have yet and
a finer version of merged data.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robust_control.accuracy.paths import interest
from robust_control.arrays import Floats, Ints
from robust_control.cuts.backup import EVERY_POINT, Backup, Desk
from robust_control.cuts.moves import candidates
from robust_control.cuts.nature import Nature, corners
from robust_control.cuts.passes import Planner, Walk
from robust_control.cuts.planes import beats

CAUSES = ("cuts", "nature", "data")
FINER = 4  # times the points of a merged law
_TRIED_CANDIDATES = 96  # programs
_STEERED_POINTS, _STEERED_STEPS = 16, 4
_FURTHER = 6  # times the radius
_UNSEEN = 2  # candidates find only a part of what a better point would gain


class Finding(NamedTuple):
    """Points that the worst case used."""

    nature: int
    points: Floats
    origins: Ints


class Sample(NamedTuple):
    """From one walk."""

    gaps: Floats  # by cause; infinite if it met a dead end
    spread: float  # the stage cost's mean deviation, summed over the horizon
    findings: list[Finding]


def sample_gap(planner: Planner, size: int, wanders: bool, tested: Floats) -> Sample:
    """`tested` has the places, from 0 to 1 along the walk, at which the dearer tests are made."""
    walk = planner.walk(size, lambda desk, positions: desk.backup(positions, 0, planner.rng), wanders)
    if walk.blocked:
        return Sample(np.array([np.inf, 0, 0]), 0.0, [])
    weights = _step_weights(planner, len(walk.visits))
    gaps, findings = np.array([(weights * [visit.residual for visit in walk.visits]).sum(), 0, 0]), []
    for step in np.cumsum(weights).searchsorted(tested * weights.sum()).clip(max=len(weights) - 1):
        desk, visit = planner.desk(step), walk.visits[step]
        odds = visit.weights * interest(visit.values, visit.weights[:, None])
        place = planner.rng.choice(len(odds), p=odds / odds.sum())
        gains, points, origins = scrutinise(planner, int(step), visit.positions[place])
        gaps += gains * weights.sum() / len(tested) * visit.weights[place] * odds.sum() / odds[place]
        gaps[0] += np.inf if sum(each.raise_walls() for each in planner.desks) else 0
        findings.append(Finding(planner.knowledge.faced[desk.t], points, origins))
    return Sample(gaps, _spread(walk, weights), findings)


def _step_weights(planner: Planner, length: int) -> Floats:
    """With no horizon, the last half of a path stands for all that follows too."""
    criterion = planner.chain.problem.criterion
    weights = criterion.discount ** np.arange(length, dtype=float)
    if criterion.horizon is None:
        weights[length // 2 :] += (
            criterion.discount**length / (1 - criterion.discount) / (length - length // 2)
        )
    return weights


def _spread(walk: Walk, weights: Floats) -> float:
    costs = np.concatenate([visit.payments.states[:, 0] for visit in walk.visits])
    masses = np.concatenate(
        [w * visit.payments.weights[:, 0] for w, visit in zip(weights, walk.visits, strict=True)]
    )
    return float((masses * np.abs(costs - (masses * costs).sum() / masses.sum())).sum())


def scrutinise(planner: Planner, step: int, position: Floats) -> tuple[Floats, Floats, Ints]:
    """What a closer look adds to one position's cost, by cause; and the added points that nature used."""
    desk, rng = planner.desk(step), planner.rng
    nature, positions, gains = desk.nature, position[None], np.zeros(len(CAUSES))
    nothing = nature.points[:0], nature.sources[:0]
    if not nature.roams:
        probes = corners(nature.spaces)
        desk.respond(np.repeat(positions, len(probes), axis=0), probes)
    if nature.ambiguity.is_nominal and nature.law.exact:
        return gains, *nothing
    rough, exact = desk.backup(positions, 0, rng), desk.search(position, EVERY_POINT, rng)
    if exact.values[0] == np.inf:
        return gains, *nothing
    gains[0] = max(((exact.laws - rough.laws) * exact.costs).sum(), 0)
    if desk.following is not None and not nature.ambiguity.is_nominal:
        gains[0] += _steering(planner, step, position, exact.costs[0], exact.laws[0])
    if not nature.law.exact:
        gains[2] = _merging_error(desk, position, rng)
    if not nature.roams:
        return gains, *nothing
    wider, found = explore(desk, position, exact, rng)
    law, ball = found.laws[0], nature.ambiguity.ball
    if not (found.values[0] < np.inf and beats(found.values[0], exact.values[0])):
        wider, law = nature, exact.laws[0]
    else:
        gains[1] = _UNSEEN * (found.values[0] - exact.values[0])
        if ball.needs_positions and ball.has_radius and ball.order == 1:
            # Only a few samples move, and at another state it is others. A larger budget shows where to.
            law = law + replace(wider, radius=_FURTHER * wider.radius).worst(found.costs)[0]
    used = (law > 0) & (wider.weights == 0)
    return gains, wider.points[used], wider.sources[used]


def _steering(planner: Planner, step: int, position: Floats, costs: Floats, law: Floats) -> float:
    """What nature gains by knowing after which outcomes the cuts fall furthest short."""
    nature, horizon, rng = planner.desk(step).nature, planner.chain.problem.horizon, planner.rng
    odds = law + nature.weights + 1 / len(law)
    tried = np.argsort(rng.exponential(size=len(law)) / odds)[:_STEERED_POINTS]
    length = min(_STEERED_STEPS, horizon - step - 1) if horizon else _STEERED_STEPS
    gaps = planner.gaps_after(
        step, np.repeat(position[None], 2 * len(tried), axis=0), np.tile(tried, 2), length
    )
    # A point that was not followed is taken to be typical.
    gaps = gaps.reshape(2, -1)
    true = costs + np.median(gaps, axis=1, keepdims=True)
    true[:, tried] = costs[tried] + gaps
    # Nature chooses by one path from each point and is paid by the other, so that luck does not count.
    return max(float(((nature.worst(true) - law) * true[::-1]).sum(axis=1).min()), 0.0)


def explore(desk: Desk, position: Floats, present: Backup, rng: np.random.Generator) -> tuple[Nature, Backup]:
    """Nature with many more points to choose from than in the `present` backup, and the backup against it."""
    costs, law = present.costs[0], present.laws[0]
    wider = desk.nature.with_points(
        *candidates(desk.nature, costs, law, partial(desk.costs_near, position), rng)
    )
    return wider, desk.search(position, _TRIED_CANDIDATES, rng, wider)


def _merging_error(desk: Desk, position: Floats, rng: np.random.Generator) -> float:
    nature = desk.nature
    plain = Nature(nature.law, nature.radius, nature.ambiguity, nature.spaces)
    finer = replace(plain, law=nature.law.merged(FINER * len(nature.law.points)))
    fine, coarse = (desk.search(position, EVERY_POINT, rng, each).values[0] for each in (finer, plain))
    return 0.0 if max(fine, coarse) == np.inf else abs(fine - coarse) * (1 if finer.law.exact else 1.5)


class Gap(NamedTuple):
    mean: float
    error: float  # its standard error
    causes: Floats
    spread: float

    @classmethod
    def of(cls, worst: Sequence[Sample], wandering: Sequence[Sample]) -> "Gap":
        """Of the walks against the worst case, or of those that wander, if they are typically further off."""
        gaps, spread = (
            np.array([each.gaps for each in worst]),
            float(np.mean([each.spread for each in worst])),
        )
        others = np.array([each.gaps for each in wandering]).reshape(-1, len(CAUSES))
        if not (np.isfinite(gaps).all() and np.isfinite(others).all()):
            return cls(np.inf, 0.0, np.array([np.inf, 0, 0]), spread)
        totals = gaps.sum(axis=1)
        gap = cls(
            max(float(totals.mean()), 0.0),
            float(totals.std(ddof=1)) / len(totals) ** 0.5,
            gaps.mean(axis=0),
            spread,
        )
        if len(others) and (typical := float(np.median(others.sum(axis=1)))) > gap.most:
            return cls(typical, 0.0, np.median(others, axis=0), spread)
        return gap

    @property
    def most(self) -> float:
        return self.mean + 2 * self.error
