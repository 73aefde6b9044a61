"""One step of the Bellman equation at any states, nodes or not."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from robust_control.arrays import Floats, distinct_rows
from robust_control.bellman.decisions import Decision
from robust_control.bellman.stage import Future, Mix
from robust_control.bellman.sweep import decide, search
from robust_control.data.laws import Laws
from robust_control.functions.model import FrozenModel
from robust_control.grid.choices import Choices
from robust_control.grid.discretisation import Discretisation
from robust_control.grid.leaving import check_next_states, require_members
from robust_control.grid.nature import Nature
from robust_control.grid.rules import ActionRules
from robust_control.grid.stage import GridStage
from robust_control.grid.state_grid import StateGrid
from robust_control.grid.values import GridValues
from robust_control.runtime.workers import Workers
from robust_control.sets.ambiguity import Ambiguity

_ROWS_AT_ONCE = 2**20


class GridPolicy(Protocol):
    timed: bool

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
        self.model, self.laws, self.ambiguity, self.plan, self.policy = model, laws, ambiguity, plan, policy
        self.problem = problem = model.problem
        self.grid = StateGrid(problem.states, list(plan.states.values()))
        self.nature = Nature(problem, laws, ambiguity, plan.disturbances)
        self.rules = ActionRules(model, self.nature.probes())
        self.slots = 1 if policy else math.prod(self.rules.shape(plan.actions))

    def __reduce__(self) -> tuple[Any, ...]:
        return GridLookAhead, (self.model, self.laws, self.ambiguity, self.plan, self.policy)

    def on(self, plan: Discretisation) -> "GridLookAhead":
        return GridLookAhead(self.model, self.laws, self.ambiguity, plan, self.policy)

    def offer(self, states: Floats, t: int, workers: Workers) -> Choices:
        """The actions that the rules allow."""
        rules = self.rules
        if self.policy is not None:
            return rules.accept(states, self.policy.actions(states, t), t)
        choices = rules.in_range(self.plan.actions, states, t)
        rules.require_some(choices, t, "its range is empty there. Make the low end at most the high end.")
        if self.model.feasible is not None:
            rules.drop_infeasible(choices, t)
            rules.require_some(choices, t, "feasible= rejects every action node. Relax it or refine grid=.")
        if self.problem.outside == "forbid":
            rules.drop_leaving(choices, t, workers, require_members)
            rules.require_some(choices, t, "every action can leave the state space. Widen it or the actions.")
        return choices

    def require_staying(self, choices: Choices, t: int, workers: Workers) -> None:
        """Raise if an action that was offered can leave the state space."""
        if self.problem.outside != "forbid" or self.policy is not None:
            self.rules.drop_leaving(choices, t, workers, check_next_states)

    def stage(self, choices: Choices, t: int, workers: Workers) -> GridStage:
        return GridStage(self.model, self.grid, self.nature, choices, t, workers.workspace)

    def choose(
        self, states: Floats, t: int, future: Future, guess: Floats, workers: Workers
    ) -> tuple[Floats, Floats]:
        """The best actions, and their values. The search starts from the actions nearest to `guess`."""

        def part(at: slice) -> tuple[Floats, Floats]:
            choices = self.offer(states[at], t, workers)
            values, bounds = search(
                self.stage(choices, t, workers), future, workers, choices.nearest_rows(guess[at])
            )
            return choices.actions[bounds.leaders], values

        return _in_parts(part, len(states), max(1, _ROWS_AT_ONCE // self.slots))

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
