"""What every solution offers."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.bellman.criteria import Values
from robust_control.bellman.stage import Scheme
from robust_control.errors import ModelError
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import finite_floats, plain
from robust_control.radii import Guarantee, Radii

if TYPE_CHECKING:
    import xarray


class Solution(ABC):
    """The values and policy of a solved model, in the user's own sign.

    States are given by name or position, as single values or arrays that broadcast. `t` is the stage, from
    0; it wraps in a periodic model, and broadcasts too in `value` and `policy`.

    Attributes:
        ball: The ball as it was given, or None.
    """

    def __init__(self, scheme: Scheme, values: Values, radii: Radii) -> None:
        self.scheme, self.values, self.radii = scheme, values, radii
        self.ball, self.criterion = radii.ball, scheme.criterion

    @property
    @abstractmethod
    def model(self) -> Any:
        """The model, with its functions as they stood when it was solved."""

    def value(self, /, *state: Any, t: Any = 0, **named: Any) -> Any:
        """The worst-case cost or reward from a state on. Under the average criterion, the relative value."""
        values = self._over_stages(self._read_states(state, named), t, self._costs, final=True)
        return plain(self.criterion.sign * values)

    def policy(self, /, *state: Any, t: Any = 0, **named: Any) -> Any:
        """The best action at a state, or a dict of them if the problem has several. It is always feasible."""
        return self._decode_actions(self._over_stages(self._read_states(state, named), t, self.actions))

    def _over_stages(
        self, states: Array, t: Any, answer: Callable[[Any, int], Array], final: bool = False
    ) -> Array:
        """`states` has its variables on a last axis."""
        stages = finite_floats(t, "t")
        try:
            shape = np.broadcast_shapes(states.shape[:-1], stages.shape)
        except ValueError:
            raise ModelError(
                f"t has shape {stages.shape}, which does not broadcast with the states'."
            ) from None
        flat = np.broadcast_to(states, (*shape, states.shape[-1])).reshape(-1, states.shape[-1])
        if not stages.ndim or not len(flat):
            found = answer(
                flat, self.criterion.stage_of(stages.max(initial=0) if stages.ndim else plain(t), final)
            )
        else:
            distinct, places = np.unique(np.broadcast_to(stages, shape).ravel(), return_inverse=True)
            parts = [
                answer(flat[places == k], self.criterion.stage_of(plain(x), final))
                for k, x in enumerate(distinct)
            ]
            found = np.concatenate(parts)[np.argsort(np.argsort(places, kind="stable"))]
        return found.reshape(shape + found.shape[1:])

    @abstractmethod
    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any]) -> Array:
        """Codes, with the variables on a last axis."""

    @abstractmethod
    def _costs(self, states: Array, t: int) -> Floats: ...

    @abstractmethod
    def actions(self, states: Array, t: int) -> Array:
        """The policy in codes, for states `(n, d)` in codes."""

    @abstractmethod
    def _decode_actions(self, codes: Array) -> Any: ...

    @abstractmethod
    def worst_case(self, /, *state: Any, t: int = 0, **named: Any) -> Empirical:
        """Nature's law at one state: of the disturbance or, in a tabular model, of the next state."""

    def action_probabilities(self, state: Any, t: int = 0) -> Floats:
        """For a tabular model, the probability of each action."""
        raise ModelError("A Problem's policy is never random. Use policy().")

    def worst_transitions(self, t: int = 0) -> Any:
        """For a tabular model, nature's law for every pair."""
        raise ModelError("A Problem has no table of transitions. Use worst_case() at a state.")

    @abstractmethod
    def to_xarray(self) -> "xarray.Dataset":
        """`value` and each action, over the named states and, if the model has stages, `t`."""

    @property
    def grid(self) -> dict[str, Floats]:
        """The nodes used for each `Interval`. Passing this as `grid=` repeats them."""
        return {}

    @cached_property
    def objective(self) -> float:
        """The value averaged over `initial`. Under the average criterion, the average per stage."""
        if self.values.gain is not None:
            return self.criterion.sign * self.values.gain
        mean = float((self.scheme.initial_weights() * self.values.relative[0]).sum())
        return self.criterion.sign * (mean + self.values.levels[0])

    @property
    def error_bound(self) -> float:
        """A bound on the distance of every node's value from the exact one of the discretised problem.

        Under the average criterion, it bounds the error of `objective`.
        """
        return self.values.error_bound

    @property
    def radius(self) -> Any:
        """The radius used: a number, or an array if it differs between stages, groups or pairs."""
        return self.radii.shown

    @property
    def guarantee(self) -> Guarantee | None:
        """The statistical statement that holds, if the ball was given a `confidence`."""
        return self.radii.guarantee

    @property
    def optimistic(self) -> bool:
        return self.scheme.ambiguity.optimistic

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the solution as netCDF, for `rc.load`. An interrupted save leaves an older file whole."""
        from robust_control.storage import save

        save(self, path)

    def node_values(self, t: int) -> Floats:
        """The value at every node."""
        return self.criterion.sign * (self.values.relative[t] + self.values.levels[t])

    def future(self, t: int) -> Floats:
        """The discounted cost of the stage after `t`, up to a constant."""
        return self.criterion.discount * self.values.relative[(t + 1) % len(self.values.relative)]

    def _dataset(self, variables: dict[str, tuple[Any, Any]], coords: dict[str, Any]) -> "xarray.Dataset":
        """Each variable has `t` as its first axis, which is dropped if the model has no stages."""
        import xarray

        dataset = xarray.Dataset(
            {name: (("t", *dims), np.asarray(array)) for name, (dims, array) in variables.items()},
            coords | {"t": np.arange(self.criterion.stages)},
            {"objective": self.objective, "error_bound": self.error_bound, "ball": repr(self.ball)},
        )
        return dataset if self.criterion.timed else dataset.isel(t=0, drop=True)

    @abstractmethod
    def _size(self) -> str: ...

    def _slow_functions(self) -> str:
        return ""

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        ball = "none" if self.ball is None else repr(self.ball) + ", optimistic" * self.optimistic
        if self.ball is not None and (callable(self.ball.radius) or self.ball.radius is None):
            low, high = np.min(self.radius), np.max(self.radius)
            ball += f", radius {low:.4g}" + (f" to {high:.4g}" if high > low else "")
        lines = {
            "objective": f"{self.objective:.8g} ({self.criterion})",
            "error bound": f"{self.error_bound:.1e}",
            "ball": ball,
            "size": self._size(),
            "speed": self._slow_functions(),
            "guarantee": self.guarantee and self.guarantee.summary,
        }
        return "Solution\n" + "\n".join(f"  {name:<12} {text}" for name, text in lines.items() if text)
