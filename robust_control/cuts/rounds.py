"""Passes and measurements in turn, until the gap is small enough.

A task takes a copy of the knowledge and a seed, and keeps nothing. So the result depends on the seed and the
number of workers, and not on where the tasks run.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from robust_control.accuracy.refinement import tolerances
from robust_control.arrays import Floats
from robust_control.cuts.chain import Chain
from robust_control.cuts.gap import CAUSES, FINER, Gap, Sample, sample_gap
from robust_control.cuts.knowledge import Knowledge
from robust_control.cuts.nature import Nature, corners
from robust_control.cuts.opening import lay_floor, limit_actions, secure, stress
from robust_control.cuts.passes import Planner, path_length
from robust_control.cuts.planes import Outlook
from robust_control.runtime.progress import Progress

Dispatch = Callable[[Callable[..., Any], Sequence[tuple[Any, ...]]], list[Any]]

_PATHS = 8  # of one pass
_TASK_STEPS = 192  # passes times their length, in one task at most
_CHEAP, _STEP_WORK = 5000, 10  # in programs: work that is slight, and that of a step of a pass
_NEGLIGIBLE = 1e-9
_GLANCE, _CLOSE_LOOK = 4, 12  # walks
_CLOSE_TESTS = 2  # on each walk of a close look, against a set
_LEAST_LOOK = 2400  # programs
_STALL_FACTOR, _STALL_PASSES = 6, 100
_RATE = 0.9  # the gap falls about as the passes to minus this power
_MARGIN = 1.15  # about what two standard errors add to a close look
_MUCH_WORK, _HOPELESS = 200_000, 100  # programs; times the work so far


class Round(NamedTuple):
    passes: int
    programs: int
    bound: float
    gap: float  # with two standard errors


class Outcome(NamedTuple):
    knowledge: Knowledge
    history: list[Round]
    allowed: float
    cause: str | None  # of the gap, if the solve stalled


def _improve(chain: Chain, knowledge: Knowledge, seed: Any, kinds: Sequence[bool]) -> tuple[Knowledge, int]:
    planner = Planner(chain, knowledge.copy(), np.random.default_rng(seed))
    for wanders in kinds:
        planner.improve(_PATHS, wanders)
    return planner.knowledge, planner.runs


class _Look(NamedTuple):
    size: int
    wanders: bool
    tested: Floats
    corners: Sequence[Floats | None]  # to be met at every stage


def _measure(
    chain: Chain, knowledge: Knowledge, seed: Any, looks: Sequence[_Look]
) -> tuple[Knowledge, int, list[Sample]]:
    planner, samples = Planner(chain, knowledge.copy(), np.random.default_rng(seed)), []
    for look in looks:
        samples.append(sample_gap(planner, look.size, look.wanders, look.tested))
        if sum(stress(planner, corner) for corner in look.corners):
            samples[-1].gaps[0] = np.inf
    # The tests' planes lie off the paths, and would push out those that the next walks rely on.
    planner.knowledge.memories.clear()
    return planner.knowledge, planner.runs, samples


@dataclass(eq=False)
class Rounds:
    chain: Chain
    knowledge: Knowledge
    accuracy: float
    rng: np.random.Generator
    dispatch: Dispatch
    workers: int
    progress: Progress
    passes: int = 0
    programs: int = 0

    def _planner(self) -> Planner:
        return Planner(self.chain, self.knowledge, self.rng)

    def open(self, anchors: Sequence[Floats] = ()) -> list[Floats]:
        """Make the first cuts, and more at any positions given for each stage. Returns a path's positions."""
        planner, (states, weights) = self._planner(), self.chain.initial
        limit_actions(planner)
        for corner in corners(self.chain.problem.flat.disturbances)[[0, -1]]:
            stress(planner, corner)
        likely = [desk.nature.points[desk.nature.weights.argmax()] for desk in planner.desks]
        path = secure(planner, states[weights.argmax()], lambda step: likely[step % len(likely)])[0]
        if self.chain.problem.horizon is None and not len(self.knowledge.outlooks[0].cuts):
            lay_floor(planner, path)
            planner = self._planner()
        for desk, positions in reversed(list(zip(planner.desks, anchors, strict=False))):
            for first in range(0, len(positions), _PATHS):
                planner.cut(desk, positions[first : first + _PATHS])
            self.knowledge.forget_idle_planes(desk.t)
        self.programs += planner.runs
        return path

    def run(self) -> Outcome:
        history: list[Round] = []
        means: list[tuple[int, float]] = []  # passes, and the gap without its standard errors
        wanted = 4 if path_length(self.chain) < _TASK_STEPS // 4 else 2
        while True:
            self._train(wanted)
            self.knowledge.prune(self.chain)
            bound = self._bound()
            gap, samples = self._gap(_GLANCE)
            allowed, goal = self._goals(bound, gap)
            likely = min(gap.mean, _projected(means, self.passes, gap.mean))
            finished = False
            if (_MARGIN * likely <= goal and self._is_spent(gap, goal)) or self._has_stalled(
                means, gap, goal
            ):
                gap, samples = self._gap(_CLOSE_LOOK)
                (allowed, goal), likely = self._goals(bound, gap), gap.most / _MARGIN
                finished = (gap.most <= goal and self._is_spent(gap, goal)) or self._has_stalled(
                    means, gap, goal
                )
            means.append((self.passes, gap.mean))
            history.append(Round(self.passes, self.programs, bound, gap.most))
            self.progress.describe(self._status(bound, gap.most, allowed))
            if finished:
                cause = None if gap.most <= allowed else CAUSES[int(gap.causes.argmax())]
                return Outcome(self.knowledge, history, allowed, cause)
            self._widen(samples, len(history))
            if gap.causes[CAUSES.index("data")] > goal / 3 and self._unmerge():
                history, means = [], []
            growth = 2 if self._is_cheap else np.clip((_MARGIN * likely / goal) ** (1 / _RATE), 1.15, 1.6)
            wanted = max(math.ceil((growth - 1) * self.passes), 2)

    @property
    def _is_cheap(self) -> bool:
        return self.programs + _STEP_WORK * self.passes * path_length(self.chain) < _CHEAP

    def _is_spent(self, gap: Gap, goal: float) -> bool:
        """While the work is slight, the gap is closed further than was asked."""
        return gap.most <= goal * _NEGLIGIBLE / self.accuracy or not self._is_cheap

    def _has_stalled(self, means: list[tuple[int, float]], latest: Gap, goal: float) -> bool:
        """Whether the gap has stopped falling, or after much work falls too slowly to reach the goal."""
        earlier = [each for each in means if each[0] * _STALL_FACTOR <= self.passes][-3:]
        if self.passes < _STALL_PASSES or not earlier:
            return False
        (then, before), gap = np.median(earlier, axis=0), min(latest.mean, means[-1][1])
        if not gap < 0.75 * before:
            return True
        if self.programs < _MUCH_WORK or gap <= goal or before == np.inf:
            return False
        rate = math.log(before / gap) / math.log(self.passes / then)
        return math.log(gap / goal) > rate * math.log(_HOPELESS)

    def _status(self, bound: float, gap: float, allowed: float) -> str:
        objective = self.chain.problem.criterion.sign * self.chain.cost_unit * bound
        return f"bound {objective:.6g}, gap {self.accuracy * gap / allowed:.2%}, goal {self.accuracy:.2%}"

    def _seeds(self, count: int) -> list[int]:
        return self.rng.integers(2**63, size=count).tolist()

    def _train(self, passes: int) -> None:
        most, robust = max(_TASK_STEPS // path_length(self.chain), 2), self._is_robust
        while passes > 0:
            each = min(math.ceil(passes / self.workers), most)
            kinds = [
                [robust and (self.passes + worker * each + k) % 3 == 1 for k in range(each)]
                for worker in range(self.workers)
            ]
            tasks = [
                (self.chain, self.knowledge, *own)
                for own in zip(self._seeds(self.workers), kinds, strict=True)
            ]
            self._absorb(self.dispatch(_improve, tasks))
            self.passes, passes = self.passes + each * self.workers, passes - each * self.workers
            self.progress.advance(each * self.workers)

    def _absorb(self, results: list[Any]) -> None:
        self.knowledge.merge([result[0] for result in results])
        self.programs += sum(result[1] for result in results)

    @property
    def _is_robust(self) -> bool:
        return not self.knowledge.natures[0].ambiguity.is_nominal

    def _bound(self) -> float:
        planner, (states, weights) = self._planner(), self.chain.initial
        planner.first_positions(states)
        if not len(self.knowledge.outlooks[0].cuts):
            return -np.inf
        costs = (
            planner.desks[0].act(states, leaning=False).values + self.chain.stages[0].prepaid_costs(states)[0]
        )
        return float((weights * costs).sum())

    def _goals(self, bound: float, gap: Gap) -> tuple[float, float]:
        size = abs(bound) if bound > -np.inf else 0.0
        allowed, goal = tolerances(self.accuracy, np.array(size), np.array(gap.spread))
        noise = 1e-9 * path_length(self.chain) + 1e-12 * size
        return float(allowed) + noise, float(goal) + noise

    def _gap(self, walks: int) -> tuple[Gap, list[Sample]]:
        """From this many independent walks, and under a set half as many that wander."""
        if not all(len(outlook.cuts) for outlook in self.knowledge.outlooks):
            return Gap(np.inf, 0.0, np.array([np.inf, 0, 0]), 0.0), []
        knowledge, count = self.knowledge, walks + (walks // 2 if self._is_robust else 0)
        effort = np.mean(
            [
                1 if t in knowledge.memories else len(knowledge.nature(t).points)
                for t in range(len(knowledge.faced))
            ]
        )
        budget = max(_LEAST_LOOK, self.programs / 15) * (walks / _CLOSE_LOOK) ** 1.5
        size = int(np.clip(budget / (count * path_length(self.chain) * effort), 2 + walks // 4, 256))
        tests = math.ceil(len(knowledge.natures) / _GLANCE / 2) if knowledge.natures[0].roams else 1
        tests = max(tests, _CLOSE_TESTS) if walks == _CLOSE_LOOK and self._is_robust else tests
        probes = (
            [*corners(self.chain.problem.flat.disturbances, 16), None, None] if walks == _CLOSE_LOOK else []
        )
        places = (np.arange(tests * walks) + self.rng.random(tests * walks)) / (tests * walks)
        looks = [_Look(size, k >= walks, places[k % walks :: walks], probes[k::count]) for k in range(count)]
        parts = np.array_split(np.arange(count), min(self.workers, count))
        tasks = [
            (self.chain, knowledge, seed, [looks[k] for k in own])
            for seed, own in zip(self._seeds(len(parts)), parts, strict=True)
        ]
        self._absorb(results := self.dispatch(_measure, tasks))
        samples = [sample for result in results for sample in result[2]]
        return Gap.of(samples[:walks], samples[walks:]), samples

    def _widen(self, samples: list[Sample], rounds: int) -> None:
        natures = self.knowledge.natures
        for index, points, origins in (finding for sample in samples for finding in sample.findings):
            if len(points):
                most = 256 + (4 + rounds) * len(natures[index].law.points)
                natures[index] = natures[index].with_points(points, origins, most)

    def _unmerge(self) -> bool:
        """Put merged laws on more points. The cuts were for the coarser ones, so they are made again."""
        knowledge = self.knowledge
        laws = [nature.law.merged(FINER * len(nature.law.points)) for nature in knowledge.natures]
        if all(
            len(law.points) <= len(old.law.points) for law, old in zip(laws, knowledge.natures, strict=True)
        ):
            return False
        self.knowledge = replace(
            knowledge,
            outlooks=[
                Outlook(own.cuts.with_rows(own.cuts.rows[:0]), own.walls, own.reasons)
                for own in knowledge.outlooks
            ],
            memories={},
            natures=[
                Nature(law, old.radius, old.ambiguity, old.spaces)
                for law, old in zip(laws, knowledge.natures, strict=True)
            ],
        )
        self.open([outlook.cuts.notes for outlook in knowledge.outlooks])
        return True


def _projected(means: list[tuple[int, float]], passes: int, latest: float) -> float:
    """A glance is noisy, so the two before it have a say."""
    return float(np.median([latest, *(gap * (then / passes) ** _RATE for then, gap in means[-2:])]))
