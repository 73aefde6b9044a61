"""A `Problem` on a grid of states, as stages."""

import math
from collections.abc import Iterator
from typing import Any, NoReturn, Protocol

import numpy as np

from robust_control.arrays import Bools, Floats, Ints, cuts, distinct_rows, offsets, product
from robust_control.bellman.sampled import SampledStage
from robust_control.bellman.stage import Atoms, Links, Mix, Outcomes, Scheme
from robust_control.data.laws import Laws
from robust_control.data.merging import MOST_POINTS
from robust_control.errors import ModelError
from robust_control.functions.calling import Functions
from robust_control.functions.calls import Calls
from robust_control.grid.choices import ActionRules, Choices, row_bytes
from robust_control.grid.interpolation_kernel import gather_atoms
from robust_control.grid.nodes import StateGrid, axes_of, node_count, read_grid
from robust_control.grid.support import Support
from robust_control.models.encoding import read_states
from robust_control.models.problem import Problem
from robust_control.runtime.workers import Workers
from robust_control.runtime.workspace import Workspace
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.batch import Batch

CHUNK = 2**17  # outcomes made at once
_TYPICAL_SWEEPS = 10
_WORTH_COARSENING = 2000  # states


class GridPolicy(Protocol):
    timed: bool

    def actions(self, states: Floats, t: int) -> Floats:
        """Codes `(n, da)` for states `(n, dx)`."""


class GridStage(SampledStage):
    learns_from_solved_rows = links_outgrow_atoms = shares_samples = True

    def __init__(
        self, scheme: "GridScheme", choices: Choices, t: int, routine: bool, workspace: Workspace
    ) -> None:
        self.workspace = workspace
        self._scheme, self.choices, self.t, self.available = scheme, choices, t, choices.available
        self.ambiguity, self._grid, self._sign = scheme.ambiguity, scheme.grid, scheme.criterion.sign
        self._dynamics, self._payoff = scheme.functions.dynamics, scheme.functions.payoff
        self._slots = self.available.shape[1]
        self.support, self.groups = scheme.support_at(choices.states, t)
        self.geometry, self.widths = self.support.geometry, self.support.size[self.groups]
        if scheme.policy is not None:
            self.fixed = Mix.pure(np.arange(len(choices.states)))
        sweeps = 1 if routine else scheme.criterion.horizon or _TYPICAL_SWEEPS
        work = sweeps * self._slots * int(self.widths.sum())
        sample = self._calls(scheme.sample_rows(choices, not routine))
        for function in (self._dynamics, self._payoff):
            function.prepare(sample, work, not routine)
        self.outcome_effort = self._dynamics.effort + self._payoff.effort + 2 ** (len(self._grid.axes) - 1)
        self.threaded = self.ambiguity.ball.compiled and "plain" not in (self._dynamics.way, self._payoff.way)

    def _calls(self, rows: Ints, laws: tuple[Floats, Ints, Ints] | None = None) -> Calls:
        """The rows at given points, or else at every point of their support."""
        if laws is None:
            groups = self.groups[rows // self._slots]
            laws = self.support.columns, self.support.start[groups], self.support.size[groups]
        return Calls(self.choices.states, self.choices.actions, self._slots, rows, *laws, self.t)

    def _next_states(self, calls: Calls) -> Iterator[tuple[Calls, slice, Floats]]:
        """The calls in chunks: each with its rows' slice, and its next states `(d, n)` in scratch."""
        dimension = len(self._grid.axes)
        for low, high in cuts(calls.size, CHUNK):
            part = calls if high - low == len(calls.rows) else calls.part(low, high)
            states = self.workspace.array("next", dimension * int(part.size.sum())).reshape(dimension, -1)
            self._dynamics(part, states)
            yield part, slice(low, high), states

    def outcomes(self, rows: Ints, future: Floats) -> Outcomes:
        calls = self._calls(rows)
        bounds = offsets(calls.size)
        z = self.workspace.array("z", bounds[-1])
        for part, chunk, states in self._next_states(calls):
            own = z[bounds[chunk.start] : bounds[chunk.stop]]
            self._payoff(part, own.reshape(1, -1))
            self._grid.continue_from(own, self._sign, self.ambiguity.side, states, future)
        batch = Batch(
            z, bounds[:-1], calls.size, self.support.weights, calls.start, calls.start, self.workspace
        )
        return Outcomes(batch, self.support.targets, self.support.radii[self.groups[rows // self._slots]])

    def lower_bounds(self, rows: Ints, future: Floats, known: Any) -> Floats:
        solved, q, owners = known
        columns, room = self.support.columns, len(q) + 1
        points, masses = (
            self.workspace.array("atom points", len(columns) * room).reshape(-1, room),
            self.workspace.array("atom masses", room),
        )
        start, size, means = np.empty_like(rows), np.empty_like(rows), np.empty(len(rows))
        gather_atoms(
            q, solved.start, solved.size, solved.point_start, columns, owners, start, size, points, masses
        )
        for part, chunk, states in self._next_states(self._calls(rows, (points, start, size))):
            z = self.workspace.array("atom z", states.shape[1])
            self._payoff(part, z.reshape(1, -1))
            self._grid.continue_from(
                z, self._sign, 1.0, states, future, (part.size, masses, part.start, means[chunk])
            )
        return means

    def links(self, rows: Ints, atoms: Atoms) -> Links:
        start, size, targets, masses = atoms.compact()
        calls = self._calls(rows, (self.support.columns.take(targets, axis=1), start, size))
        parts = [
            self._grid.spread(states, part.size, masses, part.start)
            for part, _, states in self._next_states(calls)
        ]
        return Links.join(parts)

    def samples(self, rows: Ints) -> tuple[Ints, Floats]:
        laws = self._scheme.laws
        which = laws.in_force(self.t)[self.groups[rows // self._slots]]
        firsts = offsets(np.array([len(law.weights) for law in laws.laws]))
        return firsts[which], np.array([law.size for law in laws.laws], float)[which]

    @property
    def observed_points(self) -> int:
        return sum(len(law.weights) for law in self._scheme.laws.laws)

    def stand_apart(self, values: Floats) -> Bools:
        """Along an Interval, only local minima are distinct choices."""
        scheme = self._scheme
        table = values.reshape(-1, *scheme.rules.shape(scheme.action_nodes))
        apart = np.ones(table.shape, dtype=bool)
        for axis, space in enumerate(scheme.problem.actions.values(), start=1):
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

    def explain(self, row: int) -> NoReturn:
        calls = self._calls(np.array([row]))
        self._payoff.evaluate(calls)
        self._dynamics.evaluate(calls)
        raise ModelError(f"The value overflows at {self._payoff.place(calls)}. Use larger units of cost.")


class GridScheme(Scheme):
    """With a `policy`, each state has just that one action."""

    def __init__(
        self, problem: Problem, laws: Laws, ambiguity: Ambiguity, grid: Any, policy: GridPolicy | None = None
    ) -> None:
        self.problem, self.laws, self.ambiguity, self.policy = problem, laws, ambiguity, policy
        self.criterion, self.functions = problem.criterion, Functions(problem)
        chosen = read_grid(problem, grid)
        known = [
            node_count(s, chosen.get(k)) for k, s in problem.actions.items() if s.continuous or not s.varies
        ]
        state_bytes = 8 * len(problem.states) + 32 * (self.criterion.stages + 4)
        state_bytes += row_bytes(problem, False) * (1 if policy else np.prod(known, dtype=float))
        noun = "states" if policy else f"states, each with {np.prod(known, dtype=float):,.0f} actions"
        self.grid = StateGrid(problem.states, axes_of(problem.states, chosen, state_bytes, noun))
        self.count = self.grid.count
        self.disturbance_axes = axes_of(problem.disturbances, chosen, 1024, "disturbance nodes")
        self.rules = ActionRules(problem, self.functions, self._probes())
        self.action_nodes = {} if policy else self.rules.common_nodes(chosen, self.grid.points)
        self.slots = 1 if policy else math.prod(self.rules.shape(self.action_nodes))
        self._choices_timed = self.rules.timed or (policy is not None and policy.timed)
        outcome_sources = self.functions.payoff.sources | self.functions.dynamics.sources
        self.timed = self._choices_timed or laws.timed or "t" in outcome_sources
        self._supports: dict[int, Support] = {}
        self.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return GridScheme, (self.problem, self.laws, self.ambiguity, self.nodes(), self.policy)

    def nodes(self) -> dict[str, Floats]:
        """The nodes of every Interval."""
        problem = self.problem
        nodes = dict(zip(problem.states, self.grid.axes, strict=True)) | self.action_nodes
        nodes |= dict(zip(problem.disturbances, self.disturbance_axes, strict=True))
        spaces = {**problem.states, **problem.actions, **problem.disturbances}
        return {name: axis.copy() for name, axis in nodes.items() if spaces[name].continuous}

    def coarser(self) -> "GridScheme | None":
        """The same problem on every fourth state node, if solving that first would save time."""
        nodes = self.nodes()
        names = [name for name in self.problem.states if len(nodes.get(name, ())) >= 20]
        if not names or self.count < _WORTH_COARSENING:
            return None
        nodes |= {name: nodes[name][::4] for name in names}
        return GridScheme(self.problem, self.laws, self.ambiguity, nodes, self.policy)

    def _probes(self) -> Floats:
        """The disturbances that test for leaving. They do not depend on the ball."""
        samples = np.concatenate([law.points for law in self.laws.laws])
        samples = samples[:: -(-len(samples) // (2 * MOST_POINTS))]
        return np.ascontiguousarray(
            distinct_rows(np.concatenate([product(self.disturbance_axes), samples]))[0].T
        )

    def release(self) -> None:
        self._stages: dict[int, GridStage] = {}
        self._choices: Choices | None = None
        self._sampled: tuple[Choices, Ints] | None = None

    def sample_rows(self, choices: Choices, thorough: bool) -> Ints:
        """Available rows, spread out, on which to check the functions."""
        sampled = self._sampled
        if sampled is None or sampled[0] is not choices:
            sampled = self._sampled = choices, np.unique(choices.calls(0).probe(thorough).rows)
        return sampled[1]

    def support_at(self, states: Floats, t: int) -> tuple[Support, Ints]:
        """The laws in force at stage `t`, and which of them each state faces."""
        key, used = t * self.laws.timed, self.laws.in_force(t)
        if (support := self._supports.get(key)) is None:
            laws, radii = [self.laws.laws[k] for k in used], [self.ambiguity.radii[k] for k in used]
            support = Support(
                laws, radii, self.ambiguity.ball, self.problem.disturbances, self.disturbance_axes
            )
            self._supports = (self._supports if self.criterion.horizon is None else {}) | {key: support}
        return support, used.searchsorted(self.laws.groups(states, t))

    def choices_at(self, states: Floats, t: int, workers: Workers, routine: bool) -> Choices:
        """A `routine` query skips what the nodes have already shown: only `forbid` screens every action."""
        if self.policy is not None:
            choices = self.rules.accept(states, self.policy.actions(states, t), t)
        else:
            choices = self.rules.offer(self.action_nodes, states, t, routine)
        if not routine or self.problem.outside == "forbid":
            self.rules.screen(choices, t, workers, routine, given=self.policy is not None)
        return choices

    def stage(self, t: int, workers: Workers) -> GridStage:
        t *= self.timed
        if (stage := self._stages.get(t)) is None:
            choices = self._choices
            if choices is None or self._choices_timed:
                choices = self._choices = self.choices_at(self.grid.points, t, workers, routine=False)
            stage = GridStage(self, choices, t, False, workers.workspace)
            self._stages = (self._stages if self.criterion.horizon is None else {}) | {t: stage}
        return stage

    def stage_at(self, states: Floats, t: int, workers: Workers) -> GridStage:
        """The stage at any states, nodes or not."""
        return GridStage(self, self.choices_at(states, t, workers, routine=True), t, True, workers.workspace)

    def terminal(self) -> Floats:
        if (terminal := self.functions.terminal) is None:
            return np.zeros(self.count)
        calls = Calls.of_states(self.grid.points, self.criterion.stages)
        return self.criterion.sign * terminal.evaluate(calls)[0]

    def initial_weights(self) -> Floats:
        if self.problem.initial is None:
            return self.grid.uniform_weights()
        states, weights = read_states(self.problem.initial, self.problem.states, "initial")
        first, size = np.zeros(1, np.int64), np.array([len(weights)])
        links = self.grid.spread(np.array(states.T, order="C"), size, weights.copy(), first)
        return np.bincount(links.columns, links.weights, self.count).astype(np.float64)
