"""The limit law of the objective's error when several policies may be optimal.

It is that of initial · U, where U = min over the kept actions of (Z + α Q U) and Z is the rows' normal
noise. The data cannot tell an exact tie from a gap of a few standard errors, so the law is simulated under
both readings: with the gaps closed, and with the gaps as they were observed.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from robust_control.arrays import Floats, Ints, cuts
from robust_control.runtime.workers import Workers
from robust_control.solution import Solution
from robust_control.statistics.linearisation import LinearStage, respond, stack

_PILOT_DRAWS = 8
_MOST_RIVALS = 12  # for each state
_MOST_DRAWS, _LEAST_DRAWS = 4000, 8
_WORK = 4e6  # entries times draws in one pass
_MOST_PASSES = 3000


@dataclass(frozen=True, eq=False)
class _Contest:
    """One stage's kept rows: each state's own, and then the rivals."""

    links: Any
    noise: Any
    gaps: Floats
    rounds: list[tuple[Ints, Ints]]  # rows and their states, with no state twice in a round


def _draw(noises: list[Any], count: int, rng: np.random.Generator) -> list[Floats]:
    """Z for each matrix of rows. Only the entries of g that some row uses are drawn."""
    joined = stack(noises)
    used, columns = np.unique(joined.indices, return_inverse=True)
    if len(used) == joined.nnz:  # no two rows share a sample
        draws = np.sqrt(joined.multiply(joined).sum(axis=1))[:, None] * rng.standard_normal(
            (joined.shape[0], count)
        )
    else:
        narrow = sparse.csr_array((joined.data, columns, joined.indptr), (joined.shape[0], len(used)))
        draws = narrow @ rng.standard_normal((len(used), count))
    return np.split(draws, np.cumsum([noise.shape[0] for noise in noises])[:-1])


def _settle(
    solution: Solution, contests: list[_Contest], errors: list[Floats], accuracy: float
) -> list[Floats]:
    """U at each stage, for every column of errors, by value iteration."""
    criterion, count = solution.criterion, solution.scheme.count
    modulus = 0.0 if criterion.horizon else criterion.discount**criterion.stages
    stages = [np.zeros((count, errors[0].shape[1]))] * (len(contests) + 1)
    for _ in range(_MOST_PASSES):
        stages[-1] = stages[0]
        for t in reversed(range(len(contests))):
            rows = errors[t] + criterion.discount * (contests[t].links @ stages[t + 1])
            for rivals, states in contests[t].rounds:
                rows[states] = np.minimum(rows[states], rows[rivals])
            stages[t] = rows[:count]
        change = stages[0] - stages[-1]
        if modulus * np.ptp(change, axis=0).mean() / (1 - modulus) <= accuracy:
            break
    drift = modulus * (change.max(axis=0) + change.min(axis=0)) / 2 / (1 - modulus)
    return [stages[0] + drift] + [
        u + drift * criterion.discount ** (len(contests) - t) for t, u in enumerate(stages) if t
    ]


def _candidates(linear: LinearStage, played: Ints, reach: Floats, workers: Workers) -> Ints:
    """Rows whose lower bound is within `reach` of their state's value."""
    stage, future = linear.stage, linear.future
    slots = stage.available.shape[1]

    def part(block: tuple[int, int]) -> Ints:
        first, last = block
        rows = first * slots + np.flatnonzero(stage.available[first:last])
        bounds = np.full((last - first, slots), np.inf)
        if stage.ambiguity.holds_back:
            solved = stage.outcomes(played[first:last], future) if stage.shares_ball else None
            laws = (
                ()
                if solved is None
                else (solved.batch, stage.worst(solved.batch, solved.radii).q, rows // slots - first)
            )
            bounds.ravel()[rows - first * slots] = stage.expect(rows, future, *laws)
        else:
            outcomes = stage.outcomes(rows, future)
            bounds.ravel()[rows - first * slots] = stage.worst(outcomes.batch, outcomes.radii).value
        bounds = np.where(stage.stand_apart(bounds), bounds - linear.values[first:last, None], np.inf)
        bounds.ravel()[played[first:last] - first * slots] = np.inf
        close = bounds <= reach[first:last, None]
        if slots > _MOST_RIVALS + 1:
            close &= bounds.argsort(axis=1).argsort(axis=1) < _MOST_RIVALS
        return first * slots + np.flatnonzero(close)

    return np.concatenate(workers.map(part, cuts(stage.widths * slots, 2**20), stage.threaded))


def _row_variance(noise: Any) -> Floats:
    return np.bincount(
        np.repeat(np.arange(noise.shape[0]), np.diff(noise.indptr)), noise.data**2, noise.shape[0]
    )


def _contest(
    linear: LinearStage, played: Ints, onward: Floats, threshold: float, slack: float, workers: Workers
) -> _Contest:
    """Keep the actions within `threshold` standard errors of the best. `onward` holds draws of α U."""
    count, slots = linear.stage.available.shape
    own = np.sqrt(_row_variance(linear.noise))
    drift = np.sqrt(((onward - onward.mean(axis=0)) ** 2).mean(axis=1)).max()
    alone = _Contest(linear.links, linear.noise, np.zeros(count), [])
    rows = _candidates(
        linear, played, threshold * np.hypot(np.hypot(own, own.max()), 2 * drift) + slack, workers
    )
    if not len(rows):
        return alone
    rivals, states = respond(linear.stage, linear.future, rows, workers), rows // slots
    gaps = rivals.values - linear.values[states]
    later = rivals.links @ onward - (linear.links @ onward)[states]
    errors = np.sqrt(_row_variance(rivals.noise - linear.noise[states]) + (later**2).mean(axis=1))
    kept = np.flatnonzero((gaps <= threshold * errors + slack) & (errors > slack))
    if not len(kept):
        return alone
    states = states[kept]
    places = np.arange(len(kept)) - states.searchsorted(states)
    rounds = [(count + np.flatnonzero(places == k), states[places == k]) for k in range(places.max() + 1)]
    links, noise = stack([linear.links, rivals.links[kept]]), stack([linear.noise, rivals.noise[kept]])
    return _Contest(links, noise, np.append(alone.gaps, gaps[kept]), rounds)


def simulate_limits(
    solution: Solution,
    stages: list[LinearStage],
    size: float,
    error: float,
    workers: Workers,
    rng: np.random.Generator,
) -> tuple[Floats, Floats, Floats] | None:
    """Draws of the objective's error: under the policy alone, with the gaps closed, and with them observed.

    None if no other action comes close. `error` is the standard error under the policy alone.
    """
    discount, count = solution.criterion.discount, solution.scheme.count
    alone = [_Contest(each.links, each.noise, np.zeros(count), []) for each in stages]
    pilot = _draw([each.noise for each in stages], _PILOT_DRAWS, rng)
    typical = max(float(np.abs(draws).max()) for draws in pilot)
    pilot = _settle(solution, alone, pilot, 0.1 * typical / (1 - discount if discount < 1 else 1))
    threshold, slack = np.sqrt(2 * np.log(max(size, 2))), 2 * solution.error_bound
    contests = [
        _contest(each, solution.values.mixes[t].rows, discount * pilot[t + 1], threshold, slack, workers)
        for t, each in enumerate(stages)
    ]
    if not any(contest.rounds for contest in contests):
        return None
    entries = sum(contest.links.nnz for contest in contests)
    draws = int(np.clip(_WORK // entries, _LEAST_DRAWS, _MOST_DRAWS))
    errors = _draw([contest.noise for contest in contests], draws, rng)
    readings = [
        (alone, [z[:count] for z in errors]),
        (contests, errors),
        (contests, [z + contest.gaps[:, None] for z, contest in zip(errors, contests, strict=True)]),
    ]
    weights, accuracy = solution.scheme.initial_weights(), 0.2 * (error or typical)
    limits = workers.map(
        lambda reading: np.einsum("s,sd", weights, _settle(solution, *reading, accuracy)[0]), readings
    )
    return limits[0], limits[1], limits[2]
