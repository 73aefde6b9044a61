"""The law of demand, from sales that stop at the stock.

Kaplan and Meier's estimate is followed as far as the days identify it. Beyond that, demand keeps the hazard
rate that it last showed: an exponential tail, or for whole numbers a geometric one.
"""

from typing import NamedTuple

import numpy as np

from robust_control.arrays import Bools, Floats

# Past a value at which most days sold out, a few days would stand for them all. One day may stand for:
_MOST_PROBABILITY, _MOST_DAYS = 0.05, 4  # whichever is more
_FITTED_SHARE, _LEAST_FITTED = 0.25, 10  # of the fully seen days, the highest give the tail's rate


class KaplanMeier(NamedTuple):
    values: Floats  # the distinct sales up to the tail's start
    masses: Floats  # the estimate's probability of each, or 0 for the tail's start
    sizes: Floats  # at each: how many uncensored days would show its hazard as precisely
    tail_share: float  # the probability of the last value or more, if the days do not say how it is spread
    tail_rate: float  # NaN if no day shows one
    in_units: bool  # all sales are whole numbers, so the tail is an exponential one rounded down


def kaplan_meier(sales: Floats, sold_out: Bools) -> KaplanMeier:
    """On a day that sold out, demand was at least the sales."""
    from scipy import stats

    values, ranks = np.unique(sales, return_inverse=True)
    # SciPy takes a censored value to be exceeded, so it goes just below its ties.
    places, own = 2 * ranks - sold_out, 2 * np.arange(len(values))
    curve = stats.ecdf(stats.CensoredData(places[~sold_out], right=places[sold_out])).sf
    survival = np.append(1, curve.probabilities)
    reaching, passing = (survival[np.searchsorted(curve.quantiles, own, side)] for side in ("left", "right"))
    sizes = (len(sales) - np.searchsorted(np.sort(places), own)) / reaching

    unidentified = sizes < min(1 / _MOST_PROBABILITY, len(sales) / _MOST_DAYS)
    # At the level of a full shelf, a day that sold the last unit may lack its flag, so it proves no end.
    unidentified[-1] |= sold_out[ranks == len(values) - 1].mean() > 0.5
    last = int(unidentified.argmax()) if unidentified.any() else len(values) - 1
    masses, sizes = (reaching - passing)[: last + 1], sizes[: last + 1]
    tail_share = 0.0
    if unidentified[last]:
        tail_share, masses[last], sizes[last] = float(reaching[last]), 0, sizes[max(last - 1, 0)]
    in_units = bool((values == np.rint(values)).all())
    rate = _last_rate(np.minimum(sales, values[last]), ~sold_out & (ranks < last))
    return KaplanMeier(
        values[: last + 1], masses, sizes, tail_share, float(np.log1p(rate)) if in_units else rate, in_units
    )


def _last_rate(reached: Floats, seen: Bools) -> float:
    """The maximum likelihood estimate of a constant hazard, over the highest of the days that were `seen`."""
    if not len(demands := np.sort(reached[seen])):
        return np.nan
    threshold = demands[-max(int(_FITTED_SHARE * len(demands)), _LEAST_FITTED) :][0]
    return float(np.count_nonzero(demands >= threshold) / np.maximum(reached - threshold, 0).sum())
