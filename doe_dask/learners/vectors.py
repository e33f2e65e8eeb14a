"""
Arithmetic on short vectors that stay in registers, for numba kernels.

LLVM splits each operation over the registers that the processor has. The order of every sum and
rounding is fixed here, so results are the same on all processors that have a fused multiply-add.
Arrays must be C-contiguous, positions count elements from the array's start, and nothing is
bounds-checked.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

_LOG2_FIT = np.polynomial.Chebyshev.interpolate(np.log2, 5, domain=[1, 2])
_LOG2 = _LOG2_FIT.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist()


@register_jitable
def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An empty array that starts on a cache line: loads that straddle two are slower."""
    size = 1
    for length in shape:
        size *= length
    space = np.empty(size + 32, dtype)
    return space[-np.intp(space.ctypes.data) % 64 // space.itemsize :][:size].reshape(shape)


class Vector(types.Type):
    """The numba type of `width` numbers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """That of `width` numbers, for an intrinsic whose arguments begin (array, position)."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    vector = context.get_value_type(Vector(signature.args[0].dtype, width))
    return builder.bitcast(builder.gep(data, [args[1]]), vector.as_pointer())


def pick(builder: Any, vector: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def loader(width: int) -> Any:
    """Makes `load(array, position)`."""

    def load(_: Any, array: Any, position: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(address(context, builder, signature, args, width), align=1)

        return Vector(array.dtype, width)(array, types.intp), emit

    return intrinsic(load)


def spreader(dtype: Any, width: int) -> Any:
    """Makes `spread(number)`, which puts the number in every lane."""

    def spread(_: Any, number: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            empty = context.get_value_type(signature.return_type)(None)
            first = builder.insert_element(empty, args[0], ir.IntType(32)(0))
            return pick(builder, first, [0] * width)

        return Vector(dtype, width)(dtype), emit

    return intrinsic(spread)


@intrinsic
def store(_: Any, array: Any, position: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, signature, args, values.width), align=1)

    return types.void(array, types.intp, Vector(array.dtype, values.width)), emit


@intrinsic
def as_float32(_: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convert = builder.fptrunc if values.dtype in types.real_domain else builder.sitofp
        return convert(args[0], context.get_value_type(signature.return_type))

    return Vector(types.float32, values.width)(values), emit


def fused(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    """left * right + addend in float32, rounded once by any processor that can."""
    signature = ir.FunctionType(left.type, [left.type] * 3)
    name = f"llvm.fmuladd.v{left.type.count}f32"
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, (left, right, addend))


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return left(left, left, left), lambda _, builder, __, args: fused(builder, *args)


def polynomial(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    """By Horner's rule, from the highest power."""
    series = x.type(coefficients[0])
    for coefficient in coefficients[1:]:
        series = fused(builder, series, x, x.type(coefficient))
    return series


@intrinsic
def rough_log2(_: Any, values: Any) -> Any:
    """Of the magnitudes of float32 numbers, to 2e-5. It is finite even at zero."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, ints = args[0].type, ir.VectorType(ir.IntType(32), values.width)
        bits = builder.bitcast(args[0], ints)
        power = builder.sub(builder.and_(builder.lshr(bits, ints(23)), ints(255)), ints(127))
        mantissa = builder.or_(builder.and_(bits, ints(0x7FFFFF)), ints(0x3F800000))
        series = polynomial(builder, _LOG2, builder.bitcast(mantissa, floats))
        return builder.fadd(builder.sitofp(power, floats), series)

    return values(values), emit


@intrinsic
def total_by_fours(_: Any, values: Any) -> Any:
    """In every lane, the sum of its group of four."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        for step in (1, 2):
            partners = pick(builder, sums, (lane ^ step for lane in range(values.width)))
            sums = builder.fadd(sums, partners)
        return sums

    return values(values), emit


def _at_most(builder: Any, kind: Vector, left: Any, right: Any) -> Any:
    if kind.dtype in types.real_domain:
        return builder.fcmp_ordered("<=", left, right)
    return builder.icmp_signed("<=", left, right)


@intrinsic
def where_at_most(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_at_most(builder, left, *args[:2]), *args[2:])

    return then(left, left, then, then), emit


@intrinsic
def lanes_at_most(_: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which `left` is at most `right`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(_at_most(builder, left, *args), ir.IntType(left.width))
        return builder.zext(bits, ir.IntType(64))

    return types.uint64(left, left), emit


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit that is set, or 64."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


def _fold(combine: Callable[..., Any]) -> Any:
    """Makes a function that combines the halves of a vector until one number is left."""

    def fold(_: Any, values: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rest, width = args[0], values.width
            while width := width // 2:
                halves = (pick(builder, rest, range(start, start + width)) for start in (0, width))
                rest = combine(builder, *halves)
            return builder.extract_element(rest, ir.IntType(32)(0))

        return values.dtype(values), emit

    return intrinsic(fold)


total = _fold(lambda builder, a, b: builder.fadd(a, b))
highest = _fold(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @lower_builtin(function, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if signature.return_type.dtype in types.real_domain:
            return getattr(builder, f"f{instruction}")(*args)
        return getattr(builder, instruction)(*args)

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) and left == right else None


_define_operator(operator.add, "add")
_define_operator(operator.sub, "sub")
_define_operator(operator.mul, "mul")
_define_operator(operator.truediv, "div")
