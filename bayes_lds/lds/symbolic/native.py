"""The Kalman engine behind a C symbol, and the Ops' bodies that call it.

Numba optimises a callee again inside every caller, and PyTensor nests callers five deep: called
directly, the engine would add most of a minute to each new model. A symbol is linked, not copied.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding
import numba
import numpy as np
from numba import carray, types
from numba.np.unsafe.ndarray import to_fixed_tuple

from bayes_lds._numerics.compiled import cached
from bayes_lds.lds.kernels import Outputs, buffer_size, run
from bayes_lds.lds.nested import run as run_nested
from bayes_lds.lds.system import Schedule, System

_FLOATS, _INTS = types.CPointer(types.float64), types.CPointer(types.intp)
_SIGNATURE = types.void(*[_INTS] * 5, *[_FLOATS] * 13)


@functools.cache
def _engine(d: int, nested: bool) -> tuple[Any, Any]:
    """The compiled function, which must be kept alive, and the symbol by which to call it."""

    @functools.partial(cached, functools.partial(numba.cfunc, _SIGNATURE))
    def engine(  # type: ignore[no-untyped-def]
        sizes, columns, kinds, starts, subjects, values, a, q, p, r, h, terms, errors, variances,
        da, dq, dp, dr,
    ):  # fmt: skip
        rows, width, steps, series, batch, n_kinds, n_errors, n = to_fixed_tuple(
            carray(sizes, 8), 8
        )
        observe, cells = to_fixed_tuple(carray(h, d), d), (n_errors, width)
        schedule = Schedule(
            carray(columns, steps),
            carray(kinds, steps),
            carray(starts, series + 1),
            carray(subjects, steps * nested),
        )

        def system_at(a, q, p, r, n):  # type: ignore[no-untyped-def]
            stack = (n, n_kinds, d, d)
            steps = carray(a, stack), carray(q, stack)
            return System(steps[0], steps[1], carray(p, (n, d, d)), carray(r, n), observe)

        system, adjoint = system_at(a, q, p, r, batch), system_at(da, dq, dp, dr, n)
        moments = carray(errors, cells), carray(variances, cells)
        out = Outputs(carray(terms, rows), moments[0], moments[1], adjoint, True)
        table = carray(values, (rows, width))
        if nested:  # a constant, so only one of them is compiled
            run_nested(table, np.arange(rows), schedule, system, out)
        else:
            buffer = np.empty(buffer_size(schedule, system, n > 0))
            run(table, np.arange(rows), schedule, system, out, buffer)

    name = f"bayes_lds_kalman_{d}_{nested}"
    llvmlite.binding.add_symbol(name, engine.address)
    return engine, types.ExternalFunction(name, _SIGNATURE)


class Bodies(NamedTuple):
    """Their inputs end in the values, the schedule's four arrays and the system's four."""

    log_likelihood: Callable[..., Any]
    pullback: Callable[..., Any]
    value_slope: Callable[..., Any]


@functools.cache
def bodies(observe: tuple[float, ...], nested: bool) -> Bodies:
    symbol, d, dense = _engine(len(observe), nested)[1], len(observe), np.ascontiguousarray

    @numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
    def call(differentiate, values, columns, kinds, starts, subjects, a, q, p, r):  # type: ignore[no-untyped-def]
        (rows, width), (batch, n_kinds) = values.shape, a.shape[:2]
        n, cells = batch * differentiate, (rows * (not differentiate), width)
        sizes = np.array((rows, width, len(columns), len(starts) - 1, batch, n_kinds, cells[0], n))
        schedule, stack = (
            (dense(columns), dense(kinds), dense(starts), dense(subjects)),
            (n, n_kinds, d, d),
        )
        ins = (*schedule, dense(values), dense(a), dense(q), dense(p), dense(r), np.array(observe))
        adjoint = np.zeros(stack), np.zeros(stack), np.zeros((n, d, d)), np.zeros(n)
        outs = (np.zeros(rows), np.zeros(cells), np.zeros(cells), *adjoint)
        symbol(
            sizes.ctypes, ins[0].ctypes, ins[1].ctypes, ins[2].ctypes, ins[3].ctypes, ins[4].ctypes,
            ins[5].ctypes, ins[6].ctypes, ins[7].ctypes, ins[8].ctypes, ins[9].ctypes,
            outs[0].ctypes,
            outs[1].ctypes, outs[2].ctypes, outs[3].ctypes, outs[4].ctypes, outs[5].ctypes,
            outs[6].ctypes,
        )  # fmt: skip
        return outs, ins, sizes  # returning the inputs keeps their memory alive during the call

    def log_likelihood(*inputs: Any) -> Any:
        outs = call(True, *inputs)[0]
        return outs[0], outs[3], outs[4], outs[5], outs[6]

    def pullback(weights: Any, da: Any, dq: Any, dp: Any, dr: Any, values: Any, *rest: Any) -> Any:
        out = np.zeros(da.shape), np.zeros(dq.shape), np.zeros(dp.shape), np.zeros(dr.shape)
        apart = False  # rows that share a system were summed, so unequal weights need each again
        for weight in weights:
            apart |= len(dr) == 1 and weight != weights[0]
        for row in range(len(weights) if apart else 1):
            of_row = (
                call(True, values[row : row + 1], *rest)[0][3:]
                if apart
                else (dense(da), dense(dq), dense(dp), dense(dr))
            )
            sources = (
                of_row[0].reshape(-1),
                of_row[1].reshape(-1),
                of_row[2].reshape(-1),
                of_row[3].reshape(-1),
            )
            targets = out[0].reshape(-1), out[1].reshape(-1), out[2].reshape(-1), out[3].reshape(-1)
            for part in range(4):
                source, target, size = sources[part], targets[part], len(sources[part]) // len(dr)
                for system in range(len(dr)):
                    for at in range(system * size, (system + 1) * size):
                        target[at] += weights[row + system] * source[at]
        return out

    def value_slope(*inputs: Any) -> Any:
        _, errors, variances = call(False, *inputs)[0][:3]
        slope = errors.reshape(-1)
        for at, variance in enumerate(variances.reshape(-1)):
            slope[at] = -slope[at] / variance if variance > 0 else 0.0
        return errors

    return Bodies(log_likelihood, pullback, value_slope)
