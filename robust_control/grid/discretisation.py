"""Every choice that turns a problem into a finite one."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Floats, product
from robust_control.data.laws import Laws
from robust_control.functions.calls import Calls
from robust_control.functions.model import FrozenModel
from robust_control.grid.choices import Choices
from robust_control.grid.nodes import FEWER_NODES, axes_of, including, node_count, nodes_of
from robust_control.grid.rules import ActionRules
from robust_control.models.problem import Problem
from robust_control.models.spaces import Finite, Spaces
from robust_control.runtime.memory import large, require_memory

_SAMPLED = 512
_RESPONSES_AT_ONCE = 16  # inputs of the recourse, at least


class Polishing(NamedTuple):
    """These decisions are also taken between their nodes, to within a cost of `tolerance` at each state."""

    names: tuple[str, ...]
    tolerance: float


@dataclass(frozen=True, eq=False)
class Discretisation:
    states: Mapping[str, Floats]  # every variable's nodes, discrete ones too
    actions: Mapping[str, Floats]  # empty if a policy is given
    disturbances: Mapping[str, Floats]
    points: int | None = None  # of each law at most; None for the laws' own default
    detail: int = 0  # how often nature's short moves have been doubled in number
    curved: tuple[str, ...] = ()  # the states along which interpolation allows for curvature
    polishing: Polishing | None = None
    recourse: Mapping[str, Floats] = field(default_factory=dict)  # empty if a policy gives it
    # Of the nodes of what one step passes to the next, against the states'. None on a grid of the user's.
    density: float | None = None
    passed: Mapping[str, Floats] = field(default_factory=dict)  # further nodes for that

    @property
    def decisions(self) -> dict[str, Floats]:
        return {**self.actions, **self.recourse}

    def deciding_on(self, nodes: Mapping[str, Floats]) -> "Discretisation":
        """With these nodes for the decisions, and without the decisions that they do not name."""
        actions, recourse = (
            {k: nodes[k] for k in own if k in nodes} for own in (self.actions, self.recourse)
        )
        return replace(self, actions=actions, recourse=recourse)

    @property
    def corrected(self) -> bool:
        return bool(self.curved) or self.polishing is not None

    def intervals(self, problem: Problem) -> dict[str, Floats]:
        """The nodes of every Interval."""
        spaces, nodes = (
            problem.flat.spaces,
            {**self.states, **self.actions, **self.disturbances, **self.recourse},
        )
        return {name: axis.copy() for name, axis in nodes.items() if spaces[name].continuous}


def discretise(model: FrozenModel, chosen: Mapping[str, Any], decisions: Spaces) -> Discretisation:
    """`chosen` has each Interval's nodes or their count, and `decisions` are those that no policy gives.

    What would not fit in memory is refused first.
    """
    problem, flat = model.problem, model.problem.flat
    actions, recourse = (
        {k: s for k, s in own.items() if k in decisions} for own in (flat.actions, flat.recourse)
    )
    known = [node_count(s, chosen.get(k)) for k, s in actions.items() if s.continuous or not s.varies]
    slots = np.prod(known, dtype=float)
    noun = f"states, each with {slots:,.0f} actions" if problem.actions and actions else "states"
    states = axes_of(flat.states, chosen, _state_bytes(problem) + slots * _row_bytes(problem, 1), noun)
    disturbances = axes_of(flat.disturbances, chosen, 1024, "disturbance nodes")

    spans = _spans(ActionRules(model.steps.whole), actions, lambda t: product(states))
    _require_rows(model, math.prod(map(len, states)), _slots(spans, chosen))
    plan = Discretisation(
        dict(zip(flat.states, states, strict=True)),
        _decision_nodes(spans, chosen),
        dict(zip(flat.disturbances, disturbances, strict=True)),
    )
    if model.steps.respond is None or not recourse:
        return plan
    spans = _spans(ActionRules(model.steps.respond), recourse, partial(_some_seen, model, plan))
    slots = _slots(spans, chosen)
    require_memory(
        _RESPONSES_AT_ONCE * slots * _row_bytes(problem, 1),
        f"{large(slots)} choices of recourse",
        FEWER_NODES,
    )
    return replace(plan, recourse=_decision_nodes(spans, chosen))


def _slots(spans: Spaces, chosen: Mapping[str, Any]) -> int:
    return math.prod(int(node_count(space, chosen.get(name))) for name, space in spans.items())


def _decision_nodes(spans: Spaces, chosen: Mapping[str, Any]) -> dict[str, Floats]:
    return {k: s.codes if isinstance(s, Finite) else nodes_of(s, chosen.get(k)) for k, s in spans.items()}


def _some_seen(model: FrozenModel, plan: Discretisation, t: int) -> Floats:
    """A sample of the recourse's inputs, rich in extremes."""
    rng, whole = np.random.default_rng(0), model.steps.whole

    def picks(axes: Mapping[str, Floats]) -> Floats:
        levels = np.clip(rng.uniform(-0.5, 1.5, (len(axes), _SAMPLED)), 0, 1 - 1e-9)
        return np.stack(
            [nodes[(len(nodes) * own).astype(int)] for nodes, own in zip(axes.values(), levels, strict=True)],
            axis=1,
        )

    states, rules = picks(plan.states), ActionRules(whole)
    actions = rules.at_places(
        states, np.clip(rng.uniform(-0.5, 1.5, (_SAMPLED, len(whole.decisions))), 0, 1), t
    )
    rules.drop_infeasible(choices := Choices.single(states, actions), t)
    kept = choices.available[:, 0] | ~choices.available.any()
    return whole.dynamics.evaluate(
        t, Calls.of_points(states[kept], actions[kept], picks(plan.disturbances)[kept])
    ).T


def require_room(model: FrozenModel, plan: Discretisation) -> None:
    _require_rows(
        model, math.prod(map(len, plan.states.values())), math.prod(map(len, plan.actions.values()))
    )


def _require_rows(model: FrozenModel, count: int, slots: float) -> None:
    problem = model.problem
    row_bytes = _row_bytes(problem, (problem.period or 1) if ActionRules(model.steps.whole).timed else 1)
    what = f"{count:,} states × {slots:,} actions"
    require_memory(count * (_state_bytes(problem) + slots * row_bytes), what, FEWER_NODES)


def _state_bytes(problem: Problem) -> int:
    """The memory for each state: its coordinates and, at each stage, its value, bends and decision."""
    variables = len(problem.flat.states) + len(problem.flat.actions)
    return 8 * len(problem.flat.states) + 128 + problem.criterion.stages * (24 + 8 * variables)


def with_knots(problem: Problem, chosen: Mapping[str, Any], laws: Laws) -> dict[str, Any]:
    """A conditional law bends at its knots, so they are nodes whatever the others are."""
    knots = {split.name: split.knots for split in laws.splits if split.knots is not None}
    # A disturbance with the same space is usually that state's next value, and nature will want them too.
    knots |= {
        name: own
        for name, space in problem.flat.disturbances.items()
        for state, own in knots.items()
        if name in chosen and problem.flat.states.get(state) == space
    }
    spaces = {**problem.flat.states, **problem.flat.disturbances}
    return {**chosen} | {k: including(nodes_of(spaces[k], chosen[k]), own) for k, own in knots.items()}


def _spans(rules: ActionRules, spaces: Spaces, inputs: Callable[[int], Floats]) -> Spaces:
    """Each decision's range over the `inputs` at every stage."""
    if not any(space.varies for space in spaces.values()):
        return spaces
    rng, found = np.random.default_rng(0), []
    for t in range(rules.step.problem.criterion.stages if rules.ends_timed else 1):
        states, actions = inputs(t), None
        if rules.dependent:
            states = np.repeat(states, max(4, _SAMPLED // len(states)), axis=0)
            actions = rules.at_places(states, rng.uniform(-1, 2, (len(states), len(spaces))).clip(0, 1), t)
        found.append(
            [(low.min(), high.max()) for low, high, _ in (rules.ends(k, states, t, actions) for k in spaces)]
        )
    lows, highs = np.min(found, axis=0)[:, 0], np.max(found, axis=0)[:, 1]
    return {
        name: replace(space, low=low, high=max(low, high)) if space.varies else space  # type: ignore[type-var]
        for (name, space), low, high in zip(spaces.items(), lows, highs, strict=True)
    }


def _row_bytes(problem: Problem, offers: int) -> int:
    """The memory for each state-action pair: its bounds, its action in each offer, and passing indices."""
    return 8 * (problem.period or 1) + (8 * len(problem.flat.actions) + 1) * offers + 32
