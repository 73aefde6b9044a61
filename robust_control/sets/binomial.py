"""Limits on a probability, from how often its outcome was seen. Each pair fails with probability `risk`."""

import math

import numpy as np

from robust_control.arrays import Floats


def binomial_limits(counts: Floats, totals: Floats, risk: float, logged: bool) -> tuple[Floats, Floats]:
    """With no observations they are 0 and 1."""
    keys = (
        totals * (totals.max(initial=0) + 1) + counts
        if totals.max(initial=0) < 2**26
        else totals + 1j * counts
    )
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    seen, size, floor = counts[first], totals[first], _anytime_floor if logged else _clopper_pearson_floor
    return floor(seen, size, risk)[places], 1 - floor(size - seen, size, risk)[places]


def _clopper_pearson_floor(seen: Floats, size: Floats, risk: float) -> Floats:
    """The probability under which so many sightings, or more, have a chance of risk/2."""
    from scipy.special import betaincinv

    return np.where(seen > 0, betaincinv(np.maximum(seen, 1e-9), size - seen + 1, risk / 2), 0.0)


def _anytime_floor(seen: Floats, size: Floats, risk: float) -> Floats:
    """The least probability whose likelihood is at least `risk` times the Krichevsky-Trofimov mixture's.

    By Ville's inequality that holds at every sample size at once, so the sizes may depend on the outcomes.
    """
    from scipy.special import betaln, xlog1py, xlogy

    level = betaln(seen + 0.5, size - seen + 0.5) - betaln(0.5, 0.5) + math.log(risk)
    low, high = np.zeros(len(seen)), seen / np.maximum(size, 1)
    for _ in range(53):
        middle = (low + high) / 2
        inside = xlogy(seen, middle) + xlog1py(size - seen, -middle) >= level
        low, high = np.where(inside, low, middle), np.where(inside, middle, high)
    return low
