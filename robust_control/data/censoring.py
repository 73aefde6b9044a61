"""Sales with stock-outs as a law on the disturbance's space."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robust_control.arrays import Floats
from robust_control.data.sources import Points
from robust_control.errors import ModelError
from robust_control.inputs.containers import Censored
from robust_control.inputs.kaplan_meier import KaplanMeier, kaplan_meier
from robust_control.models.encoding import read_points
from robust_control.models.spaces import Space, Spaces

_TAIL_POINTS = 32


def find_censored(data: Any, spaces: Spaces, what: str) -> Censored | None:
    """The data if they are `Censored`, bare or as the one column."""
    given = list(data.values()) if isinstance(data, Mapping) else data
    columns = given if isinstance(given, list | tuple) else [given]
    if not any(isinstance(column, Censored) for column in columns[: len(spaces) + 1]):
        return None
    if len(columns) > 1 or len(spaces) > 1:
        raise ModelError(
            f"{what}: Censored must be the only data of the only disturbance, since sales do not identify a "
            "joint law. Solve for one product at a time, and for one law a stage, use rc.PerStage."
        )
    return columns[0]


def read_days(data: Censored, spaces: Spaces, what: str) -> Floats:
    """Rows of (sales, 1 if sold out). Days of which none sold out are plain samples, `(N, 1)`."""
    sales = read_points(data.sales, spaces, what)
    return np.column_stack([sales, data.sold_out]) if data.sold_out.any() else sales


class CensoredDays(Points):
    """The completed estimate from rows of (sales, 1 if sold out).

    Days that were taken from a `whole` sample keep its tail's rate if they are fewer, or show none. A small
    part's own rate would reach down to values where the hazard is still low.
    """

    def __init__(self, days: Floats, spaces: Spaces, whole: "CensoredDays | None" = None) -> None:
        estimate, (space,) = kaplan_meier(days[:, 0], days[:, 1] > 0), spaces.values()
        if whole is not None and (len(days) < len(whole.days) or np.isnan(estimate.tail_rate)):
            estimate = estimate._replace(tail_rate=whole.estimate.tail_rate)
        self.days: Floats = days
        self.estimate: KaplanMeier = estimate
        tail, shares = _tail(estimate, space)
        points, weights = np.append(estimate.values, tail), np.append(estimate.masses, shares)
        super().__init__(points[:, None], weights, spaces)

    def unidentified(self, max_tail: float, what: str) -> ModelError:
        share, start = self.estimate.tail_share, self.estimate.values[-1]
        guess = ", or accept the guess with a larger max_tail=" if share < 1 else ""
        return ModelError(
            f"{what}: {share:.1%} of demand's probability lies at {start:.6g} or more, where too few days "
            f"had stock left to show how it is spread. At most {max_tail:.1%} may be extrapolated. Add days "
            f"with more stock{guess}."
        )


def _tail(estimate: KaplanMeier, space: Space) -> tuple[Floats, Floats]:
    """Points and probabilities for the tail, conditioned on the space. Its slices thin out with distance."""
    start, rate, unit = estimate.values[-1], estimate.tail_rate, int(estimate.in_units)
    room = (np.floor(space.ends[1]) + 1 if unit else space.ends[1]) - start
    if not estimate.tail_share or np.isnan(rate) or room <= unit:
        return np.array([start]), np.array([estimate.tail_share])
    inside = -np.expm1(-rate * room)
    levels = 1 - np.linspace(1, 0, _TAIL_POINTS + 1)[:-1] ** 2
    edges = np.append(-np.log1p(-inside * levels) / rate, room)
    edges = np.unique(np.ceil(edges) if unit else edges)
    lows, widths = edges[:-1], np.diff(edges)
    falls = -np.expm1(-rate * widths)
    means = start + lows + 1 / rate - widths * (1 - falls) / falls  # of the exponential law in each slice
    points = space.nearest(np.floor(means) if unit else means)
    return points, estimate.tail_share * np.exp(-rate * lows) * falls / inside
