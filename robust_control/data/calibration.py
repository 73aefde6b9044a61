"""Tilting the weights of a few samples until they give the expectations that all the samples give.

    min over w of  KL(w, start) + Σ_k (w·f_k − target_k)² / (2 slack_k)

The features f are the means, the covariances, and hat functions of each variable. So a sum of costs of
single variables is nearly exact, and so is one variable times a cost of another where there is room.
"""

import numpy as np

from robust_control.arrays import Array, Floats, Ints
from robust_control.data.thinning_kernel import find_cells

_POINTS_A_FEATURE = 3
_MOST_FEATURES = 200
_MOST_ENTRIES = 2**22
_MOST_KNOTS = 32
_EXACT = 1e-13
# For the means, the covariances and the hats. Few points may be unable to meet the first.
_SLACKS = ((_EXACT, _EXACT, 1e-2), (_EXACT, 1e-2, 1e-1), (_EXACT, 10.0, 10.0), (1e-1, 1.0, 1.0))
_MOST_TILT = 0.5  # as a divergence: beyond it, the points no longer stand for their neighbours
_STEPS = 25


def calibrate(start: Floats, chosen: Ints, masses: Floats, columns: Floats, views: list[Floats]) -> Floats:
    """New weights for the `chosen` samples. `columns` are `(d, N)`, standardised; `views` begin with them."""
    total = start.sum()
    features, targets, kinds = _features(chosen, masses / total, columns, views)
    start = start / total
    features -= targets[:, None]
    sizes = np.sqrt(features**2 @ start)
    useful = sizes > 1e-12
    features, kinds = features[useful] / sizes[useful, None], kinds[useful]
    for slacks in _SLACKS:
        if (weights := _tilt(start, features, np.array(slacks)[kinds])) is not None:
            return total * weights
    return total * start


def _features(
    chosen: Ints, masses: Floats, columns: Floats, views: list[Floats]
) -> tuple[Floats, Floats, Ints]:
    """Their values at the chosen samples, their true expectations, and their places in `_SLACKS`."""
    count, picked, weighted = len(columns), columns[:, chosen], columns * masses
    room = min(len(chosen) // _POINTS_A_FEATURE, _MOST_FEATURES, _MOST_ENTRIES // len(chosen))
    first, second = np.triu_indices(count) if count * (count + 3) // 2 <= room else np.diag_indices(count)
    values = [picked, picked[first] * picked[second]]
    targets = [weighted.sum(axis=1), (weighted @ columns.T)[first, second]]
    room -= count + len(first)
    knots = min(room // len(views), _MOST_KNOTS)
    plans = [(view, knots, masses[None], np.ones((1, len(chosen)))) for view in views]
    if count > 1:
        crossed = min((room - knots * len(views)) // (count * (count - 1)), _MOST_KNOTS)
        others = ~np.eye(count, dtype=bool)
        if crossed > 2:
            plans += [(columns[k], crossed, weighted[others[k]], picked[others[k]]) for k in range(count)]
    for view, number, loads, factors in plans:
        if number > 2 and len(places := _knots(view[chosen], number)) > 1:
            hats, expectations = _hats(view, places, chosen, loads)
            values += [hats * factor for factor in factors]
            targets += expectations
    kinds = np.repeat(np.minimum(np.arange(len(targets)), 2), [len(target) for target in targets])
    return np.concatenate(values), np.concatenate(targets), kinds


def _knots(values: Floats, count: int) -> Floats:
    """At most `count` of the values, with as many values between each two."""
    ordered = np.sort(values)
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 1e-9]
    return distinct[np.linspace(0, len(distinct) - 1, min(count, len(distinct))).round().astype(np.int64)]


def _hats(view: Floats, knots: Floats, chosen: Ints, loads: Floats) -> tuple[Floats, list[Floats]]:
    """Each knot's hat function at the chosen samples, and its sum over all samples under each load."""
    cells = find_cells(knots[:-1], view)
    upper = (view - knots[cells]) / np.diff(knots)[cells]
    hats, each = np.zeros((len(knots), len(chosen))), np.arange(len(chosen))
    hats[cells[chosen], each], hats[cells[chosen] + 1, each] = 1 - upper[chosen], upper[chosen]
    sums: list[Array] = []
    for load in loads:
        passed = np.bincount(cells, load * upper, len(knots))
        sums.append(np.bincount(cells, load, len(knots)) - np.diff(passed, prepend=0))
    return hats, sums


def _tilt(start: Floats, features: Floats, slacks: Floats) -> Floats | None:
    """Newton's method on the dual, log Σ start·exp(λ·f) + Σ slack·λ²/2. None if the tilt is too large."""
    prices, weights, dual = np.zeros(len(features)), start, 0.0
    for _ in range(_STEPS):
        means = features @ weights
        gradient = means + slacks * prices
        scaled = (features - means[:, None]) * np.sqrt(weights)
        step = np.linalg.solve(scaled @ scaled.T + np.diag(slacks + 1e-12), -gradient)
        gain = -gradient @ step
        for length in 0.5 ** np.arange(20):
            trial = prices + length * step
            exponents = trial @ features
            tilted = start * np.exp(exponents - exponents.max())
            value = exponents.max() + np.log(tilted.sum()) + slacks @ trial**2 / 2
            if value <= dual - length * gain / 10 + 1e-13:
                break
        prices, weights, dual = trial, tilted / tilted.sum(), value
        if -dual > _MOST_TILT:
            return None
        if gain < 1e-14:
            return weights
    return None
