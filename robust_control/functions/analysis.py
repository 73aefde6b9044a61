"""What the formula of a traced function shows about its results."""

from robust_control.functions.calls import DISTURBANCE, STATE
from robust_control.functions.graph import LEAVES, Graph
from robust_control.functions.tracing import Trace

# How a value moves as one variable rises. One that is STEADY never turns back, but may go either way.
FALLING, STILL, RISING, STEADY, WAYWARD = -1, 0, 1, 2, 3

_ORDER_KEEPING = ("floor", "ceil", "rint", "trunc", "exp", "tanh")
_INEQUALITIES = ("less", "less_equal", "greater", "greater_equal")


def copied_states(trace: Trace) -> list[int | None]:
    """For each result, the state variable that it merely passes on, if any."""
    nodes = (trace.graph.nodes[place] for place in trace.results)
    return [node[2] if node[:2] == ("variable", STATE) else None for node in nodes]


def trends(trace: Trace, disturbances: int) -> list[list[int]]:
    """For each result, how it moves with each disturbance."""
    graph, needed, found = trace.graph, trace.graph.needed(trace.results), []
    for column in range(disturbances):
        known: dict[int, int] = {}
        for place in needed:
            node = graph.nodes[place]
            leaf = RISING if node == ("variable", DISTURBANCE, column) else STILL
            known[place] = leaf if node[0] in LEAVES else _trend(graph, place, known)
        found.append([known[place] for place in trace.results])
    return [list(each) for each in zip(*found, strict=True)]


def is_extreme(graph: Graph, place: int) -> bool:
    """Whether a node picks the larger or the smaller of two values."""
    operation, *operands = graph.nodes[place]
    if operation != "select":
        return False
    test, *compared = graph.nodes[operands[0]]
    return test in _INEQUALITIES and set(compared) == set(operands[1:])


def _trend(graph: Graph, place: int, known: dict[int, int]) -> int:
    operation, *operands = graph.nodes[place]
    own = [known[each] for each in operands]
    if not any(own):
        return STILL
    if operation in ("add", "subtract"):
        return _together(own[0], _scaled(own[1], 1 if operation == "add" else -1))
    if operation == "select" and (own[0] == STILL or is_extreme(graph, place)):
        return _together(own[1], own[2])
    if operation in ("multiply", "divide") and own[1] == STILL:
        return _scaled(own[0], graph.value_of(operands[1]))
    if operation == "multiply" and own[0] == STILL:
        return _scaled(own[1], graph.value_of(operands[0]))
    return own[0] if operation in _ORDER_KEEPING else WAYWARD


def _scaled(trend: int, factor: float | None) -> int:
    if trend not in (FALLING, RISING):
        return trend
    return STEADY if factor is None else trend if factor >= 0 else -trend


def _together(first: int, second: int) -> int:
    if STILL in (first, second):
        return first or second
    return first if first == second != STEADY else WAYWARD
