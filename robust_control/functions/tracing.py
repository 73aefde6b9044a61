"""Reading a function by running it on symbols, once for each way through its branches."""

from collections.abc import Callable
from typing import Any, NamedTuple

from robust_control.functions.graph import Graph, UntraceableError
from robust_control.functions.substitutes import tracing
from robust_control.functions.symbols import Run, Symbol

_MOST_RUNS = 2048


class Trace(NamedTuple):
    graph: Graph
    results: list[int]
    doubt: int  # where this holds, only Python knows the answer
    negated: bool


def trace(call: Callable[[Run], list[Any]], count: int) -> Trace | None:
    """`call` returns `count` numbers or symbols. None if it does something that has no operation."""
    graph, runs, negated = Graph(), 0, False
    unknown = [graph.constant(0.0)] * count + [graph.true]

    def explore(sides: list[bool]) -> list[int]:
        """The results and the doubt, given the sides taken at the first branches."""
        nonlocal runs, negated
        if (runs := runs + 1) > _MOST_RUNS:
            raise UntraceableError
        run = Run(graph, sides)
        try:
            outputs = [_own(run, each).number.place for each in call(run)] + [run.doubt]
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
    return None if doubt == graph.true else Trace(graph, results, doubt, negated)


def _own(run: Run, value: Any) -> Symbol:
    """A cache may hand back a symbol of an earlier reading."""
    if (symbol := run.symbol(value)).run.graph is not run.graph:
        run.give_up()
    return symbol
