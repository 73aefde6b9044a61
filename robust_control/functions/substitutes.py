"""A copy of a function in which built-ins, `math`, constants and tables keep to the rules of `arithmetic`.

Python's own `max`, `int` and `math.sqrt` accept only plain numbers, and return them.
"""

import functools
import math
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from robust_control.functions.arithmetic import (
    Column,
    Listed,
    Real,
    Truth,
    Tupled,
    Whole,
    look_up,
    points_at_once,
    unwrap,
    wrap,
)
from robust_control.functions.snapshot import ModuleCopy, Snapshot
from robust_control.functions.symbol_arrays import as_symbols, fresh, holds_symbols
from robust_control.functions.symbols import LIBRARY_CALLS, OPERATIONS, Kind, Symbol, extreme, to_whole

_SHORT_TUPLE = 8  # a symbol indexes one of these by branching


def _checked(column: Any) -> Any:
    """Python would have raised on the way to an infinity, so those calls must be made one by one."""
    if type(column) is Column and column.dtype.kind == "f" and not np.isfinite(unwrap(column)).all():
        raise ArithmeticError
    return column


def _extreme(pick: Any, ufunc: Any) -> Callable[..., Any]:
    def pair(a: Any, b: Any) -> Any:
        if (symbol := a if type(a) is Symbol else b if type(b) is Symbol else None) is not None:
            return extreme(pick, symbol.run.symbol(a), symbol.run.symbol(b))
        return ufunc(_checked(a), _checked(b)) if Column in (type(a), type(b)) else wrap(pick(a, b))

    def substitute(*values: Any, **options: Any) -> Any:
        items = list(values[0]) if len(values) == 1 else values
        if options or not items or not all(isinstance(each, int | float | Column) for each in items):
            return wrap(pick(items, **options))
        return functools.reduce(pair, items)

    return substitute


def _conversion(plain: Callable[..., Any], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    def substitute(*values: Any, **options: Any) -> Any:
        if (symbol := next((each for each in values if type(each) is Symbol), None)) is not None:
            return symbolic(*map(symbol.run.symbol, values), **options)
        return wrap(plain(*values, **options))

    return substitute


def _logarithm(value: Symbol, base: Symbol | None = None) -> Symbol:
    return OPERATIONS["log"](value) if base is None else OPERATIONS["log"](value) / OPERATIONS["log"](base)


def _is_close(a: Symbol, b: Symbol, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> Symbol:
    gap = abs(a - b)
    a.run.distrust(gap.number.apply("infinite", Kind.BOOL))
    return (gap <= abs(a) * rel_tol) | (gap <= abs(b) * rel_tol) | (gap <= abs_tol)


class _NumberType(type):
    """Of stand-ins for types such as `float`, which also serve as a dtype and in `isinstance`."""

    def __call__(cls: Any, *values: Any, **options: Any) -> Any:
        return cls.convert(*values, **options)

    def __instancecheck__(cls: Any, value: Any) -> bool:
        return isinstance(value, cls.original)

    def __subclasscheck__(cls: Any, other: Any) -> bool:
        return issubclass(other, cls.original)

    def __eq__(cls: Any, other: Any) -> bool:
        return other is cls or other is cls.original

    def __hash__(cls: Any) -> int:
        return hash(cls.original)

    def __getattr__(cls: Any, name: str) -> Any:
        return getattr(cls.original, name)


def _number_type(original: type) -> type:
    convert = _conversion(original, lambda value: value.astype(original))
    members = {"original": original, "dtype": np.dtype(original), "convert": convert}
    return _NumberType(original.__name__, (), members)


def _new_array(make: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments, **options: fresh(make(*arguments, **options))


def _array(values: Any, dtype: Any = None, **options: Any) -> Any:
    if holds_symbols(values) and not options:
        return as_symbols(values, dtype)
    return fresh(np.array(unwrap(values), dtype, **options))


def _asarray(values: Any, dtype: Any = None, **options: Any) -> Any:
    if not holds_symbols(values) or options:
        array = np.asarray(unwrap(values), dtype, **options)
        return array.view(Column) if array.dtype.kind in "biuf" else array
    return values if dtype is None and isinstance(values, np.ndarray) else as_symbols(values, dtype)


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy does not look for the rules inside a list, as in `np.any([a > 0, b > 0])`."""
    return lambda a, *rest, **options: reduce(
        _asarray(a) if isinstance(a, list | tuple) else a, *rest, **options
    )


def _is_instance(value: Any, kinds: Any) -> bool:
    """`max(x, 0)` is an int at some points and a float at others, which only Python can tell apart."""
    if type(value) in (Symbol, Column) and isinstance(0, kinds) != isinstance(0.0, kinds):
        if type(value) is Symbol and value.kind is Kind.EITHER:
            value.run.give_up()
        if type(value) is Column and value.shape == (points_at_once.get(),):
            raise TypeError("this asks for the type of each point")
    return isinstance(value, kinds)


def _pandas_copy(pandas: Any) -> Any:
    """Its compiled test for gaps takes any symbol for a number."""

    def is_missing(value: Any) -> Any:
        return np.isnan(value) if holds_symbols(value) else wrap(pandas.isna(unwrap(value)))

    def is_present(value: Any) -> Any:
        return ~is_missing(value)

    return ModuleCopy(pandas, isna=is_missing, isnull=is_missing, notna=is_present, notnull=is_present)


_BUILTINS = {
    "isinstance": _is_instance,
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    **{kind.__name__: _number_type(kind) for kind in (bool, int, float)},
}
_SYMBOLIC_MATH: dict[str, Any] = {
    **{own: OPERATIONS[name] for name, own in LIBRARY_CALLS.items() if hasattr(math, own)},
    **{name: OPERATIONS[name] for name in ("isnan", "isinf", "isfinite")},
    **{name: functools.partial(to_whole, name) for name in ("floor", "ceil", "trunc")},
    "log": _logarithm,
    "isclose": _is_close,
    "hypot": lambda *sides: functools.reduce(OPERATIONS["hypot"], sides[1:], abs(sides[0]) * 1.0),
    "pow": lambda a, b: OPERATIONS["power"](a.as_kind(Kind.FLOAT), b),
}
_MATH = {name: _conversion(getattr(math, name), symbolic) for name, symbolic in _SYMBOLIC_MATH.items()}
_MAKERS = (
    "zeros",
    "ones",
    "empty",
    "full",
    "eye",
    "copy",
    "zeros_like",
    "ones_like",
    "empty_like",
    "full_like",
)
_NUMPY = {
    **{name: _new_array(getattr(np, name)) for name in _MAKERS},
    **{name: _number_type(getattr(np, name)) for name in ("float64", "int64", "int32")},
    **{name: _reduction(getattr(np, name)) for name in ("all", "any", "max", "mean", "min", "prod", "sum")},
    "array": _array,
    "asarray": _asarray,
}
_BY_IDENTITY = {
    id(math): ModuleCopy(math, **_MATH),
    id(np): ModuleCopy(np, **_NUMPY),
    **{id(getattr(math, name)): substitute for name, substitute in _MATH.items()},
    **{id(getattr(np, name)): substitute for name, substitute in _NUMPY.items()},
}


def _table_shape(value: Any) -> tuple[Any, ...] | None:
    """The type and length at each level, if a list or tuple holds only numbers and is not ragged."""
    if type(value) in (bool, int, float, Truth, Whole, Real):  # not the members of an IntEnum
        return ()
    if type(value) not in (list, tuple, Listed, Tupled):
        return None
    shapes = set(map(_table_shape, value))
    inner = shapes.pop() if len(shapes) == 1 else None
    return None if inner is None else (isinstance(value, list), len(value), *inner)


@functools.cache
def _indexable(series: type) -> type:
    """A kind of pandas Series that a symbol may index, by label as ever."""

    def entry(self: Any, label: Any) -> Any:
        if type(label) is Symbol and np.array_equal(self.index, np.arange(len(self))):
            label.run.distrust(label < 0)
            return look_up(self.to_numpy(), label)
        return wrap(
            self.__class__.__base__.__getitem__(
                self, label.concrete() if type(label) is Symbol else unwrap(label)
            )
        )

    return type("Series", (series,), {"__getitem__": entry})


class Substitution(Snapshot):
    _reads_pandas = False

    def of(self, value: Any) -> Any:
        twin = super().of(value)
        if self._reads_pandas and "get" in self._attributes:
            self.operations.add("catch")  # `series.get(labels, 0)` is 0 if any one label is missing
        return twin

    def copy(self, value: Any) -> Any:
        self._reads_pandas |= hasattr(type(value), "iloc")
        if id(value) in _BY_IDENTITY:
            return _BY_IDENTITY[id(value)]
        if (pandas := sys.modules.get("pandas")) is not None:
            if value is pandas:
                return _pandas_copy(pandas)
            if value is pandas.isna or value is pandas.notna:
                return getattr(_pandas_copy(pandas), value.__name__)
        if isinstance(value, float) or (type(value) is np.ndarray and value.dtype.kind in "biuf"):
            return wrap(value)
        if type(value).__name__ == "Series" and hasattr(value, "iloc"):
            return _indexable(value.__class__)(value)
        twin = super().copy(value)
        if (type(twin) is list or (type(twin) is tuple and len(twin) > _SHORT_TUPLE)) and _table_shape(twin):
            twin = Listed(twin) if type(twin) is list else Tupled(twin)
            self._copies[id(value)] = value, twin
        return twin

    def copy_code(self, code: CodeType) -> CodeType:
        return _with_ruled_constants(code)

    def copy_builtins(self, names: frozenset[str]) -> dict[str, Any]:
        return {name: _BUILTINS[name] for name in names & _BUILTINS.keys()}


def _with_ruled_constants(code: CodeType) -> CodeType:
    """A plain float times a whole number would be a plain float."""
    constants = (
        Real(each) if type(each) is float else _with_ruled_constants(each) if type(each) is CodeType else each
        for each in code.co_consts
    )
    return code.replace(co_consts=tuple(constants))
