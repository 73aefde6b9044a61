"""A control problem with named variables."""

import keyword
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import is_number, plain, read_only
from robust_control.models.criterion import Criterion, read_criterion
from robust_control.models.encoding import read_states
from robust_control.models.formulas import Formulas, Function
from robust_control.models.spaces import Space, Spaces
from robust_control.models.vectors import NO_ACTION, NO_DISTURBANCE, Flat, flatten
from robust_control.runtime.pickling import Portable

Parts = Function | Mapping[str, Function]
OUTSIDE = ("error", "clip", "forbid")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Problem:
    """A stochastic control problem. It is immutable, and checked when built.

    Functions take their arguments by name: any of the variables, the derived quantities, the parameters,
    and the stage `t`.

    Args:
        states: A dict from names to `Interval`, `Integers` or `Finite`. A bare space is named `x`.
        actions: The same, with the bare name `a`. They are chosen before the disturbance is seen. An end may
            be a function of the state and of earlier actions.
        disturbances: The same, with the bare name `xi`.
        recourse: The same, with the bare name `b`. It is chosen after the disturbance is seen. An end may be
            a function of everything that comes before it.
        derived: Named quantities, each a function. Any function may take one whose inputs it could take.
        dynamics: The next state: one value, or a tuple in the order of `states`. Or a dict with a function
            for each state.
        cost: The stage cost, to minimise, or a dict of its terms.
        reward: The stage reward, to maximise, in place of `cost`.
        discount: The weight of the next stage. Below 1 unless `horizon` or `average` is given.
        horizon: The number of stages, or None for infinitely many.
        terminal: The cost or reward of the state after the last stage.
        feasible: A condition on the decisions, or a dict of them. Each may return several booleans.
        initial: The state, or `Empirical` over states, at which `objective` is taken. By default the
            uniform law on the state space.
        parameters: Numbers and arrays, by name, that can change without compiling again.
        outside: What to do when `dynamics` leaves the state space: `"error"`, `"clip"` to project back,
            or `"forbid"` to rule out every decision that can leave, or that can lead to a dead end.
        period: Makes `t` cycle, under either infinite criterion.
        average: Optimise the long-run average per stage.
        grid: This problem's own defaults for `solve`'s `grid=`.
    """

    states: Any
    actions: Any = None
    disturbances: Any = None
    recourse: Any = None
    derived: Any = None
    dynamics: Parts
    cost: Parts | None = None
    reward: Parts | None = None
    discount: float | None = None
    horizon: int | None = None
    terminal: Function | None = None
    feasible: Parts | None = None
    initial: Any = None
    parameters: Any = None
    outside: str = "error"
    period: int | None = None
    average: bool = False
    grid: Any = None
    criterion: Criterion = field(init=False)
    flat: Flat = field(init=False)
    formulas: Formulas = field(init=False)

    def __post_init__(self) -> None:
        names = ("cost", "reward", "terminal", "discount", "horizon", "period", "average")
        criterion = read_criterion(**{name: getattr(self, name) for name in names})
        checked = {
            "states": _read_spaces(self.states, "states", "x"),
            "actions": _read_spaces(self.actions, "actions", "a"),
            "disturbances": _read_spaces(self.disturbances, "disturbances", "xi"),
            "recourse": _read_spaces(self.recourse, "recourse", "b"),
            "derived": _read_derived(self.derived),
            "parameters": _read_parameters(self.parameters),
            **{k: _fixed(getattr(self, k)) for k in ("grid", "dynamics", "cost", "reward", "feasible")},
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
        if not (self.actions or self.recourse):
            raise ModelError("There is nothing to decide. Give actions=, recourse= or both.")
        actions, disturbances = (
            flatten(self.actions) or NO_ACTION,
            flatten(self.disturbances) or NO_DISTURBANCE,
        )
        flat = Flat(flatten(self.states), actions, disturbances, flatten(self.recourse))
        object.__setattr__(self, "flat", flat)
        object.__setattr__(self, "formulas", Formulas(self))
        if self.initial is not None:
            read_states(self.initial, flat.states, "initial")

    def _check_names(self) -> None:
        names = [
            *self.states,
            *self.actions,
            *self.disturbances,
            *self.recourse,
            *self.derived,
            *self.parameters,
        ]
        for name in names:
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
                raise ModelError(f"{name!r} cannot be a function's argument. Use a name such as 'net_stock'.")
            if name == "t":
                raise ModelError("The name 't' is kept for the stage. Give the variable another name.")
            if names.count(name) > 1:
                raise ModelError(f"{name!r} names two variables or parameters. Rename one of them.")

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
        groups = ("states", "actions", "disturbances", "recourse")
        spaces = ", ".join(f"{k}={dict(getattr(self, k))}" for k in groups if getattr(self, k))
        return f"Problem({spaces}; {self.criterion})"


def _fixed(value: Any) -> Any:
    return MappingProxyType(dict(value)) if isinstance(value, Mapping) else value


def _read_derived(derived: Any) -> Mapping[str, Function]:
    if not isinstance(derived, Mapping | None):
        raise ModelError(f"derived must be a dict from names to functions, not {derived!r:.60}.")
    return MappingProxyType(dict(derived or {}))


def _unpickle(arguments: dict[str, Any]) -> Problem:
    return Problem(**arguments)


def _read_spaces(spaces: Any, what: str, bare_name: str) -> Spaces:
    if what != "states" and (spaces is None or (isinstance(spaces, Mapping) and not spaces)):
        return MappingProxyType({})
    spaces = {bare_name: spaces} if isinstance(spaces, Space) else spaces
    if not (isinstance(spaces, Mapping) and spaces and all(isinstance(s, Space) for s in spaces.values())):
        raise ModelError(
            f"{what} must be a dict from names to rc.Interval, rc.Integers or rc.Finite, not {spaces!r:.80}."
        )
    for name, space in spaces.items():
        if space.varies and what not in ("actions", "recourse"):
            raise ModelError(f"Only a decision's ends may be functions. Give numbers for those of {name!r}.")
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
