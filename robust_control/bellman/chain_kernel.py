"""Sparse products and vector steps for evaluating a chain."""

import numpy as np

from robust_control.arrays import Columns, Floats, Ints
from robust_control.runtime.jit import kernel, summing_kernel

index = np.uint64


@summing_kernel
def multiply(bounds: Ints, columns: Columns, weights: Floats, x: Floats, out: Floats) -> None:
    for row in range(len(out)):
        total = 0.0
        for k in range(index(bounds[row]), index(bounds[row + 1])):
            total += weights[k] * x[columns[k]]
        out[row] = total


@kernel
def add_rows(bounds: Ints, columns: Columns, weights: Floats, dense: Floats) -> None:
    for row in range(len(dense)):
        for k in range(index(bounds[row]), index(bounds[row + 1])):
            dense[row, columns[k]] += weights[k]


@summing_kernel
def dot(x: Floats, y: Floats) -> float:
    """BLAS would start threads of its own, which then compete with the sweep's."""
    total = 0.0
    for k in range(len(x)):
        total += x[k] * y[k]
    return total


@summing_kernel
def combine(a: float, x: Floats, b: float, y: Floats, c: float, out: Floats) -> None:
    """out ← a·x + b·y + c."""
    for k in range(len(out)):
        out[k] = a * x[k] + b * y[k] + c
