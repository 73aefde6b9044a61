"""A `Problem` at the nodes of its grid, stage by stage, for the length of one job."""

from collections.abc import Sequence

import numpy as np

from robust_control.arrays import Bools, Floats, Ints, offsets
from robust_control.bellman.sampled import SampledStage
from robust_control.bellman.stage import Future, Mix, Scheme
from robust_control.functions.calls import Calls
from robust_control.grid.choices import Choices
from robust_control.grid.look_ahead import GridLookAhead
from robust_control.grid.stage import GridStage
from robust_control.runtime.workers import Workers

_TYPICAL_SWEEPS = 10


class NodeStage(GridStage, SampledStage):
    shares_samples = True

    def __init__(self, look: GridLookAhead, choices: Choices, t: int, workers: Workers) -> None:
        sweeps = look.problem.horizon or _TYPICAL_SWEEPS
        super().__init__(look.model, look.grid, look.nature, choices, t, workers.workspace, sweeps)
        self._look, self._laws = look, look.nature.laws
        if look.policy is not None:
            self.fixed = Mix.pure(np.arange(len(choices.states)))

    def samples(self, rows: Ints) -> tuple[Ints, Floats]:
        which = self._laws.groups(self.choices.states[rows // self.choices.slots], self.t)
        firsts = offsets(np.array([len(law.weights) for law in self._laws.laws]))
        return firsts[which], np.array([law.size for law in self._laws.laws], float)[which]

    @property
    def observed_points(self) -> int:
        return sum(len(law.weights) for law in self._laws.laws)

    def stand_apart(self, values: Floats) -> Bools:
        """Along an Interval, only local minima are distinct choices."""
        table = values.reshape(-1, *self._look.rules.shape(self._look.plan.actions))
        apart = np.ones(table.shape, dtype=bool)
        for axis, space in enumerate(self._look.problem.actions.values(), start=1):
            if space.continuous:
                along, flags = np.moveaxis(table, axis, -1), np.moveaxis(apart, axis, -1)
                # Unavailable slots lie between a range's own ends and its inner nodes.
                for order in (slice(None), slice(None, None, -1)):
                    line = along[..., order]
                    last = np.maximum.accumulate(
                        np.where(line < np.inf, np.arange(line.shape[-1]), 0), axis=-1
                    )
                    flags[..., order][..., 1:] &= (
                        line[..., 1:] < np.take_along_axis(line, last, axis=-1)[..., :-1]
                    )
        return apart.reshape(values.shape)


class GridScheme(Scheme):
    def __init__(self, look: GridLookAhead, workers: Workers) -> None:
        self.look, self.workers = look, workers
        self.criterion, self.count = look.problem.criterion, look.grid.count
        self._offers_timed = look.rules.timed or (look.policy is not None and look.policy.timed)
        self._timed = (
            self._offers_timed or look.laws.timed or look.model.payoff.timed or look.model.dynamics.timed
        )
        self._offered: Choices | None = None
        self._stages: dict[int, NodeStage] = {}
        self.decisions: list[Floats] = [np.empty((0, 0))] * self.criterion.stages  # of the latest pass

    def offer(self, t: int) -> Choices:
        if self._offered is None or self._offers_timed:
            self._offered = self.look.offer(self.look.grid.points, t, self.workers)
            self.look.require_staying(self._offered, t, self.workers)
        return self._offered

    def stage(self, t: int) -> NodeStage:
        t = t if self._timed else 0
        if (stage := self._stages.get(t)) is None:
            stage = NodeStage(self.look, self.offer(t), t, self.workers)
            self._stages = (self._stages if self.criterion.horizon is None else {}) | {t: stage}
        return stage

    def conclude(self, t: int, future: Future, values: Floats, mix: Mix) -> Floats:
        self.decisions[t] = self.stage(t).choices.actions[mix.rows]
        return values

    def decisions_of(self, mixes: Sequence[Mix]) -> list[Floats]:
        """The actions that a solve ended on."""
        if self.criterion.horizon is not None:
            return self.decisions
        return [self.stage(t).choices.actions[mix.rows] for t, mix in enumerate(mixes)]

    def terminal(self) -> Floats:
        if (terminal := self.look.model.terminal) is None:
            return np.zeros(self.count)
        return (
            self.criterion.sign
            * terminal.evaluate(self.criterion.stages, Calls.of_states(self.look.grid.points))[0]
        )
