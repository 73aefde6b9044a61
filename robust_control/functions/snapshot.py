"""Copies of the user's functions that no later change to a global or closure variable can reach."""

import copy
import dis
import functools
import site
import sys
import sysconfig
from contextlib import suppress
from dataclasses import replace
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from robust_control.models.problem import Problem

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_model_packages: set[str] = set()  # those that have supplied a model's function count as the user's


def _package(module: ModuleType) -> str:
    return module.__package__ or module.__name__


def is_users(thing: Any) -> bool:
    """Whether a module, or the module of a function or class, is the user's own and not a library."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return not isinstance(thing, type) or thing.__module__ != "builtins"
    if _package(module) in _model_packages:
        return True
    if module.__name__.partition(".")[0] == "robust_control":
        return False
    path = getattr(module, "__file__", None)
    if path is None:
        return module.__spec__ is None
    return not path.startswith(_LIBRARY_FOLDERS)


@functools.lru_cache(maxsize=1024)
def instructions(code: CodeType) -> frozenset[tuple[str, Any]]:
    """Each operation in some code and its nested functions, with the name that it refers to."""
    own = {(op.opname, op.argval if op.opcode in dis.hasname else None) for op in dis.get_instructions(code)}
    return frozenset(own).union(*(instructions(c) for c in code.co_consts if isinstance(c, CodeType)))


def global_names(function: Any) -> list[str]:
    names = {name for op, name in instructions(function.__code__) if op in ("LOAD_GLOBAL", "LOAD_NAME")}
    return sorted(names & function.__globals__.keys())


def mentions(function: Any, *words: str) -> bool:
    """Whether a function's own code uses any of these names or operations."""
    code = getattr(function, "__code__", None)
    return code is not None and any(op in words or name in words for op, name in instructions(code))


def closure_values(function: Any) -> dict[int, Any]:
    values = {}
    for place, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # the variable is not assigned yet
            values[place] = cell.cell_contents
    return values


def rebuild(function: Any, convert: Any, done: dict[Any, Any], wrap: Any = lambda clone: clone) -> Any:
    """A copy of a function in which everything that it reads has gone through `convert`."""
    scope = dict(function.__globals__) if mentions(function, "globals", "eval", "exec") else {}
    scope |= {"__builtins__": function.__builtins__, "__name__": function.__module__}
    scope["__package__"] = function.__globals__.get("__package__")
    cells = tuple(CellType() for _ in function.__closure__ or ())
    clone = FunctionType(function.__code__, scope, function.__name__, None, cells)
    clone.__dict__.update(vars(function))
    clone.__defaults__ = function.__defaults__ and tuple(map(convert, function.__defaults__))
    clone.__kwdefaults__ = {name: convert(value) for name, value in (function.__kwdefaults__ or {}).items()}
    result = wrap(clone)
    done[id(function)] = function, result  # entered early, so that recursion ends
    scope.update({name: convert(function.__globals__[name]) for name in global_names(function)})
    for place, value in closure_values(function).items():
        cells[place].cell_contents = convert(value)
    return result


class StandIn(SimpleNamespace):
    """Copies of those attributes of a module or class that the functions name. The rest is the original's."""

    __slots__ = ("_original",)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_original":
            raise AttributeError(name)
        return getattr(self._original, name)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._original(*arguments, **keywords)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._original)

    def __reduce__(self) -> tuple[Any, ...]:
        # Another process may be unable to import the user's module.
        kept = {"_original": self._original} if isinstance(getattr(self, "_original", None), type) else {}
        return StandIn, (), (dict(vars(self)), kept)


class Freezer:
    """Copies values deeply, through functions, containers, arrays, and the user's modules and objects."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}
        self._attributes: set[str] = set()
        self._stand_ins: list[tuple[dict[str, Any], StandIn]] = []

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._callable(value) if callable(value) else self._data(value)
        return self._done[id(value)][1]

    def finish(self) -> None:
        while wanted := [
            (stand_in, name)
            for members, stand_in in self._stand_ins
            for name in self._attributes & members.keys() - vars(stand_in).keys()
        ]:
            for stand_in, name in wanted:
                setattr(stand_in, name, self(getattr(stand_in, name)))

    def _stand_in(self, original: Any, members: dict[str, Any]) -> StandIn:
        stand_in = StandIn()
        stand_in._original = original
        self._stand_ins.append((members, stand_in))
        return stand_in

    def _callable(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and is_users(value):
            self._attributes |= {name for _, name in instructions(value.__code__) if name}
            return rebuild(value, self, self._done)
        if isinstance(value, MethodType):
            owner = value.__self__
            return MethodType(self(value.__func__), owner if isinstance(owner, type) else self(owner))
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if isinstance(value, np.vectorize):
            twin = copy.copy(value)
            vars(twin).update(pyfunc=self(value.pyfunc), _ufunc={})
            return twin
        if type(value).__name__ == "CPUDispatcher" and is_users(value.py_func):
            return self(value.py_func)
        if isinstance(value, functools._lru_cache_wrapper) and is_users(value):
            self._done[id(value)] = value, value
            return functools.lru_cache(**value.cache_parameters())(self(value.__wrapped__))
        if type(value) is type and all(map(is_users, value.__mro__[:-1])) and value is not object:
            return self._stand_in(value, _class_members(value))
        return self._instance(value) if is_plain_object(value) else value

    def _data(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return self._stand_in(value, vars(value)) if is_users(value) else value
        if isinstance(value, list | dict):
            twin: Any = copy.copy(value)
            self._done[id(value)] = value, twin
            twin.clear()
            if isinstance(value, list):
                twin.extend(map(self, value))
            else:
                for key, item in value.items():
                    twin[self(key)] = self(item)
            return twin
        if type(value) in (tuple, set, frozenset):
            return type(value)(map(self, value))
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return type(value)(*map(self, value))
        if is_plain_object(value):
            return self._instance(value)
        return copy.deepcopy(value) if hasattr(value, "shape") or hasattr(value, "dims") else value

    def _instance(self, value: Any) -> Any:
        members = _class_members(type(value))
        if not (members or vars(value)):  # a marker, whose identity is all that it has
            return value
        twin = copy.copy(value)
        self._done[id(value)] = value, twin
        for name, member in members.items():
            if isinstance(member, FunctionType):
                vars(twin)[name] = MethodType(self(member), twin)
            elif isinstance(member, staticmethod) or not hasattr(member, "__get__"):
                vars(twin)[name] = self(getattr(value, name))
        vars(twin).update({name: self(member) for name, member in vars(value).items()})
        return twin


def is_plain_object(value: Any) -> bool:
    """A namespace, or an instance of the user's own class that keeps all of its state in attributes."""
    if isinstance(value, SimpleNamespace):
        return True
    return hasattr(value, "__dict__") and all(map(is_users, type(value).__mro__[:-1]))


def _class_members(cls: type) -> dict[str, Any]:
    members = {k: v for base in cls.__mro__[::-1] if is_users(base) for k, v in vars(base).items()}
    return {name: member for name, member in members.items() if not name.startswith("__")}


def freeze_function(function: Any, freeze: Freezer) -> Any:
    if isinstance(function, FunctionType) and (module := sys.modules.get(function.__module__)):
        _model_packages.add(_package(module))
    if not isinstance(function, FunctionType) and callable(function) and is_plain_object(function):
        function = function.__call__
    return freeze(function)


def freeze_problem(problem: Problem) -> Problem:
    """The problem as it stands now."""
    freeze = Freezer()
    changes = {
        role: freeze_function(getattr(problem, role), freeze)
        for role in ("dynamics", "cost", "reward", "terminal", "feasible")
    }
    actions = dict(problem.actions)
    for name, space in actions.items():
        if space.varies:
            low, high = (freeze_function(end, freeze) for end in space.ends)
            actions[name] = replace(space, low=low, high=high)
    parameters = freeze(dict(problem.parameters))
    freeze.finish()
    return problem.replace(actions=actions, parameters=parameters, **changes)
