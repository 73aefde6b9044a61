"""Values, policies and worst cases."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Array
from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import label_array, plain
from robust_control.models.spaces import decode_columns
from robust_control.models.vectors import columns_of, present, variable_of
from robust_control.plot.axes import dashes, legend, one_panel, place, text
from robust_control.solution import Solution, TabularSolution

_MOST_STEMS = 25
_PRICES = 401
_DEAD_END = "dead end"
_FEWEST_POINTS = 41  # along an Interval, however few its nodes


def _by_label(solutions: Any) -> dict[Any, Any]:
    labelled = dict(solutions) if isinstance(solutions, Mapping) else {None: solutions}
    if not labelled or not all(isinstance(each, Solution) for each in labelled.values()):
        raise ModelError(f"Give a solution, or a dict of solutions by label, not {solutions!r:.60}.")
    return labelled


def _slice(solution: Any, t: int | None, at: Mapping[str, Any]) -> tuple[dict[str, Array], dict[str, Any]]:
    """The nodes of up to two free state variables, and the values at which the rest are held."""
    nodes = {
        name: np.union1d(axis, np.linspace(axis[0], axis[-1], _FEWEST_POINTS))
        if name in solution.grid and len(axis) < _FEWEST_POINTS
        else axis
        for name, axis in solution.state_axes().items()
    }
    at = _by_column(at, nodes)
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


def _by_column(at: Mapping[str, Any], columns: Iterable[str]) -> dict[str, Any]:
    """A vector is held entry by entry."""
    found: dict[str, Any] = {}
    for name, value in at.items():
        vector = f"{name}[0]" in columns
        found |= (
            {f"{name}[{k}]": plain(x) for k, x in enumerate(np.ravel(value))} if vector else {name: value}
        )
    return found


def _draw(
    solutions: Any,
    quantity: Any,
    name: str,
    t: int | None,
    at: Mapping[str, Any],
    ax: Any,
    labels: Any = None,
    also_held: Mapping[str, Any] | None = None,
) -> Any:
    labelled = _by_label(solutions)
    lines: dict[Any, Any] = {}
    slices = {label: _slice(solution, t, at) for label, solution in labelled.items()}
    ax = one_panel(ax)
    for label, solution in labelled.items():
        free, held = slices[label]
        names, axes = list(free), list(free.values())
        found = np.asarray(quantity(solution, dict(zip(names, np.meshgrid(*axes), strict=True)) | held))
        labels = (
            [*labels, _DEAD_END]
            if found.dtype == object and _DEAD_END in found and _DEAD_END not in labels
            else labels
        )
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
    _title(
        ax, {key: value for _, held in slices.values() for key, value in held.items()} | dict(also_held or {})
    )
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
    return _draw(solution, lambda each, states: _finite(each.value(**states)), "value", t, at, ax)


def _finite(values: Any) -> Array:
    """Dead ends are left blank."""
    return np.where(np.isfinite(values), values, np.nan)


def marginal_value(
    solution: Any, /, name: str | None = None, *, t: int | None = None, ax: Any = None, **at: Any
) -> Any:
    """The worth of one more unit of a state, by default the first, such as a water value over time.

    It is drawn like `value`, but with the stage as an axis unless `t` is given. It is the fall in cost, or
    the rise in reward.
    """
    first = next(iter(_by_label(solution).values()))
    name = next(iter(first.state_axes())) if name is None else name
    name = f"{name}[0]" if f"{name}[0]" in first.state_axes() else name

    def worth(each: Solution, states: dict[str, Any]) -> Any:
        return -each.criterion.sign * each.marginal_value(name, **states)

    return _draw(solution, worth, f"worth of a unit of {name}", t, at, ax)


def policy(
    solution: Any, /, action: str | None = None, *, t: int | None = 0, ax: Any = None, **at: Any
) -> Any:
    """One decision, by default the first, drawn like `value`. A random policy shows its odds.

    For a recourse, `**at` also holds the disturbance, by default at the median of its data.
    """
    labelled = _by_label(solution)
    first = next(iter(labelled.values()))
    if isinstance(first, TabularSolution):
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
    name = _decision(first, action)
    drawn, at = _disturbance(first, name, at, t)
    labels = getattr(first.model.flat.spaces[name], "values", None)
    return _draw(
        solution, lambda each, states: _decided(each, name, states, drawn), name, t, at, ax, labels, drawn
    )


def _decision(solution: Solution, name: str | None) -> str:
    columns = present({**solution.model.flat.actions, **solution.model.flat.recourse})
    name = next(iter(columns)) if name is None else f"{name}[0]" if f"{name}[0]" in columns else name
    if name not in columns:
        raise ModelError(f"{name!r} is not an action or a recourse. {suggest(name, columns)}")
    return name


def _disturbance(
    solution: Solution, decision: str, at: Mapping[str, Any], t: int | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a decision has seen besides the state, and the rest of `at`."""
    flat = solution.model.flat
    if decision not in flat.recourse or solution.laws is None:
        return {}, dict(at)
    at = _by_column(at, flat.spaces)
    law = solution.laws.laws[solution.laws.in_force(solution.criterion.stage_of(t or 0))[0]]
    middle = np.quantile(law.points, 0.5, axis=0, weights=law.weights, method="inverted_cdf")
    drawn = {name: plain(value) for name, value in present(decode_columns(flat.disturbances, middle)).items()}
    drawn |= {name: value for name, value in at.items() if name in drawn or name in flat.actions}
    return drawn, {name: value for name, value in at.items() if name not in drawn}


def _decided(solution: Solution, name: str, states: Mapping[str, Any], drawn: Mapping[str, Any]) -> Array:
    """One column of a decision. Dead ends are left blank."""
    given: dict[str, Any] = dict(
        zip([*states, *drawn], np.broadcast_arrays(*states.values(), *drawn.values()), strict=True)
    )
    alive = np.isfinite(solution.value(**{k: given[k] for k in states}))
    ask = solution.recourse if name in solution.model.flat.recourse else solution.policy
    found = ask(**{k: values[alive] for k, values in given.items()})
    found = found[variable_of(name)] if isinstance(found, dict) else found
    found = (
        found[:, list(columns_of(solution.model.flat.spaces, variable_of(name))).index(name)]
        if found.ndim > 1
        else found
    )
    if alive.all():
        return found.reshape(alive.shape)
    table = np.full(alive.shape, np.nan, dtype=float if found.dtype.kind in "iuf" else object)
    table[alive] = found
    return table if table.dtype == float else np.where(alive, table, _DEAD_END)


def bid_curve(
    solution: Any, /, price: str, decision: str | None = None, *, t: int = 0, ax: Any = None, **at: Any
) -> Any:
    """The quantity decided at each price, with the price upwards as markets draw it.

    Args:
        solution: A solution, or a dict of them by label.
        price: A state or, for a recourse, a disturbance.
        decision: An action or a recourse; by default the first that sees the price.
        t: The stage.
        ax: Where to draw.
        **at: The other variables. A state is by default at its middle node, and a disturbance at its median.
    """
    labelled = _by_label(solution)
    lines: dict[Any, Any] = {}
    for label, each in labelled.items():
        if isinstance(each, TabularSolution):
            raise ModelError("A bid curve needs a Problem, with the price as a state or a disturbance.")
        flat = each.model.flat
        name = _decision(
            each, decision or (next(iter(flat.recourse), None) if price in flat.disturbances else None)
        )
        drawn, held = _disturbance(each, name, at, t)
        middles = {k: plain(nodes[len(nodes) // 2]) for k, nodes in each.state_axes().items()}
        if price not in (held := middles | _by_column(held, middles)) and price not in drawn:
            raise ModelError(
                f"{name!r} is not decided with {price!r} in sight. {suggest(price, [*middles, *drawn])}"
            )
        space = flat.spaces[price]
        prices = (
            np.linspace(space.ends[0], space.ends[1], _PRICES)
            if space.continuous
            else space.decode(space.members())
        )
        held |= {"t": t} if each.criterion.timed else {}
        (held if price in held else drawn)[price] = prices
        quantities, ax = _decided(each, name, held, drawn), one_panel(ax)
        (lines[label],) = ax.plot(
            place(ax.xaxis, quantities), place(ax.yaxis, prices), linestyle=dashes(len(lines))
        )
    ax.set(xlabel=text(name), ylabel=text(price))
    _title(ax, {key: value for key, value in (held | drawn).items() if key != price})
    if isinstance(solution, Mapping):
        legend(ax, lines)
    return ax


def worst_case(
    solution: Solution, /, *state: Any, t: int = 0, variable: str | None = None, ax: Any = None, **named: Any
) -> Any:
    """Nature's law at one state, against the data: as bars on few points, and otherwise as cumulative curves.

    `variable` picks one of several disturbances; by default the first.
    """
    _by_label(solution)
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
                np.append(points[0], points), np.append(0, np.cumsum(masses)), where="post"
            )
    ax.set(xlabel=text(names[column]), ylabel="probability" if few else "cumulative probability")
    given = dict(zip(solution.model.states if worst.names else ["state"], state, strict=False))
    _title(ax, given | named | ({"t": t} if solution.criterion.timed else {}))
    legend(ax, drawn)
    return ax
