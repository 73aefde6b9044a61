"""The sets that states, actions and disturbances range over.

Inside the library every value is a float *code*: a number stands for itself, a label for its place.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from robust_control.arrays import EPSILON, Array, Floats
from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import (
    as_array,
    finite_floats,
    is_number,
    label_array,
    locate,
    plain,
    whole_number,
)

Bound = float | Sequence[float] | Array | Callable[..., Any]


class Space(ABC):
    """The values that one variable can take."""

    continuous: ClassVar[bool] = False

    @property
    @abstractmethod
    def kind(self) -> type:
        """The type in which functions receive the variable: float, int, bool, or object for labels."""

    @property
    @abstractmethod
    def ends(self) -> tuple[Any, Any]:
        """The least and the largest code. For an action, either may be a function."""

    @property
    def count(self) -> float:
        """The number of members."""
        return np.inf

    @property
    def varies(self) -> bool:
        return any(map(callable, self.ends))

    @property
    def rounding(self) -> float:
        """How far a computed value may miss the space and still count as a member."""
        low, high = self.ends
        return 1e-9 * (high - low if self.continuous else 1) + 8 * EPSILON * max(abs(low), abs(high))

    def components(self) -> list["Space"]:
        """The spaces of a vector's entries. A single value has none."""
        return []

    def members(self) -> Floats:
        """Every code of a discrete space, in increasing order."""
        raise ModelError(f"{self} has no list of members. Use Integers or Finite for a discrete variable.")

    @abstractmethod
    def nearest(self, codes: Floats) -> Floats:
        """The closest member to each code."""

    def decode(self, codes: Floats) -> Array:
        """Codes as the values that the user knows."""
        return codes.astype(self.kind, copy=False)

    def to_codes(self, values: Any, what: str) -> Floats:
        """Values as codes, whether or not they are members."""
        return finite_floats(values, what)

    def encode(self, values: Any, what: str, remedy: str = "") -> Floats:
        """Values as codes. One that is not a member, beyond rounding, is an error."""
        array = as_array(values, what)
        codes = self.to_codes(array, what)
        members = self.nearest(codes)
        slack: Any = self.rounding
        if array.dtype.kind == "f" and array.dtype.itemsize < 8:
            slack = slack + np.finfo(array.dtype).eps * np.abs(codes)
        if (outside := np.abs(members - codes) > slack).any():
            raise ModelError(f"{what} lies outside {self}: {locate(outside, array)}. {remedy}".strip())
        return members


@dataclass(frozen=True, repr=False)
class _Range(Space):
    low: Bound
    high: Bound
    size: int | None = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        sizes = set() if self.size is None else {whole_number(self.size, f"{kind}'s size", least=1)}
        for side in ("low", "high"):
            if not callable(end := getattr(self, side)):
                checked = tuple(self._checked(x, f"{kind}'s {side}") for x in _listed(end))
                sizes |= {len(checked)} if _is_vector(end) else set()
                object.__setattr__(self, side, checked if _is_vector(end) else checked[0])
        if len(sizes) > 1 or 0 in sizes:
            raise ModelError(f"{kind}'s ends and size have lengths {sorted(sizes)}. Give one length, from 1.")
        object.__setattr__(self, "size", max(sizes, default=None))
        if not self.varies and np.any(np.greater(*self.ends)):
            raise ModelError(f"{self} is empty. Give the low end first.")

    def components(self) -> list[Space]:
        return [
            type(self)(*(end[k] if isinstance(end, tuple) else end for end in self.ends))
            for k in range(self.size or 0)
        ]

    @abstractmethod
    def _checked(self, end: Any, what: str) -> float: ...

    @property
    def ends(self) -> tuple[Any, Any]:
        return self.low, self.high

    def __repr__(self) -> str:
        def shown(end: Any) -> str:
            if isinstance(end, tuple):
                return f"[{', '.join(map(shown, end))}]"
            return "<function>" if callable(end) else f"{end:.15g}"

        size = "" if self.size is None else f", size={self.size}"
        return f"{type(self).__name__}({shown(self.low)}, {shown(self.high)}{size})"


def _is_vector(end: Any) -> bool:
    return isinstance(end, list | tuple | range) or getattr(end, "ndim", 0) > 0


def _listed(end: Any) -> list[Any]:
    return list(map(plain, end if _is_vector(end) else [end]))


class Interval(_Range):
    """The real numbers from `low` to `high`, both included.

    For a decision, either end may be a function of what is known by then. With `size`, or an array for an
    end, the variable is a vector.
    """

    continuous = True

    @property
    def kind(self) -> type:
        return float

    def _checked(self, end: Any, what: str) -> float:
        if not (is_number(end) and np.isfinite(float(end))):
            raise ModelError(
                f"{what} must be a finite number, not {end!r}. For an unbounded variable, choose ends so "
                "wide that doubling them changes nothing."
            )
        return float(end)

    def nearest(self, codes: Floats) -> Floats:
        low, high = self.ends
        return np.minimum(np.maximum(codes, low), high)


class Integers(_Range):
    """The whole numbers from `low` to `high`, both included. Functions receive them as `int`.

    Ends and `size` are as for `Interval`.
    """

    @property
    def kind(self) -> type:
        return int

    @property
    def count(self) -> float:
        low, high = self.ends
        return high - low + 1

    def _checked(self, end: Any, what: str) -> float:
        if abs(number := whole_number(end, what)) > 2**46:
            raise ModelError(f"{what} is {number}, too large to keep exact. Use larger units.")
        return number

    def members(self) -> Floats:
        low, high = self.ends
        return np.arange(low, high + 1, dtype=np.float64)

    def nearest(self, codes: Floats) -> Floats:
        low, high = self.ends
        return np.minimum(np.maximum(np.rint(codes), low), high)


@dataclass(frozen=True, repr=False, init=False)
class Finite(Space):
    """A list of numbers or of labels, such as `Finite([0, 2.5, 10])` or `Finite(["hold", "sell"])`.

    Among equally good actions the first listed is chosen.
    """

    values: tuple[Hashable, ...]

    def __init__(self, values: Iterable[Hashable]) -> None:
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ModelError(f"Finite takes a list of values, such as Finite([0, 1]), not {values!r}.")
        listed = tuple(map(plain, values))
        if not listed or not all(is_number(value) or isinstance(value, str) for value in listed):
            raise ModelError(
                f"Finite takes one or more numbers or strings, not {listed!r:.80}. For a vector, use "
                "Integers or Interval with size=."
            )
        if len(set(listed)) < len(listed):
            raise ModelError(f"Finite lists a value twice in {listed!r:.80}. List each value once.")
        object.__setattr__(self, "values", listed)
        finite_floats(self.codes, "Finite")

    @cached_property
    def kind(self) -> type:
        return {"b": bool, "i": int, "f": float}.get(label_array(self.values).dtype.kind, object)

    @cached_property
    def codes(self) -> Floats:
        """The members' codes in the order listed."""
        listed = range(len(self.values)) if self.kind is object else self.values
        return np.array(listed, dtype=np.float64)

    @property
    def count(self) -> float:
        return len(self.values)

    @property
    def ends(self) -> tuple[Any, Any]:
        return float(self.codes.min()), float(self.codes.max())

    @cached_property
    def rounding(self) -> float:
        gaps = np.diff(self.members())
        return 1e-9 * (gaps.min() if len(gaps) else 0) + 8 * EPSILON * np.abs(self.codes).max()

    def members(self) -> Floats:
        return np.sort(self.codes)

    def nearest(self, codes: Floats) -> Floats:
        members = self.members()
        return members[np.searchsorted((members[1:] + members[:-1]) / 2, codes)]

    def decode(self, codes: Floats) -> Array:
        if self.kind is object:
            return np.asarray(label_array(self.values)[codes.astype(np.int64)], dtype=object)
        return super().decode(codes)

    def to_codes(self, values: Any, what: str) -> Floats:
        if self.kind is not object:
            return super().to_codes(values, what)
        labels = np.asarray(values, dtype=object)
        places = {label: place for place, label in enumerate(self.values)}
        codes = np.array([places.get(label, -1) for label in labels.flat], float).reshape(labels.shape)
        if (unknown := codes < 0).any():
            raise ModelError(
                f"{what} has unknown labels: {locate(unknown, labels)}. "
                + suggest(labels[unknown][0], self.values)
            )
        return codes

    def __repr__(self) -> str:
        shown = ", ".join(map(repr, self.values[:8]))
        return f"Finite([{shown}{', ...' if len(self.values) > 8 else ''}])"


Spaces = Mapping[str, Space]


def decode_columns(spaces: Spaces, codes: Floats) -> dict[str, Array]:
    """Codes with the variables along the last axis, as the user's values by name."""
    return {name: space.decode(codes[..., k]) for k, (name, space) in enumerate(spaces.items())}


def recode(codes: Floats, source: Spaces, target: Spaces, what: str) -> Floats:
    """Points `(n, d)` in one model's codes, as another's. Variables are matched by name."""
    values = decode_columns(source, codes)
    return np.stack([space.to_codes(values[name], what) for name, space in target.items()], axis=1)


def describe(spaces: Spaces, codes: Floats) -> str:
    """One point as text, such as `stock=3, price=1.5`."""
    values = {name: plain(value) for name, value in decode_columns(spaces, codes).items()}
    values = {name: value for name, value in values.items() if name.partition("[")[0]}
    return ", ".join(f"{k}={v:.10g}" if isinstance(v, float) else f"{k}={v!r}" for k, v in values.items())
