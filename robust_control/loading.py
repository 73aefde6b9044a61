"""`load`."""

import os
from typing import Any

from robust_control.cuts.rounds import Round
from robust_control.errors import ModelError, suggest
from robust_control.functions.model import FrozenModel
from robust_control.grid.iteration import SolvedNodes
from robust_control.policies import TablePolicy, read_grid_policy
from robust_control.solution import CutSolution, GridSolution, Solution, TabularSolution
from robust_control.solving import Model, check_model
from robust_control.storage import (
    ball_file,
    cuts_file,
    grid_file,
    netcdf,
    parameter_file,
    signature,
    tabular_file,
)
from robust_control.tabular.mdp import TabularMDP

PARAMETERS = ("given", "saved")


def load(
    path: str | os.PathLike[str],
    model: Model,
    *,
    parameters: str = "given",
    ball: Any = None,
    policy: Any = None,
) -> Solution:
    """A `Solution` that `Solution.save` wrote. The file holds no code, so the model is given again.

    Args:
        path: The file.
        model: The model that was solved. One that behaves differently is refused.
        parameters: `"saved"` replaces a `Problem`'s parameters with the file's, so that `model` may hold
            placeholders. The solution's `model` then has the saved ones.
        ball: Needed only if the solution used a set class of your own.
        policy: Needed only if the solution came from `evaluate` on a `Problem`. Another is refused.
    """
    check_model(model)
    if not (isinstance(parameters, str) and parameters in PARAMETERS):
        raise ModelError(f"parameters={parameters!r:.60} is not known. {suggest(parameters, PARAMETERS)}")
    contents = netcdf.read(path)
    description = contents.description
    if parameters == "saved":
        if isinstance(model, TabularMDP):
            raise ModelError("A TabularMDP has no parameters. Leave parameters= out.")
        model = parameter_file.with_saved(path, contents, model)

    if isinstance(model, TabularMDP):
        model, values = tabular_file.solved_model(path, contents, model), tabular_file.unpack(contents)
        solution = TabularSolution(model, values, ball_file.unpack(contents, ball), description["evaluated"])
        if policy is not None and solution.evaluated and not TablePolicy(policy, model).plays(values.mixes):
            raise signature.other_policy(path)
        return solution

    signature.require_outline(path, signature.problem_outline(model), description["model"])
    radii, frozen = ball_file.unpack(contents, ball), FrozenModel(model)
    if description.get("method") == "cuts":
        rounds = [
            Round(int(passes), int(programs), *rest)
            for passes, programs, *rest in contents.arrays["rounds"].tolist()
        ]
        return CutSolution(*cuts_file.unpack(path, contents, frozen, radii.ambiguity), radii, rounds)
    if description["evaluated"] and policy is None:
        raise ModelError(
            f"{path} is the value of a fixed policy, which a file cannot hold. Pass it as policy=."
        )
    rule = read_grid_policy(policy, frozen.problem) if description["evaluated"] else None
    look_ahead, grid_values = grid_file.unpack(path, contents, frozen, radii.ambiguity, rule)
    solved = SolvedNodes(grid_values, description["error_bound"], description["sweeps"])
    return GridSolution(
        look_ahead, solved, radii, description.get("refined", False), description.get("approximation_error")
    )
