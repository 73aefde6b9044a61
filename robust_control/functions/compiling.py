"""Compiling a user's function into a loop over rows and disturbance points.

Anything here may fail on a function that numba cannot handle. The caller then uses a slower way.
"""

import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Hashable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numba
import numpy as np

from robust_control.functions.snapshot import (
    closure_values,
    global_names,
    is_plain_object,
    is_users,
    mentions,
    rebuild,
)
from robust_control.inputs.numbers import is_number

_MOST_KEPT = 256
_compiled: dict[Hashable, Any] = {}
_lock = threading.Lock()


def is_array_style(function: Any) -> bool:
    """Such code expects NumPy's rules: `~` is "not", and a branch that is not chosen may divide by zero."""
    return mentions(function, "UNARY_INVERT", "where", "select", "errstate")


def _inline(function: Any) -> Any:
    # Numba's handlers miss errors that it does not raise, and .flat is never checked against its bounds.
    if mentions(function, "PUSH_EXC_INFO", "flat"):
        raise NotCompilableError("it could behave differently")
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(
        function, boundscheck=True, error_model="numpy" if is_array_style(function) else "python", **options
    )


class Argument(NamedTuple):
    name: str
    source: str  # "state", "action", "disturbance", "t" or "parameter"
    place: int = 0
    kind: type = float


class NotCompilableError(Exception):
    pass


def without_default_index(value: Any) -> Any:
    """A numeric Series labelled 0, 1, 2, ... indexes like its array, which numba can read."""
    series = type(value).__name__ == "Series" and hasattr(value, "iloc") and value.dtype.kind in "bif"
    return np.array(value) if series and np.array_equal(value.index, np.arange(len(value))) else value


def _where(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


def _clip(value: Any, low: Any, high: Any) -> Any:
    if low is not None:
        value = max(value, low)
    if high is not None:
        value = min(value, high)
    return value


def _largest(values: Any) -> Any:
    return max(values)


def _least(values: Any) -> Any:
    return min(values)


# On scalars, numba refuses these NumPy functions or allocates an array for each call.
_SCALAR_FORMS = {
    id(original): _inline(form)
    for original, form in (
        (np.where, _where),
        (np.clip, _clip),
        (np.max, _largest),
        (np.amax, _largest),
        (np.min, _least),
        (np.amin, _least),
    )
}


class _Constants:
    """Turns what a function reads into the constants that numba accepts."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}

    def __call__(self, value: Any) -> Any:
        if id(value) not in self._done:
            self._done[id(value)] = value, self._convert(value)
        return self._done[id(value)][1]

    def _convert(self, value: Any) -> Any:
        if id(value) in _SCALAR_FORMS:
            return _SCALAR_FORMS[id(value)]
        if isinstance(value, FunctionType):
            return rebuild(value, self, self._done, _inline) if is_users(value) else value
        if isinstance(value, MethodType):
            function, owner = self(value.__func__), self(value.__self__)
            return _inline(lambda *arguments: function(owner, *arguments))
        if value is np or (is_plain_object(value) and not isinstance(value, ModuleType | type)):
            # Numba treats a module's attributes as constants.
            module = ModuleType("constants")
            module.__getattr__ = lambda name: self(getattr(value, name))  # type: ignore[method-assign]
            return module
        if isinstance(value, list) and (array := np.array(value)).dtype.kind in "bif":
            return array
        if isinstance(value, dict) and all(isinstance(k, str) and is_number(v) for k, v in value.items()):
            return np.array([tuple(value.values())], [(k, np.asarray(v).dtype) for k, v in value.items()])[0]
        return without_default_index(value)


def _fingerprint(value: Any, seen: dict[int, int]) -> Any:
    """Equal for two values only if code that reads them compiles alike."""
    value = without_default_index(value)
    if value is None or isinstance(value, bool | int | float | str | np.generic):
        return type(value), repr(value)
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.dtype.str, value.shape, hashlib.blake2b(value.tobytes()).digest()
    if isinstance(value, ModuleType | BuiltinFunctionType | np.ufunc | type):
        return value
    if id(value) in seen:
        return seen[id(value)]
    parts: Any
    if isinstance(value, FunctionType) and is_users(value):
        scope = {name: value.__globals__[name] for name in global_names(value)}
        parts = [scope, closure_values(value), value.__defaults__, value.__kwdefaults__, vars(value)]
        seen[id(value)] = len(seen)
        return value.__code__, _fingerprint(parts, seen)
    if isinstance(value, MethodType):
        parts = value.__func__, value.__self__
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, tuple | list):
        parts = value
    elif isinstance(value, dict):
        parts = [part for item in value.items() for part in item]
    elif callable(value) and type(value).__module__.partition(".")[0] in ("builtins", "numpy", "numba"):
        return value
    elif is_plain_object(value):
        seen[id(value)] = len(seen)
        parts = [vars(value)]
    else:
        raise NotCompilableError(f"it reads a {type(value).__name__}")
    return type(value), tuple(_fingerprint(part, seen) for part in parts)


_LOOP = """
def loop(states, actions, slots, rows, points, start, size, t, out{parameters}):
    done = index(0)
    for r in range(len(rows)):
        row, first = index(rows[r]), index(start[r])
        state = row // index(slots)
        {reads}
        for k in range(index(size[r])):
            result = function({arguments})
            {writes}
        done += index(size[r])
"""
_READS = {
    "state": "states[state, {}]",
    "action": "actions[row, {}]",
    "disturbance": "points[{}, first + k]",
}


def _build(
    function: Any, arguments: tuple[Argument, ...], picks: tuple[str, ...], baked: dict[str, Any]
) -> Any:
    constant = _Constants()
    scope: dict[str, Any] = {"index": np.uint64, "float": np.float64, "int": np.int64, "bool": np.bool_}
    texts, reads, parameters = {}, ["pass"], ""
    for number, (name, source, place, kind) in enumerate(arguments):
        texts[name] = "t" if source == "t" else f"v{number}"
        if name in baked:
            scope[texts[name]] = constant(baked[name])
        elif source == "parameter":
            parameters += f", v{number}"
        elif source != "t":
            read = f"{kind.__name__}({_READS[source].format(place)})"
            if source == "disturbance":
                texts[name] = read
            else:
                reads.append(f"v{number} = {read}")
    given = dict(inspect.signature(function).parameters)
    bound: list[Any] = []
    while isinstance(function, functools.partial | MethodType):
        if isinstance(function, MethodType):
            bound, function = [function.__self__, *bound], function.__func__
        else:
            bound, function = [*function.args, *bound], function.func
    scope |= {"function": constant(function)} | {f"b{k}": constant(value) for k, value in enumerate(bound)}
    passed = [f"b{k}" for k in range(len(bound))]
    for number, (name, argument) in enumerate(given.items()):
        if name not in texts:
            texts[name], scope[f"d{number}"] = f"d{number}", constant(argument.default)
        passed.append(f"{name}={texts[name]}" if argument.kind is argument.KEYWORD_ONLY else texts[name])
    writes = (f"out[{m}, done + k] = result{pick}" for m, pick in enumerate(picks))
    source = _LOOP.format(
        parameters=parameters, reads="; ".join(reads), arguments=", ".join(passed), writes="; ".join(writes)
    )
    exec(source, scope)
    return numba.njit(scope["loop"], nogil=True, error_model="numpy", no_cfunc_wrapper=True)


def compile_loop(
    function: Any, arguments: tuple[Argument, ...], parameters: dict[str, Any], picks: tuple[str, ...]
) -> Callable[..., None]:
    """`loop(*calls, out)`, compiled at its first call. `picks` is the subscript of each result."""
    if any(argument.kind is object for argument in arguments):
        raise NotCompilableError("it takes a label")
    parameters = {name: without_default_index(value) for name, value in parameters.items()}
    passed = {k: v for k, v in parameters.items() if isinstance(v, int | float | np.ndarray)}
    baked = {name: value for name, value in parameters.items() if name not in passed}
    key = _fingerprint((function, baked), {}), arguments, picks
    with _lock:
        loop = _compiled.pop(key, None) or _build(function, arguments, picks, baked)
        _compiled[key] = loop
        if len(_compiled) > _MOST_KEPT:
            del _compiled[next(iter(_compiled))]
    values = tuple(passed.values())
    return lambda *inputs: loop(*inputs, *values)
