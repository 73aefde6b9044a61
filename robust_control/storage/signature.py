"""Telling whether a model is the one that was solved, by what it does and not by its source text."""

import hashlib
import json
import math
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from robust_control.arrays import Array, Bools, Floats, offsets, product
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.evaluator import Evaluators
from robust_control.functions.steps import Step
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.rules import ActionRules
from robust_control.grid.scheme import terminal_costs
from robust_control.grid.values import initial_weights
from robust_control.inputs.numbers import is_number
from robust_control.models.criterion import Criterion
from robust_control.models.formulas import end_role
from robust_control.models.problem import Problem
from robust_control.models.vectors import flatten
from robust_control.tabular.mdp import TabularMDP

_PROBES = 2048
_PARTS = {
    "payoff": "cost or reward",
    "actions": "actions' or the recourse's ends",
    "parameters": "parameters, of which parameters='saved' restores numbers, text and arrays",
}


def _outline(model: Any, criterion: Criterion) -> dict[str, Any]:
    facts = {"kind of model": type(model).__name__, "objective": "cost" if criterion.sign > 0 else "reward"}
    return facts | {name: getattr(criterion, name) for name in ("discount", "horizon", "period", "average")}


def tabular_outline(mdp: TabularMDP) -> dict[str, Any]:
    """What must match exactly."""
    labels = {"states": mdp.labels.states, "actions": mdp.labels.actions}
    listed = {k: len(v) if isinstance(v, range) else list(map(str, v)) for k, v in labels.items()}
    return _outline(mdp, mdp.criterion) | listed


def problem_outline(problem: Problem) -> dict[str, Any]:
    """What must match exactly."""
    facts = _outline(problem, problem.criterion)
    for group in ("states", "actions", "disturbances", *(["recourse"] if problem.recourse else [])):
        facts[group] = [
            [
                name,
                type(space).__name__,
                *(None if callable(x) else x for x in getattr(space, "values", space.ends)),
            ]
            for name, space in flatten(getattr(problem, group)).items()
        ]
    # How a model is split into parts is not part of what it does.
    roles = [
        "dynamics",
        problem.formulas.payoff,
        *(k for k in ("terminal", "feasible") if getattr(problem, k)),
    ]
    for name, space in {**problem.actions, **problem.recourse}.items():
        roles += [
            end_role(name, side)
            for side, end in zip(("low", "high"), space.ends, strict=True)
            if callable(end)
        ]
    return facts | {"outside": problem.outside, "functions": sorted(roles)}


def choose_probes(look: GridLookAhead) -> Floats:
    """Rows of (t, state, action's place in its range, disturbance), spread over every stage."""
    rng, problem = np.random.default_rng(0), look.problem
    count = max(_PROBES, 16 * problem.criterion.stages)
    points = [law.points for law in look.laws.laws]
    if look.ambiguity.ball.reach != "observed":
        points.append(product(list(look.plan.disturbances.values())))
    return np.column_stack(
        [
            np.arange(count) % problem.criterion.stages,
            rng.choice(look.grid.points, count),
            np.clip(1.2 * rng.random((count, len(problem.flat.actions))) - 0.1, 0, 1),
            rng.choice(np.concatenate(points), count),
            np.clip(1.2 * rng.random((count, len(problem.flat.recourse))) - 0.1, 0, 1),
        ]
    )


def grid_behaviour(look: GridLookAhead, probes: Floats) -> dict[str, Floats]:
    problem, (whole, respond, *_) = look.problem, look.model.steps
    found: dict[str, list[Array]] = defaultdict(list)
    found["initial"].append(initial_weights(problem, look.grid, look.region(0)))
    found["terminal"].append(terminal_costs(look))
    stages = probes[:, 0].astype(np.int64)
    by_stage = np.split(probes[np.argsort(stages, kind="stable"), 1:], offsets(np.bincount(stages))[1:-1])
    for t, own in enumerate(by_stage):
        states, places, points, later_places = np.split(
            own, np.cumsum(list(map(len, problem.flat[:3]))), axis=1
        )
        seen, allowed = _try_step(whole, t, states, places, points, found)
        if respond is not None and (defined := np.isfinite(seen).all(axis=1)).any():
            with suppress(ModelError):
                _try_step(
                    respond,
                    t,
                    seen[defined],
                    later_places[allowed][defined],
                    np.zeros((defined.sum(), 1)),
                    found,
                )
    found["parameters"] = [np.zeros(1), *map(np.ravel, numeric_parameters(problem).values())]
    return {name: np.concatenate(parts).astype(np.float64) for name, parts in found.items()}


def numeric_parameters(problem: Problem) -> dict[str, Any]:
    """Those that are compared in full, in the order of their names."""
    return {
        name: value
        for name, value in sorted(problem.parameters.items())
        if (is_number(value) or hasattr(value, "ndim")) and np.ravel(value).dtype.kind in "bif"
    }


def _try_step(
    step: Step, t: int, inputs: Floats, places: Floats, points: Floats, found: dict[str, list[Array]]
) -> tuple[Floats, Bools]:
    """Add what it does to `found`. Returns its outputs where the decisions are allowed, and those places."""
    rules, allowed = ActionRules(step), np.ones(len(inputs), dtype=bool)
    actions = rules.at_places(inputs, places, t)
    for name in step.decisions:
        found["actions"] += rules.ends(name, inputs, t, actions)[:2]
    if step.feasible is not None:
        allowed = _results(step.feasible, t, Calls.of_points(inputs, actions, points)) != 0
        found["feasible"].append(allowed)
    calls = Calls.of_points(inputs[allowed], actions[allowed], points[allowed])
    found["dynamics"].append(outputs := _results(step.dynamics, t, calls))
    found["payoff"].append(_results(step.payoff, t, calls))
    return outputs.reshape(len(step.outputs), -1).T, allowed


def _results(evaluators: Evaluators, t: int, calls: Calls) -> Floats:
    try:
        return evaluators.at(t, lambda: calls).unchecked(calls).ravel()
    except ModelError:  # a function may fail where the solve never called it, and must still be saved
        return np.full(evaluators.function.count * len(calls.rows), np.nan)


def programs(look: GridLookAhead) -> dict[str, tuple[str, Floats]]:
    """For each function that was traced at every stage: a digest of its formulas, and the numbers in them.

    Where the formulas are the same, the numbers show any change, however few points it touches.
    """
    found: dict[str, tuple[str, Floats]] = {}
    for role, evaluators in look.functions.items():
        stages = range(look.problem.criterion.stages if evaluators.timed else 1)
        traced = [
            evaluators.program(t) for t in ([look.problem.criterion.stages] if role == "terminal" else stages)
        ]
        if all(traced):
            digest, numbers = hashlib.sha256(), []
            for program in filter(None, traced):
                digest.update(repr(tuple(program.source)).encode())
                constants, *tables = program.arguments
                numbers += [np.sort(constants), np.array([_folded(table) for table in tables])]
            found[role] = digest.hexdigest(), np.concatenate(numbers)
    return found


def _marks(count: int) -> Floats:
    """Weights that no ordinary change cancels."""
    return 2 + np.cos(np.arange(count) ** 2.0)


def _folded(table: Floats) -> float:
    return float((np.nan_to_num(table, posinf=1, neginf=-1) * _marks(len(table))).sum())


def tabular_behaviour(mdp: TabularMDP) -> dict[str, Floats]:
    """Each row is folded to a few numbers."""
    marks = _marks(mdp.shape[0])
    found: dict[str, list[Array]] = {"transitions": [], "payoff": [], "support": [], "counts": [np.zeros(1)]}
    for layer in mdp.layers:

        def fold(values: Any, layer: Any = layer) -> Array:
            return np.bincount(layer.rows, values * marks[layer.successors], len(layer.sizes))

        found["transitions"].append(fold(layer.probabilities))
        found["payoff"].append(layer.pair_costs + (fold(layer.entry_costs) if len(layer.entry_costs) else 0))
        found["support"].append(layer.available.ravel() * (-1.0 if layer.open_support else fold(1.0)))
        found["counts"] += [] if layer.totals is None else [layer.totals]
    found |= {"initial": [mdp.initial_weights], "terminal": [mdp.terminal_costs]}
    found["positions"] = [np.zeros(1) if mdp.positions is None else mdp.positions.ravel()]
    return {name: np.concatenate(parts).astype(np.float64) for name, parts in found.items()}


def differs(found: Floats | None, saved: Floats) -> bool:
    if found is None or found.shape != saved.shape:
        return True
    typical = np.median(np.abs(saved[np.isfinite(saved)])) if np.isfinite(saved).any() else 0.0
    return not np.allclose(found, saved, rtol=1e-11, atol=1e-12 * typical, equal_nan=True)


def other_model(path: Any, difference: str) -> ModelError:
    return ModelError(
        f"{path} was solved for a different model ({difference}). Pass that model, or solve this one."
    )


def other_policy(path: Any) -> ModelError:
    return ModelError(f"{path} is the value of a different policy. Pass that policy, or evaluate this one.")


def require_outline(path: Any, found: dict[str, Any], saved: dict[str, Any]) -> None:
    for name, value in json.loads(json.dumps(found, default=float)).items():
        if value != saved.get(name):
            raise other_model(path, f"{name}: {saved.get(name)!r:.200} in the file, {value!r:.200} here")


def among(saved: Floats, found: Floats) -> bool:
    """Whether every saved number is found, in order."""
    rest = iter(found.tolist())
    return all(
        any(x == y or math.isclose(x, y, rel_tol=1e-11) or math.isnan(x) for y in rest)
        for x in saved.tolist()
    )


def require_behaviour(path: Any, found: dict[str, Floats], arrays: dict[str, Array]) -> None:
    # Other parameters would explain any other difference.
    for name, saved in sorted(arrays.items(), key=lambda item: item[0] != "model_parameters"):
        if name.startswith("model_") and differs(found.get(part := name.removeprefix("model_")), saved):
            raise other_model(path, f"the difference is in the {_PARTS.get(part, part)}")
