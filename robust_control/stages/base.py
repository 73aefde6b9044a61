"""What the sweep needs of a model.

A stage has `S` states and `A` action slots; *row* `s * A + a` is slot a of state s. Each row has outcomes
`z = cost + future[next state]` with nominal weights, where `future` is the discounted value of the next
stage. Everything here is a cost: rewards are negated on the way in.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from robust_control.arrays import Bools, Columns, Floats, Ints, offsets, ranges
from robust_control.balls.ambiguity import Ambiguity
from robust_control.balls.batch import Batch, Worst
from robust_control.models.criterion import Criterion
from robust_control.runtime.memory import scratch
from robust_control.runtime.workers import Workers

Start = tuple[Floats, Ints | None]  # values from which to iterate, and perhaps a promising row of each state


class Mix(NamedTuple):
    """A policy at one stage: rows in increasing order, and the probability with which each is played."""

    rows: Ints
    shares: Floats

    @classmethod
    def pure(cls, rows: Ints) -> "Mix":
        return cls(rows, np.ones(len(rows)))

    def between(self, first_row: int, last_row: int) -> "Mix":
        low, high = self.rows.searchsorted((first_row, last_row))
        return Mix(self.rows[low:high], self.shares[low:high])


class Outcomes(NamedTuple):
    """Some rows, ready for a ball. For an optimistic nature, `z` is negated."""

    batch: Batch
    targets: Columns  # laid out like the weights: each outcome's disturbance point or next state
    radii: Floats


class Atoms(NamedTuple):
    """One law for each of some rows: `size` targets and masses from `start`."""

    start: Ints
    size: Ints
    targets: Columns
    masses: Floats

    def compact(self) -> "Atoms":
        """A copy without gaps, which outlives the scratch arrays."""
        entries = ranges(self.start, self.size)
        return Atoms(offsets(self.size)[:-1], self.size, self.targets[entries], self.masses[entries])


class Links(NamedTuple):
    """Rows of a transition matrix between nodes, in compressed sparse form."""

    bounds: Ints
    columns: Columns
    weights: Floats

    @classmethod
    def join(cls, parts: Sequence["Links"]) -> "Links":
        if len(parts) == 1:
            return parts[0]
        bounds = offsets(np.concatenate([np.diff(part.bounds) for part in parts]))
        columns = np.concatenate([part.columns[: part.bounds[-1]] for part in parts])
        return cls(bounds, columns, np.concatenate([part.weights[: part.bounds[-1]] for part in parts]))

    @classmethod
    def of(cls, matrix: Any) -> "Links":
        rows = matrix.tocsr()
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data)

    def sparse(self, width: int) -> Any:
        from scipy import sparse

        end, kind = self.bounds[-1], np.int32 if max(self.bounds[-1], width) < 2**31 else np.int64
        arrays = self.weights[:end], self.columns[:end].astype(kind), self.bounds.astype(kind)
        return sparse.csr_array(arrays, (len(self.bounds) - 1, width))


class Stage(ABC):
    available: Bools  # (S, A)
    widths: Ints  # for each state, the most outcomes that any of its rows has
    ambiguity: Ambiguity
    geometry: Any
    fixed: Mix | None = None  # the policy, when it is given and not chosen
    shares_ball: bool  # all actions of a state face one ball, so one's worst case is feasible for the rest
    threaded: bool  # the work releases the GIL
    outcome_effort: float  # roughly the nanoseconds to make one outcome

    @abstractmethod
    def outcomes(self, rows: Ints, future: Floats) -> Outcomes:
        """The rows' outcomes, valid until this thread next asks for some."""

    @abstractmethod
    def expect(self, rows: Ints, future: Floats, *laws: Any) -> Floats:
        """Each row's mean outcome under a law in its ball.

        With a shared ball, `laws` is a solved batch, its `q`, and which of its rows gives each row
        here its law. Otherwise the law is the nominal one.
        """

    @abstractmethod
    def links(self, rows: Ints, atoms: Atoms) -> Links:
        """Where each row leads when it follows its law in `atoms`."""

    @abstractmethod
    def samples(self, rows: Ints) -> tuple[Ints, Floats]:
        """The number of each row's first observed point, and the size of its sample.

        Numbers run through the whole model, so rows that rest on the same sample share them.
        """

    @property
    @abstractmethod
    def observed_points(self) -> int:
        """A bound on those numbers."""

    def stand_apart(self, values: Floats) -> Bools:
        """Given some states' values `(n, A)`, the rows that are more than a neighbour of a better one."""
        return np.ones(values.shape, dtype=bool)

    @abstractmethod
    def explain(self, row: int) -> NoReturn:
        """Raise the reason why a row's value is not finite."""

    def worst(self, batch: Batch, radii: Floats, scales: Floats | None = None) -> Worst:
        """Nature's choice for each row. `q` is valid until this thread next asks."""
        worst = Worst.empty(batch, scratch("q", len(batch.z)))
        self.ambiguity.ball.maximise(batch, self.geometry, radii, worst, scales)
        if self.ambiguity.optimistic:
            np.negative(worst.value, out=worst.value)
        return worst


class Scheme(ABC):
    """A whole model on finitely many states, stage by stage."""

    criterion: Criterion
    ambiguity: Ambiguity
    count: int  # of states
    policy: Any  # the fixed policy, or None

    @abstractmethod
    def stage(self, t: int, workers: Workers) -> Stage:
        """The stage at `t`: the very same object for as long as nothing in it changes."""

    def first_guess(self) -> Start:
        return np.zeros(self.count), None

    @abstractmethod
    def terminal(self) -> Floats:
        """Each state's cost after the last stage."""

    @abstractmethod
    def initial_weights(self) -> Floats:
        """The weights that turn the states' values into the objective."""

    @abstractmethod
    def release(self) -> None:
        """Free whatever is large and can be built again."""
