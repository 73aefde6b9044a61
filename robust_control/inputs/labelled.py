"""Arrays whose axes carry labels, and the pairing of two lists of labels."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Array, Ints
from robust_control.errors import ModelError
from robust_control.inputs.foreign import as_pandas
from robust_control.inputs.numbers import plain, simplified


class Axis(NamedTuple):
    name: Hashable
    labels: list[Hashable] | None


class Labelled(NamedTuple):
    values: Array
    axes: tuple[Axis, ...]


def read_labelled(value: Any, key: str) -> Labelled | None:
    """A Series, frame or DataArray with its axes, and otherwise None. A column `key` labels the rows."""
    if isinstance(value, np.ndarray):
        return None
    if hasattr(value, "dims") and hasattr(value, "ndim"):
        indexes = value.indexes
        axes = (Axis(dim, indexes[dim].tolist() if dim in indexes else None) for dim in value.dims)
        return Labelled(value.to_numpy(), tuple(axes))
    frame = as_pandas(value)
    if not hasattr(frame, "iloc"):
        return None
    keys = [name for name in getattr(frame, "columns", ()) if simplified(name) == key]
    if keys and len(frame.columns) > 1:
        frame, indexed = frame.set_index(keys[0]), True
    else:  # polars and Arrow have no index, so the row numbers that they gain here are not labels
        indexed = frame is value or not is_numbering(frame.index.tolist())
    rows = Axis(frame.index.name, frame.index.tolist() if indexed else None)
    return Labelled(frame.to_numpy(), (rows, *(Axis(axis.name, axis.tolist()) for axis in frame.axes[1:])))


def list_labels(labels: Iterable[Hashable]) -> list[Hashable]:
    """Labels in any container, as Python values."""
    listed: Any = as_pandas(labels)
    return list(map(plain, listed.to_numpy() if hasattr(listed, "dims") else listed))


def is_numbering(labels: list[Hashable]) -> bool:
    """0, 1, 2, ... is what pandas gives an axis that has no labels."""
    return labels == list(range(len(labels)))


def places_of(wanted: Sequence[Hashable], own: Sequence[Hashable]) -> Ints | None:
    """Where each wanted label lies among `own`, or None unless both hold the same labels, once each."""
    if len(wanted) != len(own):
        return None
    known = {label: place for place, label in enumerate(own)}
    places = np.array([known.get(label, -1) for label in wanted], dtype=np.int64)
    return places if np.array_equal(np.sort(places), np.arange(len(own))) else None


def row_index(column: Any) -> Any:
    """The labels of a column's rows, or None. `Censored` keeps those of its sales."""
    if hasattr(column, "iloc"):
        return column.index
    is_data_array = hasattr(column, "dims") and getattr(column, "ndim", 0) > 0
    return column.indexes.get(column.dims[0]) if is_data_array else getattr(column, "row_labels", None)


def require_aligned(columns: Iterable[Any], what: str) -> None:
    """Series are paired by position. The same labels in another order show that one was sorted alone."""
    indexes = [index for index in map(row_index, columns) if index is not None]
    for other in indexes[1:]:
        first = indexes[0]
        if (
            len(other) == len(first)
            and not other.equals(first)
            and other.isin(first).all()
            and first.isin(other).all()
        ):
            raise ModelError(
                f"{what} has series with the same index in different orders. Put them in one order, or pass "
                ".to_numpy() to pair them by position."
            )


def weight_order(weights: Any, columns: list[Any], points: Array) -> Ints | slice:
    """The place of each point's weight. Labelled weights follow the points' index, or the points."""
    own = row_index(weights)
    if own is None:
        return slice(None)
    index = next((index for index in map(row_index, columns) if index is not None), None)
    if index is not None and index.equals(own):
        return slice(None)
    labels = own.tolist()
    by_index = None if index is None else places_of(index.tolist(), labels)
    by_value = None
    if not is_numbering(labels):
        by_value = places_of(points.tolist() if points.ndim == 1 else list(map(tuple, points)), labels)
    orders = [order for order in (by_index, by_value) if order is not None]
    if orders and np.array_equal(orders[0], orders[-1]):
        return orders[0]
    require_aligned([*columns, weights], "Empirical")
    return slice(None)
