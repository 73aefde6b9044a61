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

from robust_control.models.problem import Problem

_LIBRARY_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


def is_users(thing: Any) -> bool:
    """Whether a module, or the module of a function or class, is the user's own and not a library."""
    module = thing if isinstance(thing, ModuleType) else sys.modules.get(getattr(thing, "__module__", ""))
    if module is None or module.__name__ == "__main__":
        return not isinstance(thing, type) or thing.__module__ != "builtins"
    if module.__name__.partition(".")[0] == "robust_control":
        return module.__name__.startswith("robust_control.problems")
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


def closure_values(function: Any) -> dict[int, Any]:
    values = {}
    for place, cell in enumerate(function.__closure__ or ()):
        with suppress(ValueError):  # the variable is not assigned yet
            values[place] = cell.cell_contents
    return values


def rebuild(function: Any, convert: Any, done: dict[Any, Any], wrap: Any = lambda clone: clone) -> Any:
    """A copy of a function in which everything that it reads has gone through `convert`."""
    scope = {"__builtins__": function.__builtins__, "__name__": function.__module__}
    scope["__package__"] = function.__globals__.get("__package__")
    cells = tuple(CellType() for _ in function.__closure__ or ())
    clone = FunctionType(function.__code__, scope, function.__name__, None, cells)
    clone.__dict__.update({k: v for k, v in vars(function).items() if k in ("__wrapped__", "__signature__")})
    clone.__defaults__ = function.__defaults__ and tuple(map(convert, function.__defaults__))
    clone.__kwdefaults__ = {name: convert(value) for name, value in (function.__kwdefaults__ or {}).items()}
    result = wrap(clone)
    done[id(function)] = function, result  # entered early, so that recursion ends
    scope.update({name: convert(function.__globals__[name]) for name in global_names(function)})
    for place, value in closure_values(function).items():
        cells[place].cell_contents = convert(value)
    return result


class Freezer:
    """Copies values deeply, through functions, the user's modules and the user's objects."""

    def __init__(self) -> None:
        self._done: dict[int, tuple[Any, Any]] = {}
        self._attributes: set[str] = set()
        self._modules: list[tuple[ModuleType, SimpleNamespace]] = []

    def __call__(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float | str):
            return value
        if id(value) not in self._done:
            self._done[id(value)] = value, self._copy(value)
        return self._done[id(value)][1]

    def finish(self) -> None:
        """Of a module, copy just the attributes that some function names."""
        while wanted := [
            (module, stand_in, name)
            for module, stand_in in self._modules
            for name in self._attributes & vars(module).keys() - vars(stand_in).keys()
        ]:
            for module, stand_in, name in wanted:
                setattr(stand_in, name, self(getattr(module, name)))

    def _copy(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if not is_users(value):
                return value
            self._modules.append((value, SimpleNamespace()))
            return self._modules[-1][1]
        if hasattr(type(value), "py_func") or type(value).__name__ == "CPUDispatcher":
            return self(value.py_func) if is_users(value.py_func) else value
        if isinstance(value, functools._lru_cache_wrapper) and is_users(value):
            return functools.lru_cache(**value.cache_parameters())(self._uncached(value))
        if isinstance(value, FunctionType):
            if not is_users(value):
                return value
            code = value.__code__
            self._attributes |= {name for _, name in instructions(code) if name}
            self._attributes |= {constant for constant in code.co_consts if isinstance(constant, str)}
            return rebuild(value, self, self._done)
        if isinstance(value, MethodType):
            return MethodType(self(value.__func__), self(value.__self__))
        if isinstance(value, functools.partial):
            return functools.partial(self(value.func), *self(value.args), **self(value.keywords))
        if type(value) in (list, dict):
            return self._container(value)
        if type(value) is tuple:
            return tuple(map(self, value))
        if isinstance(value, type):
            members = _class_members(value) if type(value) is type and is_users(value) else {}
            settings_only = members and not any(hasattr(m, "__get__") for m in members.values())
            if settings_only and value.__bases__ == (object,) and "__init__" not in vars(value):
                return SimpleNamespace(**{name: self(member) for name, member in members.items()})
            return value
        if is_plain_object(value):
            return self._instance(value)
        try:
            return copy.deepcopy(value)
        except Exception:  # a lock or an open file has no copy
            return value

    def _uncached(self, cached: Any) -> Any:
        self._done[id(cached)] = cached, cached
        return self(cached.__wrapped__)

    def _container(self, value: Any) -> Any:
        twin = copy.copy(value)
        self._done[id(value)] = value, twin
        for key in range(len(value)) if isinstance(value, list) else value:
            twin[key] = self(value[key])
        return twin

    def _instance(self, value: Any) -> Any:
        twin = copy.copy(value)
        self._done[id(value)] = value, twin
        for name, member in _class_members(type(value)).items():
            if isinstance(member, FunctionType):
                vars(twin)[name] = MethodType(self(member), twin)
            elif not hasattr(member, "__get__"):
                vars(twin)[name] = self(member)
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
