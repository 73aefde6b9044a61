"""The conditional value at risk, as limits on how far each probability may be scaled."""

from typing import Any

import numpy as np

from robust_control.arrays import Floats, ranges
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number
from robust_control.sets.batch import Batch, Worst
from robust_control.sets.built_in import BuiltInSet
from robust_control.sets.probability_bounds import fill_to_limits

# Both come from simulating intervals.
_TAIL_AS_CHI_SQUARED = 1 / 15  # which asks for ten samples in the tail
_DOUBT = 2  # standard errors of the tail's share


class CVaR(BuiltInSet):
    """`weight` × the mean of the worst `1 − level` share of outcomes, plus the rest × the mean.

    It applies to each stage's cost and all that follows, so over several stages it compounds.

    Args:
        level: From 0, which gives the mean, to 1, which gives the worst observed outcome.
        weight: From 0 to 1.
    """

    reach = "observed"
    holds_nominal = True

    def __init__(self, level: float = 0.9, weight: float = 1) -> None:
        if not (is_number(level) and 0 <= level <= 1):
            raise ModelError(f"level={level!r} must be from 0 to 1, such as 0.9 for the worst 10%.")
        if not (is_number(weight) and 0 <= weight <= 1):
            raise ModelError(f"weight={weight!r} must be from 0 to 1: the rest goes to the mean.")
        self.level, self.weight = float(level), float(weight)

    @property
    def _boost(self) -> float:
        """What the tail's probabilities gain, as a multiple of themselves."""
        return self.weight / max(1 - self.level, 1e-300)

    @property
    def acts_at_zero(self) -> bool:
        return not self.compiled or (self.level > 0 and self.weight > 0)

    def reweighting_reach(self, radius: float) -> float | None:
        return _TAIL_AS_CHI_SQUARED * min(self._boost, 1e9) * self.level

    def effort(self, geometry: Any) -> float:
        return 6.0

    def _run_kernel(self, batch: Batch, geometry: Any, radii: Floats, out: Worst) -> None:
        floor = 1 - self.weight
        fill_to_limits(
            batch, batch.weights, batch.weights, batch.weight_start, out, floor, floor + self._boost
        )

    def influence(self, batch: Batch, geometry: Any, radii: Floats, worst: Worst) -> Floats:
        self.maximise(batch, geometry, radii, worst)
        excess = batch.z - np.repeat(self._thresholds(batch, worst.slope), batch.size)
        return (1 - self.weight) * excess + self._boost * np.maximum(excess, 0)

    def _thresholds(self, batch: Batch, at_risk: Floats) -> Floats:
        """The values at risk, or the next cost down where the samples cannot tell which it is.

        If one frequent outcome only just completes the tail, the value has a kink nearby, and on this side
        of it that outcome's frequency would seem not to matter.
        """
        if batch.sample_sizes is None:
            return at_risk
        errors = np.sqrt(self.level * (1 - self.level) / batch.sample_sizes)
        weights = batch.weights[ranges(batch.weight_start, batch.size)]
        atoms = np.add.reduceat(weights * (batch.z == np.repeat(at_risk, batch.size)), batch.start)
        wider = weights / np.repeat(np.maximum(1 - self.level + _DOUBT * errors, 1e-300), batch.size)
        found = Worst.empty(batch, np.empty(len(batch.z)))
        fill_to_limits(batch, wider, wider, batch.start, found, a=0.0)
        return np.where(atoms > errors, found.slope, at_risk)

    def settings(self) -> dict[str, Any]:
        return {"level": self.level, "weight": None if self.weight == 1 else self.weight}
