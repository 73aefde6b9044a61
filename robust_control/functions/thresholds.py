"""The values of single variables at which a traced function jumps or has a kink."""

from typing import NamedTuple

from robust_control.functions.analysis import is_extreme
from robust_control.functions.tracing import Trace

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


class Threshold(NamedTuple):
    place: tuple[int, int]  # the variable's source and column
    value: float
    jumps: bool


class _Line(NamedTuple):
    """`slope · variable + level`. A constant has no variable."""

    variable: tuple[int, int] | None
    slope: float
    level: float


def thresholds(trace: Trace) -> set[Threshold]:
    graph, found = trace.graph, set()
    lines: dict[int, _Line] = {}
    needed = graph.needed(trace.results)
    kinks = {graph.nodes[place][1] for place in needed if is_extreme(graph, place)}
    for place in needed:
        operation, *content = graph.nodes[place]
        if operation == "variable":
            lines[place] = _Line(tuple(content), 1.0, 0.0)
        elif (value := graph.value_of(place)) is not None:
            lines[place] = _Line(None, 0.0, value)
        elif operation in _COMPARISONS and any(graph.nodes[each][0] == "absolute" for each in content):
            for size, other in (content, content[::-1]):
                line = lines.get(graph.nodes[size][1]) if graph.nodes[size][0] == "absolute" else None
                limit = graph.value_of(other)
                if line and line.variable and line.slope and limit is not None:
                    found |= {
                        Threshold(line.variable, (x - line.level) / line.slope, place not in kinks)
                        for x in (-limit, limit)
                    }
        elif operation != "table" and content and all(each in lines for each in content):
            operands = [lines[each] for each in content]
            line = operands[0] if operation == "absolute" else _combine(operation, *operands)
            if line is None:
                continue
            if operation != "absolute" and operation not in _COMPARISONS:
                lines[place] = line
            elif line.variable is not None and line.slope:
                jumps = operation != "absolute" and place not in kinks
                found.add(Threshold(line.variable, -line.level / line.slope, jumps))
    return found


def _combine(operation: str, first: _Line, *others: _Line) -> _Line | None:
    """A comparison gives the difference of its sides."""
    if len(others) != 1 or len({first.variable, others[0].variable} - {None}) > 1:
        return None
    (second,), variable = others, first.variable or others[0].variable
    if operation in ("add", "subtract", *_COMPARISONS):
        sign = 1 if operation == "add" else -1
        return _Line(variable, first.slope + sign * second.slope, first.level + sign * second.level)
    if operation == "multiply" and not (first.slope and second.slope):
        return _Line(
            variable, first.slope * second.level + second.slope * first.level, first.level * second.level
        )
    if operation == "divide" and not second.slope and second.level:
        return _Line(variable, first.slope / second.level, first.level / second.level)
    return None
