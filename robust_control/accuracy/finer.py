"""Finer versions of the decisions, the data and nature's points, against which a solution is tested."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from robust_control.accuracy.landmarks import Landmarks
from robust_control.arrays import Floats, Ints
from robust_control.bellman.stage import Future
from robust_control.data.laws import Laws
from robust_control.grid.choices import Choices
from robust_control.grid.discretisation import Discretisation, Polishing
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.nature import Nature
from robust_control.grid.nodes import including
from robust_control.runtime.workers import Workers
from robust_control.sets.ambiguity import Ambiguity

MOST_ROUTES = 2e7  # pairs of points, for a transport ball in several dimensions
_QUICK_ROUTES = 5e5
_CHECKED_OUTCOMES = 2e6  # at each stage of a short horizon
_UNSEEN = 1.5  # a finer version still misses some of the error
_MOST_RIVAL_SLOTS = 64
_STRETCHES = np.array([1, 0.5, 1.5, 2, 3])  # of the way to a rival's action
_SHIFTS = np.outer([-1, 1], 0.6 ** np.arange(6, 20)).ravel()  # of an action's range
_STEP_TOLERANCE = 5e-4  # of the objective


class Finer:
    def __init__(self, look: GridLookAhead, landmarks: Landmarks, objective: float) -> None:
        self._look, plan, problem = look, look.plan, look.problem
        self.interpolates = any(s.continuous and len(plan.states[k]) > 1 for k, s in problem.states.items())
        free = tuple(name for name in plan.actions if problem.actions[name].continuous)
        criterion = problem.criterion
        duration = (
            1
            if criterion.average
            else min(criterion.horizon or np.inf, 1 / max(1 - criterion.discount, 1e-9))
        )
        tolerance = min(
            _STEP_TOLERANCE * abs(objective) / duration,
            plan.polishing.tolerance / 8 if plan.polishing else np.inf,
        )
        self.polishing = Polishing(free, tolerance) if free else None
        self._landmarks = landmarks
        self._checks = dict(self._natures())

    def _natures(self) -> Iterator[tuple[str, tuple[Nature | None, Nature, float]]]:
        """For each cause: a nature other than the solution's to start from, a finer one, and an allowance."""
        look, plan = self._look, self._look.plan
        laws, ambiguity = look.laws, look.ambiguity

        def nature(laws: Laws, ambiguity: Ambiguity, plan: Discretisation) -> Nature:
            return Nature(look.problem, laws, ambiguity, plan.disturbances, plan.detail)

        if not all(law.exact for law in laws.laws):
            states = (
                min(look.grid.count * (50 if self.interpolates else 1), 50) * look.problem.criterion.stages
            )
            count = max(8 * point_count(look), int(_CHECKED_OUTCOMES / states / len(laws.in_force(0))))
            finer = look.laws.merged(count)
            allowance = 1.0 if all(law.exact for law in finer.laws) else _UNSEEN
            if routes(look, plan, min(count, max(law.finest for law in laws.laws))) > _QUICK_ROUTES:
                ambiguity = Ambiguity.of(None, ambiguity.radii, np.inf, ambiguity.optimistic)
                yield "data", (nature(laws, ambiguity, plan), nature(finer, ambiguity, plan), allowance)
            else:
                yield "data", (None, nature(finer, ambiguity, plan), allowance)
        continuous = [name for name, space in look.problem.disturbances.items() if space.continuous]
        if continuous and look.ambiguity.ball.reach != "observed":
            finer_plan = with_finer_nature(plan, continuous, self._landmarks)
            if routes(look, finer_plan, point_count(look)) > _QUICK_ROUTES:
                laws = look.laws.merged(int(_QUICK_ROUTES / routes(look, finer_plan, 1)))
                pair = nature(laws, look.ambiguity, plan), nature(laws, look.ambiguity, finer_plan)
                yield "nature", (*pair, _UNSEEN)
            else:
                yield "nature", (None, nature(laws, look.ambiguity, finer_plan), _UNSEEN)

    def changes(
        self, played: Choices, t: int, future: Future, values: Floats, workers: Workers
    ) -> Iterator[tuple[str, Floats]]:
        """For each cause, how much the `values` of some actions move."""
        look = self._look
        for cause, (coarse, fine, allowance) in self._checks.items():
            before = values if coarse is None else look.against(coarse, played, t, future, workers)
            yield cause, allowance * (look.against(fine, played, t, future, workers) - before)

    def rival(
        self,
        states: Floats,
        t: int,
        future: Future,
        guess: Floats,
        rng: np.random.Generator,
        workers: Workers,
    ) -> Floats:
        """The best actions on other nodes: some spread evenly, and some ever closer to 0 or the low end."""
        look, nodes = self._look, dict(self._look.plan.actions)
        free = () if self.polishing is None else self.polishing.names
        for name in free:
            low, high = nodes[name][[0, -1]]
            count = max(4, round(_MOST_RIVAL_SLOTS ** (1 / len(free)) * 0.6))
            even = low + (np.arange(count) + rng.random()) * ((high - low) / count)
            rungs = count // (3 if low < 0 < high else 2)
            ladder = (high - low) * 1e-5 ** ((np.arange(rungs) + rng.random()) / rungs) / 4
            near = np.concatenate([-ladder, [0], ladder]) if low < 0 < high else low + ladder
            nodes[name] = np.unique(np.concatenate([[low, high], even, near]).clip(low, high))
        actions = look.best_of(nodes, states, t, future, guess, workers)[0]
        if self.polishing is None:
            return actions
        return look.polish(Choices.single(states, actions), t, future, self.polishing, workers, nodes)[0]

    def beyond(self, played: Choices, rivals: Floats, t: int, workers: Workers) -> tuple[Ints, Floats]:
        """Allowed actions near the policy's, at every scale and towards a rival's, and the state of each."""
        assert self.polishing is not None
        look, states, own = self._look, played.states, played.actions
        names = self.polishing.names
        table = np.repeat(own[:, None], len(_STRETCHES) + len(names) * len(_SHIFTS), axis=1)
        table[:, : len(_STRETCHES)] = rivals[:, None]
        for number, name in enumerate(names):
            k, (low, high, _) = list(look.problem.actions).index(name), look.rules.ends(name, states, t)
            table[:, : len(_STRETCHES), k] = (
                own[:, k, None] + _STRETCHES * (rivals[:, k] - own[:, k])[:, None]
            )
            first = len(_STRETCHES) + number * len(_SHIFTS)
            table[:, first : first + len(_SHIFTS), k] += _SHIFTS * (high - low)[:, None]
            table[..., k] = np.minimum(np.maximum(table[..., k], low[:, None]), high[:, None])
        choices = Choices(states, table.reshape(-1, own.shape[1]), np.ones(table.shape[:2], dtype=bool))
        look.admit(choices, t, workers)
        choices.available[:, 0] = True
        rows = np.flatnonzero(choices.available)
        return rows // choices.slots, choices.actions[rows]


def point_count(look: GridLookAhead) -> int:
    return max(len(law.weights) for law in look.laws.laws)


def routes(look: GridLookAhead, plan: Discretisation, points: int) -> float:
    """The pairs of points whose distances a stage would need."""
    if not look.ambiguity.ball.needs_positions or len(plan.disturbances) == 1:
        return 0.0
    nodes = np.prod([len(axis) for axis in plan.disturbances.values()], dtype=float)
    return float(points * (points + nodes + 80 * 4**plan.detail) * len(look.laws.in_force(0)))


def with_finer_nature(plan: Discretisation, names: list[str], landmarks: Landmarks) -> Discretisation:
    def finer(name: str, nodes: Floats) -> Floats:
        parts = 4 if len(plan.disturbances) == 1 else 2
        between = np.interp(np.arange(parts * (len(nodes) - 1) + 1) / parts, np.arange(len(nodes)), nodes)
        return including(between, landmarks.around(name, nodes[0], nodes[-1]))

    nodes: Mapping[str, Floats] = {**plan.disturbances} | {k: finer(k, plan.disturbances[k]) for k in names}
    return replace(plan, disturbances=nodes, detail=min(plan.detail + 1, 3))
