"""Values that deserve to be nodes, because the model jumps or has a kink there."""

from collections import defaultdict

import numpy as np

from robust_control.arrays import Floats
from robust_control.functions.model import FrozenModel
from robust_control.functions.thresholds import thresholds
from robust_control.grid.look_ahead import GridPolicy

_MOST_STAGES = 12
_MOST_VALUES = 12  # for one variable
_BESIDE = 1e-7  # of the range


class Landmarks:
    def __init__(self, model: FrozenModel, policy: GridPolicy | None) -> None:
        problem, functions = model.problem, [*model.by_role.values(), *(policy.functions if policy else ())]
        names = [list(spaces) for spaces in (problem.states, problem.actions, problem.disturbances)]
        stages = problem.criterion.stages
        self._found: dict[str, dict[float, bool]] = defaultdict(dict)  # each value, and whether it is a jump
        for each in functions:
            some = np.unique(np.linspace(0, stages - 1, _MOST_STAGES).round()) if each.timed else [0]
            for t in [stages] if each.function.role == "terminal" else some:
                trace = each.trace(int(t))
                for (source, column), value, jumps in () if trace is None else sorted(thresholds(trace)):
                    own = self._found[names[source][column]]
                    own[value] = jumps or own.get(value, False)

    def at(self, name: str, low: float, high: float) -> Floats:
        """Those within a range."""
        return np.array([value for value in self._found[name] if low <= value <= high][:_MOST_VALUES])

    def around(self, name: str, low: float, high: float) -> Floats:
        """The same, with a node just to either side of each jump, so that no wide cell spans it."""
        values, step = self.at(name, low, high), _BESIDE * (high - low)
        jumps = np.array([value for value in values if self._found[name][value]])
        return np.concatenate([values, jumps - step, jumps + step])
