"""How the stage or a state variable selects among laws."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints, offsets


@dataclass(frozen=True, eq=False)
class Split:
    """A variable selects the law of its bin between `edges`, or with `knots` a mixture of two bins' laws."""

    name: str
    axis: int | None  # the state variable's place; None for t
    edges: Floats  # a value on an edge belongs to the bin below
    binned: bool = False  # a bin spans many values of a continuous state
    knots: Floats | None = None  # for each bin, where its law applies unmixed
    cycle: int | None = None  # t starts again after so many stages
    by_stage: tuple["Split", ...] = ()  # if each stage has its own bins; `edges` and `knots` then pool theirs

    @property
    def count(self) -> int:
        return len(self.edges) + 1

    def at(self, t: int) -> "Split":
        return self.by_stage[t % len(self.by_stage)] if self.by_stage else self

    def blend(self, values: Floats) -> tuple[Ints, Floats]:
        """The bins that each value faces and their shares: `(n, 2)` with knots, and otherwise `(n, 1)`."""
        if self.knots is None:
            return np.searchsorted(self.edges, values)[:, None], np.ones((len(values), 1))
        lower = np.searchsorted(self.knots[1:-1], values, side="right")
        upper = np.minimum(lower + 1, len(self.knots) - 1)
        widths = np.where(upper > lower, self.knots[upper] - self.knots[lower], np.inf)
        share = np.clip((values - self.knots[lower]) / widths, 0, 1)
        return np.stack([lower, upper], axis=1), np.stack([1 - share, share], axis=1)


class Layout(NamedTuple):
    """How the states select among the laws of one stage."""

    splits: tuple[Split, ...]
    laws: Ints  # the index of the law for each combination of bins, with the last split's changing fastest

    def groups(self, states: Floats) -> Ints:
        places = np.zeros(len(states), dtype=np.int64)
        for split in self.splits:
            places = places * split.count + np.searchsorted(split.edges, states[:, split.axis])
        return self.laws[places]

    def mixture(self, states: Floats) -> tuple[Ints, Floats]:
        places, shares = np.zeros((len(states), 1), dtype=np.int64), np.ones((len(states), 1))
        for split in self.splits:
            bins, parts = split.blend(states[:, split.axis])
            shape = len(states), places.shape[1] * bins.shape[1]
            places = (places[:, :, None] * split.count + bins[:, None]).reshape(shape)
            shares = (shares[:, :, None] * parts[:, None]).reshape(shape)
        return self.laws[places], shares


def layouts(splits: tuple[Split, ...]) -> list[Layout]:
    """One for each stage until they repeat.

    Laws are numbered in the order of the splits, or stage by stage if each stage has its own bins.
    """
    of_states = tuple(split for split in splits if split.axis is not None)
    if stages := max((len(split.by_stage) for split in splits), default=0):
        own = [tuple(split.at(t) for split in of_states) for t in range(stages)]
        firsts = offsets(np.array([math.prod(split.count for split in each) for each in own]))
        return [Layout(each, np.arange(firsts[t], firsts[t + 1])) for t, each in enumerate(own)]
    shape = [split.count for split in splits]
    stage_first = np.argsort([split.axis is not None for split in splits], kind="stable")
    laws = np.arange(math.prod(shape)).reshape(shape).transpose(stage_first)
    return [Layout(of_states, row) for row in laws.reshape(-1, math.prod(each.count for each in of_states))]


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
