"""Turning what users pass into checked numbers."""

from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from robust_control.arrays import Array, Bools, Floats
from robust_control.errors import ModelError, suggest
from robust_control.inputs.foreign import as_pandas


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that it holds; anything else as it is."""
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value


def is_number(value: Any) -> bool:
    return isinstance(value, Real | np.bool_ | Decimal)


def whole_number(value: Any, what: str, least: int | None = None) -> int:
    if not (is_number(value) and float(value).is_integer()) or (least is not None and value < least):
        raise ModelError(
            f"{what} must be a whole number{'' if least is None else f' from {least}'}, not {value!r}."
        )
    return int(value)


def read_rng(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ModelError(
            f"rng={rng!r} must be a whole number from 0, a numpy.random.Generator or None."
        ) from None


def share(value: Any, what: str) -> float:
    """A probability strictly between 0 and 1."""
    if not (is_number(value) and 0 < value < 1):
        raise ModelError(f"{what}={value!r} must lie strictly between 0 and 1, such as 0.9.")
    return float(value)


def locate(faulty: Bools, values: Array | None = None) -> str:
    """Count the faulty entries and say where the first few are."""
    if faulty.ndim == 0:
        return repr(plain(values))
    places = [tuple(place) for place in np.argwhere(faulty)[:3].tolist()]
    shown = ", ".join(
        ("" if values is None else f"{plain(values[place])!r} ")
        + f"at position {place[0] if len(place) == 1 else place}"
        for place in places
    )
    count = int(faulty.sum())
    return f"{count} of {faulty.size} values ({shown}{', ...' if count > 3 else ''})"


def as_array(values: Any, what: str) -> Array:
    """An array in which numbers beside text stay numbers, and masked entries are NaN."""
    if not isinstance(values, np.ndarray):
        values = as_pandas(values)
    elif isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    try:
        array = np.asarray(values)
    except ValueError:
        raise ModelError(f"{what} has rows of unequal length. Give every row the same length.") from None
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or (isinstance(value, str) and not value.strip())


def as_floats(values: Any, what: str) -> Floats:
    """The values as floats, with NaN for missing ones. Text is an error."""
    array = as_array(values, what)
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind != "O":
        raise ModelError(f"{what} must hold real numbers, not {array.dtype}.")
    missing = np.vectorize(_is_missing, otypes=[bool])(array)
    foreign = ~(missing | np.vectorize(is_number, otypes=[bool])(array))
    if not foreign.any():
        return np.where(missing, np.nan, array).astype(np.float64)
    if not isinstance(first := array[foreign][0], str):
        raise ModelError(f"{what} must hold numbers, but holds a {type(first).__name__}.")
    # One bad cell makes a file's whole column text: point at that cell.
    unreadable = foreign & ~np.vectorize(_reads_as_number, otypes=[bool])(array)
    where = locate(unreadable if unreadable.any() else foreign, array)
    advice = (
        "With pandas.read_csv, pass sep= for another separator, decimal=',' for decimal commas, thousands= "
        "for grouped digits, and na_values= for marks such as '-'."
    )
    if not any(mark.isdigit() for value in array.flat[:1000] for mark in str(value)):
        advice = "Map names to numbers; for weekdays, dates.dt.weekday counts from 0."
    raise ModelError(f"{what} holds text where numbers belong: {where}. Convert it. {advice}")


def _reads_as_number(text: Any) -> bool:
    try:
        float(text)
    except (TypeError, ValueError):
        return False
    return True


def finite_floats(values: Any, what: str) -> Floats:
    """The values as floats. Text, gaps and infinities are errors."""
    array = as_floats(values, what)
    if not np.isfinite(array).all():
        raise ModelError(
            f"{what} has missing or infinite values: {locate(~np.isfinite(array), array)}. Remove or fill "
            "them first, for example with dropna()."
        )
    return array


def probabilities(values: Any, what: str) -> Floats:
    """Non-negative weights, scaled to sum to 1."""
    weights = finite_floats(values, what)
    if (weights < 0).any():
        raise ModelError(f"{what} must not be negative: {locate(weights < 0, weights)}.")
    if not weights.sum() > 0:
        raise ModelError(f"{what} must include a positive value.")
    return weights / weights.sum()


def read_only(array: Array) -> Array:
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def label_array(labels: Sequence[Hashable]) -> Array:
    """Labels as a one-dimensional array in which each keeps its type."""
    if all(map(is_number, labels)):
        return np.array(labels)
    return np.fromiter(labels, dtype=object, count=len(labels))


def simplified(name: object) -> str:
    """A name without its letter case, spacing or byte-order mark."""
    return "".join(str(name).casefold().replace("_", " ").replace("\ufeff", "").split())


def find_column(name: str, columns: Iterable[Hashable], what: str) -> Hashable:
    """The column called `name`, in any letter case and spacing."""
    columns = list(columns)
    found: list[Hashable] = [column for column in columns if column == name]
    found = found or [column for column in columns if simplified(column) == simplified(name)]
    if len(found) > 1:
        raise ModelError(f"{what} has several columns for {name!r}: {found}. Keep one of them.")
    if not found:
        unsplit = len(columns) == 1 and any(mark in str(columns[0]) for mark in ";\t|,")
        hint = " The file seems to use another separator: pass sep= when reading it." if unsplit else ""
        raise ModelError(f"{what} has no column {name!r}. {suggest(name, columns)}{hint}")
    return found[0]
