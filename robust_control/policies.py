"""Every form in which a user may give a policy, in the one form that stages take."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Floats
from robust_control.bellman.stage import Mix
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.evaluator import Evaluators
from robust_control.functions.results import Results
from robust_control.functions.snapshot import Snapshot
from robust_control.functions.steps import everything_seen
from robust_control.functions.user_function import Recipe, UserFunction
from robust_control.grid.look_ahead import GridPolicy
from robust_control.grid.region import NEAR, ON_EDGE
from robust_control.inputs.containers import PerStage
from robust_control.inputs.numbers import finite_floats, label_array, whole_number
from robust_control.inputs.signatures import signature_of
from robust_control.models.formulas import Formula
from robust_control.models.problem import Problem
from robust_control.models.spaces import Spaces, decode_columns, recode
from robust_control.models.vectors import variables
from robust_control.runtime.pickling import Portable
from robust_control.solution import Choice, Solution, TabularSolution
from robust_control.solution.problem import ProblemSolution
from robust_control.tabular.mdp import TabularMDP, as_labels

_POLICY = "the policy"


class Rolling:
    """A policy for `simulate` that plans again at regular steps, from what has been seen by then.

    Args:
        plan: A function of `(step, seen)` that returns a policy whose `t=0` is that step. `step` counts from
            0 at the start of the simulation. `seen` has the run's disturbances before that step, one row
            each: an array for one variable, and a DataFrame for several. For a tabular model it has the next
            states. Each run plans for itself, except that all share the plan of step 0.
        every: The number of steps for which a plan is followed.
    """

    def __init__(self, plan: Callable[[int, Any], Any], every: int = 7) -> None:
        try:
            signature_of(plan).bind(0, None)
        except (TypeError, ValueError):
            raise ModelError(
                f"Rolling takes a function plan(step, seen) that returns a policy, not {plan!r:.60}."
            ) from None
        self.plan, self.every = plan, whole_number(every, "every", least=1)

    def __repr__(self) -> str:
        return f"Rolling({getattr(self.plan, '__name__', 'plan')}, every={self.every})"


class Span(NamedTuple):
    """The part of a simulation that a plan serves."""

    start: int  # the model's stage, before it wraps, that is the plan's t=0
    steps: int


def underlying(policy: Any) -> Any:
    """`solution.policy`, or a choice of radius, means its solution."""
    if isinstance(policy, Choice):
        return policy.solution
    return (
        policy.__self__ if isinstance(policy, MethodType) and policy.__func__ is Solution.policy else policy
    )


def _wrong_kind() -> ModelError:
    return ModelError(
        "The policy solves another kind of model. Use one from a model with the same states and actions."
    )


def _refuse_rolling(policy: Any) -> None:
    if isinstance(policy, Rolling):
        raise ModelError(
            "A Rolling policy depends on the history, so only simulate can run it, and as a whole policy. "
            "Its plan must return an ordinary one: a solution, a function, or a pair of them."
        )


def check_span(policy: Any, span: Span) -> None:
    """A plan must last until the next one."""
    for each in map(underlying, policy if isinstance(policy, tuple) else [policy]):
        if isinstance(each, Solution) and (each.criterion.horizon or span.steps) < span.steps:
            raise ModelError(
                f"The plan covers only {each.criterion.horizon} stages, but is followed for {span.steps}. "
                "Lengthen its horizon, or lower every=."
            )


def check_stages(policy: Any, model: Problem | TabularMDP) -> None:
    """A solution must have an action for every stage of the model whose value is wanted."""
    for each in policy if isinstance(policy, tuple) and isinstance(model, Problem) else ():
        check_stages(each, model)
    if not isinstance(policy := underlying(policy), Solution):
        return
    own, other = policy.criterion, model.criterion
    if own.horizon is not None and (other.horizon or np.inf) > own.horizon:
        raise ModelError(
            f"The policy covers only {own.horizon} stages. Give the model horizon={own.horizon} or less."
        )
    if own.period is not None and other.horizon is None and other.stages % own.period:
        raise ModelError(f"The policy repeats every {own.period} stages. Give the model period={own.period}.")


class _SolvedRules:
    """A solution acts by its own model and data; variables are matched by name."""

    def __init__(
        self, solution: ProblemSolution, problem: Problem, kind: str, threads: int | None, start: int
    ) -> None:
        """`kind` is that of the decisions wanted: "actions" or "recourse". Its t=0 is the stage `start`."""
        own, other = solution.model, problem
        seen = set(own.flat.states) | (set(everything_seen(own)) if kind == "recourse" else set())
        if (
            seen - set(everything_seen(other))
            or set(own.flat.states) - set(other.flat.states)
            or set(getattr(own.flat, kind)) != set(getattr(other.flat, kind))
        ):
            advice = " For another recourse, pass a pair (solution, rule)." if kind == "recourse" else ""
            raise ModelError(
                f"The policy maps {list(own.states)} to {kind} {list(getattr(own, kind))}, but the model has "
                f"states {list(other.states)} and {kind} {list(getattr(other, kind))}. Use the same "
                f"names.{advice}"
            )
        self.solution, self.problem, self._threads = solution, problem, threads
        self.timed, self._start = solution.criterion.timed, start

    def _stage(self, t: int) -> int:
        return self.solution.criterion.stage_of(t - self._start)

    def _own(self, codes: Floats, columns: Spaces, wanted: Spaces) -> Floats:
        if list(columns.items()) == list(wanted.items()):
            return codes
        values, remedy = (
            decode_columns(columns, codes),
            "Solve the policy on a space that covers the model's.",
        )
        found = [
            np.zeros(len(codes))
            if k not in values
            else s.to_codes(values[k], k)
            if s.varies
            else s.encode(values[k], f"The state {k!r}", remedy)
            for k, s in wanted.items()
        ]
        return np.stack(found, axis=1)

    def actions(self, states: Floats, t: int) -> Floats:
        own, other = self.solution.model.flat, self.problem.flat
        states = self._own(states, other.states, own.states)
        codes = self.solution.actions(states, self._stage(t), self._threads)
        return recode(codes, own.actions, other.actions, "The policy's action")

    def recourse(self, seen: Floats, t: int) -> Floats:
        own, columns = self.solution.model.flat, everything_seen(self.problem)
        states, actions, points = (self._own(seen, columns, wanted) for wanted in own[:3])
        codes = self.solution.responses(states, actions, points, self._stage(t), self._threads)
        return recode(codes, own.recourse, self.problem.flat.recourse, "The policy's recourse")


def _user_function(formula: Formula, problem: Problem, seen: Spaces, decisions: Spaces) -> UserFunction:
    recipe = Recipe({**problem.formulas.by_key, _POLICY: formula}, {_POLICY: Results(decisions)})
    return UserFunction("policy", recipe, (seen,), problem.parameters)


class _FunctionRule:
    """A function of the user's that gives some `decisions` from what is `seen`."""

    def __init__(self, function: Any, problem: Problem, seen: Spaces, decisions: Spaces) -> None:
        self._arguments = (function := Snapshot().of(function)), problem, dict(seen), dict(decisions)
        formula = problem.formulas.read("policy", function, variables(seen))
        self.evaluators = Evaluators(_user_function(formula, problem, seen, decisions))
        self._criterion = problem.criterion

    def __call__(self, seen: Floats, t: int) -> Floats:
        return self.evaluators.evaluate(self._criterion.stage_of(t), Calls.of_states(seen)).T

    def __reduce__(self) -> tuple[Any, ...]:
        return _FunctionRule, tuple(map(Portable, self._arguments))


class _PlannedRule:
    """The same for a plan. Its own t=0 is the stage `start`, while derived quantities keep the model's `t`.

    It serves a few steps of one run, so it is called point by point.
    """

    def __init__(self, function: Any, problem: Problem, seen: Spaces, decisions: Spaces, start: int) -> None:
        self._function, self._start = Snapshot().of(function), start
        self._setting, self._timed = (problem, seen, decisions), _takes_t(function)
        formula = problem.formulas.read("policy", self._after(0), variables(seen))
        self._formula = formula._replace(takes=tuple(name for name in formula.takes if name != "t"))

    def _after(self, steps: int) -> Any:
        return partial(self._function, t=steps) if self._timed else self._function

    def __call__(self, seen: Floats, t: int) -> Floats:
        function = _user_function(
            self._formula._replace(function=self._after(t - self._start)), *self._setting
        )
        stage, calls = self._setting[0].criterion.stage_of(t), Calls.of_states(seen)
        if not np.isfinite(decisions := function.answers(stage, calls).T).all():
            function.reject(stage, calls, int(np.isfinite(decisions).all(axis=1).argmin()))
        return decisions


def _takes_t(function: Any) -> bool:
    try:
        signature_of(function).bind_partial(t=0)
    except (TypeError, ValueError):
        return False
    return True


def _no_action(states: Floats, t: int) -> Floats:
    return np.zeros((len(states), 1))


def read_grid_policy(
    policy: Any, problem: Problem, threads: int | None = None, span: Span | None = None
) -> GridPolicy:
    """A solution, a function for the first kind of decision, or a pair for the actions and the recourse."""
    flat, both = problem.flat, bool(problem.actions and problem.recourse)
    if both and isinstance(policy, tuple) and len(policy) == 2:
        given = list(map(underlying, policy))
    else:
        policy = underlying(policy)
        given = [policy, policy if isinstance(policy, Solution) or not problem.actions else None]
    rules: list[Any] = [_no_action, None]
    functions, timed, leeway, efforts = [], False, ON_EDGE, [0.0, 0.0]
    for k, (each, wanted) in enumerate(zip(given, (problem.actions, problem.recourse), strict=True)):
        if not wanted or (each is None and k == 1 and both):
            continue
        _refuse_rolling(each)
        spaces = (everything_seen(problem), flat.recourse) if k else (flat.states, flat.actions)
        if isinstance(each, ProblemSolution):
            solved = _SolvedRules(
                each, problem, "recourse" if k else "actions", threads, span.start if span else 0
            )
            rules[k], timed, leeway = solved.recourse if k else solved.actions, timed or solved.timed, NEAR
            efforts[k] = each.query_effort
        elif isinstance(each, Solution):
            raise _wrong_kind()
        elif not callable(each):
            raise ModelError(
                "A Problem's policy must be a solution or a function such as `lambda "
                f"{next(iter(problem.states))}: ...`, not a {type(each).__name__}. Give several as a dict."
            )
        elif span is not None:
            rules[k], timed = _PlannedRule(each, problem, *spaces, span.start), True
        else:
            rule = rules[k] = _FunctionRule(each, problem, *spaces)
            functions.append(rule.evaluators)
    timed = timed or any(each.timed for each in functions)
    return GridPolicy(rules[0], rules[1], timed, functions, leeway, (efforts[0], efforts[1]))


class TablePolicy:
    """A tabular policy: one mix, or one for each stage."""

    def __init__(self, policy: Any, mdp: TabularMDP, span: Span | None = None) -> None:
        self._mdp, self._span, policy = mdp, span, underlying(policy)
        self._start, self._stages = span or (0, mdp.horizon)
        _refuse_rolling(policy)
        if isinstance(policy, TabularSolution):
            self._mixes = [self._relabel(mix, policy.model) for mix in policy.values.mixes]
            self.timed = policy.criterion.timed
        elif isinstance(policy, Solution):
            raise _wrong_kind()
        else:
            policy = mdp.labels.aligned_by_stage(policy, "The policy", self._stages)
            stages = self._by_stage(policy)
            self._mixes, self.timed = [self._read(rule) for rule in stages or [policy]], bool(stages)

    def mix(self, t: int) -> Mix:
        own = t - self._start if self.timed else 0
        if own >= len(self._mixes):
            raise ModelError(f"The policy covers only {len(self._mixes)} stages, and stage {own} is needed.")
        mix = self._mixes[own]
        if not (allowed := self._mdp.layer(t).available.ravel()[mix.rows]).all():
            where = self._mdp.labels.pair(mix.rows[allowed.argmin()])
            raise ModelError(
                f"The policy plays {where}, which is not available. Choose another action there."
            )
        return mix

    def plays(self, mixes: Sequence[Mix]) -> bool:
        """Whether it is the policy with this mix at each stage."""
        return all(
            np.array_equal(own.rows, mix.rows) and np.allclose(own.shares, mix.shares, rtol=0, atol=1e-12)
            for own, mix in zip(map(self.mix, range(len(mixes))), mixes, strict=True)
        )

    def _relabel(self, mix: Mix, own: TabularMDP) -> Mix:
        mdp = self._mdp
        if own.labels == mdp.labels:
            return mix
        places = np.full(own.shape[0], -1)
        places[own.state_indices(mdp.state_array, "A state that the policy needs")] = np.arange(mdp.shape[0])
        states, slots = np.divmod(mix.rows, own.shape[1])
        kept = places[states] >= 0
        rows = places[states[kept]] * mdp.shape[1] + mdp.action_indices(
            own.action_array[slots[kept]], "The policy's action"
        )
        return Mix(np.sort(rows), mix.shares[kept][np.argsort(rows)])

    def _by_stage(self, policy: Any) -> list[Any]:
        """The rule of each stage, or nothing if one rule serves them all."""
        mdp = self._mdp
        if callable(policy):
            if "t" not in signature_of(policy).parameters:
                return []
            if self._stages is None:
                raise ModelError("The policy takes t, but the model has no stages. Give it horizon=.")
            return [lambda state, t=t: policy(state, t=t) for t in range(self._stages)]
        if not isinstance(policy, PerStage | Mapping):
            shape = as_labels(policy, mdp.labels.actions, "policy").shape
            if shape != mdp.shape and shape[:2] == (self._stages, mdp.shape[0]):
                return list(policy)
        if isinstance(policy, PerStage) and self._span is None and len(policy) != mdp.horizon:
            raise ModelError(
                f"The policy has {len(policy)} stages, but horizon={mdp.horizon}. Make them equal."
            )
        return list(policy) if isinstance(policy, PerStage) else []

    def _read(self, rule: Any) -> Mix:
        mdp, states = self._mdp, self._mdp.labels.states
        rule = mdp.labels.aligned(rule, "The policy")
        if isinstance(rule, Mapping):
            if absent := [state for state in states if state not in rule]:
                raise ModelError(
                    f"The policy has no action for state {absent[0]!r}. Give one for every state."
                )
            rule = rule.__getitem__
        if callable(rule):
            rule = [self._choice(rule, state) for state in states]
        array = as_labels(rule, mdp.labels.actions, "policy")
        if array.shape == (len(states),):
            return Mix.pure(
                np.arange(len(states)) * mdp.shape[1] + mdp.action_indices(array, "The policy's action")
            )
        if array.shape != mdp.shape:
            raise ModelError(
                f"The policy has shape {array.shape}. Give an action for each of {len(states)} states, or "
                f"probabilities of shape {mdp.shape}."
            )
        table = finite_floats(array, "The policy")
        totals = table.sum(axis=1)
        if (bad := (table < 0).any(axis=1) | (np.abs(totals - 1) > 1e-6 * mdp.shape[1])).any():
            raise ModelError(
                f"The policy's probabilities at state {states[int(bad.argmax())]!r} are "
                f"{table[bad.argmax()]}. They must be non-negative and sum to 1."
            )
        rows = np.flatnonzero(table)
        return Mix(rows, (table / totals[:, None]).ravel()[rows])

    def _choice(self, rule: Any, state: Any) -> Floats:
        """One state's action, dict of probabilities or list of them, as probabilities."""
        try:
            choice = rule(state)
        except Exception as error:
            raise ModelError(
                f"The policy raised {error!r} at state {state!r}. It must work at every state."
            ) from error
        if isinstance(choice, list | np.ndarray) and np.ndim(choice) == 1:
            return finite_floats(choice, f"The policy at state {state!r}")
        odds = choice if isinstance(choice, Mapping) else {choice: 1.0}
        shares = np.zeros(self._mdp.shape[1])
        what = f"The policy's action at state {state!r}"
        shares[self._mdp.action_indices(label_array(list(odds)), what)] = finite_floats(
            list(odds.values()), what
        )
        return shares
