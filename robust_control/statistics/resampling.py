"""Splitting and redrawing the data of either kind of model."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Array, Floats, Ints
from robust_control.data.laws import Laws, read_laws, sample_law
from robust_control.errors import ModelError
from robust_control.inputs.numbers import whole_number
from robust_control.models.problem import Problem
from robust_control.solving import Model, check_model
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Layer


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
        raise ModelError(f"{what} needs observations: samples as data=, or a TabularMDP built from counts.")

    @property
    def observed_points(self) -> int:
        """A bound on the numbers that stages give to observed points."""
        if self.laws is not None:
            return sum(len(law.weights) for law in self.laws.laws)
        return sum(len(layer.successors) for layer in self.model.estimates)

    def redrawn(self, rng: np.random.Generator, size: int | None = None) -> "Case":
        """`size` new draws from each law, or a bootstrap resample of the same size."""
        if self.laws is not None:
            return self._with_samples([law.draw(rng, size or law.size or 0) for law in self.laws.laws])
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

    def _with_samples(self, samples: list[Floats]) -> "Case":
        assert self.laws is not None
        # Draws are independent by construction, and the order of a fold says nothing about the data.
        laws = tuple(sample_law(part, self.model.flat.disturbances, independent=True) for part in samples)
        return Case(self.model, replace(self.laws, laws=laws, series=None))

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
            samples: list[Any] = [law.samples for law in self.laws.laws]
            parts = [np.array_split(rng.permutation(each) if shuffle else each, count) for each in samples]
            for k in range(count):
                training = [np.concatenate(each[:k] + each[k + 1 :]) for each in parts]
                yield self._with_samples(training), self._with_samples([each[k] for each in parts])

    def _subset(self, indices: Any) -> "Case":
        if self.laws is None:
            raise ModelError("Counts have no order, so folds cannot index them. Give a number of folds.")
        try:
            if self.laws.series is None:
                samples = [law.samples[indices] for law in self.laws.laws if law.samples is not None]
            else:
                series, groups = (array[indices] for array in self.laws.series)
                samples = [series[groups == k] for k in range(len(self.laws.laws))]
        except IndexError as error:
            raise ModelError(f"folds does not index the samples: {error}. Correct the indices.") from None
        if not all(part.ndim == 2 and len(part) for part in samples):
            raise ModelError(
                "A part of folds leaves a law without samples. Give each part some of every group."
            )
        return self._with_samples(samples)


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
    """How many of `count` draws without replacement come from `own`. NumPy's exact law stops at 1e9."""
    if max(own.max(initial=0), rest.max(initial=0)) < 10**9:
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
