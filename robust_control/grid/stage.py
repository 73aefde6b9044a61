"""One step of a `Problem` at some of its inputs, as a stage for the sweep."""

from collections.abc import Iterator
from typing import NoReturn, Protocol

import numpy as np

from robust_control.arrays import Floats, Ints, cuts, offsets
from robust_control.bellman.stage import Atoms, Future, Links, Outcomes, Solved, Stage
from robust_control.data.laws import CERTAIN
from robust_control.errors import ModelError
from robust_control.functions.calls import Calls
from robust_control.functions.steps import Step
from robust_control.grid.choices import Choices
from robust_control.grid.interpolation_kernel import gather_atoms
from robust_control.grid.nature import Nature
from robust_control.grid.state_grid import NO_AVERAGING, Averaging
from robust_control.runtime.workers import Workers
from robust_control.sets.batch import Batch

CHUNK = 2**17  # outcomes made at once
_STAGE_EFFORT, _ROW_EFFORT = 3e5, 25  # nanoseconds for each, besides those for the outcomes


class Onward(Protocol):
    """What follows a step. Its `points` are the step's outputs `(d, n)`, and may be overwritten."""

    threaded: bool

    def effort(self) -> float:
        """Roughly the nanoseconds for one point."""

    def add(
        self,
        z: Floats,
        sign: float,
        side: float,
        points: Floats,
        future: Future,
        averaging: Averaging,
        workers: Workers,
    ) -> None:
        """z ← side · (sign · z + the cost from each point on), and each row's mean if `averaging` asks."""

    def spread(
        self, points: Floats, size: Ints, masses: Floats, start: Ints, future: Future, workers: Workers
    ) -> Links:
        """Laws on points, as the laws on the next stage's nodes to which they lead."""

    def excess(self, points: Floats, workers: Workers) -> Floats:
        """How far each point is from having a way on for good. At most 0 where it has one."""


class GridStage(Stage):
    """All actions of a state face one ball, so the worst case of one is open to the rest."""

    learns_from_solved_rows = links_outgrow_atoms = True

    def __init__(
        self,
        step: Step,
        onward: Onward,
        nature: Nature,
        choices: Choices,
        t: int,
        workers: Workers,
        sweeps: int = 1,
    ) -> None:
        """`sweeps` tells whether compiling will pay."""
        self.choices, self.t, self.available, self.workspace = (
            choices,
            t,
            choices.available,
            workers.workspace,
        )
        self._workers, self._spend, self.certain = workers, workers.spend, nature.laws is CERTAIN
        self._spend(_STAGE_EFFORT + _ROW_EFFORT * self.available.size)
        self.ambiguity, self._onward, self._sign = nature.ambiguity, onward, step.problem.criterion.sign
        self.facing = facing = nature.facing(choices.states, step.inputs, t)
        self.geometry, self.widths, self._slots = facing.support.geometry, facing.size, choices.slots
        work = sweeps * self._slots * int(self.widths.sum())
        self._dynamics, self._payoff = (
            each.at(t, lambda: self._calls(choices.sample), work) for each in (step.dynamics, step.payoff)
        )
        self.outcome_effort = self._dynamics.effort + self._payoff.effort + onward.effort()
        releases_gil = self._dynamics.releases_gil and self._payoff.releases_gil
        self.threaded = self.ambiguity.ball.compiled and releases_gil and onward.threaded

    def _calls(self, rows: Ints, laws: tuple[Floats, Ints, Ints] | None = None) -> Calls:
        """The rows at given points, or else at every point of their support."""
        if laws is None:
            states = rows // self._slots
            laws = self.facing.support.columns, self.facing.point_start[states], self.facing.size[states]
        return Calls(self.choices.states, self.choices.actions, self._slots, rows, *laws)

    def calls_at(self, rows: Ints, atoms: Atoms) -> Calls:
        """The rows at the points of their laws, which must be compact."""
        return self._calls(
            rows, (self.facing.support.columns.take(atoms.targets, axis=1), atoms.start, atoms.size)
        )

    def _next_states(self, calls: Calls) -> Iterator[tuple[Calls, slice, Floats]]:
        """The calls in chunks: each with its rows' slice, and its next states `(d, n)` in scratch."""
        dimension = self._dynamics.function.count
        for low, high in cuts(calls.size, CHUNK):
            part = calls if high - low == len(calls.rows) else calls.part(low, high)
            states = self.workspace.array("next", dimension * int(part.size.sum())).reshape(dimension, -1)
            self._dynamics(part, states)
            self._spend(self.outcome_effort * states.shape[1])
            yield part, slice(low, high), states

    def outcomes(self, rows: Ints, future: Future) -> Outcomes:
        calls, facing, owners = self._calls(rows), self.facing, rows // self._slots
        bounds = offsets(calls.size)
        z = self.workspace.array("z", bounds[-1])
        for part, chunk, states in self._next_states(calls):
            own = z[bounds[chunk.start] : bounds[chunk.stop]]
            self._payoff(part, own.reshape(1, -1))
            averaging = part.size, *NO_AVERAGING[1:]
            self._onward.add(own, self._sign, self.ambiguity.side, states, future, averaging, self._workers)
        self._spend(self.ambiguity.ball.effort(self.geometry) * len(z))
        weight_start = facing.weight_start[owners]
        batch = Batch(z, bounds[:-1], calls.size, facing.weights, weight_start, calls.start, self.workspace)
        return Outcomes(batch, facing.targets, facing.radii[owners])

    def lower_bounds(self, rows: Ints, future: Future, solved: Solved | None) -> Floats:
        if self.certain:
            return self._exact_values(rows, future)
        assert solved is not None
        batch, q, owners = solved
        columns, room = self.facing.support.columns, len(q) + 1
        points = self.workspace.array("atom points", len(columns) * room).reshape(-1, room)
        masses = self.workspace.array("atom masses", room)
        start, size, means = np.empty_like(rows), np.empty_like(rows), np.empty(len(rows))
        gather_atoms(
            q, batch.start, batch.size, batch.point_start, columns, owners, start, size, points, masses
        )
        for part, chunk, states in self._next_states(self._calls(rows, (points, start, size))):
            z = self.workspace.array("atom z", states.shape[1])
            self._payoff(part, z.reshape(1, -1))
            averaging = part.size, masses, part.start, means[chunk]
            self._onward.add(z, self._sign, 1.0, states, future, averaging, self._workers)
        return means

    def _exact_values(self, rows: Ints, future: Future) -> Floats:
        """Where each row has one outcome."""
        z = np.empty(len(rows))
        calls = Calls.of_rows(self.choices.states, self.choices.actions, self._slots, rows)
        for part, chunk, states in self._next_states(calls):
            self._payoff(part, z[chunk].reshape(1, -1))
            self._onward.add(
                z[chunk], self._sign, 1.0, states, future, (part.size, *NO_AVERAGING[1:]), self._workers
            )
        return z

    def links(self, rows: Ints, atoms: Atoms, future: Future) -> Links:
        atoms = atoms.compact() if len(atoms.masses) > atoms.size.sum() else atoms
        parts = [
            self._onward.spread(states, part.size, atoms.masses, part.start, future, self._workers)
            for part, _, states in self._next_states(self.calls_at(rows, atoms))
        ]
        return Links.join(parts)

    def consequences(self, calls: Calls) -> tuple[Floats, Floats]:
        """The outputs `(n, d)`, not yet projected onto their space, and the step's costs."""
        return self._dynamics.unchecked(calls).T, self._sign * self._payoff.unchecked(calls)[0]

    def explain(self, row: int) -> NoReturn:
        calls = self._calls(np.array([row]))
        self._payoff.evaluate(calls)
        self._dynamics.evaluate(calls)
        place = self._payoff.function.place(calls, self.t)
        raise ModelError(f"The value overflows at {place}. Use larger units of cost.")
