"""The containers in which users hand over disturbances."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.errors import ModelError
from robust_control.inputs.foreign import as_pandas
from robust_control.inputs.labelled import require_aligned, weight_order
from robust_control.inputs.numbers import as_array, probabilities, read_only, whole_number


def is_record(value: Any) -> bool:
    """A dict or Series with one value for each name."""
    return (
        hasattr(value, "keys")
        and getattr(value, "ndim", 1) == 1
        and all(isinstance(k, str) for k in dict(value))
    )


def named_columns(data: Any) -> dict[Any, Any] | None:
    """The columns of a dict, frame, Dataset or record array. None for data without column names."""
    data = as_pandas(data)
    if isinstance(data, Mapping):
        require_aligned(data.values(), "The dict")
        return dict(data)
    if isinstance(data, list | tuple) and data and all(map(is_record, data)):
        return {name: [row.get(name) for row in data] for name in dict(data[0])}
    if hasattr(data, "columns"):
        if list(data.columns) == list(range(len(data.columns))):
            return None
        if len(set(data.columns)) < len(data.columns):
            raise ModelError(f"The columns {list(data.columns)} repeat a name. Keep one column of each name.")
        return {name: data[name] for name in data.columns}
    if hasattr(data, "dims") and data.ndim == 2:
        for dim in data.dims:
            if dim in data.coords and all(isinstance(name, str) for name in data[dim].values):
                return {str(name): data.sel({dim: name}) for name in data[dim].values}
    if names := getattr(getattr(data, "dtype", None), "names", None):
        return {name: data[name] for name in names}
    return None


def stack_columns(columns: list[Array]) -> Array:
    """Columns side by side, with labels and numbers each keeping their type."""
    if any(column.dtype == object for column in columns):
        columns = [column.astype(object) for column in columns]
    return np.stack(columns, axis=-1)


class Empirical:
    """A law on finitely many points.

    Args:
        points: An array `(N,)` or `(N, d)`, or a DataFrame or dict of columns.
        weights: One non-negative weight for each point; they are scaled to sum to 1. Without them the
            points count as `N` equally likely samples. A Series or DataArray is matched by label, to the
            points' index or to the points themselves.
        independent: Vouch that the samples are independent draws, whatever their order suggests.
            `confidence=` and `confidence_interval` then do not test them.

    Attributes:
        points: The points, `(N,)` for one variable and `(N, d)` for several.
        weights: Their probabilities.
        names: The variables' names, if the points came with them.
        sample_size: `N` for unweighted points, and otherwise None.
    """

    def __init__(self, points: Any, weights: Any = None, *, independent: bool = False) -> None:
        sources = [points]
        self.independent = bool(independent)
        self.names: tuple[Any, ...] | None = None
        if (columns := named_columns(points)) is not None:
            arrays = [np.atleast_1d(as_array(column, str(name))) for name, column in columns.items()]
            if len(arrays) > 1 and any(array.ndim == 2 for array in arrays):  # a vector's entries are columns
                columns = {
                    name if array.ndim == 1 else f"{name}[{k}]": column
                    for name, array in zip(columns, arrays, strict=True)
                    for k, column in enumerate(array.reshape(len(array), -1).T)
                }
                arrays = list(columns.values())
            if len({array.shape for array in arrays}) != 1:
                raise ModelError("Empirical needs columns of one length. Give each point every variable.")
            self.names, sources = tuple(columns), list(columns.values())
            points = arrays[0] if len(arrays) == 1 else stack_columns(arrays)
        self.points: Array = read_only(np.atleast_1d(as_array(points, "Empirical's points")))
        if self.points.ndim > 2 or not self.points.size:
            raise ModelError(
                f"Empirical's points have shape {self.points.shape}. Give (N,) or (N, d), N ≥ 1."
            )
        count = len(self.points)
        self.sample_size = count if weights is None else None
        shares = probabilities(np.ones(count) if weights is None else weights, "Empirical's weights")
        if shares.shape != (count,):
            raise ModelError(f"Empirical has {count} points but weights of shape {shares.shape}.")
        self.weights: Floats = read_only(shares[weight_order(weights, sources, self.points)])

    def mean(self) -> Any:
        """The mean of each variable."""
        return self.weights @ self.points

    def __repr__(self) -> str:
        with np.printoptions(precision=4, threshold=8, edgeitems=3, suppress=True):
            return f"Empirical(points={self.points}, weights={self.weights})"


class PerStage:
    """One item for each stage: data for a `Problem`, or transitions, counts or rewards for a `TabularMDP`.

    The length must be the model's `horizon`, or its `period`.
    """

    def __init__(self, items: Iterable[Any]) -> None:
        if not isinstance(items, Iterable) or isinstance(items, Mapping | str):
            raise ModelError(f"PerStage takes a list with one item for each stage, not {items!r:.60}.")
        self.items = tuple(items)

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.items)

    def __getitem__(self, t: int) -> Any:
        return self.items[t]

    def __repr__(self) -> str:
        return f"PerStage({len(self)} stages)"


class Conditional:
    """One series of disturbances, split into groups that each get their own law and ball.

    An `Interval` state is cut into bins, each with a knot near its median. Between two knots a state faces a
    mixture of the two bins' laws, in shares that change linearly, so the value has no jump. Beyond the outer
    knots it faces the outer bins' laws.

    Args:
        samples: The disturbances, as an array, pandas object or dict of columns.
        on: For `"t"` or a state's name, its value at each sample. `t` counts stages from 0.
        bins: How many bins, of about equal count, to make of each `Interval` state. Ties may leave fewer.
        independent: Vouch that the samples are independent given their groups, as for `Empirical`.
    """

    def __init__(
        self, samples: Any, on: Mapping[str, Any], bins: int = 10, *, independent: bool = False
    ) -> None:
        if not isinstance(on, Mapping) or not on:
            raise ModelError(
                "Conditional's on= must be a dict such as {'t': weekday} or {'wind': last_wind}."
            )
        require_aligned([samples, *on.values()], "Conditional")
        self.samples = copy.deepcopy(samples)
        self.on = {name: read_only(as_array(values, f"on[{name!r}]")) for name, values in on.items()}
        self.bins = whole_number(bins, "bins", least=1)
        self.independent = bool(independent) or (isinstance(samples, Empirical) and samples.independent)

    def __repr__(self) -> str:
        return f"Conditional(on={list(self.on)}, bins={self.bins})"
