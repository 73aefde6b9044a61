"""Reading points of a product of spaces: samples, initial states and queries."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Empirical, named_columns
from robust_control.inputs.labelled import require_aligned
from robust_control.inputs.numbers import as_array, find_column
from robust_control.models.spaces import Spaces

WIDEN = "Widen the space or correct the values."


def split_columns(data: Any, spaces: Spaces, what: str) -> list[Any]:
    """One column for each variable: by name where the data have names, and otherwise by position."""
    if isinstance(data, Empirical):
        table = data.points.reshape(len(data.points), -1)
        data = data.points if data.names is None else dict(zip(data.names, table.T, strict=True))
    columns = named_columns(data)
    if columns is not None:
        if not hasattr(data, "columns") and not all(isinstance(name, str) for name in columns):
            raise ModelError(
                f"{what} is a dict, so its keys must be names. For a law, use rc.Empirical(points, weights)."
            )
        if len(columns) == len(spaces) == 1:
            return list(columns.values())
        return [columns[find_column(name, columns, what)] for name in spaces]
    array = np.atleast_1d(as_array(data, what))
    if array.ndim == 1 and len(spaces) == 1:
        return [array]
    if array.ndim != 2 or array.shape[1] != len(spaces):
        raise ModelError(
            f"{what} has shape {array.shape}, but needs one row for each sample and one column for each of "
            f"{list(spaces)}. Select those columns, or transpose it."
        )
    return list(array.T)


def read_points(data: Any, spaces: Spaces, what: str, remedy: str = WIDEN) -> Floats:
    """Samples as codes `(N, d)`, all inside their spaces."""
    if isinstance(data, str | PathLike):
        raise ModelError(
            f"{what} is the name {str(data)!r}. Pass the values, such as pandas.read_csv(file)[column]."
        )
    columns = [
        np.atleast_1d(space.encode(column, f"{what} for {name!r}", remedy))
        for (name, space), column in zip(spaces.items(), split_columns(data, spaces, what), strict=True)
    ]
    columns = [column[:, 0] if column.shape[1:] == (1,) else column for column in columns]
    if {column.shape for column in columns} != {(len(columns[0]),)}:
        shapes = dict(zip(spaces, (column.shape for column in columns), strict=True))
        raise ModelError(f"{what} needs one flat column of one length for each variable, but has {shapes}.")
    if not len(columns[0]):
        raise ModelError(f"{what} is empty. Give at least one sample.")
    return np.stack(columns, axis=1)


def read_query(spaces: Spaces, by_position: Sequence[Any], by_name: Mapping[str, Any]) -> Floats:
    """States given by position or name as codes, broadcast together, with the variables on a last axis."""
    names = list(spaces)
    if len(by_position) == 1 and not by_name:
        only = by_position[0]
        a_row = hasattr(only, "iloc") and only.ndim == 1 and any(name in only.index for name in names)
        if (columns := dict(only) if a_row else named_columns(only)) is not None:
            by_position, by_name = (), columns
        elif len(names) > 1 and as_array(only, "The state").shape[-1:] == (len(names),):
            by_position = list(np.moveaxis(as_array(only, "The state"), -1, 0))
    for name in by_name:
        if name not in spaces:
            if name == "t":
                raise ModelError("t is no state variable. Pass it by itself: as t=, or to simulate as t0=.")
            raise ModelError(f"{name!r} is not a state variable. {suggest(name, names)}")
    given = dict(zip(names, by_position, strict=False)) | dict(by_name)
    if len(given) != len(names) or len(by_position) + len(by_name) != len(names):
        raise ModelError(
            f"Give each of the state variables {names} once, by name or position, and t by name."
        )
    if len(given) > 1:
        require_aligned(given.values(), "The state")
    remedy = "Ask about a state inside the space, or widen it."
    codes = [space.encode(given[name], f"The state {name!r}", remedy) for name, space in spaces.items()]
    try:
        return np.stack(np.broadcast_arrays(*codes), axis=-1)
    except ValueError:
        shapes = [np.shape(column) for column in codes]
        raise ModelError(f"The state variables have shapes {shapes}, which do not broadcast.") from None


def read_states(states: Any, spaces: Spaces, what: str) -> tuple[Floats, Floats]:
    """One state, or an `Empirical` over states, as codes `(N, d)` and weights."""
    if isinstance(states, Empirical):
        return read_points(states, spaces, what), states.weights
    try:
        codes = read_query(spaces, [states], {})
    except ModelError as error:
        raise ModelError(f"{what}: {error}") from None
    if codes.size != len(spaces):
        raise ModelError(f"{what} must be one state. For several, use rc.Empirical(states).")
    return codes.reshape(1, -1), np.ones(1)
