"""`confidence=` on a whole model: sharing the risk among its laws, and refusing what cannot be promised."""

from typing import Any

import numpy as np

from robust_control.arrays import Floats, product
from robust_control.data.laws import Law, Laws
from robust_control.errors import ModelError
from robust_control.models.problem import Problem
from robust_control.radii import concentration
from robust_control.radii.certified import Evidence, certified_radius
from robust_control.radii.guarantee import Guarantee, word
from robust_control.radii.independence import require_samples
from robust_control.sets.base import Ball
from robust_control.sets.transport import GroundedTransport, Wasserstein
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Layer


def for_laws(
    ball: Ball, confidence: float, problem: Problem, laws: Laws, optimistic: bool
) -> tuple[Floats, Guarantee]:
    spaces, count = problem.flat.disturbances, len(laws.laws)
    require_samples(laws, spaces, "confidence=")
    ends = [np.array(space.ends, dtype=np.float64) for space in spaces.values()]
    diameter = 0.0
    if isinstance(ball, GroundedTransport):
        diameter = float(ball.ground.length(np.ptp(ends, axis=1), tuple(spaces)))
    continuous = any(space.continuous and space.ends[0] < space.ends[1] for space in spaces.values())
    outcomes = float(
        np.prod([1 if space.continuous else space.count for space in spaces.values()], dtype=float)
    )
    evidence = Evidence(
        sizes=np.array([law.size for law in laws.laws], dtype=np.float64),
        outcomes=None if continuous else np.full(count, max(outcomes, 2)),
        beta=(1 - confidence) / count,
        diameters=np.full(count, diameter),
        dimension=len(spaces),
    )
    covering = ball.covering_radius(evidence.diameters)
    radii = np.minimum(certified_radius(ball, evidence), covering)
    if isinstance(ball, Wasserstein):
        covering = np.array([_farthest_law(ball, law, product(ends), tuple(spaces)) for law in laws.laws])
    asymptotic = ball.bound == "asymptotic"
    return radii, word(
        confidence,
        asymptotic,
        sign=problem.criterion.sign,
        optimistic=optimistic,
        assumption="independent draws from one law"
        + " in each stage or group" * (count > 1)
        + ", past and future",
        covers_law=not (asymptotic and continuous),
        vacuous=float(np.mean(radii >= covering)),
    )


def _mean_length(lengths: Floats, weights: Floats, order: float) -> float:
    longest = float(lengths.max())
    if order == np.inf or longest == 0:
        return longest
    return longest * float(np.average((lengths / longest) ** order, weights=weights)) ** (1 / order)


def _farthest_law(ball: Wasserstein, law: Law, corners: Floats, names: tuple[str, ...]) -> float:
    """The distance is convex, so it is largest for all mass on one corner."""
    return max(
        _mean_length(ball.ground.length(law.points - corner, names), law.weights, ball.order)
        for corner in corners
    )


def for_rows(
    ball: Ball, confidence: float, mdp: TabularMDP, optimistic: bool
) -> tuple[list[Floats], Guarantee]:
    """One radius for each row of each layer. Rows with nothing to estimate, or nothing to go on, get 0."""
    mdp.require_known_model("confidence=")
    mdp.require_declared_support("confidence=")
    if optimistic and mdp.untried_pair:
        raise ModelError(
            f"No bound on the true optimum holds, since the log never shows {mdp.untried_pair}, which may be "
            "the best. Say which actions exist with available=."
        )
    uncertain: Any = np.array([layer.support_sizes > 1 for layer in mdp.layers])
    if not mdp.stagewise_data:
        uncertain = uncertain.any(axis=0)
    # In a log, even which pairs appear depends on the outcomes.
    beta = (1 - confidence) / max(uncertain.size if mdp.logged else int(uncertain.sum()), 1)
    if ball.bound == "classical" and not mdp.logged:
        beta = -np.expm1(np.log(confidence) / uncertain.size)
    radii, vacuous = [], []
    for layer in mdp.layers:
        if layer.totals is None:
            raise ModelError(
                "confidence= needs sample sizes. Build the TabularMDP from counts=, or give a radius."
            )
        rows = np.flatnonzero((layer.support_sizes > 1) & (layer.totals > 0))
        outcomes, anytime = layer.support_sizes.astype(np.float64), None
        if mdp.logged:
            anytime = concentration.anytime_burg(outcomes, layer.counts.astype(np.float64), layer.rows, beta)[
                rows
            ]
        dimension = 1 if mdp.positions is None else mdp.positions.shape[1]
        evidence = Evidence(
            layer.totals[rows], outcomes[rows], beta, _diameters(ball, mdp, layer)[rows], dimension, anytime
        )
        radii.append(np.zeros(len(outcomes)))
        if len(rows):
            radii[-1][rows] = certified_radius(ball, evidence)
        vacuous += [
            radii[-1][rows] >= ball.covering_radius(evidence.diameters),
            np.ones(layer.unobserved.sum()),
        ]
    assumption = (
        "that each logged step follows one fixed Markov law, that the rewards given hold for unseen "
        "transitions too"
        if mdp.logged
        else "that each pair's counts are independent draws from one law, in a number fixed beforehand"
    )
    flags = np.concatenate(vacuous)
    return radii, word(
        confidence,
        ball.bound == "asymptotic",
        sign=mdp.criterion.sign,
        optimistic=optimistic,
        assumption=assumption + ", and that no transition outside the support can happen",
        covers_law=True,
        vacuous=float(flags.mean()) if len(flags) else 0.0,
    )


def _diameters(ball: Ball, mdp: TabularMDP, layer: Layer) -> Floats:
    """Of the box around each row's support."""
    diameters = np.zeros(len(layer.sizes))
    if not isinstance(ball, GroundedTransport):
        return diameters
    positions = mdp.positions_for(ball)
    if layer.open_support:
        return diameters + ball.ground.length(np.ptp(positions, axis=0))
    listed, starts = positions.take(layer.successors, axis=0), layer.bounds[:-1][layer.sizes > 0]
    diameters[layer.sizes > 0] = ball.ground.length(
        np.maximum.reduceat(listed, starts) - np.minimum.reduceat(listed, starts)
    )
    return diameters
