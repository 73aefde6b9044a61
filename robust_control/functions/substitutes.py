"""A copy of a function in which built-ins, `math`, constants and tables keep to the rules of `arithmetic`.

Python's own `max`, `int` and `math.sqrt` accept only plain numbers, and return them.
"""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from types import CodeType
from typing import Any

import numpy as np

from robust_control.functions.arithmetic import Column, Listed, Real, look_up, unwrap, wrap
from robust_control.functions.snapshot import ModuleCopy, Snapshot
from robust_control.functions.symbol_arrays import Symbols
from robust_control.functions.symbols import LIBRARY_CALLS, OPERATIONS, Kind, Symbol, extreme, to_whole

tracing = ContextVar("tracing", default=False)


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


def _new_array(make: Callable[..., Any]) -> Callable[..., Any]:
    """An array of floats that symbols may then be written into."""

    def substitute(*arguments: Any, **options: Any) -> Any:
        array = make(*arguments, **options)
        return array.astype(object).view(Symbols) if tracing.get() and array.dtype == float else wrap(array)

    return substitute


def _array(*arguments: Any, **options: Any) -> Any:
    array = np.array(*(unwrap(each) for each in arguments), **options)
    return array.view(Symbols) if tracing.get() and array.dtype == object else wrap(array)


_BUILTINS = {
    "max": _extreme(max, np.maximum),
    "min": _extreme(min, np.minimum),
    "int": _conversion(int, functools.partial(to_whole, "trunc")),
    "float": _conversion(float, lambda value: value.as_kind(Kind.FLOAT)),
    "bool": _conversion(bool, lambda value: value.truth),
}
_SYMBOLIC_MATH: dict[str, Any] = {
    **{own: OPERATIONS[name] for name, own in LIBRARY_CALLS.items() if hasattr(math, own)},
    **{name: OPERATIONS[name] for name in ("isnan", "isinf", "isfinite")},
    **{name: functools.partial(to_whole, name) for name in ("floor", "ceil", "trunc")},
    "log": _logarithm,
    "pow": lambda a, b: OPERATIONS["power"](a.as_kind(Kind.FLOAT), b),
}
_MATH = {name: _conversion(getattr(math, name), symbolic) for name, symbolic in _SYMBOLIC_MATH.items()}
_NUMPY = {name: _new_array(getattr(np, name)) for name in ("zeros", "ones", "empty")} | {"array": _array}
_BY_IDENTITY = {
    id(math): ModuleCopy(math, **_MATH),
    id(np): ModuleCopy(np, **_NUMPY),
    **{id(getattr(math, name)): substitute for name, substitute in _MATH.items()},
    **{id(getattr(np, name)): substitute for name, substitute in _NUMPY.items()},
}


def _is_numeric_list(value: Any) -> bool:
    return bool(value) and all(
        isinstance(each, int | float) or (type(each) is Listed and len(each) == len(value[0]))
        for each in value
    )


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
    def copy(self, value: Any) -> Any:
        if id(value) in _BY_IDENTITY:
            return _BY_IDENTITY[id(value)]
        if isinstance(value, float) or (type(value) is np.ndarray and value.dtype.kind in "biuf"):
            return wrap(value)
        if type(value).__name__ == "Series" and hasattr(value, "iloc"):
            return _indexable(value.__class__)(value)
        twin = super().copy(value)
        if type(twin) is list and _is_numeric_list(twin):
            twin = Listed(twin)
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
