"""`data=` as laws of the disturbance: one law, or one for each stage or group of states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Floats, Ints, product
from robust_control.data.known_laws import Joint, Marginal, is_distribution
from robust_control.data.merging import MOST_POINTS, merge
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Conditional, Empirical, PerStage
from robust_control.inputs.numbers import plain
from robust_control.models.encoding import WIDEN, read_points, split_columns
from robust_control.models.spaces import Integers, Space, Spaces

if TYPE_CHECKING:
    from robust_control.models.problem import Problem

_KNOWN_LAW_POINTS = 512


@dataclass(frozen=True, eq=False)
class Law:
    """One nominal law, in codes."""

    points: Floats  # (n, d), distinct and sorted
    weights: Floats
    samples: Floats | None = None  # (N, d) in the order observed; None for known and weighted laws
    displacement: Floats | None = None  # (N, d), if merging moved the samples
    sources: tuple[Marginal | Joint, ...] = ()  # the exact laws that `points` stand for
    independent: bool = False  # the samples are known to be independent, so their order is not tested

    @property
    def size(self) -> int | None:
        return None if self.samples is None else len(self.samples)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Independent draws `(count, d)`, from the law as given and not as merged."""
        if self.sources:
            return np.column_stack([source.draw(rng, count) for source in self.sources])
        if self.samples is not None:
            return self.samples[rng.integers(len(self.samples), size=count)]
        return rng.choice(self.points, count, p=self.weights)


def sample_law(samples: Floats, spaces: Spaces, *, independent: bool = False) -> Law:
    """The empirical law of samples that are already codes."""
    points, weights, displacement = merge(samples, None, spaces)
    return Law(points, weights, samples, displacement, independent=independent)


def read_law(data: Any, spaces: Spaces, what: str = "data") -> Law:
    if isinstance(data, PerStage | Conditional):
        raise ModelError(f"{what} must be one law, not {data}. To split by stage and state, use Conditional.")
    if is_distribution(data) and not (len(spaces) == 1 and hasattr(data, "support")):
        joint = Joint(data, spaces)
        return Law(*merge(*joint.discretised(), spaces)[:2], sources=(joint,))
    if distributions := _independent_distributions(data, spaces, what):
        marginals = tuple(map(Marginal, distributions, spaces, spaces.values()))
        groups = min(_KNOWN_LAW_POINTS, max(4, int(MOST_POINTS ** (1 / len(spaces)))))
        values, masses = zip(*(marginal.discretised(groups) for marginal in marginals), strict=True)
        points, weights, _ = merge(product(list(values)), product(list(masses)).prod(axis=1), spaces)
        return Law(points, weights, sources=marginals)
    points = read_points(data, spaces, what)
    if isinstance(data, Empirical) and data.sample_size is None:
        return Law(*merge(points, data.weights, spaces)[:2])
    return sample_law(points, spaces, independent=isinstance(data, Empirical) and data.independent)


def _independent_distributions(data: Any, spaces: Spaces, what: str) -> list[Any]:
    if is_distribution(data):
        return [data]
    if isinstance(data, Mapping):
        data = split_columns(data, spaces, what)
    if not (isinstance(data, list | tuple) and any(map(is_distribution, data[: len(spaces)]))):
        return []
    if len(data) != len(spaces) or not all(map(is_distribution, data)):
        raise ModelError(
            f"{what} needs one distribution for each of {list(spaces)}, or samples of all of them. For one "
            "distribution a stage, use rc.PerStage."
        )
    return list(data)


@dataclass(frozen=True, eq=False)
class Split:
    """How one variable selects a law: by the bin between `edges` in which it lies."""

    name: str
    axis: int | None  # the state variable's place; None for t
    edges: Floats  # a value on an edge belongs to the bin below
    binned: bool = False  # a bin spans many values of a continuous state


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
        """For each state `(n, d)`, the index of its law at stage `t`."""
        values = [t if split.axis is None else states[:, split.axis] for split in self.splits]
        return _groups(self.splits, values, len(states))


def _groups(splits: tuple[Split, ...], values: list[Any], count: int) -> Ints:
    groups = np.zeros(count, dtype=np.int64)
    for split, value in zip(splits, values, strict=True):
        groups = groups * (len(split.edges) + 1) + np.searchsorted(split.edges, value)
    return groups


def read_laws(data: Any, problem: "Problem") -> Laws:
    """Any form of `data=`, checked against the problem."""
    if isinstance(data, Laws):
        return data
    if data is None:
        raise ModelError("A Problem needs data=: past disturbances, rc.Empirical or a SciPy distribution.")
    if isinstance(data, Conditional):
        return _read_conditional(data, problem)
    if not isinstance(data, PerStage):
        return Laws((read_law(data, problem.disturbances),))
    stages = _stage_space(problem, "PerStage")
    if len(data) != stages.count:
        raise ModelError(f"PerStage has {len(data)} items for {stages.count} stages. Give one for each.")
    laws = (read_law(item, problem.disturbances, f"data at stage {t}") for t, item in enumerate(data))
    return Laws(tuple(laws), (Split("t", None, stages.members()[:-1]),))


def _stage_space(problem: "Problem", what: str) -> Space:
    if not problem.criterion.timed:
        raise ModelError(f"{what} needs stages. Give the problem horizon= or period=.")
    return Integers(0, problem.criterion.stages - 1)


def _read_conditional(data: Conditional, problem: "Problem") -> Laws:
    if isinstance(data.samples, Empirical) and data.samples.sample_size is None:
        raise ModelError("Conditional splits a series of samples. Give them without weights.")
    samples = read_points(data.samples, problem.disturbances, "Conditional's samples")
    splits, columns, spaces = [], [], []
    for name, values in data.on.items():
        if name != "t" and name not in problem.states:
            raise ModelError(f"Conditional cannot split on {name!r}. {suggest(name, ['t', *problem.states])}")
        space = _stage_space(problem, "Splitting on 't'") if name == "t" else problem.states[name]
        column = read_points(
            values, {name: space}, "Conditional's on=", "t counts from 0." if name == "t" else WIDEN
        )[:, 0]
        if len(column) != len(samples):
            raise ModelError(f"on[{name!r}] has {len(column)} values for {len(samples)} samples. Align them.")
        if space.continuous:
            levels = np.arange(1, data.bins) / data.bins
            edges = np.unique(np.quantile(column, levels, method="inverted_cdf"))
            edges = edges[edges < column.max()]
        else:
            edges = space.members()[:-1]
        axis = None if name == "t" else list(problem.states).index(name)
        splits.append(Split(name, axis, edges, space.continuous))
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
    laws = tuple(sample_law(part, problem.disturbances, independent=data.independent) for part in parts)
    return Laws(laws, tuple(splits), (samples, groups))


def _member(space: Space, place: Any) -> Any:
    return plain(space.decode(space.members())[place])
