"""
Fitting and scoring of nets with one logistic hidden layer, and logistic or linear outputs.

Rows lie across the lanes: data come as (blocks, columns, LANES). A net is one flat vector: each
hidden unit's input weights, then each output's weights with its bias last, then zero padding.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from doe_dask.common.arrays import Floats
from doe_dask.common.compiling import compiled
from doe_dask.learners.vectors import (
    address,
    aligned,
    fused,
    loader,
    multiply_add,
    pick,
    polynomial,
    spreader,
    total,
)
from doe_dask.learners.vectors import store as store  # the partner of `load`

LANES = 64  # enough independent registers to hide the latency of a multiply-add
PARTIALS = 16  # running sums are kept this wide and added up once, at the end
MEMORY = 16  # steps whose curvature is remembered
WINDOW = 10  # progress is judged over this many steps, since single steps vary widely
BACKTRACKS = 12
LONGEST_STEP = 4.0  # a longer leap can land where the logistics are flat, and stay there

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


@compiled(allocates=False)
def _dot(vector: Floats, rows: Floats, start: int) -> float:
    sums = spread(0.0)
    for at in range(0, len(vector), LANES):
        sums = multiply_add(load(vector, at), load(rows, start + at), sums)
    return total(sums)


@compiled(allocates=False)
def _add(vector: Floats, factor: float, rows: Floats, start: int) -> None:
    for at in range(0, len(vector), LANES):
        store(vector, at, multiply_add(spread(factor), load(rows, start + at), load(vector, at)))


@compiled(allocates=False, error_model="numpy")
def _find_direction(
    direction: Floats, steps: Floats, changes: Floats, inverse: Floats, shares: Floats,
    count: int, scale: float,
) -> None:  # fmt: skip
    """Multiply `direction` by the inverse Hessian that the last of `count` steps imply."""
    length, oldest = len(direction), max(count - MEMORY, 0)
    for step in range(count - 1, oldest - 1, -1):
        slot = step % MEMORY
        shares[slot] = inverse[slot] * _dot(direction, steps, slot * length)
        _add(direction, -shares[slot], changes, slot * length)
    for at in range(0, length, LANES):
        store(direction, at, spread(scale) * load(direction, at))
    for step in range(oldest, count):
        slot = step % MEMORY
        share = shares[slot] - inverse[slot] * _dot(direction, changes, slot * length)
        _add(direction, share, steps, slot * length)


@compiled(inline="always")
def minimise(
    objective: Any, problem: Any, point: Floats, units: Floats, max_iter: int, tolerance: float
) -> int:
    """
    Move `point` downhill in place and return the number of evaluations.

    `objective(problem, point, gradient)` returns a positive value and fills the gradient. `units`
    preconditions: it holds a guess at each coordinate's curvature to the power -1/2. Lengths are a
    multiple of LANES. The search ends when a step gains on average less than `tolerance` of the
    value. It is inlined because numba cannot cache a function that takes another.
    """
    length = len(point)
    steps, changes = aligned((2, MEMORY * length), np.float32)
    inverse, shares = np.empty(MEMORY, np.float32), np.empty(MEMORY, np.float32)
    gradient, previous, direction, trial = aligned((4, length), np.float32)
    values = np.empty(WINDOW, np.float32)
    for at in range(0, length, LANES):
        store(gradient, at, spread(0.0))
    value = objective(problem, point, gradient)
    evaluations, count, scale = 1, np.intp(0), 1.0
    for iteration in range(max_iter):
        if iteration >= WINDOW and values[iteration % WINDOW] - value < WINDOW * tolerance * value:
            break
        values[iteration % WINDOW] = value
        for at in range(0, length, LANES):
            store(previous, at, load(gradient, at) * load(units, at))
            store(direction, at, spread(0.0) - load(previous, at))
        _find_direction(direction, steps, changes, inverse, shares, count, scale)
        slope = _dot(direction, previous, np.intp(0))
        for at in range(0, length, LANES):
            store(trial, at, load(direction, at) * load(units, at))
        stride = min(1.0, LONGEST_STEP / np.sqrt(_dot(trial, trial, np.intp(0))))
        reached = value
        for _ in range(BACKTRACKS):
            for at in range(0, length, LANES):
                move = spread(stride) * load(direction, at) * load(units, at)
                store(trial, at, load(point, at) + move)
            reached = objective(problem, trial, gradient)
            evaluations += 1
            if reached <= value + 1e-4 * stride * slope or not slope < 0:
                break
            # The bottom of the parabola through both values, within limits.
            stride *= max(0.1, -0.5 * stride * slope / (reached - value - stride * slope))
        if not reached < value:
            break
        value = reached
        for at in range(0, length, LANES):
            store(point, at, load(trial, at))
            store(direction, at, spread(stride) * load(direction, at))
            store(previous, at, load(gradient, at) * load(units, at) - load(previous, at))
        curvature = _dot(direction, previous, np.intp(0))
        if curvature > -1e-4 * stride * slope:
            slot = count % MEMORY
            for at in range(0, length, LANES):
                store(steps, slot * length + at, load(direction, at))
                store(changes, slot * length + at, load(previous, at))
            inverse[slot] = 1 / curvature
            scale = curvature / _dot(previous, previous, np.intp(0))
            count += 1
        else:
            # The surface bends downwards, so the remembered curvature makes steps too short.
            count, scale = np.intp(0), 4 * scale
    return evaluations


@compiled()
def make_problem(
    inputs: Floats, targets: Floats, size: int, decay: float, length: int, linear: bool = False
) -> Any:
    """
    The data and scratch space of `penalised_error`, for nets of the given padded length.

    `inputs` spans the hidden units' bias. After a column for each output, `targets` has the
    counts that weigh the errors: one column of ones for logistic outputs, and a column for each
    linear output. Counts are 0 in the rows that pad the last block.
    """
    n_outputs = targets.shape[1] // 2 if linear else targets.shape[1] - 1
    hidden = aligned(((size + 1) * LANES,), np.float32)
    outputs = aligned((n_outputs * LANES,), np.float32)
    store(hidden, size * LANES, spread(1.0))
    sums, weights = aligned((length * PARTIALS,), np.float32), aligned((length,), np.float32)
    return inputs, targets, size, decay, bool(linear), hidden, outputs, sums, weights


@compiled(inline="always")
def _weighted_sum(
    weights: Floats, first: int, step: int, columns: Floats, start: int, count: int
) -> Any:
    signal = spread(0.0)
    for i in range(count):
        weight = spread(weights[np.uintp(first + i * step)])
        signal = multiply_add(weight, load(columns, start + i * LANES), signal)
    return signal


@compiled(inline="always")
def _squash(signals: Floats, count: int) -> None:
    """In a loop of their own, the logistics' long chains of steps overlap."""
    for at in range(0, count * LANES, LANES):
        store(signals, at, logistic(load(signals, at)))


@compiled(inline="always")
def _add_slopes(
    sums: Floats, first: int, delta: Any, columns: Floats, start: int, count: int
) -> None:
    for i in range(count):
        add_products(sums, (first + i) * PARTIALS, delta, load(columns, start + i * LANES))


@compiled(allocates=False)
def penalised_error(problem: Any, weights: Floats, gradient: Floats) -> float:
    """Summed squared error + decay * sum of squared weights; fills in its gradient."""
    inputs, targets, size, decay, linear, hidden, outputs, sums, _ = problem
    n_inputs, n_columns, n_outputs = inputs.shape[1], targets.shape[1], len(outputs) // LANES
    second, error = size * n_inputs, 0.0
    for at in range(0, len(sums), LANES):
        store(sums, at, spread(0.0))
    for block in range(len(inputs)):
        x, y, squares = block * n_inputs * LANES, block * n_columns * LANES, spread(0.0)
        for unit in range(size):
            signal = _weighted_sum(weights, unit * n_inputs, 1, inputs, x, n_inputs)
            store(hidden, unit * LANES, signal)
        _squash(hidden, size)
        for output in range(n_outputs):
            first = second + output * (size + 1)
            store(outputs, output * LANES, _weighted_sum(weights, first, 1, hidden, 0, size + 1))
        _squash(outputs, 0 if linear else n_outputs)
        for output in range(n_outputs):
            fitted, target = load(outputs, output * LANES), load(targets, y + output * LANES)
            count = load(targets, y + (n_outputs + (output if linear else 0)) * LANES)
            delta = (fitted - target) * count
            squares = multiply_add(fitted - target, delta, squares)
            if not linear:
                delta = delta * (fitted * (spread(1.0) - fitted))
            store(outputs, output * LANES, delta)
            _add_slopes(sums, second + output * (size + 1), delta, hidden, 0, size + 1)
        error += total(squares)
        for unit in range(size):
            activity = load(hidden, unit * LANES)
            delta = _weighted_sum(weights, second + unit, size + 1, outputs, 0, n_outputs)
            delta = delta * (activity * (spread(1.0) - activity))
            _add_slopes(sums, unit * n_inputs, delta, inputs, x, n_inputs)
    for i in range(second + n_outputs * (size + 1)):
        gradient[i] = 2 * (total(load_partials(sums, i * PARTIALS)) + decay * weights[i])
        error += decay * weights[i] * weights[i]
    return error


@compiled(allocates=False)
def _shift_biases(problem: Any, net: Floats, by: float, shifted: Floats) -> None:
    """The same outputs, if each hidden unit is counted from `by` further up."""
    inputs, _, size, _, _, _, outputs, _, _ = problem
    for at in range(0, len(net), LANES):
        store(shifted, at, load(net, at))
    for output in range(len(outputs) // LANES):
        first = size * inputs.shape[1] + output * (size + 1)
        for unit in range(size):
            shifted[first + size] += np.float32(by) * shifted[first + unit]


@compiled(allocates=False)
def _centred_error(problem: Any, centred: Floats, gradient: Floats) -> float:
    """With hidden units counted from 1/2, no weight does its bias's work: a shorter search."""
    inputs, _, size, _, _, _, outputs, _, weights = problem
    _shift_biases(problem, centred, -0.5, weights)
    error = penalised_error(problem, weights, gradient)
    for output in range(len(outputs) // LANES):
        first = size * inputs.shape[1] + output * (size + 1)
        for unit in range(size):
            gradient[first + unit] -= np.float32(0.5) * gradient[first + size]
    return error


@compiled(error_model="numpy")
def fit_nets(
    inputs: Floats, targets: Floats, size: int, decay: float, nets: Floats, units: Floats,
    max_iter: int, tolerance: float, linear: bool = False,
) -> int:  # fmt: skip
    """Fit each row of `nets` in place from its start; return the number of evaluations."""
    problem = make_problem(inputs, targets, size, decay, nets.shape[1], linear)
    evaluations = 0
    for net in range(len(nets)):
        _shift_biases(problem, nets[net], 0.5, nets[net])
        evaluations += minimise(_centred_error, problem, nets[net], units, max_iter, tolerance)
        _shift_biases(problem, nets[net], -0.5, nets[net])
    return evaluations


@compiled(error_model="numpy")
def score_pairs(part_a: Floats, part_b: Floats, weights: Floats, out: Floats) -> None:
    """
    Fill `out` (A, B, outputs) with the nets' summed outputs, scaled to add up to one.

    The hidden units' signals are part_a (A, all units) + part_b (blocks of B, all units, LANES);
    `weights` is (nets, outputs, size + 1).
    """
    n_nets, n_outputs, size = weights.shape[0], weights.shape[1], weights.shape[2] - 1
    hidden = np.empty(size * LANES, np.float32)
    sums = np.empty((n_outputs, LANES), np.float32)
    for block in range(len(part_b)):
        for a in range(len(part_a)):
            for output in range(n_outputs):
                store(sums, output * LANES, spread(0.0))
            for net in range(n_nets):
                for unit in range(size):
                    from_b = load(part_b, ((block * n_nets + net) * size + unit) * LANES)
                    signal = spread(part_a[a, net * size + unit]) + from_b
                    store(hidden, unit * LANES, logistic(signal))
                for output in range(n_outputs):
                    signal = spread(weights[net, output, size])
                    for unit in range(size):
                        weight = spread(weights[net, output, unit])
                        signal = multiply_add(weight, load(hidden, unit * LANES), signal)
                    store(sums, output * LANES, load(sums, output * LANES) + logistic(signal))
            for lane in range(min(LANES, out.shape[1] - block * LANES)):
                whole = 0.0
                for output in range(n_outputs):
                    whole += sums[output, lane]
                for output in range(n_outputs):
                    out[a, block * LANES + lane, output] = sums[output, lane] / whole
