"""Trajectories and costs from `simulate`."""

from typing import Any

import numpy as np

from robust_control.errors import ModelError, suggest
from robust_control.models.vectors import variable_of
from robust_control.plot.axes import band, dashes, legend, one_panel, place, text


def _columns(simulation: Any, name: str | None, dims: int | None = None) -> list[Any]:
    """A variable, by default the first, or each entry of a vector. One entry is named as `level[0]`."""
    if "payoff" not in getattr(simulation, "attrs", {}) or "policy" not in simulation.dims:
        raise ModelError("Give the Dataset that rc.simulate returned, with its policy dimension.")
    choices: dict[str, list[Any]] = {}
    for key, array in simulation.items():
        if array.dims[-1] not in ("run", "step"):
            choices[key] = [array[..., k].rename(f"{key}[{k}]") for k in range(array.shape[-1])]
            choices |= {entry.name: [entry] for entry in choices[key]}
        else:
            choices[key] = [array]
    names = [key for key, columns in choices.items() if dims in (None, columns[0].ndim)]
    if name is not None and name not in names:
        raise ModelError(f"{name!r} cannot be drawn here. {suggest(name, names)}")
    return choices[names[0] if name is None else name]


def trajectories(simulation: Any, variable: str | None = None, *, ax: Any = None) -> Any:
    """Each policy's mean path of one variable, by default the first state, in its 10% to 90% band.

    A derived quantity or a named term will do too. A vector has a line for each entry, unless one is
    named, as `"level[1]"`.
    """
    columns = _columns(simulation, variable, dims=3)
    ax = one_panel(ax)
    steps, labels = place(ax.xaxis, simulation.step.values), simulation.policy.values.tolist()
    lines = {}
    for column in columns:
        values = column.values
        if values.dtype.kind not in "iuf":
            values = place(ax.yaxis, values, [False, True] if values.dtype == bool else None)
        for k, label in enumerate(labels):
            entry = f"{label}, {column.name}" if len(labels) > 1 else column.name
            lines[entry if len(columns) > 1 else label] = band(ax, steps, values[k].T, linestyle=dashes(k))
    legend(ax, lines)
    ax.set(xlabel="step", ylabel=text(variable_of(columns[0].name) if len(columns) > 1 else columns[0].name))
    return ax


def costs(simulation: Any, variable: str | None = None, *, ax: Any = None) -> Any:
    """Each policy's distribution of the runs' `total`, or of the stage costs if there is one run.

    A dotted line marks each mean.
    """
    _columns(simulation, variable)
    default = simulation.attrs["total" if simulation.sizes["run"] > 1 else "payoff"]
    array, *others = _columns(simulation, variable or default)
    if others:
        raise ModelError(f"{variable!r} is a vector. Name one entry, such as {array.name!r}.")
    ax = one_panel(ax)
    lines: dict[str, Any] = {}
    for label, values in zip(array.policy.values.tolist(), array.values, strict=True):
        line = lines[f"{label} (mean {values.mean():.5g})"] = ax.ecdf(
            np.ravel(values), linestyle=dashes(len(lines))
        )
        ax.axvline(values.mean(), color=line.get_color(), linestyle=":")
    legend(ax, lines)
    total = array.name == simulation.attrs["total"]
    ax.set(
        xlabel=text(f"total {simulation.attrs['payoff']}" if total else array.name), ylabel="cumulative share"
    )
    return ax
