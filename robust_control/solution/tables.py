"""A solution as a DataFrame."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import as_array
from robust_control.models.vectors import columns_of, variable_of
from robust_control.runtime.memory import require_memory

if TYPE_CHECKING:
    import pandas


def combinations(axes: Mapping[str, Array]) -> dict[str, Array]:
    """A column for each axis, with the last changing fastest."""
    rows = math.prod(map(len, axes.values()))
    require_memory(100 * rows * len(axes), f"a table of {rows:,} rows", "Hold some variables at one value.")
    places = np.indices([len(axis) for axis in axes.values()]).reshape(len(axes), -1)
    return {name: axis[own] for (name, axis), own in zip(axes.items(), places, strict=True)}


def stage_axis(solution: Any, axes: Mapping[str, Any]) -> dict[str, Array]:
    stages = np.atleast_1d(axes.get("t", np.arange(solution.criterion.stages)))
    return {"t": stages} if solution.criterion.timed or "t" in axes else {}


def tabulate(solution: Any, axes: Mapping[str, Any], clip: bool) -> "pandas.DataFrame":
    """For a `Problem`. The index has the stage and the variables that were given, a vector's by entry."""
    import pandas

    problem, flat = solution.model, solution.model.flat
    spaces = {**flat.states, **flat.disturbances}
    lines: dict[str, Array] = stage_axis(solution, axes)
    for name, values in axes.items():
        if name == "t":
            continue
        if not (columns := [name] if name in spaces else list(columns_of(spaces, name))):
            raise ModelError(
                f"{name!r} cannot be an axis. {suggest(name, ['t', *problem.states, *problem.disturbances])}"
            )
        array = (
            np.array(values, dtype=object)
            if spaces[columns[0]].kind is object
            else as_array(values, repr(name))
        )
        if (
            array.ndim > (1 if name in spaces else 2)
            or not array.size
            or (name not in spaces and array.shape[-1:] != (len(columns),))
        ):
            raise ModelError(f"{name!r} has shape {array.shape}. Give one value of it, or a list of some.")
        lines[name] = array.reshape(-1) if name in spaces else array.reshape(-1, len(columns))
    lines |= {
        k: x for k, x in solution.state_axes().items() if k not in lines and variable_of(k) not in lines
    }
    index = _by_column(combinations(lines))
    states = {name: index[name] for name in flat.states}
    t = index.get("t", np.zeros(len(next(iter(states.values()))), np.int64))
    values = solution.value(**states, t=t, clip=clip)
    alive = np.flatnonzero(np.isfinite(values) & (t != (problem.horizon or -1)))
    decided: dict[str, Array] = {}
    if problem.actions and len(alive):
        found = solution.policy(**{k: x[alive] for k, x in states.items()}, t=t[alive], clip=clip)
        decided |= found if isinstance(found, dict) else dict.fromkeys(problem.actions, found)
    if problem.recourse and len(alive) and (not problem.disturbances or set(index) & set(flat.disturbances)):
        found = solution.recourse(
            **{k: x[alive] for k, x in index.items() if k != "t"}, t=t[alive], clip=clip
        )
        decided |= found if isinstance(found, dict) else dict.fromkeys(problem.recourse, found)
    frame = pandas.DataFrame(_by_column(decided), alive).reindex(np.arange(len(values)))
    frame["value_function" if "value" in frame or "value" in index else "value"] = values
    return frame.set_index(as_index(index))


def as_index(columns: Mapping[str, Array]) -> "pandas.Index":
    import pandas

    index = pandas.MultiIndex.from_arrays(list(columns.values()), names=list(columns))
    return index if len(columns) > 1 else index.get_level_values(0)


def _by_column(variables: Mapping[str, Array]) -> dict[str, Array]:
    columns: dict[str, Array] = {}
    for name, values in variables.items():
        columns |= {name: values} if values.ndim == 1 else {f"{name}[{k}]": x for k, x in enumerate(values.T)}
    return columns
