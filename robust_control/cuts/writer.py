"""Sums of columns and extremes as the rows of a linear program.

A max that is only ever wanted small becomes a column that is at least each of its pieces, and likewise a min
that is wanted large. Any other use of one is not convex.
"""

import math
from typing import NamedTuple

import numpy as np

from robust_control.arrays import Floats
from robust_control.cuts.formula import Formula, Sum, add_into
from robust_control.cuts.refusals import AS_RECOURSE, WRONG_WAY, refusal
from robust_control.cuts.sheet import ONE, Sense, Sheet
from robust_control.functions.calls import Calls
from robust_control.functions.program import Program, write_program
from robust_control.functions.tracing import Trace

_NO_END = 1e20  # as in HiGHS


class Features(NamedTuple):
    """The numbers that the disturbance decides, and the sums of them that must not be negative."""

    program: Program | None
    signs: Floats  # (checks, features)
    complaints: tuple[str, ...]  # of each check

    def at(self, points: Floats) -> Floats:
        """`(n, features)`, with NaN where the formulas do not hold."""
        found = np.ones((self.signs.shape[1] + 1, len(points)))
        if self.program is not None:
            self.program.on_arrays(Calls.of_states(points), found[1:])
        return np.where(np.isfinite(found).all(axis=0), found[:-1], np.nan).T

    def first_fault(self, features: Floats) -> tuple[int, str] | None:
        """A row of features at which the model is not convex, and why."""
        wrong = features @ self.signs.T < -1e-12 * (np.abs(features) @ np.abs(self.signs).T)
        rows, checks = np.nonzero(wrong)
        return (int(rows[0]), self.complaints[checks[0]]) if len(rows) else None


class Writer:
    def __init__(self, formula: Formula, low: list[float], high: list[float], inputs: int) -> None:
        """`low` and `high` are the ends of the inputs and the decisions."""
        self._formula, self._inputs = formula, inputs
        self._low, self._high = [1.0, *low], [1.0, *high]
        self._decisions = np.arange(inputs + 1, len(self._low))
        self._columns = {formula.column(k): k for k in range(len(self._low))}
        self._features = {formula.one: ONE}
        self._entries: list[tuple[int, int, int, float]] = []
        self._senses, self._roles = [Sense.FREE], [""]
        self._states: list[int] = []
        self._cost: Sum = {}
        self._users: dict[int, str] = {}  # for an extreme, the last cost that uses it the wrong way
        self._checks: list[tuple[dict[int, float], str]] = []

    def pay(self, amount: Sum, role: str) -> None:
        for (place, feature), value in amount.items():
            add_into(self._cost, (place, feature), value)
            if (extreme := self._formula.extreme(place)) and (
                place not in self._users or extreme.sign * value < 0
            ):
                self._users[place] = role

    def require(self, row: Sum, sense: Sense, role: str) -> None:
        formula = self._formula
        extremes = [key for key in row if formula.extreme(key[0])]
        if sense is Sense.EQUAL and extremes:
            raise refusal(f"{role} has {self._name(extremes[0][0])} in an equality", AS_RECOURSE)
        if len(extremes) == 1 and extremes[0][1] == formula.one:
            # A limit on one max is a limit on each of its pieces, and needs no column.
            extreme, weight = formula.extreme(extremes[0][0]), row[extremes[0]]
            if extreme and extreme.sign * weight > 0:
                for factor, place in formula.pieces(extremes[0][0]):
                    piece = formula.linear([(weight * factor, place)], role)
                    for key in sorted(row.keys() - extremes):
                        add_into(piece, key, row[key])
                    self.require(piece, sense, role)
                return
        if not self._as_end(row, sense):
            self._write(self._new_row(sense, role), row, role)

    def move_to(self, state: Sum, low: float, high: float, name: str, role: str) -> None:
        """The next value of one state variable."""
        formula, rule = self._formula, f"the ends of {name!r}"
        for place, _ in state:
            if formula.extreme(place):
                raise refusal(f"{role} uses {self._name(place)}, and dynamics must be linear", AS_RECOURSE)
        self._states.append(column := self._new_column(low, high))
        self._columns[formula.column(column)] = column
        self._write(
            self._new_row(Sense.EQUAL, rule), state | {(formula.column(column), formula.one): -1.0}, role
        )
        if all(self._columns[place] <= self._inputs for place, _ in state):
            for sign, end in ((1, high), (-1, low)):
                row = {key: sign * value for key, value in state.items()}
                add_into(row, (formula.one, formula.one), -sign * end)
                self._write(self._new_row(Sense.UPSTREAM, rule), row, role)

    def _name(self, place: int) -> str:
        extreme = self._formula.extreme(place)
        assert extreme is not None
        return extreme.name

    def _new_row(self, sense: Sense, role: str) -> int:
        self._senses.append(sense)
        self._roles.append(role)
        return len(self._senses) - 1

    def _new_column(self, low: float, high: float) -> int:
        self._low.append(low)
        self._high.append(high)
        return len(self._low) - 1

    def _as_end(self, row: Sum, sense: Sense) -> bool:
        """Whether the row only limits one chosen column by a number, and now does so as its end."""
        one = self._formula.one
        keys = [key for key in row if key != (one, one)]
        if sense is not Sense.AT_MOST or len(keys) != 1 or keys[0][1] != one:
            return False
        if (column := self._columns.get(keys[0][0], ONE)) <= self._inputs or self._formula.extreme(
            keys[0][0]
        ):
            return False
        end, low, high = -row.get((one, one), 0.0) / row[keys[0]] + 0.0, self._low[column], self._high[column]
        low, high = (low, min(high, end)) if row[keys[0]] > 0 else (max(low, end), high)
        if low <= high:
            self._low[column], self._high[column] = low, high
        return low <= high

    def _write(self, number: int, row: Sum, role: str) -> None:
        uses: dict[int, dict[int, float]] = {}
        for (place, feature), value in row.items():
            if not np.isfinite(value):
                raise refusal(
                    f"{role or 'a cost'} has a number that is not finite",
                    "Give every decision finite ends, and rule decisions out with feasible=.",
                )
            index = self._features.setdefault(feature, len(self._features))
            if extreme := self._formula.extreme(place):
                uses.setdefault(place, {})[index] = extreme.sign * value
                if place not in self._columns:
                    self._define(place, role or self._users[place])
            self._entries.append((number, self._columns[place], index, value))
        for place, signs in uses.items():
            complaint = f"{role or self._users[place]} uses {self._name(place)} the wrong way round"
            self._checks.append((signs, complaint))

    def _define(self, place: int, role: str) -> None:
        formula, extreme = self._formula, self._formula.extreme(place)
        assert extreme is not None
        column = self._columns[place] = self._new_column(-np.inf, np.inf)
        self._columns[own := formula.column(column)] = column
        for factor, piece in formula.pieces(place):
            row = formula.linear([(extreme.sign * factor, piece), (-extreme.sign, own)], role)
            self.require(row, Sense.AT_MOST, role)

    def finish(self) -> tuple[Sheet, Features]:
        """Without a next state, all is passed on."""
        self._write(0, self._cost, "")
        signs = np.zeros((len(self._checks), len(self._features)))
        for row, (own, complaint) in zip(signs, self._checks, strict=True):
            row[list(own)] = list(own.values())
            if set(own) == {ONE} and own[ONE] < 0:
                raise refusal(complaint, WRONG_WAY)
        formula, program = self._formula, None
        if len(self._features) > 1 or formula.doubt != formula.graph.false:
            results = [*list(self._features)[1:], formula.one]  # the last shows the doubt
            program = write_program(Trace(formula.graph, results, [], formula.doubt, False), math.inf)
        table = np.array(self._entries).reshape(-1, 4)
        rows, columns, features = table[:, :3].T.astype(np.int64)
        states = np.array(self._states, dtype=np.int64)
        low, high = (
            np.where(np.abs(x) < _NO_END, x, np.copysign(np.inf, x)) for x in (self._low, self._high)
        )
        sheet = Sheet(
            rows,
            columns,
            features,
            table[:, 3],
            np.array(self._senses),
            tuple(self._roles),
            low,
            high,
            np.append(1.0, np.full(len(self._low) - 1, np.nan)),
            self._inputs,
            self._decisions,
            states,
            states if len(states) else np.arange(1, self._inputs + len(self._decisions) + 1),
        )
        return sheet, Features(program, signs, tuple(complaint for _, complaint in self._checks))
