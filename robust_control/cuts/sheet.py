"""Part of a stage as linear rows: each is a sum of value · feature · column.

A *feature* is a number that the disturbance alone decides. Feature 0 and column 0 are both the constant 1,
and row 0 is the cost.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from robust_control.arrays import Bools, Floats, Ints, distinct_rows

ONE = COST = 0


class Sense(IntEnum):
    """How a row compares with 0."""

    FREE = 0
    AT_MOST = 1
    BELOW = 2
    EQUAL = 3
    UPSTREAM = 4  # at most; nothing here can change it, so the decisions before must see to it


@dataclass(frozen=True, eq=False)
class Sheet:
    """Columns 1 to `inputs` are given, and the rest are chosen."""

    rows: Ints
    columns: Ints
    features: Ints
    values: Floats
    senses: Ints  # of each row
    roles: tuple[str, ...]  # of each row: the rule that it stands for
    low: Floats  # of each column
    high: Floats
    units: Floats  # of each column: its typical size, or NaN
    inputs: int
    decisions: Ints  # columns
    states: Ints  # the columns of the next state
    outputs: Ints  # the columns on which the future depends

    @property
    def is_given(self) -> Bools:
        """For each entry."""
        return self.columns <= self.inputs

    def keeping(self, entries: Bools) -> "Sheet":
        return replace(
            self,
            rows=self.rows[entries],
            columns=self.columns[entries],
            features=self.features[entries],
            values=self.values[entries],
        )

    def at(self, features: Floats) -> "Sheet":
        """For one disturbance."""
        return replace(self, features=0 * self.features, values=self.values * features[self.features])

    def with_cost_times(self, factor: float) -> "Sheet":
        return replace(self, values=np.where(self.rows == COST, factor * self.values, self.values))

    def then(self, later: "Sheet") -> "Sheet":
        """Both at once, where these outputs are the `later` inputs."""
        own = slice(later.inputs + 1, None)
        columns = np.concatenate([[ONE], self.outputs, len(self.low) + np.arange(len(later.low[own]))])
        rows = np.append(COST, len(self.senses) + np.arange(len(later.senses) - 1))
        return Sheet(
            np.append(self.rows, rows[later.rows]),
            np.append(self.columns, columns[later.columns]),
            np.append(self.features, later.features),
            np.append(self.values, later.values),
            np.append(self.senses, later.senses[1:]),
            self.roles + later.roles[1:],
            np.append(self.low, later.low[own]),
            np.append(self.high, later.high[own]),
            np.append(self.units, later.units[own]),
            self.inputs,
            np.append(self.decisions, columns[later.decisions]),
            np.append(self.states, columns[later.states]),
            columns[later.outputs],
        )

    def passing(self, matrix: Floats) -> "Sheet":
        """With `matrix @ outputs` as the outputs."""
        sums = np.flatnonzero((np.count_nonzero(matrix, axis=1) != 1) | (matrix.sum(axis=1) != 1))
        outputs, added = self.outputs[np.abs(matrix).argmax(axis=1)], np.arange(len(sums))
        outputs[sums] = len(self.low) + added
        rows, places = np.nonzero(matrix[sums])
        return replace(
            self,
            rows=np.concatenate([self.rows, len(self.senses) + rows, len(self.senses) + added]),
            columns=np.concatenate([self.columns, self.outputs[places], outputs[sums]]),
            features=np.append(self.features, np.zeros(len(rows) + len(sums), np.int64)),
            values=np.concatenate([self.values, matrix[sums[rows], places], -np.ones(len(sums))]),
            senses=np.append(self.senses, np.full(len(sums), Sense.EQUAL)),
            roles=self.roles + ("",) * len(sums),
            low=np.append(self.low, np.full(len(sums), -np.inf)),
            high=np.append(self.high, np.full(len(sums), np.inf)),
            units=np.append(self.units, np.full(len(sums), np.nan)),
            outputs=outputs,
        )

    def narrowed(self) -> tuple[Floats, "Sheet"]:
        """The few sums of the inputs that matter, as a matrix, and this sheet with those as its inputs.

        Rows that take `stock + order` need no more than that, and cuts in fewer dimensions are cheaper.
        """
        read = self.is_given & (self.columns != ONE)
        if not read.any():
            return np.eye(self.inputs), self
        uses, places = distinct_rows(np.column_stack([self.rows[read], self.features[read]]))
        sums = np.zeros((len(uses), self.inputs))
        np.add.at(sums, (places, self.columns[read] - 1), self.values[read])
        leading = sums[np.arange(len(sums)), (sums != 0).argmax(axis=1)]
        matrix, places = distinct_rows(sums / leading[:, None] + 0.0)
        if len(matrix) < len(used := np.flatnonzero(sums.any(axis=0))):
            rows, features, columns, values = uses[:, 0], uses[:, 1], places, leading
        else:
            matrix, columns = np.eye(self.inputs)[used], used.searchsorted(self.columns[read] - 1)
            rows, features, values = self.rows[read], self.features[read], self.values[read]
        rest, shift, own = self.keeping(~read), len(matrix) - self.inputs, slice(self.inputs + 1, None)
        units = np.abs(matrix * self.units[1 : self.inputs + 1]).max(axis=1)
        return matrix, Sheet(
            np.append(rest.rows, rows).astype(np.int64),
            np.append(np.where(rest.columns == ONE, ONE, rest.columns + shift), columns + 1),
            np.append(rest.features, features).astype(np.int64),
            np.append(rest.values, values),
            self.senses,
            self.roles,
            np.concatenate([[1.0], np.full(len(matrix), -np.inf), self.low[own]]),
            np.concatenate([[1.0], np.full(len(matrix), np.inf), self.high[own]]),
            np.concatenate([[1.0], units, self.units[own]]),
            len(matrix),
            self.decisions + shift,
            self.states + shift,
            self.outputs + shift,
        )
