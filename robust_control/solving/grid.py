"""Solving a `Problem` on a grid."""

from typing import Any

from robust_control.data.laws import read_laws
from robust_control.functions.model import FrozenModel
from robust_control.grid.discretisation import discretise, with_knots
from robust_control.grid.iteration import Earlier, solve_nodes
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.nodes import read_grid
from robust_control.models.problem import Problem
from robust_control.policies import read_grid_policy
from robust_control.radii import grid_radii
from robust_control.runtime.progress import Progress
from robust_control.runtime.workers import Workers
from robust_control.solution import GridSolution
from robust_control.solving.request import Request, other_start


def solve_grid(problem: Problem, request: Request) -> GridSolution:
    workers, model = Workers(request.threads), FrozenModel(problem)
    problem = model.problem
    laws = read_laws(request.data, problem)
    radii = grid_radii(request.ball, problem, laws, request.optimistic)
    policy = None if request.policy is None else read_grid_policy(request.policy, problem, request.threads)
    grid = _inherited(request.policy, problem) if request.grid is None else request.grid
    plan = discretise(
        model, with_knots(problem, read_grid(problem, grid), laws), {} if policy else problem.actions
    )
    look = GridLookAhead(model, laws, radii.ambiguity, plan, policy)
    with workers, Progress(request.progress, problem.horizon) as bar:
        solved = solve_nodes(look, workers, bar, _earlier(request.start, problem), request.tol, request.prune)
    return GridSolution(look, solved.values, radii, solved.error_bound, solved.sweeps)


def _inherited(policy: Any, problem: Problem) -> dict[str, Any] | None:
    """The nodes of a solution that is being evaluated, for the variables with the same space."""
    if not isinstance(policy, GridSolution):
        return None
    own, wanted = ({**each.states, **each.disturbances} for each in (policy.model, problem))
    return {
        name: nodes for name, nodes in policy.grid.items() if name in own and own[name] == wanted.get(name)
    }


def _earlier(start: Any, problem: Problem) -> Earlier | None:
    if start is None:
        return None
    if not (isinstance(start, GridSolution) and set(start.model.states) == set(problem.states)):
        raise other_start()
    return Earlier(start.model, start.values)
