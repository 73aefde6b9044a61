"""Values, policies and worst cases."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError, suggest
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import label_array, plain
from robust_control.models.encoding import read_query
from robust_control.models.spaces import decode_columns
from robust_control.plot.axes import dashes, legend, one_panel, place, text
from robust_control.solution import GridSolution, Solution

_MOST_STEMS = 25
_FEWEST_POINTS = 41  # along an Interval, however few its nodes


def _by_label(solutions: Any) -> dict[Any, Any]:
    labelled = dict(solutions) if isinstance(solutions, Mapping) else {None: solutions}
    if not labelled or not all(isinstance(each, Solution) for each in labelled.values()):
        raise ModelError(f"Give a solution, or a dict of solutions by label, not {solutions!r:.60}.")
    return labelled


def _slice(solution: Any, t: int | None, at: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
    """The nodes of up to two free state variables, and the values at which the rest are held."""
    if not isinstance(solution, GridSolution):
        nodes = {"state": solution.model.state_array}
    else:
        grid = solution.scheme.grid
        nodes = {
            name: space.decode(axis)
            for (name, space), axis in zip(grid.spaces.items(), grid.axes, strict=True)
        }
        sparse = [
            name
            for name, space in grid.spaces.items()
            if space.continuous and 1 < len(nodes[name]) < _FEWEST_POINTS
        ]
        nodes |= {name: np.linspace(*grid.spaces[name].ends, _FEWEST_POINTS) for name in sparse}
    for name in at:
        if name not in nodes:
            raise ModelError(f"{name!r} is not a state variable. {suggest(name, nodes)}")
    free = [name for name in nodes if name not in at]
    if solution.criterion.timed and (t is None or not free):
        nodes["t"], free = np.arange(solution.criterion.stages), ["t", *free]
    elif solution.criterion.timed:
        at = {**at, "t": t}
    if not free:
        raise ModelError("Every state variable is held fixed. Leave one or two free to draw.")
    held = {name: plain(nodes[name][len(nodes[name]) // 2]) for name in free[2:]}
    return {name: nodes[name] for name in free[:2]}, dict(at) | held


def _draw(
    solutions: Any,
    quantity: Any,
    name: str,
    t: int | None,
    at: Mapping[str, Any],
    ax: Any,
    labels: Any = None,
) -> Any:
    labelled = _by_label(solutions)
    lines: dict[Any, Any] = {}
    slices = {label: _slice(solution, t, at) for label, solution in labelled.items()}
    ax = one_panel(ax)
    for label, solution in labelled.items():
        free, held = slices[label]
        names, axes = list(free), list(free.values())
        found = np.asarray(quantity(solution, dict(zip(names, np.meshgrid(*axes), strict=True)) | held))
        x = place(ax.xaxis, axes[0])
        if len(free) == 1:
            style = {} if axes[0].dtype.kind == "f" or len(x) > 80 else {"marker": "o", "markersize": 4}
            (lines[label],) = ax.plot(
                x, place(ax.yaxis, found, labels), linestyle=dashes(len(lines)), **style
            )
            ax.set_ylabel(text(name))
        elif len(labelled) > 1:
            raise ModelError(
                f"A heat map shows one solution. Hold {names[1]!r} fixed to compare them as lines."
            )
        else:
            _heat_map(ax, x, place(ax.yaxis, axes[1]), found, name, labels)
            ax.set_ylabel(text(names[1]))
        ax.set_xlabel(text(names[0]))
    _title(ax, {key: value for _, held in slices.values() for key, value in held.items()})
    if isinstance(solutions, Mapping) and lines:
        legend(ax, lines)
    return ax


def _title(ax: Any, held: Mapping[str, Any]) -> None:
    parts = (
        f"{name} = {value:.4g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in held.items()
    )
    ax.set_title(text(", ".join(parts)))


def _heat_map(ax: Any, x: Array, y: Array, found: Array, name: str, labels: Any) -> None:
    mesh = ax.pcolormesh(x, y, np.zeros(found.shape), shading="nearest", rasterized=True)
    if found.dtype.kind in "iuf":
        mesh.set_array(found)
        mesh.autoscale()
        ax.figure.colorbar(mesh, ax=ax, label=text(name))
        return
    mesh.set_cmap(mesh.get_cmap().resampled(len(labels)))
    mesh.set_clim(-0.5, len(labels) - 0.5)
    mesh.set_array(place(ax.figure.colorbar(mesh, ax=ax, label=text(name)).long_axis, found, labels))


def value(solution: Any, /, *, t: int | None = 0, ax: Any = None, **at: Any) -> Any:
    """The value: a line over one state variable, or a heat map over two.

    Args:
        solution: A solution, or for lines a dict of them by label.
        t: The stage. With None, or if every state variable is held, the stage becomes an axis.
        ax: Where to draw.
        **at: State variables to hold fixed. Any beyond the first two free ones are held at their middle node.
    """
    return _draw(solution, lambda each, states: each.value(**states), "value", t, at, ax)


def policy(
    solution: Any, /, action: str | None = None, *, t: int | None = 0, ax: Any = None, **at: Any
) -> Any:
    """One action of the policy, by default the first, drawn like `value`. A random policy shows its odds."""
    labelled = _by_label(solution)
    first = next(iter(labelled.values()))
    if not isinstance(first, GridSolution):
        mdp = first.model
        if (
            len(labelled) == 1
            and len(first.values.mixes[first.criterion.stage_of(t or 0)].rows) > mdp.shape[0]
        ):
            ax, odds = one_panel(ax), first.action_probabilities(mdp.state_array, t or 0).T
            _heat_map(
                ax,
                place(ax.xaxis, mdp.state_array),
                place(ax.yaxis, mdp.action_array),
                odds,
                "probability",
                None,
            )
            ax.set(xlabel="state", ylabel="action")
            return ax
        return _draw(solution, lambda each, states: each.policy(**states), "action", t, at, ax, mdp.actions)
    spaces = first.model.actions
    name = next(iter(spaces)) if action is None else action
    if name not in spaces:
        raise ModelError(f"{name!r} is not an action. {suggest(name, spaces)}")

    def chosen(each: Solution, states: dict[str, Any]) -> Any:
        actions = each.policy(**states)
        return actions[name] if isinstance(actions, dict) else actions

    return _draw(solution, chosen, name, t, at, ax, getattr(spaces[name], "values", None))


def _nominal(solution: Any, state: tuple[Any, ...], named: dict[str, Any], t: int) -> Empirical:
    if isinstance(solution, GridSolution):
        laws = solution.scheme.laws
        law = laws.laws[laws.groups(read_query(solution.model.states, state, named).reshape(1, -1), t)[0]]
        return Empirical(decode_columns(solution.model.disturbances, law.points), law.weights)
    mdp, label = solution.model, state[0] if state else named["state"]
    shares = solution.action_probabilities(label, t)
    if "action" in named:
        shares = np.arange(len(shares)) == mdp.action_indices(named["action"])
    layer, first = mdp.layer(t), int(mdp.state_indices(label)) * len(shares)
    own = slice(layer.bounds[first], layer.bounds[first + len(shares)])
    masses = np.bincount(layer.successors[own], layer.probabilities[own] * shares[layer.rows[own] - first])
    if not masses.any():
        raise ModelError(f"There are no observations at state {label!r} to draw the worst case against.")
    return Empirical(mdp.state_array[np.flatnonzero(masses)], masses[masses > 0])


def worst_case(
    solution: Solution, /, *state: Any, t: int = 0, variable: str | None = None, ax: Any = None, **named: Any
) -> Any:
    """Nature's law at one state, against the data: as bars on few points, and otherwise as cumulative curves.

    `variable` picks one of several disturbances; by default the first.
    """
    _by_label(solution)
    worst, t = solution.worst_case(*state, t=t, **named), solution.criterion.stage_of(t)
    laws, names = (
        {"data": _nominal(solution, state, named, t), "worst case": worst},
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
                np.append(points[0], points), np.append(0, np.cumsum(masses)), where="post"
            )
    ax.set(xlabel=text(names[column]), ylabel="probability" if few else "cumulative probability")
    given = dict(zip(solution.model.states if worst.names else ["state"], state, strict=False))
    _title(ax, given | named | ({"t": t} if solution.criterion.timed else {}))
    legend(ax, drawn)
    return ax
