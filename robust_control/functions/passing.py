"""What one step of a stage passes on to the rest, as the functions' signatures show."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from robust_control.functions.arithmetic import LARGEST_EXACT, unwrap
from robust_control.functions.results import Results, entries
from robust_control.functions.symbols import Kind, Symbol
from robust_control.functions.user_function import Recipe, UserFunction
from robust_control.models.formulas import Moment, next_key
from robust_control.models.problem import Problem
from robust_control.models.spaces import Integers, Interval, Space, Spaces
from robust_control.models.vectors import columns_of


def passed_on(problem: Problem, later: Iterable[str], moment: Moment) -> Spaces:
    """The fewest columns, known at `moment`, from which the `later` formulas and variables follow."""
    formulas, spaces = problem.formulas, problem.flat.spaces
    found: dict[str, Spaces] = {}

    def visit(key: str) -> None:
        if key in found or not (roots := formulas.roots(key)):
            return
        early = formulas.moment(key) <= moment
        if key not in formulas.by_key:
            found.update({key: columns_of(spaces, key)} if early else {})
        elif early and (len(roots) > 1 or roots <= set(problem.actions)) and (own := _columns(problem, key)):
            found[key] = own
        else:
            for each in formulas.by_key[key].takes:
                visit(each)

    def follows(key: str) -> bool:
        """From the rest of what was found."""
        takes = formulas.by_key[key].takes if key in formulas.by_key else None
        return not formulas.roots(key) or (takes is not None and all(k in found or follows(k) for k in takes))

    for key in later:
        visit(key)
    columns = {name: space for key, own in found.items() if not follows(key) for name, space in own.items()}
    roots = formulas.roots(*found)
    plain = {name: space for root in sorted(roots) for name, space in columns_of(spaces, root).items()}
    # Steps need a column to stand on, even where nothing is passed.
    return (columns if len(columns) < len(plain) else plain) or columns_of(spaces, next(iter(problem.states)))


def _unknown() -> float:
    """Stands for an end that is not known."""
    return math.nan


def _columns(problem: Problem, key: str) -> Spaces | None:
    """The columns of a derived quantity or a next state, if it is a number or an array at every stage."""
    if key not in problem.derived and key not in map(next_key, problem.states):
        return None
    flat, recipe = problem.flat, Recipe(problem.formulas.by_key, {key: Results()})
    function = UserFunction(key, recipe, (flat.states, flat.actions, flat.disturbances), problem.parameters)
    values: list[Any] = []
    for t in range(problem.criterion.stages if function.timed else 1):
        if not (sketch := function.sketch(t)):
            return None
        values += sketch
    sequences = key in problem.derived and any(issubclass(type(value), list | tuple) for value in values)
    shapes = {
        getattr(value, "shape", ()) if key in problem.derived else (len(entries(value)),) for value in values
    }
    if sequences or len(shapes) > 1 or len(shape := shapes.pop()) > 1 or shape == (0,):
        return None
    if key in problem.derived and not all(
        _fits_a_column(each) for value in values for each in entries(value)
    ):
        return None
    spaces = [_space(column) for column in zip(*map(entries, values), strict=True)]
    names = [f"{key}[{k}]" for k in range(shape[0])] if shape else [key]
    if key not in problem.derived:
        names = [next_key(column) for column in columns_of(flat.states, key.removeprefix(next_key("")))]
    complete = {name: space for name, space in zip(names, spaces, strict=False) if space is not None}
    return complete if len(complete) == len(names) == len(spaces) else None


def _fits_a_column(value: Any) -> bool:
    """Not if it is written to be infinite or NaN in places, or is a whole number that may outgrow a float."""
    if type(value) is not Symbol:
        return not isinstance(number := unwrap(value), float) or math.isfinite(number)
    graph = value.run.graph
    places = graph.needed([value.place])
    nodes, largest = [graph.nodes[place] for place in places], max(map(abs, value.ends))
    # Without a power, an unbounded one is a sum of decisions whose ends are functions.
    grows = largest < math.inf or any(node[0] == "power" for node in nodes)
    if value.kind < Kind.FLOAT and largest >= LARGEST_EXACT and grows:
        return False
    return all(math.isfinite(graph.value_of(place) or 0) for place in places) and all(
        np.isfinite(graph.tables[node[1]]).all() for node in nodes if node[0] == "table"
    )


def _space(values: Iterable[Any]) -> Space | None:
    """One that holds all these numbers or symbols. A boolean or a label would lose its meaning in it."""
    kinds: list[Kind] = []
    ends: list[float] = []
    for value in values:
        plain = {int: Kind.INT, float: Kind.FLOAT}.get(type(unwrap(value)), Kind.BOOL)
        kinds.append(value.kind if type(value) is Symbol else plain)
        if kinds[-1] is Kind.BOOL:
            return None
        ends += value.ends if type(value) is Symbol else [unwrap(value)]
    low, high = (end if abs(end) < 2**46 else _unknown for end in (np.min(ends), np.max(ends)))
    return Integers(low, high) if max(kinds) is Kind.INT else Interval(low, high)
