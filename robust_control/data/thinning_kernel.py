"""The loops over every sample that merging several variables needs."""

import numpy as np

from robust_control.arrays import Floats, Ints
from robust_control.runtime.jit import kernel


@kernel
def choose_members(columns: Floats, masses: Floats, bounds: Ints, scratch: Floats, chosen: Ints) -> None:
    """Take from each slice the sample that best makes up what earlier slices lack in mean and in spread.

    Neighbours' errors then cancel, as in dithering. `scratch` is `(3, d)` and starts at 0.
    """
    mean, lack, aim = scratch[0], scratch[1], scratch[2]
    lack_of_spread = 0.0
    for k in range(len(chosen)):
        start, stop = bounds[k], bounds[k + 1]
        total = spread = lacking = 0.0
        for i in range(start, stop):
            total += masses[i]
        for j in range(len(columns)):
            mean[j] = 0.0
            for i in range(start, stop):
                mean[j] += masses[i] / total * columns[j, i]
            for i in range(start, stop):
                spread += masses[i] / total * (columns[j, i] - mean[j]) ** 2
            lacking += lack[j] ** 2
        chosen[k] = start
        if stop - start == 1 or spread == 0:
            continue
        # A light slice cannot make up for a heavy one.
        reach = max(total, np.sqrt(lacking / spread))
        for j in range(len(columns)):
            aim[j] = mean[j] + lack[j] / reach
        wanted = spread + min(max(lack_of_spread / total, -spread), spread)
        least, found = np.inf, 0.0
        for i in range(start, stop):
            miss = distance = 0.0
            for j in range(len(columns)):
                miss += (columns[j, i] - aim[j]) ** 2
                distance += (columns[j, i] - mean[j]) ** 2
            miss += (distance - wanted) ** 2 / spread
            if miss < least:
                least, found, chosen[k] = miss, distance, i
        for j in range(len(columns)):
            lack[j] += total * (mean[j] - columns[j, chosen[k]])
        lack_of_spread += total * (spread - found)


@kernel
def _find_cells(edges: Floats, values: Floats, cells: Ints) -> None:
    for i in range(len(values)):
        cells[i] = 0
    # Bisecting for all the values in step leaves no branch to mispredict.
    size = len(edges)
    while size > 1:
        half = size // 2
        for i in range(len(values)):
            cells[i] += half if edges[np.uint64(cells[i] + half)] <= values[i] else 0
        size -= half


def find_cells(edges: Floats, values: Floats) -> Ints:
    """For each value, the last of a few edges at or below it, or the first. Faster than `searchsorted`."""
    cells = np.empty(len(values), dtype=np.int64)
    _find_cells(edges, values, cells)
    return cells
