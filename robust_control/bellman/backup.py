"""The Bellman operator on one block of states."""

from dataclasses import dataclass

import numpy as np

from robust_control.arrays import EPSILON, Floats, Ints
from robust_control.bellman import bounds_kernel as kernel
from robust_control.bellman.budgets import best_shared, follow_shared
from robust_control.bellman.decisions import Decision, keep, require_finite, room_for_atoms
from robust_control.runtime.memory import scratch
from robust_control.runtime.workers import Workers
from robust_control.stages.base import Mix, Stage

_NO_MEANS = np.empty(0)


@dataclass
class Bounds:
    """What one sweep of a stage hands to the next."""

    lower: Floats  # under each row's value; inf where the row is unavailable
    leaders: Ints  # each state's best row
    future: Floats | None = None  # for which `lower` holds

    @classmethod
    def fresh(cls, stage: Stage, guess: Ints | None = None) -> "Bounds":
        """No bounds yet. The search starts from the rows in `guess` where they are available."""
        count, slots = stage.available.shape
        leaders = np.arange(count) * slots + stage.available.argmax(axis=1)
        if guess is not None:
            leaders = np.where(stage.available.ravel()[guess], guess, leaders)
        return cls(np.where(stage.available.ravel(), -np.inf, np.inf), leaders)

    def carry(self, future: Floats) -> float:
        """How much every row's value has risen at least, now that the future is `future`."""
        previous, self.future = self.future, future
        if previous is None:
            return -np.inf
        return float((future - previous).min()) - 4 * EPSILON * float(future.max())


@dataclass(frozen=True)
class Backup:
    """One application of the operator. With `fixed`, the actions are given and only nature chooses."""

    stage: Stage
    future: Floats
    workers: Workers
    bounds: Bounds | None
    carry: float = -np.inf
    fixed: Mix | None = None
    prune: bool = True
    with_atoms: bool = False

    def __call__(self, first: int, last: int) -> Decision:
        stage = self.stage
        shared = stage.ambiguity.norm < np.inf
        if self.fixed is not None:
            slots = stage.available.shape[1]
            mix = self.fixed.between(first * slots, last * slots)
            if shared and len(mix.rows) > last - first:
                return follow_shared(stage, self.future, mix, self.with_atoms, self.workers)
            return self._follow(mix, first, last)
        if shared and not stage.ambiguity.optimistic:
            return best_shared(stage, self.future, first, last, self.with_atoms, self.workers)
        assert self.bounds is not None
        return self._best(self.bounds, first, last)

    def _best(self, bounds: Bounds, first: int, last: int) -> Decision:
        """Solve nature's problem only for rows whose lower bound could still win."""
        stage, future, count = self.stage, self.future, last - first
        slots = stage.available.shape[1]
        best, magnitude, leaders = np.full(count, np.inf), np.zeros(count), bounds.leaders[first:last]
        standing = bounds.lower, best, leaders, magnitude
        open_rows, owners = (scratch(name, count * slots + 1, np.int64) for name in ("open", "owners"))
        won, upcoming = np.empty(count, dtype=bool), np.empty(count + 1, np.int64)
        atoms = room_for_atoms(stage.widths[first:last]) if self.with_atoms else None
        bounding = self.prune and stage.ambiguity.holds_back
        rows, carry = leaders.copy(), self.carry if self.prune else -np.inf
        while len(rows):
            self.workers.checkpoint()
            outcomes = stage.outcomes(rows, future)
            worst = stage.worst(outcomes.batch, outcomes.radii)
            opened = kernel.record(
                rows, worst.value, worst.magnitude, slots, first, carry, *standing, won, open_rows, owners
            )
            if opened < 0:
                stage.explain(int(rows[-1 - opened]), future)
            if atoms is not None:
                keep(atoms, outcomes, worst, rows // slots - first, won)
            if not opened:
                break
            # Any law in the ball bounds a row from below, and the worst case just found is a good one.
            rivals, solved = open_rows[:opened], owners[:opened]
            means = stage.expect(rivals, future, outcomes.batch, worst.q, solved) if bounding else _NO_MEANS
            left = kernel.tighten(rivals, solved, means, slots, first, *standing, upcoming)
            if left < 0:
                stage.explain(int(rivals[-1 - left]), future)
            rows, carry, bounding = upcoming[:left], 0.0, bounding and stage.shares_ball
        return Decision(best, float(magnitude.max()), Mix.pure(leaders.copy()), atoms)

    def _follow(self, mix: Mix, first: int, last: int) -> Decision:
        stage = self.stage
        outcomes = stage.outcomes(mix.rows, self.future)
        worst = stage.worst(outcomes.batch, outcomes.radii)
        require_finite(stage, mix.rows, worst.value, self.future)
        atoms = room_for_atoms(outcomes.batch.size) if self.with_atoms else None
        if atoms is not None:
            keep(atoms, outcomes, worst, np.arange(len(mix.rows)))
        states = mix.rows // stage.available.shape[1] - first
        values = np.bincount(states, mix.shares * worst.value, last - first).astype(np.float64, copy=False)
        return Decision(values, float(worst.magnitude.max()), mix, atoms)
