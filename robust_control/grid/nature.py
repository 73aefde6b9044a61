"""The set that each state faces."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Columns, Floats, Ints, distinct_rows, offsets, product, ranges
from robust_control.data.laws import CERTAIN, Law, Laws
from robust_control.data.merging import Weighted
from robust_control.grid.support import Support
from robust_control.models.problem import Problem
from robust_control.models.spaces import Spaces
from robust_control.models.vectors import NO_DISTURBANCE
from robust_control.sets.ambiguity import Ambiguity

_MOST_PROBED_SAMPLES = 2048


class Facing(NamedTuple):
    """For each of some states: `size` points of the support, their nominal weights, and the radius."""

    support: Support
    point_start: Ints
    size: Ints
    weights: Floats
    targets: Columns  # laid out like the weights: each one's point
    weight_start: Ints
    radii: Floats


class _Cells(NamedTuple):
    """The groups of states that face the same laws at one stage, in whatever shares."""

    first_laws: Ints  # of each, increasing
    support: Support
    parts: Floats  # a row for each of a cell's laws: its weights on the support


class Nature:
    def __init__(
        self, problem: Problem, laws: Laws, ambiguity: Ambiguity, nodes: Mapping[str, Floats], detail: int
    ) -> None:
        if ambiguity.ball.limit_risk is not None:  # merging would change the counts
            laws = laws.merged(max(law.finest for law in laws.laws))
        self.laws, self.ambiguity = laws, ambiguity
        self._spaces = NO_DISTURBANCE if laws is CERTAIN else problem.flat.disturbances
        self._axes, self._detail = list(nodes.values()), detail
        self._recurring = problem.horizon is None  # stages come round again, so their supports are kept
        self._cells: dict[int, _Cells] = {}
        self._radii, self._dimension = np.array(ambiguity.radii, dtype=np.float64), len(problem.flat.states)

    def probes(self) -> Floats:
        """The disturbances `(dξ, n)` that test for leaving the state space. They ignore the ball."""
        samples = np.concatenate([law.points for law in self.laws.laws])
        samples = samples[:: -(-len(samples) // _MOST_PROBED_SAMPLES)]
        return np.ascontiguousarray(distinct_rows(np.concatenate([product(self._axes), samples]))[0].T)

    @classmethod
    def absent(cls, problem: Problem) -> "Nature":
        """For a step in which nothing is drawn."""
        return cls(problem, CERTAIN, Ambiguity.of(None, (0.0,), np.inf, False), {"": np.zeros(1)}, 0)

    def facing(self, inputs: Floats, columns: Spaces, t: int) -> Facing:
        """The `columns` of a step's `inputs` include the states on which the laws depend."""
        if not self.laws.splits and self._cells:
            support, start = self._cells[0].support, np.zeros(len(inputs), np.int64)
            radii = np.full(len(inputs), self._radii[0])
            return Facing(
                support, start, start + support.size[0], support.weights, support.targets, start, radii
            )
        states = np.empty((len(inputs), self._dimension))
        for split in self.laws.splits:
            if split.axis is not None:
                states[:, split.axis] = inputs[:, list(columns).index(split.name)]
        key = t if self.laws.timed else 0
        if (cells := self._cells.get(key)) is None:
            cells = self._gather(t)
            self._cells = (self._cells if self._recurring else {}) | {key: cells}
        (indices, shares), support = self.laws.mixture(states, t), cells.support
        groups = cells.first_laws.searchsorted(indices[:, 0])
        start, size = support.start[groups], support.size[groups]
        if shares.shape[1] == 1:
            return Facing(
                support, start, size, support.weights, support.targets, start, self._radii[indices[:, 0]]
            )
        mixtures, places = distinct_rows(np.column_stack([groups, shares]))
        sizes = support.size[own := mixtures[:, 0].astype(np.int64)]
        entries = ranges(support.start[own], sizes)
        weights = (np.repeat(mixtures[:, 1:], sizes, axis=0).T * cells.parts[:, entries]).sum(axis=0)
        radii = np.multiply(self._radii[indices], shares, where=shares > 0, out=np.zeros(shares.shape)).sum(
            axis=1
        )
        return Facing(support, start, size, weights, entries.astype(np.uint32), offsets(sizes)[places], radii)

    def _gather(self, t: int) -> _Cells:
        corners = [np.zeros(1)] * self._dimension
        for split in (each.at(t) for each in self.laws.splits):
            if split.axis is not None:
                corners[split.axis] = np.append(split.edges, np.inf) if split.knots is None else split.knots
        indices = np.unique(self.laws.mixture(product(corners), t)[0], axis=0)
        pooled = [_pool([self.laws.laws[k] for k in own]) for own in indices]
        laws = [Weighted(points, parts.mean(axis=0)) for points, parts in pooled]
        support = Support(
            laws, self._radii[indices], self.ambiguity.ball, self._spaces, self._axes, self._detail
        )
        parts = [
            [np.bincount(places, weights, size) for weights in own]
            for (_, own), places, size in zip(pooled, support.places, support.size, strict=True)
        ]
        return _Cells(indices[:, 0], support, np.concatenate(parts, axis=1))


def _pool(laws: list[Law]) -> tuple[Floats, Floats]:
    """The points of some laws, and a row of weights on them for each."""
    if len(laws) == 1:
        return laws[0].points, laws[0].weights[None]
    points, places = distinct_rows(np.concatenate([law.points for law in laws]))
    own = np.split(places, np.cumsum([len(law.weights) for law in laws])[:-1])
    return points, np.array(
        [np.bincount(at, law.weights, len(points)) for at, law in zip(own, laws, strict=True)]
    )
