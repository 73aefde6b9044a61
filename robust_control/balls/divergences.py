"""Balls that reweight the nominal law. The candidate `q` comes first in every divergence."""

from typing import Any, ClassVar

import numpy as np

from robust_control.arrays import Floats, ranges
from robust_control.balls import divergence_kernel as kernel
from robust_control.balls.base import Ball
from robust_control.balls.batch import Batch, Worst
from robust_control.runtime.memory import scratch


class Divergence(Ball):
    """d(q, p) = Σ p·f(q/p) for a convex f."""

    convex = True
    compiled = True
    curvature: ClassVar[float]  # f″(1)/2: near p, the divergence is this times χ²
    _kind: ClassVar[int]

    @staticmethod
    def _terms(q: Floats, p: Floats) -> Floats:
        """p·f(q/p), where q and p differ."""
        raise NotImplementedError

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        """t·f′(t) − f(t) at t = q/p, up to a constant."""
        raise NotImplementedError

    def _distance(self, q: Floats, p: Floats, points: Floats) -> float:
        with np.errstate(divide="ignore"):
            return max(float(self._terms(q[q != p], p[q != p]).sum()), 0.0)

    def radius_for(self, steps: Floats, points: Floats, weights: Floats, names: tuple[str, ...]) -> Floats:
        return self.curvature * steps**2

    def variation_bound(self, radius: float, spacing: float) -> float:
        """Pinsker's inequality, and its analogues."""
        return float(np.sqrt(radius / self.curvature))

    def effort(self, geometry: Any) -> float:
        return 15.0

    def maximise(self, batch: Batch, geometry: Any, radii: Floats, out: Worst, slopes: bool = False) -> None:
        space = scratch("divergence", kernel.SCRATCH_ROWS * (int(batch.size.max()) + 1))
        kernel.maximise(self._kind, *batch[:5], radii, *out, space)

    def influence(self, batch: Batch, geometry: Any, radii: Floats, worst: Worst) -> Floats:
        entries = ranges(batch.start, batch.size)
        p = batch.weights[ranges(batch.weight_start, batch.size)]
        slope = np.repeat(worst.slope, batch.size)
        tilted = (p > 0) & (slope > 0) & (slope < np.inf)
        influence = np.zeros(len(batch.z))
        influence[entries] = np.where(np.repeat(radii == 0, batch.size), batch.z[entries], 0.0)
        influence[entries[tilted]] = slope[tilted] * self._conjugate(worst.q[entries[tilted]] / p[tilted])
        return influence


def _relative_entropy(q: Floats, p: Floats) -> Floats:
    held = q > 0
    return q[held] * np.log(q[held] / p[held])


class KL(Divergence):
    """Kullback-Leibler divergence, Σ q ln(q/p). It only reweights observed points."""

    reach = "observed"
    curvature = 0.5
    _kind = kernel.KL
    _terms = staticmethod(_relative_entropy)

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        return ratio


class PearsonChiSquared(Divergence):
    """Pearson's (or the modified) χ², Σ (q − p)²/p. It only reweights observed points."""

    reach = "observed"
    curvature = 1.0
    _kind = kernel.PEARSON

    @staticmethod
    def _terms(q: Floats, p: Floats) -> Floats:
        return (q - p) ** 2 / p

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        return ratio**2


class Burg(Divergence):
    """Burg entropy, or reverse KL, Σ p ln(p/q). It can reach unobserved points."""

    reach = "costliest"
    curvature = 0.5
    _kind = kernel.BURG

    @staticmethod
    def _terms(q: Floats, p: Floats) -> Floats:
        return _relative_entropy(p, q)

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        return np.log(ratio)


class Hellinger(Divergence):
    """The squared Hellinger distance, Σ (√q − √p)², at most 2. It can reach unobserved points."""

    reach = "costliest"
    largest_radius = 2.0
    curvature = 0.25
    _kind = kernel.HELLINGER

    @staticmethod
    def _terms(q: Floats, p: Floats) -> Floats:
        return (np.sqrt(q) - np.sqrt(p)) ** 2

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        return np.sqrt(ratio)


class NeymanChiSquared(Divergence):
    """Neyman's χ², Σ (q − p)²/q. It can reach unobserved points."""

    reach = "costliest"
    curvature = 1.0
    _kind = kernel.NEYMAN

    @staticmethod
    def _terms(q: Floats, p: Floats) -> Floats:
        return (q - p) ** 2 / q

    @staticmethod
    def _conjugate(ratio: Floats) -> Floats:
        return -2 / ratio
