"""Comparing s-rectangular and (s,a)-rectangular sets."""

from typing import Any

from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number
from robust_control.sets.rectangular import SRectangular
from robust_control.solving import solve
from robust_control.tabular.mdp import TabularMDP


def matching_radius(mdp: TabularMDP, s_rectangular: SRectangular, **options: Any) -> float:
    """The radius at which the plain ball gives the same objective as the s-rectangular set.

    It lies between `radius / A ** (1 / norm)` and `radius`. Where a whole range matches, this is the least.

    Args:
        mdp: The model.
        s_rectangular: A set with a numeric radius.
        **options: Those of `solve`.
    """
    from scipy.optimize import brentq

    if not (isinstance(s_rectangular, SRectangular) and is_number(s_rectangular.radius)):
        raise ModelError(
            f"matching_radius needs an SRectangular set with a numeric radius, not {s_rectangular!r}."
        )
    target = solve(mdp, s_rectangular, **options)
    options["start"] = target
    high = s_rectangular.radius
    low = high / mdp.shape[1] ** (1 / s_rectangular.norm)

    def excess(radius: float) -> float:
        plain = solve(mdp, s_rectangular.ball.with_radius(radius), **options)
        harsher = mdp.criterion.sign * target.radii.ambiguity.side * (plain.objective - target.objective)
        return harsher + plain.error_bound + target.error_bound

    if excess(low) >= 0:
        return low
    return high if excess(high) <= 0 else float(brentq(excess, low, high, xtol=1e-11 * high))
