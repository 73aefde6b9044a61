"""A `TabularMDP` as stages."""

from typing import NoReturn, Protocol

import numpy as np

from robust_control.arrays import Bools, Floats, Ints, offsets
from robust_control.bellman.sampled import SampledStage
from robust_control.bellman.stage import Atoms, Future, Links, Mix, Outcomes, Scheme, Solved
from robust_control.errors import ModelError
from robust_control.runtime.memory import require_memory
from robust_control.runtime.workers import Workers
from robust_control.runtime.workspace import Workspace
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.batch import Batch, Layouts
from robust_control.tabular import stage_kernel as kernel
from robust_control.tabular.mdp import TabularMDP

MOST_STATES_IN_REACH = 50_000  # when every row can move mass to every state, a sweep costs their square
_NO_COLUMNS = np.empty(0, np.uint32)


class TabularPolicy(Protocol):
    timed: bool

    def mix(self, t: int) -> Mix: ...


class TabularStage(SampledStage):
    learns_from_solved_rows = links_outgrow_atoms = shares_samples = False
    outcome_effort = 0.7

    def __init__(
        self, mdp: TabularMDP, t: int, ambiguity: Ambiguity, fixed: Mix | None, workspace: Workspace
    ) -> None:
        self.workspace = workspace
        self._mdp, self._t, self.ambiguity, self.fixed = mdp, t, ambiguity, fixed
        self.layer = layer = mdp.layer(t)
        self.available, self.threaded = layer.available, ambiguity.ball.compiled
        self._radius = ambiguity.radii[t % len(ambiguity.radii)]
        self._entries = layer.successors, layer.probabilities, layer.pair_costs, layer.entry_costs
        self._order = self._rank = _NO_COLUMNS
        self._favourite: tuple[Future | None, int] = None, -1
        reach, blind = ambiguity.ball.reach, layer.totals is not None and bool(layer.unobserved.any())
        if layer.placeholder and (reach != "observed" or blind):
            real = (
                "give it as a function of the labels"
                if mdp.logged or not len(layer.entry_costs)
                else "pass support='all' if those are real"
            )
            raise ModelError(
                f"The reward or cost may depend on the next state, and {ambiguity.ball} can reach "
                f"transitions of probability 0, as at {layer.placeholder}, where it may be a placeholder. "
                f"Pass support='nominal' to stay off them, or {real}."
            )
        self._extra = int(layer.open_support and (reach != "observed" or blind))
        self.widths = layer.widths + self._extra
        self.geometry = ambiguity.ball.prepare(self._layouts(), float(np.max(self._radius)), ())

    def _layouts(self) -> Layouts:
        """The coordinates of the outcomes. This also settles their order within each row."""
        layer, ball, count = self.layer, self.ambiguity.ball, self._mdp.shape[0]
        if ball.compiled and not ball.needs_positions:
            return Layouts.single(np.empty((0, 1)), np.empty(0, dtype=bool))
        positions = self._mdp.positions_for(ball) if ball.needs_positions else self._mdp.positions
        positions = np.arange(count, dtype=np.float64)[:, None] if positions is None else positions
        order = np.lexsort(positions.T[::-1])
        rank = np.argsort(order).astype(np.uint32)
        if self._extra or len(layer.successors) == count * layer.available.sum():
            if count > MOST_STATES_IN_REACH:
                raise ModelError(
                    f"The problem is too large: {ball} may move mass from any of {count:,} states to any "
                    f"other, and the limit is {MOST_STATES_IN_REACH:,}. Give support='nominal' or a mask."
                )
            self._order, self._rank, self.widths = order.astype(np.uint32), rank, np.full(count, count)
            return Layouts.single(positions[order], np.ones(count, dtype=bool))
        if (order[1:] < order[:-1]).any():
            moved = np.argsort(layer.rows * count + rank[layer.successors])
            costs = layer.entry_costs[moved] if len(layer.entry_costs) else layer.entry_costs
            self._entries = layer.successors[moved], layer.probabilities[moved], layer.pair_costs, costs
        sources = self._entries[1] > 0
        if layer.totals is not None:
            sources |= layer.unobserved[layer.rows]
        return Layouts(positions.take(self._entries[0], axis=0), layer.bounds, sources)

    def _favourite_of(self, future: Future) -> int:
        known, state = self._favourite
        if self._extra and known is not future:
            state = int(future.values.argmin() if self.ambiguity.optimistic else future.values.argmax())
            self._favourite = future, state
        return state

    def radii(self, rows: Ints) -> Floats:
        return (
            self._radius[rows] if isinstance(self._radius, np.ndarray) else np.full(len(rows), self._radius)
        )

    def outcomes(self, rows: Ints, future: Future) -> Outcomes:
        layer = self.layer
        if len(self._order):
            size, point_start = np.full(len(rows), len(future.values)), np.zeros_like(rows)
        else:
            size, point_start = layer.sizes[rows] + self._extra, layer.bounds[rows]
        bounds = offsets(size)
        total, start = bounds[-1], bounds[:-1]
        z, weights = self.workspace.array("z", total), self.workspace.array("p", total)
        targets = self.workspace.array("targets", total, np.uint32)
        kernel.outcomes(
            rows, layer.bounds, *self._entries, layer.unobserved, future.values, self.ambiguity.side,
            self._favourite_of(future), self._order, self._rank, bounds, z, weights, targets,
        )  # fmt: skip
        return Outcomes(
            Batch(z, start, size, weights, start, point_start, self.workspace), targets, self.radii(rows)
        )

    def lower_bounds(self, rows: Ints, future: Future, solved: Solved | None) -> Floats:
        layer, means = self.layer, np.empty(len(rows))
        kernel.expect(
            rows, layer.bounds, layer.successors, layer.probabilities, layer.mean_costs, layer.entry_costs,
            layer.unobserved, future.values, self.ambiguity.side, self._favourite_of(future), means,
        )  # fmt: skip
        return means

    def links(self, rows: Ints, atoms: Atoms, future: Future) -> Links:
        bounds = offsets(atoms.size)
        links = Links(bounds, np.empty(bounds[-1], np.uint32), np.empty(bounds[-1]))
        kernel.close_up(*atoms, *links)
        return links

    def samples(self, rows: Ints) -> tuple[Ints, Floats]:
        estimates, totals = self._mdp.estimates, self.layer.totals
        assert totals is not None
        which = self._t % len(estimates)
        earlier = sum(len(each.successors) for each in estimates[:which])
        return earlier + estimates[which].bounds[rows], np.where(totals[rows] > 0, totals[rows], np.inf)

    @property
    def observed_points(self) -> int:
        return sum(len(each.successors) for each in self._mdp.estimates) + 1

    def stand_apart(self, values: Floats) -> Bools:
        return np.ones(values.shape, dtype=bool)

    def explain(self, row: int) -> NoReturn:
        raise ModelError(f"The value overflows at {self._mdp.labels.pair(row)}. Use larger units of cost.")


class TabularScheme(Scheme):
    def __init__(
        self, mdp: TabularMDP, ambiguity: Ambiguity, policy: TabularPolicy | None, workers: Workers
    ) -> None:
        self._mdp, self._ambiguity, self._policy, self.workers = mdp, ambiguity, policy, workers
        self.criterion, self.count = mdp.criterion, mdp.shape[0]
        self._timed = max(len(mdp.layers), len(ambiguity.radii)) > 1 or (policy is not None and policy.timed)
        what = f"{self.count:,} states over {self.criterion.stages:,} stages"
        require_memory(32 * self.count * self.criterion.stages, what, "Shorten the horizon, or discount.")
        self._latest: tuple[int, TabularStage] | None = None

    def stage(self, t: int) -> TabularStage:
        t = t if self._timed else 0
        if self._latest is None or self._latest[0] != t:
            fixed = None if self._policy is None else self._policy.mix(t)
            self._latest = t, TabularStage(self._mdp, t, self._ambiguity, fixed, self.workers.workspace)
        return self._latest[1]

    def first_guess(self) -> tuple[Floats, Ints]:
        layer = self._mdp.layers[-1]
        return layer.mean_costs[layer.cheapest_rows], layer.cheapest_rows

    def terminal(self) -> Floats:
        return self._mdp.terminal_costs
