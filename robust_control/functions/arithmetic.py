"""The numbers that a model's functions receive. They are Python's, and keep to two rules in NumPy too.

1. A comparison counts as 0 or 1, and `~` means "not": `(a > 0) + (b > 0)` can be 2.
2. Whole numbers never wrap, and `2 ** -1` is 0.5.

The rules travel with the values, so they hold inside any wrapper, helper or method.
"""

import operator
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

LARGEST_EXACT = 2.0**53  # every whole number below this is a float

# While a function runs on arrays, their length. Whatever would mix the points of such an array is refused.
points_at_once = ContextVar("points_at_once", default=-1)

BINARY = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide,
    "mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor,
    "lshift": np.left_shift, "rshift": np.right_shift,
}  # fmt: skip
COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal,
    "ne": np.not_equal,
}  # fmt: skip
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute}

_GROWING = {np.add, np.subtract, np.multiply, np.power, np.square, np.left_shift, np.matmul}
_COUNTING = _GROWING | {np.negative, np.positive, np.floor_divide, np.remainder, np.right_shift}
_MIXING = {np.cumsum, np.diff, np.flip, np.roll, np.sort, np.unique}


class Ruled:
    """Sends NumPy's calls through the rules, and keeps their results under them."""

    __slots__ = ()

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        operands = [_widened(unwrap(each)) for each in inputs]
        options = {name: unwrap(value) for name, value in options.items()}
        if ufunc in _COUNTING and not options.get("dtype") and all(map(_is_whole, operands)):
            operands = _whole_operands(ufunc, method, operands, options)
        result = getattr(ufunc, method)(*operands, **options)
        if method != "__call__":
            _require_one_point(inputs[0], result)
        return wrap(result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if all(issubclass(kind, Ruled | np.ndarray) for kind in types) and function in (np.prod, np.cumprod):
            return function._implementation(*arguments, **options)  # these reach the rule for products
        result = function(*unwrap(arguments), **{k: unwrap(v) for k, v in options.items()})
        if function in _MIXING or isinstance(result, np.generic | bool):
            for argument in arguments:
                _require_one_point(argument, result)
        return wrap(result)


def _require_one_point(value: Any, result: Any = None) -> None:
    """A stack of variables may be reduced to one for each point."""
    points = (points_at_once.get(),)
    if (
        type(value) is Column
        and value.shape[-1:] == points
        and (value.ndim == 1 or np.shape(result)[-1:] != points)
    ):
        raise TypeError("this takes the points of an array together")


def _widened(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iuf" and value.dtype.itemsize < 8:
        return value.astype(np.float64 if value.dtype.kind == "f" else np.int64)
    return value


def _is_whole(value: Any) -> bool:
    if type(value) is np.ndarray or issubclass(type(value), np.generic):
        return value.dtype.kind in "biu"
    return issubclass(type(value), int)


def _whole_operands(ufunc: Any, method: str, operands: list[Any], options: dict[str, Any]) -> list[Any]:
    """As 64-bit integers where those are enough, and otherwise as Python's."""
    if ufunc is np.multiply and all(np.asarray(each).dtype == bool for each in operands):
        return operands
    fits = True
    if ufunc in _GROWING:
        floats = [np.asarray(each, dtype=np.float64) for each in operands]
        estimate = (lambda a, b: a * 2**b) if ufunc is np.left_shift else getattr(ufunc, method)
        with np.errstate(all="ignore"):
            size = np.abs(estimate(*floats, **{k: v for k, v in options.items() if k == "axis"}))
        fits = bool((size < LARGEST_EXACT).all()) and not (ufunc is np.power and (floats[-1] < 0).any())
    elif ufunc in (np.floor_divide, np.remainder) and not np.all(operands[-1]):
        return [np.asarray(each, dtype=np.float64) for each in operands]  # integers would give 0
    return [np.asarray(each).astype(np.int64 if fits else object, copy=False) for each in operands]


class _ForNumpyOnly:
    """NumPy looks on the class. To xarray, a value that has this attribute would be an array."""

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is not None:
            raise AttributeError
        return Ruled.__array_function__


class Scalar(Ruled):
    __slots__ = ()
    __array_function__: Any = _ForNumpyOnly()

    def __getattr__(self, name: str) -> Any:
        """Array-style code may use NumPy's methods, such as `clip`."""
        if name.startswith("_") or name not in _ARRAY_MEMBERS:
            raise AttributeError(f"{type(unwrap(self)).__name__!r} object has no attribute {name!r}")
        member = getattr(np.asarray(unwrap(self)), name)
        return (lambda *a, **k: wrap(member(*unwrap(a), **k))) if callable(member) else member

    def __round__(self, digits: Any = None) -> Any:
        return wrap(round(unwrap(self), unwrap(digits)))

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __repr__(self) -> str:
        return repr(unwrap(self))

    def __format__(self, specification: str) -> str:
        return format(unwrap(self), specification)


_ARRAY_MEMBERS = {
    "all", "any", "astype", "clip", "copy", "item", "max", "mean", "min", "round", "sum",
    "ndim", "shape", "size",
}  # fmt: skip


class Real(Scalar, float):
    __slots__ = ()
    __hash__ = float.__hash__


class Whole(Scalar, int):
    __slots__ = ()
    __hash__ = int.__hash__

    def __invert__(self) -> Any:
        return Whole(~int(self))


class Truth(Scalar, int):
    __slots__ = ()
    __hash__ = int.__hash__
    __class__ = property(lambda self: bool)  # for isinstance

    def __invert__(self) -> Any:
        return Truth(not self)


class Label(str):
    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> Any:
        return wrap(str.__eq__(self, other))

    def __ne__(self, other: object) -> Any:
        return wrap(str.__ne__(self, other))


def _scalar_operator(name: str, reflected: bool) -> Callable[..., Any]:
    apply = getattr(operator, f"__{name}__")

    def method(self: Any, other: Any) -> Any:
        if not issubclass(type(other), int | float):  # a symbol would pass isinstance
            return NotImplemented
        first, second = unwrap(self), float(other) if isinstance(other, float) else unwrap(other)
        result = apply(second, first) if reflected else apply(first, second)
        if isinstance(result, complex):
            raise ValueError("a negative number has no real power of that order")
        return wrap(result)

    return method


for _name in (*BINARY, *COMPARISONS):
    setattr(Scalar, f"__{_name}__", _scalar_operator(_name, reflected=False))
for _name in BINARY:
    setattr(Scalar, f"__r{_name}__", _scalar_operator(_name, reflected=True))
for _name in UNARY:
    setattr(Scalar, f"__{_name}__", lambda self, name=_name: wrap(getattr(operator, name)(unwrap(self))))


class Column(Ruled, np.ndarray):
    """An array under the rules: a variable at many points, or a table that a function reads."""

    def __getitem__(self, index: Any) -> Any:
        return look_up(self.view(np.ndarray), index)

    def __format__(self, specification: str) -> str:
        _require_one_point(self)
        return format(self.view(np.ndarray), specification)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        _require_one_point(self)
        return repr(self.view(np.ndarray))


def _in_place_operator(name: str) -> Callable[..., Any]:
    """`y = x; y += 1` leaves a number `x` alone, and so must do at many points."""

    def method(self: Column, other: Any) -> Any:
        prefix = "" if self.shape == (points_at_once.get(),) else "i"
        return getattr(np.ndarray, f"__{prefix}{name}__")(self, other)

    return method


for _name in BINARY:
    setattr(Column, f"__i{_name}__", _in_place_operator(_name))


class _Table:
    """A sequence of numbers, or of such sequences, which a variable may index."""

    origin: Any = None  # if a symbol picked this row, the row as an array

    def __getitem__(self: Any, index: Any) -> Any:
        if not isinstance(index, Ruled) or isinstance(index, Scalar):
            return super().__getitem__(index)  # type: ignore[misc]
        if type(index) is not Column and isinstance(index, bool):
            index = +index  # to an array, it would be a mask
        picked = self.origin is not None and all(map(operator.is_, self, self.origin.flat))
        entry = self.origin[index] if picked else look_up(np.array(self), index)
        if type(index) is Column or not isinstance(entry, np.ndarray):
            return entry
        return _as_sequence(entry, self[0])


class Listed(_Table, list[Any]):
    pass


class Tupled(_Table, tuple[Any, ...]):
    pass


def _as_sequence(row: Any, like: Any) -> Any:
    """To a list, + and * mean something else than to an array."""
    kind: Any = Listed if isinstance(like, list) else Tupled
    sequence = kind(row if row.ndim == 1 else (_as_sequence(each, like[0]) for each in row))
    sequence.origin = row if row.ndim == 1 else None
    return sequence


def look_up(table: Any, index: Any) -> Any:
    for part in index if isinstance(index, tuple) else (index,):
        if hasattr(type(part), "entry_of"):  # a symbol, or an array of them
            return part.entry_of(table, index)
    if type(index) is list and any(hasattr(type(part), "entry_of") for part in index):
        return np.stack(index).entry_of(table, np.stack(index))  # type: ignore[attr-defined]
    return wrap(table[unwrap(index)])


_WRAPPERS: dict[type, Any] = {float: Real, int: Whole, bool: Truth}
_BARE: dict[type, Any] = {Real: float.__float__, Whole: int.__index__, Truth: bool, Label: str.__str__}


def wrap(value: Any) -> Any:
    """A number or numeric array under the rules. Anything else as it is."""
    if (wrapper := _WRAPPERS.get(type(value))) is not None:
        return wrapper(value)
    if type(value) is np.ndarray or isinstance(value, np.generic):
        if value.dtype.kind not in "biufO":
            return value
        return value.view(Column) if value.ndim else wrap(value.item())
    return tuple(map(wrap, value)) if type(value) is tuple else value


def unwrap(value: Any) -> Any:
    kind = type(value)
    if (bare := _BARE.get(kind)) is not None:
        return bare(value)
    if kind is Column:
        return value.view(np.ndarray)
    if kind is tuple or kind is Tupled:
        return tuple(map(unwrap, value))
    return list(map(unwrap, value)) if kind in (list, Listed) else value
