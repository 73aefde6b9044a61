"""A problem whose functions are fixed as they stand, and ready to be called."""

from dataclasses import replace
from typing import Any

from robust_control.functions.evaluator import Evaluators
from robust_control.functions.motion import Motion, read_motion
from robust_control.functions.results import Results
from robust_control.functions.snapshot import Snapshot
from robust_control.functions.user_function import UserFunction
from robust_control.models.problem import Function, Problem
from robust_control.models.spaces import Spaces

_WHOLE_ROLES = ("dynamics", "cost", "reward", "terminal", "feasible")  # the rest are ends of actions


def freeze_problem(problem: Problem) -> Problem:
    """The problem as it stands now."""
    snapshot = Snapshot()
    changes = {role: snapshot.of(getattr(problem, role)) for role in _WHOLE_ROLES}
    actions = {
        name: replace(space, low=snapshot.of(space.low), high=snapshot.of(space.high))
        if space.varies
        else space
        for name, space in problem.actions.items()
    }
    parameters = {name: snapshot.of(value) for name, value in problem.parameters.items()}
    return problem.replace(actions=actions, parameters=parameters, **changes)


def prepare(
    problem: Problem,
    role: str,
    function: Function,
    sources: tuple[Spaces, ...],
    returns: Spaces | None = None,
) -> Evaluators:
    names = problem.arguments(function, [name for spaces in sources for name in spaces], role)
    return Evaluators(UserFunction(role, function, names, sources, problem.parameters, Results(returns)))


class FrozenModel:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem = freeze_problem(problem)
        self.by_role = {
            role: prepare(problem, role, function, sources, problem.states if role == "dynamics" else None)
            for role, (function, sources) in problem.functions().items()
        }
        self.ends = {role: each for role, each in self.by_role.items() if role not in _WHOLE_ROLES}
        self.dynamics = self.by_role["dynamics"]
        self.payoff = self.by_role["cost" if problem.reward is None else "reward"]
        self.terminal = self.by_role.get("terminal")
        self.feasible = self.by_role.get("feasible")
        self._motions: dict[int, Motion] = {}

    def motion(self, t: int) -> Motion:
        """`dynamics` must have been called at that stage."""
        if (t := t if self.dynamics.timed else 0) not in self._motions:
            self._motions[t] = read_motion(self.problem, self.dynamics.program(t) and self.dynamics.trace(t))
        return self._motions[t]

    def require_unchanged(self) -> None:
        for evaluators in self.by_role.values():
            evaluators.require_unchanged()

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenModel, (self.problem,)
