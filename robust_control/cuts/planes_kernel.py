"""Many planes at once. Each is a column of a table: a level, and then its slopes."""

import numpy as np

from robust_control.arrays import Bools, Floats, Ints
from robust_control.runtime.jit import helper, kernel


@helper
def _heights(planes: Floats, first: int, last: int, point: Floats, heights: Floats) -> None:
    levels = planes[0, first:last]
    for n in range(len(levels)):
        heights[n] = levels[n]
    for axis in range(len(point)):
        slopes, coordinate = planes[axis + 1, first:last], point[axis]
        for n in range(len(slopes)):
            heights[n] += slopes[n] * coordinate


@kernel
def highest(
    planes: Floats, first: int, last: int, points: Floats, heights: Floats, values: Floats, which: Ints
) -> None:
    """At each point, among the planes from `first` up to `last`. Of equals, the latest wins."""
    for k in range(len(points)):
        _heights(planes, first, last, points[k], heights)
        best, place = -np.inf, 0
        for n in range(last - first):
            if heights[n] >= best:
                best, place = heights[n], first + n
        values[k], which[k] = best, place


@kernel
def above(
    planes: Floats, count: int, point: Floats, level: float, held: Bools, heights: Floats, which: Ints
) -> int:
    """The highest planes that pass above a level at a point and are not `held`, as many as `which` takes.

    There are none if the very highest is held.
    """
    _heights(planes, 0, count, point, heights)
    for found in range(len(which)):
        best, place = level, -1
        for n in range(count):
            if heights[n] > best and not (found and held[n]):
                best, place = heights[n], n
        if place < 0 or held[place]:
            return found
        which[found], heights[place] = place, -np.inf
    return len(which)


@kernel
def as_rows(
    planes: Floats, which: Ints, units: Floats, shift: float, last: float, low: Floats, rows: Floats
) -> None:
    """last · θ − slopes · units · y ≥ level − shift, scaled so that the entries lie around 1."""
    for k in range(len(which)):
        largest = last
        for axis in range(len(units)):
            rows[k, axis] = -planes[axis + 1, which[k]] * units[axis]
            largest = max(largest, abs(rows[k, axis]))
        rows[k, len(units)], low[k] = last, planes[0, which[k]] - shift
        scale = np.sqrt(largest) if last else largest if largest else abs(low[k]) + 1e-300
        low[k] /= scale
        for axis in range(len(units) + 1):
            rows[k, axis] /= scale
