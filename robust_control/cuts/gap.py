"""How far the policy's own cost lies above the bound.

Along the policy's paths, the discounted sum of the residuals Tv − v is that gap, and has little variance. At
some of the states, nature also steers towards large residuals, and tries points that it does not have yet and
a finer version of merged data.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.cuts.backup import EVERY_POINT, Desk
from robust_control.cuts.moves import candidates
from robust_control.cuts.nature import Nature, corners
from robust_control.cuts.passes import Planner, Walk
from robust_control.cuts.planes import beats

CAUSES = ("cuts", "nature", "data")
FINER = 4  # times the points of a merged law
_TRIED_CANDIDATES = 96  # programs
_STEERED_POINTS, _STEERED_STEPS = 24, 6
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
        position = planner.rng.choice(visit.positions, p=visit.weights / visit.weights.sum())
        gains, points, origins = scrutinise(planner, int(step), position)
        gaps += gains * weights.sum() / len(tested)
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
    wider, law, value = explore(desk, position, exact.costs[0], exact.laws[0], rng)
    if value < np.inf and beats(value, exact.values[0]):
        gains[1] = _UNSEEN * (value - exact.values[0])
    else:
        wider, law = nature, exact.laws[0]
    used = (law > 0) & (wider.weights == 0)
    return gains, wider.points[used], wider.sources[used]


def _steering(planner: Planner, step: int, position: Floats, costs: Floats, law: Floats) -> float:
    """What nature gains by knowing after which outcomes the cuts fall furthest short."""
    nature, horizon, rng = planner.desk(step).nature, planner.chain.problem.horizon, planner.rng
    odds = law + nature.weights + 1 / len(law)
    tried = np.argsort(rng.exponential(size=len(law)) / odds)[:_STEERED_POINTS]
    length = min(_STEERED_STEPS, horizon - step - 1) if horizon else _STEERED_STEPS
    gaps = planner.gaps_after(step, np.repeat(position[None], len(tried), axis=0), tried, length)
    # A point that was not followed is like the nearest in cost that was.
    true = costs + gaps[np.abs(costs[:, None] - costs[tried]).argmin(axis=1)]
    true[tried] = costs[tried] + gaps
    return max(float(((nature.worst(true[None])[0] - law) * true).sum()), 0.0)


def explore(
    desk: Desk, position: Floats, costs: Floats, law: Floats, rng: np.random.Generator
) -> tuple[Nature, Floats, float]:
    """Nature with many more points to choose from, its worst law, and that law's cost."""
    found = candidates(desk.nature, costs, law, lambda points: desk.costs_near(position, points), rng)
    wider = desk.nature.with_points(*found)
    backup = desk.search(position, _TRIED_CANDIDATES, rng, wider)
    return wider, backup.laws[0], float(backup.values[0])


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
    def of(cls, families: Sequence[Sequence[Sample]]) -> "Gap":
        """The largest, over the kinds of walk."""
        found = []
        for samples in families:
            gaps, spread = (
                np.array([each.gaps for each in samples]),
                np.mean([each.spread for each in samples]),
            )
            totals = gaps.sum(axis=1)
            error = totals.std(ddof=1) / np.sqrt(len(totals)) if np.isfinite(totals).all() else 0.0
            found.append(cls(max(float(totals.mean()), 0.0), float(error), gaps.mean(axis=0), float(spread)))
        return max(found, key=lambda gap: gap.most)

    @property
    def most(self) -> float:
        return self.mean + 2 * self.error
