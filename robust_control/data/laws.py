"""`data=` as laws of the disturbance: one law, or one for each stage or group of states."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Floats, Ints, offsets
from robust_control.data.known_laws import read_known_law
from robust_control.data.merging import Weighted
from robust_control.data.sources import Points, Source
from robust_control.data.splits import Split, blended_bins
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Conditional, Empirical, PerStage
from robust_control.inputs.numbers import plain
from robust_control.models.encoding import WIDEN, components, read_points
from robust_control.models.spaces import Integers, Space, Spaces
from robust_control.models.vectors import NO_DISTURBANCE, variables

if TYPE_CHECKING:
    from robust_control.models.problem import Problem

LAW_ARRAYS = ("points", "weights", "samples", "full_points", "full_weights")
_LEAST_POINTS = 8
_STAND_IN_POINTS = 4096


@dataclass(frozen=True, eq=False)
class Law:
    """One nominal law, in codes. Its `points` stand for its source, and are made when first asked for."""

    source: Source
    samples: Floats | None = None  # (N, d) in the order observed; None for known and weighted laws
    count: int | None = None  # of points at most; None for the source's default
    saved: Weighted | None = field(default=None, repr=False)  # the points that a file holds
    independent: bool = False  # the samples are known to be independent, so their order is not tested

    @cached_property
    def _version(self) -> Weighted:
        return self.saved or self.source.on(self.count or self.source.default_count)

    @property
    def points(self) -> Floats:
        """`(n, d)`, distinct and sorted."""
        return self._version.points

    @property
    def weights(self) -> Floats:
        return self._version.weights

    @property
    def size(self) -> int | None:
        return None if self.samples is None else len(self.samples)

    @property
    def finest(self) -> int:
        """The number of points beyond which `merged` gains nothing."""
        return self.source.finest

    @property
    def exact(self) -> bool:
        """Whether `points` are the law itself."""
        return self.source.complete and (self.count or self.source.default_count) >= self.finest

    def merged(self, count: int) -> "Law":
        """The same law on at most `count` points, or 8, made from the data as given."""
        return replace(self, count=max(int(count), _LEAST_POINTS), saved=None)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent draws `(count, d)`, from the law as given and not as merged."""
        return self.source.draw(rng, count)

    def arrays(self) -> dict[str, Floats]:
        """What `from_arrays` needs, under some of the names in `LAW_ARRAYS`.

        A file cannot hold a known law, so a finer version stands in for it.
        """
        arrays = {"points": self.points, "weights": self.weights}
        if self.samples is not None:
            arrays["samples"] = self.samples
        elif not self.exact:
            listed = isinstance(self.source, Points)
            full = self.source.on(self.finest if listed else max(_STAND_IN_POINTS, 2 * len(self.weights)))
            arrays["full_points"], arrays["full_weights"] = full
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats], spaces: Spaces) -> "Law":
        """A law with exactly the points that were saved, which can be merged again."""
        saved, samples = Weighted(arrays["points"], arrays["weights"]), arrays.get("samples")
        if samples is not None:
            source = Points(samples, None, spaces)
        else:
            source = Points(
                arrays.get("full_points", saved.points), arrays.get("full_weights", saved.weights), spaces
            )
        return cls(source, samples, len(saved.weights), saved)


def sample_law(samples: Floats, spaces: Spaces, *, independent: bool = False) -> Law:
    """The empirical law of samples that are already codes."""
    return Law(Points(samples, None, spaces), samples, independent=independent)


def read_law(data: Any, spaces: Spaces, what: str = "data") -> Law:
    if isinstance(data, PerStage | Conditional):
        raise ModelError(f"{what} must be one law, not {data}. To split by stage and state, use Conditional.")
    if (known := read_known_law(data, spaces, what)) is not None:
        return Law(known)
    points = read_points(data, spaces, what)
    if isinstance(data, Empirical) and data.sample_size is None:
        return Law(Points(points, data.weights, spaces))
    return sample_law(points, spaces, independent=isinstance(data, Empirical) and data.independent)


@dataclass(frozen=True, eq=False)
class Laws:
    """Every law of a problem's disturbance, and which applies where."""

    laws: tuple[Law, ...]
    splits: tuple[Split, ...] = ()
    series: tuple[Floats, Ints] | None = field(default=None, repr=False)  # Conditional's samples and groups

    @property
    def timed(self) -> bool:
        return any(split.axis is None for split in self.splits)

    def in_force(self, t: int) -> Ints:
        """The indices of the laws that some state faces at stage `t`."""
        indices = np.arange(len(self.laws)).reshape([len(split.edges) + 1 for split in self.splits] or [1])
        return indices[tuple(t if split.axis is None else slice(None) for split in self.splits)].ravel()

    def groups(self, states: Floats, t: int) -> Ints:
        """For each state `(n, d)`, the index of the law of its own bin at stage `t`."""
        return _groups(self.splits, self._split_values(states, t), len(states))

    def _split_values(self, states: Floats, t: int) -> list[Any]:
        return [t if split.axis is None else states[:, split.axis] for split in self.splits]

    def mixture(self, states: Floats, t: int) -> tuple[Ints, Floats]:
        """The indices of the laws that each state faces at stage `t`, and their shares.

        Both are `(n, m)`, where m doubles with each split that has knots.
        """
        indices, shares = np.zeros((len(states), 1), dtype=np.int64), np.ones((len(states), 1))
        for split, values in zip(self.splits, self._split_values(states, t), strict=True):
            bins, parts = split.blend(np.atleast_1d(values))
            shape = len(states), indices.shape[1] * bins.shape[1]
            indices = (indices[:, :, None] * (len(split.edges) + 1) + bins[:, None]).reshape(shape)
            shares = (shares[:, :, None] * parts[:, None]).reshape(shape)
        return indices, shares

    def merged(self, count: int) -> "Laws":
        """The same laws, each on at most `count` points."""
        return replace(self, laws=tuple(law.merged(count) for law in self.laws))

    def luck(self, t: int, runs: int, rng: np.random.Generator) -> Callable[[Floats], Floats]:
        """A function from the runs' states to their disturbances at stage `t`.

        All is drawn now, so that several policies meet the same luck.
        """
        if len(used := self.in_force(t)) == 1:
            draws = self.laws[used[0]].draw(rng, runs)
            return lambda states: draws
        which_law, which_sample = rng.random((2, runs))
        samples, bounds = self._pool

        def disturbances(states: Floats) -> Floats:
            indices, shares = self.mixture(states, t)
            passed = np.cumsum(shares[:, :-1], axis=1) <= which_law[:, None]
            faced = indices[np.arange(runs), passed.sum(axis=1)]
            sizes = bounds[faced + 1] - bounds[faced]
            return samples[bounds[faced] + (which_sample * sizes).astype(np.int64)]

        return disturbances

    @cached_property
    def _pool(self) -> tuple[Floats, Ints]:
        """A `Conditional`'s samples, law by law. Sorted, they make a run as lucky in every law."""
        parts = [law.samples for law in self.laws if law.samples is not None]
        assert len(parts) == len(self.laws)
        ordered = [part[np.argsort(part[:, 0], kind="stable")] for part in parts]
        return np.concatenate(ordered), offsets(np.array([len(part) for part in parts]))


CERTAIN = Laws((Law(Points(np.zeros((1, 1)), np.ones(1), NO_DISTURBANCE)),))


def _groups(splits: tuple[Split, ...], values: list[Any], count: int) -> Ints:
    groups = np.zeros(count, dtype=np.int64)
    for split, value in zip(splits, values, strict=True):
        groups = groups * (len(split.edges) + 1) + np.searchsorted(split.edges, value)
    return groups


def read_laws(data: Any, problem: "Problem") -> Laws:
    """Any form of `data=`, checked against the problem."""
    if isinstance(data, Laws):
        return data
    if not problem.disturbances:
        if data is not None:
            raise ModelError("The problem has no disturbances. Leave data= out, or declare disturbances=.")
        return CERTAIN
    if data is None:
        raise ModelError("A Problem needs data=: past disturbances, rc.Empirical or a SciPy distribution.")
    if isinstance(data, Conditional):
        return _read_conditional(data, problem)
    if not isinstance(data, PerStage):
        return Laws((read_law(data, problem.flat.disturbances),))
    stages = _stage_space(problem, "PerStage")
    if len(data) != stages.count:
        raise ModelError(f"PerStage has {len(data)} items for {stages.count} stages. Give one for each.")
    laws = (read_law(item, problem.flat.disturbances, f"data at stage {t}") for t, item in enumerate(data))
    return Laws(tuple(laws), (Split("t", None, stages.members()[:-1]),))


def _stage_space(problem: "Problem", what: str) -> Space:
    if not problem.criterion.timed:
        raise ModelError(f"{what} needs stages. Give the problem horizon= or period=.")
    return Integers(0, problem.criterion.stages - 1)


def _read_conditional(data: Conditional, problem: "Problem") -> Laws:
    if isinstance(data.samples, Empirical) and data.samples.sample_size is None:
        raise ModelError("Conditional splits a series of samples. Give them without weights.")
    samples = read_points(data.samples, problem.flat.disturbances, "Conditional's samples")
    splits, columns, spaces = [], [], []
    on = dict(data.on)
    for name, place in variables(problem.flat.states).items():
        if name in on and isinstance(place, slice):
            own = list(problem.flat.states)[place]
            on |= dict(zip(own, components(on.pop(name), own, f"on[{name!r}]"), strict=True))
    for name, values in on.items():
        if name != "t" and name not in problem.flat.states:
            raise ModelError(
                f"Conditional cannot split on {name!r}. {suggest(name, ['t', *problem.flat.states])}"
            )
        space = _stage_space(problem, "Splitting on 't'") if name == "t" else problem.flat.states[name]
        column = read_points(
            values, {name: space}, "Conditional's on=", "t counts from 0." if name == "t" else WIDEN
        )[:, 0]
        if len(column) != len(samples):
            raise ModelError(f"on[{name!r}] has {len(column)} values for {len(samples)} samples. Align them.")
        edges, knots = (
            blended_bins(column, samples, data.bins) if space.continuous else (space.members()[:-1], None)
        )
        axis = None if name == "t" else list(problem.flat.states).index(name)
        splits.append(Split(name, axis, edges, space.continuous, knots))
        columns.append(column)
        spaces.append(space)
    groups = _groups(tuple(splits), columns, len(samples))
    shape = [len(split.edges) + 1 for split in splits]
    filled, counts = np.unique(groups, return_counts=True)
    if len(filled) < math.prod(shape):
        first = np.unravel_index(int(np.sum(filled == np.arange(len(filled)))), shape)
        where = ", ".join(
            f"{split.name} in bin {k}" if split.binned else f"{split.name}={_member(space, k)!r}"
            for split, space, k in zip(splits, spaces, first, strict=True)
        )
        raise ModelError(
            f"Conditional has no samples for {math.prod(shape) - len(filled)} of {math.prod(shape)} groups, "
            f"such as {where}. Give more data, fewer bins or fewer variables in on=; t counts from 0."
        )
    parts = np.split(samples[np.argsort(groups, kind="stable")], np.cumsum(counts)[:-1])
    laws = tuple(sample_law(part, problem.flat.disturbances, independent=data.independent) for part in parts)
    return Laws(laws, tuple(splits), (samples, groups))


def _member(space: Space, place: Any) -> Any:
    return plain(space.decode(space.members())[place])
