"""What a call to `solve` or `evaluate` asks for."""

from dataclasses import dataclass
from typing import Any

from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number


@dataclass(frozen=True)
class Request:
    policy: Any  # None to find the best
    ball: Any
    data: Any
    grid: Any
    tol: float | None
    optimistic: bool
    start: Any
    threads: int | None
    device: str
    progress: bool | None
    prune: bool

    def __post_init__(self) -> None:
        if self.device != "cpu":
            raise ModelError(
                f"device={self.device!r} is not supported: this version runs on the CPU. Use device='cpu'."
            )
        if self.tol is not None and not (is_number(self.tol) and self.tol > 0):
            raise ModelError(f"tol={self.tol!r} must be a positive number, in the units of the cost.")


def other_start() -> ModelError:
    return ModelError("start must be an earlier solution of a model with the same states.")
