"""`n_jobs`, as joblib counts workers."""

from typing import Any

from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number


def read_n_jobs(n_jobs: Any) -> int | None:
    if n_jobs is None:
        return None
    if isinstance(n_jobs, bool) or not (is_number(n_jobs) and float(n_jobs).is_integer()) or n_jobs == 0:
        raise ModelError(
            f"n_jobs={n_jobs!r} must be a number of workers from 1, or -1 for every core, -2 for all but "
            "one, and so on."
        )
    return int(n_jobs)
