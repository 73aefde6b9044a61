"""The conditional value at risk, as limits on how far each probability may be scaled."""

from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number
from robust_control.sets import limits_kernel as kernel
from robust_control.sets.batch import Batch, Worst
from robust_control.sets.built_in import BuiltInSet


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

    def reweighting(self, radius: float) -> float | None:
        return self.weight * self._boost * self.level

    def effort(self, geometry: Any) -> float:
        return 6.0

    def _run_kernel(self, batch: Batch, geometry: Any, radii: Floats, out: Worst) -> None:
        limits = (
            batch.weights,
            batch.weights,
            batch.weight_start,
            1 - self.weight,
            1 - self.weight + self._boost,
        )
        arguments: Any = *batch[:3], *limits, *out, batch.scratch(kernel.SCRATCH_ROWS)
        kernel.maximise(*arguments)

    def influence(self, batch: Batch, geometry: Any, radii: Floats, worst: Worst) -> Floats:
        self.maximise(batch, geometry, radii, worst)
        excess = batch.z - np.repeat(worst.slope, batch.size)  # over the value at risk
        return (1 - self.weight) * excess + self._boost * np.maximum(excess, 0)

    def settings(self) -> dict[str, Any]:
        return {"level": self.level, "weight": None if self.weight == 1 else self.weight}
