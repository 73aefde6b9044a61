"""Refusing work that cannot fit in memory."""

from contextlib import suppress
from pathlib import Path

from robust_control.errors import ModelError

_ALWAYS_FITS = 2**27


def memory_limit() -> float:
    """The bytes that one job may plan to use: 70% of the machine's, or of its container's."""
    import psutil

    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return 0.7 * total


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise before allocating `size` bytes that would not fit."""
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        raise ModelError(
            f"The problem is too large: {what} would need about {size / 1e9:,.1f} GB of memory, and the "
            f"limit on this machine is {limit / 1e9:,.1f} GB. {remedy}"
        )
