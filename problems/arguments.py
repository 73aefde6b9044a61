"""Reading the standard models' arguments."""

import math
from typing import Any

import numpy as np

import robust_control as rc


def whole(value: Any, what: str, least: int) -> int:
    if not (isinstance(value, int | float | np.number) and float(value).is_integer() and value >= least):
        raise rc.ModelError(f"{what}={value!r} must be a whole number from {least}.")
    return int(value)


def by_stage(values: Any, stages: int, what: str) -> Any:
    """One number, or an array with one for each stage."""
    if np.ndim(values) and np.shape(values) != (stages,):
        raise rc.ModelError(
            f"{what} has shape {np.shape(values)}. Give one number, or one for each of {stages} stages."
        )
    return np.asarray(values, dtype=float) if np.ndim(values) else float(values)


def at(values: Any, t: int) -> Any:
    """The entry of `by_stage` for a stage."""
    return values if isinstance(values, int | float) else values[t]


def one_way_efficiency(capacity: float, power: float, efficiency: float) -> float:
    """Of a battery, whose arguments this checks."""
    if not (capacity > 0 and power > 0):
        raise rc.ModelError(f"capacity={capacity} and power={power} must both be positive.")
    if not 0 < efficiency <= 1:
        raise rc.ModelError(f"efficiency={efficiency} must be a share above 0 and at most 1, such as 0.9.")
    return math.sqrt(efficiency)
