"""By how much a traced condition fails, as a number that a search can follow back to the boundary."""

from functools import cache

from robust_control.functions.program import Program, write_program
from robust_control.functions.tracing import Trace

_BEYOND_MENDING = 1e100


def violation_program(trace: Trace) -> Program | None:
    """Positive where the condition fails, and negative where it holds. None if it has no inequality."""
    graph = trace.graph.copy()
    inequalities = set()

    @cache
    def violation(place: int) -> int:
        operation, *operands = graph.nodes[place]
        if operation in ("less", "less_equal", "greater", "greater_equal"):
            inequalities.add(place)
            return graph.add("subtract", *(operands if operation.startswith("less") else operands[::-1]))
        if operation in ("and", "or"):
            return graph.add("maximum" if operation == "and" else "minimum", *map(violation, operands))
        if operation == "count" or (
            operation == "not_equal" and is_a_count(operands[0]) and graph.value_of(operands[1]) == 0
        ):
            return violation(operands[0])
        if operation == "not":
            return graph.add("negative", violation(operands[0]))
        if operation == "select":
            test, yes, no = map(violation, operands)
            return graph.add(
                "minimum",
                graph.add("maximum", test, yes),
                graph.add("maximum", graph.add("negative", test), no),
            )
        if (value := graph.value_of(place)) is not None:
            return graph.constant(-_BEYOND_MENDING if value else _BEYOND_MENDING)
        holds = graph.add("not_equal", graph.add("count", place), graph.constant(0))
        return graph.add("select", holds, graph.constant(-_BEYOND_MENDING), graph.constant(_BEYOND_MENDING))

    def is_a_count(place: int) -> bool:
        return graph.nodes[place][0] in ("count", "select")

    result = violation(trace.results[0])
    return write_program(trace._replace(graph=graph, results=[result])) if inequalities else None
