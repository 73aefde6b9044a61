"""Nature's law against the data."""

from typing import Any

import numpy as np

from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import label_array
from robust_control.plot.axes import dashes, legend, one_panel, place, text
from robust_control.plot.slices import by_label, title
from robust_control.solution import Solution

_MOST_STEMS = 25


def worst_case(
    solution: Solution, /, *state: Any, t: int = 0, variable: str | None = None, ax: Any = None, **named: Any
) -> Any:
    """Nature's law at one state, against the data: as bars on few points, and otherwise as cumulative curves.

    `variable` picks one of several disturbances; by default the first.
    """
    by_label(solution)
    worst, t = solution.worst_case(*state, t=t, **named), solution.criterion.stage_of(t)
    laws, names = (
        {"data": solution.nominal_case(*state, t=t, **named), "worst case": worst},
        worst.names or ("next state",),
    )
    if variable is not None and variable not in names:
        raise ModelError(f"{variable!r} is not a disturbance. {suggest(variable, names)}")
    column, ax, drawn = names.index(variable or names[0]), one_panel(ax), {}
    columns = [law.points.reshape(len(law.weights), -1)[:, column].tolist() for law in laws.values()]
    values = label_array(columns[0] + columns[1])
    points, places = np.unique(place(ax.xaxis, values), return_inverse=True)
    few = len(points) <= _MOST_STEMS and (np.diff(points) >= np.ptp(points) / (2 * _MOST_STEMS)).all()
    for side, (label, law), at in zip(
        (-1, 1), laws.items(), np.split(places, [len(columns[0])]), strict=True
    ):
        masses = np.bincount(at, law.weights, len(points))
        if few:
            width = 0.4 * (np.diff(points).min() if len(points) > 1 else 1)
            drawn[label] = ax.bar(points + side * width / 2, masses, width)
        else:
            (drawn[label],) = ax.step(
                np.append(points[0], points),
                np.append(0, np.cumsum(masses)),
                where="post",
                linestyle=dashes(len(drawn)),
            )
    ax.set(xlabel=text(names[column]), ylabel="probability" if few else "cumulative probability")
    given = dict(zip(solution.model.states if worst.names else ["state"], state, strict=False))
    title(ax, given | named | ({"t": t} if solution.criterion.timed else {}))
    legend(ax, drawn)
    return ax
