"""Merging the values of one variable, and sharing out a number of points among samples."""

from typing import NamedTuple

import numpy as np

from robust_control.arrays import Bools, Floats, Ints

MOST_POINTS = 1024
_HEAVY = 3  # times the mean weight of a merged point
_ROUNDS = 12
_BITS_OF_ONE = int(np.float64(1).view(np.int64))


class Weighted(NamedTuple):
    points: Floats  # (n, d), distinct and sorted
    weights: Floats


def tally(points: Floats, weights: Floats | None = None) -> Weighted:
    """The distinct points that have weight, in sorted order. Without weights, all count alike."""
    if weights is None and points.shape[1] == 1:
        values, counts = np.unique(points, return_counts=True)
        return Weighted(values[:, None], counts / len(points))
    places = _ranks(points)
    masses = np.bincount(places, weights) / (len(points) if weights is None else 1)
    rows = np.empty(len(masses), dtype=np.int64)
    rows[places] = np.arange(len(points))
    return Weighted(points.take(rows[masses > 0], axis=0), masses[masses > 0])


def _ranks(points: Floats) -> Ints:
    """Each row's place among the distinct rows. Continuous data are told apart by their first column."""
    places = np.unique(points[:, 0], return_inverse=True)[1]
    for column in points.T[1:]:
        if places.max() == len(points) - 1:
            break
        places = np.unique(
            places * len(points) + np.unique(column, return_inverse=True)[1], return_inverse=True
        )[1]
    return places


def importance(values: Floats, masses: Floats) -> Floats:
    """The share of the points that each of several sorted values deserves.

    Half follows density^⅓, which is best for a kink at an unknown place. The other half follows the same
    power of the tail's probability, so that a long tail does not starve the bulk, nor the bulk a short tail.
    """
    shares = np.empty(len(values))
    shares[0], shares[-1] = values[1] - values[0], values[-1] - values[-2]
    np.subtract(values[2:], values[:-2], out=shares[1:-1])
    shares /= values[-1] - values[0]
    shares *= shares * masses
    _take_rough_cube_root(shares)
    shares /= 2 * shares.sum()
    tails = np.cumsum(masses)
    median = np.searchsorted(tails, 0.5)
    np.cumsum(masses[:median:-1], out=tails[:median:-1])
    _take_rough_cube_root(tails)
    by_rank = np.divide(masses, np.square(tails, out=tails), out=tails)
    by_rank /= 2 * by_rank.sum()
    return np.add(shares, by_rank, out=shares)


def _take_rough_cube_root(values: Floats) -> None:
    """In place, to 6% and far faster than `cbrt`: a float's bits are nearly linear in its logarithm."""
    bits = values.view(np.int64)
    bits //= 3
    bits += _BITS_OF_ONE - _BITS_OF_ONE // 3


def choose_kept(shares: Floats, masses: Floats, extremes: Ints, count: int) -> Bools:
    """The samples that stay as they are: the extremes, heavy atoms, and those that deserve a whole point."""
    kept = masses * count >= _HEAVY
    kept[extremes] = True
    for _ in range(_ROUNDS):
        more = kept | (shares >= shares.sum(where=~kept) / max(count - int(kept.sum()), 1))
        if np.array_equal(more, kept) or np.count_nonzero(more) > 0.75 * count:
            break
        kept = more
    return kept


def slice_starts(shares: Floats, count: int) -> Ints:
    """Where to cut a sequence into at most `count` slices of about equal total share."""
    totals = np.cumsum(shares)
    marks = np.arange(count) * (totals[-1] / count)
    starts = np.searchsorted(totals, marks)
    starts = np.unique(starts + (totals[starts] - marks < shares[starts] / 2))
    return starts[starts < len(shares)]


def two_point_rule(values: Floats, masses: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """For each slice, two points inside it with its mass, mean, variance and skew. Both are `(slices, 2)`."""
    sizes, totals = np.diff(starts, append=len(values)), np.add.reduceat(masses, starts)
    first, last = values[starts], values[starts + sizes - 1]
    widths = np.where(last > first, last - first, 1)
    gaps = values - np.repeat(first, sizes)
    gaps /= np.repeat(widths, sizes)
    means = np.add.reduceat(masses * gaps, starts) / totals
    gaps -= np.repeat(means, sizes)
    squares = masses * gaps * gaps
    variances = np.add.reduceat(squares, starts) / totals
    # The points are the roots of x² − 2 lean x − variance, about the mean.
    lean = np.add.reduceat(squares * gaps, starts) / totals / np.maximum(2 * variances, 1e-300)
    far = np.abs(lean) + np.sqrt(lean * lean + variances)
    near = variances / np.maximum(far, 1e-300)
    steps = np.where((lean > 0)[:, None], np.stack([-near, far], axis=1), np.stack([-far, near], axis=1))
    points = first[:, None] + widths[:, None] * (means[:, None] + steps)
    return np.clip(points, first[:, None], last[:, None]), _balance(steps, totals)


def _balance(steps: Floats, totals: Floats) -> Floats:
    """The weights at which two points, at `steps` to either side of a mean, keep that mean."""
    arms = np.abs(steps[:, ::-1])
    arms[~arms.any(axis=1), 0] = 1
    return totals[:, None] * (arms / arms.sum(axis=1, keepdims=True))


class Line:
    """Merges one variable: the ends stay, and each slice between them becomes two points."""

    def __init__(self, full: Weighted, continuous: bool) -> None:
        self._values, self._masses, self._continuous = full.points[:, 0], full.weights, continuous
        self._shares = importance(self._values, self._masses)

    def merge(self, count: int) -> Weighted:
        kept = choose_kept(self._shares, self._masses, np.array([0, -1]), count)
        values, masses = self._values[~kept], self._masses[~kept]
        starts = slice_starts(self._shares[~kept], max((count - int(kept.sum())) // 2, 1))
        points, weights = two_point_rule(values, masses, starts)
        if not self._continuous:
            points, weights = _onto_values(points, weights, self._values)
        return tally(np.append(self._values[kept], points)[:, None], np.append(self._masses[kept], weights))


def _onto_values(pairs: Floats, weights: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Move each pair to the nearest of the sorted `values` that still have its mean between them."""
    totals = weights.sum(axis=1)
    means = np.clip((pairs * weights).sum(axis=1) / totals, pairs[:, 0], pairs[:, 1])
    places = np.searchsorted((values[1:] + values[:-1]) / 2, pairs)
    places[:, 0] = np.minimum(places[:, 0], np.searchsorted(values, means, side="right") - 1)
    places[:, 1] = np.maximum(places[:, 1], np.searchsorted(values, means))
    return values[places], _balance(values[places] - means[:, None], totals)
