"""Every choice that turns a problem into a finite one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Floats, product
from robust_control.data.laws import Laws
from robust_control.functions.model import FrozenModel
from robust_control.grid.nodes import FEWER_NODES, axes_of, including, node_count, nodes_of
from robust_control.grid.rules import ActionRules
from robust_control.models.problem import Problem
from robust_control.models.spaces import Finite, Space, Spaces
from robust_control.runtime.memory import require_memory


class Polishing(NamedTuple):
    """These actions are also taken between their nodes, to within a cost of `tolerance` at each state."""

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

    @property
    def corrected(self) -> bool:
        return bool(self.curved) or self.polishing is not None

    def intervals(self, problem: Problem) -> dict[str, Floats]:
        """The nodes of every Interval."""
        spaces = {**problem.states, **problem.actions, **problem.disturbances}
        nodes = {**self.states, **self.actions, **self.disturbances}
        return {name: axis.copy() for name, axis in nodes.items() if spaces[name].continuous}


def discretise(model: FrozenModel, chosen: Mapping[str, Any], actions: Spaces) -> Discretisation:
    """`chosen` has each Interval's nodes or their count, and `actions` are those to be decided.

    What would not fit in memory is refused first.
    """
    problem, rules = model.problem, ActionRules(model)
    known = [node_count(s, chosen.get(k)) for k, s in actions.items() if s.continuous or not s.varies]
    slots = np.prod(known, dtype=float)
    noun = f"states, each with {slots:,.0f} actions" if actions else "states"
    states = axes_of(problem.states, chosen, _state_bytes(problem) + slots * _row_bytes(problem, 1), noun)
    disturbances = axes_of(problem.disturbances, chosen, 1024, "disturbance nodes")

    spans = {name: _span(rules, problem, name, states) for name in actions}
    slots = math.prod(int(node_count(space, chosen.get(name))) for name, space in spans.items())
    _require_rows(model, math.prod(map(len, states)), slots)
    return Discretisation(
        dict(zip(problem.states, states, strict=True)),
        {k: s.codes if isinstance(s, Finite) else nodes_of(s, chosen.get(k)) for k, s in spans.items()},
        dict(zip(problem.disturbances, disturbances, strict=True)),
    )


def require_room(model: FrozenModel, plan: Discretisation) -> None:
    _require_rows(
        model, math.prod(map(len, plan.states.values())), math.prod(map(len, plan.actions.values()))
    )


def _require_rows(model: FrozenModel, count: int, slots: float) -> None:
    problem = model.problem
    row_bytes = _row_bytes(problem, (problem.period or 1) if ActionRules(model).timed else 1)
    what = f"{count:,} states × {slots:,} actions"
    require_memory(count * (_state_bytes(problem) + slots * row_bytes), what, FEWER_NODES)


def _state_bytes(problem: Problem) -> int:
    """The memory for each state: its coordinates and, at each stage, its value, bends and decision."""
    variables = len(problem.states) + len(problem.actions)
    return 8 * len(problem.states) + 128 + problem.criterion.stages * (24 + 8 * variables)


def with_knots(problem: Problem, chosen: Mapping[str, Any], laws: Laws) -> dict[str, Any]:
    """A conditional law bends at its knots, so they are nodes whatever the others are."""
    knots = {split.name: split.knots for split in laws.splits if split.knots is not None}
    # A disturbance with the same space is usually that state's next value, and nature will want them too.
    knots |= {
        name: own
        for name, space in problem.disturbances.items()
        for state, own in knots.items()
        if name in chosen and problem.states.get(state) == space
    }
    spaces = {**problem.states, **problem.disturbances}
    return {**chosen} | {k: including(nodes_of(spaces[k], chosen[k]), own) for k, own in knots.items()}


def _span(rules: ActionRules, problem: Problem, name: str, axes: list[Floats]) -> Space:
    """An action's range over every state and stage."""
    if not (space := problem.actions[name]).varies:
        return space
    states, stages = product(axes), range(problem.criterion.stages if rules.ends_timed else 1)
    ends = np.array(
        [(low.min(), high.max()) for low, high, _ in (rules.ends(name, states, t) for t in stages)]
    )
    return replace(space, low=ends[:, 0].min(), high=max(ends[:, 0].min(), ends[:, 1].max()))


def _row_bytes(problem: Problem, offers: int) -> int:
    """The memory for each state-action pair: its bounds, its action in each offer, and passing indices."""
    return 8 * (problem.period or 1) + (8 * len(problem.actions) + 1) * offers + 32
