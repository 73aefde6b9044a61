"""A stage as a short chain of steps: decide, nature, respond."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from robust_control.functions.evaluator import Evaluators
from robust_control.functions.leniency import lenient_program
from robust_control.functions.motion import Motion, read_motion
from robust_control.functions.passing import passed_on
from robust_control.functions.program import Program
from robust_control.functions.results import Component, Conditions, Results, all_hold, side_by_side, total
from robust_control.functions.user_function import Recipe, UserFunction
from robust_control.functions.violation import violation_program
from robust_control.models.formulas import Moment, end_role
from robust_control.models.problem import Problem
from robust_control.models.spaces import Spaces
from robust_control.models.vectors import NO_ACTION, NO_DISTURBANCE, columns_of, variables


@dataclass(frozen=True, eq=False)
class Step:
    """From `inputs`, something is decided, or a disturbance is drawn, or both in that order.

    `dynamics` gives the `outputs`: the next step's inputs or, after the `last` step, the next state.
    """

    problem: Problem
    noun: str  # for what is decided
    inputs: Spaces
    decisions: Spaces
    disturbances: Spaces
    outputs: Spaces
    last: bool
    dynamics: Evaluators
    payoff: Evaluators
    feasible: Evaluators | None
    ends: Mapping[str, Evaluators]  # by `end_role` of each column
    _motions: dict[int, Motion] = field(default_factory=dict)
    _violations: dict[int, Program | None] = field(default_factory=dict)
    _lenient: dict[int, Program | None] = field(default_factory=dict)

    def lenient_condition(self, t: int) -> Program | None:
        """`feasible`, allowing for rounding, if it can be traced."""
        assert self.feasible is not None
        if (t := t if self.feasible.timed else 0) not in self._lenient:
            trace = (function := self.feasible.function).trace(t)
            self._lenient[t] = trace and lenient_program(trace, function.sources)
        return self._lenient[t]

    def violation(self, t: int) -> Program | None:
        """By how much `feasible` fails, if its formula shows that. It must have been called at that stage."""
        if self.feasible is None:
            return None
        if (t := t if self.feasible.timed else 0) not in self._violations:
            trace = self.feasible.program(t) and self.feasible.trace(t)
            self._violations[t] = violation_program(trace) if trace else None
        return self._violations[t]

    @property
    def by_role(self) -> dict[str, Evaluators]:
        functions = [self.dynamics, self.payoff, *([self.feasible] if self.feasible else [])]
        return {each.function.role: each for each in functions} | dict(self.ends)

    def motion(self, t: int) -> Motion:
        """`dynamics` must have been called at that stage."""
        if (t := t if self.dynamics.timed else 0) not in self._motions:
            trace = self.dynamics.program(t) and self.dynamics.trace(t) if self.last else None
            self._motions[t] = read_motion(self.outputs, len(self.disturbances), trace)
        return self._motions[t]


class Steps(NamedTuple):
    """`whole` fuses the actions with nature's move.

    Where little passes between them, they also come apart.
    """

    whole: Step
    respond: Step | None
    decide: Step | None = None
    nature: Step | None = None


def prepare(
    problem: Problem,
    role: str,
    outputs: Mapping[str, Results],
    sources: tuple[Spaces, ...],
    combine: Callable[[list[Any]], list[Any]] = side_by_side,
) -> Evaluators:
    recipe = Recipe(problem.formulas.by_key, outputs, combine)
    return Evaluators(UserFunction(role, recipe, sources, problem.parameters))


def make_step(
    problem: Problem, first: Moment, last: Moment, inputs: Spaces, outputs: Spaces | None = None
) -> Step:
    """The step that spans these moments. Without `outputs`, it leads to the next state."""
    flat, formulas = problem.flat, problem.formulas
    decisions = (
        flat.recourse if first == Moment.RECOURSE else flat.actions if first == Moment.STATE else NO_ACTION
    )
    disturbances = flat.disturbances if first <= Moment.DISTURBANCE <= last else NO_DISTURBANCE
    sources = inputs, decisions, disturbances

    def own(keys: Iterable[str]) -> list[str]:
        return [key for key in keys if first <= formulas.moment(key) <= last]

    if outputs is None:
        moves = {
            key: Results(flat.states if name is None else columns_of(flat.states, name))
            for name, key in formulas.dynamics.items()
        }
    else:
        moves = {name: Results(columns_of(outputs, name)) for name in variables(outputs)}
    terms = {key: Results() for key in own(formulas.terms.values())}
    conditions = {key: Conditions() for key in own(formulas.conditions.values())}
    ends = {}
    for name, place in variables(decisions).items():
        for k, column in enumerate(columns := columns_of(decisions, name)):
            for side in ("low", "high"):
                if (key := end_role(name, side)) in formulas.by_key:
                    results = Results() if isinstance(place, int) else Component(k, len(columns))
                    ends[end_role(column, side)] = prepare(problem, key, {key: results}, sources[:2])
    return Step(
        problem,
        "recourse" if first == Moment.RECOURSE else "action",
        inputs,
        decisions,
        disturbances,
        outputs or flat.states,
        outputs is None,
        prepare(problem, "dynamics" if outputs is None else " or ".join(moves), moves, sources),
        prepare(problem, formulas.payoff, terms, sources, total),
        prepare(problem, "feasible", conditions, sources[:2], all_hold) if conditions else None,
        ends,
    )


def _after(problem: Problem, moment: Moment) -> list[str]:
    """The terms that are not known by then."""
    formulas = problem.formulas
    return [key for key in formulas.terms.values() if formulas.moment(key) > moment]


def fused_steps(problem: Problem, *, narrow: bool) -> Steps:
    """Unless it is `narrow`, the recourse sees every variable, as a rule of the user's may want to."""
    flat, formulas = problem.flat, problem.formulas
    if not problem.recourse:
        return Steps(make_step(problem, Moment.STATE, Moment.RECOURSE, flat.states), None)
    ends = [end_role(name, side) for name in problem.recourse for side in ("low", "high")]
    conditions = [key for key in formulas.conditions.values() if formulas.moment(key) == Moment.RECOURSE]
    later = [*formulas.dynamics.values(), *_after(problem, Moment.DISTURBANCE), *conditions, *ends]
    seen = passed_on(problem, later, Moment.DISTURBANCE) if narrow else everything_seen(problem)
    return Steps(
        make_step(problem, Moment.STATE, Moment.DISTURBANCE, flat.states, seen),
        make_step(problem, Moment.RECOURSE, Moment.RECOURSE, seen),
    )


def everything_seen(problem: Problem) -> Spaces:
    flat = problem.flat
    return {
        **flat.states,
        **(flat.actions if problem.actions else {}),
        **(flat.disturbances if problem.disturbances else {}),
    }


def parted_steps(problem: Problem, fused: Steps, conditioning: Iterable[str]) -> Steps:
    """With the actions apart from nature, if that is narrower. The laws depend on `conditioning` states."""
    formulas, flat, respond = problem.formulas, problem.flat, fused.respond
    in_parts = (
        problem.derived or problem.recourse or None not in formulas.dynamics or None not in formulas.terms
    )
    if not (in_parts and problem.disturbances):
        return fused
    moves = variables(respond.inputs) if respond else formulas.dynamics.values()
    terms = [key for key in _after(problem, Moment.ACTION) if formulas.moment(key) == Moment.DISTURBANCE]
    passed = passed_on(problem, [*conditioning, *moves, *terms], Moment.ACTION)
    if len(passed) >= len(flat.states) + (len(flat.actions) if problem.actions else 0):
        return fused
    return fused._replace(
        decide=make_step(problem, Moment.STATE, Moment.ACTION, flat.states, passed),
        nature=make_step(
            problem, Moment.DISTURBANCE, Moment.DISTURBANCE, passed, respond.inputs if respond else None
        ),
    )
