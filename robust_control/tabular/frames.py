"""Tables of transitions and logs, as the arguments of `TabularMDP`."""

import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from robust_control.arrays import Array, Floats, Ints
from robust_control.errors import ModelError, suggest
from robust_control.inputs.numbers import as_floats, find_column, finite_floats, is_number, plain, simplified
from robust_control.runtime.memory import require_memory
from robust_control.tabular.rows import Entries, Labels

_KEYS = {"state": "idstatefrom", "action": "idaction", "next_state": "idstateto"}


class _Table:
    """A DataFrame without its empty rows, whose columns are found in any letter case and spacing."""

    def __init__(self, frame: Any, what: str) -> None:
        import pandas as pd

        if isinstance(frame, str) or hasattr(frame, "__fspath__"):
            raise ModelError(f"{what} must be a DataFrame. Read the file first: pandas.read_csv({frame!r}).")
        self.frame, self.what = pd.DataFrame(frame).dropna(how="all"), what
        self.states, self.actions, self.successors = (self._labels(*names) for names in _KEYS.items())
        if not len(self.frame):
            raise ModelError(f"{what} has no rows. Give at least one transition.")

    def has(self, name: str) -> bool:
        return simplified(name) in map(simplified, self.frame.columns)

    def either(self, first: str, second: str) -> str:
        if self.has(first) == self.has(second):
            raise ModelError(
                f"{self.what} needs exactly one of the columns {first!r} and {second!r}, but has "
                f"{list(self.frame.columns)}."
            )
        return first if self.has(first) else second

    def column(self, name: str) -> Any:
        return self.frame[find_column(name, self.frame.columns, self.what)]

    def numbers(self, name: str) -> Floats:
        return as_floats(self.column(name), f"The column {name!r}")

    def _labels(self, name: str, alias: str) -> tuple[Ints, list[Hashable]]:
        """The distinct labels in a column, and each row's place among them."""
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
        return places, list(map(int, labels)) if whole else labels

    def keys(self, labels: Labels) -> Ints:
        state, successor = (self._places(c, labels.states, "state") for c in (self.states, self.successors))
        row = state * len(labels.actions) + self._places(self.actions, labels.actions, "action")
        return row * len(labels.states) + successor

    def _places(self, column: tuple[Ints, list[Hashable]], labels: Sequence[Hashable], noun: str) -> Ints:
        known = {label: place for place, label in enumerate(labels)}
        for label in column[1]:
            if label not in known:
                raise ModelError(
                    f"{self.what} has the unknown {noun} {label!r}. {suggest(label, labels[:1000])}"
                )
        return np.array([known[label] for label in column[1]], dtype=np.int64)[column[0]]


def _collect(given: Sequence[Hashable] | None, found: list[Hashable], noun: str) -> Sequence[Hashable]:
    if not isinstance(given, Iterable | None):
        raise ModelError(f"{noun} must list the labels, such as range(10), not {given!r}.")
    if given is not None:
        return list(map(plain, given))
    labels: list[Any] = list(dict.fromkeys(found))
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


def _read_labels(tables: list[_Table], states: Any, actions: Any) -> Labels:
    found_states = [label for table in tables for label in table.states[1] + table.successors[1]]
    found_actions = [label for table in tables for label in table.actions[1]]
    labels = Labels(_collect(states, found_states, "states"), _collect(actions, found_actions, "actions"))
    pairs = len(labels.states) * len(labels.actions)
    require_memory(100 * pairs, f"{pairs:,} state-action pairs", "Reuse action labels between states.")
    return labels


def _ordered(keys: Ints, table: _Table, labels: Labels) -> Ints:
    order = np.argsort(keys, kind="stable")
    if (repeated := np.diff(keys[order]) == 0).any():
        raise ModelError(
            f"{table.what} lists {labels.transition(keys[order][repeated.argmax()])} more than once. Merge "
            "those rows; for a log with one row for each event, use from_observations."
        )
    return order


def _pairs(keys: Ints, labels: Labels) -> Array:
    listed = np.zeros((len(labels.states), len(labels.actions)), dtype=bool)
    listed.flat[keys // len(labels.states)] = True
    return listed


def _mask(keys: Ints) -> Entries:
    return Entries(keys, np.ones(len(keys)))


def _payoff(known: Entries, needed: Ints | None, labels: Labels, noun: str) -> Any:
    """Rewards by pair where that loses nothing, and otherwise by transition. None needs every transition."""
    count = len(labels.states)
    by_pair = np.full((count, len(labels.actions)), np.nan)
    by_pair.flat[known.keys // count] = known.values
    if np.array_equal(by_pair.flat[known.keys // count], known.values):
        return by_pair
    if needed is None:
        rows, listed = np.unique(known.keys // count, return_counts=True)
        if (listed == count).all():
            return known
        needed = rows[listed.argmin()] * count + np.arange(count)
    if (unlisted := ~np.isin(needed, known.keys)).any():
        raise ModelError(
            f"The {noun} depends on the next state, and none is given for "
            f"{labels.transition(needed[unlisted.argmax()])}, which support= allows. Give support= as a "
            f"table with a {noun} column, or use support='nominal'."
        )
    return known


def _with_support_payoffs(known: Entries, allowed: _Table | None, labels: Labels, noun: str) -> Entries:
    if allowed is None or not allowed.has(noun):
        return known
    keys, first = np.unique(np.concatenate([known.keys, allowed.keys(labels)]), return_index=True)
    return Entries(keys, np.concatenate([known.values, allowed.numbers(noun)])[first])


def _read_support(support: Any) -> _Table | None:
    if not (isinstance(support, str | dict | None) or hasattr(support, "columns")):
        raise ModelError("Here support must be 'all', 'nominal' or a table of state, action and next_state.")
    return None if isinstance(support, str | None) else _Table(support, "The support table")


def read_table(frame: Any, support: Any, states: Any, actions: Any, available: Any) -> dict[str, Any]:
    table, allowed = _Table(frame, "The table"), _read_support(support)
    labels = _read_labels([table, allowed] if allowed else [table], states, actions)
    amount, noun = table.either("probability", "count"), table.either("reward", "cost")
    keys = table.keys(labels)
    order = _ordered(keys, table, labels)
    keys, amounts = keys[order], table.numbers(amount)[order]
    listed = np.unique(allowed.keys(labels)) if allowed else keys
    known = _with_support_payoffs(Entries(keys, table.numbers(noun)[order]), allowed, labels, noun)
    everywhere = isinstance(support, str) and support == "all"
    return {
        "transitions" if amount == "probability" else "counts": Entries(
            keys[amounts != 0], amounts[amounts != 0]
        ),
        noun: _payoff(known, None if everywhere else listed, labels, noun),
        "available": (_pairs(keys, labels) | _pairs(listed, labels)) & labels.mask(available),
        "support": support if isinstance(support, str) else _mask(listed),
        "states": labels.states,
        "actions": labels.actions,
    }


def read_log(
    frame: Any, reward: Any, cost: Any, states: Any, actions: Any, support: Any, available: Any
) -> tuple[dict[str, Any], bool]:
    """The arguments, and whether one transition was logged with different rewards."""
    if (reward is None) == (cost is None):
        raise ModelError(
            "Give exactly one of reward= and cost=: a column's name or a function of the labels."
        )
    noun, payoff = ("cost", cost) if reward is None else ("reward", reward)
    table, allowed = _Table(frame, "The log"), _read_support(support)
    labels = _read_labels([table, allowed] if allowed else [table], states, actions)
    keys, places, counts = np.unique(table.keys(labels), return_inverse=True, return_counts=True)
    available = _pairs(keys, labels) if available is None else labels.mask(available)
    support = _mask(np.unique(allowed.keys(labels))) if allowed else support
    listed = support.keys if allowed else keys if support == "nominal" else None
    noisy = False
    if callable(payoff):
        payoff = _tabulate(payoff, noun, labels, np.flatnonzero(available), listed)
    elif isinstance(payoff, str):
        logged = finite_floats(table.column(payoff), repr(payoff))
        known = Entries(keys, _means(places, logged, len(keys)))
        noisy = not np.allclose(known.values[places], logged, rtol=1e-9, atol=0)
        payoff = _payoff(
            _with_support_payoffs(known, allowed, labels, noun),
            keys if listed is None else listed,
            labels,
            noun,
        )
        if listed is None and isinstance(payoff, Entries):
            support = None  # unseen transitions have no reward, so a ball must not reach them
    else:
        raise ModelError(f"{noun} must be a column's name or a function of the labels, not {payoff!r:.60}.")
    counted = Entries(keys, counts.astype(np.float64))
    arguments = {"counts": counted, noun: payoff, "available": available, "support": support}
    return arguments | {"states": labels.states, "actions": labels.actions}, noisy


def _means(groups: Ints, values: Floats, count: int) -> Floats:
    """Each group's mean, exact where its values are equal."""
    anchors = np.empty(count)
    anchors[groups] = values
    return anchors + np.bincount(groups, values - anchors[groups]) / np.bincount(groups)


def _tabulate(function: Callable[..., Any], noun: str, labels: Labels, rows: Ints, keys: Ints | None) -> Any:
    """Call the user's reward on each pair or, if it takes the next state, on each allowed transition."""
    count, actions = len(labels.states), len(labels.actions)
    signature = inspect.signature(function).parameters
    names = [name for name, each in signature.items() if name in _KEYS or each.default is each.empty]
    by_name = set(names) <= set(_KEYS)
    misplaced = any(name != role and name in (*_KEYS, "t") for name, role in zip(names, _KEYS, strict=False))
    if not by_name and (misplaced or len(names) not in (2, 3)):
        raise ModelError(f"{noun} takes {names}. Name its arguments state, action and next_state.")
    by_transition = "next_state" in names if by_name else len(names) == 3
    if not by_transition:
        keys = rows * count
    elif keys is None:
        require_memory(100 * len(rows) * count, f"a {noun} for every transition", "Give support= as a table.")
        keys = (rows[:, None] * count + np.arange(count)).ravel()

    def call(key: int) -> float:
        row, successor = divmod(key, count)
        values = labels.states[row // actions], labels.actions[row % actions], labels.states[successor]
        named = dict(zip(_KEYS, values, strict=True))
        try:
            return float(
                function(**{k: named[k] for k in names}) if by_name else function(*values[: len(names)])
            )
        except Exception as error:
            raise ModelError(f"{noun} raised {error!r} at {labels.transition(key)}. Correct it.") from error

    values = np.array([call(key) for key in keys.tolist()])
    if by_transition:
        return Entries(keys, values)
    by_pair = np.zeros((count, actions))
    by_pair.flat[rows] = values
    return by_pair
