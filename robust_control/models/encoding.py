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
from robust_control.models.vectors import variables

WIDEN = "Widen the space or correct the values."


def split_columns(data: Any, spaces: Spaces, what: str) -> list[Any]:
    """One column for each variable: by name where the data have names, and otherwise by position."""
    if isinstance(data, Empirical):
        table = data.points.reshape(len(data.points), -1)
        if data.names is None:
            data = data.points
        else:  # a lone name may be a whole vector's
            data = dict(zip(data.names, table.T if len(data.names) > 1 else [data.points], strict=True))
    columns = named_columns(data)
    if columns is not None:
        if not hasattr(data, "columns") and not all(isinstance(name, str) for name in columns):
            raise ModelError(
                f"{what} is a dict, so its keys must be names. For a law, use rc.Empirical(points, weights)."
            )
        return _by_name(columns, spaces, what)
    array = np.atleast_1d(as_array(data, what))
    if array.ndim == 1 and len(spaces) == 1:
        return [array]
    if array.ndim != 2 or array.shape[1] != len(spaces):
        raise ModelError(
            f"{what} has shape {array.shape}, but needs one row for each sample and one column for each of "
            f"{list(spaces)}. Select those columns, or transpose it."
        )
    return list(array.T)


def _by_name(columns: Mapping[Any, Any], spaces: Spaces, what: str) -> list[Any]:
    """A vector may come whole, as its columns `name[0]`, `name[1]`, ..., or as the only columns."""
    places, found = variables(spaces), []
    whole = list(columns) == list(places) and isinstance(next(iter(places.values())), slice)
    if len(places) == 1 and len(columns) == len(spaces) and set(columns) != set(spaces) and not whole:
        return list(columns.values())
    for name, place in places.items():
        if isinstance(place, int):
            found.append(columns[find_column(name, columns, what)])
        elif set(own := list(spaces)[place]) <= set(columns):
            found += [columns[column] for column in own]
        else:
            found += components(columns[find_column(name, columns, what)], own, f"{what} for {name!r}")
    return found


def components(values: Any, names: Sequence[str], what: str) -> list[Any]:
    """The columns of a vector variable: under their `names`, or along the last axis.

    A vector of one entry may leave that axis out.
    """
    if hasattr(values, "keys") and set(names) <= set(values.keys()):
        return [values[name] for name in names]
    if (array := as_array(values, what)).shape[-1:] != (size := len(names),):
        if size == 1:
            return [values]
        if hasattr(values, "rvs") or hasattr(values, "icdf"):
            raise ModelError(
                f"{what} is one distribution, but the vector has {size} entries. For independent entries, "
                "give a list with one for each. Give a joint distribution by itself, not in a dict."
            )
        raise ModelError(
            f"{what} has shape {array.shape}. Its last axis must hold the vector's {size} entries."
        )
    return list(np.moveaxis(array, -1, 0))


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


def read_query(
    spaces: Spaces,
    by_position: Sequence[Any],
    by_name: Mapping[str, Any],
    clip: bool = False,
    noun: str = "state variable",
    remedy: str = "Ask about a point inside the space, pass clip=True, or widen the space.",
) -> Floats:
    """Variables given by position or name as codes, broadcast together, with the columns on a last axis.

    With `clip`, a number outside its space is moved to the nearest member.
    """
    places, title = variables(spaces), f"The {noun.split()[0]}"
    if len(by_position) == 1 and not by_name:
        by_position, by_name = _unpacked(by_position[0], spaces)
    for name in by_name:
        if name not in places and name not in spaces:
            if name == "t":
                raise ModelError("t is no state variable. Pass it by itself: as t=, or to simulate as t0=.")
            raise ModelError(f"{name!r} is not a {noun}. {suggest(name, places)}")
    pairs = [*zip(places, by_position, strict=False), *by_name.items()]
    if len(pairs) > 1:
        require_aligned([value for name, value in pairs if name in spaces], "The state")
    given: list[tuple[str, Any]] = []
    for name, value in pairs:
        if isinstance(place := places.get(name), slice):
            own = list(spaces)[place]
            given += zip(own, components(value, own, f"{title} {name!r}"), strict=True)
        else:
            given.append((name, value))
    if len(by_position) > len(places) or sorted(name for name, _ in given) != sorted(spaces):
        raise ModelError(f"Give each of the {noun}s {list(places)} once, by name or position, and t by name.")
    values = dict(given)
    codes = [
        space.to_codes(values[name], repr(name))
        if space.varies
        else space.nearest(space.to_codes(values[name], f"{title} {name!r}"))
        if clip
        else space.encode(values[name], f"{title} {name!r}", remedy)
        for name, space in spaces.items()
    ]
    try:
        return np.stack(np.broadcast_arrays(*codes), axis=-1)
    except ValueError:
        shapes = [np.shape(column) for column in codes]
        raise ModelError(f"The state variables have shapes {shapes}, which do not broadcast.") from None


def _unpacked(only: Any, spaces: Spaces) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """A lone argument may hold every variable: by name, in order, or along its last axis."""
    places = variables(spaces)
    a_row = hasattr(only, "iloc") and only.ndim == 1 and any(k in only.index for k in [*places, *spaces])
    if (columns := dict(only) if a_row else named_columns(only)) is not None:
        return (), columns
    if isinstance(only, list | tuple) and 1 < len(places) == len(only) < len(spaces):
        return only, {}
    if len(places) > 1 and (array := as_array(only, "The state")).shape[-1:] == (len(spaces),):
        return (), dict(zip(spaces, np.moveaxis(array, -1, 0), strict=True))
    return [only], {}


def read_states(states: Any, spaces: Spaces, what: str) -> tuple[Floats, Floats]:
    """One state, or an `Empirical` over states, as codes `(N, d)` and weights."""
    if isinstance(states, Empirical):
        return read_points(states, spaces, what), states.weights
    try:
        codes = read_query(spaces, [states], {}, remedy=WIDEN)
    except ModelError as error:
        raise ModelError(f"{what}: {error}") from None
    if codes.size != len(spaces):
        raise ModelError(f"{what} must be one state. For several, use rc.Empirical(states).")
    return codes.reshape(1, -1), np.ones(1)
