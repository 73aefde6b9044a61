"""Running policies on the true dynamics, on random draws or on history."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from robust_control.arrays import Array, Floats, Ints
from robust_control.errors import ModelError
from robust_control.models.criterion import Criterion
from robust_control.models.data import named_columns
from robust_control.models.laws import read_laws
from robust_control.models.points import read_states, split_columns
from robust_control.models.problem import Problem
from robust_control.models.spaces import decode_columns
from robust_control.models.tabular import TabularMDP
from robust_control.models.values import as_array, read_rng, whole_number
from robust_control.policies import TablePolicy, read_grid_policy
from robust_control.runtime.memory import require_memory
from robust_control.runtime.progress import Progress
from robust_control.solution import Solution
from robust_control.solving import Model, check_model
from robust_control.stages.calling import Calls, Functions
from robust_control.stages.choices import ActionRules
from robust_control.stages.leaving import check_next_states
from robust_control.stages.snapshot import freeze_problem

if TYPE_CHECKING:
    import xarray

_NEGLIGIBLE_WEIGHT = 1e-6
_DIMS = ("policy", "run", "step")


def simulate(
    model: Model,
    policy: Any,
    *,
    data: Any = None,
    paths: Any = None,
    initial: Any = None,
    t0: int = 0,
    steps: int | None = None,
    runs: int = 1,
    rng: Any = None,
    progress: bool | None = None,
) -> "xarray.Dataset":
    """Run policies on the model's own dynamics, with no grid.

    Args:
        model: A `Problem` or a `TabularMDP`.
        policy: Anything that `evaluate` takes, or a dict of policies by label. They share the draws.
        data: The law to draw a `Problem`'s disturbances from, in any form that `solve` takes.
        paths: History to replay, in place of `data`: a series is one run, and `(runs, steps)` is several.
            With several disturbances, add a last axis or give them by name. For a tabular model, next states.
        initial: The first state, or an `Empirical` over states. By default the model's `initial`.
        t0: The first stage.
        steps: By default the length of `paths`, the rest of the horizon, or as many as have a discounted
            weight above 1e-6.
        runs: How many runs to draw.
        rng: A seed or a `numpy.random.Generator`.
        progress: Whether to show a progress bar.

    Returns:
        Every variable and the stage's `cost` or `reward` over `(policy, run, step)`. Over `(policy, run)`:
        each state's `final_` value, and `total`, which is the discounted sum with any terminal payment or,
        under the average criterion, the mean. A name that the model uses itself gains an underscore.
    """
    check_model(model)
    criterion, rng = model.criterion, read_rng(rng)
    if data is not None and paths is not None:
        raise ModelError("Give either data= to draw from or paths= to replay, not both.")
    world = (
        _TableWorld(model, data) if isinstance(model, TabularMDP) else _GridWorld(model, data, paths is None)
    )
    rules = {label: world.read_policy(each) for label, each in _labelled(policy, model).items()}
    t0, runs = criterion.stage_of(t0), whole_number(runs, "runs", least=1)
    history = None if paths is None else world.read_paths(paths, one_step=1 in (steps, criterion.horizon))
    if history is not None and len(history) > 1:
        if runs not in (1, len(history)):
            raise ModelError(f"paths holds {len(history)} runs, but runs={runs}. Leave runs out.")
        runs = len(history)
    steps = _count_steps(steps, t0, criterion, history)
    size = len(rules) * runs * steps
    require_memory(24 * size * world.variables, f"{size:,} simulated steps", "Use fewer runs or steps.")

    states = [world.first_states(initial, runs, rng)] * len(rules)
    records: list[list[dict[str, Array]]] = [[] for _ in rules]
    with Progress(progress, steps, "step") as bar:
        for step in range(steps):
            t = criterion.stage_of(t0 + step)
            luck = world.draw(t, runs, rng, None if history is None else history[:, step])
            for k, rule in enumerate(rules.values()):
                states[k], record = world.step(rule, states[k], luck, t, t0 + step, size)
                records[k].append(record)
            bar.advance()
    return _dataset(world, list(rules), records, states, t0)


def _labelled(policy: Any, model: Model) -> dict[Any, Any]:
    if not isinstance(policy, Mapping):
        return {"policy": policy}
    if not policy:
        raise ModelError("The dict of policies is empty. Give at least one.")
    holds_policies = any(isinstance(each, Solution) or callable(each) for each in policy.values())
    by_state = (
        isinstance(model, TabularMDP) and not holds_policies and any(s in policy for s in model.labels.states)
    )
    return {"policy": policy} if by_state else dict(policy)


def _count_steps(steps: Any, t0: int, criterion: Criterion, history: Array | None) -> int:
    if steps is not None:
        steps = whole_number(steps, "steps", least=1)
    elif history is not None:
        steps = history.shape[1]
    elif criterion.horizon is not None:
        steps = criterion.horizon - t0
    elif criterion.average:
        raise ModelError("Under the average criterion, say how long to run with steps=.")
    else:
        steps = math.ceil(
            math.log(_NEGLIGIBLE_WEIGHT) / math.log(max(criterion.discount, _NEGLIGIBLE_WEIGHT))
        )
    if history is not None and steps > history.shape[1]:
        raise ModelError(f"steps={steps}, but paths has only {history.shape[1]} steps. Leave steps out.")
    if criterion.horizon is not None and t0 + steps > criterion.horizon:
        raise ModelError(
            f"{steps} steps from t0={t0} pass the horizon of {criterion.horizon}. Pass steps=, or cut a long "
            f"series into runs of shape (runs, {criterion.horizon - t0})."
        )
    return int(steps)


def _as_runs(values: Array, one_step: bool) -> Array:
    """A column vector is one run, unless runs have just one step."""
    values = values[..., 0] if values.ndim == 3 and values.shape[2] == 1 else values
    if values.ndim not in (1, 2) or not values.size:
        raise ModelError(f"paths has shape {values.shape}. Give one series, or an array (runs, steps).")
    return values.reshape(1, -1) if values.ndim == 1 or (values.shape[1] == 1 and not one_step) else values


class _GridWorld:
    def __init__(self, problem: Problem, data: Any, drawing: bool) -> None:
        self.problem = problem = freeze_problem(problem)
        if drawing and data is None:
            raise ModelError("Give data= to draw the disturbances from, or paths= to replay.")
        self.criterion, self._functions = problem.criterion, Functions(problem)
        self._laws = read_laws(data, problem) if drawing else None
        self._rules = ActionRules(problem, self._functions, np.empty((0, 0)))
        self.names = [*problem.states, *problem.actions, *problem.disturbances]
        self.variables = len(self.names) + 1

    def read_policy(self, policy: Any) -> Any:
        return read_grid_policy(policy, self.problem)

    def read_paths(self, paths: Any, one_step: bool) -> Floats:
        spaces = self.problem.disturbances
        if named_columns(paths) is not None:
            columns = split_columns(paths, spaces, "paths")
        elif len(spaces) == 1:
            columns = [paths]
        elif (array := as_array(paths, "paths")).shape[-1:] == (len(spaces),):
            columns, one_step = list(np.moveaxis(array, -1, 0)), True
        else:
            raise ModelError(f"paths has shape {array.shape}. Its last axis must hold {list(spaces)}.")
        remedy = "Widen the space or correct the values."
        codes = [
            _as_runs(s.encode(c, f"paths for {k!r}", remedy), one_step)
            for (k, s), c in zip(spaces.items(), columns, strict=True)
        ]
        if len({column.shape for column in codes}) > 1:
            raise ModelError(f"paths have shapes {[column.shape for column in codes]}. Make them alike.")
        return np.stack(codes, axis=-1)

    def first_states(self, initial: Any, runs: int, rng: np.random.Generator) -> Floats:
        spaces, initial = self.problem.states, self.problem.initial if initial is None else initial
        if initial is not None:
            states, weights = read_states(initial, spaces, "initial")
            return rng.choice(states, runs, p=weights)
        draws = [
            rng.uniform(*s.ends, runs) if s.continuous else rng.choice(s.members(), runs)
            for s in spaces.values()
        ]
        return np.stack(draws, axis=1)

    def draw(self, t: int, runs: int, rng: np.random.Generator, replayed: Floats | None) -> Floats:
        """A disturbance for each run under each law that may apply: `(laws, runs, dξ)`."""
        if self._laws is None:
            assert replayed is not None
            return np.broadcast_to(replayed, (1, runs, replayed.shape[1]))
        return np.stack([self._laws.laws[k].draw(rng, runs) for k in self._laws.in_force(t)])

    def step(
        self, rule: Any, states: Floats, luck: Floats, t: int, clock: int, work: int
    ) -> tuple[Floats, dict[str, Array]]:
        problem, laws = self.problem, self._laws
        actions = self._rules.accept(states, rule.actions(states, clock), t).actions
        points = luck[
            0 if laws is None else laws.in_force(t).searchsorted(laws.groups(states, t)),
            np.arange(len(states)),
        ]
        calls = Calls.of_points(states, actions, points, t)
        recheck = "t" in self._functions.dynamics.sources | self._functions.payoff.sources
        following = self._functions.dynamics.evaluate(calls, work, recheck)
        check_next_states(problem, self._functions.dynamics, calls, following)
        record = (
            self.describe(states)
            | decode_columns(problem.actions, actions)
            | decode_columns(problem.disturbances, points)
        )
        record[""] = self._functions.payoff.evaluate(calls, work, recheck)[0]
        return np.stack(
            [s.nearest(x) for s, x in zip(problem.states.values(), following, strict=True)], axis=1
        ), record

    def describe(self, states: Floats) -> dict[str, Array]:
        return decode_columns(self.problem.states, states)

    def terminal(self, states: Floats) -> Floats:
        terminal = self._functions.terminal
        return (
            np.zeros(len(states))
            if terminal is None
            else terminal.evaluate(Calls.of_states(states, self.criterion.stages))[0]
        )


class _TableWorld:
    names, variables = ("state", "action", "next_state"), 4

    def __init__(self, mdp: TabularMDP, data: Any) -> None:
        if data is not None:
            raise ModelError("A TabularMDP draws from its own transitions. Drop data=.")
        self.mdp, self.criterion = mdp, mdp.criterion

    def read_policy(self, policy: Any) -> TablePolicy:
        return TablePolicy(policy, self.mdp)

    def read_paths(self, paths: Any, one_step: bool) -> Ints:
        return _as_runs(self.mdp.state_indices(paths, "A next state in paths"), one_step)

    def first_states(self, initial: Any, runs: int, rng: np.random.Generator) -> Ints:
        weights = self.mdp.initial_weights if initial is None else self.mdp.read_initial(initial)
        return rng.choice(len(weights), runs, p=weights)

    def draw(self, t: int, runs: int, rng: np.random.Generator, replayed: Ints | None) -> Any:
        return *rng.random((2, runs)), None if replayed is None else np.broadcast_to(replayed, runs)

    def step(
        self, rule: TablePolicy, states: Ints, luck: Any, t: int, clock: int, work: int
    ) -> tuple[Ints, dict[str, Array]]:
        mdp, layer, mix = self.mdp, self.mdp.layer(t), rule.mix(clock)
        (count, slots), (for_action, for_successor, following) = mdp.shape, luck
        first, last = mix.rows.searchsorted([states * slots, (states + 1) * slots])
        rows = mix.rows[_pick(mix.shares, first, last, for_action)]
        first, last = layer.bounds[rows], layer.bounds[rows + 1]
        if following is None:
            if (blind := layer.unobserved[rows]).any():
                raise ModelError(
                    f"There are no counts to draw from at {mdp.labels.pair(rows[blind.argmax()])}. Add some."
                )
            entries = _pick(layer.probabilities, first, last, for_successor)
            following = layer.successors[entries].astype(np.int64)
        elif len(layer.entry_costs):
            entries = layer.keys.searchsorted(wanted := rows * count + following).clip(
                max=len(layer.keys) - 1
            )
            if (unlisted := layer.keys[entries] != wanted).any():
                where = mdp.labels.transition(wanted[unlisted.argmax()])
                raise ModelError(f"paths asks for {where}, which the support rules out. Widen the support.")
        cost = layer.pair_costs[rows] + (layer.entry_costs[entries] if len(layer.entry_costs) else 0)
        record = self.describe(states) | {
            "action": mdp.action_array[rows % slots],
            "next_state": mdp.state_array[following],
        }
        return following, record | {"": self.criterion.sign * cost}

    def describe(self, states: Ints) -> dict[str, Array]:
        return {"state": self.mdp.state_array[states]}

    def terminal(self, states: Ints) -> Floats:
        return self.criterion.sign * self.mdp.terminal_costs[states]


def _pick(masses: Floats, first: Ints, last: Ints, levels: Floats) -> Ints:
    """In each range of `masses`, the entry in which the running total passes a level."""
    place, left, fallback = first.copy(), levels.copy(), first.copy()
    pending = np.arange(len(first))
    while len(pending):
        mass = masses[place[pending]]
        fallback[pending[mass > 0]] = place[pending[mass > 0]]
        left[pending] -= mass
        pending = pending[(left[pending] >= 0) & (place[pending] + 1 < last[pending])]
        place[pending] += 1
    return fallback


def _dataset(
    world: Any, labels: list[Any], records: list[list[dict[str, Array]]], ends: list[Any], t0: int
) -> "xarray.Dataset":
    import xarray

    criterion, steps = world.criterion, len(records[0])
    arrays = {
        name: np.stack([np.stack([r[name] for r in run], axis=1) for run in records])
        for name in records[0][0]
    }
    payments = arrays.pop("")
    total = (
        payments.mean(axis=2)
        if criterion.average
        else (payments * criterion.discount ** np.arange(steps)).sum(axis=2)
    )
    if t0 + steps == criterion.horizon:
        total += criterion.discount**steps * np.stack([world.terminal(states) for states in ends])

    def free(name: str) -> str:
        return free(name + "_") if name in world.names else name

    payoff = free("cost" if criterion.sign > 0 else "reward")
    variables: dict[str, Any] = {
        free(name) if name in _DIMS else name: (_DIMS, array) for name, array in arrays.items()
    }
    variables |= {payoff: (_DIMS, payments), free("total"): (_DIMS[:2], total)}
    finals = [world.describe(states) for states in ends]
    variables |= {
        free(f"final_{name}"): (_DIMS[:2], np.stack([final[name] for final in finals])) for name in finals[0]
    }
    coords: dict[str, Any] = {"policy": labels, "run": np.arange(total.shape[1]), "step": np.arange(steps)}
    if criterion.timed:
        coords["t"] = ("step", (t0 + np.arange(steps)) % criterion.stages)
    return xarray.Dataset(
        variables, coords, {"payoff": payoff, "total": free("total"), "criterion": str(criterion)}
    )
