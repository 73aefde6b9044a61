"""Vector variables as columns.

Inside the library every variable is a number: the vector `level` is the columns `level[0]`, `level[1]`, ...
A model without actions or disturbances has one column that can take only one value.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from robust_control.arrays import Array, Floats
from robust_control.models.spaces import Finite, Space, Spaces, decode_columns

ABSENT = ""  # the name of that column
NO_ACTION: Spaces = MappingProxyType({ABSENT: Finite([0])})
NO_DISTURBANCE: Spaces = MappingProxyType({ABSENT + "[]": Finite([0])})


class Flat(NamedTuple):
    """A problem's columns."""

    states: Spaces
    actions: Spaces
    disturbances: Spaces
    recourse: Spaces

    @property
    def spaces(self) -> dict[str, Space]:
        return {**self.states, **self.actions, **self.disturbances, **self.recourse}


def flatten(spaces: Spaces) -> Spaces:
    columns: dict[str, Space] = {}
    for name, space in spaces.items():
        columns |= {f"{name}[{k}]": each for k, each in enumerate(space.components())} or {name: space}
    return MappingProxyType(columns)


def variable_of(column: str) -> str:
    return column.partition("[")[0]


def variables(columns: Spaces) -> dict[str, int | slice]:
    """Each variable's place among the columns, or a vector's places."""
    places: dict[str, int | slice] = {}
    for k, column in enumerate(columns):
        name, _, index = column.partition("[")
        if name != ABSENT:
            places[name] = slice(k - int(index[:-1]), k + 1) if index else k
    return places


def columns_of(columns: Spaces, name: str) -> dict[str, Space]:
    return {column: space for column, space in columns.items() if variable_of(column) == name != ABSENT}


def present(by_column: Mapping[str, Any]) -> dict[str, Any]:
    return {column: each for column, each in by_column.items() if variable_of(column) != ABSENT}


def decode_variables(columns: Spaces, codes: Floats) -> dict[str, Array]:
    """Codes with the columns on a last axis, as the user's values by name. A vector keeps that axis."""
    values = list(decode_columns(columns, codes).values())
    return {
        name: values[place] if isinstance(place, int) else np.stack(values[place], axis=-1)
        for name, place in variables(columns).items()
    }
