"""The labels of states and actions, and the arranging of labelled arrays in their order."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any, Literal

import numpy as np

from robust_control.arrays import Bools, Ints
from robust_control.errors import ModelError
from robust_control.inputs.labelled import Labelled, is_numbering, places_of, read_labelled
from robust_control.inputs.numbers import finite_floats, is_number, simplified

Role = Literal["t", "state", "action", "next_state", "coordinate"]
Roles = tuple[Role, ...]  # what each axis runs over; an array with fewer axes has the first ones
BY_STATE: Roles = ("state", "coordinate")
BY_TRANSITION: Roles = ("state", "action", "next_state")

_AXIS_NAMES: dict[Role, tuple[str, ...]] = {
    "t": ("t", "stage"),
    "state": ("state", "states", "from", "fromstate", "idstatefrom"),
    "action": ("action", "actions", "choice", "idaction"),
    "next_state": ("nextstate", "nextstates", "next", "to", "tostate", "idstateto"),
    "coordinate": (),
}


@dataclass(frozen=True)
class Labels:
    states: Sequence[Hashable]
    actions: Sequence[Hashable]
    # Where the model is merely numbered: the labels of its first labelled argument, which the rest follow.
    state_aliases: Sequence[Hashable] = field(default=(), compare=False)
    action_aliases: Sequence[Hashable] = field(default=(), compare=False)

    def of_row(self, row: Any) -> tuple[Hashable, Hashable]:
        state, action = divmod(int(row), len(self.actions))
        return self.states[state], self.actions[action]

    def pair(self, row: Any) -> str:
        return "state {!r}, action {!r}".format(*self.of_row(row))

    def transition(self, key: Any) -> str:
        row, successor = divmod(int(key), len(self.states))
        return f"{self.pair(row)}, next state {self.states[successor]!r}"

    def mask(self, available: Any) -> Bools:
        shape = len(self.states), len(self.actions)
        if available is None:
            return np.ones(shape, dtype=bool)
        mask = finite_floats(self.aligned(available, "available"), "available") != 0
        if mask.shape != shape:
            raise ModelError(f"available has shape {mask.shape}. It must be (S, A) = {shape}.")
        return mask

    def aligned(self, value: Any, what: str, roles: Roles = BY_TRANSITION) -> Any:
        """A Series, frame or DataArray as an array in the model's order. Anything else as it is."""
        if (table := self._oriented(value, what, roles)) is None:
            return value
        array = table.values
        for k, (axis, role) in enumerate(zip(table.axes, roles, strict=False)):
            if (places := self._places(axis.labels, role, what)) is not None:
                array = array.take(places, axis=k)
        return array

    def aligned_by_stage(self, value: Any, what: str, horizon: int | None) -> Any:
        """`aligned` for a policy or a radius: over states or pairs, perhaps with an axis of stages."""
        if (table := read_labelled(value, "state")) is None:
            return value
        shape, count = table.values.shape, len(self.states)
        names = {simplified(axis.name) for axis in table.axes}
        over_pairs = shape == (count, len(self.actions)) or not names.isdisjoint(_AXIS_NAMES["action"])
        staged = (
            len(shape) == 3
            or not names.isdisjoint(_AXIS_NAMES["t"])
            or (shape[:2] == (horizon, count) and not over_pairs)
        )
        return self.aligned(value, what, ("t", "state", "action") if staged else ("state", "action"))

    def turned(self, value: Any, what: str) -> Any:
        """A labelled matrix with its axes in order, but not yet its entries. Anything else as it is."""
        table = self._oriented(value, what, BY_TRANSITION)
        return value if table is None else table.values

    def moves(self, value: Any, what: str, roles: Roles) -> bool:
        """Whether labels put any entry elsewhere than its position does."""
        if (table := read_labelled(value, "state")) is None or self._is_partial(table, roles):
            return False
        return self._axis_order(table, what, roles) != tuple(range(len(table.axes))) or any(
            self._places(axis.labels, role, what) is not None
            for axis, role in zip(table.axes, roles, strict=False)
        )

    def by_state(self, value: Any, what: str) -> Any:
        """`aligned` for one entry a state, or a dict by label if only some states have one."""
        if (table := read_labelled(value, "state")) is None:
            return value
        one_column = table.values.shape[1:] == (1,)
        if self._is_partial(table, BY_STATE):
            return dict(zip(table.axes[0].labels or (), table.values.ravel(), strict=True))
        array = self.aligned(value, what, BY_STATE)
        return array.ravel() if one_column else array

    def with_aliases(self, value: Any, what: str, roles: Roles) -> "Labels":
        """These labels, with those of `value` as aliases on each axis that has nothing but numbers yet."""
        table, labels = self._oriented(value, what, roles), self
        for (_, own), role in zip(() if table is None else table.axes, roles, strict=False):
            if own is None or role == "coordinate":
                continue
            known, aliases = labels._known(role)
            # The numbers in a pandas index may be left over from a filter. Coordinates are meant.
            meant = hasattr(value, "dims") or not any(map(is_number, own))
            free = isinstance(known, range) and not aliases
            if free and meant and len(set(own)) == len(own) == len(known) and _match(known, own) is None:
                changes = {"action_aliases" if role == "action" else "state_aliases": tuple(own)}
                labels = replace(labels, **changes)
        return labels

    def _is_partial(self, table: Labelled, roles: Roles) -> bool:
        flat = roles == BY_STATE and table.values.ndim > 0 and table.values.shape[1:] in ((), (1,))
        return flat and table.axes[0].labels is not None and len(table.values) < len(self.states)

    def _known(self, role: Role) -> tuple[Sequence[Hashable], Sequence[Hashable]]:
        return (self.actions, self.action_aliases) if role == "action" else (self.states, self.state_aliases)

    def _by_label(self, own: list[Hashable], role: Role) -> Ints | None:
        if role == "coordinate":
            return None
        if role == "t":
            return _match(range(len(own)), own)
        known, aliases = self._known(role)
        return _match(known, own) if (places := _match(aliases, own)) is None else places

    def _places(self, own: list[Hashable] | None, role: Role, what: str) -> Ints | None:
        """Where the model's labels lie on an axis. None leaves it as it is."""
        if own is None:
            return None
        if (places := self._by_label(own, role)) is not None:
            return places if (np.diff(places) < 0).any() else None
        if role in ("t", "coordinate") or is_numbering(own):
            return None
        known, aliases = self._known(role)
        if isinstance(known, range) and not any(map(is_number, own)) and set(own).isdisjoint(aliases):
            return None
        raise ModelError(
            f"{what} is labelled {own!r:.80}, but the model has {list((aliases or known)[:12])!r:.80}. Use "
            "those, or pass .to_numpy() to go by position."
        )

    def _oriented(self, value: Any, what: str, roles: Roles) -> Labelled | None:
        if (table := read_labelled(value, "state")) is None:
            return None
        order = self._axis_order(table, what, roles)
        return Labelled(table.values.transpose(order), tuple(table.axes[k] for k in order))

    def _axis_order(self, table: Labelled, what: str, roles: Roles) -> tuple[int, ...]:
        """The axis for each role: by its name, then by its labels, and otherwise by its position."""
        count, names = len(table.axes), [simplified(axis.name) for axis in table.axes]
        if not 1 < count <= len(roles):
            return tuple(range(count))
        roles = roles[:count]
        if "action" in roles and set(names) == {"state", "nextstate"}:
            raise ModelError(f"{what} runs over states and next states. Give it an axis of actions too.")
        labels = [None if own is None or is_numbering(own) else own for _, own in table.axes]
        fits = [
            {role for role in roles if own is not None and self._by_label(own, role) is not None}
            for own in labels
        ]

        def evidence(order: tuple[int, ...]) -> tuple[int, int, bool]:
            first, last = labels[order[0]], labels[order[-1]]
            return (
                sum(names[k] in _AXIS_NAMES[role] for k, role in zip(order, roles, strict=True)),
                sum(role in fits[k] for k, role in zip(order, roles, strict=True)),
                "next_state" in roles and first is not None and set(first) == set(last or ()),
            )

        return max(permutations(range(count)), key=evidence)


def _match(wanted: Sequence[Hashable], own: list[Hashable]) -> Ints | None:
    """As `places_of`. A file's header, and any column name in polars, spells a number as text."""
    places = places_of(wanted, own)
    if places is None and len(own) == len(wanted) and all(isinstance(label, str) for label in own):
        return places_of(list(map(str, wanted)), own)
    return places
