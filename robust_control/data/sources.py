"""What a law is made from: the data as given, which can be put on any number of points."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.merging import MOST_POINTS, Line, Weighted, tally
from robust_control.data.thinning import Scatter
from robust_control.models.spaces import Spaces


class Source(ABC):
    def __init__(self, spaces: Spaces) -> None:
        self.spaces = dict(spaces)
        self._versions: dict[int, Weighted] = {}

    @property
    @abstractmethod
    def finest(self) -> int:
        """The number of points beyond which nothing is gained."""

    @property
    @abstractmethod
    def complete(self) -> bool:
        """Whether the finest version is the law itself."""

    @property
    @abstractmethod
    def default_count(self) -> int: ...

    @abstractmethod
    def draw(self, rng: np.random.Generator, count: int) -> Floats: ...

    @abstractmethod
    def _make(self, count: int) -> Weighted: ...

    @property
    def discrete(self) -> bool:
        return not any(space.continuous for space in self.spaces.values())

    def on(self, count: int) -> Weighted:
        """The law on at most `count` points."""
        count = min(count, self.finest)
        if count not in self._versions:
            self._versions[count] = self._make(count)
        return self._versions[count]


class Points(Source):
    """Samples, or points with weights."""

    def __init__(self, points: Floats, weights: Floats | None, spaces: Spaces) -> None:
        super().__init__(spaces)
        self._points, self._weights = points, weights

    @cached_property
    def _full(self) -> Weighted:
        return tally(self._points, self._weights)

    @cached_property
    def _merger(self) -> Line | Scatter:
        spaces = list(self.spaces.values())
        if len(spaces) == 1:
            return Line(self._full, spaces[0].continuous)
        return Scatter(self._full, np.array([space.kind is object for space in spaces]))

    @property
    def finest(self) -> int:
        return len(self._full.weights)

    @property
    def complete(self) -> bool:
        return True

    @property
    def default_count(self) -> int:
        return self.finest if self.discrete else MOST_POINTS

    def _make(self, count: int) -> Weighted:
        return self._full if count == self.finest else self._merger.merge(count)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if self._weights is None:
            return self._points[rng.integers(len(self._points), size=count)]
        return rng.choice(self._full.points, count, p=self._full.weights)
