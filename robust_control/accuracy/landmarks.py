"""Values that deserve to be nodes, because the model jumps or has a kink there."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from robust_control.arrays import Floats
from robust_control.functions.model import FrozenModel
from robust_control.functions.thresholds import thresholds
from robust_control.grid.look_ahead import GridPolicy
from robust_control.grid.region import Region

_MOST_STAGES = 12
_MOST_VALUES = 12  # for one variable
_BESIDE = 1e-7  # of the range


class Landmarks:
    def __init__(self, model: FrozenModel, policy: GridPolicy | None) -> None:
        problem, functions = (
            model.problem,
            [*model.by_role(model.steps).values(), *(policy.functions if policy else ())],
        )
        stages = problem.criterion.stages
        self._found: dict[str, dict[float, bool]] = defaultdict(dict)  # each value, and whether it is a jump
        self._edges: dict[str, Floats] = defaultdict(lambda: np.empty(0))
        for each in functions:
            some = np.unique(np.linspace(0, stages - 1, _MOST_STAGES).round()) if each.timed else [0]
            for t in [stages] if each.function.role == "terminal" else some:
                trace = each.trace(int(t))
                for (source, column), value, jumps in () if trace is None else sorted(thresholds(trace)):
                    own = self._found[list(each.function.sources[source])[column]]
                    own[value] = jumps or own.get(value, False)

    def note_edges(self, regions: Sequence[Region]) -> None:
        """Where dead ends begin at the same value of a variable, whatever the others are."""
        grid = regions[0].grid
        edges = np.concatenate([region.stand_ins[~region.alive] for region in regions])
        for k, (name, values) in enumerate(zip(grid.spaces, edges.T, strict=True)):
            if k in grid.interpolated:
                outlines = np.concatenate([region.outline.axes[k] for region in regions])
                values = np.setdiff1d(values, outlines).round(7 - int(np.log10(np.ptp(outlines))))
                if len(values := np.unique(values)) <= 2 * len(regions):
                    self._edges[name] = np.union1d(self._edges[name], values)

    def at(self, name: str, low: float, high: float) -> Floats:
        """Those within a range."""
        return np.array([value for value in self._found[name] if low <= value <= high][:_MOST_VALUES])

    def around(self, name: str, low: float, high: float) -> Floats:
        """The same, with a node just to either side of each jump, so that no wide cell spans it."""
        values, step = self.at(name, low, high), _BESIDE * (high - low)
        jumps = np.array([value for value in values if self._found[name][value]])
        return np.concatenate([values, jumps - step, jumps + step, self._edges[name]])
