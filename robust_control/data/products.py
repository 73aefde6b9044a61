"""Independent variables on a limited number of points, without multiplying their laws out."""

import math

import numpy as np

from robust_control.arrays import Floats, product, ranges
from robust_control.data.merging import Weighted, importance

NEGLIGIBLE = 1e-9  # a total probability that cannot matter to a mean
_RAKES = 8


def multiply(laws: list[Weighted]) -> tuple[Floats, Floats]:
    """Every combination of the laws' points."""
    return product([law.points[:, 0] for law in laws]), product([law.weights for law in laws]).prod(axis=1)


def likeliest(laws: list[Weighted], count: int) -> tuple[Floats, Floats] | None:
    """The `count` likeliest combinations, the likeliest first. None if the rest are not negligible."""
    points, weights = np.empty((1, 0)), np.ones(1)
    for law in laws:
        order = np.argsort(-law.weights, kind="stable")[:count]
        # The i-th likeliest so far, with this law's j-th, has at least i·j − 1 combinations ahead of it.
        sizes = np.minimum(count // np.arange(1, len(order) + 1), len(weights))
        rows, added = ranges(np.zeros_like(sizes), sizes), np.repeat(order, sizes)
        weights = weights[rows] * law.weights[added]
        best = np.argsort(-weights, kind="stable")[: min(count, np.count_nonzero(weights))]
        points, weights = np.column_stack([points[rows[best]], law.points[added[best]]]), weights[best]
        if weights.sum() < 1 - NEGLIGIBLE:
            return None
    return points, weights


def scatter(laws: list[Weighted], count: int) -> tuple[Floats, Floats]:
    """`count` combinations, a power of 2, of low discrepancy and with each variable's own law.

    Half follow the laws. A quarter favour every variable's tails at once, and the rest one variable's at a
    time. Weights undo that favour.
    """
    from scipy.stats import qmc

    levels = qmc.Sobol(len(laws), seed=0).random(count).T
    block = count // 4 // 2 ** math.ceil(math.log2(len(laws)))
    plain = count - count // 4 - block * len(laws)
    places, favours = np.empty(levels.shape, dtype=np.int64), np.empty(levels.shape)
    for k, (points, weights) in enumerate(laws):
        shares = importance(points[:, 0], weights) if len(weights) > 1 else weights
        favoured = np.arange(count) >= count - count // 4
        favoured[plain + k * block :][:block] = True
        for rows, chances in ((~favoured, weights), (favoured, shares)):
            places[k, rows] = np.searchsorted(np.cumsum(chances)[:-1], levels[k, rows])
        favours[k] = (shares / weights)[places[k]]
    masses = 1 / (plain + block * favours.sum(axis=0) + count // 4 * favours.prod(axis=0))
    for _ in range(_RAKES):
        for law, place in zip(laws, places, strict=True):
            masses *= law.weights[place] / np.bincount(place, masses)[place]
    columns = [law.points[place, 0] for law, place in zip(laws, places, strict=True)]
    return np.stack(columns, axis=1), masses / masses.sum()
