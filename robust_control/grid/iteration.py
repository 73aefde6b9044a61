"""Solving a problem on one given discretisation."""

from dataclasses import replace
from typing import NamedTuple

from robust_control.bellman.criteria import RELATIVE_TOLERANCE, solve_values
from robust_control.bellman.stage import Future, Start
from robust_control.bellman.sweep import Sweeper
from robust_control.errors import ConvergenceError, ModelError
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.scheme import GridScheme
from robust_control.grid.values import GridValues
from robust_control.models.problem import Problem
from robust_control.models.spaces import recode
from robust_control.runtime.progress import Progress
from robust_control.runtime.workers import Workers

_WORTH_COARSENING = 2000  # states
_ROUGHLY = 1e-3


class Earlier(NamedTuple):
    """A solution with the same states, from which an iteration can start."""

    problem: Problem
    values: GridValues


class SolvedNodes(NamedTuple):
    values: GridValues
    error_bound: float
    sweeps: int


def solve_nodes(
    look: GridLookAhead,
    workers: Workers,
    progress: Progress,
    earlier: Earlier | None = None,
    tol: float | None = None,
    prune: bool = True,
    relative: float = RELATIVE_TOLERANCE,
) -> SolvedNodes:
    scheme, problem = GridScheme(look, workers), look.problem
    earlier = earlier or _rough_solution(look, workers)
    start = None if earlier is None else _transfer(earlier, scheme)
    found = solve_values(Sweeper(scheme, progress, start, prune), tol, relative)
    decisions = scheme.decisions_of(found.mixes)
    values = GridValues(
        look.grid, found.relative, found.levels, decisions, problem.criterion.discount, found.gain
    )
    return SolvedNodes(values, found.error_bound, found.sweeps)


def _rough_solution(look: GridLookAhead, workers: Workers) -> Earlier | None:
    """On every fourth state node. It saves the first, dearest sweeps of an infinite horizon."""
    problem, nodes = look.problem, look.plan.states
    names = [name for name, space in problem.states.items() if space.continuous and len(nodes[name]) >= 20]
    if problem.horizon is not None or not names or look.grid.count < _WORTH_COARSENING:
        return None
    fewer = {name: nodes[name][[*range(0, len(nodes[name]) - 1, 4), -1]] for name in names}
    try:
        coarse = look.on(replace(look.plan, states={**nodes, **fewer}))
        return Earlier(problem, solve_nodes(coarse, workers, Progress(False), relative=_ROUGHLY).values)
    except (ModelError, ConvergenceError):  # the real grid has the last word
        return None


def _transfer(earlier: Earlier, scheme: GridScheme) -> Start:
    """Interpolated values, and the action of the nearest node. Bounds from another solve would not hold."""
    problem, (own, values), last = scheme.look.problem, earlier, scheme.criterion.stages - 1
    states = recode(scheme.look.grid.points, problem.states, own.states, "start")
    rows = None
    if scheme.look.policy is None and list(own.actions) == list(problem.actions):
        rows = scheme.stage(last).choices.nearest_rows(values.decisions[-1][values.grid.nearest(states)])
    return values.grid.interpolate(Future(values.relative[0]), states), rows
