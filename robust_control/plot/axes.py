"""What the pictures share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import MaxNLocator

from robust_control.arrays import Array
from robust_control.errors import ModelError

PERCENTILES = (10, 90)
_MOST_TICKS = 30


def panels(ax: Any, rows: int = 1, columns: int = 1) -> Any:
    """The given axes, or new ones, as an array `(rows, columns)`."""
    if ax is None:
        size = (6.0, 4.0) if rows * columns == 1 else (4.0 * columns, 3.1 * rows)
        return plt.subplots(rows, columns, figsize=size, layout="constrained", squeeze=False)[1]
    if np.size(ax) != rows * columns:
        raise ModelError(f"This picture has {rows} × {columns} panels. Give that many axes as ax=, or none.")
    return np.reshape(np.array(ax, dtype=object), (rows, columns))


def one_panel(ax: Any) -> Any:
    return panels(ax)[0, 0]


def text(label: Any) -> str:
    """A user's label, kept from being read as mathematics."""
    return str(label).replace("$", r"\$")


def dashes(index: int) -> Any:
    """Policies often coincide, and a solid line would hide the one below it."""
    return ("-", "--", "-.", ":")[index % 4]


def legend(ax: Any, entries: dict[Any, Any]) -> None:
    """Labels are given explicitly, since matplotlib would skip those that begin with an underscore."""
    ax.legend(list(entries.values()), list(map(text, entries)), edgecolor="none", fontsize="small")


def place(axis: Any, values: Array, labels: Any = None) -> Array:
    """Coordinates for some values along an axis. Labels and booleans are numbered, and get ticks."""
    if values.dtype.kind in "iu":
        axis.set_major_locator(MaxNLocator(nbins="auto", integer=True))
    if values.dtype.kind in "iuf":
        return values
    labels = list(dict.fromkeys(values.ravel().tolist()) if labels is None else labels)
    step = -(-len(labels) // _MOST_TICKS)
    axis.set_ticks(range(0, len(labels), step), list(map(text, labels[::step])))
    places = {label: k for k, label in enumerate(labels)}
    return np.reshape([places[value] for value in values.ravel().tolist()], values.shape)


def band(ax: Any, x: Array, samples: Array, **style: Any) -> Any:
    """The mean of `(x, repetitions)`, with the range between the percentiles shaded."""
    (line,) = ax.plot(x, samples.mean(axis=1), **style)
    if samples.shape[1] > 1:
        ax.fill_between(
            x, *np.percentile(samples, PERCENTILES, axis=1), color=line.get_color(), alpha=0.18, linewidth=0
        )
    return line
