"""One budget shared among a state's actions."""

from typing import Any, Self

import numpy as np

from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number
from robust_control.sets.ambiguity_set import AmbiguitySet
from robust_control.sets.base import Ball, Radius


class SRectangular:
    """The s-rectangular set of a tabular model: the `norm` of a state's distances is at most the radius.

    The adversary must commit before it sees the action, so the best policy may be random.

    Args:
        ball: The distance for each action, and the radius or confidence for the whole state.
        norm: From 1 to inf. With inf, each action has the whole radius to itself.
    """

    def __init__(self, ball: Ball, norm: float = 1) -> None:
        if isinstance(ball, AmbiguitySet) and not ball.has_radius:
            ball.refuse_radius("for a state's actions to share")
        if not isinstance(ball, Ball):
            raise ModelError(f"SRectangular takes a ball, such as rc.TotalVariation(0.1), not {ball!r}.")
        if not (is_number(norm) and norm >= 1):
            raise ModelError(f"norm={norm!r} must be a number from 1 to math.inf.")
        if isinstance(ball.radius, np.ndarray):
            raise ModelError("A state has one s-rectangular budget. Give a number, not an (S, A) array.")
        if norm < np.inf and not ball.convex:
            raise ModelError(
                f"{type(ball).__name__} is not convex in the law, so its budget cannot be shared. Use "
                "norm=math.inf or a convex ball. A convex ball of your own sets `convex = True`."
            )
        if norm < ball.order:
            raise ModelError(
                f"With order {ball.order:g}, a norm of {norm:g} makes a set that is not convex. Use "
                f"norm={ball.order:g} or more."
            )
        self.ball, self.norm = ball, float(norm)

    @property
    def radius(self) -> Any:
        return self.ball.radius

    @property
    def confidence(self) -> float | None:
        return self.ball.confidence

    def with_radius(self, radius: Radius) -> Self:
        """A copy with this radius, and no `confidence`."""
        return type(self)(self.ball.with_radius(radius), self.norm)

    def __repr__(self) -> str:
        return f"SRectangular({self.ball}, norm={self.norm:g})"


def split_ambiguity(ambiguity: Any) -> tuple[Any, float]:
    """The set for each row or None, and the norm over a state's actions."""
    if isinstance(ambiguity, SRectangular):
        return ambiguity.ball, ambiguity.norm
    if not isinstance(ambiguity, AmbiguitySet | None):
        raise ModelError(
            f"ball must be a set such as rc.Wasserstein(0.5), or None, not {ambiguity!r:.60}. Pass samples "
            "as data=."
        )
    return ambiguity, np.inf
