"""A problem's parameters in a file, for a process that did not fit them.

A value is described as JSON, with its numeric arrays kept beside the description. What has no such form,
such as a function, is left out.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.problem import Problem
from robust_control.storage import signature
from robust_control.storage.netcdf import Contents

_SEQUENCES = {"list": list, "tuple": tuple}


class _NotDataError(Exception):
    """The value cannot be rebuilt without running code."""


def pack(problem: Problem) -> Contents:
    arrays: dict[str, Array] = {}
    described = {}
    for name, value in problem.parameters.items():
        with suppress(_NotDataError, RecursionError):
            described[name] = _describe(value, arrays)
    return Contents({"parameters": described}, arrays)


def with_saved(path: Any, contents: Contents, problem: Problem) -> Problem:
    """The problem with the file's parameters. Those that the file does not hold keep their values."""
    described = contents.description.get("parameters")
    if described is None:
        numbers = contents.arrays.get("model_parameters", np.zeros(1))[1:]
        return problem.with_parameters(**_from_unnamed(path, numbers, problem))
    if missing := [name for name in described if name not in problem.parameters]:
        raise signature.other_model(path, f"it has the parameters {missing}")
    return problem.with_parameters(
        **{name: _build(each, contents.arrays) for name, each in described.items()}
    )


def _describe(value: Any, arrays: dict[str, Array]) -> Any:
    def each(items: Any) -> list[Any]:
        return [_describe(item, arrays) for item in items]

    kind = type(value)
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        return value.item()
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _SEQUENCES.values():
        return {kind.__name__: each(value)}
    if kind is dict:
        return {"dict": [each(value), each(value.values())]}
    if kind is np.ndarray and value.dtype.kind in "OU":
        return {"labels": [value.dtype.str, value.shape, each(value.ravel())]}
    if kind is np.ndarray and value.dtype.kind in "biufmM":
        name = f"parameter{len(arrays)}"
        arrays[name] = value.ravel().astype(np.float64 if value.dtype.kind == "f" else np.int64)
        return {"array": [value.dtype.str, value.shape, name]}
    parts = _labelled_parts(value)
    return {parts[0]: each(parts[1:])}


def _labelled_parts(value: Any) -> list[Any]:
    """The kind of a pandas or xarray object, and then what `_build_labelled` takes."""
    import pandas as pd
    import xarray

    if isinstance(value, pd.DatetimeIndex) and value.tz is not None:
        if type(value.tz).__module__.startswith("dateutil"):  # these zones have no name
            raise _NotDataError
        return ["ZonedIndex", value.tz_convert(None), str(value.tz)]
    if isinstance(value, pd.MultiIndex):
        return ["MultiIndex", [value.get_level_values(k) for k in range(value.nlevels)]]
    if isinstance(value, pd.Index):
        return ["Index", value.to_numpy(), value.name]
    if type(value) is pd.Series:
        return ["Series", value.to_numpy(), value.index, value.name]
    if type(value) is pd.DataFrame:
        return ["DataFrame", [column.to_numpy() for _, column in value.items()], value.index, value.columns]
    if type(value) is xarray.DataArray:
        coords = {name: (each.dims, each.to_numpy()) for name, each in value.coords.items()}
        return ["DataArray", value.to_numpy(), coords, value.dims, value.name]
    raise _NotDataError


def _build(described: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(described, dict):
        return described

    def each(items: list[Any]) -> list[Any]:
        return [_build(item, arrays) for item in items]

    ((kind, parts),) = described.items()
    if kind in _SEQUENCES:
        return _SEQUENCES[kind](each(parts))
    if kind == "dict":
        return dict(zip(*map(each, parts), strict=True))
    if kind in ("array", "labels"):
        dtype, shape, held = parts
        values = arrays[held] if kind == "array" else np.fromiter(each(held), object, len(held))
        return values.astype(dtype).reshape(shape)
    return _build_labelled(kind, *each(parts))


def _build_labelled(kind: str, values: Any, *rest: Any) -> Any:
    import pandas as pd
    import xarray

    if kind == "ZonedIndex":
        return values.tz_localize("UTC").tz_convert(*rest)
    if kind == "MultiIndex":
        return pd.MultiIndex.from_arrays(values)
    if kind == "Index":
        return pd.Index(values, name=rest[0], tupleize_cols=False)
    if kind == "Series":
        return pd.Series(values, rest[0], name=rest[1])
    if kind == "DataFrame":
        return pd.DataFrame(dict(enumerate(values)), rest[0]).set_axis(rest[1], axis=1)
    return xarray.DataArray(values, *rest)


def _from_unnamed(path: Any, numbers: Floats, problem: Problem) -> dict[str, Any]:
    """Earlier files hold only the numbers, end to end, so the problem must supply their shapes and labels."""
    given = signature.numeric_parameters(problem)
    sizes = [np.size(value) for value in given.values()]
    if sum(sizes) != len(numbers):
        raise ModelError(
            f"{path} comes from a release that saved the parameters' {len(numbers):,} numbers without their "
            f"shapes, and this model's have {sum(sizes):,}. Give placeholders of the shapes that were solved."
        )
    found = {}
    for (name, value), own in zip(
        given.items(), np.split(numbers, np.cumsum(sizes, dtype=int))[:-1], strict=True
    ):
        saved, dtype = own.reshape(np.shape(value)), np.asarray(value).dtype
        if dtype.kind in "bi" and np.isfinite(saved).all() and np.array_equal(saved.astype(dtype), saved):
            saved = saved.astype(dtype)
        found[name] = plain(saved) if is_number(value) else _labelled_like(value, saved)
    return found


def _labelled_like(model: Any, values: Array) -> Any:
    if hasattr(model, "iloc"):
        return type(model)(values, *model.axes)
    return model.copy(data=values) if hasattr(model, "dims") else values
