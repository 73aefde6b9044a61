"""Any form of radius as numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.laws import Laws
from robust_control.errors import ModelError
from robust_control.inputs.numbers import is_number, plain
from robust_control.models.problem import Problem
from robust_control.radii.guarantee import Guarantee
from robust_control.sets.ambiguity import Ambiguity
from robust_control.sets.base import Ball
from robust_control.sets.rectangular import split_ambiguity
from robust_control.tabular.mdp import TabularMDP
from robust_control.tabular.rows import Layer


@dataclass(frozen=True, eq=False)
class Radii:
    ball: Any  # as the user gave it
    ambiguity: Ambiguity
    shown: Any  # a number, or an array where the radii differ
    guarantee: Guarantee | None = None


def _require_radius(ball: Ball) -> None:
    if ball.radius is None:
        name = type(ball).__name__
        if "radius" not in vars(ball):
            raise ModelError(f"{name}.__init__ must call super().__init__(radius).")
        raise ModelError(
            f"{ball} has no radius. Give one, as in {name}(0.1), or {name}(confidence=0.9), or choose one "
            "with rc.select_radius."
        )


def _at_size(radius: Callable[[int], float], size: int | None) -> float:
    if size is None:
        raise ModelError(
            "The radius is a function of the sample size, but the data have none. Give samples or counts."
        )
    try:
        number = plain(radius(size))
    except Exception as error:
        raise ModelError(
            f"The radius function raised {error!r} at the sample size {size}. Correct it."
        ) from error
    if not (is_number(number) and number >= 0):
        raise ModelError(
            f"The radius function gave {number!r} for {size} samples. It must give a number from 0."
        )
    return float(number)


def grid_radii(given: Any, problem: Problem, laws: Laws, optimistic: bool) -> Radii:
    ball, norm = split_ambiguity(given)
    if ball is not given:
        raise ModelError(f"SRectangular is for tabular models: a Problem's actions face one law. Use {ball}.")
    radii, guarantee = [0.0] * len(laws.laws), None
    if ball is not None:
        if not problem.disturbances:
            raise ModelError(f"The problem has no disturbances for {ball} to change. Leave the ball out.")
        labelled = [name for name, space in problem.flat.disturbances.items() if space.kind is object]
        if labelled and ball.needs_positions:
            raise ModelError(
                f"{ball} measures distances, but {labelled[0]!r} has labels. Give it numbers instead."
            )
        if ball.confidence is not None:
            from robust_control.radii.from_confidence import for_laws  # loads scipy.special

            certified, guarantee = for_laws(ball, ball.confidence, problem, laws, optimistic)
            radii = certified.tolist()
        elif isinstance(ball.radius, np.ndarray):
            if ball.radius.shape != (len(radii),):
                raise ModelError(
                    f"The radius has shape {ball.radius.shape}, but the data give {len(radii)} laws. Give a "
                    "number."
                )
            radii = ball.radius.tolist()
        else:
            _require_radius(ball)
            radii = [
                _at_size(ball.radius, law.size) if callable(ball.radius) else ball.radius for law in laws.laws
            ]
    shown = radii[0] if min(radii) == max(radii) else np.array(radii)
    return Radii(given, Ambiguity.of(ball, tuple(radii), norm, optimistic), shown, guarantee)


def tabular_radii(given: Any, mdp: TabularMDP, optimistic: bool) -> Radii:
    ball, norm = split_ambiguity(given)
    if ball is None or is_number(ball.radius):
        radius = 0.0 if ball is None else ball.radius
        return Radii(given, Ambiguity.of(ball, (radius,), norm, optimistic), radius)
    guarantee = None
    if ball.confidence is not None:
        from robust_control.radii.from_confidence import for_rows  # loads scipy.special

        radii, guarantee = for_rows(ball, ball.confidence, mdp, optimistic)
        radii = [_shared(radius, mdp, norm) for radius in radii] if norm < np.inf else radii
    elif callable(ball.radius):
        radii = [_by_size(ball.radius, layer, norm) for layer in mdp.layers]
    else:
        _require_radius(ball)
        given_radii = ball.radius if ball.labelled_radius is None else ball.labelled_radius
        array = np.asarray(mdp.labels.aligned_by_stage(given_radii, "The radius", mdp.horizon), np.float64)
        if array.shape not in (mdp.shape, (mdp.horizon, *mdp.shape)):
            raise ModelError(f"The radius has shape {array.shape}. Give a number or (S, A) = {mdp.shape}.")
        radii = list(array.reshape(-1, mdp.shape[0] * mdp.shape[1]))
    table = np.reshape(radii, (-1, *mdp.shape))
    everywhere, available = np.broadcast_arrays(table, np.array([layer.available for layer in mdp.layers]))
    used = everywhere[available]
    shown: Any = float(used[0]) if used.min() == used.max() else table[0] if len(radii) == 1 else table
    return Radii(given, Ambiguity.of(ball, tuple(radii), norm, optimistic), shown, guarantee)


def _shared(radii: Floats, mdp: TabularMDP, norm: float) -> Floats:
    """The norm of each state's radii, at each of its rows."""
    table = radii.reshape(mdp.shape)
    largest = table.max(axis=1)
    ratios = table / np.where(largest > 0, largest, 1)[:, None]
    return np.repeat(largest * (ratios**norm).sum(axis=1) ** (1 / norm), mdp.shape[1])


def _by_size(radius: Callable[[int], float], layer: Layer, norm: float) -> Floats:
    """A shared budget follows the state's least observed action."""
    if layer.totals is None:
        return np.array(_at_size(radius, None))
    totals = np.where(layer.totals > 0, layer.totals, np.inf)
    if norm < np.inf:
        totals = np.repeat(totals.reshape(layer.available.shape).min(axis=1), layer.available.shape[1])
    sizes, places = np.unique(totals, return_inverse=True)
    return np.array([_at_size(radius, int(size)) if size < np.inf else 0.0 for size in sizes])[places]
