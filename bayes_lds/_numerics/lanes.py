"""A Numba number type that holds one value for each of 32 rows, so that scalar code is vector code.

Left to itself, the compiler vectorises few of a Kalman filter's loops over rows, because it cannot
rule out that the work arrays overlap; that costs a factor of five. ``+ - * /`` work between lanes
and with plain numbers.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bayes_lds._numerics.compiled import Floats, inlined
from bayes_lds._numerics.parallel import scratch

WIDTH = 32
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)

type Lanes = Any  # exists only inside compiled code


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _to_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _elementwise(emit: Callable[..., Any], *arguments: Any) -> tuple[Any, Callable[..., Any]]:
    def codegen(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_to_vector(context, builder, *pair) for pair in pairs))

    return _lanes(*arguments), codegen


@intrinsic
def fill(_: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _elementwise(lambda _, vector: vector, number)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` where ``a > b``; ``otherwise`` elsewhere, and wherever either is NaN."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", a, b), then, otherwise)

    return _elementwise(emit, a, b, then, otherwise)


@intrinsic
def sqrt(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        kind, symbol = ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.sqrt.v{WIDTH}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [vector])

    return _elementwise(emit, lanes)


def _reduction(name: str, start: float | None) -> Any:
    def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
        arguments = values if start is None else [ir.DoubleType()(start), *values]
        kind = ir.FunctionType(ir.DoubleType(), [each.type for each in arguments])
        symbol = f"llvm.vector.reduce.{name}.v{WIDTH}f64"
        function = cgutils.get_or_insert_function(builder.module, kind, symbol)
        return builder.call(function, arguments, fastmath=("reassoc", "nsz"))

    return intrinsic(lambda _, lanes: (types.float64(lanes), codegen))


total, largest = _reduction("fadd", 0.0), _reduction("fmax", None)  # over the lanes


@intrinsic
def _shift_bits(_: Any, value: Any, left: Any, keep: Any, put: Any) -> Any:
    """Shift each lane's bits left (or right, if negative), mask with ``keep``, and set ``put``."""
    whole = ir.VectorType(ir.IntType(64), WIDTH)
    if not all(isinstance(each, types.IntegerLiteral) for each in (left, keep, put)):
        return None

    def emit(builder: Any, vector: Any, *_: Any) -> Any:
        shift = builder.shl if left.literal_value > 0 else builder.lshr
        bits = shift(builder.bitcast(vector, whole), whole(abs(left.literal_value)))
        bits = builder.and_(bits, whole(keep.literal_value))
        return builder.bitcast(builder.or_(bits, whole(put.literal_value)), _VECTOR)

    return _elementwise(emit, value, left, keep, put)


@inlined
def log(x: Lanes) -> Lanes:
    """For positive, normal numbers; good to about 1e-13."""
    exponent = _shift_bits(x, -52, 0x7FF, 0x4330000000000000) - (2.0**52 + 1023)
    mantissa = _shift_bits(x, 0, 0xFFFFFFFFFFFFF, 0x3FF0000000000000)
    s = (mantissa - math.sqrt(2)) / (mantissa + math.sqrt(2))
    series, square = fill(2 / 15), s * s
    for odd in range(13, 0, -2):
        series = series * square + 2 / odd
    return (exponent + 0.5) * math.log(2) + s * series


@inlined
def exp(x: Lanes) -> Lanes:
    """For numbers below 700; good to about 1e-13. Anything under -600 counts as -600."""
    x = if_greater(x, -600.0, x, -600.0)
    biased = x * (1 / math.log(2)) + (2.0**52 + 1023)  # rounds to a whole number in the low bits
    rest = x - (biased - (2.0**52 + 1023)) * math.log(2)
    series = fill(1.0)
    for order in range(10, 0, -1):
        series = series * (rest * (1 / order)) + 1.0
    return series * _shift_bits(biased, 52, -1, 0)


def _define(instruction: str, *operators: Any) -> None:
    """Straight to one instruction. An overload would be compiled as a function of its own."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        return getattr(builder, instruction)(x, y, flags=("contract", "nsz"))

    def typer(a: Any, b: Any) -> Any:
        return _lanes if _lanes in (a, b) else None

    for each in operators:
        type_callable(each)(lambda _: typer)
        for pair in [
            (_LanesType, types.Any),
            (types.Number, _LanesType),
            (types.Boolean, _LanesType),
        ]:
            lower_builtin(each, *pair)(_elementwise(emit)[1])


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul, operator.imul)
_define("fdiv", operator.truediv, operator.itruediv)


@intrinsic
def as_lanes(_: Any, floats: Any) -> Any:
    """View an array from ``lane_arrays`` as an array of lanes, without its last axis.

    The view does not own the memory, so the array must outlive it: pass it in as an argument.
    """
    viewed = types.Array(_lanes, floats.ndim - 1, "C", aligned=False)

    def codegen(context: Any, builder: Any, _: Any, values: Any) -> Any:
        source = context.make_array(floats)(context, builder, values[0])
        view = context.make_array(viewed)(context, builder)
        context.populate_array(
            view,
            data=builder.bitcast(source.data, view.data.type),
            shape=cgutils.unpack_tuple(builder, source.shape)[:-1],
            strides=cgutils.unpack_tuple(builder, source.strides)[:-1],
            itemsize=8 * WIDTH,
            meminfo=None,
        )
        return view._getvalue()

    return viewed(floats), codegen


def lane_arrays(*shapes: tuple[int, ...]) -> list[Floats]:
    """Scratch floats of each ``(*shape, WIDTH)``, aligned to cache lines, until the next call."""
    sizes = [math.prod(shape) * WIDTH for shape in shapes]
    block = scratch("lanes", sum(sizes) + 8)
    starts = itertools.accumulate(sizes, initial=-block.ctypes.data % 64 // 8)
    return [
        block[start : start + size].reshape(*shape, WIDTH)
        for start, size, shape in zip(starts, sizes, shapes, strict=False)
    ]


def in_lanes(stack: Floats) -> Floats:
    """A copy with its first axis last, and filled up to ``WIDTH`` with repeats of the first."""
    lanes = aligned_copy(np.broadcast_to(stack[0][..., None], (*stack.shape[1:], WIDTH)))
    lanes[..., : len(stack)] = np.moveaxis(stack, 0, -1)
    return lanes


def aligned_copy(values: Floats) -> Floats:
    """A copy that starts on a cache line, so that no load of lanes straddles two."""
    block = np.empty(values.size + 8)
    start = -block.ctypes.data % 64 // 8
    copy = block[start : start + values.size].reshape(values.shape)
    copy[...] = values
    return copy
