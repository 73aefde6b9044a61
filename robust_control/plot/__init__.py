"""Pictures of solutions, simulations and studies.

Each function draws on `ax=`, or on a new figure, and returns what it drew on: one matplotlib `Axes`, or an
array of them for a picture with several panels.
"""

from robust_control.plot.decisions import bid_curve, policy
from robust_control.plot.gaps import gap
from robust_control.plot.laws import worst_case
from robust_control.plot.simulations import costs, trajectories
from robust_control.plot.studies import convergence, normality, radius_scores, refinement, reliability
from robust_control.plot.values import marginal_value, value

__all__ = [
    "bid_curve",
    "convergence",
    "costs",
    "gap",
    "marginal_value",
    "normality",
    "policy",
    "radius_scores",
    "refinement",
    "reliability",
    "trajectories",
    "value",
    "worst_case",
]
