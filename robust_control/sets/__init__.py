"""Worst cases and distances on a finite support. Nothing here knows of states or actions."""

from robust_control.sets.ambiguity_set import AmbiguitySet, WorstCase
from robust_control.sets.base import Ball
from robust_control.sets.cvar import CVaR
from robust_control.sets.divergences import KL, Burg, Hellinger, NeymanChiSquared, PearsonChiSquared
from robust_control.sets.grounded import BoundedLipschitz, Prokhorov, Wasserstein
from robust_control.sets.moments import Moments
from robust_control.sets.probability_bounds import ProbabilityBounds
from robust_control.sets.rectangular import SRectangular
from robust_control.sets.transport import TotalVariation

__all__ = [
    "KL",
    "AmbiguitySet",
    "Ball",
    "BoundedLipschitz",
    "Burg",
    "CVaR",
    "Hellinger",
    "Moments",
    "NeymanChiSquared",
    "PearsonChiSquared",
    "ProbabilityBounds",
    "Prokhorov",
    "SRectangular",
    "TotalVariation",
    "Wasserstein",
    "WorstCase",
]
