"""
Fitting and scoring of nets with one logistic hidden layer, and logistic or linear outputs.

Rows lie across the lanes: data come as (blocks, columns, LANES). A net is one flat vector: each
hidden unit's input weights, then each output's weights with its bias last, then zero padding.
"""

from typing import Any

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.compiling import compiled
from doe_dask.learners.nets.lanes import (
    LANES,
    PARTIALS,
    add_products,
    load,
    load_partials,
    logistic,
    spread,
)
from doe_dask.learners.nets.lbfgs_kernel import minimise
from doe_dask.learners.vectors import aligned, multiply_add, store, total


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
