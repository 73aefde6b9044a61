"""The error of a solution, measured along its own paths.

Follow the policy on the true dynamics, against the worst case. At each state on the way, which is seldom a
node, let r = Tv − v. The discounted sum of r is the policy's cost less the objective, and the sum of |r|
estimates the objective's error. Each other cause is the change in Tv when that part is made finer.

Paths show only where the policy goes. So at some states a *rival* also acts, with other nodes for its
decisions and with hope for every cell that the grid describes roughly, and what it really gains is added.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from robust_control.accuracy.finer import Finer, point_count
from robust_control.accuracy.landmarks import Landmarks
from robust_control.accuracy.paths import Crowd, starts, thin, visits
from robust_control.arrays import Floats, Ints
from robust_control.bellman.stage import Future
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.grid.choices import Choices
from robust_control.grid.curvature import roughness
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.values import GridValues
from robust_control.runtime.workers import Workers

CAUSES = ("states", "nodes", "steps", "data", "nature")  # "nodes" and "steps" are those of the decisions
_FEWEST, _MOST, _IN_ALL = 24, 1024, 256  # states: at one stage, and at least over all stages
_FEW_OUTCOMES = 32  # with so few at a stage, rivals try several actions and follow every outcome
_SCRUTINISED = 12  # stages, at least
_HOPE = 5.0  # times a cell's roughness, which covers a kink or a jump anywhere in it


class Sighting(NamedTuple):
    """Where interpolation was tested at one stage, and the weighted errors found there."""

    t: int
    crowd: Crowd
    errors: Floats  # like the crowd's weights


@dataclass(frozen=True, eq=False)
class Measurement:
    """Each figure has an entry for the objective and, with no `initial`, one for the best node."""

    causes: dict[str, Floats]
    levels: Floats  # the costs themselves
    spreads: Floats  # the stage cost's mean deviation along the paths, summed over the horizon
    duration: float  # the discounted number of stages
    sightings: list[Sighting] = field(repr=False)
    better_actions: Floats = field(repr=False)  # that a rival found away from the policy's

    @property
    def errors(self) -> Floats:
        return np.sum(list(self.causes.values()), axis=0)


class _Successors(NamedTuple):
    """Every outcome of some actions."""

    values: Floats  # of the actions
    owners: Ints
    masses: Floats
    states: Floats
    costs: Floats


class _Bet(NamedTuple):
    """Actions that rivals tried from some states, and where those led."""

    crowd: Crowd  # the states, with the weights of the next stage
    owners: Ints  # of each action: its state
    handicaps: Floats  # of each action: by how much the value function says that it is worse
    successors: _Successors

    def gains(self, residuals: Floats) -> tuple[Crowd, Floats]:
        """Given the residuals at the successors: each state's most gain, and where it was found."""
        _, actions, masses, states, _ = self.successors
        gains = -np.bincount(actions, masses * residuals) - self.handicaps
        best = np.lexsort((-gains, self.owners))[np.flatnonzero(np.diff(self.owners, prepend=-1))]
        reached = np.isin(actions, best)
        weights = self.crowd.weights[self.owners[actions[reached]]] * masses[reached, None]
        return Crowd(states[reached], weights), np.maximum(gains[actions[reached]], 0)


def measure(
    look: GridLookAhead,
    values: GridValues,
    landmarks: Landmarks,
    workers: Workers,
    negligible: Callable[[Measurement], bool] | None = None,
) -> Measurement:
    """Where stages are alike and noise spreads the paths, a glance may find the error `negligible`."""
    finer = Finer(look, landmarks, values.objective(look.problem))
    stages = look.problem.criterion.stages
    alike = not any(each.timed for each in look.model.by_role.values()) and not look.laws.timed
    if negligible and alike and not look.plan.corrected and point_count(look) > _FEW_OUTCOMES:
        glance = _Walk(look, values, finer, workers, max(_FEWEST // 2, _IN_ALL // 3 // stages), 1).measure()
        if negligible(glance):
            return glance
    count = int(np.clip(max(look.grid.count // 12, _IN_ALL // stages), _FEWEST, _MOST))
    return _Walk(look, values, finer, workers, count, max(_SCRUTINISED, round(2 * stages**0.5))).measure()


class _Walk:
    def __init__(
        self, look: GridLookAhead, values: GridValues, finer: Finer, workers: Workers, count: int, tests: int
    ) -> None:
        """It follows `count` states, and makes the dearer tests at `tests` inner stages."""
        self._look, self._values, self._finer, self._workers = look, values, finer, workers
        self._criterion, self._rng = look.problem.criterion, np.random.default_rng(0)
        self._count, self._scrutiny = count, _scrutiny(self._criterion.stages, tests, self._rng)
        self._first = starts(look, values, self._count, self._rng)
        kinds = self._first.weights.shape[1]
        self._sums = {name: np.zeros(kinds) for name in (*CAUSES, "rivals")}
        self._signed = {name: np.zeros(kinds) for name in ("data", "nature")}
        self._sightings: list[Sighting] = []
        self._payments: list[tuple[Floats, Floats]] = []  # stage costs and their weights
        self._better = [np.empty((0, len(look.problem.actions)))]

    def measure(self) -> Measurement:
        criterion, values, first, bet = self._criterion, self._values, self._first, None
        if criterion.horizon is not None:
            crowd = first
            for t in range(criterion.horizon):
                crowd, bet = self._step(t, crowd, bet)
            self._end(crowd, bet)
        else:
            # The nodes' chain gives the long-run weights. One true cycle from there leaves the nodes.
            nodes = visits(self._look, values, first, self._workers)
            rows, weights = thin(nodes, self._count, self._rng, (nodes.sum(axis=1) + 1e-300) ** -0.3)
            crowd = Crowd(self._look.grid.points[rows], weights)
            crowd = self._advance(0, crowd, self._successors(0, crowd.states, values.decisions[0][rows]))
            self._payments.clear()
            for t in range(1, criterion.stages):
                crowd, bet = self._step(t, crowd, bet)
            if not criterion.average:
                rows, weights = thin(first.weights, self._count // 4, self._rng)
                crowd = crowd.plus(Crowd(first.states[rows], weights))
            _, bet = self._step(0, crowd, bet)
            self._settle(1 % criterion.stages, bet)
        return self._summary()

    def _summary(self) -> Measurement:
        sums, values = self._sums, self._values
        # A rival's luck varies as the policy's own does, and it finds about half of a hidden gain.
        sums["states"] = np.maximum(sums["states"], 2 * sums.pop("rivals") - sums["states"])
        for cause, signed in self._signed.items():  # much of these cancels along the way
            sums[cause] = (2 * np.abs(signed) + sums[cause]) / 3
        costs, weights = map(np.concatenate, zip(*self._payments, strict=True))
        durations = weights.sum(axis=0)
        spreads = (weights * np.abs(costs[:, None] - costs @ weights / durations)).sum(axis=0)
        levels = [values.objective(self._look.problem), values.relative[0].min() + values.levels[0]]
        return Measurement(
            sums,
            np.array(levels[: len(spreads)]),
            spreads,
            durations[0],
            self._sightings,
            np.concatenate(self._better),
        )

    def _step(self, t: int, crowd: Crowd, bet: _Bet | None) -> tuple[Crowd, _Bet | None]:
        """Measure at one stage, and move on to the next."""
        self._settle(t, bet)
        actions, found, residuals = self._residuals(t, crowd.states)
        self._note(t, crowd, np.abs(residuals), "states")
        weight = self._scrutiny[t]
        bet = (
            self._scrutinise(t, Crowd(crowd.states, weight * crowd.weights), actions, found)
            if weight
            else None
        )
        return self._advance(t, crowd, self._successors(t, crowd.states, actions)), bet

    def _scrutinise(self, t: int, crowd: Crowd, actions: Floats, values: Floats) -> _Bet | None:
        """Test everything but interpolation, at some of the states."""
        rows, weights = thin(crowd.weights, max(self._count // 4, 8), self._rng)
        some, played = Crowd(crowd.states[rows], weights), Choices.single(crowd.states[rows], actions[rows])
        for cause, changes in self._finer.changes(
            played, t, self._values.future(t), values[rows], self._workers
        ):
            self._sums[cause] += np.abs(changes) @ weights
            self._signed[cause] += changes @ weights
        if self._look.policy is None:
            with suppress(ModelError):  # the model need not work at actions that the solve never takes
                return self._challenge(t, some, played, values[rows])
        return None

    def _residuals(self, t: int, states: Floats) -> tuple[Floats, Floats, Floats]:
        """The policy's actions, their values on `future(t)`, and Tv − v."""
        look, values = self._look, self._values
        guess = values.decisions[t][look.grid.nearest(states)]
        actions, found = look.choose(states, t, values.future(t), guess, self._workers)
        return actions, found, found + values.offset(t) - values.costs(states, t)

    def _note(self, t: int, crowd: Crowd, errors: Floats, cause: str) -> None:
        self._sightings.append(Sighting(t, crowd, errors[:, None] * crowd.weights))
        self._sums[cause] += errors @ crowd.weights

    def _successors(self, t: int, states: Floats, actions: Floats) -> _Successors:
        look = self._look
        stage, decision = look.follow(
            Choices.single(states, actions), t, self._values.future(t), self._workers
        )
        atoms = decision.atoms
        assert atoms is not None
        following, costs = stage.consequences(stage.calls_at(decision.mix.rows, atoms))
        return _Successors(
            decision.values, np.repeat(decision.mix.rows, atoms.size), atoms.masses, following, costs
        )

    def _advance(self, t: int, crowd: Crowd, successors: _Successors) -> Crowd:
        """Outcomes whose value is unusual are kept more often, so that a rare disaster is seen."""
        weights = crowd.weights[successors.owners] * successors.masses[:, None]
        worth = self._look.grid.interpolate(self._values.future(t), successors.states)
        rows, kept = thin(weights, 4 * self._count, self._rng, _interest(successors.costs, weights))
        self._payments.append((successors.costs[rows], kept))
        rows, kept = thin(weights, self._count, self._rng, _interest(worth, weights))
        return Crowd(self._members(successors.states[rows]), self._criterion.discount * kept).distinct()

    def _members(self, states: Floats) -> Floats:
        spaces = self._look.problem.states.values()
        return np.stack(
            [space.nearest(column) for space, column in zip(spaces, states.T, strict=True)], axis=1
        )

    def _challenge(self, t: int, crowd: Crowd, played: Choices, own: Floats) -> _Bet | None:
        look, finer, workers, future = self._look, self._finer, self._workers, self._values.future(t)
        best = own
        if finer.polishing is not None:
            best = np.minimum(own, look.polish(played, t, future, finer.polishing, workers)[1])
            self._sums["steps"] += (own - best) @ crowd.weights
        if not finer.interpolates and finer.polishing is None:
            return None
        hope = _HOPE * roughness(look.grid, future.values, future.bends)
        hopeful = Future(future.values, hope + future.bends if len(future.bends) else hope)
        actions = finer.rival(crowd.states, t, hopeful, played.actions, self._rng, workers)
        successors = self._successors(t, crowd.states, actions)
        gains = np.maximum(best - successors.values, 0)
        self._sums["nodes"] += gains @ crowd.weights
        self._better.append(actions[gains > 0])
        differing = np.flatnonzero((actions != played.actions).any(axis=1))
        if not (finer.interpolates and self._criterion.discount):
            return None
        if len(successors.masses) <= _FEW_OUTCOMES and finer.polishing is not None:
            owners, tried = finer.beyond(played, actions, t, workers)
            successors = self._successors(t, crowd.states[owners], tried)
        elif not len(differing):
            return None
        else:  # one outcome, drawn at random, stands for each action's
            owners, levels = differing, differing + self._rng.random(len(differing)) * (1 - 1e-9)
            picks = np.cumsum(successors.masses).searchsorted(levels).clip(max=len(successors.masses) - 1)
            successors = _Successors(
                successors.values[owners],
                np.arange(len(owners)),
                np.ones(len(owners)),
                successors.states[picks],
                successors.costs[picks],
            )
        discount = self._criterion.discount
        handicaps = np.maximum(successors.values - best[owners], 0) / discount
        successors = successors._replace(states=self._members(successors.states))
        return _Bet(Crowd(crowd.states, discount * crowd.weights), owners, handicaps, successors)

    def _settle(self, t: int, bet: _Bet | None) -> None:
        if bet is not None:
            with suppress(ModelError):  # nor at states to which the policy never leads
                self._note(t, *bet.gains(self._residuals(t, bet.successors.states)[2]), "rivals")

    def _end(self, crowd: Crowd, bet: _Bet | None) -> None:
        if (terminal := self._look.model.terminal) is None:
            return
        t, sign = self._criterion.stages, self._criterion.sign
        costs = sign * terminal.evaluate(t, Calls.of_states(crowd.states))[0]
        self._note(t, crowd, np.abs(costs - self._values.costs(crowd.states, t)), "states")
        self._payments.append((costs, crowd.weights))
        if bet is not None:
            with suppress(ModelError):
                states = bet.successors.states
                residuals = sign * terminal.evaluate(t, Calls.of_states(states))[0] - self._values.costs(
                    states, t
                )
                self._note(t, *bet.gains(residuals), "rivals")


def _scrutiny(stages: int, tests: int, rng: np.random.Generator) -> Floats:
    """For each stage, how many it stands for in the dearer tests. The first and last are always tested."""
    weights, inner = np.ones(stages), np.arange(1, stages - 1)
    if len(inner) > tests:
        weights[inner] = 0
        for run in np.array_split(inner, tests):
            weights[rng.choice(run)] = len(run)
    return weights


def _interest(values: Floats, weights: Floats) -> Floats:
    masses = weights.sum(axis=1)
    total = masses.sum() or 1.0
    deviations = np.abs(values - (values * masses).sum() / total)
    return 1 + deviations / ((deviations * masses).sum() / total or 1.0)
