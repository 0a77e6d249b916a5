"""How kernels are compiled, and the array types they share."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from bayes_lds._numerics.pieces import Piece

type Floats = NDArray[np.float64]
type Ints = NDArray[np.intp]
type Bools = NDArray[np.bool_]


# Not all of fastmath: NaN marks a gap, so it must keep its meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "nsz"}}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile once, cache on disk, and release the GIL so that threads can share the genes."""
    return cached(functools.partial(numba.njit, no_cfunc_wrapper=True, **_OPTIONS), function)


def cached(compiler: Callable[..., Any], function: Any) -> Any:
    """``compiler(cache=True)(function)``, with a cache that lasts only as long as the source."""
    # Numba watches only the function's own file, but names the cache after the function.
    function.__qualname__ += f"_{source_digest(function.__module__)}"
    try:
        return compiler(cache=True)(function)
    except RuntimeError:  # no folder is writable, so each process compiles for itself
        return compiler(cache=False)(function)


@functools.cache
def source_digest(module: str) -> str:
    """Of one of our modules, and of all that it imports from by ``from ... import``."""
    root, waiting, sources = Path(__file__).parents[2], [module], dict[str, bytes]()
    while waiting:
        if (name := waiting.pop()) not in sources:
            sources[name] = root.joinpath(*name.split(".")).with_suffix(".py").read_bytes()
            imports = re.findall(rb"^from (bayes_lds\S+) import", sources[name], re.MULTILINE)
            waiting += map(bytes.decode, imports)
    return hashlib.sha256(b"".join(sources.values())).hexdigest()[:12]


class _SaysSo(event.Listener):
    """That the wait is for the compiler, once in each process that has to wait."""

    said = False

    def on_start(self, compiling: Any) -> None:
        module = getattr(
            compiling.data["dispatcher"], "__module__", None
        )  # anyone may be compiling
        if not self.said and str(module).startswith("bayes_lds"):
            self.said = True
            logging.getLogger("bayes_lds").warning("bayes_lds is compiling. Later runs skip this.")

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _SaysSo())


def inlined[F: Callable[..., Any]](function: F) -> F:
    """A piece of a kernel, compiled into its callers. It cannot allocate or be called by Python."""
    return cast(F, Piece(function, _OPTIONS))


def frozen(values: Floats) -> Floats:
    """A contiguous read-only view: it protects the owner's array, and needs one compilation."""
    view = np.ascontiguousarray(values, dtype=np.float64).view()
    view.flags.writeable = False
    return view
