"""A set's arguments that hold a number for each outcome, such as bounds or weights."""

import copy
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from robust_control.arrays import Floats
from robust_control.errors import ModelError
from robust_control.inputs.containers import PerStage
from robust_control.inputs.foreign import as_pandas
from robust_control.inputs.labelled import read_labelled
from robust_control.inputs.numbers import as_floats, locate


class OutcomeArray(NamedTuple):
    name: str  # of the set's argument
    values: Any
    # "least" and "most" limit a probability, and are 0 where a matrix lists nothing. A "price" is never 0.
    role: Literal["least", "most", "price"]

    def at_stage(self, t: int) -> "OutcomeArray":
        return self._replace(values=self.values[t]) if isinstance(self.values, PerStage) else self


def rounding_allowance(sizes: Any) -> Any:
    """By how much so many probabilities may miss a total of 1, if each was typed with six decimals."""
    return np.minimum(1e-6 * sizes, 1e-3)


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def is_labelled(values: Any) -> bool:
    return isinstance(values, Mapping) or read_labelled(values, "state") is not None


def read_outcome_array(values: Any, what: str, most: float) -> Any:
    """A copy, checked to lie from 0 to `most`. Labels are kept until the model is known."""
    if isinstance(values, PerStage):
        if not values:
            raise ModelError(f"{what} has no stages. Give one item for each.")
        return PerStage(
            read_outcome_array(item, f"{what} at stage {t}", most) for t, item in enumerate(values)
        )
    if is_sparse(values):
        kept = values.reshape(-1, values.shape[-1]).tocsr().astype(np.float64, copy=True)
        kept.sum_duplicates()
    elif is_labelled(values):
        kept = dict(values) if isinstance(values, Mapping) else copy.deepcopy(as_pandas(values))
    else:
        kept = np.array(as_floats(values, what), order="C")
    numbers = numbers_in(kept, what)
    if numbers.size and not (numbers.min() >= 0 and numbers.max() <= min(most, np.finfo(float).max)):
        bad = ~(np.isfinite(numbers) & (numbers >= 0) & (numbers <= most))
        wanted = f"numbers from 0 to {most:g}" if most < np.inf else "finite positive numbers"
        raise ModelError(f"{what} must hold {wanted}, not {locate(bad, numbers)}.")
    return kept


def numbers_in(values: Any, what: str) -> Floats:
    """Those that one stage's array stores, without their labels."""
    if is_sparse(values):
        return np.asarray(values.data)
    if isinstance(values, Mapping):
        return as_floats(list(values.values()), what)
    table = read_labelled(values, "state")
    return as_floats(values if table is None else table.values, what)


def by_stage(values: Any) -> tuple[Any, ...]:
    return values.items if isinstance(values, PerStage) else (values,)


def one_for_each_point(array: OutcomeArray, count: int) -> Floats:
    """For a set that is used without a model."""
    values = array.values
    numbers = None if isinstance(values, PerStage) or is_sparse(values) else numbers_in(values, array.name)
    if numbers is None or numbers.shape != (count,):
        raise ModelError(f"{array.name} is {show(values)}, but there are {count} points. Give one for each.")
    return numbers


def show(values: Any) -> str:
    if isinstance(values, PerStage):
        return repr(values)
    if isinstance(values, Mapping):
        return repr(values) if len(values) <= 6 else f"<dict of {len(values):,}>"
    if isinstance(values, np.ndarray) and values.ndim <= 1 and values.size <= 6:
        return f"[{', '.join(f'{number:g}' for number in values.flat)}]"
    return f"<{'sparse' if is_sparse(values) else 'array'} {values.shape}>"
