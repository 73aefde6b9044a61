"""Reading a function by running it on symbols, once for each way through its branches."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from robust_control.functions.graph import Graph, UntraceableError
from robust_control.functions.symbol_arrays import arrays_hold_symbols
from robust_control.functions.symbols import Kind, LeftToPython, Run, Symbol

_MOST_RUNS = 2048


class Bounds(NamedTuple):
    """What is known of a result wherever there is no doubt."""

    low: float = math.inf
    high: float = -math.inf
    whole: bool = True

    def including(self, symbol: Symbol) -> "Bounds":
        low, high = (-math.inf, math.inf) if math.isnan(sum(symbol.ends)) else symbol.ends
        return Bounds(min(self.low, low), max(self.high, high), self.whole and symbol.kind <= Kind.INT)


class Trace(NamedTuple):
    graph: Graph
    results: list[int]
    bounds: list[Bounds]
    doubt: int  # where this holds, only Python knows the answer
    negated: bool


def trace(call: Callable[[Run], list[Any]], count: int) -> Trace | None:
    """`call` returns `count` numbers or symbols. None if it does something that has no operation."""
    runs = iter(range(_MOST_RUNS))
    for writable in (False, True):  # NumPy can do more with arrays of numbers, unless it must write to them
        token = arrays_hold_symbols.set(writable)
        try:
            with suppress(UntraceableError, RecursionError):
                return _read(call, count, runs)
        finally:
            arrays_hold_symbols.reset(token)
    return None


def _read(call: Callable[[Run], list[Any]], count: int, runs: Iterator[int]) -> Trace:
    graph, negated = Graph(), False
    bounds = [Bounds()] * count
    unknown = [graph.constant(0.0)] * count + [graph.true]

    def explore(sides: list[bool]) -> list[int]:
        """The results and the doubt, given the sides taken at the first branches."""
        nonlocal negated
        if next(runs, None) is None:
            raise UntraceableError
        run = Run(graph, sides)
        try:
            symbols = [run.symbol(each).number for each in call(run)]
            outputs = [*(symbol.place for symbol in symbols), run.doubt]
            bounds[:] = map(Bounds.including, bounds, symbols)
        except (Exception, LeftToPython):  # perhaps no point comes this way, and if one does, Python says why
            outputs = unknown
        finally:
            run.over = True
        if run.spoiled:
            raise UntraceableError
        negated |= run.negated
        conditions, taken = list(run.branches), list(run.branches.values())
        for k in reversed(range(len(sides), len(conditions))):
            pairs = zip(outputs, explore([*taken[:k], False]), strict=True)
            outputs = [graph.select(conditions[k], yes, no) for yes, no in pairs]
        return outputs

    *results, doubt = explore([])
    if doubt == graph.true:
        raise UntraceableError
    if not graph.finite:  # NaN passes through max and min, and is no whole number
        bounds = [Bounds(-math.inf, math.inf, whole=False)] * count
    return Trace(graph, results, bounds, doubt, negated)
