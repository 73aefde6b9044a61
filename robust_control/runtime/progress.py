"""A progress bar that costs nothing until a job has proved long."""

import sys
import threading
import time
from typing import Any, Self

PATIENCE = 2.0  # seconds


class Progress:
    """`show=None` draws the bar after `PATIENCE`, in a terminal or notebook; True always; False never."""

    def __init__(self, show: bool | None, total: float | None = None, unit: str = "sweep") -> None:
        self._show, self._total, self._unit = show, total, unit
        self._due = time.monotonic() + (0 if show else PATIENCE)
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, amount: float = 1) -> None:
        if self._show is False:
            return
        with self._lock:
            self._done += amount
            if self._bar is None and time.monotonic() >= self._due:
                self._open()
            if self._bar is not None:
                self._bar.update(round(self._done, 2) - self._bar.n)

    def describe(self, text: str) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(text, refresh=False)

    def _open(self) -> None:
        from tqdm.auto import tqdm

        watched = self._show or "ipykernel" in sys.modules
        self._bar = tqdm(
            total=self._total,
            initial=round(self._done, 2),
            unit=self._unit,
            unit_scale=True,
            leave=bool(self._show),
            disable=False if watched else None,
        )
