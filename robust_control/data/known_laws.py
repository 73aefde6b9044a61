"""SciPy distributions, conditioned on the disturbance space."""

from typing import Any

import numpy as np

from robust_control.arrays import Floats, product
from robust_control.errors import ModelError
from robust_control.models.spaces import Space, Spaces
from robust_control.runtime.memory import require_memory

MOST_OUTSIDE = 1e-3
_QUANTILES = 2**13
_JOINT_DRAWS = 2**17


def is_distribution(data: Any) -> bool:
    return any(callable(getattr(data, method, None)) for method in ("rvs", "icdf"))


def _check_mass(inside: float, where: str) -> None:
    if not inside >= 1 - MOST_OUTSIDE:
        raise ModelError(
            f"{1 - inside:.2%} of the distribution lies outside {where}; at most {MOST_OUTSIDE:.1%} may. "
            "Widen the space or truncate the distribution. A continuous distribution needs an Interval."
        )


class Marginal:
    """The known law of one variable."""

    def __init__(self, distribution: Any, name: str, space: Space) -> None:
        if getattr(distribution, "numargs", 0):
            raise ModelError(f"The distribution of {name!r} has no parameters. Freeze it, as in poisson(6).")
        self._space = space
        self._quantile = getattr(distribution, "ppf", None) or distribution.icdf
        if np.ndim(median := self._quantile(0.5)) or not np.isfinite(median):
            raise ModelError(
                f"The distribution of {name!r} has median {median}. Give it valid, single parameters."
            )
        self._atoms: tuple[Floats, Floats] | None = None
        low, high = space.ends
        if hasattr(distribution, "pmf") and distribution.pmf(median) > 0:
            values = self._candidates(distribution)
            masses = distribution.pmf(values)
            inside = masses.sum()
            self._atoms = values[masses > 0], masses[masses > 0] / (inside or 1)
        else:
            self._levels = float(distribution.cdf(low)), float(distribution.cdf(high))
            inside = self._levels[1] - self._levels[0] if space.continuous else 0.0
        _check_mass(inside, f"{name!r} in {space}")

    def _candidates(self, distribution: Any) -> Floats:
        """The members of the space at which a discrete law may have mass."""
        low, high = self._space.ends
        if self._space.continuous:
            table = getattr(distribution, "dist", distribution)
            if hasattr(table, "xk"):
                values = table.xk + (distribution.support()[0] - table.xk[0])
                return values[(low <= values) & (values <= high)].astype(np.float64)
            first = max(np.ceil(low), self._quantile(1e-15))
            count = min(high, self._quantile(1 - 1e-15)) - first + 1
            require_memory(64 * count, f"a law on {count:,.0f} values", "Use a continuous distribution.")
            return first + np.arange(max(np.floor(count), 0))
        require_memory(64 * self._space.count, f"a law on {self._space}", "Use an Interval.")
        return self._space.members()

    def discretised(self, count: int) -> tuple[Floats, Floats]:
        """The law's atoms, or about `count` points: two for each slice, with the slice's mean and variance.

        Slices are thinner in the tails, where shortages happen, as in the best quantiser of a normal law.
        """
        from scipy.special import ndtr, ndtri

        if self._atoms is not None:
            return self._atoms
        slices = max(count // 2, 1)
        edges = ndtr(np.sqrt(3) * ndtri(np.linspace(0, 1, max(_QUANTILES // slices, 1) * slices + 1)))
        masses = np.diff(edges).reshape(slices, -1)
        values = self._at((edges[1:] + edges[:-1]) / 2).reshape(slices, -1)
        means = np.average(values, axis=1, weights=masses)
        gaps = values - means[:, None]
        spread = np.sqrt(np.average(gaps**2, axis=1, weights=masses))
        # The two-point law that also matches the skew stays inside its slice.
        half_skew = np.average(gaps**3, axis=1, weights=masses) / np.maximum(2 * spread**3, 1e-300)
        steps = half_skew[:, None] + np.hypot(1, half_skew)[:, None] * [-1, 1]
        shares = np.abs(steps[:, ::-1]) / np.ptp(steps, axis=1, keepdims=True)
        points = self._space.nearest(means[:, None] + spread[:, None] * steps)
        return points.ravel(), (masses.sum(axis=1)[:, None] * shares).ravel()

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if self._atoms is not None:
            return rng.choice(self._atoms[0], count, p=self._atoms[1])
        return self._at(rng.random(count))

    def _at(self, levels: Floats) -> Floats:
        low, high = self._levels
        return self._space.nearest(self._quantile(low + (high - low) * levels))


class Joint:
    """A multivariate law, which SciPy offers only through draws."""

    def __init__(self, distribution: Any, spaces: Spaces) -> None:
        self._distribution, self._spaces = distribution, spaces

    def discretised(self) -> tuple[Floats, Floats | None]:
        """Every member with its probability, on a small discrete space. Otherwise seeded draws."""
        spaces, masses = self._spaces.values(), None
        points = self._inside(np.random.default_rng(0), _JOINT_DRAWS)
        _check_mass(len(points) / _JOINT_DRAWS, str(dict(self._spaces)))
        if (
            hasattr(self._distribution, "pmf")
            and np.prod([space.count for space in spaces], dtype=float) <= 8 * _JOINT_DRAWS
        ):
            points = product([space.members() for space in spaces])
            masses = np.nan_to_num(self._distribution.pmf(points.astype(np.int64)))
            masses /= masses.sum()
        return points, masses

    def _inside(self, rng: np.random.Generator, count: int) -> Floats:
        draws = np.reshape(self._distribution.rvs(size=count, random_state=rng), (count, -1)).astype(float)
        if draws.shape[1] != len(self._spaces):
            raise ModelError(
                f"The distribution has {draws.shape[1]} variables, but the disturbances are "
                f"{list(self._spaces)}. For independent ones, give a dict of distributions by name."
            )
        spaces = self._spaces.values()
        nearest = np.stack([space.nearest(draws[:, k]) for k, space in enumerate(spaces)], axis=1)
        return draws[(nearest == draws).all(axis=1)]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        draws = self._inside(rng, count)
        while len(draws) < count:
            draws = np.concatenate([draws, self._inside(rng, count - len(draws))])
        return draws
