"""What a function returns, as one code for each result."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.functions.arithmetic import unwrap
from robust_control.functions.symbols import Symbol
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.spaces import Space
from robust_control.models.vectors import variables


class Results:
    """One number or, given some `columns`, one value for each variable: alone, in order, or by name."""

    def __init__(self, columns: Mapping[str, Space] | None = None) -> None:
        self._places = variables(columns or {})
        self.count = len(columns) if columns else 1
        # For each result, its space if that holds labels, and None if it is a number.
        self._labelled: list[Any] = [s if s.kind is object else None for s in (columns or {}).values()] or [
            None
        ]
        self.wanted = f"one value for each of {dict(columns)}, in that order" if columns else "one number"
        self.has_vectors = any(isinstance(place, slice) for place in self._places.values())

    def of_one_call(self, result: Any) -> list[Any]:
        """A code or a symbol for each result. Raises ValueError for anything else."""
        parts = self._columns(result) if self.has_vectors else self._parts(result, 0)
        codes = []
        for part, space in zip(parts, self._labelled, strict=True):
            if not isinstance(part, int | float) and getattr(part, "size", None) == 1:
                part = np.asarray(part).item()  # a DataArray, or a 1 × 1 matrix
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
        if type(result) is Symbol or isinstance(result, int | float | str):
            return [result]
        fields = list(result.keys() if hasattr(result, "keys") else getattr(result, "_fields", ()))
        if self._places and set(fields) == set(self._places):
            return [getattr(result, k) if isinstance(result, tuple) else result[k] for k in self._places]
        several = isinstance(result, tuple | list) or getattr(result, "ndim", 0) > dimensions
        return list(result) if several else [result]

    def _columns(self, result: Any) -> list[Any]:
        """Vectors may come whole or spread out, as in `(stock, *pipeline)`."""
        parts = [entries(part) for part in self._parts(result, 0)]
        sizes = [p.stop - p.start if isinstance(p, slice) else 1 for p in self._places.values()]
        if len(parts) == len(sizes) > 1 and list(map(len, parts)) != sizes:
            raise ValueError
        return [entry for part in parts for entry in part]


class Component(Results):
    """One entry of an end of a vector. A single number serves every entry."""

    def __init__(self, place: int, size: int) -> None:
        super().__init__()
        self._place, self._size, self.has_vectors = place, size, True
        self.wanted = f"one number, or {size}"

    def _columns(self, result: Any) -> list[Any]:
        if len(found := entries(result)) not in (1, self._size):
            raise ValueError
        return [found[self._place % len(found)]]


class Conditions(Results):
    """Whether all of one or more booleans hold."""

    def __init__(self) -> None:
        super().__init__()
        self.wanted = "one or more booleans"

    def of_one_call(self, result: Any) -> list[Any]:
        return all_hold([super(Conditions, self).of_one_call(each)[0] for each in entries(result)])

    def fill(self, result: Any, out: Floats) -> None:
        rows = np.empty((len(parts := self._parts(result, 1)), out.shape[1]))
        for k, part in enumerate(parts):
            super().fill(part, rows[k : k + 1])
        out[:] = all_hold(list(rows))


def entries(value: Any) -> list[Any]:
    """The single values in a value, a sequence, or a sequence of those."""
    if type(value) is not Symbol and (isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0):
        return [entry for each in value for entry in entries(each)]
    return [value]


def side_by_side(codes: list[Any]) -> list[Any]:
    return codes


def total(codes: list[Any]) -> list[Any]:
    return [reduce(operator.add, codes) if codes else 0.0]


def all_hold(codes: list[Any]) -> list[Any]:
    return codes if len(codes) == 1 else [reduce(operator.and_, (each != 0 for each in codes), True)]
