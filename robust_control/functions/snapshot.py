"""The one walker over what a function reads: copies that no later change to a global or closure can reach.

It copies arrays, containers, functions, partials, and the user's own modules and records. Anything else,
classes included, is left as it is.
"""

import builtins
import copy
import dis
import enum
import functools
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np


class Reading(NamedTuple):
    """What some code and its nested functions name and do."""

    global_names: frozenset[str]
    called: frozenset[str]  # those of the global names that are called somewhere
    attributes: frozenset[str]
    operations: frozenset[str]  # of "catch", "identity" and "invert"


@functools.lru_cache(maxsize=1024)
def read_code(code: CodeType) -> Reading:
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    names = [step.opname for step in steps]
    loads = [step for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    nested = [read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    global_names = frozenset(step.argval for step in loads).union(*(each.global_names for each in nested))
    # The low bit of LOAD_GLOBAL's argument marks a name that is about to be called.
    called = frozenset(step.argval for step in loads if step.opname == "LOAD_GLOBAL" and (step.arg or 0) & 1)
    found = {
        "catch": names.count("PUSH_EXC_INFO") > names.count("WITH_EXCEPT_START"),
        "identity": any(
            step.argval == "type" and step in loads and not _leads_to_raise(names[k:])
            for k, step in enumerate(steps)
        )
        or any(
            step.opname == "IS_OP" and before.opname == "LOAD_CONST" and isinstance(before.argval, bool)
            for before, step in zip(steps, steps[1:], strict=False)  # noqa: RUF007
        ),
        "invert": "UNARY_INVERT" in names,
    }
    return Reading(
        global_names,
        called.union(*(each.called for each in nested)),
        frozenset(code.co_names).union(*(each.attributes for each in nested)),
        frozenset(name for name in found if found[name]).union(*(each.operations for each in nested)),
    )


def _leads_to_raise(operations: list[str]) -> bool:
    """Whether these begin with the rest of a `raise` statement, where a type only goes into the message."""
    ends = (name for name in operations if re.search("RAISE|JUMP|STORE|RETURN|YIELD|POP_TOP", name))
    return next(ends, None) == "RAISE_VARARGS"


class ModuleCopy:
    """Holds copies of the attributes that the functions name. The rest are the module's own."""

    def __init__(self, module: ModuleType | None = None, **attributes: Any) -> None:
        vars(self).update(attributes, __wrapped__=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("__wrapped__"), name)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process may be unable to import the user's module.
        return ModuleCopy, (), {name: value for name, value in vars(self).items() if name != "__wrapped__"}


class Cached:
    """As `functools.lru_cache`, but pickled by value: no module holds the copy under its name."""

    def __init__(self, parameters: dict[str, Any], function: Any = None) -> None:
        self._parameters, self.__wrapped__ = parameters, function
        self._cache = functools.lru_cache(**parameters)(lambda *a, **k: self.__wrapped__(*a, **k))

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._cache(*arguments, **options)

    def cache_parameters(self) -> dict[str, Any]:
        return self._parameters

    def cache_clear(self) -> None:
        self._cache.cache_clear()

    def __reduce__(self) -> tuple[Any, ...]:
        return Cached, (self._parameters,), {"__wrapped__": self.__wrapped__}


class Snapshot:
    """Copies some functions together, so that what they share stays shared."""

    def __init__(self) -> None:
        self.operations: set[str] = set()  # those that `read_code` found in the copied functions
        self._copies: dict[int, tuple[Any, Any]] = {}  # the original is held, so that its id stays its own
        self._attributes: set[str] = set()
        self._records: list[tuple[dict[str, Any], Any]] = []  # members not yet copied, and their owner's copy
        self._packages: set[str] = set()

    def of(self, value: Any) -> Any:
        """A copy of one of a model's functions or parameters. A function's package counts as the user's."""
        if callable(value) and not isinstance(value, type) and self._is_record(value):
            value = value.__call__
        inner = value
        while isinstance(inner, functools.partial | MethodType):
            inner = inner.func if isinstance(inner, functools.partial) else inner.__func__
        if isinstance(inner, FunctionType):
            self._packages.add(_package(inner.__globals__))
        result = self.copy(value)
        while wanted := [
            (m, twin, name) for m, twin in self._records for name in self._attributes & m.keys()
        ]:
            for members, twin, name in wanted:
                vars(twin)[name] = self.copy(members.pop(name))
        return result

    def copy(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in self._copies:
            self._copies[id(value)] = value, self._fresh_copy(value)
        return self._copies[id(value)][1]

    def copy_code(self, code: CodeType) -> CodeType:
        return code

    def copy_builtins(self, names: frozenset[str]) -> dict[str, Any]:
        """What to put in place of these built-in functions, which some code calls."""
        return {}

    def _fresh_copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is FunctionType:
            return self._function(value) if self._is_users(value.__globals__) else value
        if kind is MethodType:
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if kind is functools.partial:
            return functools.partial(
                self.copy(value.func), *self.copy(value.args), **self.copy(value.keywords)
            )
        if kind in (tuple, set, frozenset):
            return kind(map(self.copy, value))
        if isinstance(value, tuple) and hasattr(kind, "_make"):
            return kind._make(map(self.copy, value))
        if isinstance(value, list | dict):
            return self._container(value)
        if kind is ModuleCopy or (kind is ModuleType and self._is_users(vars(value))):
            twin = ModuleCopy(vars(value).get("__wrapped__", value))
            self._records.append((dict(vars(value)), twin))
            return twin
        if callable(value) and (rewrapped := self._decorated(value)) is not None:
            return rewrapped
        if self._is_record(value):
            return self._record(value)
        is_array = isinstance(value, np.ndarray) or hasattr(kind, "iloc") or hasattr(kind, "dims")
        return copy.deepcopy(value) if is_array else value

    def _function(self, function: Any) -> Any:
        reading, own = read_code(function.__code__), function.__globals__
        self._attributes |= reading.attributes
        self.operations |= reading.operations
        scope = dict(own) if reading.global_names & {"globals", "eval", "exec"} else {}
        scope |= {name: own.get(name) for name in ("__name__", "__package__")}
        scope |= {"__builtins__": own.get("__builtins__", builtins)}
        scope |= self.copy_builtins(reading.called - own.keys())
        cells = tuple(CellType() for _ in function.__closure__ or ())
        twin = FunctionType(self.copy_code(function.__code__), scope, function.__name__, None, cells)
        self._copies[id(function)] = function, twin  # entered early, so that recursion ends
        twin.__defaults__, twin.__kwdefaults__ = map(
            self.copy, (function.__defaults__, function.__kwdefaults__)
        )
        vars(twin).update(self.copy(vars(function)))
        scope |= {name: self.copy(own[name]) for name in reading.global_names & own.keys()}
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable is not assigned yet
                cell.cell_contents = self.copy(original.cell_contents)
        return twin

    def _decorated(self, value: Any) -> Callable[..., Any] | None:
        """The usual decorators, around a copy of the user's function."""
        if type(value) is np.vectorize:
            twin = copy.copy(value)
            vars(twin).update(pyfunc=self.copy(value.pyfunc), _ufunc={})
            return twin
        if type(value).__name__ == "CPUDispatcher" and self._is_users(value.py_func.__globals__):
            return self.copy(value.py_func)
        inner = getattr(value, "__wrapped__", None) if hasattr(type(value), "cache_clear") else None
        if isinstance(inner, FunctionType) and self._is_users(inner.__globals__):
            cached = Cached(value.cache_parameters())
            self._copies[id(value)] = value, cached  # entered early, so that recursion ends
            cached.__wrapped__ = self.copy(inner)
            return cached
        return None

    def _container(self, value: Any) -> Any:
        twin = copy.copy(value)
        self._copies[id(value)] = value, twin
        twin.clear()
        if isinstance(value, list):
            twin.extend(map(self.copy, value))
        else:
            for key, item in value.items():
                twin[self.copy(key)] = self.copy(item)
        return twin

    def _is_record(self, value: Any) -> bool:
        """A namespace, or an instance of the user's own classes that keeps its state in attributes."""
        kind = type(value)
        if kind is SimpleNamespace:
            return True
        if isinstance(value, enum.Enum | type) or "__dict__" not in dir(kind) or hasattr(kind, "__del__"):
            return False
        scopes = (vars(sys.modules.get(base.__module__, sys.modules["__main__"])) for base in kind.__mro__)
        return kind is not object and all(
            self._is_users(scope) or base.__module__ in ("abc", "typing") or base is object
            for base, scope in zip(kind.__mro__, scopes, strict=True)
        )

    def _record(self, value: Any) -> Any:
        """The copy has the same class. It carries its own copies of the methods and constants in use."""
        members = {k: v for base in type(value).__mro__[::-1] for k, v in vars(base).items() if k[:2] != "__"}
        if not (members or vars(value)):  # a marker, whose identity is all that it has
            return value
        twin = copy.copy(value)
        self._copies[id(value)] = value, twin
        vars(twin).update({name: self.copy(member) for name, member in vars(value).items()})
        inherited = {
            name: getattr(value, name)
            for name, member in members.items()
            if name not in vars(value)
            and (
                isinstance(member, FunctionType | staticmethod | classmethod)
                or not hasattr(member, "__get__")
            )
        }
        self._records.append((inherited, twin))
        return twin

    def _is_users(self, scope: dict[str, Any]) -> bool:
        """A library is the standard one, or a package that declares a version and holds none of the model."""
        top = str(scope.get("__name__")).partition(".")[0]
        if top == "__main__" or _package(scope) in self._packages:
            return True
        return top not in sys.stdlib_module_names and "__version__" not in vars(sys.modules.get(top, object))


def _package(scope: dict[str, Any]) -> str:
    return scope.get("__package__") or str(scope.get("__name__"))
