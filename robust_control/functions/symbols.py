"""Values that record what is done to them, under the rules of `arithmetic`.

A program computes in floats. Wherever Python would raise, or would be more exact, an operation records a
*doubt*, and the calls that meet one are made again in Python.
"""

import math
import operator
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NoReturn

import numpy as np

from robust_control.functions.arithmetic import BINARY, COMPARISONS, LARGEST_EXACT, UNARY, Ruled, unwrap
from robust_control.functions.graph import Graph, UntraceableError

_MOST_BRANCHES = 100  # in one run, so that a `while` loop ends
_MOST_VALUES = 512  # of a symbol that is needed as a plain number
_ANYWHERE = (-math.inf, math.inf)
_RING = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
_DIRECTIONS = {"greater": 1, "greater_equal": 1, "less": -1, "less_equal": -1}
# Their compiled code takes a symbol for a missing label, or for no number, without any error.
_TYPE_TESTING = ("pandas", "polars", "xarray")


class LeftToPython(BaseException):
    """Python answers the calls that come this way. The other ways through the function are still read."""


class Kind(IntEnum):
    BOOL = 0
    INT = 1
    EITHER = 2  # an int at some points and a float at others, like max(x, 0)
    FLOAT = 3


class Run:
    """One run of a function. At each branch it takes the side that `sides` gives, and past those, True."""

    def __init__(self, graph: Graph, sides: Sequence[bool]) -> None:
        self.graph, self._sides = graph, sides
        self.branches: dict[int, bool] = {}  # each condition met, in order, with the side taken
        self._tests: dict[Any, list[tuple[float, bool]]] = {}  # the numbers that a value was compared with
        self.settled: dict[int, float] = {}  # the symbols that were needed as plain numbers
        self.doubt = graph.false
        self.spoiled = False
        self.over = False
        self.negated = False  # `~` was applied to a comparison

    def branch(self, condition: int) -> bool:
        if condition in (self.graph.true, self.graph.false):
            return condition == self.graph.true
        if condition in self.branches:
            return self.branches[condition]
        level, earlier = self._tests_like(condition)
        for other, side in earlier:  # after x > 3, x > 2 is no branch; or n tiers would take 2ⁿ runs
            if level <= other if side else level >= other:
                return side
        if (count := len(self.branches)) == _MOST_BRANCHES:
            self.leave_to_python()
        side = self.branches[condition] = self._sides[count] if count < len(self._sides) else True
        earlier.append((level, side))
        return side

    def _tests_like(self, condition: int) -> tuple[float, list[tuple[float, bool]]]:
        """For an inequality with a number: how hard it is to meet, and those that differ only in that."""
        operation, *operands = self.graph.nodes[condition]
        if operation in _DIRECTIONS:
            for position, sign in enumerate((-1, 1)):
                if (level := self.graph.value_of(operands[position])) is not None:
                    key = operation, position, operands[1 - position]
                    return sign * _DIRECTIONS[operation] * level, self._tests.setdefault(key, [])
        return 0.0, []

    def settle(self, place: int, value: float) -> None:
        """Once `n + 1` is settled, so is `n`."""
        self.settled[place] = value
        operation, *operands = self.graph.nodes[place]
        if operation == "add":
            for part, other in (operands, operands[::-1]):
                if (known := self.graph.value_of(other)) is not None and known.is_integer():
                    self.settled[part] = value - known

    def value_at(self, place: int, depth: int = 3) -> float | None:
        """Once `n` is settled, so is `n + 3`."""
        operation, *operands = self.graph.nodes[place]
        if place in self.settled or operation not in _RING or not depth:
            return self.settled.get(place, self.graph.value_of(place))
        values = [self.value_at(each, depth - 1) for each in operands]
        return None if None in values else _RING[operation](*values)

    def distrust(self, condition: "Symbol") -> None:
        self.doubt = self.graph.either(self.doubt, condition.place)

    def give_up(self) -> NoReturn:
        self.spoiled = True  # in case a library swallows the error
        raise UntraceableError

    def leave_to_python(self) -> NoReturn:
        self.doubt = self.graph.true  # likewise
        raise LeftToPython

    def require_own(self, symbol: "Symbol") -> None:
        """A function may keep a value from one call to the next."""
        if self.over or symbol.run is not self:
            self.spoiled = symbol.run.spoiled = True
            raise TypeError("a value was kept from an earlier call")

    def symbol(self, value: Any) -> "Symbol":
        if type(value) is Symbol:
            self.require_own(value)
            return value
        value = unwrap(value)
        if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
            return self.symbol(value.item())
        if isinstance(value, bool):
            return Symbol(self, self.graph.true if value else self.graph.false, Kind.BOOL, (0, 1))
        if not isinstance(value, int | float) or (isinstance(value, int) and abs(value) >= LARGEST_EXACT):
            self.give_up()
        kind = Kind.INT if isinstance(value, int) else Kind.FLOAT
        return Symbol(self, self.graph.constant(value), kind, (value, value))


class Symbol(Ruled):
    """`ends` bound the value, and `members` list it if it is a `Finite` variable."""

    __slots__ = ("ends", "kind", "members", "place", "run")

    def __init__(
        self, run: Run, place: int, kind: Kind, ends: tuple[float, float] = _ANYWHERE, members: Any = None
    ) -> None:
        self.run, self.place, self.kind, self.ends, self.members = run, place, kind, ends, members

    def apply(self, operation: str, kind: Kind, *others: "Symbol", ends: Any = _ANYWHERE) -> "Symbol":
        self.run.require_own(others[-1] if others else self)
        place = self.run.graph.add(operation, self.place, *(other.place for other in others))
        return Symbol(self.run, place, kind, (0, 1) if kind is Kind.BOOL else ends)

    @property
    def number(self) -> "Symbol":
        return self.apply("count", Kind.INT, ends=(0, 1)) if self.kind is Kind.BOOL else self

    @property
    def truth(self) -> "Symbol":
        return self if self.kind is Kind.BOOL else self != 0

    @property
    def constant(self) -> float | None:
        return self.run.graph.value_of(self.place)

    def as_kind(self, kind: Kind) -> "Symbol":
        return Symbol(self.run, self.number.place, kind, self.ends)

    def concrete(self) -> Any:
        """The plain value, by halving those that the symbol may have."""
        if self.kind is Kind.BOOL:
            return bool(self)
        if self.kind is Kind.INT and (value := self.run.value_at(self.place)) is not None:
            self.ends = value, value
        low, high = self.ends
        if self.members is None and (self.kind is not Kind.INT or not high - low < _MOST_VALUES):
            self.run.give_up()
        values = sorted(self.members) if self.members else range(math.ceil(low), math.floor(high) + 1)
        while len(values) > 1:
            half = len(values) // 2
            values = values[:half] if self < values[half] else values[half:]
        self.run.distrust(self != values[0])
        self.ends = values[0], values[0]
        if self.kind is Kind.INT:
            self.run.settle(self.place, values[0])
        return values[0]

    def _refuse_type_tests(self) -> None:
        caller: Any = sys._getframe(2)
        if caller.f_code.co_name == "__instancecheck__":
            caller = caller.f_back
        if str(caller.f_globals.get("__name__")).partition(".")[0] in _TYPE_TESTING:
            self.run.give_up()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """For `isinstance`. Where the answer differs from point to point, it is float."""
        self._refuse_type_tests()
        return (bool, int, float, float)[self.kind]

    def __bool__(self) -> bool:
        self.run.require_own(self)
        return self.run.branch(self.truth.place)

    def __index__(self) -> int:
        if self.kind > Kind.INT:
            self.run.give_up()
        return int(self.concrete())

    def __hash__(self) -> int:
        self._refuse_type_tests()
        return hash(self.concrete())

    def __copy__(self, memo: Any = None) -> "Symbol":
        return self

    __deepcopy__ = __copy__

    def _as_text(self, *ignored: Any) -> NoReturn:
        self.run.require_own(self)
        self.run.leave_to_python()  # mostly for an error message, on a branch that no call takes

    __repr__ = __format__ = _as_text

    def _escape(self, *ignored: Any) -> NoReturn:
        self.run.require_own(self)
        self.run.give_up()

    __float__ = __int__ = __complex__ = __reduce_ex__ = _escape

    def __invert__(self) -> "Symbol":
        return OPERATIONS["invert"](self)

    def __round__(self, digits: Any = None) -> "Symbol":
        return python_round(self, digits)

    def __floor__(self) -> "Symbol":
        return to_whole("floor", self)

    def __ceil__(self) -> "Symbol":
        return to_whole("ceil", self)

    def __trunc__(self) -> "Symbol":
        return to_whole("trunc", self)

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    # The operators are set below, and NumPy's protocols in `symbol_arrays`.
    __getattr__: Any
    __add__: Any
    __sub__: Any
    __mul__: Any
    __truediv__: Any
    __and__: Any
    __or__: Any
    __lt__: Any
    __gt__: Any
    __ge__: Any
    __le__: Any
    __eq__: Any
    __ne__: Any
    __abs__: Any


def _exact(result: Symbol) -> Symbol:
    """Python's integers keep every digit."""
    if result.kind < Kind.FLOAT and not max(map(abs, result.ends)) < LARGEST_EXACT:
        result.run.distrust(result.apply("inexact", Kind.BOOL))
    return result


def _finite(result: Symbol) -> Symbol:
    """Python raises where floats give inf or NaN."""
    result.run.distrust(result.apply("infinite", Kind.BOOL))
    return result


def _corners(apply: Callable[[float, float], float], a: Symbol, b: Symbol) -> tuple[float, float]:
    corners = [apply(x, y) for x in a.ends for y in b.ends]
    return _ANYWHERE if math.isnan(sum(corners)) else (min(corners), max(corners))


def _ring_operation(name: str, apply: Callable[[float, float], float]) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        if name == "multiply" and a.kind is b.kind is Kind.BOOL:
            return a & b
        a, b = a.number, b.number
        return _exact(a.apply(name, max(a.kind, b.kind), b, ends=_corners(apply, a, b)))

    return operation


def _comparison(ufunc: Any) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        if a.run.settled and all(each.kind is Kind.INT and each.ends[0] == each.ends[1] for each in (a, b)):
            return a.run.symbol(ufunc(a.ends[0], b.ends[0]))  # or a cached recursion would branch without end
        return a.number.apply(ufunc.__name__, Kind.BOOL, b.number)

    return operation


def _division(name: str) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        a, b, ends = a.number, b.number, _ANYWHERE
        if b.ends[0] <= 0 <= b.ends[1]:
            a.run.distrust(b == 0)
        elif name == "remainder":
            gap = 1 if max(a.kind, b.kind) is Kind.INT else 0
            ends = min(b.ends[0] + gap, 0), max(b.ends[1] - gap, 0)
        else:
            low, high = _corners(operator.truediv, a, b)
            ends = low - (name == "floor_divide"), high
        return a.apply(name, Kind.FLOAT if name == "divide" else max(a.kind, b.kind), b, ends=ends)

    return operation


def _power(a: Symbol, b: Symbol) -> Symbol:
    a, b = a.number, b.number
    kind = max(a.kind, b.kind, Kind.INT if b.ends[0] >= 0 else Kind.EITHER)
    if b.constant in (1, 2, 3, 4):
        result = a
        for _ in range(int(b.constant) - 1):
            result = result * a
        huge = not max(map(abs, result.ends)) < math.inf
        return (_finite(result) if huge else result).as_kind(kind)
    result = _finite(a.apply("sqrt", kind) if b.constant == 0.5 else a.apply("power", kind, b))
    if max(a.kind, b.kind) is Kind.INT:  # a vectorised power can be off in the last place
        result = choose(b >= 0, result.apply("rint", kind), result)
    return _exact(result)


def choose(condition: Symbol, yes: Symbol, no: Symbol) -> Symbol:
    if yes.kind is not no.kind or yes.kind is not Kind.BOOL:
        yes, no = yes.number, no.number
    kind = yes.kind if yes.kind is no.kind else Kind.EITHER
    ends = min(yes.ends[0], no.ends[0]), max(yes.ends[1], no.ends[1])
    return condition.truth.apply("select", kind, yes, no, ends=ends)


def extreme(pick: Any, a: Symbol, b: Symbol) -> Symbol:
    """Python's `max` or `min`, which keeps the first unless the second beats it."""
    result = choose(b > a if pick is max else b < a, b, a)
    result.ends = _corners(pick, a, b)
    return result


def _numpy_extreme(pick: Any) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        result = extreme(pick, a, b)
        if b.kind > Kind.INT and not (a.run.graph.finite and all(map(math.isfinite, b.ends))):
            result = choose(b != b, b, result)
        return result.as_kind(Kind.FLOAT) if Kind.FLOAT in (a.kind, b.kind) else result

    return operation


def _bitwise(name: str) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        if max(a.kind, b.kind) is Kind.BOOL:
            return a.apply(name, Kind.BOOL, b)
        if max(a.kind, b.kind) > Kind.INT:
            a.run.give_up()
        top = 2 * max(*map(abs, a.ends + b.ends), 1)
        return a.number.apply(f"bitwise_{name}", Kind.INT, b.number, ends=(-top, top))

    return operation


def _shift(combine: Callable[..., Symbol]) -> Callable[..., Symbol]:
    def operation(a: Symbol, b: Symbol) -> Symbol:
        if max(a.kind, b.kind) > Kind.INT:
            a.run.give_up()
        a.run.distrust(b < 0)
        return combine(a, _power(a.run.symbol(2), b).as_kind(Kind.INT))

    return operation


def _invert(a: Symbol) -> Symbol:
    if a.kind > Kind.INT:
        a.run.give_up()
    a.run.negated = True
    return a.apply("not", Kind.BOOL) if a.kind is Kind.BOOL else a * -1 - 1


def _absolute(a: Symbol) -> Symbol:
    return a.number.apply("absolute", a.number.kind, ends=(0, max(map(abs, a.ends))))


def _rounded(name: str, a: Symbol) -> Symbol:
    a = a.number
    return a if a.kind is Kind.INT else a.apply(name, Kind.FLOAT, ends=(a.ends[0] - 1, a.ends[1] + 1))


def to_whole(name: str, a: Symbol) -> Symbol:
    """Python's `int`, `round`, `math.floor` or `math.ceil`."""
    return _exact(_rounded(name, a).as_kind(Kind.INT))


def python_round(a: Symbol, digits: Any) -> Symbol:
    """Python rounds the exact decimal value, which the scaled float shows unless it is near a tie."""
    if digits is None:
        return to_whole("rint", a)
    if not 0 <= (digits := operator.index(digits)) <= 15:
        a.run.give_up()
    if a.kind <= Kind.INT:
        return a.number
    scaled = a * 10.0**digits
    nearest = _rounded("rint", scaled)
    a.run.distrust(abs(abs(scaled - nearest) - 0.5) <= abs(scaled) * 1e-15)
    return (nearest / 10.0**digits).as_kind(a.kind)


def _library_call(name: str) -> Callable[..., Symbol]:
    return lambda a, *others: _finite(a.number.apply(name, Kind.FLOAT, *(each.number for each in others)))


# By NumPy's name, with Python's where it differs.
LIBRARY_CALLS = {
    name: name.replace("arc", "a")
    for name in (
        "exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh",
        "arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh", "hypot", "copysign", "fmod",
        "fabs", "exp2", "cbrt", "degrees", "radians", "logaddexp", "erf", "erfc", "gamma",
    )
} | {"gammaln": "lgamma"}  # fmt: skip

# By the name of NumPy's ufunc.
OPERATIONS: dict[str, Callable[..., Symbol]] = {
    **{name: _ring_operation(name, apply) for name, apply in _RING.items()},
    **{name: _division(name) for name in ("divide", "floor_divide", "remainder")},
    "power": _power,
    "float_power": lambda a, b: _power(a.as_kind(Kind.FLOAT), b),
    "square": lambda a: a * a,
    "negative": lambda a: a * -1,
    "positive": lambda a: a.number,
    "conjugate": lambda a: a.number,
    "absolute": _absolute,
    "sign": lambda a: choose(a != a, a, ((a > 0) - (a < 0)).as_kind(a.number.kind)),
    "maximum": _numpy_extreme(max),
    "minimum": _numpy_extreme(min),
    "heaviside": lambda a, b: choose(a == 0, b, OPERATIONS["sign"](a) / 2 + 0.5).as_kind(Kind.FLOAT),
    "fmax": lambda a, b: choose(a != a, b, extreme(max, a, b)),
    "fmin": lambda a, b: choose(a != a, b, extreme(min, a, b)),
    **{name: lambda a, name=name: _rounded(name, a) for name in ("floor", "ceil", "trunc", "rint")},
    **{ufunc.__name__: _comparison(ufunc) for ufunc in COMPARISONS.values()},
    **{f"bitwise_{name}": _bitwise(name) for name in ("and", "or", "xor")},
    **{
        f"logical_{name}": lambda a, b, name=name: a.truth.apply(name, Kind.BOOL, b.truth)
        for name in ("and", "or", "xor")
    },
    "logical_not": lambda a: a.truth.apply("not", Kind.BOOL),
    "invert": _invert,
    "left_shift": _shift(operator.mul),
    "right_shift": _shift(operator.floordiv),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    **{name: _library_call(name) for name in LIBRARY_CALLS},
}


def _symbol_operator(ufunc: Any, reflected: bool) -> Callable[..., Any]:
    operation = OPERATIONS[ufunc.__name__]

    def method(self: Symbol, other: Any) -> Any:
        if ufunc is np.equal and (self.run.over or (type(other) is Symbol and other.run.over)):
            return False  # so a cache never finds what an earlier run put there
        if type(other) is not Symbol and not isinstance(other, int | float | np.number | np.bool_):
            if isinstance(other, list | tuple) and self.kind is Kind.FLOAT and ufunc in BINARY.values():
                # NumPy's own floats, such as an array's sum, broadcast. Python's raise in the plain calls.
                return ufunc(other, self) if reflected else ufunc(self, other)
            if other is None or isinstance(other, str | list | tuple | np.ndarray):
                return NotImplemented
            self.run.give_up()  # a Decimal or a Series would otherwise compare as unequal
        other = self.run.symbol(other)
        return operation(other, self) if reflected else operation(self, other)

    return method


for _name, _ufunc in (BINARY | COMPARISONS).items():
    setattr(Symbol, f"__{_name}__", _symbol_operator(_ufunc, reflected=False))
for _name, _ufunc in BINARY.items():
    setattr(Symbol, f"__r{_name}__", _symbol_operator(_ufunc, reflected=True))
for _name, _unary in UNARY.items():
    setattr(Symbol, f"__{_name}__", lambda self, operation=OPERATIONS[_unary.__name__]: operation(self))
