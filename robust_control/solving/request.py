"""What a call to `solve` or `evaluate` asks for."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from robust_control.errors import ModelError, suggest
from robust_control.grid.discretisation import Discretisation
from robust_control.inputs.numbers import is_number

METHODS = ("grid", "cuts")


class Draft(NamedTuple):
    """As `grid=`: a discretisation from which refinement starts, and the user's own `grid=`."""

    plan: Discretisation
    grid: Any


@dataclass(frozen=True)
class Request:
    policy: Any  # None to find the best
    ball: Any
    data: Any
    grid: Any
    accuracy: float | None
    tol: float | None
    optimistic: bool
    start: Any
    threads: int | None
    device: str
    progress: bool | None
    prune: bool
    method: str = "grid"
    rng: Any = 0
    n_jobs: Any = 1

    def __post_init__(self) -> None:
        if not (isinstance(self.method, str) and self.method in METHODS):
            raise ModelError(f"method={self.method!r:.60} is not known. {suggest(self.method, METHODS)}")
        if self.method == "grid" and self.n_jobs not in (1, None):
            raise ModelError(
                "n_jobs= belongs to method='cuts'. A grid or a table uses every core, or threads=."
            )
        if self.device != "cpu":
            raise ModelError(
                f"device={self.device!r} is not supported: this version runs on the CPU. Use device='cpu'."
            )
        if self.accuracy is not None and not (
            is_number(self.accuracy) and self.accuracy is not True and 0 < self.accuracy < math.inf
        ):
            raise ModelError(f"accuracy={self.accuracy!r} must be a positive share, such as 0.001 for 0.1%.")
        if self.tol is not None and not (is_number(self.tol) and self.tol > 0):
            raise ModelError(f"tol={self.tol!r} must be a positive number, in the units of the cost.")


def other_start() -> ModelError:
    return ModelError("start must be an earlier solution of a model with the same states.")
