"""Looking for dependence in the order of some samples.

If samples are independent draws from one law, every order of them is as likely as any other. Each check is a
sum of products of standardised scores, Σ a[t]·a[t − lag], which is N times a correlation. It finds a pattern
if that correlation is not negligible, and chance would reach it with less than the check's share of the risk.
That chance is bounded by Bennett's inequality, or counted over seeded shuffles where the bound is too loose.
Neither assumes anything about the law.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints

_NEGLIGIBLE = 0.1  # a correlation
_LEAST_SAMPLES = 6  # fewer have too few orders for any to be rare
_LONGEST_LAG = 400  # reaches a week of hours and a year of days
_BLOCK_GROWTH, _LEAST_BLOCKS = 8, 12
_EXCERPT, _STRETCHES, _LEAST_STRETCH = 2**16, 4, 16  # samples that are ranked, and in how many pieces
_SHUFFLED_SAMPLES, _SHUFFLES_AT_ONCE = 4e6, 500
_RIVAL_ORDERS = 30  # shuffles that are expected to match a total which is just significant
_CALENDAR = (4, 5, 7, 12, 24)  # periods that are looked for as a whole, which a short series needs


class Pattern(NamedTuple):
    series: int
    description: str


class _Check(NamedTuple):
    description: str  # may name the {lag} and the correlation {r}
    share: float  # of the risk
    scores: Floats  # (series, N), with mean 0 and variance 1
    total: Callable[[Floats], Floats]  # from scores (..., N) to totals (..., lags) with variance about N
    lags: Sequence[int] = (1, 1)


def find_pattern(series: Floats, risk: float, groups: Ints | None = None) -> Pattern | None:
    """The first pattern in any row of `series`. Independent samples show one with probability below `risk`.

    With `groups`, each sample has the law of its group, and is scored against that group alone.
    """
    if series.shape[1] < _LEAST_SAMPLES:
        return None
    # A group's scores sum to 0, so its last one repeats the others, and totals vary this much more.
    spread = 1.0 if groups is None else np.sqrt(1 + 2 * np.count_nonzero(np.bincount(groups)) / len(groups))
    for check in _checks(series, groups):
        totals, size = check.total(check.scores) / spread, check.scores.shape[1]
        level = risk * check.share / totals.size
        remarkable = (np.sqrt(-2 * np.log(level)) - 1) * np.sqrt(size)  # a little under the normal quantile
        for row in np.flatnonzero(totals.max(axis=1) > max(_NEGLIGIBLE * size, remarkable)):
            if _is_rare(check, check.scores[row], totals[row], level):
                place = int(np.argmax(totals[row] >= 0.8 * totals[row].max()))  # a period, not its multiples
                correlation = min(1.0, spread * totals[row, place] / size)
                return Pattern(int(row), check.description.format(lag=check.lags[place], r=correlation))
    return None


def _checks(series: Floats, groups: Ints | None) -> Iterator[_Check]:
    """Their shares sum to 1 at most. Most goes to neighbours, where short series show their dependence."""
    values = _standardised(series, groups)
    kept = _excerpt(*series.shape)
    kept_groups = None if groups is None else groups[kept]
    ranks = _standardised(_ranks(series[:, kept], kept_groups), kept_groups)
    distances, size = _standardised(np.abs(ranks).round(9), kept_groups), ranks.shape[1]
    lags = range(2, min(size // 3, _LONGEST_LAG) + 1)
    seasons = partial(_lagged, longest=lags[-1])

    alike = "consecutive values have correlation {r:.2f}"
    # Values show dependence best under light tails, and ranks under heavy ones.
    yield _Check(alike, 0.65, _standardised(values[:, kept] + ranks), _neighbours)
    yield _Check(alike, 0.01, ranks, _neighbours)
    yield _Check(alike, 0.01, values, _neighbours)
    # Scoring within groups sets neighbours of one group against each other.
    drag = 0.0 if kept_groups is None else _drag(kept_groups)
    yield _Check(
        "consecutive values have correlation -{r:.2f}", 0.03, ranks, lambda a: -_neighbours(a) - drag
    )
    if (periods := [period for period in _CALENDAR if 3 * period <= size]) and len(lags) < _LONGEST_LAG - 1:
        cycles = partial(_cycles, periods=periods)
        yield _Check("a pattern repeats every {lag} values", 0.1, ranks, cycles, periods)
    yield _Check("values {lag} apart have correlation {r:.2f}", 0.05, ranks, seasons, lags)
    yield _Check("the values drift", 0.05, ranks, _trend)
    yield _Check("the spreads of consecutive values have correlation {r:.2f}", 0.04, distances, _neighbours)
    yield _Check("the spreads of values {lag} apart have correlation {r:.2f}", 0.01, distances, seasons, lags)
    yield _Check("the spread drifts", 0.02, distances, _trend)

    # A correlation that is negligible at each lag adds up if it lasts. Means of blocks then show it.
    length, share = 1, 0.03
    while (blocks := values.shape[1] // _BLOCK_GROWTH) >= _LEAST_BLOCKS:
        split = values[:, : blocks * _BLOCK_GROWTH].reshape(len(values), blocks, _BLOCK_GROWTH)
        values, length, share = np.einsum("sbk->sb", split), length * _BLOCK_GROWTH, share / 2
        description = "the means of consecutive blocks of {lag:,} values have correlation {r:.2f}"
        yield _Check(description, share, _standardised(values), _neighbours, [length])


def _excerpt(count: int, size: int) -> Ints | slice:
    """Evenly spaced stretches of a long series. They still show any correlation that is not negligible."""
    length = max(_EXCERPT // count // _STRETCHES, _LEAST_STRETCH)
    if size <= length * _STRETCHES:
        return slice(None)
    return (np.linspace(0, size - length, _STRETCHES).astype(np.int64)[:, None] + np.arange(length)).ravel()


def _ranks(series: Floats, groups: Ints | None) -> Floats:
    """Ties share their mean rank. The ranks of each row, and of each group in it, are consecutive."""
    order = series.argsort(axis=1) + series.shape[1] * np.arange(len(series))[:, None]
    ordered, fresh = series.ravel()[order], np.ones(series.shape, dtype=bool)
    fresh[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    bounds = np.append(np.flatnonzero(fresh), fresh.size)
    ranks = np.empty(series.size)
    ranks[order.ravel()] = np.repeat((bounds[1:] + bounds[:-1]) / 2, np.diff(bounds))
    table = ranks.reshape(series.shape)
    return table if groups is None else _ranks(table + series.size * groups, None)


def _standardised(series: Floats, groups: Ints | None = None) -> Floats:
    """Mean 0 and variance 1 in each row, or in each group of each row. What is constant becomes 0."""
    if groups is None:
        centred = series - series[:, :1]  # exactly 0 if constant, which subtracting the mean is not
        centred -= centred.mean(axis=1, keepdims=True)
        deviations = np.sqrt(np.einsum("sn,sn->s", centred, centred) / series.shape[1])
        centred /= np.where(deviations > 0, deviations, 1)[:, None]
        return centred
    scores, counts = np.empty_like(series), np.bincount(groups).clip(1)
    for row, values in zip(scores, series, strict=True):
        anchors = np.zeros(len(counts))
        anchors[groups] = values
        np.subtract(values, anchors[groups], out=row)
        row -= (np.bincount(groups, row) / counts)[groups]
        deviations = np.sqrt(np.bincount(groups, row**2) / counts)
        row /= np.where(deviations > 0, deviations, 1)[groups]
    return scores


def _drag(groups: Ints) -> float:
    """By how much scoring within groups lowers the expected sum of neighbours' products."""
    shared = groups[1:][groups[1:] == groups[:-1]]
    return float((1 / (np.bincount(groups)[shared] - 1)).sum())


def _neighbours(scores: Floats) -> Floats:
    """With von Neumann's terms for the two ends, which help in a short series."""
    ends = (scores[..., 0] ** 2 + scores[..., -1] ** 2) / 2 - 1
    return (np.einsum("...n,...n", scores[..., 1:], scores[..., :-1]) + ends)[..., None]


def _lagged(scores: Floats, longest: int) -> Floats:
    """Lags 2 to `longest`."""
    from scipy import fft

    padded = fft.next_fast_len(scores.shape[-1] + longest, real=True)
    spectrum = fft.rfft(scores, padded)
    return fft.irfft(spectrum.real**2 + spectrum.imag**2, padded)[..., 2 : longest + 1]


def _cycles(scores: Floats, periods: list[int]) -> Floats:
    """Kruskal and Wallis's χ² between the phases of each period, made normal by a cube root."""
    size, totals = scores.shape[-1], []
    for period in periods:
        whole = size - size % period
        sums = scores[..., :whole].reshape(*scores.shape[:-1], -1, period).sum(axis=-2)
        sums[..., : size - whole] += scores[..., whole:]
        squares = (sums**2 / np.bincount(np.arange(size) % period)).sum(axis=-1)
        variance = 2 / (9 * (period - 1))
        totals.append((np.cbrt(squares / (period - 1)) - 1 + variance) * np.sqrt(size / variance))
    return np.stack(totals, axis=-1)


def _trend(scores: Floats) -> Floats:
    """Upward and downward."""
    time = np.linspace(-1, 1, scores.shape[-1])
    return np.einsum("...n,n", scores, time / time.std())[..., None] * [1, -1]


def _is_rare(check: _Check, scores: Floats, totals: Floats, level: float) -> bool:
    """Whether chance reaches the largest of `totals` less often than `level` for each of them."""
    size, observed = len(scores), float(totals.max())
    step = max(float(np.square(scores).max()), 3.0)  # no product is larger; 3 is the square of time's ends
    ratio = step * observed / size
    if size / step**2 * ((1 + ratio) * np.log1p(ratio) - ratio) > -np.log(level):
        return True
    level *= len(totals)
    shuffles = int(min(_RIVAL_ORDERS / level, _SHUFFLED_SAMPLES / size))
    allowed, rng = int(level * (shuffles + 1)) - 1, np.random.default_rng(0)
    for done in range(0, shuffles, _SHUFFLES_AT_ONCE):
        if allowed < 0:
            break
        orders = rng.permuted(np.tile(scores, (min(_SHUFFLES_AT_ONCE, shuffles - done), 1)), axis=1)
        allowed -= int((check.total(orders).max(axis=1) >= observed - 1e-9 * size).sum())
    return allowed >= 0
