"""The ball that each state faces."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Columns, Floats, Ints, distinct_rows, product
from robust_control.data.laws import Laws
from robust_control.grid.support import Support
from robust_control.models.problem import Problem
from robust_control.sets.ambiguity import Ambiguity

_MOST_PROBED_SAMPLES = 2048


class Facing(NamedTuple):
    """For each of some states: `size` points of the support, their nominal weights, and the radius."""

    support: Support
    point_start: Ints
    size: Ints
    weights: Floats
    targets: Columns  # laid out like the weights: each one's point
    weight_start: Ints
    radii: Floats


class Nature:
    def __init__(
        self, problem: Problem, laws: Laws, ambiguity: Ambiguity, nodes: Mapping[str, Floats]
    ) -> None:
        self.laws, self.ambiguity, self._spaces = laws, ambiguity, problem.disturbances
        self._axes = list(nodes.values())
        self._recurring = problem.horizon is None  # stages come round again, so their supports are kept
        self._supports: dict[int, Support] = {}

    def probes(self) -> Floats:
        """The disturbances `(dξ, n)` that test for leaving the state space. They ignore the ball."""
        samples = np.concatenate([law.points for law in self.laws.laws])
        samples = samples[:: -(-len(samples) // _MOST_PROBED_SAMPLES)]
        return np.ascontiguousarray(distinct_rows(np.concatenate([product(self._axes), samples]))[0].T)

    def facing(self, states: Floats, t: int) -> Facing:
        key, used = t if self.laws.timed else 0, self.laws.in_force(t)
        if (support := self._supports.get(key)) is None:
            laws, radii = [self.laws.laws[k] for k in used], [self.ambiguity.radii[k] for k in used]
            support = Support(laws, radii, self.ambiguity.ball, self._spaces, self._axes)
            self._supports = (self._supports if self._recurring else {}) | {key: support}
        groups = used.searchsorted(self.laws.groups(states, t))
        start = support.start[groups]
        return Facing(
            support,
            start,
            support.size[groups],
            support.weights,
            support.targets,
            start,
            support.radii[groups],
        )
