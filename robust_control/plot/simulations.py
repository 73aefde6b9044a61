"""Trajectories and costs from `simulate`."""

from typing import Any

import numpy as np

from robust_control.errors import ModelError, suggest
from robust_control.models.vectors import variable_of
from robust_control.plot.axes import band, dashes, legend, one_panel, place, text


def _variable(simulation: Any, name: str | None, dims: int | None = None) -> Any:
    if "payoff" not in getattr(simulation, "attrs", {}) or "policy" not in simulation.dims:
        raise ModelError("Give the Dataset that rc.simulate returned, with its policy dimension.")
    arrays = {key: array for key, array in simulation.items() if array.dims[-1] in ("run", "step")}
    for key, array in simulation.items():
        if key not in arrays:  # a vector is drawn by entry, as `level[0]`
            arrays |= {f"{key}[{k}]": array[..., k].rename(f"{key}[{k}]") for k in range(array.shape[-1])}
    order = list(simulation)
    names = sorted(
        (k for k in arrays if dims in (None, arrays[k].ndim)),
        key=lambda k: order.index(k if k in order else variable_of(k)),
    )
    if name is not None and name not in names:
        raise ModelError(f"{name!r} cannot be drawn here. {suggest(name, names)}")
    return arrays[names[0] if name is None else name]


def trajectories(simulation: Any, variable: str | None = None, *, ax: Any = None) -> Any:
    """Each policy's mean path of one variable, by default the first state, in its 10% to 90% band."""
    array = _variable(simulation, variable, dims=3)
    ax = one_panel(ax)
    steps, values = place(ax.xaxis, array.step.values), array.values
    if values.dtype.kind not in "iuf":
        values = place(ax.yaxis, values, [False, True] if values.dtype == bool else None)
    labels = array.policy.values.tolist()
    legend(ax, {label: band(ax, steps, values[k].T, linestyle=dashes(k)) for k, label in enumerate(labels)})
    ax.set(xlabel="step", ylabel=text(array.name))
    return ax


def costs(simulation: Any, variable: str | None = None, *, ax: Any = None) -> Any:
    """Each policy's distribution of the runs' `total`, or of the stage costs if there is one run.

    A dotted line marks each mean.
    """
    _variable(simulation, variable)
    default = simulation.attrs["total" if simulation.sizes["run"] > 1 else "payoff"]
    array, ax = _variable(simulation, variable or default), one_panel(ax)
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
