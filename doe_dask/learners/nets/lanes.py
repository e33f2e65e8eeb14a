"""The nets' arithmetic, on LANES float32 numbers at once."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from doe_dask.arrays import Floats
from doe_dask.learners.vectors import address, aligned, fused, loader, pick, polynomial, spreader
from doe_dask.learners.vectors import store as store  # the partner of `load`

LANES = 64  # enough independent registers to hide the latency of a multiply-add
PARTIALS = 16  # running sums are kept this wide and added up once, at the end

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_SATURATION = 20.0  # the logistic stops 2e-9 short of 0, which keeps products out of the subnormals
# Fit of 2**x on [-1/2, 1/2], highest power first; relative error below 2e-7.
_EXP2 = (1.3264727e-3, 9.6715129e-3, 5.5507336e-2, 2.4022242e-1, 6.9314698e-1, 1.0)

load, load_partials, spread = loader(LANES), loader(PARTIALS), spreader(types.float32, LANES)


def in_blocks(rows: Floats) -> Floats:
    """A table as float32 of shape (blocks, columns, LANES), padded with rows of zeros."""
    n_blocks, n_columns = -(-len(rows) // LANES), rows.shape[1]
    padded = np.zeros((n_blocks * LANES, n_columns), np.float32)
    padded[: len(rows)] = rows
    blocks = aligned((n_blocks, n_columns, LANES), np.float32)
    blocks[:] = padded.reshape(n_blocks, LANES, n_columns).transpose(0, 2, 1)
    return blocks


@intrinsic
def add_products(_: Any, array: Any, position: Any, left: Any, right: Any) -> Any:
    """Add the lanes of left * right to the PARTIALS running sums at the position."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = address(context, builder, signature, args, PARTIALS)
        sums = builder.load(pointer, align=4)
        for start in range(0, LANES, PARTIALS):
            a, b = (pick(builder, side, range(start, start + PARTIALS)) for side in args[2:])
            sums = fused(builder, a, b, sums)
        builder.store(sums, pointer, align=4)

    return types.void(array, types.intp, left, left), emit


@intrinsic
def logistic(_: Any, values: Any) -> Any:
    """1 / (1 + exp(-x)), with exp(-x) taken as 2**whole * polynomial(fraction)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        x = args[0]
        for beyond, limit in ((">", _FLOATS(-_SATURATION)), ("<", _FLOATS(_SATURATION))):
            x = builder.select(builder.fcmp_ordered(beyond, x, limit), x, limit)
        # Adding 1.5 * 2**23 rounds to a whole number and leaves it in the low bits.
        rounder, factor = _FLOATS(1.5 * 2**23), _FLOATS(-math.log2(math.e))
        whole = fused(builder, x, factor, rounder)
        fraction = fused(builder, x, factor, builder.fsub(rounder, whole))
        series = polynomial(builder, _EXP2, fraction)
        exponent = builder.shl(builder.bitcast(whole, _INTS), _INTS(23))
        exp = builder.bitcast(builder.add(builder.bitcast(series, _INTS), exponent), _FLOATS)
        return builder.fdiv(_FLOATS(1.0), builder.fadd(exp, _FLOATS(1.0)))

    return values(values), emit
