"""Transport distances between two laws on the same points. POT solves the transport problems."""

from bisect import bisect_left
from collections.abc import Callable

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ConvergenceError
from robust_control.runtime.memory import require_memory
from robust_control.sets.geometry import Ground

_NO_MASS = 1e-12  # less than this is rounding


def _pairs(q: Floats, p: Floats, points: Floats, ground: Ground) -> tuple[Floats, Floats, Floats]:
    """Both laws on their own atoms, and the distances between those."""
    pairs = int((q > 0).sum()) * int((p > 0).sum())
    require_memory(pairs * (64 + 16 * points.shape[1]), f"{pairs:,} pairs of points", "Use fewer points.")
    return q[q > 0], p[p > 0], ground.length(points[q > 0][:, None] - points[p > 0][None])


def _plan(q: Floats, p: Floats, cost: Floats) -> Floats:
    import ot

    plan, log = ot.emd(q, p, cost / (cost.max() or 1), numItermax=10**9, log=True)
    if log["warning"]:
        raise ConvergenceError(f"The transport problem was not solved: {log['warning']}")
    return plan


def _stranded(q: Floats, p: Floats, distance: Floats) -> Callable[[float], float]:
    """The least mass that must move farther than a given length."""

    def beyond(length: float) -> float:
        far = distance > length
        return float(_plan(q, p, far.astype(np.float64))[far].sum())

    return beyond


def _line_coupling(q: Floats, p: Floats, line: Floats) -> tuple[Floats, Floats]:
    """The masses and lengths of the moves that match quantile to quantile, which is optimal on a line."""
    order = np.argsort(line)
    left, right = np.cumsum(q[order]), np.cumsum(p[order])
    levels = np.sort(np.concatenate([[0.0], left, right]))
    masses = np.diff(levels)
    ends = [
        line[order][np.searchsorted(c, levels[1:] - masses / 2).clip(max=len(q) - 1)] for c in (left, right)
    ]
    return masses, np.abs(ends[0] - ends[1])


def wasserstein(q: Floats, p: Floats, points: Floats, ground: Ground, order: float) -> float:
    if points.shape[1] == 1:
        masses, lengths = _line_coupling(q, p, points[:, 0] / ground.units(1)[0])
    else:
        q, p, lengths = _pairs(q, p, points, ground)
        longest = lengths.max() or 1.0
        if order > 4:
            longest = _least_length(lengths, _stranded(q, p, lengths), lambda length: 0.0)
        if order == np.inf or longest == 0:
            return longest
        # A high power of the longest distance would swamp the moves that matter.
        with np.errstate(over="ignore"):
            masses = _plan(q, p, np.minimum((lengths / longest) ** order, 1e9))
    moved = masses > (_NO_MASS if order == np.inf else 1e-15)
    masses, lengths = masses[moved], lengths[moved]
    longest = float(lengths.max())
    if order == np.inf or longest == 0:
        return longest
    return longest * float(masses @ (lengths / longest) ** order) ** (1 / order)


def _least_length(
    distance: Floats, stranded: Callable[[float], float], allowed: Callable[[float], float]
) -> float:
    """The least of the distances beyond which no more than the allowed mass must move."""
    lengths = np.union1d(distance, [0.0])
    return float(lengths[bisect_left(lengths, True, key=lambda d: stranded(d) <= allowed(d) + _NO_MASS)])


def prokhorov(q: Floats, p: Floats, points: Floats, ground: Ground, mass: float | None) -> float:
    q, p, distance = _pairs(q, p, points, ground)
    stranded = _stranded(q, p, distance)
    if mass is not None:
        return _least_length(distance, stranded, lambda length: mass)
    length = _least_length(distance, stranded, lambda length: length)
    # Just short of that length, the stranded mass itself may be the smaller radius.
    return min(length, stranded(distance[distance < length].max(initial=0.0)))


def bounded_lipschitz(q: Floats, p: Floats, points: Floats, ground: Ground) -> float:
    """The largest, over a Lipschitz constant L in [0, 1], of the transport cost min(L·D, 2(1 − L)).

    That is concave and piecewise linear in L, so crossing its tangents ends exactly.
    """
    q, p, distance = _pairs(q, p, points, ground)

    def tangent(lipschitz: float) -> tuple[float, float]:
        free = lipschitz * distance > 2 * (1 - lipschitz)
        plan = _plan(q, p, np.where(free, 2 * (1 - lipschitz), lipschitz * distance))
        jumped = 2 * float(plan[free].sum())
        return jumped, float((plan * distance)[~free].sum()) - jumped

    rising, falling = (0.0, float(distance.max())), (2.0, -2.0)
    value = 0.0
    for _ in range(200):
        lipschitz = (falling[0] - rising[0]) / (rising[1] - falling[1])
        height, slope = tangent(lipschitz)
        value = height + slope * lipschitz
        if rising[0] + rising[1] * lipschitz - value <= 1e-14:
            break
        rising, falling = ((height, slope), falling) if slope > 0 else (rising, (height, slope))
    return value
