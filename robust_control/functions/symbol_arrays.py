"""NumPy on symbols: its functions, arrays of symbols, and tables that symbols index."""

import math
import operator
from collections.abc import Callable
from contextvars import ContextVar
from functools import reduce
from typing import Any

import numpy as np

from robust_control.functions.arithmetic import LARGEST_EXACT, Column, look_up, unwrap, wrap
from robust_control.functions.graph import UntraceableError
from robust_control.functions.symbols import OPERATIONS, Kind, Run, Symbol, choose, to_whole

_MOST_ENTRIES = 4096

arrays_hold_symbols = ContextVar("arrays_hold_symbols", default=False)  # even those made of plain numbers


class Symbols(np.ndarray):
    """An array of objects, some of them symbols. Their kind stands for its dtype."""

    origin: tuple[Any, tuple[Any, ...]] | None = None  # the table and the index that gave these entries

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _call_ufunc(self, ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _call_function(self, function, types, arguments, options)

    def __getitem__(self, index: Any) -> Any:
        if self.origin is not None and type(index) is Symbol:
            return _entry_of(index, self.origin[0], (*self.origin[1], index))
        entry = self.view(np.ndarray)[_concrete(index)]
        return entry.view(Symbols) if type(entry) is np.ndarray else wrap(entry)

    def __setitem__(self, index: Any, value: Any) -> None:
        kind = _kind(self)
        if kind is Kind.EITHER and _kind(value) > Kind.INT:  # NumPy would truncate at some points only
            raise UntraceableError
        if kind is not Kind.EITHER:
            value = _each(lambda each: _astype(each, _DTYPES[kind]), value)
        masked = type(index) is Symbols and index.shape == self.shape and _kind(index) is Kind.BOOL
        if masked and not np.ndim(value):
            index, value = ..., np.where(index, value, self)
        index = _concrete(index)
        self.view(np.ndarray)[index] = value if type(value) is Symbol else _bare(value)
        self.origin = None

    def entry_of(self, table: Any, index: Any) -> Any:
        if index is self and table.ndim == 1 and _kind(self) is Kind.INT:
            return _each(lambda position: look_up(table, position), self)
        return wrap(table[_concrete(index)])

    def clip(self, *ends: Any, **options: Any) -> Any:
        return _clip(self, *ends, **options)

    def round(self, decimals: Any = 0) -> Any:  # type: ignore[override]
        return _round(self, decimals)

    def mean(self, axis: Any = None) -> Any:  # type: ignore[override]
        return _mean(self, axis)

    def astype(self, kind: Any, **options: Any) -> Any:  # type: ignore[override]
        return _each(lambda value: _astype(value, kind), self)

    def any(self, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        return np.logical_or.reduce(self, axis=axis)

    def all(self, axis: Any = None, **options: Any) -> Any:  # type: ignore[override]
        return np.logical_and.reduce(self, axis=axis)


_DTYPES = {Kind.BOOL: np.bool_, Kind.INT: np.int64, Kind.FLOAT: np.float64}


def _entries(value: Any) -> Any:
    return np.asarray(_bare(value), dtype=object).flat


def _kind(value: Any) -> Kind:
    """That of an array of these values."""
    plain = {"b": Kind.BOOL, "i": Kind.INT, "f": Kind.FLOAT}
    kinds = (
        e.kind if type(e) is Symbol else plain[np.asarray(unwrap(e)).dtype.kind] for e in _entries(value)
    )
    return max(kinds, default=Kind.FLOAT)


def _concrete(index: Any) -> Any:
    """An index without symbols. NumPy itself asks those in a slice for their values."""
    if type(index) is tuple:
        return tuple(map(_concrete, index))
    if type(index) is Symbol:
        return index.concrete()
    if type(index) is Symbols:
        return np.array([_concrete(each) for each in _entries(index)]).reshape(index.shape)
    return list(map(_concrete, index)) if type(index) is list else unwrap(index)


def holds_symbols(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_symbols, value))
    return type(value) in (Symbol, Symbols)


def as_symbols(values: Any, dtype: Any = None) -> Any:
    """`np.array(values, dtype)`."""
    array = _gathered(np.array(_bare(values), dtype=object))
    return array if dtype is None else array.astype(dtype)


def fresh(array: Any) -> Any:
    """A new array, into which the function may go on to write symbols."""
    wanted = arrays_hold_symbols.get() and type(array := unwrap(array)) is np.ndarray
    if wanted and array.dtype.type in _DTYPES.values() and array.ndim and array.size <= _MOST_ENTRIES:
        return array.astype(object).view(Symbols)
    return wrap(array)


def _bare(value: Any) -> Any:
    """What NumPy can take without asking the symbols again."""
    if type(value) is Symbol:
        box = np.empty((), dtype=object)
        box[()] = value
        return box
    if isinstance(value, list | tuple):
        kind = list if isinstance(value, list) else tuple
        return kind(each if type(each) is Symbol else _bare(each) for each in value)
    return value.view(np.ndarray) if type(value) is Symbols else unwrap(value)


def _gathered(value: Any) -> Any:
    if type(value) is not np.ndarray or value.dtype != object:
        return wrap(value)
    if not value.ndim:
        return wrap(value[()])
    if (kind := _kind(value)) in (Kind.INT, Kind.FLOAT):  # one float makes every entry a float
        for k, each in enumerate(value.flat):
            if type(each) is not Symbol or each.kind is not kind:
                value.flat[k] = unwrap(_astype(each, _DTYPES[kind]))
    return value.view(Symbols)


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
    elif ufunc in (np.add, np.multiply) and method == "reduce" and not np.size(inputs[0]):
        result = wrap(ufunc.reduce(np.empty(np.shape(inputs[0])), **options))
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
    if _kind(out[0]) <= Kind.INT and _kind(result) > _kind(out[0]):
        raise TypeError("NumPy would refuse this cast")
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
        return wrap(np.asarray(unwrap(value)).astype(kind))
    if (dtype := np.dtype(kind)) == np.float64:
        return value.as_kind(Kind.FLOAT)
    if dtype.kind not in "bi":
        value.run.give_up()
    if dtype.kind == "b":
        return value.truth
    whole = to_whole("trunc", value)
    if dtype != np.int64:
        value.run.distrust(abs(whole) > int(np.iinfo(dtype).max))
    return whole


def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    table = np.asarray(unwrap(a), dtype=np.float64)

    def scalar(value: Any) -> Any:
        if type(value) is not Symbol:
            return wrap(np.searchsorted(table, value, side))  # type: ignore[call-overload]
        listed = Symbol(value.run, value.run.graph.table(table), Kind.FLOAT)
        return listed.apply(f"search_{side}", Kind.INT, value.number, ends=(0, len(table)))

    return _each(scalar, v)


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    if not (np.diff(np.asarray(unwrap(bins), dtype=np.float64)) >= 0).all():
        raise UntraceableError
    return _searchsorted(bins, x, "left" if right else "right")


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    xs, ys = (wrap(np.asarray(unwrap(each), dtype=np.float64)) for each in (xp, fp))
    if len(xs) < 2 or not ((np.diff(xs) > 0).all() and np.isfinite(xs + ys).all()):
        raise UntraceableError

    def scalar(value: Any) -> Any:
        cell = np.clip(np.searchsorted(xs, value, "right") - 1, 0, len(xs) - 2)
        inner = (np.diff(ys) / np.diff(xs))[cell] * (value - xs[cell]) + ys[cell]
        inner = np.where(value <= xs[0], ys[0], np.where(value >= xs[-1], ys[-1], inner))
        inner = inner if left is None else np.where(value < xs[0], left, inner)
        return inner if right is None else np.where(value > xs[-1], right, inner)

    return _each(scalar, x)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b) | np.equal(a, b)


def _reduction(ufunc: Any) -> Callable[..., Any]:
    return lambda a, axis=None, **options: ufunc.reduce(a, axis=axis, **options)


def _mean(a: Any, axis: Any = None) -> Any:
    return np.sum(a, axis=axis) / np.size(a, axis)


def _average(a: Any, *, weights: Any) -> Any:
    if np.shape(a) != np.shape(weights):
        raise UntraceableError
    return np.sum(np.multiply(a, weights)) / np.sum(weights)


def _insert(array: Any, place: Any, values: Any) -> Any:
    if (kind := _kind(array)) is Kind.EITHER:
        raise UntraceableError
    return _gathered(
        np.insert(_bare(as_symbols(array)), _concrete(place), _bare(as_symbols(values, _DTYPES[kind])))
    )


def _norm(x: Any, ord: Any = None) -> Any:
    if ord is None or (ord == 2 and np.ndim(x) == 1):
        return np.sqrt(np.sum(np.square(x)))
    if np.ndim(x) != 1 or ord not in (1, math.inf):
        raise UntraceableError
    return (np.sum if ord == 1 else np.max)(np.abs(x)) * 1.0


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if dtype is None and _kind(a) is Kind.EITHER:
        raise UntraceableError
    if not np.ndim(a):  # array-style code goes on to write through a mask
        return _astype(fill_value, dtype or _DTYPES[_kind(a)])
    return as_symbols(np.broadcast_to(_bare(fill_value), np.shape(a)), dtype or _DTYPES[_kind(a)])


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where, np.clip: _clip, np.select: _select, np.round: _round, np.around: _round,
    np.searchsorted: _searchsorted, np.interp: _interp, np.isclose: _isclose,
    np.max: _reduction(np.maximum), np.amax: _reduction(np.maximum), np.min: _reduction(np.minimum),
    np.amin: _reduction(np.minimum), np.any: _reduction(np.logical_or), np.all: _reduction(np.logical_and),
    np.digitize: _digitize, np.mean: _mean, np.linalg.norm: _norm, np.fix: np.trunc, np.full_like: _full_like,
    np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
    np.empty_like: lambda a, dtype=None: _full_like(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.count_nonzero: lambda a: np.sum(np.not_equal(a, 0)) + 0,
    np.array_equal: lambda a, b: np.shape(a) == np.shape(b) and np.all(np.equal(a, b)),
    np.average: _average, np.insert: _insert,
    np.allclose: lambda *arguments, **options: np.all(np.isclose(*arguments, **options)),
    np.take: lambda a, indices: np.ravel(a)[indices],
    np.result_type: lambda *parts: np.dtype(object),  # for np.r_
}  # fmt: skip
# These only move objects about, or add and multiply them, so they work on symbols as they are.
_STRUCTURAL = {
    np.append, np.atleast_1d, np.broadcast_to, np.concatenate, np.copy, np.cumprod, np.cumsum, np.delete,
    np.diff, np.dot, np.flip, np.hstack, np.inner, np.ndim, np.outer, np.polyval, np.prod, np.ravel,
    np.repeat, np.reshape, np.roll, np.shape, np.size, np.sort, np.squeeze, np.stack, np.sum, np.transpose,
    np.vstack, np.argmax, np.argmin, np.argsort, np.pad, np.tile, np.diag, np.split, np.column_stack,
}  # fmt: skip


def _call_function(self: Any, function: Any, types: Any, arguments: Any, options: Any) -> Any:
    if function in _FUNCTIONS:
        return _FUNCTIONS[function](*arguments, **options)
    if function not in _STRUCTURAL:
        raise UntraceableError
    options = {name: _bare(value) for name, value in options.items()}
    result = function._implementation(*map(_boxed, arguments), **options)
    return list(map(_gathered, result)) if type(result) is list else _gathered(result)


def _boxed(argument: Any) -> Any:
    return type(argument)(map(_bare, argument)) if type(argument) in (list, tuple) else _bare(argument)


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
        function = _clip if name == "clip" else getattr(np, name)  # NumPy 2.0's own needs both ends
        return lambda *arguments, **options: function(self, *arguments, **options)
    if name in ("item", "copy", "max", "min", "sum"):
        return lambda: self
    if name in ("ndim", "shape", "size"):
        return getattr(np.float64(0), name)
    if name in ("any", "all"):
        return lambda: self.truth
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
Column.copy = lambda self, *order: fresh(unwrap(self).copy(*order))  # type: ignore[method-assign]
