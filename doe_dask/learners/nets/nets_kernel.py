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
    logistic,
    spread,
    store,
    total,
)
from doe_dask.learners.nets.lbfgs_kernel import minimise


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
    hidden = np.empty((size + 1) * LANES, np.float32)
    store(hidden, size * LANES, spread(1.0))
    deltas = np.empty(targets.shape[1] * LANES, np.float32)
    sums = np.empty(length * PARTIALS, np.float32)
    return inputs, targets, size, decay, bool(linear), hidden, deltas, sums


@compiled()
def penalised_error(problem: Any, weights: Floats, gradient: Floats) -> float:
    """Summed squared error + decay * sum of squared weights; fills in its gradient."""
    inputs, targets, size, decay, linear, hidden, deltas, sums = problem
    n_inputs, n_columns = inputs.shape[1], targets.shape[1]
    n_outputs = n_columns // 2 if linear else n_columns - 1
    second, one = size * n_inputs, spread(1.0)
    for at in range(0, len(sums), LANES):
        store(sums, at, spread(0.0))
    error = 0.0
    for block in range(len(inputs)):
        x, y = block * n_inputs * LANES, block * n_columns * LANES
        for unit in range(size):
            signal = spread(0.0)
            for i in range(n_inputs):
                weight = weights[np.uintp(unit * n_inputs + i)]
                signal = signal + spread(weight) * load(inputs, x + i * LANES)
            store(hidden, unit * LANES, logistic(signal))
        for output in range(n_outputs):
            first = second + output * (size + 1)
            target = load(targets, y + output * LANES)
            count = load(targets, y + (n_outputs + (output if linear else 0)) * LANES)
            signal = spread(0.0) - target if linear else spread(0.0)
            for unit in range(size + 1):
                weight = weights[np.uintp(first + unit)]
                signal = signal + spread(weight) * load(hidden, unit * LANES)
            if linear:
                delta = signal * count
                error += total(signal * delta)
            else:
                fitted = logistic(signal)
                miss = fitted * count - target
                error += total(miss * miss)
                delta = miss * (fitted - fitted * fitted)
            store(deltas, output * LANES, delta)
            for unit in range(size + 1):
                add_products(sums, (first + unit) * PARTIALS, delta, load(hidden, unit * LANES))
        for unit in range(size):
            delta = spread(0.0)
            for output in range(n_outputs):
                weight = weights[np.uintp(second + output * (size + 1) + unit)]
                delta = delta + spread(weight) * load(deltas, output * LANES)
            activity = load(hidden, unit * LANES)
            # The same slope, rounded in two ways. Changing either would move published numbers.
            if linear:
                delta = delta * (activity - activity * activity)
            else:
                delta = delta * activity * (one - activity)
            for i in range(n_inputs):
                at = (unit * n_inputs + i) * PARTIALS
                add_products(sums, at, delta, load(inputs, x + i * LANES))
    for i in range(second + n_outputs * (size + 1)):
        slope = np.float32(0)
        for partial in range(PARTIALS):
            slope += sums[i * PARTIALS + partial]
        gradient[i] = 2 * (slope + decay * weights[i])
        error += decay * weights[i] * weights[i]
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
        evaluations += minimise(penalised_error, problem, nets[net], units, max_iter, tolerance)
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
                        weight = weights[net, output, unit]
                        signal = signal + spread(weight) * load(hidden, unit * LANES)
                    store(sums, output * LANES, load(sums, output * LANES) + logistic(signal))
            for lane in range(min(LANES, out.shape[1] - block * LANES)):
                whole = 0.0
                for output in range(n_outputs):
                    whole += sums[output, lane]
                for output in range(n_outputs):
                    out[a, block * LANES + lane, output] = sums[output, lane] / whole
