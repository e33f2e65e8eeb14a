"""Limited-memory BFGS in float32, for any compiled objective."""

from typing import Any

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.compiling import compiled
from doe_dask.learners.nets.lanes import LANES, load, spread
from doe_dask.learners.vectors import aligned, multiply_add, store, total

MEMORY = 16  # steps whose curvature is remembered
WINDOW = 10  # progress is judged over this many steps, since single steps vary widely
BACKTRACKS = 12
LONGEST_STEP = 4.0  # a longer leap can land where the logistics are flat, and stay there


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
