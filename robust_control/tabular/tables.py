"""A frame with a transition in each row, and the labels that such frames hold."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.errors import ModelError, suggest
from robust_control.inputs.foreign import as_pandas
from robust_control.inputs.labelled import list_labels
from robust_control.inputs.numbers import as_floats, find_column, is_number, plain, simplified
from robust_control.runtime.memory import require_memory
from robust_control.tabular.labels import Labels

KEY_COLUMNS = {"state": "idstatefrom", "action": "idaction", "next_state": "idstateto"}


class _LabelColumn(NamedTuple):
    places: Ints  # each row's place among `distinct`
    distinct: list[Hashable]
    ranking: list[Hashable]  # the categories of an ordered categorical, and otherwise empty


class Table:
    """A DataFrame without its empty rows, whose columns are found in any letter case and spacing."""

    def __init__(self, frame: Any, what: str) -> None:
        import pandas as pd

        if isinstance(frame, str) or hasattr(frame, "__fspath__"):
            raise ModelError(f"{what} must be a DataFrame. Read the file first: pandas.read_csv({frame!r}).")
        if isinstance(frame, dict):
            frame = {name: as_pandas(column) for name, column in frame.items()}
        self.frame, self.what = pd.DataFrame(as_pandas(frame)).dropna(how="all"), what
        self.states, self.actions, self.successors = (self._labels(*names) for names in KEY_COLUMNS.items())
        if not len(self.frame):
            raise ModelError(f"{what} has no rows. Give at least one transition.")

    def has(self, name: str) -> bool:
        return simplified(name) in map(simplified, self.frame.columns)

    def either(self, first: str, second: str, otherwise: str) -> str:
        if self.has(first) == self.has(second):
            raise ModelError(
                f"{self.what} needs exactly one of the columns {first!r} and {second!r}, but has "
                f"{list(self.frame.columns)}. {otherwise}"
            )
        return first if self.has(first) else second

    def column(self, name: str) -> Any:
        return self.frame[find_column(name, self.frame.columns, self.what)]

    def numbers(self, name: str) -> Floats:
        return as_floats(self.column(name), f"The column {name!r}")

    def _labels(self, name: str, alias: str) -> _LabelColumn:
        column = self.column(alias if self.has(alias) and not self.has(name) else name)
        places, distinct = column.factorize()
        if (places < 0).any():
            raise ModelError(
                f"{self.what} has no {name} in {(places < 0).sum()} rows, the first at index "
                f"{column.index[places.argmin()]!r}. Fill or drop them."
            )
        labels = list(map(plain, distinct))
        # Empty rows turn a column of whole numbers into floats.
        whole = all(isinstance(label, float) and label.is_integer() for label in labels)
        ranking = column.dtype.categories.tolist() if getattr(column.dtype, "ordered", False) else []
        return _LabelColumn(places, list(map(int, labels)) if whole else labels, ranking)

    @property
    def ranked(self) -> bool:
        return any(column.ranking for column in (self.states, self.actions, self.successors))

    def keys(self, labels: Labels) -> Ints:
        state, successor = (self._places(c, labels.states, "state") for c in (self.states, self.successors))
        row = state * len(labels.actions) + self._places(self.actions, labels.actions, "action")
        return row * len(labels.states) + successor

    def _places(self, column: _LabelColumn, labels: Sequence[Hashable], noun: str) -> Ints:
        known = {label: place for place, label in enumerate(labels)}
        for label in column.distinct:
            if label not in known:
                raise ModelError(
                    f"{self.what} has the unknown {noun} {label!r}. {suggest(label, labels[:1000])}"
                )
        return np.array([known[label] for label in column.distinct], dtype=np.int64)[column.places]


def read_labels(tables: list[Table], states: Any, actions: Any) -> Labels:
    """The labels given, and otherwise those that the tables hold."""
    labels = Labels(
        _collect(states, [c for table in tables for c in (table.states, table.successors)], "states"),
        _collect(actions, [table.actions for table in tables], "actions"),
    )
    pairs = len(labels.states) * len(labels.actions)
    require_memory(100 * pairs, f"{pairs:,} state-action pairs", "Reuse action labels between states.")
    return labels


def _collect(given: Any, columns: list[_LabelColumn], noun: str) -> Sequence[Hashable]:
    if not isinstance(given, Iterable | None):
        raise ModelError(f"{noun} must list the labels, such as range(10), not {given!r}.")
    if given is not None:
        return list_labels(given)
    labels = _sorted(list(dict.fromkeys(label for column in columns for label in column.distinct)), noun)
    ranks: dict[Hashable, int] = {}
    # The fullest ranking leads, since one column may lack the categories that it never shows.
    for ranking in sorted((column.ranking for column in columns), key=len, reverse=True):
        for label in ranking:
            ranks.setdefault(label, len(ranks))
    return sorted(labels, key=lambda label: ranks.get(label, len(ranks))) if ranks else labels


def _sorted(labels: list[Any], noun: str) -> list[Hashable]:
    if all(map(is_number, labels)):
        return sorted(labels)
    seen: dict[str, Hashable] = {}
    for label in labels:
        if (twin := seen.setdefault(str(label).strip().casefold(), label)) != label:
            raise ModelError(
                f"The {noun} {twin!r} and {label!r} differ only in case, spacing or type. Spell them alike "
                f"or, if they really differ, list every label in {noun}=."
            )
    return sorted(labels, key=str)
