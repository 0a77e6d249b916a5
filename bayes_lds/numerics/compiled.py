"""How kernels are compiled, and the array types they share."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]


# Not all of fastmath: NaN marks a gap, so it must keep its meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile once, cache on disk, and release the GIL so that threads can share the genes.

    Numba's cache does not notice edits in other files, so a kernel calls only its own file's.
    """
    return numba.njit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel, compiled into its callers. It cannot allocate or be called by Python."""
    private = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(forceinline=True, **private, **_OPTIONS)(function)


def frozen(values: Floats) -> Floats:
    """A contiguous read-only view: it protects the owner's array, and needs one compilation."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
