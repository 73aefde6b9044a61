"""A set's numbers for each value of a `Problem`'s discrete disturbances."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.errors import ModelError
from robust_control.inputs.containers import PerStage
from robust_control.inputs.labelled import is_numbering, read_labelled
from robust_control.inputs.numbers import label_array
from robust_control.models.spaces import Finite, Space, Spaces, describe
from robust_control.runtime.memory import require_memory
from robust_control.sets.outcome_arrays import OutcomeArray, is_sparse, numbers_in, show


def require_discrete(spaces: Spaces, what: str) -> None:
    for name, space in spaces.items():
        if space.continuous:
            raise ModelError(
                f"{what} is about each value of a discrete disturbance, but {name!r} is an Interval. Declare "
                "it as Integers or Finite, or use a set such as rc.CVaR or rc.Wasserstein."
            )


def listed_codes(space: Space) -> Floats:
    """The members in the order in which the user gave them."""
    return space.codes if isinstance(space, Finite) else space.members()


def _places(space: Space, codes: Floats) -> Ints:
    listed = listed_codes(space)
    order = np.argsort(listed)
    return order[listed[order].searchsorted(space.nearest(codes))]


def _places_of_labels(space: Space, labels: list[Any], what: str) -> Ints:
    places = _places(space, space.encode(label_array(labels), f"A label of {what}"))
    if len(np.unique(places)) < len(places):
        raise ModelError(f"{what} repeats a label in {labels!r:.80}. Give each value once.")
    return places


def _axis_places(space: Space, labels: list[Any] | None, length: int, what: str) -> Ints:
    """pandas numbers an axis that has no labels, so 0, 1, 2, ... are labels only if they are members."""
    if labels is not None and length == space.count and is_numbering(labels):
        members = space.kind is not object and np.array_equal(space.members(), labels)
        labels = labels if members else None
    if labels is None and length != space.count:
        raise ModelError(
            f"{what} has {length} entries along an axis, but {space} has {space.count:,.0f} values. Give one "
            "for each, or a dict by value."
        )
    return np.arange(length) if labels is None else _places_of_labels(space, labels, what)


def in_listed_order(array: OutcomeArray, spaces: Spaces) -> Floats:
    """With an axis for each disturbance. A value that the labels leave out gets 0."""
    name, values, role = array
    require_discrete(spaces, name + "=")
    shape = tuple(int(space.count) for space in spaces.values())
    require_memory(8 * np.prod(shape, dtype=float), f"{name} for {shape} values", "Use narrower spaces.")
    result = np.zeros(shape)
    if isinstance(values, Mapping):
        keys = [key if isinstance(key, tuple) else (key,) for key in values]
        if any(len(key) != len(spaces) for key in keys):
            raise ModelError(f"Each key of {name} must have a value for each of {list(spaces)}.")
        places = tuple(
            _places(space, space.encode(label_array(column), f"A key of {name}"))
            for space, column in zip(spaces.values(), zip(*keys, strict=True), strict=False)
        )
        result[places] = numbers_in(values, name)
    elif isinstance(values, PerStage) or is_sparse(values) or numbers_in(values, name).ndim != len(shape):
        raise ModelError(
            f"{name} is {show(values)}. On a Problem it must be one array of shape {shape}, over the values "
            f"of {', '.join(spaces)}, or a dict by value."
        )
    else:
        numbers, table = numbers_in(values, name), read_labelled(values, "state")
        axes = dict(table.axes) if table else {}
        labels = [own for _, own in table.axes] if table else [None] * len(shape)
        if set(axes) == set(spaces):
            numbers, labels = (
                numbers.transpose(list(map(list(axes).index, spaces))),
                list(map(axes.get, spaces)),
            )
        along = zip(spaces.values(), labels, numbers.shape, strict=True)
        result[np.ix_(*(_axis_places(*each, name) for each in along))] = numbers
    if role == "price" and not result.all():
        first = np.unravel_index(result.argmin(), shape)
        codes = np.array([listed_codes(space)[k] for space, k in zip(spaces.values(), first, strict=True)])
        raise ModelError(f"{name} has no positive number for {describe(spaces, codes)}. Give each value one.")
    return result


def at_points(array: OutcomeArray, spaces: Spaces, points: Floats) -> Floats:
    """Of an array that is `in_listed_order`."""
    return np.asarray(array.values[tuple(map(_places, spaces.values(), points.T))])
