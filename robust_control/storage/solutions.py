"""Saving and loading a whole solution."""

import json
import os
from dataclasses import asdict
from typing import Any

import numpy as np

from robust_control.arrays import Array, offsets
from robust_control.bellman.criteria import Values
from robust_control.bellman.stage import Mix
from robust_control.data.laws import LAW_ARRAYS, Law, Laws
from robust_control.data.splits import Split
from robust_control.errors import ModelError
from robust_control.functions.snapshot import freeze_problem
from robust_control.grid.stage import GridScheme
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.spaces import Spaces
from robust_control.policies import TablePolicy, read_grid_policy
from robust_control.radii import Guarantee, Radii
from robust_control.sets import divergences, transport
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.base import Ball
from robust_control.sets.rectangular import SRectangular, split_ambiguity
from robust_control.solution import GridSolution, Solution, TabularSolution
from robust_control.solving import Model, check_model
from robust_control.storage import netcdf, signature
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.stage import TabularScheme

_BALLS: dict[str, Any] = {
    ball.__name__: ball
    for ball in (
        transport.Wasserstein,
        transport.Prokhorov,
        transport.BoundedLipschitz,
        transport.TotalVariation,
        divergences.KL,
        divergences.Burg,
        divergences.Hellinger,
        divergences.PearsonChiSquared,
        divergences.NeymanChiSquared,
    )
}


def save(solution: Solution, path: str | os.PathLike[str]) -> None:
    values, scheme = solution.values, solution.scheme
    arrays: dict[str, Array] = {
        "relative": np.array(values.relative),
        "levels": np.array(values.levels),
        "policy_bounds": offsets(np.array([len(mix.rows) for mix in values.mixes])),
        "policy_rows": np.concatenate([mix.rows for mix in values.mixes]),
        "policy_shares": np.concatenate([mix.shares for mix in values.mixes]),
        "radii": np.array(scheme.ambiguity.radii, dtype=np.float64),
        "radius": np.array(solution.radius, dtype=np.float64),
    }
    description: dict[str, Any] = {
        "model": signature.outline(solution.model),
        "ball": _describe_ball(solution.ball),
        "optimistic": solution.optimistic,
        "evaluated": scheme.policy is not None,
        "guarantee": solution.guarantee and asdict(solution.guarantee),
        "error_bound": values.error_bound,
        "sweeps": values.sweeps,
        "gain": values.gain,
    }
    if isinstance(scheme, GridScheme):
        nodes = scheme.nodes()
        description |= {"nodes": list(nodes), "laws": _pack_laws(scheme.laws, arrays)}
        arrays |= {f"nodes{k}": axis for k, axis in enumerate(nodes.values())}
        arrays["probes"] = signature.choose_probes(scheme)
        behaviour = signature.grid_behaviour(scheme, arrays["probes"])
    else:
        behaviour = signature.tabular_behaviour(solution.model)
    arrays |= {f"model_{name}": array for name, array in behaviour.items()}
    netcdf.write(path, json.loads(json.dumps(description, default=lambda x: np.asarray(x).tolist())), arrays)


def load(path: str | os.PathLike[str], model: Model, *, ball: Any = None, policy: Any = None) -> Solution:
    """A `Solution` that `Solution.save` wrote. The file holds no code, so the model is given again.

    Args:
        path: The file.
        model: The model that was solved. One that behaves differently is refused.
        ball: Needed only if the solution used a ball class of your own.
        policy: Needed only if the solution came from `evaluate` on a `Problem`.
    """
    check_model(model)
    description, arrays = netcdf.read(path)
    for name, found in json.loads(json.dumps(signature.outline(model), default=float)).items():
        if found != (saved := description["model"].get(name)):
            raise _other_model(path, f"{name}: {saved!r:.200} in the file, {found!r:.200} here")
    given = _rebuild_ball(description["ball"], arrays["radius"], ball)
    radii = tuple(radius if radius.ndim else float(radius) for radius in arrays["radii"])
    inner, norm = split_ambiguity(given)
    ambiguity = Ambiguity.of(inner, radii, norm, description["optimistic"])
    guarantee = description["guarantee"] and Guarantee(**description["guarantee"])
    resolved = Radii(
        given, ambiguity, arrays["radius"] if arrays["radius"].ndim else float(arrays["radius"]), guarantee
    )
    cuts = arrays["policy_bounds"][1:-1]
    mixes = list(map(Mix, np.split(arrays["policy_rows"], cuts), np.split(arrays["policy_shares"], cuts)))
    figures = description["error_bound"], description["sweeps"], description["gain"]
    values = Values(list(arrays["relative"]), arrays["levels"].tolist(), mixes, *figures)

    solution: Solution
    if isinstance(model, TabularMDP):
        behaviour = signature.tabular_behaviour(model)
        solution = TabularSolution(TabularScheme(model, ambiguity), values, resolved)
        if description["evaluated"]:
            solution = TabularSolution(
                TabularScheme(model, ambiguity, TablePolicy(solution, model)), values, resolved
            )
    else:
        if description["evaluated"] and policy is None:
            raise ModelError(
                f"{path} is the value of a fixed policy, which a file cannot hold. Pass it as policy=."
            )
        problem = freeze_problem(model)
        rule = read_grid_policy(policy, problem) if description["evaluated"] else None
        grid = {name: arrays[f"nodes{k}"] for k, name in enumerate(description["nodes"])}
        try:
            laws = _unpack_laws(description["laws"], arrays, problem.disturbances)
            scheme = GridScheme(problem, laws, ambiguity, grid, rule)
            behaviour = signature.grid_behaviour(scheme, arrays["probes"])
        except ModelError as error:
            raise _other_model(path, str(error).rstrip(".")) from error
        solution = GridSolution(scheme, values, resolved)
    for name, saved in arrays.items():
        if name.startswith("model_") and signature.differs(behaviour.get(name[6:]), saved):
            raise _other_model(
                path, f"the difference is in the {name[6:].replace('payoff', 'cost or reward')}"
            )
    return solution


def _other_model(path: Any, difference: str) -> ModelError:
    return ModelError(
        f"{path} was solved for a different model ({difference}). Pass that model, or solve this one."
    )


def _describe_ball(given: Any) -> dict[str, Any] | None:
    ball, norm = split_ambiguity(given)
    if ball is None:
        return None
    built_in = _BALLS.get(type(ball).__name__) is type(ball)
    settings = (
        {name: value for name, value in ball.settings().items() if value is not None} if built_in else None
    )
    return {
        "name": type(ball).__name__,
        "settings": settings,
        "own": None if built_in else _attributes(ball),
        "norm": None if ball is given else norm,
    }


def _attributes(ball: Ball) -> dict[str, str]:
    """The plain settings of a user's own ball."""
    own = {name: value for name, value in vars(ball).items() if name not in ("radius", "confidence", "bound")}
    return {
        name: repr(plain(value)) for name, value in own.items() if is_number(value) or isinstance(value, str)
    }


def _rebuild_ball(saved: dict[str, Any] | None, radius: Array, own: Any) -> Any:
    """A radius that was a function comes back as the numbers that it gave."""
    if saved is None:
        return None
    ball: Ball | None = split_ambiguity(own)[0]
    if saved["settings"] is not None:
        ball = _BALLS[saved["name"]](**saved["settings"])
    elif ball is None or type(ball).__name__ != saved["name"] or _attributes(ball) != saved["own"]:
        raise ModelError(
            f"The solution used your own ball, {saved['name']} with {saved['own']}. Pass that as ball=."
        )
    if ball.confidence is None:
        ball = ball.with_radius(None if saved["norm"] is not None and radius.ndim else radius)
    return ball if saved["norm"] is None else SRectangular(ball, saved["norm"])


def _pack_laws(laws: Laws, arrays: dict[str, Array]) -> dict[str, Any]:
    lengths, held = {}, [law.arrays() for law in laws.laws]
    for part in LAW_ARRAYS:
        pieces = [each.get(part) for each in held]
        lengths[part] = [None if piece is None else len(piece) for piece in pieces]
        if present := [piece for piece in pieces if piece is not None]:
            arrays[f"law_{part}"] = np.concatenate(present)
    if laws.series is not None:
        arrays["series_samples"], arrays["series_groups"] = laws.series
    return {"lengths": lengths, "splits": [asdict(split) for split in laws.splits]}


def _unpack_laws(description: dict[str, Any], arrays: dict[str, Array], spaces: Spaces) -> Laws:
    held: list[dict[str, Array]] = [{} for _ in description["lengths"]["points"]]
    for part, lengths in description["lengths"].items():
        starts = offsets(np.array([length or 0 for length in lengths]))
        for each, start, length in zip(held, starts, lengths, strict=False):
            if length:
                each[part] = arrays[f"law_{part}"][start:][:length]
    splits = tuple(
        Split(**split | {k: np.array(v, dtype=np.float64) for k, v in split.items() if isinstance(v, list)})
        for split in description["splits"]
    )
    series = (arrays["series_samples"], arrays["series_groups"]) if "series_samples" in arrays else None
    return Laws(tuple(Law.from_arrays(each, spaces) for each in held), splits, series)
