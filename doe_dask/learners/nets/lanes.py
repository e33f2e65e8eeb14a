"""
Arithmetic on LANES float32 numbers at once, for numba kernels.

LLVM splits each operation over the registers the processor has. The order of every sum is fixed
here, so results do not depend on register width or memory alignment. Arrays must be C-contiguous
float32, positions count elements from the array's start, and nothing is bounds-checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from doe_dask.arrays import Floats

LANES = 64  # enough independent registers to hide the latency of a multiply-add
PARTIALS = 8  # running sums are kept this wide and added up once, at the end

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_FUSE = ("contract",)
_SATURATION = 20.0  # the logistic stops 2e-9 short of 0, which keeps products out of the subnormals
# Fit of 2**x on [-1/2, 1/2], highest power first; relative error below 2e-7.
_EXP2 = (1.3264727e-3, 9.6715129e-3, 5.5507336e-2, 2.4022242e-1, 6.9314698e-1, 1.0)


class _Lanes(types.Type):
    """The numba type of LANES float32 numbers."""


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def in_blocks(rows: Floats) -> Floats:
    """A table as float32 of shape (blocks, columns, LANES), padded with rows of zeros."""
    n_blocks, n_columns = -(-len(rows) // LANES), rows.shape[1]
    padded = np.zeros((n_blocks * LANES, n_columns), np.float32)
    padded[: len(rows)] = rows
    # Start on a cache line: loads that straddle two are slower.
    space = np.empty(padded.size + 16, np.float32)
    blocks = space[-space.ctypes.data % 64 // 4 :][: padded.size].reshape(
        n_blocks, n_columns, LANES
    )
    blocks[:] = padded.reshape(n_blocks, LANES, n_columns).transpose(0, 2, 1)
    return blocks


def _pointer(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """The address of `width` numbers, for an intrinsic whose arguments begin (array, position)."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = ir.VectorType(ir.FloatType(), width)
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def load(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, LANES), align=4)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, position: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, signature, args, LANES), align=4)

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), args[0], ir.IntType(32)(0))
        return _pick(builder, first, [0] * LANES)

    return _lanes(types.float32), emit


@intrinsic
def add_products(_: Any, array: Any, position: Any, left: Any, right: Any) -> Any:
    """Add the lanes of left * right to the PARTIALS running sums at the position."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, signature, args, PARTIALS)
        sums = builder.load(pointer, align=4)
        for start in range(0, LANES, PARTIALS):
            a, b = (_pick(builder, v, range(start, start + PARTIALS)) for v in args[2:])
            sums = builder.fadd(sums, builder.fmul(a, b, flags=_FUSE), flags=_FUSE)
        builder.store(sums, pointer, align=4)

    return types.void(array, types.intp, _lanes, _lanes), emit


@intrinsic
def total(_: Any, values: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, width = args[0], LANES
        while width := width // 2:
            halves = (_pick(builder, sums, range(start, start + width)) for start in (0, width))
            sums = builder.fadd(*halves)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float32(_lanes), emit


@intrinsic
def logistic(_: Any, values: Any) -> Any:
    """1 / (1 + exp(-x)), with exp(-x) taken as 2**whole * polynomial(fraction)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for beyond, limit in ((">", _FLOATS(-_SATURATION)), ("<", _FLOATS(_SATURATION))):
            x = builder.select(builder.fcmp_ordered(beyond, x, limit), x, limit)
        power = builder.fmul(x, _FLOATS(-math.log2(math.e)), flags=_FUSE)
        # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits.
        rounder = _FLOATS(1.5 * 2**23)
        whole = builder.fadd(power, rounder, flags=_FUSE)
        fraction = builder.fsub(power, builder.fsub(whole, rounder), flags=_FUSE)
        series = _FLOATS(_EXP2[0])
        for coefficient in _EXP2[1:]:
            product = builder.fmul(series, fraction, flags=_FUSE)
            series = builder.fadd(product, _FLOATS(coefficient), flags=_FUSE)
        exponent = builder.shl(builder.bitcast(whole, _INTS), _INTS(23))
        exp = builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)
        return builder.fdiv(_FLOATS(1.0), builder.fadd(exp, _FLOATS(1.0)))

    return _lanes(_lanes), emit


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @lower_builtin(function, _Lanes, _Lanes)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=_FUSE)

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
