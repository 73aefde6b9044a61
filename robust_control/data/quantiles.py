"""The quantiles of many laws, looked up together. Points are ordered by their first variable."""

import numpy as np

from robust_control.arrays import Floats, Ints, offsets
from robust_control.data.merging import Weighted


class SampleQuantiles:
    """Equally likely samples need no search."""

    def __init__(self, samples: list[Floats]) -> None:
        self._points = np.concatenate([part[np.argsort(part[:, 0], kind="stable")] for part in samples])
        self._bounds = offsets(np.array([len(part) for part in samples]))

    def at(self, laws: Ints, levels: Floats) -> Floats:
        sizes = self._bounds[laws + 1] - self._bounds[laws]
        return self._points[self._bounds[laws] + (levels * sizes).astype(np.int64)]


class WeightedQuantiles:
    def __init__(self, laws: list[Weighted]) -> None:
        self._points = np.concatenate([law.points for law in laws])
        self._starts = np.concatenate(
            [k + np.append(0, law.weights[:-1].cumsum()) for k, law in enumerate(laws)]
        )

    def at(self, laws: Ints, levels: Floats) -> Floats:
        return self._points[np.searchsorted(self._starts, laws + levels, side="right") - 1]
