"""How far an empirical law can be from the true one, except with probability `beta`.

`n` is the number of possible outcomes and `size` the number of samples; both may be arrays.
docs/guarantees.md gives the proofs and sources.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import special

from robust_control.arrays import Floats, Ints
from robust_control.runtime.jit import helper, kernel

_MOST_BINOMIAL_OUTCOMES = 100
# Past these many distinct sample sizes, slightly larger bounds that cost less take over.
_MOST_EXACT = 200
_MOST_LINE_SIZES = 8


def _distinct(n: Floats, size: Floats) -> tuple[Floats, Floats, Ints]:
    """The distinct pairs, by increasing size, and the place of each given pair among them."""
    _, first, places = np.unique(size * (n.max() + 1) + n, return_index=True, return_inverse=True)
    return n[first], size[first], places


def classical_variation(n: Floats, size: Floats, beta: float) -> Floats:
    return np.minimum((np.sqrt(n / size) + np.sqrt(2 * math.log(2 / beta) / size)) / 2, 1.0)


def _log_subsets(n: Floats) -> Floats:
    """ln(2ⁿ − 2)."""
    return n * math.log(2) + np.log1p(-np.exp2(1 - n))


def closed_form_variation(n: Floats, size: Floats, beta: float) -> Floats:
    """The better of the mean plus McDiarmid's deviation, and Weissman's union bound."""
    log = -math.log(beta)
    by_mean = np.sqrt((n - 1) / size) / 2 + np.sqrt(log / (2 * size))
    return np.minimum(np.minimum(by_mean, np.sqrt((_log_subsets(n) + log) / (2 * size))), 1.0)


def binomial_variation(n: Floats, size: Floats, beta: float) -> Floats:
    """A union bound over subsets with exact binomial tails: max over k of k/N − betaincinv(k, N − k + 1, ·).

    The gap is unimodal in k and peaks a little above N/2, so a bisection on its differences finds the top.
    """
    tail = beta * np.exp(-_log_subsets(n))

    def gap(k: Floats, at: Ints) -> Floats:
        return k / size[at] - special.betaincinv(k, size[at] - k + 1, tail[at])

    width = np.sqrt(-np.log(tail) * size / 2)
    low, high = (
        np.maximum(np.floor(size / 2 + 0.3 * width) - 2, 1),
        np.minimum(np.ceil(size / 2 + width) + 2, size),
    )
    low = np.minimum(low, high)
    while len(at := np.flatnonzero(low < high)):
        middle = np.floor((low[at] + high[at]) / 2)
        rising = gap(middle + 1, at) > gap(middle, at)
        low[at], high[at] = np.where(rising, middle + 1, low[at]), np.where(rising, high[at], middle)
    return gap(low, np.arange(len(size)))


def normal_variation(n: Floats, size: Floats, beta: float) -> Floats:
    """The same union bound, with each binomial tail bounded by a normal one, shifted by one sample."""
    return -special.ndtri_exp(math.log(beta) - _log_subsets(n)) / (2 * np.sqrt(size)) + 1 / size


def tight_variation(n: Floats, size: Floats, beta: float) -> Floats:
    n, size, places = _distinct(n, size)
    radius = closed_form_variation(n, size, beta)
    small = np.flatnonzero(n <= _MOST_BINOMIAL_OUTCOMES)
    for at, bound in ((small[:_MOST_EXACT], binomial_variation), (small[_MOST_EXACT:], normal_variation)):
        radius[at] = np.minimum(radius[at], bound(n[at], size[at], beta))
    return radius[places]


def classical_burg(n: Floats, size: Floats, beta: float) -> Floats:
    """The method of types."""
    return (
        special.gammaln(size + n) - special.gammaln(n) - special.gammaln(size + 1) - math.log(beta)
    ) / size


def tight_burg(n: Floats, size: Floats, beta: float) -> Floats:
    """Guo and Richardson's bound. N·ε grows with both n and N, so rounding them up keeps it valid."""
    outcomes, samples, places = _distinct(n, size)
    if len(samples) > _MOST_EXACT:
        rounded = np.where(
            outcomes > 50, np.ceil(1.02 ** np.ceil(np.log(outcomes) / math.log(1.02))), outcomes
        )
        outcomes, samples, coarse = _distinct(
            rounded, np.ceil(1.3 ** np.ceil(np.log(samples) / math.log(1.3)))
        )
        places = coarse[places]
    totals = np.empty(len(samples))
    _guo_richardson(outcomes, samples, -math.log(beta), totals)
    return totals[places] / size


@helper
def _moment_bound(n: float, size: float, log: float, rate: float) -> tuple[float, bool]:
    """(ln G(λ) + L)/λ, where G bounds E exp(λ N KL), and whether that is falling in λ."""
    term, total, moment, exponent, k = 1.0, 1.0, 0.0, 0.0, 1.0
    while k <= size and term > 1e-18 * total:
        term *= rate * (1 - (k - 1) / size) * (k + n - 2) / k
        total, moment, k = total + term, moment + k * term, k + 1
        if total > 1e200:
            term, moment, exponent, total = term / total, moment / total, exponent + math.log(total), 1.0
    numerator = exponent + math.log(total) + log
    return numerator / rate, moment / total < numerator


@kernel
def _guo_richardson(n: Floats, size: Floats, log: float, totals: Floats) -> None:
    """N·ε, the least bound over λ in (0, 1]: at 1, or at the first local minimum. Any λ is valid."""
    for row in range(len(n)):
        least, low, high = _moment_bound(n[row], size[row], log, 1.0)[0], 0.0, 1.0
        while high - low > 1e-4 * high:
            rate = (low + high) / 2 if high < 1 else min(1.5 * low + 0.02, (low + 1) / 2)
            bound, falling = _moment_bound(n[row], size[row], log, rate)
            least = min(least, bound)
            low, high = (rate, high) if falling else (low, rate)
        totals[row] = least


def anytime_burg(n: Floats, counts: Floats, rows: Ints, beta: float) -> Floats:
    """A Burg radius that holds at every sample size at once, from the Krichevsky-Trofimov mixture."""
    size = np.bincount(rows, counts, len(n))
    own = (
        special.xlogy(counts, counts / np.maximum(size, 1)[rows])
        - special.gammaln(counts + 0.5)
        + special.gammaln(0.5)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return (
            np.bincount(rows, own, len(n))
            + special.gammaln(size + n / 2)
            - special.gammaln(n / 2)
            - math.log(beta)
        ) / size


def chi_squared(n: Floats, beta: float) -> Floats:
    return special.chdtri(n - 1, beta)


def dkw(size: Any, beta: float) -> Any:
    """W₁ on the unit interval, by the Dvoretzky-Kiefer-Wolfowitz inequality."""
    return np.minimum(np.sqrt(math.log(2 / beta) / (2 * size)), 1.0)


def tight_line(size: Floats, beta: float) -> Floats:
    """W₁ on the unit interval. The bound falls as the sample grows, so rounding sizes down keeps it valid."""
    rungs = np.unique(size)
    if len(rungs) > _MOST_LINE_SIZES:
        rungs = np.unique(np.quantile(size, np.arange(_MOST_LINE_SIZES) / _MOST_LINE_SIZES, method="lower"))
    bounds = np.array([_tight_line(int(rung), beta) for rung in rungs])
    return np.minimum(bounds[rungs.searchsorted(size, side="right") - 1], dkw(size, beta))


@lru_cache(maxsize=4096)
def _tight_line(size: int, beta: float) -> float:
    """The least t + max over p of E(|Bin(N, p)/N − p| − t)₊ / β. Any t is valid."""

    def above(k: Floats, trials: int, p: Floats) -> Floats:
        inner = np.clip(k, 0, max(trials - 1, 0))
        return np.where(
            k < 0,
            1.0,
            np.where(k >= trials, 0.0, special.betainc(inner + 1, np.maximum(trials - inner, 1), p)),
        )

    def excess(p: Floats, t: Floats) -> Floats:
        """The upper tail's part; the lower tail at p is the upper one at 1 − p."""
        cut = np.floor(size * (p + t))
        return p * above(cut - 1, size - 1, p) - (p + t) * above(cut, size, p)

    def bound(t: Floats, p: Floats) -> Floats:
        return t[:, 0] + (excess(p, t) + excess(1 - p, t)).max(axis=1) / beta

    # The maximum is within about 1/√N of p = ½; the second grid covers the rest.
    near = max(0.5 - 1.5 / math.sqrt(size), 1e-3)
    rough = np.linspace(near, 0.5, 9)
    low, high = 0.0, dkw(size, beta)
    for _ in range(3):
        t = np.linspace(low, high, 9)[:, None]
        best = int(bound(t, rough).argmin())
        low, high = t[max(best - 1, 0), 0], t[min(best + 1, 8), 0]
    fine = np.append(np.linspace(near, 0.5, 601), np.linspace(1e-4, near, 100))
    return float(bound(t[best : best + 1], fine)[0]) * (1 + 1e-4)  # for the gaps in the grid of p


def dyadic_mean(dimension: int, size: float, order: float) -> float:
    """A bound on E W_r^r in a cube of diameter 1, from matching mass within ever coarser dyadic cells."""
    least, matched = 1.0, 0.0
    for level in range(1, 40):
        width = 2.0 ** (-order * level)
        unmatched = min(1.0, math.sqrt((2.0 ** min(dimension * level, 900) - 1) / size) / 2)
        matched += (2.0 ** (-order * (level - 1)) - width) * unmatched
        least = min(least, width + matched)
    return least


def cube(dimension: int, size: float, order: float, beta: float) -> float:
    """W_r^r in a cube of diameter 1."""
    return min(1.0, dyadic_mean(dimension, size, order) + math.sqrt(-math.log(beta) / (2 * size)))
