"""The one door through which a user's function is called: compiled, on arrays, or point by point.

Plain calls define what the function means. A faster way is used only while it agrees with them.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from robust_control.arrays import Array, Floats, cuts, offsets
from robust_control.errors import ModelError
from robust_control.functions.calls import PROBES, Calls, expand
from robust_control.functions.compiling import Argument, compile_loop, is_array_style
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.problem import Function, Problem
from robust_control.models.spaces import Space, describe

WORTH_SPEEDING = 50_000  # calls
_WITNESSES = 8
_ARRAY_BLOCK = 2**15
_ADVICE = (
    (IndexError, "Make the array cover every index, or shorten the horizon."),
    (KeyError, "Give it that key. A pandas object is indexed by label: for positions, use .to_numpy()."),
    (Exception, "It must work at every such point."),
)
_EFFORTS = {"compiled": 1.0, "array": 4.0, "plain": 700.0}  # nanoseconds for a call


class UserFunction:
    """One function of a problem. It returns one number, or one member of each of `results`."""

    def __init__(
        self,
        problem: Problem,
        role: str,
        function: Function,
        variables: list[str],
        results: dict[str, Space] | None = None,
    ) -> None:
        self.role, self._problem, self._function, self._results = role, problem, function, results
        self.count = len(results) if results else 1
        # For each result, its space if that holds labels, and None if it is a number.
        self._labels: list[Any] = (
            [s if s.kind is object else None for s in results.values()] if results else [None]
        )
        self._spaces = {
            "state": problem.states,
            "action": problem.actions,
            "disturbance": problem.disturbances,
        }
        known = {
            name: Argument(name, source, place, space.kind)
            for source, spaces in self._spaces.items()
            for place, (name, space) in enumerate(spaces.items())
        }
        known |= {name: Argument(name, "parameter") for name in problem.parameters} | {
            "t": Argument("t", "t")
        }
        self._arguments = tuple(known[name] for name in problem.arguments(function, variables, role))
        self._parameters = {
            a.name: problem.parameters[a.name] for a in self._arguments if a.source == "parameter"
        }
        taken = [argument for argument in self._arguments if argument.source in self._spaces]
        self._variables = {a.name: self._spaces[a.source][a.name] for a in taken}
        self._places = np.array(
            [(list(self._spaces).index(a.source), a.place) for a in taken], np.int64
        ).reshape(-1, 2)
        self.sources = {argument.source for argument in self._arguments}
        self._shown = [source for source, spaces in self._spaces.items() if set(spaces) <= set(variables)]
        self._numpy_scalars = is_array_style(function)
        self._witness: tuple[Calls, Floats] | None = None
        self._keys: Sequence[Any] | None = None  # of each result, in what the function returns
        self.way = "plain"
        self._run: Callable[[Calls, Floats], None] = self._plainly
        self._untried = ["compiled", "array"]

    @property
    def effort(self) -> float:
        return _EFFORTS[self.way]

    @property
    def resisted(self) -> bool:
        """Whether the faster ways were worth trying, and failed."""
        return self.way == "plain" and not self._untried

    def prepare(self, calls: Calls, work: float, recheck: bool = True) -> None:
        """Choose the fastest way that agrees with plain calls on a sample of `calls`."""
        if not recheck and self._witness is not None and self.way != "compiled":
            self._require_unchanged(*self._witness)
        settled = not self._untried or work < WORTH_SPEEDING if self.way == "plain" else not recheck
        if not len(calls.rows) or (settled and self._witness is not None):
            return
        probe = calls.probe(thorough=self.way == "plain" and not settled)
        expected = self.answers(probe)
        if self._witness is None:
            step = -(-len(probe.rows) // _WITNESSES)
            self._witness = probe.entries(np.arange(0, len(probe.rows), step)).detached(), expected[:, ::step]
            self._require_unchanged(*self._witness)
        if settled:
            return
        if self.way != "plain" and self._agrees(self._run, probe, expected):
            return
        self.way, self._run = "plain", self._plainly
        while self._untried and self.way == "plain":
            way = self._untried.pop(0)
            run = self._compiled() if way == "compiled" else self._on_arrays
            if run is not None and self._agrees(run, probe, expected):
                self.way, self._run = way, run

    def _require_unchanged(self, calls: Calls, expected: Floats) -> None:
        """A snapshot cannot reach everything, so a function that has drifted must at least be noticed."""
        if not _close(self.answers(calls), expected):
            raise ModelError(
                f"{self.role} now gives different results for the same arguments. Make it deterministic: "
                "declare what is random as a disturbance, and pass what changes through parameters=."
            )

    def __call__(self, calls: Calls, out: Floats) -> None:
        """Fill `out[result, call]`."""
        if (run := self._run) != self._plainly:
            try:
                return run(calls, out)
            except Exception:  # plain calls will find the place, or succeed
                pass
        self._plainly(calls, out)
        self.way, self._run = "plain", self._plainly

    def evaluate(self, calls: Calls, work: float = 0, recheck: bool = True) -> Floats:
        """The results `(count, calls)`, which must be finite."""
        self.prepare(calls, max(work, len(calls.rows)), recheck)
        out = self._answers(self, calls)
        if not np.isfinite(out).all():
            self.reject(calls, out, ~np.isfinite(out).all(axis=0))
        return out

    def answers(self, calls: Calls) -> Floats:
        """The results `(count, calls)` of plain calls, finite or not."""
        return self._answers(self._plainly, calls) if len(calls.rows) else np.empty((self.count, 0))

    def reject(self, calls: Calls, out: Floats, faulty: Any) -> NoReturn:
        """Raise for the first faulty result."""
        place = int(faulty.argmax())
        call = calls.entries(np.array([place]))
        self.answers(call)  # raises the function's own error, if it has one
        result = out[0, place] if self.count == 1 else tuple(out[:, place].tolist())
        raise ModelError(
            f"{self.role} is {result} at {self.place(call)}. It must be finite: look for a division by zero "
            "or a gap in an array, and use feasible= to rule actions out."
        )

    def place(self, call: Calls, index: int = 0) -> str:
        """One call's arguments as text."""
        row = call.rows[index]
        parts = [describe(self._problem.states, call.states[row // call.slots])]
        if "action" in self._shown:
            parts.append(describe(self._problem.actions, call.actions[row]))
        if "disturbance" in self._shown:
            parts.append(describe(self._problem.disturbances, call.points[:, call.start[index]]))
        return ", ".join(parts + [f"t={call.t}"] * ("t" in self.sources))

    def _answers(self, run: Callable[[Calls, Floats], None], calls: Calls) -> Floats:
        out = np.empty((self.count, int(calls.size.sum())))
        run(calls, out)
        return out

    def _agrees(self, run: Callable[[Calls, Floats], None], probe: Calls, expected: Floats) -> bool:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return _close(self._answers(run, probe), expected)
        except Exception:
            return False

    def _compiled(self) -> Callable[[Calls, Floats], None] | None:
        if any(self._labels):
            return None
        picks = ("",) if self._keys is None else tuple(f"[{key!r}]" for key in self._keys)
        try:
            loop = compile_loop(self._function, self._arguments, self._parameters, picks)
        except Exception:
            return None
        return lambda calls, out: loop(*calls, out)

    def _blocks(self, calls: Calls, out: Floats) -> Iterator[tuple[Calls, dict[str, Array], Floats]]:
        """Cache-sized parts of the calls, each with its variables as arrays and its part of the output."""
        bounds = offsets(calls.size)
        for low, high in cuts(calls.size, _ARRAY_BLOCK):
            part, target = calls.part(low, high), out[:, bounds[low] : bounds[high]]
            codes = np.empty((len(self._variables), target.shape[1]))
            expand(*part[:-1], self._places, codes)
            yield (
                part,
                {
                    name: space.decode(row)
                    for (name, space), row in zip(self._variables.items(), codes, strict=True)
                },
                target,
            )

    def _constants(self, calls: Calls) -> dict[str, Any]:
        return self._parameters | ({"t": calls.t} if "t" in self.sources else {})

    def _on_arrays(self, calls: Calls, out: Floats) -> None:
        constants = self._constants(calls)
        with np.errstate(all="ignore"):
            for _, columns, target in self._blocks(calls, out):
                returned = self._function(**columns, **constants)
                for row, result, labels in zip(target, self._parts(returned), self._labels, strict=True):
                    row[:] = labels.to_codes(result, self.role) if labels else result
        # A reduction such as np.max([a, b]) mixes the entries of a block without any error.
        if out.shape[1] > PROBES:
            places = np.array([3, 10, 15]) * out.shape[1] // 17
            if not _close(out[:, places], self.answers(calls.entries(places))):
                raise ArithmeticError

    def _parts(self, returned: Any) -> list[Any]:
        return [returned] if self._keys is None else [returned[key] for key in self._keys]

    def _plainly(self, calls: Calls, out: Floats) -> None:
        for part, columns, target in self._blocks(calls, out):
            function, constants, names = self._function, self._constants(calls), list(columns)
            lists = [list(c) if self._numpy_scalars else c.tolist() for c in columns.values()]
            results: list[Any] = []
            try:
                with np.errstate(all="ignore"):
                    for values in zip(*lists, strict=True) if lists else repeat((), target.shape[1]):
                        results.append(function(**dict(zip(names, values, strict=False)), **constants))
            except Exception as error:
                if isinstance(error, AttributeError | TypeError) and not self._numpy_scalars:
                    self._numpy_scalars = True  # array-style code may call methods such as .clip
                    return self._plainly(calls, out)
                where = self.place(part.entries(np.array([len(results)])))
                advice = next((text for kind, text in _ADVICE if isinstance(error, kind)), "")
                raise ModelError(
                    f"{self.role} raised {type(error).__name__} ({error}) at {where}. {advice}"
                ) from error
            target[:] = self._codes(results, part).T

    def _codes(self, results: list[Any], calls: Calls) -> Floats:
        """Plain results as `(calls, count)`."""
        try:
            array = np.array(results if self._fields(results[0]) is None else [])
        except ValueError:
            array = np.empty(0, dtype=object)
        if array.dtype.kind in "biuf" and array.size == len(results) * self.count and not any(self._labels):
            self._keys = range(self.count) if array.ndim > 1 else None
            return array.reshape(len(results), self.count).astype(np.float64)
        return np.array([self._code(result, calls, index) for index, result in enumerate(results)])

    def _fields(self, result: Any) -> list[Any] | None:
        """The names of a dict's, Series's or named tuple's parts, if they are those of the results."""
        fields = list(result.keys() if hasattr(result, "keys") else getattr(result, "_fields", ()))
        return fields if self._results and set(fields) == set(self._results) else None

    def _code(self, result: Any, calls: Calls, index: int) -> list[float]:
        if (fields := self._fields(result)) is not None:
            self._keys = [
                fields.index(name) if isinstance(result, tuple) else name for name in self._results or ()
            ]
        else:
            self._keys = range(len(result)) if isinstance(result, tuple | list) or np.ndim(result) else None
        values = list(map(plain, self._parts(result)))
        codes = [
            float(labels.values.index(value) if labels else value)
            for value, labels in zip(values, self._labels, strict=False)
            if (value in labels.values if labels else is_number(value))
        ]
        if not len(codes) == len(values) == self.count:
            wanted = (
                "one number" if not self._results else f"one value for each of {self._results}, in that order"
            )
            where = self.place(calls.entries(np.array([index])))
            raise ModelError(f"{self.role} returned {result!r:.80} at {where}. It must return {wanted}.")
        return codes


def _close(found: Floats, expected: Floats) -> bool:
    with np.errstate(invalid="ignore"):
        size = np.where(np.isfinite(expected), np.abs(expected), 0)
        near = np.abs(found - expected) <= 1e-11 * size + 1e-13 * size.mean(axis=1, keepdims=True)
    return bool((near | (found == expected) | (np.isnan(found) & np.isnan(expected))).all())


class Functions:
    """All of a problem's functions."""

    def __init__(self, problem: Problem) -> None:
        self.by_role = {
            role: UserFunction(problem, role, *given, dict(problem.states) if role == "dynamics" else None)
            for role, given in problem.functions().items()
        }
        self.dynamics = self.by_role["dynamics"]
        self.payoff = self.by_role["cost" if problem.reward is None else "reward"]
        self.terminal = self.by_role.get("terminal")
        self.feasible = self.by_role.get("feasible")
