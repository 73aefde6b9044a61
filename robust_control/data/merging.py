"""Merging samples, so that a solve costs the same for a thousand as for a million."""

import numpy as np

from robust_control.arrays import Array, Floats, distinct_rows
from robust_control.models.spaces import Spaces

MOST_POINTS = 1024


def merge(points: Floats, weights: Floats | None, spaces: Spaces) -> tuple[Floats, Floats, Floats | None]:
    """Distinct sorted points, their probabilities, and each sample's displacement if any moved.

    Equal samples always merge. Past `MOST_POINTS` distinct ones, samples that agree in every discrete
    variable are merged into groups of equal weight, at the groups' means.
    """
    if weights is None and points.shape[1] == 1:
        values, counts = np.unique(points, return_counts=True)
        distinct, masses = values[:, None], counts / len(points)
    else:
        distinct, places = distinct_rows(points)
        counts = np.bincount(places)
        masses = np.bincount(places, weights) / (len(points) if weights is None else 1)
        distinct, masses, counts = distinct[masses > 0], masses[masses > 0], counts[masses > 0]
    continuous = np.array([space.continuous for space in spaces.values()])
    if len(distinct) <= MOST_POINTS or not continuous.any():
        return distinct, masses, None

    groups = np.zeros(len(distinct), dtype=np.int64)
    cells = np.zeros(len(distinct), dtype=np.int64)
    if not continuous.all():
        cells = distinct_rows(distinct[:, ~continuous])[1]
    widths = np.array([space.ends[1] - space.ends[0] or 1 for space in spaces.values()])
    made = 0
    for members in np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))[:-1]):
        share = max(1, round(MOST_POINTS * masses[members].sum()))
        made = _split(
            (distinct / widths)[members][:, continuous], masses[members], members, share, groups, made
        )

    groups = np.cumsum(np.bincount(groups) > 0)[groups] - 1
    totals = np.bincount(groups, masses)
    # Averaging the differences from one member keeps a value exact where the whole group shares it.
    anchors = np.empty((len(totals), points.shape[1]))
    anchors[groups] = distinct
    differences = distinct - anchors[groups]
    shifts = np.stack([np.bincount(groups, masses * column) / totals for column in differences.T], axis=1)
    means, places = distinct_rows(anchors + shifts)
    return (
        means,
        np.bincount(places, totals).astype(np.float64),
        np.repeat(shifts[groups] - differences, counts, axis=0),
    )


def _split(points: Floats, masses: Floats, members: Array, share: int, groups: Array, made: int) -> int:
    """Cut points into `share` groups of equal mass, across their widest spread. Returns the groups made."""
    if share == 1 or len(points) == 1:
        groups[members] = made
        return made + 1
    step = max(1, len(points) // 256)
    order = np.argsort(points[:, points[::step].std(axis=0).argmax()])
    running = np.cumsum(masses[order])
    if points.shape[1] == 1:
        middles = (running - masses[order] / 2) * (share / running[-1])
        groups[members[order]] = made + np.minimum(middles.astype(np.int64), share - 1)
        return made + share
    half = share // 2
    cut = min(int(np.searchsorted(running, running[-1] * half / share)) + 1, len(points) - 1)
    for part, count in ((order[:cut], half), (order[cut:], share - half)):
        made = _split(points.take(part, axis=0), masses[part], members[part], count, groups, made)
    return made
