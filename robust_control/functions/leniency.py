"""A traced condition in which two sides that differ only by rounding count as equal.

A decision that a solver puts on a limit, or that meets an equality, misses it in the last digits.
"""

import math
from collections.abc import Sequence

from robust_control.functions.graph import LEAVES
from robust_control.functions.program import Program, write_program
from robust_control.functions.tracing import Trace
from robust_control.models.spaces import Space, Spaces

# With whether each holds between equals.
_COMPARISONS = {
    "less": False,
    "greater": False,
    "not_equal": False,
    "less_equal": True,
    "greater_equal": True,
    "equal": True,
}
_ROUNDING = 1e-8  # of the size of the terms that make the two sides
_LEAST_SIZE = 0.1  # of a variable's range, when the variable itself is near 0


def lenient_program(trace: Trace, sources: Sequence[Spaces]) -> Program | None:
    graph = trace.graph.copy()
    values: dict[int, int] = {}
    sizes: dict[int, int] = {}
    for place in graph.needed(trace.results):
        operation, *content = graph.nodes[place]
        own = place if operation in LEAVES else graph.add(operation, *(values[each] for each in content))
        size = graph.add("absolute", own)
        if operation == "variable":
            size = graph.add(
                "add", size, graph.constant(_least_size(list(sources[content[0]].values())[content[1]]))
            )
        elif operation in ("add", "subtract", "multiply"):
            size = graph.add(
                "multiply" if operation == "multiply" else "add", *(sizes[each] for each in content)
            )
        elif operation == "select":
            size = graph.add("select", values[content[0]], sizes[content[1]], sizes[content[2]])
        elif operation in _COMPARISONS:
            allowed = graph.add(
                "multiply", graph.constant(_ROUNDING), graph.add("add", *(sizes[k] for k in content))
            )
            near = graph.add(
                "less", graph.add("absolute", graph.add("subtract", *(values[k] for k in content))), allowed
            )
            own = graph.add("select", near, graph.true if _COMPARISONS[operation] else graph.false, own)
        values[place], sizes[place] = own, size
    return write_program(trace._replace(graph=graph, results=[values[k] for k in trace.results]), math.inf)


def _least_size(space: Space) -> float:
    return _LEAST_SIZE * (space.ends[1] - space.ends[0]) if space.continuous and not space.varies else 0.0
