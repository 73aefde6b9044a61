"""A computation as a list of operations, each on earlier ones. Equal operations are made once."""

import math
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from robust_control.arrays import Floats, for_kernel

Node = tuple[Any, ...]  # an operation, then the places of its operands; a leaf has its content instead

LEAVES = ("variable", "constant", "table", "true", "false")
MOST_NODES = 200_000
_SMALL_TABLE = 4096  # entries

_large_tables: WeakValueDictionary[bytes, Floats] = WeakValueDictionary()


class UntraceableError(BaseException):
    """The function does something that has no operation. A user's `except Exception` must not catch this."""


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.tables: list[Floats] = []
        self._places: dict[Node, int] = {}
        self._table_places: dict[Any, tuple[Any, int]] = {}
        self._selected: dict[tuple[int, int, int], int] = {}
        self.finite = True  # no constant is infinite or NaN
        self.false, self.true = self.add("false"), self.add("true")

    def add(self, *node: Any) -> int:
        if (place := self._places.get(node)) is None:
            if len(self.nodes) == MOST_NODES:
                raise UntraceableError
            place = self._places[node] = len(self.nodes)
            self.nodes.append(node)
        return place

    def copy(self) -> "Graph":
        """One to which operations can be added while other threads read this."""
        twin = Graph()
        twin.nodes, twin.tables, twin._places = list(self.nodes), self.tables, dict(self._places)
        return twin

    def constant(self, value: float) -> int:
        self.finite &= math.isfinite(value)
        return self.add("constant", float(value).hex())  # as text, NaN equals itself and -0 is not 0

    def value_of(self, place: int) -> float | None:
        """The number at a place, if it is a constant."""
        node = self.nodes[place]
        return float.fromhex(node[1]) if node[0] == "constant" else None

    def table(self, array: Any) -> int:
        """A flat table. The source is held on to, so that no other array takes its address."""
        key = array.tobytes() if array.size <= _SMALL_TABLE else array.__array_interface__["data"][0]
        key = key, array.dtype, array.shape, array.strides
        if key not in self._table_places:
            self._table_places[key] = array, self.add("table", len(self.tables))
            self.tables.append(_flat(array))
        return self._table_places[key][1]

    def either(self, first: int, second: int) -> int:
        return (
            second
            if first == self.false
            else first
            if second == self.false
            else self.add("or", first, second)
        )

    def select(self, condition: int, yes: int, no: int) -> int:
        """`yes if condition else no`. What they share moves outside, or n `if`s would make 2ⁿ copies."""
        if yes == no:
            return yes
        if (key := (condition, yes, no)) not in self._selected:
            self._selected[key] = self._merged(condition, yes, no)
        return self._selected[key]

    def _merged(self, condition: int, yes: int, no: int) -> int:
        (operation, *left), (other, *right) = self.nodes[yes], self.nodes[no]
        if operation == other and operation not in LEAVES:
            differing = [k for k in range(len(left)) if left[k] != right[k]]
            same_test = operation == "select" and left[0] == right[0]
            if same_test or (len(differing) == 1 and self.nodes[left[differing[0]]][0] != "table"):
                pairs = zip(left, right, strict=True)
                return self.add(operation, *(self.select(condition, a, b) for a, b in pairs))
        return self.add("select", condition, yes, no)

    def needed(self, outputs: list[int]) -> list[int]:
        """The places on which `outputs` depend, in order."""
        found, pending = set(outputs), list(outputs)
        while pending:
            operation, *operands = self.nodes[pending.pop()]
            if operation not in LEAVES:
                pending += [place for place in operands if place not in found]
                found.update(operands)
        return sorted(found)


def _flat(array: Any) -> Floats:
    """The stages of a long horizon share one copy of a large table."""
    flat = for_kernel(np.asarray(array, np.float64)).reshape(-1)
    if flat.size <= _SMALL_TABLE or np.may_share_memory(flat, array):
        return flat
    known = _large_tables.setdefault(flat[:: flat.size // 64].tobytes(), flat)
    return known if np.array_equal(known.view(np.int64), flat.view(np.int64)) else flat
