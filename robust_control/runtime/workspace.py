"""Scratch arrays that belong to one job."""

import threading
from typing import Any

import numpy as np

from robust_control.arrays import Array

_LARGEST_KEPT = 2**22


class Workspace(threading.local):
    """Each thread sees its own arrays. A job never shares this, so one may run inside another.

    Fresh memory costs a page fault every 4 kB, which is more than most kernels spend on it.
    """

    def __init__(self) -> None:
        self._kept: dict[str, Array] = {}

    def array(self, name: str, size: int, dtype: Any = np.float64) -> Array:
        """An uninitialised array, valid until this thread next asks for `name`."""
        array = self._kept.get(name)
        if array is None or len(array) < size:
            array = np.empty(size + size // 4, dtype)
            if size <= _LARGEST_KEPT:
                self._kept[name] = array
        return array[:size]
