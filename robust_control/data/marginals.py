"""A SciPy distribution of one variable, conditioned on its space."""

from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.merging import Weighted, tally, two_point_rule
from robust_control.data.sources import Points, Source
from robust_control.errors import ModelError
from robust_control.models.spaces import Space
from robust_control.runtime.memory import require_memory

MOST_OUTSIDE = 1e-3
_DEFAULT_POINTS = 512
_MOST_POINTS = 2**17
_QUANTILES = 2**13


def check_mass(inside: float, where: str) -> None:
    if not inside >= 1 - MOST_OUTSIDE:
        raise ModelError(
            f"{1 - inside:.2%} of the distribution lies outside {where}; at most {MOST_OUTSIDE:.1%} may. "
            "Widen the space or truncate the distribution. A continuous distribution needs an Interval."
        )


def read_marginal(distribution: Any, name: str, space: Space) -> Source:
    if isinstance(distribution, type) or getattr(distribution, "numargs", False):
        raise ModelError(f"The distribution of {name!r} has no parameters. Freeze it, as in poisson(6).")
    if not hasattr(distribution, "support"):
        raise ModelError(
            f"The distribution of {name!r} must be of one variable. Give a joint one as data= by itself."
        )
    if np.ndim(median := _quantile(distribution, 0.5)) or not np.isfinite(median):
        raise ModelError(
            f"The distribution of {name!r} has median {median}. Give it valid, single parameters."
        )
    if not _has_atoms(distribution):
        return Density(distribution, name, space)
    values = _candidates(distribution, space)
    masses = distribution.pmf(values)
    check_mass(masses.sum(), f"{name!r} in {space}")
    return Points(values[masses > 0, None], masses[masses > 0] / masses.sum(), {name: space})


def _quantile(distribution: Any, levels: Any) -> Any:
    return (getattr(distribution, "ppf", None) or distribution.icdf)(levels)


def _has_atoms(distribution: Any) -> bool:
    """SciPy's newer classes all have a `pmf`, which on some continuous ones cannot be called."""
    if hasattr(distribution, "icdf"):
        return any(kind.__name__ == "DiscreteDistribution" for kind in type(distribution).__mro__)
    return hasattr(distribution, "pmf")


def _candidates(distribution: Any, space: Space) -> Floats:
    """The members of the space at which a discrete law may have mass."""
    low, high = space.ends
    if not space.continuous:
        require_memory(64 * space.count, f"a law on {space}", "Use an Interval.")
        return space.members()
    table = getattr(distribution, "dist", distribution)
    if hasattr(table, "xk"):
        values = table.xk + (distribution.support()[0] - table.xk[0])
        return values[(low <= values) & (values <= high)].astype(np.float64)
    first = _quantile(distribution, 1e-15)
    first += max(np.ceil(low - first), 0)
    count = min(high, _quantile(distribution, 1 - 1e-15)) - first + 1
    require_memory(64 * count, f"a law on {count:,.0f} values", "Use a continuous distribution.")
    return first + np.arange(max(np.floor(count), 0))


class Density(Source):
    """A continuous law."""

    def __init__(self, distribution: Any, name: str, space: Space) -> None:
        super().__init__({name: space})
        self._distribution, self._space = distribution, space
        self._low, self._high = (float(distribution.cdf(end)) for end in space.ends)
        check_mass(self._high - self._low if space.continuous else 0.0, f"{name!r} in {space}")

    @property
    def finest(self) -> int:
        return _MOST_POINTS

    @property
    def complete(self) -> bool:
        return False

    @property
    def default_count(self) -> int:
        return _DEFAULT_POINTS

    def _make(self, count: int) -> Weighted:
        """Two points for each slice. Slices are thinner in the tails, as is best for a normal law."""
        from scipy.special import ndtr, ndtri

        slices = max(count // 2, 1)
        size = max(_QUANTILES // slices, 2)
        edges = ndtr(np.sqrt(3) * ndtri(np.linspace(0, 1, size * slices + 1)))
        # A quantile that is found by iteration may be out of order by its tolerance.
        values = np.sort(self._at((edges[1:] + edges[:-1]) / 2))
        points, weights = two_point_rule(values, np.diff(edges), size * np.arange(slices))
        return tally(points.reshape(-1, 1), weights.ravel())

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        return self._at(rng.random(count))[:, None]

    def _at(self, levels: Floats) -> Floats:
        return self._space.nearest(
            _quantile(self._distribution, self._low + (self._high - self._low) * levels)
        )
