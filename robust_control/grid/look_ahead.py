"""One step of the Bellman equation at any states, nodes or not."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from robust_control.arrays import Floats, Ints, distinct_rows
from robust_control.bellman.decisions import Decision
from robust_control.bellman.stage import Future, Mix
from robust_control.bellman.sweep import decide, search
from robust_control.data.laws import Laws
from robust_control.functions.evaluator import Evaluators
from robust_control.functions.model import FrozenModel
from robust_control.grid.choices import Choices
from robust_control.grid.discretisation import Discretisation, Polishing
from robust_control.grid.leaving import check_next_states, require_members
from robust_control.grid.nature import Nature
from robust_control.grid.polish import polish
from robust_control.grid.rules import ActionRules
from robust_control.grid.stage import GridStage
from robust_control.grid.state_grid import StateGrid
from robust_control.grid.values import GridValues
from robust_control.runtime.workers import Workers
from robust_control.sets.ambiguity import Ambiguity

_ROWS_AT_ONCE = 2**20


class GridPolicy(Protocol):
    timed: bool
    functions: Sequence[Evaluators]  # those of the user's that it calls itself

    def actions(self, states: Floats, t: int) -> Floats:
        """Codes `(n, da)` for states `(n, dx)`."""


class GridLookAhead:
    """With a `policy`, each state has just that one action."""

    def __init__(
        self,
        model: FrozenModel,
        laws: Laws,
        ambiguity: Ambiguity,
        plan: Discretisation,
        policy: GridPolicy | None,
    ) -> None:
        laws = laws if plan.points is None else laws.merged(plan.points)
        self.model, self.laws, self.ambiguity, self.plan, self.policy = model, laws, ambiguity, plan, policy
        self.problem = problem = model.problem
        self.grid = StateGrid(problem.states, list(plan.states.values()))
        self.nature = Nature(problem, laws, ambiguity, plan.disturbances, plan.detail)
        self.rules = ActionRules(model, self.nature.probes())
        self.slots = 1 if policy else math.prod(self.rules.shape(plan.actions))

    def __reduce__(self) -> tuple[Any, ...]:
        return GridLookAhead, (self.model, self.laws, self.ambiguity, self.plan, self.policy)

    @property
    def exact(self) -> bool:
        """Whether nothing is approximated."""
        problem, plan = self.problem, self.plan
        nodes = {
            **plan.states,
            **plan.actions,
            **({} if self.ambiguity.ball.reach == "observed" else plan.disturbances),
        }
        spaces = {**problem.states, **problem.actions, **problem.disturbances}
        whole = all(len(nodes[name]) == 1 or not spaces[name].continuous for name in nodes)
        return whole and all(law.exact for law in self.laws.laws)

    def on(self, plan: Discretisation) -> "GridLookAhead":
        return GridLookAhead(self.model, self.laws, self.ambiguity, plan, self.policy)

    def offer(
        self, states: Floats, t: int, workers: Workers, nodes: Mapping[str, Floats] | None = None
    ) -> Choices:
        """The actions that the rules allow, out of the plan's or of other `nodes`."""
        rules = self.rules
        if self.policy is not None:
            return rules.accept(states, self.policy.actions(states, t), t)
        choices = rules.in_range(nodes or self.plan.actions, states, t)
        rules.require_some(choices, t, "its range is empty there. Make the low end at most the high end.")
        if self.model.feasible is not None:
            rules.drop_infeasible(choices, t)
            rules.require_some(choices, t, "feasible= rejects every action node. Relax it or refine grid=.")
        if self.problem.outside == "forbid":
            rules.drop_leaving(choices, t, workers, require_members)
            rules.require_some(choices, t, "every action can leave the state space. Widen it or the actions.")
        return choices

    def admit(self, choices: Choices, t: int, workers: Workers) -> None:
        """Of some actions within their ranges, keep those that the rules allow."""
        self.rules.drop_infeasible(choices, t)
        if self.problem.outside == "forbid" or not all(s.continuous for s in self.problem.states.values()):
            self.rules.drop_leaving(choices, t, workers, None)

    def require_staying(self, choices: Choices, t: int, workers: Workers) -> None:
        """Raise if an action that was offered can leave the state space."""
        if self.problem.outside != "forbid" or self.policy is not None:
            self.rules.drop_leaving(choices, t, workers, check_next_states)

    def stage(self, choices: Choices, t: int, workers: Workers) -> GridStage:
        return GridStage(self.model, self.grid, self.nature, choices, t, workers)

    def choose(
        self, states: Floats, t: int, future: Future, guess: Floats, workers: Workers
    ) -> tuple[Floats, Floats]:
        """The best actions, and their values. The search starts from the actions nearest to `guess`."""
        actions, values = self.best_of(self.plan.actions, states, t, future, guess, workers)
        if self.plan.polishing is None:
            return actions, values
        return self.polish(Choices.single(states, actions), t, future, self.plan.polishing, workers)

    def best_of(
        self,
        nodes: Mapping[str, Floats],
        states: Floats,
        t: int,
        future: Future,
        guess: Floats,
        workers: Workers,
    ) -> tuple[Floats, Floats]:
        def part(at: slice) -> tuple[Floats, Floats]:
            choices = self.offer(states[at], t, workers, nodes)
            values, bounds = search(
                self.stage(choices, t, workers), future, workers, choices.nearest_rows(guess[at])
            )
            return choices.actions[bounds.leaders], values

        return _in_parts(part, len(states), max(1, _ROWS_AT_ONCE // self.slots))

    def polish(
        self,
        start: Choices,
        t: int,
        future: Future,
        how: Polishing,
        workers: Workers,
        nodes: Mapping[str, Floats] | None = None,
    ) -> tuple[Floats, Floats]:
        """Actions near those of `start`, which were the best of the plan's or of other `nodes`."""

        def compare(choices: Choices) -> tuple[Floats, Ints, Floats]:
            self.admit(choices, t, workers)
            choices.available[:, 0] = True
            values, bounds = search(self.stage(choices, t, workers), future, workers)
            return values, bounds.leaders, bounds.lower

        def part(at: slice) -> tuple[Floats, Floats]:
            some = Choices.single(start.states[at], start.actions[at])
            return polish(
                self.rules, nodes or self.plan.actions, list(how.names), some, t, how.tolerance, compare
            )

        return _in_parts(part, len(start.states), _ROWS_AT_ONCE // (8 * len(how.names) ** 2))

    def against(self, nature: Nature, choices: Choices, t: int, future: Future, workers: Workers) -> Floats:
        """The value of one action at each state, if it faced another nature."""
        return search(GridStage(self.model, self.grid, nature, choices, t, workers), future, workers)[0]

    def follow(
        self, choices: Choices, t: int, future: Future, workers: Workers
    ) -> tuple[GridStage, Decision]:
        """Nature's reply to one action at each of a few states."""
        stage = self.stage(choices, t, workers)
        stage.fixed = Mix.pure(np.arange(len(choices.states)))
        return stage, decide(stage, future, 0, len(choices.states))

    def actions(self, values: GridValues, states: Floats, t: int, workers: Workers) -> Floats:
        """The policy: as stored at the nodes, and by looking ahead elsewhere."""
        nearest = self.grid.nearest(states)
        actions = values.decisions[t][nearest]
        between = np.flatnonzero((self.grid.points[nearest] != states).any(axis=1))
        if len(between):
            self.model.require_unchanged()
            distinct, places = distinct_rows(states[between])
            if self.policy is not None:
                found = self.offer(distinct, t, workers).actions
            else:
                (guess := np.empty((len(distinct), actions.shape[1])))[places] = actions[between]
                found = self.choose(distinct, t, values.future(t), guess, workers)[0]
                self.require_staying(Choices.single(distinct, found), t, workers)
            actions[between] = found[places]
        return actions

    def worst_case(
        self, values: GridValues, state: Floats, t: int, workers: Workers
    ) -> tuple[Floats, Floats]:
        """Nature's points and their masses, against the policy's action at one state `(1, d)`."""
        self.model.require_unchanged()
        choices = Choices.single(state, self.actions(values, state, t, workers))
        stage, decision = self.follow(choices, t, values.future(t), workers)
        assert decision.atoms is not None
        return stage.facing.support.points[decision.atoms.targets], decision.atoms.masses


def _in_parts(work: Callable[[slice], tuple[Floats, Floats]], count: int, step: int) -> tuple[Floats, Floats]:
    parts = [work(slice(first, first + step)) for first in range(0, count, step)]
    actions, values = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return actions, values
