"""Solving a problem on one given discretisation."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats
from robust_control.bellman.criteria import RELATIVE_TOLERANCE, solve_values
from robust_control.bellman.stage import Future, Start
from robust_control.bellman.sweep import Sweeper
from robust_control.errors import ConvergenceError, ModelError
from robust_control.grid.choices import Choices
from robust_control.grid.curvature import bends
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.scheme import FiniteScheme, Offers, RecurringScheme
from robust_control.grid.values import GridValues
from robust_control.models.problem import Problem
from robust_control.models.spaces import recode
from robust_control.runtime.progress import Progress
from robust_control.runtime.workers import Workers

_WORTH_COARSENING = 2000  # states
_ROUGHLY = 1e-3
_MOST_CORRECTIONS = 6


class Earlier(NamedTuple):
    """A solution with the same states, from which an iteration can start."""

    problem: Problem
    values: GridValues


class SolvedNodes(NamedTuple):
    values: GridValues
    error_bound: float
    sweeps: int


@dataclass(frozen=True)
class Iteration:
    workers: Workers
    progress: Progress
    tol: float | None = None
    prune: bool = True
    relative: float = RELATIVE_TOLERANCE

    def solve(
        self, look: GridLookAhead, earlier: Earlier | None = None, close_enough: float = np.inf
    ) -> SolvedNodes:
        """With no horizon, bends and decisions between nodes are held fixed in a solve, and then renewed.

        That ends when the objective moves by no more than `close_enough`.
        """
        offers, problem = Offers(look, self.workers), look.problem
        if problem.horizon is not None:
            return self._run(FiniteScheme(offers), None)
        stages, earlier = problem.criterion.stages, earlier or self._rough_solution(look)
        held = [np.empty((0, 0))] * stages
        if earlier is not None and look.plan.curved:
            held = [
                bends(look.grid, _interpolated(earlier, look, t), look.plan.curved) for t in range(stages)
            ]
        first = self if not look.plan.corrected else replace(self, tol=None, relative=_ROUGHLY)
        solved = first._run(RecurringScheme(offers, held, None), earlier)
        for _ in range(_MOST_CORRECTIONS if look.plan.corrected else 0):
            values = solved.values
            values = replace(
                values, bends=[bends(look.grid, each, look.plan.curved) for each in values.relative]
            )
            scheme = RecurringScheme(offers, values.bends, self._polished(look, values))
            before, solved = solved, self._run(scheme, Earlier(problem, values))
            solved = solved._replace(sweeps=solved.sweeps + before.sweeps)
            if abs(solved.values.objective(problem) - before.values.objective(problem)) <= close_enough:
                break
        return solved

    def _polished(self, look: GridLookAhead, values: GridValues) -> list[Floats] | None:
        if (polishing := look.plan.polishing) is None:
            return None
        return [
            look.polish(
                Choices.single(look.grid.points, actions), t, values.future(t), polishing, self.workers
            )[0]
            for t, actions in enumerate(values.decisions)
        ]

    def _run(self, scheme: FiniteScheme | RecurringScheme, earlier: Earlier | None) -> SolvedNodes:
        start = None if earlier is None else _transfer(earlier, scheme)
        found = solve_values(Sweeper(scheme, self.progress, start, self.prune), self.tol, self.relative)
        return SolvedNodes(scheme.values_of(found), found.error_bound, found.sweeps)

    def _rough_solution(self, look: GridLookAhead) -> Earlier | None:
        """On every fourth state node. It saves the first, dearest sweeps of an infinite horizon."""
        problem, nodes = look.problem, look.plan.states
        names = [
            name for name, space in problem.states.items() if space.continuous and len(nodes[name]) >= 20
        ]
        if not names or look.grid.count < _WORTH_COARSENING:
            return None
        fewer = {name: nodes[name][[*range(0, len(nodes[name]) - 1, 4), -1]] for name in names}
        try:
            coarse = look.on(replace(look.plan, states={**nodes, **fewer}, curved=(), polishing=None))
            rough = Iteration(self.workers, Progress(False), relative=_ROUGHLY)
            return Earlier(problem, rough.solve(coarse).values)
        except (ModelError, ConvergenceError):  # the real grid has the last word
            return None


def _interpolated(earlier: Earlier, look: GridLookAhead, t: int) -> Floats:
    own, values = earlier
    states, t = recode(look.grid.points, look.problem.states, own.states, "start"), t % len(values.decisions)
    return values.grid.interpolate(Future(values.relative[t], values.bends[t]), states)


def _transfer(earlier: Earlier, scheme: FiniteScheme | RecurringScheme) -> Start:
    """Interpolated values, and the action of the nearest node. Bounds from another solve would not hold."""
    look, (own, values), rows = scheme.look, earlier, None
    if look.policy is None and list(own.actions) == list(look.problem.actions):
        nearest = values.grid.nearest(recode(look.grid.points, look.problem.states, own.states, "start"))
        rows = scheme.stage(scheme.criterion.stages - 1).choices.nearest_rows(values.decisions[-1][nearest])
    return _interpolated(earlier, look, 0), rows
