"""Compiled passes over one row, which the kernels of several sets share.

The kernel cache follows imports one step, so this file must import no compiled function itself.
"""

from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.runtime.jit import finite_helper, helper, summing_helper

FEW = 24  # up to this many values, comparing every pair beats partitioning

index: Any = np.uint64  # unsigned, so that indexing skips the test for a negative place
signed: Any = np.int64


@summing_helper
def is_finite(z: Floats) -> bool:
    total = 0.0
    for k in range(len(z)):
        total += z[k] - z[k]
    return total == 0


@finite_helper
def extremes(z: Floats) -> tuple[float, float, int]:
    """The largest and the least value, and the first place of the largest."""
    top = bottom = z[0]
    for k in range(len(z)):
        top, bottom = z[k] if z[k] > top else top, z[k] if z[k] < bottom else bottom
    peak = len(z)
    for k in range(len(z)):
        peak = min(peak, k if z[k] == top else len(z))
    return top, bottom, peak


@summing_helper
def masses_about(y: Floats, p: Floats, n: int, pivot: float) -> tuple[float, float]:
    """The mass below the pivot, and at it."""
    below = level = 0.0
    for k in range(n):
        below += p[k] if y[k] < pivot else 0.0
        level += p[k] if y[k] == pivot else 0.0
    return below, level


@finite_helper
def _quantile_of_few(y: Floats, p: Floats, n: int, share: float) -> float:
    """The largest value with at most `share` below it."""
    pivot = -1.7e308
    for first in range(0, n, 4):
        a, b = y[index(first)], y[index(min(first + 1, n - 1))]
        c, d = y[index(min(first + 2, n - 1))], y[index(min(first + 3, n - 1))]
        under_a = under_b = under_c = under_d = 0.0
        for k in range(n):
            under_a += p[k] if y[k] < a else 0.0
            under_b += p[k] if y[k] < b else 0.0
            under_c += p[k] if y[k] < c else 0.0
            under_d += p[k] if y[k] < d else 0.0
        a, b = a if under_a <= share else pivot, b if under_b <= share else pivot
        c, d = c if under_c <= share else pivot, d if under_d <= share else pivot
        pivot = max(max(pivot, max(a, b)), max(c, d))
    return pivot


@helper
def weighted_quantile(
    y: Floats, p: Floats, n: int, share: float, total: float, ys: Floats, ps: Floats
) -> float:
    """The largest y with at most `share` of the `total` mass below it. `ys` and `ps` are scratch."""
    values, masses, left, rest, seed, pivot = y, p, n, share, 12345, 0.0
    while left > FEW:
        # Of three values at random, take the one whose rank suits the share that is left.
        seed = (seed * 1103515245 + 12345) & 0x7FFFFFFF
        place = (seed * (left // 3)) >> 31
        a, b, c = values[place], values[place + left // 3], values[place + 2 * (left // 3)]
        low, high = min(a, b), max(a, b)
        pivot = (
            min(low, c)
            if 4 * rest < total
            else max(high, c)
            if 4 * rest > 3 * total
            else max(low, min(high, c))
        )
        below, level = masses_about(values, masses, left, pivot)
        lower, count = below > rest, index(0)
        if lower or rest >= below + level:
            rest, total = (rest, below) if lower else (rest - below - level, total - below - level)
            side = 1.0 if lower else -1.0
            for k in range(left):
                value = values[k]
                ys[count], ps[count] = value, masses[k]
                count += index(side * (pivot - value) > 0)
        values, masses, left = ys, ps, signed(count)
    if left:
        pivot = _quantile_of_few(values, masses, left, max(rest, 0.0))
    return pivot


@summing_helper
def dot_from(values: Floats, origin: float, masses: Floats, n: int) -> float:
    total = 0.0
    for k in range(n):
        total += masses[k] * (values[k] - origin)
    return total
