"""Array types, and index arithmetic for rows of unequal length stored end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Columns = NDArray[np.uint32]  # unsigned, so that compiled gathers skip the test for a negative index
Array = NDArray[Any]

EPSILON = float(np.finfo(np.float64).eps)


def for_kernel(array: Floats) -> Floats:
    """Contiguous and writable, so that no kernel is compiled for a second kind of array."""
    return array if array.flags.c_contiguous and array.flags.writeable else np.array(array, order="C")


def offsets(sizes: Array) -> Ints:
    """Where each row starts, followed by the total length."""
    result = np.zeros(len(sizes) + 1, dtype=np.int64)
    np.add.accumulate(sizes, out=result[1:])
    return result


def ranges(starts: Array, sizes: Array) -> Ints:
    """The ranges `start, start + 1, ..., start + size - 1`, end to end."""
    bounds = offsets(sizes)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], sizes)


def cuts(sizes: Array, limit: float) -> list[tuple[int, int]]:
    """Split rows into runs of about equal total size, each near or under `limit`."""
    total = int(sizes.sum())
    if total <= limit:
        return [(0, len(sizes))]
    marks = np.linspace(0, total, int(-(-total // limit)) + 1)[1:-1]
    edges = sorted({0, len(sizes), *np.searchsorted(offsets(sizes), marks).tolist()})
    return [(edges[k], edges[k + 1]) for k in range(len(edges) - 1)]


def product(axes: list[Floats]) -> Floats:
    """Every combination of the axes' values, one to a row, with the last axis changing fastest."""
    mesh = np.meshgrid(*axes, indexing="ij", copy=False)
    return np.stack(mesh, axis=-1).reshape(-1, len(axes))


def distinct_rows(points: Floats) -> tuple[Floats, Ints]:
    """The distinct rows in sorted order, and the place of each original row among them."""
    order = np.lexsort(points.T[::-1])
    ordered = points[order]
    fresh = np.ones(len(points), dtype=bool)
    fresh[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    places = np.empty(len(points), dtype=np.int64)
    places[order] = np.cumsum(fresh) - 1
    return ordered[fresh], places
