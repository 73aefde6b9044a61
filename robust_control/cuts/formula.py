"""Traced functions in one graph, and what its nodes are as sums of columns."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from robust_control.cuts.refusals import unreadable
from robust_control.cuts.sheet import ONE, Sense
from robust_control.functions.analysis import is_extreme
from robust_control.functions.graph import LEAVES, Graph, Node
from robust_control.functions.tracing import Trace

DISTURBANCE, COLUMN = 0, 1  # the sources of the graph's variables
Sum = dict[tuple[int, int], float]  # by the node of a column or an extreme, and the node of a feature

_COMPARISONS = {
    "less": (1, Sense.BELOW),
    "less_equal": (1, Sense.AT_MOST),
    "greater": (-1, Sense.BELOW),
    "greater_equal": (-1, Sense.AT_MOST),
    "equal": (1, Sense.EQUAL),
}
_OPPOSITES = {"less": "greater_equal", "less_equal": "greater", "equal": "not_equal"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}
_CANCELLED = 1e-14  # of a term: what rounding leaves of it


class Extreme(NamedTuple):
    """`sign` times this is the largest of `sign` times its pieces."""

    name: str
    sign: int


def add_into(total: dict, key: object, amount: float) -> None:
    found = total.pop(key, 0.0) + amount
    if not abs(found) <= _CANCELLED * abs(amount) or math.isinf(found):
        total[key] = found


class Formula:
    """Equal parts of different functions are one node, so that a max added here cancels one taken there."""

    def __init__(self) -> None:
        self.graph = Graph()
        self.one, self.zero = self.graph.constant(1.0), self.graph.constant(0.0)
        self.doubt = self.graph.false  # for which disturbances only Python knows the answer
        self.limits: list[int] = []  # conditions without which a cost is infinite
        self._varies: list[bool] = []

    def column(self, column: int) -> int:
        return self.one if column == ONE else self.graph.add("variable", COLUMN, column)

    def take(self, trace: Trace, variables: Sequence[Node]) -> list[int]:
        """Copy a trace's results in. `variables` has the node for each of its own."""
        graph, places = self.graph, {}
        for place in trace.graph.needed([*trace.results, trace.doubt]):
            operation, *content = trace.graph.nodes[place]
            if operation == "variable":
                places[place] = graph.add(*variables[content[1]])
            elif operation == "table":
                places[place] = graph.table(trace.graph.tables[content[0]])
            else:
                own = content if operation in LEAVES else map(places.__getitem__, content)
                places[place] = graph.add(operation, *own)
        self.doubt = graph.either(self.doubt, self._doubt_of_disturbance(places[trace.doubt]))
        return [places[each] for each in trace.results]

    def _doubt_of_disturbance(self, place: int) -> int:
        """Other doubts are of overflow, or of operations that are refused."""
        found = {}
        for each in self.graph.needed([place]):
            operation, *operands = self.graph.nodes[each]
            if not self.varies(each):
                found[each] = each
            elif operation == "or":
                found[each] = self.graph.either(found[operands[0]], found[operands[1]])
            elif operation == "select" and not self.varies(operands[0]):
                found[each] = self.graph.add("select", operands[0], found[operands[1]], found[operands[2]])
            else:
                found[each] = self.graph.false
        return found[place]

    def varies(self, place: int) -> bool:
        """Whether it depends on a state or a decision."""
        for operation, *content in self.graph.nodes[len(self._varies) : place + 1]:
            if operation in LEAVES:
                self._varies.append(operation == "variable" and content[0] == COLUMN)
            else:
                self._varies.append(any(self._varies[each] for each in content))
        return self._varies[place]

    def extreme(self, place: int) -> Extreme | None:
        operation, *operands = self.graph.nodes[place]
        if operation in ("absolute", "fabs"):
            return Extreme("abs", 1)
        if not is_extreme(self.graph, place):
            return None
        test, first, _ = self.graph.nodes[operands[0]]
        return (
            Extreme("max", 1) if test.startswith("greater") == (first == operands[1]) else Extreme("min", -1)
        )

    def pieces(self, place: int) -> list[tuple[float, int]]:
        """Of an extreme: a factor and a node each. The max of a long list is traced as a chain of pairs."""
        if (extreme := self.extreme(place)) == Extreme("abs", 1):
            return [(sign, self.graph.nodes[place][1]) for sign in (1.0, -1.0)]
        found, pending = [], [place]
        while pending:
            if self.extreme(place := pending.pop()) == extreme:
                pending += self.graph.nodes[place][2:]
            else:
                found.append((1.0, place))
        return found

    def linear(self, terms: Sequence[tuple[float, int]], role: str, feature: int | None = None) -> Sum:
        """Σ factor · node, times a feature. Weights flow down the graph, so each node is met once."""
        weights: dict[int, dict[int, float]] = defaultdict(dict)  # by node, and by feature
        pending: list[int] = []
        found: Sum = {}

        def send(place: int, feature: int, weight: float) -> None:
            if weight:
                if place not in weights:
                    heapq.heappush(pending, -place)
                add_into(weights[place], feature, weight)

        for factor, place in terms:
            send(place, self.one if feature is None else feature, factor)
        while pending:
            place = -heapq.heappop(pending)
            for own, weight in weights.pop(place).items():
                if (value := self.graph.value_of(place)) is not None:
                    add_into(found, (self.one, own), weight * value)
                elif (parts := self._parts(place, own, weight)) is not None:
                    for part in parts:
                        send(*part)
                elif not self.varies(place):
                    add_into(found, (self.one, self._times(own, place)), weight)
                elif self.graph.nodes[place][0] == "variable" or self.extreme(place):
                    add_into(found, (place, own), weight)
                else:
                    raise unreadable(role, self.graph.nodes[place][0])
        return found

    def _parts(self, place: int, feature: int, weight: float) -> list[tuple[int, int, float]] | None:
        """The nodes of which this one is a weighted sum, if it is, with their features and weights."""
        graph, (operation, *operands) = self.graph, self.graph.nodes[place]
        if operation in ("add", "subtract"):
            sign = 1 if operation == "add" else -1
            return [(operands[0], feature, weight), (operands[1], feature, sign * weight)]
        if operation == "multiply":
            for part, factor in (operands, operands[::-1]):
                if (value := graph.value_of(factor)) is not None:
                    return [(part, feature, weight * value)]
                if self.varies(part) and not self.varies(factor):
                    return [(part, self._times(feature, factor), weight)]
        if operation == "divide" and (value := graph.value_of(operands[1])):
            return [(operands[0], feature, weight / value)]
        if operation == "divide" and self.varies(operands[0]) and not self.varies(operands[1]):
            return [(operands[0], graph.add("divide", feature, operands[1]), weight)]
        if operation != "select" or not self.varies(place) or is_extreme(graph, place):
            return None
        test, yes, no = operands
        if self._tests_for_nan(test):
            return [(no, feature, weight)]
        if not self.varies(test):
            when, unless = self._guards(test, feature)
            return [(yes, when, weight), (no, unless, weight)]
        for ruled_out, kept, limit in ((no, yes, test), (yes, no, graph.add("not", test))):
            if feature == self.one and weight * (graph.value_of(ruled_out) or 0) == math.inf:
                self.limits.append(limit)
                return [(kept, feature, weight)]
        return None

    def _tests_for_nan(self, place: int) -> bool:
        operation, *operands = self.graph.nodes[place]
        return operation == "not_equal" and operands[0] == operands[1]

    def _times(self, feature: int, factor: int) -> int:
        return factor if feature == self.one else self.graph.add("multiply", feature, factor)

    def _guards(self, test: int, feature: int) -> tuple[int, int]:
        """The feature where the test holds and 0 elsewhere, and the other way round."""
        return self.graph.add("select", test, feature, self.zero), self.graph.add(
            "select", test, self.zero, feature
        )

    def conditions(self, place: int, role: str) -> Iterator[tuple[Sum, Sense]]:
        """Rows that all hold just where the node is true."""
        pending = [(each, self.one) for each in self._conjuncts(place)]
        while pending:
            place, guard = pending.pop()
            operation, *operands = self.graph.nodes[place]
            if operation == "not" and (inner := self.graph.nodes[operands[0]])[0] in _OPPOSITES:
                operation, operands = _OPPOSITES[inner[0]], list(inner[1:])
            if place == self.graph.true or self.graph.value_of(place):
                continue
            if not self.varies(place):
                yield {(self.one, self._guards(place, guard)[1]): 1.0}, Sense.AT_MOST
            elif operation == "count" or (operation == "not_equal" and self._is_truth(*operands)):
                pending.append((operands[0], guard))
            elif operation in ("and", "multiply"):
                pending += [(each, guard) for each in operands]
            elif operation == "select" and not self.varies(operands[0]):
                pending += zip(operands[1:], self._guards(operands[0], guard), strict=True)
            elif operation == "or" and not all(map(self.varies, operands)):
                known, other = sorted(operands, key=self.varies)
                pending.append((other, self._guards(known, guard)[1]))
            elif operation in _COMPARISONS:
                sign, sense = _COMPARISONS[operation]
                if sense is Sense.BELOW and guard != self.one:
                    sense = Sense.AT_MOST  # or the row would fail where it does not apply
                yield self.linear([(sign, operands[0]), (-sign, operands[1])], role, guard), sense
            else:
                raise unreadable(role, operation)

    def _is_truth(self, place: int, other: int) -> bool:
        """Whether `place != other` only turns a condition's 0 or 1 back into a boolean."""
        operation, *operands = self.graph.nodes[place]
        if operation in ("select", "multiply"):
            return all(self._is_truth(each, other) for each in operands[-2:])
        return self.graph.value_of(other) == 0 and operation in ("count", "constant")

    def _conjuncts(self, place: int) -> list[int]:
        """Python's `and`, `all` and `a <= b <= c` branch, and the side that fails decides the whole."""
        found = []
        while (test := self._first_branch(place)) is not None:
            yes, no = (self._assuming(place, test, side) for side in (self.graph.true, self.graph.false))
            if not (self._fails(no) or self._fails(yes)):
                break
            found.append(test if self._fails(no) else self.graph.add("not", test))
            place = yes if self._fails(no) else no
        return [*found, place]

    def _first_branch(self, place: int) -> int | None:
        selects = (each for each in self.graph.needed([place]) if self.graph.nodes[each][0] == "select")
        tests = (self.graph.nodes[each][1] for each in selects if not is_extreme(self.graph, each))
        return min(
            (each for each in tests if self.varies(each) and not self._tests_for_nan(each)), default=None
        )

    def _assuming(self, place: int, test: int, side: int) -> int:
        graph, found = self.graph, dict[int, int]()
        for each in graph.needed([place]):
            operation, *operands = graph.nodes[each]
            own = each if operation in LEAVES else graph.add(operation, *(found[k] for k in operands))
            if operation == "select" and found[operands[0]] in (graph.true, graph.false):
                own = found[operands[1 if found[operands[0]] == graph.true else 2]]
            found[each] = side if own == test else own
        return found[place]

    def _fails(self, place: int) -> bool:
        """Whether it is false whatever the variables."""
        pending = [place]
        while pending:
            operation, *operands = self.graph.nodes[place := pending.pop()]
            if place == self.graph.false or self.graph.value_of(place) == 0:
                return True
            if operation == "and":
                pending += operands
            elif operation == "count" or (operation == "not_equal" and self._is_truth(*operands)):
                pending.append(operands[0])
        return False
