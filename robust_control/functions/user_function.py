"""One of a model's functions: what it takes, and calling it in Python, on arrays or on symbols."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.errors import ModelError
from robust_control.functions.arithmetic import Label, points_at_once, wrap
from robust_control.functions.calls import Calls
from robust_control.functions.results import Results
from robust_control.functions.substitutes import Substitution
from robust_control.functions.symbols import Kind, Run, Symbol
from robust_control.functions.tracing import Trace, trace
from robust_control.models.problem import Function
from robust_control.models.spaces import Finite, Space, Spaces, describe

_KINDS = {float: Kind.FLOAT, int: Kind.INT, bool: Kind.BOOL, object: Kind.INT}
_ADVICE = (
    (IndexError, "Make the array cover every index, or shorten the horizon."),
    (KeyError, "Give it that key. A pandas object is indexed by label: for positions, use .to_numpy()."),
    (Exception, "It must work at every such point."),
)


class UserFunction:
    """`sources` are the spaces of the state, the action and the disturbance, as far as it may take them.

    Code that tests identity, as in `sold is True` or `type(x)`, would see through the numbers of
    `arithmetic`. It gets Python's own, and runs point by point.
    """

    def __init__(
        self,
        role: str,
        function: Function,
        names: tuple[str, ...],
        sources: tuple[Spaces, ...],
        parameters: Mapping[str, Any],
        results: Results,
    ) -> None:
        self.role, self.results, self._sources, self.timed = role, results, sources, "t" in names
        known = {
            name: (space, (source, column))
            for source, spaces in enumerate(sources)
            for column, (name, space) in enumerate(spaces.items())
        }
        self._variables: dict[str, Space] = {name: known[name][0] for name in names if name in known}
        self.places = [known[name][1] for name in self._variables]
        self._bare = function, {name: parameters[name] for name in names if name in parameters}
        substitution = Substitution()
        self._ruled = (
            substitution.of(function),
            {name: wrap(substitution.of(value)) for name, value in self._bare[1].items()},
        )
        self._operations = substitution.operations
        if {"identity", "invert"} <= self._operations:
            raise ModelError(
                f"{role} uses both ~ and a test of identity (`is True`, `is False` or `type`), which need "
                "different kinds of boolean. Write np.logical_not(x) for ~x, or drop the test of identity."
            )

    def takes(self, source: int) -> bool:
        return any(place[0] == source for place in self.places)

    def _call(self, form: tuple[Function, dict[str, Any]], values: Any, t: int) -> Any:
        arguments = dict(zip(self._variables, values, strict=True))
        if self.timed:
            arguments["t"] = t if form is self._bare else wrap(t)
        return form[0](**arguments, **form[1])

    def trace(self, t: int) -> Trace | None:
        def call(run: Run) -> list[Any]:
            symbols = [
                _symbol(run, *each) for each in zip(self._variables.values(), self.places, strict=True)
            ]
            return self.results.of_one_call(self._call(self._ruled, symbols, t))

        if "identity" in self._operations:
            return None
        with np.errstate(all="ignore"):
            return trace(call, self.results.count)

    @property
    def may_take_arrays(self) -> bool:
        """On arrays, a division by zero would pass the function's own handler by."""
        return not self._operations & {"identity", "catch"}

    def _columns(self, codes: Floats) -> list[Array]:
        return [space.decode(row) for space, row in zip(self._variables.values(), codes, strict=True)]

    def on_arrays(self, t: int, calls: Calls, out: Floats) -> None:
        """Raises whatever the function does."""
        with np.errstate(all="ignore"):
            for _, codes, target in calls.blocks(self.places, out):
                token = points_at_once.set(target.shape[1] if target.shape[1] > 1 else -1)
                try:
                    self.results.fill(self._call(self._ruled, map(wrap, self._columns(codes)), t), target)
                finally:
                    points_at_once.reset(token)

    def point_by_point(self, t: int, calls: Calls, out: Floats) -> None:
        """These calls define what the function means."""
        with np.errstate(all="ignore"):
            for part, codes, target in calls.blocks(self.places, out):
                lists = [column.tolist() for column in self._columns(codes)]
                points = zip(*lists, strict=True) if lists else repeat((), target.shape[1])
                target.T[:] = [self._one_point(values, t, part, k) for k, values in enumerate(points)]

    def _one_point(self, values: tuple[Any, ...], t: int, calls: Calls, place: int) -> list[float]:
        try:
            if "identity" in self._operations:
                result = self._call(self._bare, values, t)
            else:
                result = self._call(self._ruled, [Label(x) if type(x) is str else wrap(x) for x in values], t)
        except Exception as error:
            if (codes := self._second_chance(values, t, calls.entries(np.array([place])))) is not None:
                return codes
            where = self.place(calls, t, place)
            advice = next(text for kind, text in _ADVICE if isinstance(error, kind))
            raise ModelError(
                f"{self.role} raised {type(error).__name__} ({error}) at {where}. {advice}"
            ) from error
        try:
            return list(map(float, self.results.of_one_call(result)))
        except (ValueError, OverflowError):
            raise ModelError(
                f"{self.role} returned {result!r:.80} at {self.place(calls, t, place)}. It must return "
                f"{self.results.wanted}."
            ) from None

    def _second_chance(self, values: tuple[Any, ...], t: int, call: Calls) -> list[float] | None:
        """Array-style code may divide by zero where np.where looks away, and a library may insist on floats.

        The array has two entries, so that code which branches on the outcome fails again.
        """
        out = np.full((self.results.count, 2), np.nan)
        with suppress(Exception):
            self.on_arrays(t, call.entries(np.zeros(2, dtype=np.int64)), out)
        if np.isfinite(out).all():
            return out[:, 0].tolist()
        if "invert" not in self._operations:
            with suppress(Exception):
                return list(map(float, self.results.of_one_call(self._call(self._bare, values, t))))
        return None

    def answers(self, t: int, calls: Calls) -> Floats:
        """The results `(count, calls)` point by point, finite or not."""
        out = np.empty((self.results.count, int(calls.size.sum())))
        self.point_by_point(t, calls, out)
        return out

    def place(self, calls: Calls, t: int, place: int = 0) -> str:
        """The arguments of one of the calls, as text."""
        call = calls.entries(np.array([place]))
        readers = (
            lambda: call.states[call.rows[0] // call.slots],
            lambda: call.actions[call.rows[0]],
            lambda: call.points[:, call.start[0]],
        )
        parts = [
            describe(spaces, read()) for spaces, read in zip(self._sources, readers, strict=False) if spaces
        ]
        return ", ".join([*parts, f"t={t}"] if self.timed else parts)

    def reject(self, t: int, calls: Calls, place: int) -> NoReturn:
        """Raise for a call whose result is not finite."""
        results = self.answers(t, calls.entries(np.array([place])))[:, 0].tolist()
        raise ModelError(
            f"{self.role} is {tuple(results) if len(results) > 1 else results[0]} at "
            f"{self.place(calls, t, place)}. It must be finite: look for a division by zero or a gap in an "
            "array, and use feasible= to rule actions out."
        )


def _symbol(run: Run, space: Space, place: tuple[int, int]) -> Any:
    low, high = space.ends
    ends = -np.inf if callable(low) else low, np.inf if callable(high) else high
    code = Symbol(run, run.graph.add("variable", *place), max(_KINDS[space.kind], Kind.INT), ends)
    if isinstance(space, Finite) and space.kind is object:
        *others, last = space.values
        label = next((label for k, label in enumerate(others) if code == k), last)
        return Label(label) if isinstance(label, str) else wrap(label)
    if isinstance(space, Finite):
        code.members = space.values
    return code.truth if space.kind is bool else code
