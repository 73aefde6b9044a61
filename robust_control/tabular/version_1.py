"""A model as it was read when a version-1 file was saved, so that the file's solution still fits it.

Then, categoricals were sorted as text, default positions were 0, 1, 2, ..., only pandas objects were matched
by label and only to the model's own labels, and a pair's one listed reward extended to every next state.
"""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.errors import ModelError
from robust_control.inputs.containers import PerStage
from robust_control.inputs.labelled import places_of
from robust_control.inputs.numbers import is_number
from robust_control.tabular.labels import Labels
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Entries


def as_saved(
    mdp: TabularMDP, states: int | list[str], actions: int | list[str], positions: Floats
) -> TabularMDP:
    """The model that the same arguments gave when the file was saved. One that differs still differs.

    Args:
        mdp: The model as it is read today.
        states: The file's state labels as text, or their number if they were 0, 1, 2, ...
        actions: The same for actions.
        positions: The file's positions, flattened.
    """
    state_order, action_order = _order(states, mdp.labels.states), _order(actions, mdp.labels.actions)
    if mdp.arguments is not None and state_order is not None and action_order is not None:
        with suppress(ModelError):  # arguments that were refused then cannot be those behind the file
            mdp = _read_again(mdp, mdp.arguments, state_order, action_order)
    numbering = np.arange(mdp.shape[0], dtype=np.float64)
    if not mdp.positions_given and np.array_equal(positions, numbering):
        numbered = isinstance(mdp.labels.states, range) or all(map(is_number, mdp.labels.states))
        mdp = mdp.changed(positions=numbering[:, None] if numbered else None)
    layer = mdp.layers[0]
    if layer.placeholder and not len(layer.entry_costs):
        trusting = (replace(layer, placeholder=None),)
        mdp = mdp.changed(layers=trusting, estimates=trusting)
    return mdp


def _order(saved: int | list[str], labels: Sequence[Hashable]) -> Ints | None:
    """Where each saved label lies in the model."""
    wanted = list(map(str, range(saved))) if isinstance(saved, int) else saved
    return places_of(wanted, list(map(str, labels)))


def _read_again(mdp: TabularMDP, given: dict[str, Any], state_order: Ints, action_order: Ints) -> TabularMDP:
    labels, reading = Labels(mdp.states, mdp.actions), mdp.reading
    if reading is not None:
        labels = Labels([labels.states[k] for k in state_order], [labels.actions[k] for k in action_order])
    arguments = {name: _as_read(value, name, labels) for name, value in given.items()}
    if reading is not None:
        arguments |= {k: _moved(v, state_order, action_order) for k, v in reading.arguments.items()}
        pairs = _moved(reading.pairs, state_order, action_order)
        arguments["available"] = pairs & labels.mask(arguments["available"])
    criterion = mdp.criterion
    rebuilt = TabularMDP(
        **arguments,
        states=labels.states,
        actions=labels.actions,
        discount=None if criterion.average else criterion.discount,
        horizon=criterion.horizon,
        average=criterion.average,
    )
    return rebuilt if reading is None else rebuilt.changed(**reading.facts)


def _as_read(value: Any, name: str, labels: Labels) -> Any:
    """An argument without the labels that were ignored."""
    if isinstance(value, PerStage):
        return PerStage(_as_read(item, name, labels) for item in value)
    if hasattr(value, "dims"):
        return value.to_numpy()
    if not hasattr(value, "iloc") or (value.ndim == 1 and len(value) < len(labels.states)):
        return value
    array = value.to_numpy()
    wanted = (labels.states,) if name == "positions" else (labels.states, labels.actions)
    for k, (axis, known) in enumerate(zip(value.axes, wanted, strict=False)):
        if (places := places_of(known, axis.tolist())) is not None:
            array = array.take(places, axis=k)
    return array


def _moved(value: Any, state_order: Ints, action_order: Ints) -> Any:
    """An array by pair, or entries by transition, with the states and actions in another order."""
    if isinstance(value, np.ndarray):
        return value[np.ix_(state_order, action_order)]
    if not isinstance(value, Entries):
        return value
    shape = len(state_order), len(action_order), len(state_order)
    states, actions, successors = np.unravel_index(value.keys, shape)
    new_state, new_action = np.argsort(state_order), np.argsort(action_order)
    keys = np.ravel_multi_index((new_state[states], new_action[actions], new_state[successors]), shape)
    order = np.argsort(keys)
    return Entries(keys[order], value.values[order])
