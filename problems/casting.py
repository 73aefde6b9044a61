"""Holding the level of steel in a continuous caster's mold."""

import robust_control as rc


def mold_level(
    *, target: float = 0, below: float = 2, above: float = 2, noise: float = 1, discount: float = 0.9
) -> rc.Problem:
    """State `level`, action `correction`, disturbance `outflow`.

    The best correction returns to the target, and the value is the worst mean square outflow over
    `1 - discount`, at every level. Corrections so small that the level could leave its range are ruled out.

    Args:
        target: The desired level.
        below: How far the level may fall under the target.
        above: How far it may rise over it.
        noise: The outflow lies within this of 0. At most `below` and `above`.
        discount: The weight of the next stage.
    """
    if noise > min(below, above):
        raise rc.ModelError(
            f"noise={noise} can push the level out of range. Keep it at most below and above."
        )
    return rc.Problem(
        states={"level": rc.Interval(target - below, target + above)},
        actions={
            "correction": rc.Interval(
                lambda level: min(target - level, 0), lambda level: max(target - level, 0)
            )
        },
        disturbances={"outflow": rc.Interval(-noise, noise)},
        derived={"aim": lambda level, correction: level + correction},
        dynamics=lambda aim, outflow: aim - outflow,
        cost={"offset": lambda aim: (aim - target) ** 2, "noise": lambda outflow: outflow**2},
        discount=discount,
        outside="forbid",
    )
