"""Sorting a `Conditional`'s samples into the groups that each get a law."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.data.splits import Layout, Split, blended_bins, layouts
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Conditional
from robust_control.inputs.numbers import plain
from robust_control.models.encoding import WIDEN, components, read_points
from robust_control.models.spaces import Integers, Spaces
from robust_control.models.vectors import variables

if TYPE_CHECKING:
    from robust_control.models.problem import Problem

_MOST_POOLED_KNOTS = 64
_MOST_LISTED = 10**6  # groups, to name an empty one
_FEWER_GROUPS = "Give more data, fewer bins or fewer variables in on=."


class Grouping(NamedTuple):
    splits: tuple[Split, ...]
    groups: Ints  # the index of each sample's law
    describe: Callable[[int], str]  # a group, as the user would name it


def stage_split(problem: "Problem", what: str, cycle: int | None = None) -> Split:
    """One law for each stage, or for each place in a `cycle` of stages."""
    criterion = problem.criterion
    if not criterion.timed:
        raise ModelError(f"{what} needs stages. Give the problem horizon= or period=.")
    if cycle is not None and criterion.period is not None and criterion.period % cycle:
        raise ModelError(
            f"The problem's period={criterion.period} is not a whole number of cycles of {cycle}. Make it a "
            "multiple of cycle=."
        )
    return Split("t", None, np.arange((cycle or criterion.stages) - 1.0), cycle=cycle)


def group_samples(data: Conditional, samples: Floats, problem: "Problem") -> Grouping:
    spaces, on = problem.flat.states, _by_column(data, problem.flat.states)
    splits, stages = {}, np.zeros(len(samples), dtype=np.int64)
    if "t" in on:
        splits["t"] = stage_split(problem, "Splitting on 't'", data.cycle)
        stages = _read_stages(on["t"], splits["t"], len(samples))
    by_stage = rows_of_each(stages)

    states = np.zeros((len(samples), len(spaces)))
    for axis, (name, space) in enumerate(spaces.items()):
        if name not in on:
            continue
        states[:, axis] = column = _read_column(on[name], {name: space}, len(samples), WIDEN)
        if not space.continuous:
            splits[name] = Split(name, axis, space.members()[:-1])
            continue
        # The state that follows a stage's samples belongs to the next stage, and not to these bins.
        following = samples if len(by_stage) == 1 else samples[:, :0]
        bins = (blended_bins(column[rows], following[rows], data.bins) for rows in by_stage)
        splits[name] = _joined([Split(name, axis, edges, True, knots) for edges, knots in bins])

    ordered = tuple(splits[name] for name in on)
    if (least := math.prod(split.at(0).count for split in ordered)) > max(len(samples), _MOST_LISTED):
        raise ModelError(f"Conditional has {len(samples):,} samples for {least:,} groups. {_FEWER_GROUPS}")
    each_stage, groups = layouts(ordered), np.empty(len(samples), dtype=np.int64)
    for layout, rows in zip(each_stage, by_stage, strict=True):
        groups[rows] = layout.groups(states[rows]) if layout.splits else layout.laws[0]

    def describe(group: int) -> str:
        t = next(t for t, layout in enumerate(each_stage) if group in layout.laws)
        return ", ".join(([f"t={t}"] if "t" in on else []) + _bin_names(each_stage[t], group, spaces))

    counts = np.bincount(groups, minlength=sum(len(layout.laws) for layout in each_stage))
    if not counts.all():
        raise ModelError(
            f"Conditional has no samples for {np.count_nonzero(counts == 0)} of {len(counts)} groups, such "
            f"as {describe(int(counts.argmin()))}. {_FEWER_GROUPS}"
        )
    return Grouping(ordered, groups, describe)


def rows_of_each(groups: Ints) -> list[Ints]:
    """The places of group 0, of group 1, ..., each in the order observed."""
    counts = np.bincount(groups)
    narrow = groups.astype(np.min_scalar_type(len(counts)))  # NumPy sorts short integers in linear time
    return np.split(np.argsort(narrow, kind="stable"), np.cumsum(counts)[:-1])


def _by_column(data: Conditional, spaces: Spaces) -> dict[str, Any]:
    on = dict(data.on)
    for name, place in variables(spaces).items():
        if name in on and isinstance(place, slice):
            own = list(spaces)[place]
            on |= dict(zip(own, components(on.pop(name), own, f"on[{name!r}]"), strict=True))
    for name in on:
        if name != "t" and name not in spaces:
            raise ModelError(f"Conditional cannot split on {name!r}. {suggest(name, ['t', *spaces])}")
    return on


def _read_column(values: Any, space: Spaces, count: int, remedy: str) -> Floats:
    column = read_points(values, space, "Conditional's on=", remedy)[:, 0]
    if len(column) != count:
        raise ModelError(
            f"on[{next(iter(space))!r}] has {len(column)} values for {count} samples. Align them."
        )
    return column


def _read_stages(values: Any, split: Split, count: int) -> Ints:
    remedy = "t counts from 0" + (", within the cycle." if split.cycle else ".")
    stages = _read_column(values, {"t": Integers(0, len(split.edges))}, count, remedy).astype(np.int64)
    if len(missing := np.flatnonzero(np.bincount(stages, minlength=split.count) == 0)):
        advice = "Give samples of every stage; t counts from 0."
        if split.cycle is None and missing[0] > stages.max():
            advice += f" If the pattern repeats every {missing[0]} stages, pass cycle={missing[0]}."
        raise ModelError(
            f"Conditional has no samples for {len(missing)} of {split.count} groups, such as t={missing[0]}. "
            + advice
        )
    return stages


def _joined(by_stage: list[Split]) -> Split:
    """A state's bins at every stage, as one split."""
    if len(by_stage) == 1:
        return by_stage[0]
    edges = np.unique(np.concatenate([split.edges for split in by_stage]))
    knots = np.unique(np.concatenate([split.knots for split in by_stage if split.knots is not None]))
    # These knots become nodes at every stage, so with all of them the work would grow as stages².
    most = max(_MOST_POOLED_KNOTS, *(split.count for split in by_stage))
    knots = np.unique(np.quantile(knots, np.linspace(0, 1, most), method="nearest"))
    return replace(by_stage[0], edges=edges, knots=knots, by_stage=tuple(by_stage))


def _bin_names(layout: Layout, group: int, spaces: Spaces) -> list[str]:
    places = np.unravel_index(layout.laws.tolist().index(group), [split.count for split in layout.splits])
    return [
        f"{split.name} in bin {k}"
        if split.binned
        else f"{split.name}={plain(spaces[split.name].decode(spaces[split.name].members())[k])!r}"
        for split, k in zip(layout.splits, places, strict=True)
    ]
