"""Refusing work that cannot fit in memory."""

from decimal import Decimal

from robust_control.errors import TooLargeError
from robust_control.runtime.quotas import cgroup_bytes, ulimit_bytes_left

PLANNED_SHARE = 0.7
_ALWAYS_FITS = 2**22
_FITS_ANY_MACHINE = 2**27


def _ceilings() -> dict[str, float]:
    import psutil

    return {
        "on this machine": psutil.virtual_memory().total,
        "in this container or job": cgroup_bytes(),
        "under ulimit": ulimit_bytes_left(),
    }


def memory_limit() -> float:
    """The bytes that one job may plan to use: 70% of the machine's, its container's or its `ulimit`'s."""
    return PLANNED_SHARE * min(_ceilings().values())


def large(number: float, decimals: int = 0) -> str:
    """With thousands marked, or with an exponent if it would be too long to read."""
    return f"{number:,.{decimals}f}" if number < 1e15 else f"{Decimal(number):.2g}"


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise before allocating `size` bytes that would not fit."""
    if size <= _ALWAYS_FITS or size <= min(_FITS_ANY_MACHINE, PLANNED_SHARE * ulimit_bytes_left()):
        return
    where, ceiling = min(_ceilings().items(), key=lambda item: item[1])
    if size > (limit := PLANNED_SHARE * ceiling):
        raise TooLargeError(
            f"The problem is too large: {what} would need about {large(size / 1e9, 2)} GB of memory, and the "
            f"limit {where} is {limit / 1e9:,.2f} GB. {remedy}"
        )
