"""What a container, a batch scheduler or `ulimit` allows this process. No limit is `inf`."""

import mmap
import sys
from collections.abc import Iterator
from math import inf
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")
_CGROUPS = Path("/sys/fs/cgroup")


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape")
    except OSError:
        return ""


def _amounts(*paths: Path) -> list[float]:
    """The numbers in some files. Version 2 of cgroups writes no limit as "max", and version 1 as -1."""
    return [float(word) if word.isdigit() else inf for path in paths for word in _read(path).split()]


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, whose limits also bind it."""
    for line in _read(_PROCESS / "cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = _CGROUPS / controller if controllers else _CGROUPS
            group = PurePosixPath(name.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def cgroup_cores() -> float:
    files = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    quotas = (_amounts(*(group / name for name in files)) for group in _groups("cpu"))
    return min((quota[0] / quota[1] for quota in quotas if len(quota) == 2), default=inf)


def cgroup_bytes() -> float:
    files = "memory.max", "memory.limit_in_bytes"
    return min(_amounts(*(group / name for group in _groups("memory") for name in files)), default=inf)


def ulimit_bytes_left() -> float:
    """The room under `ulimit -v` and `-d`. Loaded libraries count against them, often by gigabytes."""
    if sys.platform == "win32":
        return inf
    import resource

    left = inf
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            pages = _amounts(_PROCESS / "statm")
            left = min(left, limit - (pages[field] * mmap.PAGESIZE if pages else 0))
    return max(left, 0)
