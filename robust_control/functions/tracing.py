"""Reading a function by running it on symbols, once for each way through its branches."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from robust_control.functions.graph import Graph, UntraceableError
from robust_control.functions.substitutes import tracing
from robust_control.functions.symbols import Kind, Run, Symbol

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
    graph, runs, negated = Graph(), 0, False
    bounds = [Bounds()] * count
    unknown = [graph.constant(0.0)] * count + [graph.true]

    def explore(sides: list[bool]) -> list[int]:
        """The results and the doubt, given the sides taken at the first branches."""
        nonlocal runs, negated
        if (runs := runs + 1) > _MOST_RUNS:
            raise UntraceableError
        run = Run(graph, sides)
        try:
            symbols = [_own(run, each).number for each in call(run)]
            outputs = [*(symbol.place for symbol in symbols), run.doubt]
            bounds[:] = map(Bounds.including, bounds, symbols)
        except Exception:  # perhaps no point comes this way, and if one does, Python will say why
            outputs = unknown
        if run.spoiled:
            raise UntraceableError
        negated |= run.negated
        conditions, taken = list(run.branches), list(run.branches.values())
        for k in reversed(range(len(sides), len(conditions))):
            pairs = zip(outputs, explore([*taken[:k], False]), strict=True)
            outputs = [graph.select(conditions[k], yes, no) for yes, no in pairs]
        return outputs

    token = tracing.set(True)
    try:
        *results, doubt = explore([])
    except (UntraceableError, RecursionError):
        return None
    finally:
        tracing.reset(token)
    return None if doubt == graph.true else Trace(graph, results, bounds, doubt, negated)


def _own(run: Run, value: Any) -> Symbol:
    """A cache may hand back a symbol of an earlier reading."""
    if (symbol := run.symbol(value)).run.graph is not run.graph:
        run.give_up()
    return symbol
