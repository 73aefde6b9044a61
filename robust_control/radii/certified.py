"""Each ball's certified radius, from what is known of the samples and their space."""

import math
from dataclasses import dataclass
from functools import singledispatch

import numpy as np
from scipy import special

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.radii import concentration
from robust_control.sets.base import Ball
from robust_control.sets.divergences import Burg, Divergence, Hellinger, NeymanChiSquared
from robust_control.sets.transport import (
    BoundedLipschitz,
    Prokhorov,
    TotalVariation,
    Wasserstein,
)

_TUNE = "or choose the radius with rc.select_radius"


@dataclass(frozen=True)
class Evidence:
    """Some estimated laws, each of which may be missed with probability `beta`."""

    sizes: Floats
    outcomes: Floats | None  # how many points each may have; None on a continuous space
    beta: float
    diameters: Floats  # of their spaces, in the ground metric
    dimension: int
    anytime: Floats | None = None  # for logs: a Burg radius that holds whatever decided the sizes

    def counted(self, ball: Ball) -> Floats:
        if self.outcomes is None:
            raise ModelError(
                f"No {type(ball).__name__} ball around samples holds a continuous law, so it has no "
                "certified radius on an Interval. Use Wasserstein, Prokhorov or BoundedLipschitz, declare "
                f"the disturbance as Integers or Finite, pass bound='asymptotic' to a divergence, {_TUNE}."
            )
        return self.outcomes


def certified_radius(ball: Ball, evidence: Evidence) -> Floats:
    if not ball.compiled:  # a user's `worst_law` defines the set, whichever ball it extends
        raise _unknown(ball)
    radius = _asymptotic(ball, evidence) if ball.bound == "asymptotic" else _finite_sample(ball, evidence)
    return np.minimum(radius, ball.covering_radius(evidence.diameters))


def _unknown(ball: Ball) -> ModelError:
    return ModelError(f"No certified radius is known for {type(ball).__name__}. Give it a radius, {_TUNE}.")


def _asymptotic(ball: Ball, evidence: Evidence) -> Floats:
    if not isinstance(ball, Divergence):
        raise ModelError(
            f"bound='asymptotic' is for the five divergences, not {type(ball).__name__}. Use 'tight'."
        )
    if evidence.outcomes is None:
        quantile = max(special.ndtri(ball.confidence), 0.0) ** 2
    else:
        counts, places = np.unique(evidence.outcomes, return_inverse=True)
        quantile = concentration.chi_squared(counts, evidence.beta)[places]
    return ball.curvature * quantile / evidence.sizes


@singledispatch
def _finite_sample(ball: Ball, evidence: Evidence) -> Floats:
    raise _unknown(ball)


@_finite_sample.register
def _(ball: Divergence, evidence: Evidence) -> Floats:
    raise ModelError(
        f"{type(ball).__name__} has no finite-sample radius: an outcome that was never seen is outside it "
        "at any radius. Use Burg, Hellinger or TotalVariation on a finite space, Wasserstein on an "
        f"Interval, or bound='asymptotic', {_TUNE}."
    )


def _variation(ball: Ball, evidence: Evidence, classical: bool) -> Floats:
    if evidence.anytime is not None:
        return np.minimum(np.sqrt(evidence.anytime / 2), np.sqrt(-np.expm1(-evidence.anytime)))
    formula = concentration.classical_variation if classical else concentration.tight_variation
    return formula(evidence.counted(ball), evidence.sizes, evidence.beta)


@_finite_sample.register
def _(ball: TotalVariation, evidence: Evidence) -> Floats:
    return _variation(ball, evidence, ball.bound == "classical")


def _burg(ball: Ball, evidence: Evidence) -> Floats:
    if evidence.anytime is not None:
        return evidence.anytime
    formula = concentration.classical_burg if ball.bound == "classical" else concentration.tight_burg
    return formula(evidence.counted(ball), evidence.sizes, evidence.beta)


_finite_sample.register(Burg, _burg)


@_finite_sample.register
def _(ball: Hellinger, evidence: Evidence) -> Floats:
    if ball.bound == "classical" and evidence.anytime is None:
        return 2 * _variation(ball, evidence, classical=True)
    return -2 * np.expm1(-_burg(ball, evidence) / 2)


@_finite_sample.register
def _(ball: NeymanChiSquared, evidence: Evidence) -> Floats:
    if evidence.anytime is not None:
        raise ModelError(
            "NeymanChiSquared has no certified radius for logged trajectories, whose visit counts are "
            "random. Use Burg, Hellinger or TotalVariation."
        )
    return (evidence.counted(ball) - 1) / (evidence.sizes * evidence.beta)


def _transported(ball: Ball, evidence: Evidence, order: float) -> Floats:
    """The Wasserstein radius of some order."""
    sizes, beta = evidence.sizes, evidence.beta
    if evidence.outcomes is not None:
        share = _variation(ball, evidence, classical=False)
        if evidence.dimension == 1 and evidence.anytime is None:
            share = np.minimum(share, concentration.tight_line(sizes, beta))
    elif order == np.inf:
        raise ModelError(
            "Wasserstein of order inf has no certified radius on an Interval: a rare outcome can lie "
            f"anywhere. Use a finite order or Prokhorov, {_TUNE}."
        )
    elif evidence.dimension == 1:
        share = (concentration.dkw if ball.bound == "classical" else concentration.tight_line)(sizes, beta)
    else:
        share = np.array([concentration.cube(evidence.dimension, size, order, beta) for size in sizes])
    return evidence.diameters * share ** (1 / order)


@_finite_sample.register
def _(ball: Wasserstein, evidence: Evidence) -> Floats:
    return _transported(ball, evidence, ball.order)


@_finite_sample.register
def _(ball: BoundedLipschitz, evidence: Evidence) -> Floats:
    return ball.covering_radius(_transported(ball, evidence, 1))


@_finite_sample.register
def _(ball: Prokhorov, evidence: Evidence) -> Floats:
    """Mass either stays within a cell of the space, or counts towards the total variation between cells."""
    if evidence.outcomes is not None:
        lengths, strays = np.zeros((1, 1)), _variation(ball, evidence, ball.bound == "classical")[:, None]
    else:
        most = min(evidence.sizes.max(), 1e15) ** (1 / evidence.dimension) + 2
        cuts = np.unique(np.rint(np.append(np.geomspace(2, most, 300), np.arange(2, min(most, 200)))))
        cells, sizes = np.broadcast_arrays(cuts**evidence.dimension, evidence.sizes[:, None])
        formula = (
            concentration.classical_variation if ball.bound == "classical" else concentration.tight_variation
        )
        strays = formula(cells.ravel(), sizes.ravel(), evidence.beta).reshape(cells.shape)
        lengths = evidence.diameters[:, None] / cuts
    mean_move = _transported(ball, evidence, 1)
    if ball.mass is None:
        return np.minimum(np.maximum(lengths, strays).min(axis=1), np.sqrt(mean_move))
    by_cells = np.where(strays <= ball.mass, lengths, math.inf).min(axis=1)
    return np.minimum(by_cells, mean_move / ball.mass) if ball.mass else by_cells
