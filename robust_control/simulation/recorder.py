"""What a simulation writes down at each step of a `Problem`."""

from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.evaluator import Evaluators
from robust_control.functions.results import Results
from robust_control.functions.steps import prepare
from robust_control.inputs.numbers import is_number, label_array, plain
from robust_control.models.problem import Problem
from robust_control.models.spaces import Interval
from robust_control.models.vectors import decode_variables, flatten
from robust_control.simulation.world import Record


class Recorder:
    def __init__(self, problem: Problem) -> None:
        flat, formulas, self._problem = problem.flat, problem.formulas, problem
        self._sources = flat.states, {**flat.actions, **flat.recourse}, flat.disturbances
        names = [
            *problem.states,
            *problem.actions,
            *problem.disturbances,
            *problem.recourse,
            *problem.derived,
        ]
        self._terms: dict[str, Evaluators] = {}
        for name, key in formulas.terms.items():
            if name is not None:
                label = name
                while label in names or (label != name and label in formulas.terms):
                    label += f"_{formulas.payoff}"
                self._terms[label] = prepare(problem, formulas.payoff, {key: Results()}, self._sources)
        self._derived: dict[str, tuple[Evaluators, Any]] = {}  # each with a value that it took
        self._left_out: set[str] = set()
        self.names = [*names, *self._terms]

    def record(self, t: int, states: Floats, decisions: Floats, points: Floats, work: int) -> Record:
        calls = Calls.of_points(states, decisions, points)
        found: Record = {}
        for columns, codes in zip(self._sources, (states, decisions, points), strict=True):
            found |= decode_variables(columns, codes)
        for name in self._problem.derived:
            if name not in self._left_out and (values := self._quantity(name, t, calls, work)) is not None:
                found[name] = values
            else:
                self._left_out.add(name)
        return found | {name: term.evaluate(t, calls, work)[0] for name, term in self._terms.items()}

    def _quantity(self, name: str, t: int, calls: Calls, work: int) -> Array | None:
        """Numbers, booleans, flat arrays of one length, and text. Any other object is left out."""
        if name not in self._derived:
            single = prepare(self._problem, name, {name: Results()}, self._sources)
            first = single.function.raw_values(t, calls.part(0, 1))[0]
            if size := _vector_size(first):
                results = Results(flatten({name: Interval(0, 0, size)}))
                single = prepare(self._problem, name, {name: results}, self._sources)
            self._derived[name] = single, first
        evaluators, first = self._derived[name]
        if isinstance(first, str):
            return label_array(list(map(str, evaluators.function.raw_values(t, calls))))
        if not (_vector_size(first) or is_number(plain(first)) or first is None):
            return None
        try:
            values = evaluators.at(t, lambda: calls, work).unchecked(calls).T
        except ModelError:  # whatever the stage needs has been computed, so the run can go on
            return _with_gaps(evaluators.function.raw_values(t, calls), _vector_size(first))
        values = values if _vector_size(first) else values[:, 0]
        return values != 0 if np.asarray(first).dtype == bool and np.isin(values, (0, 1)).all() else values


def _with_gaps(values: list[Any], size: int) -> Array | None:
    """Numbers or vectors, with NaN for None. None if some value is of another kind or length."""
    if not all(x is None or (_vector_size(x) == size if size else is_number(plain(x))) for x in values):
        return None
    return np.array([np.full(size or (), np.nan) if x is None else x for x in values], dtype=np.float64)


def _vector_size(value: Any) -> int:
    flat = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return len(value) if flat and all(is_number(plain(each)) for each in value) else 0
