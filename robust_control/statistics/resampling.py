"""Splitting and redrawing the data of either kind of model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Array, Floats, Ints
from robust_control.data.laws import Law, Laws, read_laws, sample_law
from robust_control.data.sources import Points
from robust_control.errors import ModelError
from robust_control.inputs.numbers import whole_number
from robust_control.models.problem import Problem
from robust_control.solving import Model, check_model
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Layer

_MOST_DEALT = 10**9 - 1  # where NumPy's law of draws without replacement stops


class Case(NamedTuple):
    """A model with its data. A tabular model holds its own."""

    model: Any
    laws: Laws | None

    @classmethod
    def read(cls, model: Model, data: Any) -> "Case":
        check_model(model)
        if isinstance(model, Problem):
            return cls(model, read_laws(data, model))
        if data is not None and data is not model:
            raise ModelError("A TabularMDP holds its own data. Leave data= or truth= out.")
        return cls(model, None)

    def sizes(self, what: str) -> Floats:
        """The sample size of every estimated law."""
        if self.laws is None and self.model.layers[0].totals is not None:
            return np.concatenate([layer.totals[layer.totals > 0] for layer in self.model.estimates])
        if self.laws is not None and all(law.size for law in self.laws.laws):
            return np.array([law.size for law in self.laws.laws], dtype=np.float64)
        if self.laws is not None and not self.model.disturbances:
            raise ModelError(f"{what} is about the data, but the problem has no disturbances.")
        raise ModelError(
            f"{what} needs observations: samples or rc.Empirical(points, weights, sample_size=) as data=, "
            "or a TabularMDP built from counts."
        )

    @property
    def observed_points(self) -> int:
        """A bound on the numbers that stages give to observed points."""
        if self.laws is not None:
            return sum(len(law.weights) for law in self.laws.laws)
        return sum(len(layer.successors) for layer in self.model.estimates)

    def redrawn(self, rng: np.random.Generator, size: int | None = None) -> "Case":
        """`size` new draws from each law, or a bootstrap resample of the same size."""
        if self.laws is not None:
            return self._with_laws(_redrawn(law, rng, size) for law in self.laws.laws)
        counts = []
        for layer in self.model.estimates:
            totals = layer.totals if size is None else size * (layer.available.ravel() & ~layer.unobserved)
            counts.append(
                _deal(
                    layer,
                    layer.probabilities,
                    totals,
                    lambda own, rest, n: rng.binomial(n, own / (own + rest)),
                )
            )
        return Case(self.model.with_counts(counts, fresh=size is not None), None)

    def _with_laws(self, laws: Iterable[Law]) -> "Case":
        assert self.laws is not None
        return Case(self.model, replace(self.laws, laws=tuple(laws), series=None))

    def folds(self, folds: Any, shuffle: bool, rng: np.random.Generator) -> Iterator[tuple["Case", "Case"]]:
        """Pairs of training and held-out data. Each law is split by itself."""
        if isinstance(folds, list | tuple | Iterator):
            for pair in folds:
                if not (isinstance(pair, list | tuple) and len(pair) == 2):
                    raise ModelError(
                        "folds must be a count, or a list of (training, held-out) pairs of indices."
                    )
                yield self._subset(pair[0]), self._subset(pair[1])
        elif self.laws is None:
            yield from _count_folds(self.model, whole_number(folds, "folds", least=2), rng)
        else:
            count, least = whole_number(folds, "folds", least=2), int(self.sizes("Cross-validation").min())
            if least < count:
                raise ModelError(
                    f"folds={count} needs that many samples of each law, but one has {least}. Use fewer."
                )
            each_law = [
                _weighted_folds(law, count, rng)
                if law.observations is None
                else _observed_folds(
                    law, rng.permutation(law.observations) if shuffle else law.observations, count
                )
                for law in self.laws.laws
            ]
            for pairs in zip(*each_law, strict=True):
                training, held_out = zip(*pairs, strict=True)
                yield self._with_laws(training), self._with_laws(held_out)

    def _subset(self, indices: Any) -> "Case":
        if self.laws is None:
            raise ModelError("Counts have no order, so folds cannot index them. Give a number of folds.")
        observed = [law.observations for law in self.laws.laws if law.observations is not None]
        if len(observed) < len(self.laws.laws):
            raise ModelError(
                "Weighted points are not samples, so folds cannot index them. Give a number of folds."
            )
        try:
            if self.laws.series is None:
                parts = [each[indices] for each in observed]
            else:
                series, groups = (array[indices] for array in self.laws.series)
                parts = [series[groups == k] for k in range(len(self.laws.laws))]
        except IndexError as error:
            raise ModelError(f"folds does not index the samples: {error}. Correct the indices.") from None
        if not all(part.ndim == 2 and len(part) for part in parts):
            raise ModelError(
                "A part of folds leaves a law without samples. Give each part some of every group."
            )
        return self._with_laws(map(Law.resampled, self.laws.laws, parts))


def _redrawn(law: Law, rng: np.random.Generator, size: int | None) -> Law:
    if size is not None:
        return sample_law(law.draw(rng, size), law.source.spaces, independent=True)
    if (observed := law.observations) is not None:
        return law.resampled(observed[rng.integers(len(observed), size=len(observed))])
    return _counted(law, rng.multinomial(law.size or 0, law.source.on(law.finest).weights))


def _counted(law: Law, counts: Ints) -> Law:
    """The law of a sample in which each of the weighted points occurs so often."""
    size, points = int(counts.sum()), law.source.on(law.finest).points
    return Law(Points(points, counts / size, law.source.spaces), sample_size=size)


def _observed_folds(law: Law, observations: Floats, folds: int) -> Iterator[tuple[Law, Law]]:
    parts = np.array_split(observations, folds)
    for k, held_out in enumerate(parts):
        yield law.resampled(np.concatenate(parts[:k] + parts[k + 1 :])), law.resampled(held_out)


def _weighted_folds(law: Law, folds: int, rng: np.random.Generator) -> Iterator[tuple[Law, Law]]:
    """The weights are rounded to the counts of a sample, which is dealt out at random."""
    size, totals = min(law.size or 0, _MOST_DEALT), np.cumsum(law.source.on(law.finest).weights)
    counts = np.diff(np.rint(size * totals), prepend=0).astype(np.int64)
    pool = counts.copy()
    for k in range(folds):
        held_out = rng.multivariate_hypergeometric(pool, pool.sum() // (folds - k))
        pool -= held_out
        yield _counted(law, counts - held_out), _counted(law, held_out)


def _deal(layer: Layer, masses: Array, totals: Array, draw: Callable[[Array, Array, Ints], Ints]) -> Ints:
    """Deal each row's total among its entries, one place of every row at a time."""
    counts, left = np.zeros(len(masses), np.int64), totals.astype(np.int64)
    rest = np.bincount(layer.rows, masses, len(left)).astype(masses.dtype)
    pending = np.bincount(layer.rows, masses > 0, len(left))
    for place in range(int(layer.sizes.max())):
        rows = np.flatnonzero((layer.sizes > place) & (left > 0))
        rows = rows[masses[layer.bounds[rows] + place] > 0]
        entries = layer.bounds[rows] + place
        pending[rows] -= 1
        rest[rows] = np.maximum(rest[rows] - masses[entries], 0) * (pending[rows] > 0)
        counts[entries] = draw(masses[entries], rest[rows], left[rows])
        left[rows] -= counts[entries]
    return counts


def _take(rng: np.random.Generator, own: Ints, rest: Ints, count: Ints) -> Ints:
    """How many of `count` draws without replacement come from `own`."""
    if max(own.max(initial=0), rest.max(initial=0)) <= _MOST_DEALT:
        return rng.hypergeometric(own, rest, count)
    return np.clip(rng.binomial(count, own / (own + rest)), count - rest, own)


def _count_folds(mdp: TabularMDP, folds: int, rng: np.random.Generator) -> Iterator[tuple[Case, Case]]:
    """Where a row is too thin to appear on one side of a split, that side keeps the whole row."""
    whole = [layer.counts for layer in mdp.estimates]
    left = [counts.copy() for counts in whole]
    for k in range(folds):
        sides: tuple[list[Ints], list[Ints]] = [], []
        for layer, counts, pool in zip(mdp.estimates, whole, left, strict=True):
            held = _deal(
                layer,
                pool,
                np.bincount(layer.rows, pool, len(layer.sizes)) // (folds - k),
                partial(_take, rng),
            )
            pool -= held
            for side, part in zip(sides, (counts - held, held), strict=True):
                side.append(np.where(np.bincount(layer.rows, part)[layer.rows] > 0, part, counts))
        yield Case(mdp.with_counts(sides[0]), None), Case(mdp.with_counts(sides[1]), None)
