"""Non-robust solvers as a numba user would write them: one thread, with the model inlined."""

import numba
import numpy as np


def compiled(loop):
    """With default flags, and with the two that let sums vectorise."""
    return numba.njit(loop), numba.njit(loop, fastmath={"reassoc", "contract"})


@compiled
def inventory(states, orders, demand, stages):
    v, low, high = np.zeros(len(states)), states[0], states[-1]
    scale = (len(states) - 1) / (high - low)
    for _ in range(stages):
        new = np.empty_like(v)
        for i, stock in enumerate(states):
            best = np.inf
            for order in orders:
                total = 0.0
                for d in demand:
                    left = stock + order - d
                    position = (min(max(left, low), high) - low) * scale
                    cell = min(int(position), len(v) - 2)
                    total += 20 * (order > 0) + order + max(left, 0.0) + 4 * max(-left, 0.0)
                    total += v[cell] + (position - cell) * (v[cell + 1] - v[cell])
                best = min(best, total / len(demand))
            new[i] = best
        v = new
    return v


@compiled
def storage_sweep(v, commitments, shocks, price, discount):
    """Charge in [0, 2] and wind in [0, 1]. `shocks` has a row for the wind and, if two, one for the price."""
    new, (charges, winds) = np.empty_like(v), v.shape
    for i in range(charges):
        for j in range(winds):
            charge, wind, best = 2 * i / (charges - 1), j / (winds - 1), np.inf
            for commitment in commitments:
                total = 0.0
                for k in range(shocks.shape[1]):
                    gust = min(max(0.1 + 0.8 * wind + shocks[0, k], 0.0), 1.0)
                    left, paid = (
                        charge + gust - commitment,
                        price + (shocks[1, k] if len(shocks) > 1 else 0.0),
                    )
                    x, y = min(max(left, 0.0), 2.0) * (charges - 1) / 2, gust * (winds - 1)
                    m, n = min(int(x), charges - 2), min(int(y), winds - 2)
                    below = v[m, n] + (y - n) * (v[m, n + 1] - v[m, n])
                    above = v[m + 1, n] + (y - n) * (v[m + 1, n + 1] - v[m + 1, n])
                    total += paid * (2 * max(-left, 0.0) - commitment) + discount * (
                        below + (x - m) * (above - below)
                    )
                best = min(best, total / shocks.shape[1])
            new[i, j] = best
    return new


def storage(sweep, shape, commitments, shocks, prices, discount=None, tol=1e-6):
    """Backward induction over `prices` or, with a discount, value iteration that stops on the span."""
    v = np.zeros(shape)
    if discount is None:
        for price in prices[::-1]:
            v = sweep(v, commitments, shocks, price, 1.0)
        return v
    while True:
        new = sweep(v, commitments, shocks, prices[0], discount)
        change, v = (new - v) * discount / (1 - discount), new
        if np.ptp(change) / 2 <= tol:
            return v + (change.max() + change.min()) / 2
