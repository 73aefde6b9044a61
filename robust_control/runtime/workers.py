"""The threads of one solve, and their scratch space."""

import math
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, cached_property
from numbers import Integral
from typing import Any, Self, TypeVar

from robust_control.errors import ModelError
from robust_control.runtime.memory import PLANNED_SHARE
from robust_control.runtime.quotas import cgroup_cores, ulimit_bytes_left
from robust_control.runtime.workspace import Workspace

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_THREAD_BYTES = 2**27  # of address space: a stack, a malloc arena of 64 MB, and scratch arrays


class _AbandonedError(Exception):
    """Stops a task whose answer is no longer wanted."""


@cache  # reading the quotas takes a good part of a small solve
def _most_threads() -> int:
    """As many as the CPU quota can run, and as fit under `ulimit` beside the planned memory."""
    room = (1 - PLANNED_SHARE) * ulimit_bytes_left() / _THREAD_BYTES
    return max(1, math.ceil(min(cgroup_cores(), room, sys.maxsize)))


def available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _most_threads())


class Workers:
    """Runs tasks on the calling thread and `threads - 1` others, which start when first needed.

    No thread outlives the `with` block, so forking and solving from several threads are both safe.
    """

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and (not isinstance(threads, Integral) or threads < 1):
            raise ModelError(f"threads={threads!r} must be a whole number from 1, or None for every core.")
        self.threads = available_cores() if threads is None else int(threads)
        self.workspace = Workspace()
        self._bills: list[int] = []  # appending needs no lock
        self._pool: ThreadPoolExecutor | None = None
        self._abandoned = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._abandoned = True
        if self._pool is not None:
            self._pool.shutdown()

    @cached_property
    def inner(self) -> "Workers":
        """For a job inside one of the tasks: it stays on that thread, with scratch space of its own."""
        inner = Workers(1)
        inner._bills, inner.checkpoint = self._bills, self.checkpoint  # type: ignore[method-assign]
        return inner

    def spend(self, nanoseconds: float) -> None:
        """Count some work, by an estimate that is the same on every machine."""
        self._bills.append(int(nanoseconds))

    @property
    def spent(self) -> int:
        """The work so far. No task may be running."""
        self._bills[:] = [sum(self._bills)]
        return self._bills[0]

    def checkpoint(self) -> None:
        """Long tasks call this often, so that Ctrl-C or an error elsewhere ends them soon."""
        if self._abandoned:
            raise _AbandonedError

    def map(
        self, work: Callable[[Task], Answer], tasks: Sequence[Task], threaded: bool = True
    ) -> list[Answer]:
        """The answers in order. Of several errors, the earliest task's is raised, as on one thread."""
        helpers = min(self.threads, len(tasks)) - 1
        if helpers < 1 or not threaded:
            return [work(task) for task in tasks]
        answers: list[Any] = [None] * len(tasks)
        errors: dict[int, Exception] = {}
        queue = iter(range(len(tasks)))

        def drain() -> None:
            while not (errors or self._abandoned) and (index := next(queue, None)) is not None:
                try:
                    answers[index] = work(tasks[index])
                except Exception as error:
                    errors[index] = error

        self._pool = self._pool or ThreadPoolExecutor(self.threads - 1, "robust_control")
        running = [self._pool.submit(drain) for _ in range(helpers)]
        drain()
        wait([future for future in running if not future.cancel()])
        if errors:
            raise errors[min(errors)]
        return answers
