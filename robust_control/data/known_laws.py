"""SciPy distributions of the whole disturbance, conditioned on its space."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from robust_control.arrays import Bools, Floats, product
from robust_control.data.marginals import Density, check_mass, read_marginal
from robust_control.data.merging import MOST_POINTS, Weighted
from robust_control.data.products import NEGLIGIBLE, likeliest, multiply, scatter
from robust_control.data.sources import Points, Source
from robust_control.errors import ModelError
from robust_control.models.encoding import split_columns
from robust_control.models.spaces import Interval, Spaces

_CLOUD_SIZES = (2**14, 2**16, 2**18)
_FINEST = _CLOUD_SIZES[-1]
_CLOUD_A_POINT = 16
_LEAST_ON_AN_AXIS = 64
_JOINT_DRAWS = 2**17
_MOST_MEMBERS = 2**20


def read_known_law(data: Any, spaces: Spaces, what: str) -> Source | None:
    """None if the data are not distributions."""
    if _is_distribution(data):
        if not hasattr(data, "support"):
            return _read_joint(data, spaces)
        data = [data]
    if isinstance(data, Mapping):
        data = split_columns(data, spaces, what)
    if not (isinstance(data, list | tuple) and any(map(_is_distribution, data[: len(spaces)]))):
        return None
    if len(data) != len(spaces) or not all(map(_is_distribution, data)):
        raise ModelError(
            f"{what} needs one distribution for each of {list(spaces)}, as a dict by name, or samples of all "
            "of them. For one distribution a stage, use rc.PerStage."
        )
    marginals = list(map(read_marginal, data, spaces, spaces.values()))
    return marginals[0] if len(marginals) == 1 else Independent(marginals, spaces)


def _is_distribution(data: Any) -> bool:
    return any(callable(getattr(data, method, None)) for method in ("rvs", "icdf"))


def _read_joint(distribution: Any, spaces: Spaces) -> Source:
    draws = _draws_inside(distribution, spaces, np.random.default_rng(0), _JOINT_DRAWS)
    check_mass(len(draws) / _JOINT_DRAWS, str(dict(spaces)))
    members = np.prod([space.count for space in spaces.values()], dtype=float)
    if hasattr(distribution, "pmf") and members <= _MOST_MEMBERS:
        points = product([space.members() for space in spaces.values()])
        masses = np.nan_to_num(distribution.pmf(points.astype(np.int64)))
        return Points(points[masses > 0], masses[masses > 0] / masses.sum(), spaces)
    if type(distribution).__name__ == "multivariate_normal_frozen":
        return Normal(distribution, spaces)
    return Joint(distribution, spaces)


def _draws_inside(distribution: Any, spaces: Spaces, rng: np.random.Generator, count: int) -> Floats:
    draws = np.reshape(distribution.rvs(size=count, random_state=rng), (count, -1)).astype(float)
    if draws.shape[1] != len(spaces):
        raise ModelError(
            f"The distribution has {draws.shape[1]} variables, but the disturbances are "
            f"{list(spaces)}. For independent ones, give a dict of distributions by name."
        )
    return draws[_is_inside(draws, spaces)]


def _is_inside(points: Floats, spaces: Spaces) -> Bools:
    return np.all([space.nearest(x) == x for space, x in zip(spaces.values(), points.T, strict=True)], axis=0)


class _Clouded(Source):
    """A law that is merged from a cloud of many more points than were asked for."""

    _cloud_sizes: tuple[int, ...] = _CLOUD_SIZES

    def __init__(self, spaces: Spaces) -> None:
        super().__init__(spaces)
        self._clouds: dict[int, Points] = {}

    @abstractmethod
    def cloud(self, size: int) -> tuple[Floats, Floats | None]:
        """At most `size` points, with their weights if those differ."""

    @property
    def finest(self) -> int:
        return _FINEST

    @property
    def complete(self) -> bool:
        return False

    @property
    def default_count(self) -> int:
        return MOST_POINTS

    def _make(self, count: int) -> Weighted:
        size = next((size for size in self._cloud_sizes if size >= _CLOUD_A_POINT * count), _FINEST)
        if size not in self._clouds:
            self._clouds[size] = Points(*self.cloud(size), self.spaces)
        return self._clouds[size].on(count)


class Independent(_Clouded):
    """One law for each variable. Discrete ones are listed in full where all that matters of them fits."""

    def __init__(self, marginals: list[Source], spaces: Spaces) -> None:
        super().__init__(spaces)
        self._marginals = marginals

    @cached_property
    def _listed(self) -> tuple[Floats, Floats] | None:
        """The combinations of discrete laws, the likeliest first."""
        if not all(marginal.complete for marginal in self._marginals):
            return None
        return likeliest([marginal.on(marginal.finest) for marginal in self._marginals], _FINEST)

    @cached_property
    def _likely(self) -> Points:
        """Those of `_listed` that matter to a mean."""
        assert self._listed is not None
        weights = self._listed[1]
        needed = len(weights) - np.searchsorted(np.cumsum(weights[::-1]), NEGLIGIBLE)
        return self._first(max(int(needed), MOST_POINTS))

    def _first(self, count: int) -> Points:
        assert self._listed is not None
        points, weights = (array[:count] for array in self._listed)
        return Points(points, weights / weights.sum(), self.spaces)

    @property
    def finest(self) -> int:
        return _FINEST if self._listed is None else len(self._listed[1])

    @property
    def complete(self) -> bool:
        return self._listed is not None and math.prod(each.finest for each in self._marginals) <= _FINEST

    @property
    def default_count(self) -> int:
        return MOST_POINTS if self._listed is None else self._likely.default_count

    def _make(self, count: int) -> Weighted:
        if self._listed is None:
            return super()._make(count)
        return (self._likely if count <= self._likely.finest else self._first(count)).on(count)

    def cloud(self, size: int) -> tuple[Floats, Floats]:
        room, counts = float(size), {}
        for done, marginal in enumerate(sorted(self._marginals, key=lambda each: each.finest)):
            counts[marginal] = min(marginal.finest, max(int(room ** (1 / (len(self.spaces) - done))), 1))
            room /= counts[marginal]
        if all(count >= min(_LEAST_ON_AN_AXIS, marginal.finest) for marginal, count in counts.items()):
            return multiply([marginal.on(counts[marginal]) for marginal in self._marginals])
        return scatter([marginal.on(size // _LEAST_ON_AN_AXIS) for marginal in self._marginals], size)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return np.column_stack([marginal.draw(rng, count) for marginal in self._marginals])


class Joint(_Clouded):
    """A multivariate law, which SciPy offers only through draws."""

    _cloud_sizes: tuple[int, ...] = (_JOINT_DRAWS, _FINEST)

    def __init__(self, distribution: Any, spaces: Spaces) -> None:
        super().__init__(spaces)
        self._distribution = distribution

    def cloud(self, size: int) -> tuple[Floats, Floats | None]:
        return _draws_inside(self._distribution, self.spaces, np.random.default_rng(0), size), None

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        draws = _draws_inside(self._distribution, self.spaces, rng, count)
        while len(draws) < count:
            more = _draws_inside(self._distribution, self.spaces, rng, count - len(draws))
            draws = np.concatenate([draws, more])
        return draws


class Normal(Joint):
    """A multivariate normal law: a linear map of independent ones."""

    _cloud_sizes = _CLOUD_SIZES

    def cloud(self, size: int) -> tuple[Floats, Floats]:
        from scipy.stats import norm

        line = Interval(-10, 10)
        marginals: list[Source] = [Density(norm(), name, line) for name in self.spaces]
        standard, weights = Independent(marginals, dict.fromkeys(self.spaces, line)).cloud(size)
        covariance = self._distribution.cov
        scales = np.sqrt(np.diag(covariance))
        units = np.where(scales > 0, scales, 1)
        variances, axes = np.linalg.eigh(covariance / np.outer(units, units))
        root = axes * np.sqrt(np.maximum(variances, 0)) @ axes.T
        points = self._distribution.mean + standard @ root * scales
        inside = _is_inside(points, self.spaces)
        return points[inside], weights[inside] / weights[inside].sum()
