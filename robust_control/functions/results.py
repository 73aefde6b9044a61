"""What a function returns, as one part for each result."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.functions.arithmetic import unwrap
from robust_control.functions.symbols import Symbol
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.spaces import Space


class Results:
    """One number or, given `spaces`, one value for each: alone, in order, or by name."""

    def __init__(self, spaces: Mapping[str, Space] | None = None) -> None:
        self._spaces = spaces or {}
        self.count = len(spaces) if spaces else 1
        # For each result, its space if that holds labels, and None if it is a number.
        self._labelled: list[Any] = [s if s.kind is object else None for s in self._spaces.values()] or [None]
        self.wanted = f"one value for each of {dict(spaces)}, in that order" if spaces else "one number"

    def of_one_call(self, result: Any) -> list[Any]:
        """A code or a symbol for each result. Raises ValueError for anything else."""
        parts = [result] if type(result) is Symbol else self._parts(result, 0)
        codes = []
        for part, space in zip(parts, self._labelled, strict=True):
            if type(part) is not Symbol:
                part = plain(unwrap(part))
            if space is not None:
                codes.append(space.values.index(part))
            elif type(part) is Symbol or is_number(part):
                codes.append(part)
            else:
                raise ValueError
        return codes

    def fill(self, result: Any, out: Floats) -> None:
        """Write what a call on arrays returned."""
        for row, part, space in zip(out, self._parts(result, 1), self._labelled, strict=True):
            if np.iscomplexobj(part := unwrap(part)):
                raise ValueError
            row[:] = part if space is None else space.to_codes(part, "")

    def _parts(self, result: Any, dimensions: int) -> list[Any]:
        """Each part has up to this many dimensions."""
        if isinstance(result, int | float | str):
            return [result]
        fields = list(result.keys() if hasattr(result, "keys") else getattr(result, "_fields", ()))
        if self._spaces and set(fields) == set(self._spaces):
            return [getattr(result, k) if isinstance(result, tuple) else result[k] for k in self._spaces]
        several = isinstance(result, tuple | list) or getattr(result, "ndim", 0) > dimensions
        return list(result) if several else [result]
