"""NumPy on symbols: its functions, arrays of symbols, and tables that symbols index."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from robust_control.functions.arithmetic import LARGEST_EXACT, unwrap, wrap
from robust_control.functions.graph import UntraceableError
from robust_control.functions.symbols import OPERATIONS, Kind, Run, Symbol, choose, to_whole

_MOST_ENTRIES = 4096


class Symbols(np.ndarray):
    """An array of objects, some of them symbols."""

    origin: tuple[Any, tuple[Any, ...]] | None = None  # the table and the index that gave these entries

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _call_ufunc(self, ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _call_function(self, function, types, arguments, options)

    def __getitem__(self, index: Any) -> Any:
        if self.origin is not None and type(index) is Symbol:
            return _entry_of(index, self.origin[0], (*self.origin[1], index))
        return _gathered(self.view(np.ndarray)[_bare(index)])

    def astype(self, kind: Any, **options: Any) -> Any:  # type: ignore[override]
        return _each(lambda value: _astype(value, kind), self)

    def any(self, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        return np.logical_or.reduce(self, axis=axis)

    def all(self, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        return np.logical_and.reduce(self, axis=axis)


def _bare(value: Any) -> Any:
    """What NumPy can take without asking the symbols again."""
    if type(value) is Symbol:
        box = np.empty((), dtype=object)
        box[()] = value
        return box
    if type(value) in (list, tuple):
        return type(value)(each if type(each) is Symbol else _bare(each) for each in value)
    return value.view(np.ndarray) if type(value) is Symbols else unwrap(value)


def _gathered(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype == object:
        return value.view(Symbols) if value.ndim else wrap(value[()])
    return wrap(value)


def _run_of(values: Any) -> Run | None:
    return next((each.run for each in values if type(each) is Symbol), None)


def _each(function: Callable[..., Any], *inputs: Any) -> Any:
    if all(type(each) is Symbol or isinstance(each, int | float) for each in inputs):
        return function(*inputs)
    arrays = [np.asarray(_bare(each), dtype=object) for each in inputs]
    if np.broadcast(*arrays).size > _MOST_ENTRIES:
        raise UntraceableError
    return _gathered(np.frompyfunc(function, len(arrays), 1)(*arrays))


def _call_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
    def scalar(*values: Any) -> Any:
        if (run := _run_of(values)) is None:
            return ufunc(*map(wrap, values))
        if ufunc.__name__ not in OPERATIONS:
            run.give_up()
        return OPERATIONS[ufunc.__name__](*map(run.symbol, values))

    options = {name: value for name, value in options.items() if (name, value) not in _DEFAULT_OPTIONS}
    if ufunc is np.matmul:
        result = _gathered(np.matmul(*(np.asarray(_bare(each), dtype=object) for each in inputs)))
    elif ufunc.__name__ == "clip":
        result = _clip(*inputs)
    elif method == "__call__" and not options:
        result = _each(scalar, *inputs)
    elif method in ("reduce", "accumulate") and set(options) <= {"axis", "keepdims"}:
        array = np.asarray(_bare(inputs[0]), dtype=object)
        if options.get("axis", 0) is None:
            array, options = array.reshape(-1), options | {"axis": 0}
        result = _gathered(getattr(np.frompyfunc(scalar, 2, 1), method)(array, **options))
    else:
        raise UntraceableError
    if out is None:
        return result
    if type(out[0]) is not Symbols:
        raise UntraceableError
    out[0][...] = result
    return out[0]


_DEFAULT_OPTIONS = [("dtype", None), ("where", True), ("keepdims", False)]


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


def _where(condition: Any, yes: Any, no: Any) -> Any:
    def scalar(*values: Any) -> Any:
        if (run := _run_of(values)) is None:
            return np.where(*map(wrap, values))
        test, first, second = map(run.symbol, values)
        result = choose(test, first, second)
        return result.as_kind(Kind.FLOAT) if Kind.FLOAT in (first.kind, second.kind) else result

    return _each(scalar, condition, yes, no)


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _round(a: Any, decimals: int = 0) -> Any:
    def scalar(value: Any) -> Any:
        if type(value) is not Symbol:
            return np.round(wrap(value), decimals)
        if decimals < 0:
            value.run.give_up()
        return value if value.kind <= Kind.INT else np.rint(value * 10.0**decimals) / 10.0**decimals

    return _each(scalar, a)


def _astype(value: Any, kind: Any) -> Any:
    if type(value) is not Symbol:
        return wrap(value).astype(kind)
    if (name := np.dtype(kind).name) not in ("bool", "int64", "float64"):
        value.run.give_up()
    if name == "float64":
        return value.as_kind(Kind.FLOAT)
    return value.truth if name == "bool" else to_whole("trunc", value)


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table = np.asarray(unwrap(a), dtype=np.float64)

    def scalar(value: Any) -> Any:
        if type(value) is not Symbol:
            return wrap(np.searchsorted(table, value, side))  # type: ignore[call-overload]
        listed = Symbol(value.run, value.run.graph.table(table), Kind.FLOAT)
        return listed.apply(f"search_{side}", Kind.INT, value.number, ends=(0, len(table)))

    return _each(scalar, v)


def _interp(x: Any, xp: Any, fp: Any) -> Any:
    xs, ys = (wrap(np.asarray(unwrap(each), dtype=np.float64)) for each in (xp, fp))
    if len(xs) < 2 or not (np.diff(xs) > 0).all():
        raise UntraceableError

    def scalar(value: Any) -> Any:
        cell = np.clip(np.searchsorted(xs, value, "right") - 1, 0, len(xs) - 2)
        inner = (np.diff(ys) / np.diff(xs))[cell] * (value - xs[cell]) + ys[cell]
        return np.where(value <= xs[0], ys[0], np.where(value >= xs[-1], ys[-1], inner))

    return _each(scalar, x)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


def _reduction(ufunc: Any) -> Callable[..., Any]:
    return lambda a, axis=None, **options: ufunc.reduce(a, axis=axis, **options)


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where, np.clip: _clip, np.select: _select, np.round: _round, np.around: _round,
    np.searchsorted: _searchsorted, np.interp: _interp, np.isclose: _isclose,
    np.max: _reduction(np.maximum), np.amax: _reduction(np.maximum), np.min: _reduction(np.minimum),
    np.amin: _reduction(np.minimum), np.any: _reduction(np.logical_or), np.all: _reduction(np.logical_and),
}  # fmt: skip
# These only move objects about, or add and multiply them, so they work on symbols as they are.
_STRUCTURAL = {
    np.append, np.atleast_1d, np.broadcast_to, np.concatenate, np.copy, np.cumprod, np.cumsum, np.delete,
    np.diff, np.dot, np.flip, np.hstack, np.inner, np.ndim, np.outer, np.polyval, np.prod, np.ravel,
    np.repeat, np.reshape, np.roll, np.shape, np.size, np.sort, np.squeeze, np.stack, np.sum, np.transpose,
    np.vstack, np.argmax, np.argmin,
}  # fmt: skip


def _call_function(self: Any, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*arguments, **options)
    if function is np.mean and not options and len(arguments) == 1:
        return np.sum(arguments[0]) / np.size(arguments[0])
    if function not in _STRUCTURAL:
        raise UntraceableError
    options = {name: _bare(value) for name, value in options.items()}
    return _gathered(function._implementation(*map(_boxed, arguments), **options))


def _boxed(argument: Any) -> Any:
    return type(argument)(map(_boxed, argument)) if type(argument) in (list, tuple) else _bare(argument)


def _entry_of(self: Symbol, table: Any, index: Any) -> Any:
    """`table[index]`, where some of the index is symbols."""
    run, parts = self.run, index if isinstance(index, tuple) else (index,)
    parts = tuple(part if type(part) is Symbol else unwrap(part) for part in parts)
    fixed = tuple(slice(None) if type(part) is Symbol else part for part in parts)
    if table.dtype.kind not in "biuf" or not all(isinstance(part, int | slice) for part in fixed):
        return wrap(table[tuple(operator.index(p) if type(p) is Symbol else p for p in parts)])
    kept: list[Any] = [part for part in parts if type(part) is Symbol or isinstance(part, slice)]
    axes = [axis for axis, part in enumerate(kept) if type(part) is Symbol]
    table = np.moveaxis(table[fixed], axes, range(len(axes)))
    positions, rest = [kept[axis] for axis in axes], table.shape[len(axes) :]
    if any(each.kind is not Kind.INT for each in positions) or not 0 < math.prod(rest) <= _MOST_ENTRIES:
        run.give_up()
    first = reduce(
        lambda done, axis: done * table.shape[axis] + _checked(positions[axis], table.shape[axis]),
        range(1, len(axes)),
        _checked(positions[0], table.shape[0]),
    )
    if not rest:
        return _read(table, first)
    entries = np.empty(math.prod(rest), dtype=object)
    for k in range(len(entries)):
        entries[k] = _read(table, first * len(entries) + k)
    row = entries.reshape(rest).view(Symbols)
    row.origin = table, tuple(positions)
    return row


def _checked(position: Symbol, length: int) -> Symbol:
    """Counted from the start. A program never reads outside a table, even on a branch that is not taken."""
    run = position.run
    if position.ends[0] < 0:
        position = choose(position < 0, position + length, position)
    outside = (position < 0) | (position < length).apply("not", Kind.BOOL)
    run.distrust(outside)
    inside = choose(outside, run.symbol(0), position)
    inside.ends = 0, length - 1
    return inside


def _read(table: Any, position: Symbol) -> Symbol:
    run, ends = position.run, (-math.inf, math.inf)
    if table.dtype.kind != "f":
        ends = (int(table.min()), int(table.max())) if table.size <= _MOST_ENTRIES else ends
    listed = Symbol(run, run.graph.table(table), Kind.FLOAT)
    entry = listed.apply("entry", Kind.FLOAT if table.dtype.kind == "f" else Kind.INT, position, ends=ends)
    if entry.kind is Kind.FLOAT:
        run.distrust(entry != entry)
    elif not max(map(abs, ends)) < LARGEST_EXACT:
        run.distrust(entry.apply("inexact", Kind.BOOL))
    return entry.truth if table.dtype == bool else entry


def _method(self: Symbol, name: str) -> Any:
    """Array-style code calls NumPy's methods, and an array of objects calls each ufunc as one."""
    if name == "astype":
        return lambda kind: _astype(self, kind)
    if name in ("clip", "round"):
        return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)
    if name in ("item", "copy", "max", "min", "sum"):
        return lambda: self
    if name in OPERATIONS:
        return lambda *others: OPERATIONS[name](self, *map(self.run.symbol, others))
    if not name.startswith("__") and (hasattr(float, name) or hasattr(int, name)):
        self.run.give_up()
    raise AttributeError(name)


for _name, _member in {
    "__array_ufunc__": _call_ufunc,
    "__array_function__": _call_function,
    "__getattr__": _method,
    "entry_of": _entry_of,
}.items():
    setattr(Symbol, _name, _member)
