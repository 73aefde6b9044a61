"""How kernels are compiled.

Kernels release the GIL and allocate nothing: the caller owns every array. Numba's disk cache notices
edits only to the file that defines a kernel, so a kernel never calls one from another file.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
# Full fastmath would assume that nothing is infinite or NaN.
REORDER_SUMS = {"reassoc", "contract"}


def kernel(function: Function, **options: Any) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = numba.njit(function, **OPTIONS, **options)
    with suppress(RuntimeError):  # no writable cache folder: compile in each process
        compiled.enable_caching()
    return cast(Function, compiled)


def summing_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, so that they vectorise."""
    return kernel(function, fastmath=REORDER_SUMS)


def helper(function: Function, fastmath: Any = False) -> Function:
    """Compile a function that only kernels call."""
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(function, **OPTIONS, **wrappers, fastmath=fastmath, forceinline=True))


def summing_helper(function: Function) -> Function:
    """A `helper` whose sums may be reordered."""
    return helper(function, REORDER_SUMS)


def finite_helper(function: Function) -> Function:
    """A `summing_helper` for values already checked to be numbers, so that maxima vectorise too."""
    return helper(function, REORDER_SUMS | {"nnan", "nsz"})


def fusing_helper(function: Function) -> Function:
    """A `helper` that may fuse a product with a sum, but keeps its order of operations."""
    return helper(function, {"contract"})
