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


def blended_bins(observed: Floats, samples: Floats, bins: int) -> tuple[Floats, Floats]:
    """Edges and knots at which each bin's count is the total share that the state's values give its knot.

    Mixing the bins' laws over those values then gives back the whole series' law, so a state that holds
    the last sample has the series' own long-run law. Such a state moves to the `observed` values but for the
    first and the last. Taking the shares of the samples instead removes that error from a short series.
    """
    ordered = np.sort(observed)
    shifted = [column for column in samples.T if np.array_equal(column[:-1], observed[1:])]
    for visited in [*shifted, observed]:
        counts, knots = _balance(visited, np.flatnonzero(np.diff(ordered)) + 1, min(bins, len(observed)))
        edges = np.maximum(ordered[counts - 1], knots[:-1])
        if (edges < np.minimum(ordered[counts], knots[1:])).all():  # each knot lies in its own bin
            break
    return edges, knots


def _balance(visited: Floats, ends: Ints, bins: int) -> tuple[Ints, Floats]:
    """The cumulative counts at which the bins end, chosen among `ends`, and the knots.

    The share that goes to the knots up to one is the mean of the cumulative count between it and the next.
    So the next moves from its bin's median just enough to make that mean one of the `ends`.
    """
    values, repeats = np.unique(visited, return_counts=True)
    totals = np.cumsum(repeats)
    medians = np.unique(np.searchsorted(totals, (np.arange(bins) + 0.5) * (len(visited) / bins)))
    counts, knots = [0], [values[medians[0]]]
    for median, limit in zip(medians[1:], [*medians[2:], len(values) - 1], strict=False):
        if values[median] <= knots[-1]:
            continue
        first = np.searchsorted(values, knots[-1], side="right")
        unused = ends[np.searchsorted(ends, counts[-1], side="right") :]
        ahead = slice(first, limit + 1)
        if options := _next_knots(
            knots[-1], values[ahead], totals[first - 1 : limit + 1], median - first, unused
        ):
            _, count, knot = min(options)
            counts.append(count)
            knots.append(knot)
    return np.array(counts[1:], dtype=np.int64), np.array(knots)


def _next_knots(
    knot: float, ahead: Floats, totals: Ints, median: int, ends: Ints
) -> list[tuple[float, int, float]]:
    """The nearest choices to either side of `ahead[median]`, each as (ranks away, end, knot).

    `totals` are the cumulative counts at the `knot` and at each of the values `ahead` of it.
    """
    distances, passed = ahead - knot, totals - totals[0]
    areas = np.cumsum(passed[:-1] * np.diff(distances, prepend=0))
    means, ranks = areas / distances, (passed[1:] + passed[:-1]) / 2
    above = int(np.searchsorted(ends, totals[0] + means[median], side="right"))
    options = []
    for end in ends[max(above - 1, 0) : above + 1]:
        if 0 <= (mean := end - totals[0]) <= means[-1]:
            k = np.searchsorted(means, mean, side="right") - 1
            place = ahead[k]
            if mean > means[k]:
                place += (mean * distances[k] - areas[k]) / (passed[k + 1] - mean)
            options.append((abs(np.interp(place, ahead, ranks) - ranks[median]), end, place))
    return options
