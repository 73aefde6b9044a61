"""What every solution offers."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.bellman.sampled import SampledStage
from robust_control.bellman.stage import Future, Mix
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.inputs.containers import Empirical
from robust_control.inputs.numbers import finite_floats, plain
from robust_control.inputs.writable import writable
from robust_control.models.criterion import Criterion
from robust_control.radii import Guarantee, Radii
from robust_control.runtime.workers import Workers
from robust_control.storage import ball_file, netcdf

if TYPE_CHECKING:
    import pandas
    import xarray


class Played(NamedTuple):
    """One stage at the nodes, with the future that it sees and the rows that the policy plays."""

    stage: SampledStage
    future: Future
    mix: Mix


class Choice:
    """The outcome of a search, which stands for its `solution` wherever a policy is wanted."""

    solution: "Solution"


class Solution(ABC):
    """The values and policy of a solved model, in the user's own sign.

    States are given by name or position, as single values or arrays that broadcast. `t` is the stage, from
    0; it wraps in a periodic model, and broadcasts too in `value` and `policy`. A vector lies along a last
    axis. With `clip=True`, a reading outside its space is moved to the nearest point inside.

    Attributes:
        ball: The ball as it was given, or None.
    """

    laws: Laws | None = None  # a tabular model holds its own data
    sweeps: int

    def __init__(self, criterion: Criterion, radii: Radii, error_bound: float, evaluated: bool) -> None:
        self.criterion, self.radii, self.ball, self._error_bound = criterion, radii, radii.ball, error_bound
        self.evaluated = evaluated  # the policy was given, not found

    @property
    @abstractmethod
    def model(self) -> Any:
        """The model, with its functions as they stood when it was solved."""

    def value(self, /, *state: Any, t: Any = 0, clip: bool = False, **named: Any) -> Any:
        """The worst-case cost or reward from a state on. Under the average criterion, the relative value.

        It is infinite at a dead end.
        """
        values = self._over_stages(self._read_states(state, named, clip), t, self._costs, final=True)
        return plain(self.criterion.sign * values)

    def policy(self, /, *state: Any, t: Any = None, clip: bool = False, **named: Any) -> Any:
        """The best action at a state, or a dict of them if the problem has several. It is always feasible.

        A periodic model needs `t`. In others it is 0 by default.
        """
        states = self._read_states(state, named, clip)
        return self._decode_actions(self._over_stages(states, self._given_stage(t), self._policy))

    def _given_stage(self, t: Any) -> Any:
        if t is None and (self.criterion.period or 1) > 1:
            raise ModelError(
                f"The policy changes over a cycle of {self.criterion.period} stages. Pass t=, from 0."
            )
        return 0 if t is None else t

    def _policy(self, states: Array, t: int) -> Array:
        return self.actions(states, t)

    def recourse(self, /, *, t: Any = None, clip: bool = False, **seen: Any) -> Any:
        """The best recourse at a state and a disturbance, or a dict of them if the problem has several.

        Actions may be given too, and default to the policy's. A periodic model needs `t`.
        """
        raise ModelError("The model has no recourse. Use policy().")

    def marginal_value(self, name: str, /, *state: Any, t: Any = 0, clip: bool = False, **named: Any) -> Any:
        """The derivative of `value` along one state variable. For a vector, the gradient along a last axis.

        At a kink it is the mean of the two slopes. For `Integers`, it is the change for one unit more.
        """
        raise ModelError("A table's states have no order. Compare their values with value().")

    @abstractmethod
    def action_values(
        self, /, *state: Any, t: Any = None, clip: bool = False, **named: Any
    ) -> "xarray.DataArray":
        """Over the actions at one state: the cost or reward of each, if the policy is followed afterwards.

        It is NaN for an action that is not allowed.
        """

    @abstractmethod
    def table(self, /, *, clip: bool = False, **axes: Any) -> "pandas.DataFrame":
        """The decisions and the value at every combination of some states and stages `t`.

        A sequence makes an axis, a single value is held, and a state that is left out runs over its nodes.
        Given the disturbance too, the table has the recourse.
        """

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
    def _read_states(self, state: tuple[Any, ...], named: dict[str, Any], clip: bool = False) -> Array:
        """Codes, with the variables on a last axis."""

    @abstractmethod
    def _costs(self, states: Array, t: int) -> Floats: ...

    @abstractmethod
    def actions(self, states: Array, t: int) -> Array:
        """The policy in codes, for states `(n, d)` in codes."""

    @abstractmethod
    def _decode_actions(self, codes: Array) -> Any: ...

    @abstractmethod
    def worst_case(self, /, *state: Any, t: int = 0, clip: bool = False, **named: Any) -> Empirical:
        """Nature's law at one state: of the disturbance or, in a tabular model, of the next state."""

    @abstractmethod
    def nominal_case(self, /, *state: Any, t: int = 0, clip: bool = False, **named: Any) -> Empirical:
        """The law around which `worst_case` is taken."""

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
        """The nodes used for each `Interval`.

        As `grid=`, they give the plain multilinear scheme on those nodes.
        """
        return {}

    @cached_property
    def objective(self) -> float:
        """The value averaged over `initial`. Under the average criterion, the average per stage."""
        return self.criterion.sign * self._objective_cost()

    @abstractmethod
    def _objective_cost(self) -> float: ...

    @property
    def approximation_error(self) -> float:
        """An estimate of how far `objective` lies from that of the problem as it was written.

        It covers the states' grid, the decisions' nodes, nature's points and merged samples, and is 0 if
        there are none. On a grid that you chose, it is worked out when first asked for.
        """
        return 0.0

    @property
    def error_bound(self) -> float:
        """A bound on the distance of every node's value from the exact one of the discretised problem.

        Under the average criterion, it bounds the error of `objective`.
        """
        return self._error_bound

    @property
    def radius(self) -> Any:
        """The radius used: a number, or an array if it differs between stages, groups or pairs."""
        return self.radii.shown

    @property
    def guarantee(self) -> Guarantee | None:
        """The statistical statement that holds, if the ball was given a `confidence`."""
        if self.radii.guarantee is None:
            return None
        caution = self.criterion.sign * self.radii.ambiguity.side
        bound = self.objective + caution * (self.error_bound + self.approximation_error)
        return self.radii.guarantee.with_bound(float(bound), self.approximation_error)

    @property
    def optimistic(self) -> bool:
        return self.radii.ambiguity.optimistic

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the solution as netCDF, for `rc.load`. An interrupted save leaves an older file whole."""
        figures = {"evaluated": self.evaluated, "error_bound": self.error_bound, "sweeps": self.sweeps}
        netcdf.write(path, netcdf.Contents(figures, {}) | ball_file.pack(self.radii) | self._contents())

    @abstractmethod
    def _contents(self) -> netcdf.Contents: ...

    def fingerprint(self) -> str:
        """Of the model and its data, to seven digits, so that another machine's rounding does not matter."""
        digest = hashlib.sha256()
        for name, array in self._contents().arrays.items():
            if name.startswith(("model_", "law_")):
                digest.update(array.astype("<f4").tobytes())
        return digest.hexdigest()[:16]

    @abstractmethod
    def state_axes(self) -> dict[str, Array]:
        """Each state variable's nodes, as the user's values."""

    def usual_state(self) -> dict[str, Any]:
        """Where a picture holds the state variables that it does not draw."""
        return {name: plain(nodes[len(nodes) // 2]) for name, nodes in self.state_axes().items()}

    @abstractmethod
    def node_values(self, t: int) -> Floats:
        """The value at every node."""

    @abstractmethod
    def initial_weights(self) -> Floats:
        """The weights that turn the nodes' values into the objective."""

    @abstractmethod
    def played(self, workers: Workers) -> Iterator[Played]:
        """Every stage, from the first."""

    def require_nodes(self, what: str) -> None:
        """Refuse a call that needs `node_values`, if there are none."""
        return

    def same_data(self) -> dict[str, Any]:
        """The options with which `solve` meets the same data, discretised alike."""
        return {}

    def _dataset(self, variables: dict[str, tuple[Any, Any]], coords: dict[str, Any]) -> "xarray.Dataset":
        """Each variable has `t` as its first axis, which is dropped if the model has no stages."""
        import xarray

        dataset = xarray.Dataset(
            {name: (("t", *dims), writable(np.asarray(array))) for name, (dims, array) in variables.items()},
            {name: writable(labels) for name, labels in coords.items()}
            | {"t": np.arange(self.criterion.stages)},
            {"objective": self.objective, "error_bound": self.error_bound, "ball": repr(self.ball)},
        )
        return dataset if self.criterion.timed else dataset.isel(t=0, drop=True)

    @abstractmethod
    def _size(self) -> str: ...

    def _slow_functions(self) -> str:
        return ""

    def _accuracy(self) -> str:
        try:
            error = self.approximation_error
        except ModelError as obstacle:
            return f"unknown: {obstacle}"
        if error == 0:
            return f"{'about' if self.grid else 'at most'} {self.error_bound:.1e}"
        if error == np.inf:
            return "unknown: feasible= leaves a set too thin for nodes. Solve without grid= for the remedy"
        share = f" ({100 * error / abs(self.objective):.2g}%)" if self.objective else ""
        return f"about {error + self.error_bound:.2g}{share}"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __repr__(self) -> str:
        ball = (
            "none"
            if self.ball is None
            else f"{self.ball}, optimistic"
            if self.optimistic
            else repr(self.ball)
        )
        if self.ball is not None and (callable(self.ball.radius) or self.ball.radius is None):
            low, high = np.min(self.radius), np.max(self.radius)
            ball += f", radius {low:.4g}" + (f" to {high:.4g}" if high > low else "")
        lines = {
            "error": self._accuracy(),
            "objective": f"{self.objective:.8g} ({self.criterion})",
            "ball": ball,
            "size": self._size(),
            "speed": self._slow_functions(),
            "guarantee": self.radii.guarantee and self.radii.guarantee.summary,
        }
        return "Solution\n" + "\n".join(f"  {name:<12} {text}" for name, text in lines.items() if text)
