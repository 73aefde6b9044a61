"""A control problem with named variables."""

import keyword
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import is_number, plain, read_only
from robust_control.inputs.signatures import signature_of
from robust_control.models.criterion import Criterion, read_criterion
from robust_control.models.encoding import read_states
from robust_control.models.spaces import Space, Spaces
from robust_control.runtime.pickling import Portable

Function = Callable[..., Any]
OUTSIDE = ("error", "clip", "forbid")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Problem:
    """A stochastic control problem. It is immutable, and checked when built.

    Functions take their arguments by name: any of the variables, the parameters, and the stage `t`.

    Args:
        states: A dict from names to `Interval`, `Integers` or `Finite`. A bare space is named `x`.
        actions: The same, with the bare name `a`. An end may be a function of the state and `t`.
        disturbances: The same, with the bare name `xi`.
        dynamics: The next state: one value, or a tuple in the order of `states`.
        cost: The stage cost, to minimise.
        reward: The stage reward, to maximise, in place of `cost`.
        discount: The weight of the next stage. Below 1 unless `horizon` or `average` is given.
        horizon: The number of stages, or None for infinitely many.
        terminal: The cost or reward of the state after the last stage.
        feasible: A predicate of the state, the action and `t` that rules actions out.
        initial: The state, or `Empirical` over states, at which `objective` is taken. By default the
            uniform law on the state space.
        parameters: Numbers and arrays, by name, that can change without compiling again.
        outside: What to do when `dynamics` leaves the state space: `"error"`, `"clip"` to project back,
            or `"forbid"` to rule out every action that can leave.
        period: Makes `t` cycle, under either infinite criterion.
        average: Optimise the long-run average per stage.
        grid: This problem's own defaults for `solve`'s `grid=`.
    """

    states: Any
    actions: Any
    disturbances: Any
    dynamics: Function
    cost: Function | None = None
    reward: Function | None = None
    discount: float | None = None
    horizon: int | None = None
    terminal: Function | None = None
    feasible: Function | None = None
    initial: Any = None
    parameters: Any = None
    outside: str = "error"
    period: int | None = None
    average: bool = False
    grid: Any = None
    criterion: Criterion = field(init=False)

    def __post_init__(self) -> None:
        names = ("cost", "reward", "terminal", "discount", "horizon", "period", "average")
        criterion = read_criterion(**{name: getattr(self, name) for name in names})
        checked = {
            "states": _read_spaces(self.states, "states", "x"),
            "actions": _read_spaces(self.actions, "actions", "a"),
            "disturbances": _read_spaces(self.disturbances, "disturbances", "xi"),
            "parameters": _read_parameters(self.parameters),
            "grid": MappingProxyType(dict(self.grid)) if isinstance(self.grid, Mapping) else self.grid,
            "criterion": criterion,
            "discount": criterion.discount,
            "horizon": criterion.horizon,
            "period": criterion.period,
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.outside not in OUTSIDE:
            raise ModelError(f"outside={self.outside!r} is not known. {suggest(self.outside, OUTSIDE)}")
        self._check_names()
        for role, (function, sources) in self.functions().items():
            self.arguments(function, [name for spaces in sources for name in spaces], role)
        if self.initial is not None:
            read_states(self.initial, self.states, "initial")

    def _check_names(self) -> None:
        names = [*self.states, *self.actions, *self.disturbances, *self.parameters]
        for name in names:
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
                raise ModelError(f"{name!r} cannot be a function's argument. Use a name such as 'net_stock'.")
            if name == "t":
                raise ModelError("The name 't' is kept for the stage. Give the variable another name.")
            if names.count(name) > 1:
                raise ModelError(f"{name!r} names two variables or parameters. Rename one of them.")

    def functions(self) -> dict[str, tuple[Function, tuple[Spaces, ...]]]:
        """Each of the user's functions by its role, with the variables that it may take."""
        state, choice = (self.states,), (self.states, self.actions)
        outcome = (*choice, self.disturbances)
        roles: dict[str, Any] = {"dynamics": (self.dynamics, outcome)}
        optional = {"cost": outcome, "reward": outcome, "terminal": state, "feasible": choice}
        roles |= {k: (getattr(self, k), v) for k, v in optional.items() if getattr(self, k) is not None}
        for name, space in self.actions.items():
            for side, end in zip(("low", "high"), space.ends, strict=True):
                if callable(end):
                    roles[end_role(name, side)] = (end, state)
        return roles

    def arguments(self, function: Function, variables: list[str], role: str) -> tuple[str, ...]:
        """The names that `function` takes, out of `variables`, the parameters and `t`."""
        known = [*variables, *self.parameters, *(["t"] if self.criterion.timed else [])]
        try:
            signature = signature_of(function)
        except (TypeError, ValueError):
            raise ModelError(
                f"{role} must be a function with named arguments, such as `lambda {variables[0]}: ...`, not "
                f"{function!r:.60}."
            ) from None
        taken = []
        for name, argument in signature.parameters.items():
            if argument.kind is argument.VAR_KEYWORD:
                return tuple(known)
            if argument.kind in (argument.POSITIONAL_ONLY, argument.VAR_POSITIONAL):
                raise ModelError(
                    f"{role} must take {name!r} by name. Wrap it in a lambda with named arguments."
                )
            if name in known:
                taken.append(name)
            elif argument.default is argument.empty and name == "t":
                raise ModelError(f"{role} takes t, but the problem has no stages. Give horizon= or period=.")
            elif argument.default is argument.empty:
                raise ModelError(f"{role} takes {name!r}, which it cannot be given. {suggest(name, known)}")
        return tuple(taken)

    def with_parameters(self, **parameters: Any) -> "Problem":
        """A copy with new values for some parameters. Solving it compiles nothing again."""
        for name in parameters:
            if name not in self.parameters:
                hint = suggest(name, self.parameters) if self.parameters else "Declare it in parameters=."
                raise ModelError(f"The problem has no parameter {name!r}. {hint}")
        return replace(self, parameters={**self.parameters, **parameters})

    def replace(self, **changes: Any) -> "Problem":
        """A copy with other arguments, such as `problem.replace(horizon=10)`."""
        return replace(self, **changes)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = {each.name: getattr(self, each.name) for each in fields(self) if each.init}
        plain_dicts = {k: dict(v) for k, v in arguments.items() if isinstance(v, MappingProxyType)}
        return _unpickle, (Portable(arguments | plain_dicts),)

    def __repr__(self) -> str:
        spaces = ", ".join(f"{k}={dict(getattr(self, k))}" for k in ("states", "actions", "disturbances"))
        return f"Problem({spaces}; {self.criterion})"


def end_role(action: str, side: str) -> str:
    return f"the {side} end of {action!r}"


def _unpickle(arguments: dict[str, Any]) -> Problem:
    return Problem(**arguments)


def _read_spaces(spaces: Any, what: str, bare_name: str) -> Spaces:
    spaces = {bare_name: spaces} if isinstance(spaces, Space) else spaces
    if not (isinstance(spaces, Mapping) and spaces and all(isinstance(s, Space) for s in spaces.values())):
        raise ModelError(
            f"{what} must be a dict from names to rc.Interval, rc.Integers or rc.Finite, not {spaces!r:.80}."
        )
    for name, space in spaces.items():
        if space.varies and what != "actions":
            raise ModelError(f"Only an action's ends may be functions. Give numbers for those of {name!r}.")
    return MappingProxyType(dict(spaces))


def _read_parameters(parameters: Any) -> Mapping[str, Any]:
    if not isinstance(parameters, Mapping | None):
        raise ModelError(f"parameters must be a dict from names to values, not {parameters!r:.60}.")
    return MappingProxyType({name: _read_parameter(value) for name, value in (parameters or {}).items()})


def _read_parameter(value: Any) -> Any:
    """Numeric sequences become read-only 64-bit arrays; narrower types would overflow or lose digits."""
    if is_number(plain(value)):
        return plain(value)
    if hasattr(value, "iloc") or hasattr(value, "dims"):
        return value.copy()  # its labels are part of its meaning
    if not (isinstance(value, list | tuple | range) or hasattr(value, "dtype")):
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        return value
    wide = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float64}.get(array.dtype.kind)
    return value if wide is None else read_only(np.ascontiguousarray(array, dtype=wide))
