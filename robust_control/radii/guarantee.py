"""The statement that a `confidence` earns."""

import math
from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class Guarantee:
    """What holds for a solution, and what that assumes. Print it for the full statement.

    Attributes:
        confidence: The probability, over the draw of the data, with which it holds.
        kind: `"finite-sample"`, or `"asymptotic"` if it holds only as the sample grows.
        statement: All of it in plain words.
        vacuous: The ball holds every law, so the data play no part.
        bound: The objective that it promises: the solution's own, made more cautious by its errors.
    """

    confidence: float
    kind: Literal["finite-sample", "asymptotic"]
    statement: str
    vacuous: bool = False
    bound: float = math.nan

    def with_bound(self, bound: float, approximation_error: float) -> "Guarantee":
        estimate = (
            f" The solve has an error of about {approximation_error:.2g} in the "
            f"objective, so the bound on that is {bound:.8g}. This part is an estimate, not a proof, and "
            "the error at other states may differ."
        )
        return replace(
            self, bound=bound, statement=self.statement + (estimate if approximation_error else "")
        )

    @property
    def summary(self) -> str:
        return f"{self.kind}, confidence {self.confidence:g}" + "; the ball holds every law" * self.vacuous

    def __str__(self) -> str:
        return self.statement

    def __contains__(self, text: str) -> bool:
        return text in self.statement


def word(
    confidence: float, asymptotic: bool, *, sign: float, optimistic: bool, assumption: str, covers_law: bool,
    vacuous: float,
) -> Guarantee:  # fmt: skip
    """`vacuous` is the share of the balls that hold every law."""
    noun = "cost" if sign > 0 else "reward"
    side = "at most" if (sign > 0) != optimistic else "at least"
    claim = f"the policy's true expected {noun} is {side} the reported"
    claim = (
        f"the ball holds the true law, and then {claim} value at every state"
        if covers_law
        else f"{claim} objective"
    )
    if asymptotic:
        parts = [
            f"Asymptotic guarantee: with a probability that tends to at least {confidence:g} as the sample "
            f"grows, {claim}."
        ]
        parts.append(
            "With few samples or rare outcomes the probability can be far lower."
            if covers_law
            else "The ball itself does not hold the true law, and with few samples the "
            "probability can be lower."
        )
    else:
        parts = [f"Finite-sample guarantee: with probability at least {confidence:g} over the data, {claim}."]
    parts.append(f"It assumes {assumption}.")
    if vacuous == 1:
        parts.append(
            "The radius is so large that the ball holds every law: this is the pure worst-case problem."
        )
    elif vacuous > 0:
        parts.append(
            f"For {vacuous:.0%} of the estimated laws the ball holds every law, so their data play no part."
        )
    return Guarantee(
        confidence, "asymptotic" if asymptotic else "finite-sample", " ".join(parts), vacuous == 1
    )
