"""The rewards or costs of a table or log, and how far they extend to transitions that it does not list."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints, distinct_rows
from robust_control.errors import ModelError
from robust_control.runtime.memory import require_memory
from robust_control.tabular.labels import Labels
from robust_control.tabular.rows import Entries
from robust_control.tabular.tables import KEY_COLUMNS


def group_means(groups: Ints, values: Floats, count: int, weights: Floats | None = None) -> Floats:
    """Each group's mean, exact where its values are equal. Weights must be positive."""
    anchors = np.zeros(count)
    anchors[groups] = values
    if count == len(values):
        return anchors
    anchors[~np.isfinite(anchors)] = 0.0
    gaps = values - anchors[groups]
    totals = np.bincount(groups, gaps if weights is None else weights * gaps)
    return anchors + totals / np.bincount(groups, weights)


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
    values = known.values[finite]
    if not len(values) or not np.ptp(values):
        return None
    listed_rows, successors = np.divmod(known.keys[finite], count)
    starts = np.flatnonzero(np.diff(listed_rows, prepend=-1))
    pairs = listed_rows[starts]
    kinds = _paying_alike(pairs // len(labels.actions), values[starts], starts, successors, count)
    entered, own_kinds = np.zeros(count, dtype=bool), np.full(count * len(labels.actions), -1)
    entered[successors] = True
    played = np.isin(pairs, rows)
    own_kinds[pairs[played]] = kinds[successors[starts[played]]]
    if needed is None:  # where there are two kinds, every row misses one
        needed = (own_kinds >= 0).argmax() * count + np.arange(count)
    own, targets = own_kinds[needed // count], needed % count
    doubtful = (own >= 0) & entered[targets] & (kinds[targets] != own)
    return labels.transition(needed[doubtful.argmax()]) if doubtful.any() else None


def _paying_alike(states: Ints, rewards: Floats, starts: Ints, successors: Ints, count: int) -> Ints:
    """A kind for each state. Two are of a kind if one state reaches both for the same reward.

    Each pair has a state, a reward, and the place in `successors` at which its next states start.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    # In this graph a pair points to its next states, and to a node for its state and reward.
    offers = distinct_rows(np.column_stack([states, rewards]))[1]
    pairs, size = len(starts), count + 2 * len(starts)
    bounds = np.append(starts, len(successors)) + np.arange(pairs + 1)
    targets = np.insert(successors, starts, count + pairs + offers)
    links = np.ones(len(targets)), targets, np.pad(bounds, (count, pairs), mode="edge")
    return connected_components(sparse.csr_array(links, (size, size)), directed=False)[1][:count]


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
