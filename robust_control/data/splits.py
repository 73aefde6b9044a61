"""How the stage or a state variable selects among laws."""

from dataclasses import dataclass

import numpy as np

from robust_control.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Split:
    """A variable selects the law of its bin between `edges`, or with `knots` a mixture of two bins' laws."""

    name: str
    axis: int | None  # the state variable's place; None for t
    edges: Floats  # a value on an edge belongs to the bin below
    binned: bool = False  # a bin spans many values of a continuous state
    knots: Floats | None = None  # for each bin, where its law applies unmixed

    def blend(self, values: Floats) -> tuple[Ints, Floats]:
        """The bins that each value faces and their shares: `(n, 2)` with knots, and otherwise `(n, 1)`."""
        if self.knots is None:
            return np.searchsorted(self.edges, values)[:, None], np.ones((len(values), 1))
        lower = np.searchsorted(self.knots[1:-1], values, side="right")
        upper = np.minimum(lower + 1, len(self.knots) - 1)
        widths = np.where(upper > lower, self.knots[upper] - self.knots[lower], np.inf)
        share = np.clip((values - self.knots[lower]) / widths, 0, 1)
        return np.stack([lower, upper], axis=1), np.stack([1 - share, share], axis=1)


def blended_bins(observed: Floats, bins: int) -> tuple[Floats, Floats]:
    """Edges and knots at which each bin's count is the total share that the observed values give its knot.

    Mixing the bins' laws over the observed values then gives back the whole series' law, so a state that
    holds the last value has the series' own long-run law.

    The share that goes to knots up to k is the mean of the cumulative count between k and the next knot.
    So that knot moves from its bin's median just enough to make the mean a count at which a bin can end.
    """
    values, counts = np.unique(observed, return_counts=True)
    totals = np.cumsum(counts)
    bins = min(bins, len(observed))
    medians = np.unique(np.searchsorted(totals, (np.arange(bins) + 0.5) * (len(observed) / bins)))
    edges, knots = [], [float(values[medians[0]])]
    for median, limit in zip(medians[1:], [*medians[2:], len(values) - 1], strict=False):
        if values[median] <= knots[-1]:
            continue
        first = np.searchsorted(values, knots[-1], side="right")
        span = slice(first, limit + 1)
        last, step = _next_knot(values[span] - knots[-1], totals[first - 1 : limit + 1], median - first)
        edges.append(max(values[first - 1 + last], knots[-1]))
        knots.append(knots[-1] + step if last else float(values[first]))
    return np.array(edges, dtype=np.float64), np.array(knots)


def _next_knot(ahead: Floats, totals: Ints, median: int) -> tuple[int, float]:
    """How many of the values `ahead` of a knot belong to its bin, and how far ahead the next knot lies.

    `totals` are the cumulative counts at the knot and at each of those values.
    """
    totals = totals - totals[0]
    areas = np.cumsum(totals[:-1] * np.diff(ahead, prepend=0))
    means = areas / ahead

    def reach(count: int) -> float:
        """The distance over which the cumulative count has the mean `count`."""
        k = int(np.searchsorted(means, count, side="right")) - 1
        if k == len(ahead) - 1:
            return float(ahead[k]) if means[k] == count else np.inf
        return float(ahead[k] + (count * ahead[k] - areas[k]) / (totals[k + 1] - count))

    below = int(np.searchsorted(totals, means[median], side="right")) - 1
    options = [(last, step) for last in (below, below + 1) if (step := reach(totals[last])) < np.inf]
    ranks = (totals[1:] + totals[:-1]) / 2
    return min(options, key=lambda option: abs(np.interp(option[1], ahead, ranks) - ranks[median]))
