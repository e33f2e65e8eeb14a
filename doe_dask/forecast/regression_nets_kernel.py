"""
Nets with one logistic hidden layer and linear outputs, fitted by weighted least squares.

The layout is that of learners/nets_kernel.py, whose optimiser this uses. Each output has its own
row weights, since the last years' outcomes are known at short horizons only.
"""

from typing import Any

import numpy as np
from numba import njit

from doe_dask.arrays import Floats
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


@njit(cache=True, nogil=True)
def make_problem(
    inputs: Floats, targets: Floats, counts: Floats, size: int, decay: float, length: int
) -> Any:
    hidden = np.empty((size + 1) * LANES, np.float32)
    store(hidden, size * LANES, spread(1.0))
    deltas = np.empty(targets.shape[1] * LANES, np.float32)
    sums = np.empty(length * PARTIALS, np.float32)
    return inputs, targets, counts, size, decay, hidden, deltas, sums


@njit(cache=True, nogil=True)
def weighted_error(problem: Any, weights: Floats, gradient: Floats) -> float:
    """Sum of count * squared error + decay * sum of squared weights; fills in its gradient."""
    inputs, targets, counts, size, decay, hidden, deltas, sums = problem
    n_inputs, n_outputs = inputs.shape[1], targets.shape[1]
    second = size * n_inputs
    for at in range(0, len(sums), LANES):
        store(sums, at, spread(0.0))
    error = 0.0
    for block in range(len(inputs)):
        x, y = block * n_inputs * LANES, block * n_outputs * LANES
        for unit in range(size):
            signal = spread(0.0)
            for i in range(n_inputs):
                weight = weights[np.uintp(unit * n_inputs + i)]
                signal = signal + spread(weight) * load(inputs, x + i * LANES)
            store(hidden, unit * LANES, logistic(signal))
        for output in range(n_outputs):
            first = second + output * (size + 1)
            miss = spread(0.0) - load(targets, y + output * LANES)
            for unit in range(size + 1):
                miss = miss + spread(weights[np.uintp(first + unit)]) * load(hidden, unit * LANES)
            delta = miss * load(counts, y + output * LANES)
            error += total(miss * delta)
            store(deltas, output * LANES, delta)
            for unit in range(size + 1):
                add_products(sums, (first + unit) * PARTIALS, delta, load(hidden, unit * LANES))
        for unit in range(size):
            delta = spread(0.0)
            for output in range(n_outputs):
                weight = weights[np.uintp(second + output * (size + 1) + unit)]
                delta = delta + spread(weight) * load(deltas, output * LANES)
            activity = load(hidden, unit * LANES)
            delta = delta * (activity - activity * activity)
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


@njit(cache=True, nogil=True, error_model="numpy")
def fit_net(problem: Any, weights: Floats, units: Floats, max_iter: int, tolerance: float) -> int:
    return minimise(weighted_error, problem, weights, units, max_iter, tolerance)
