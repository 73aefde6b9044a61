"""Telling whether a model is the one that was solved, by what it does and not by its source text."""

import hashlib
from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats, product
from robust_control.functions.calls import Calls
from robust_control.grid.stage import GridScheme
from robust_control.inputs.numbers import is_number
from robust_control.models.problem import Problem
from robust_control.solution import Solution
from robust_control.tabular.mdp import TabularMDP

_PROBES = 2048


def outline(model: Problem | TabularMDP) -> dict[str, Any]:
    """What must match exactly."""
    criterion = model.criterion
    facts: dict[str, Any] = {
        "kind of model": type(model).__name__,
        "objective": "cost" if criterion.sign > 0 else "reward",
    }
    facts |= {name: getattr(criterion, name) for name in ("discount", "horizon", "period", "average")}
    if isinstance(model, TabularMDP):
        labels = {"states": model.labels.states, "actions": model.labels.actions}
        return facts | {k: len(v) if isinstance(v, range) else list(map(str, v)) for k, v in labels.items()}
    for group in ("states", "actions", "disturbances"):
        facts[group] = [
            [
                name,
                type(space).__name__,
                *(None if callable(x) else x for x in getattr(space, "values", space.ends)),
            ]
            for name, space in getattr(model, group).items()
        ]
    return facts | {"outside": model.outside, "functions": sorted(model.functions())}


def choose_probes(scheme: GridScheme) -> Floats:
    """Rows of (t, state, action's place in its range, disturbance), spread over every stage."""
    rng, problem = np.random.default_rng(0), scheme.problem
    count = max(_PROBES, 16 * scheme.criterion.stages)
    return np.column_stack(
        [
            np.arange(count) % scheme.criterion.stages,
            rng.choice(scheme.grid.points, count),
            np.clip(1.2 * rng.random((count, len(problem.actions))) - 0.1, 0, 1),
            rng.choice(np.concatenate([law.points for law in scheme.laws.laws] + _reachable(scheme)), count),
        ]
    )


def _reachable(scheme: GridScheme) -> list[Floats]:
    return [] if scheme.ambiguity.ball.reach == "observed" else [product(scheme.disturbance_axes)]


def grid_behaviour(scheme: GridScheme, probes: Floats) -> dict[str, Floats]:
    problem, functions = scheme.problem, scheme.functions
    found: dict[str, list[Array]] = {"initial": [scheme.initial_weights()], "terminal": [scheme.terminal()]}
    for t in range(scheme.criterion.stages):
        own = probes[probes[:, 0] == t, 1:]
        states, places, points = np.split(own, np.cumsum([len(problem.states), len(problem.actions)]), axis=1)
        actions = np.empty(places.shape)
        for k, (name, space) in enumerate(problem.actions.items()):
            low, high, _ = scheme.rules.ends(name, states, t)
            found.setdefault("actions", []).extend([low, high])
            wanted = low + places[:, k] * (high - low)
            actions[:, k] = (
                wanted if space.continuous else np.rint(wanted) if space.varies else space.nearest(wanted)
            )
        calls = Calls.of_points(states, actions, points, t)
        if functions.feasible is not None:
            found.setdefault("feasible", []).append(allowed := functions.feasible.evaluate(calls)[0] != 0)
            calls = Calls.of_points(states[allowed], actions[allowed], points[allowed], t)
        for name, function in (("dynamics", functions.dynamics), ("payoff", functions.payoff)):
            found.setdefault(name, []).append(function.answers(calls).ravel())
    numeric = {k: np.ravel(v) for k, v in problem.parameters.items() if is_number(v) or hasattr(v, "ndim")}
    found["parameters"] = [np.zeros(1)] + [
        numeric[k] for k in sorted(numeric) if numeric[k].dtype.kind in "bif"
    ]
    return {name: np.concatenate(parts).astype(np.float64) for name, parts in found.items()}


def tabular_behaviour(mdp: TabularMDP) -> dict[str, Floats]:
    """Each row is folded to a few numbers, with weights that no ordinary change cancels."""
    marks = 2 + np.cos(np.arange(mdp.shape[0]) ** 2.0)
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


def fingerprint(solution: Solution) -> str:
    """Of a model and its data, to seven digits, so that another machine's rounding does not matter."""
    scheme, digest = solution.scheme, hashlib.sha256()
    if isinstance(scheme, GridScheme):
        arrays = list(grid_behaviour(scheme, choose_probes(scheme)).values())
        arrays += [array for law in scheme.laws.laws for array in (law.points, law.weights)]
    else:
        arrays = list(tabular_behaviour(solution.model).values())
    for array in arrays:
        digest.update(array.astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def differs(found: Floats | None, saved: Floats) -> bool:
    if found is None or found.shape != saved.shape:
        return True
    typical = np.median(np.abs(saved[np.isfinite(saved)])) if np.isfinite(saved).any() else 0.0
    return not np.allclose(found, saved, rtol=1e-11, atol=1e-12 * typical, equal_nan=True)
