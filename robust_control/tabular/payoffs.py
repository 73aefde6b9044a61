"""The rewards or costs of a table or log, and how far they extend to transitions that it does not list."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.errors import ModelError
from robust_control.runtime.memory import require_memory
from robust_control.tabular.labels import Labels
from robust_control.tabular.rows import Entries
from robust_control.tabular.tables import KEY_COLUMNS


def group_means(groups: Ints, values: Floats, count: int, weights: Floats | None = None) -> Floats:
    """Each group's mean, exact where its values are equal. Weights must be positive."""
    weights = np.ones(len(values)) if weights is None else weights
    anchors = np.zeros(count)
    anchors[groups] = np.where(np.isfinite(values), values, 0.0)
    return anchors + np.bincount(groups, weights * (values - anchors[groups])) / np.bincount(groups, weights)


def by_pair(known: Entries, labels: Labels) -> Floats | None:
    """`(S, A)` rewards, NaN for pairs without any. None if some pair's differ between next states."""
    rows = known.keys // len(labels.states)
    table = np.full((len(labels.states), len(labels.actions)), np.nan)
    table.flat[rows] = known.values
    return table if np.array_equal(table.flat[rows], known.values) else None


def require_listed(known: Entries, needed: Ints | None, labels: Labels, noun: str) -> None:
    """Rewards by transition must cover the `needed` keys, or every transition if that is None."""
    count = len(labels.states)
    if needed is None:
        rows, listed = np.unique(known.keys // count, return_counts=True)
        needed = rows[listed.argmin()] * count + np.arange(count)
    if (unlisted := ~np.isin(needed, known.keys)).any():
        raise ModelError(
            f"The {noun} depends on the next state, and none is given for "
            f"{labels.transition(needed[unlisted.argmax()])}, which support= allows. Give {noun}= as a "
            f"function of the labels or support= as a table with a {noun} column, or use support='nominal'."
        )


def doubtful_transition(known: Entries, rows: Ints, needed: Ints | None, labels: Labels) -> str | None:
    """An unlisted transition of these rows to which its pair's one reward may not extend, if there is any.

    That each pair has one reward proves little: a penalty for entering a state looks the same, if the pairs
    that lead there lead nowhere else. A reward extends only to next states that are shown to pay alike.
    """
    count, finite = len(labels.states), np.isfinite(known.values)  # the rest rule an action out
    known = Entries(known.keys[finite], known.values[finite])
    rows = rows[np.isin(rows, known.keys // count)]
    if not len(rows) or not np.ptp(known.values):
        return None
    kinds, successors = _paying_alike(known, labels), known.keys % count
    entered = np.unique(successors)
    own_kinds = np.full(count * len(labels.actions), -1)
    own_kinds[known.keys // count] = kinds[successors]
    if needed is None:  # where there are two kinds, every row misses one
        needed = rows[0] * count + entered
    targets = needed % count
    doubtful = np.isin(needed // count, rows) & np.isin(targets, entered)
    doubtful &= kinds[targets] != own_kinds[needed // count]
    return labels.transition(needed[doubtful.argmax()]) if doubtful.any() else None


def _paying_alike(known: Entries, labels: Labels) -> Ints:
    """A kind for each state. Two are of a kind if one state reaches both for the same reward."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    count = len(labels.states)
    states = known.keys // (count * len(labels.actions))
    order = np.lexsort((known.values, states))
    states, values, successors = states[order], known.values[order], known.keys[order] % count
    alike = (states[1:] == states[:-1]) & (values[1:] == values[:-1])
    links = sparse.coo_array(
        (np.ones(alike.sum()), (successors[:-1][alike], successors[1:][alike])), (count, count)
    )
    return connected_components(links, directed=False)[1]


def tabulate(function: Callable[..., Any], noun: str, labels: Labels, rows: Ints, keys: Ints | None) -> Any:
    """Call the user's reward on each pair or, if it takes the next state, on each allowed transition."""
    count, actions = len(labels.states), len(labels.actions)
    signature = inspect.signature(function).parameters
    names = [name for name, each in signature.items() if name in KEY_COLUMNS or each.default is each.empty]
    by_name = set(names) <= set(KEY_COLUMNS)
    misplaced = any(
        name != role and name in (*KEY_COLUMNS, "t") for name, role in zip(names, KEY_COLUMNS, strict=False)
    )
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
        named = dict(zip(KEY_COLUMNS, values, strict=True))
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
