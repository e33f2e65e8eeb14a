"""The RBF kernel, the support vector dual and Platt's sigmoid, as loops that vectorise."""

from typing import NamedTuple

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled

TOLERANCE = 1e-3  # on the optimality gap, as in kernlab and libsvm
MAX_STEPS = 10_000_000
# A non-negative float32 orders like its bits. With a row number in the low bits, one integer
# maximum, which vectorises, finds a nearly best row.
ROW_BITS = 2**15 - 1
ZERO, ONE, FLATTEST = np.float32(0), np.float32(1), np.float32(1e-7)


class KernelCache(NamedTuple):
    """Rows of a kernel matrix, computed when first needed; when full, the oldest gives way."""

    points: Floats  # (rows, features)
    columns: Floats  # (features, rows)
    sigma: float
    values: Floats  # (slots, rows), float32
    slots: Ints  # each row's slot, or -1
    owners: Ints  # each slot's row, or -1
    last_filled: Ints  # one slot number


@compiled(fastmath={"contract"})
def rbf(points: Floats, columns: Floats, sigma: float) -> Floats:
    """exp(-sigma d^2) to 1e-13, between (points, features) and (features, rows)."""
    kernel = np.zeros((len(points), columns.shape[1]))
    for i in range(len(points)):
        row = kernel[i]
        for f in range(len(columns)):
            value = points[i, f]
            for t in range(len(row)):
                row[t] += (columns[f, t] - value) * (columns[f, t] - value)
        for t in range(len(row)):
            # libm's exp does not vectorise. The floor keeps later products clear of denormals.
            x = max(-sigma * row[t], -40.0) * (1 / 256)
            power = 1 / 24 + x * (1 / 120 + x * (1 / 720))
            power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * power)))
            for _ in range(8):
                power *= power
            row[t] = power
    return kernel


@compiled()
def _load(kernel: KernelCache, row: int, spared: int) -> None:
    """Give `row` a slot, but not the one that holds row `spared`."""
    slot = (kernel.last_filled[0] + 1) % len(kernel.owners)
    if kernel.owners[slot] == spared:
        slot = (slot + 1) % len(kernel.owners)
    if kernel.owners[slot] >= 0:
        kernel.slots[kernel.owners[slot]] = -1
    kernel.slots[row], kernel.owners[slot], kernel.last_filled[0] = slot, row, slot
    exact = rbf(kernel.points[row : row + 1], kernel.columns, kernel.sigma)
    for t in range(len(kernel.slots)):
        kernel.values[slot, t] = exact[0, t]


@compiled()
def _key(value: np.float32, row: int) -> np.int32:
    return np.int32((np.float32(value).view(np.int32) & ~ROW_BITS) | row)


@compiled(allocates=False, error_model="numpy")
def _partner(similarity: Floats, residual: Floats, no_fall: Floats, top: np.float32) -> int:
    """The row whose weight is best lowered, by second-order gain, or -1 if none is worth it."""
    best, widest = np.int32(0), np.int32(0)
    for t in range(len(residual)):
        gap = top - residual[t] + no_fall[t]
        gap = gap if gap > ZERO else ZERO
        best = max(best, _key(gap * gap / (ONE - similarity[t] + FLATTEST), t))
        widest = max(widest, np.float32(gap).view(np.int32))
    return int(best & ROW_BITS) if widest >= np.float32(TOLERANCE).view(np.int32) else -1


@compiled(allocates=False)
def _move(
    row_i: Floats, row_j: Floats, j: int, step: float, residual: Floats, no_rise: Floats
) -> int:
    """Update the residuals for weight moved from row j to row i; return the best to raise next."""
    size, best = np.float32(step), np.int32(0)
    level = residual[j] - size * (row_i[j] - row_j[j])
    for t in range(len(residual)):
        value = residual[t] - size * (row_i[t] - row_j[t])
        residual[t] = value
        excess = value - level + no_rise[t]
        best = max(best, _key(excess if excess > ZERO else ZERO, t))
    return int(best & ROW_BITS) if best > ROW_BITS else j


@compiled(error_model="numpy")
def solve_dual(
    kernel: KernelCache, signs: Floats, cost: float, weights: Floats, residual: Floats
) -> float:
    """
    Sequential minimal optimisation (Fan, Chen and Lin 2005), in place, from a feasible start.

    `signs` is +1 or -1, or 0 for a row left out. Each weight lies between 0 and its sign, and
    `residual` is signs - cost * kernel @ weights. Returns the intercept, or NaN if unconverged.
    """
    rows, values, slots = len(signs), kernel.values, kernel.slots
    no_rise, no_fall = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for t in range(rows):
        no_rise[t] = 0.0 if weights[t] < max(signs[t], 0.0) else -np.inf
        no_fall[t] = 0.0 if weights[t] > min(signs[t], 0.0) else -np.inf
    steps = 0
    while steps < MAX_STEPS:
        # The inner loop's choices are approximate, so only this exact scan may end the search.
        i, top, bottom = 0, -np.inf, np.inf
        for t in range(rows):
            if residual[t] + no_rise[t] > top:
                i, top = t, residual[t]
            bottom = min(bottom, residual[t] - no_fall[t])
        if top == -np.inf or bottom == np.inf:  # one class, or none, is left in
            return 1.0 if bottom == np.inf else -1.0
        before = steps
        while steps < MAX_STEPS:
            if slots[i] < 0:
                _load(kernel, i, i)
            j = _partner(values[slots[i]], residual, no_fall, residual[i])
            if j < 0:
                break
            if slots[j] < 0:
                _load(kernel, j, i)
            ceiling, floor = max(signs[i], 0.0), min(signs[j], 0.0)
            room_i, room_j = ceiling - weights[i], weights[j] - floor
            curvature = 2 * cost * (1 - values[slots[i], j] + FLATTEST)
            step = min((residual[i] - residual[j]) / curvature, room_i, room_j)
            weights[i] = ceiling if step == room_i else weights[i] + step
            weights[j] = floor if step == room_j else weights[j] - step
            no_rise[i], no_fall[i] = 0.0 if weights[i] < ceiling else -np.inf, 0.0
            no_rise[j], no_fall[j] = 0.0, 0.0 if weights[j] > floor else -np.inf
            i = _move(values[slots[i]], values[slots[j]], j, cost * step, residual, no_rise)
            steps += 1
        if steps == before:
            total, free = 0.0, 0
            for t in range(rows):
                if no_rise[t] == 0 and no_fall[t] == 0:
                    total, free = total + residual[t], free + 1
            return total / free if free else (top + bottom) / 2
    return np.nan


@compiled(error_model="numpy")
def fit_sigmoid(decisions: Floats, positive: Bools) -> tuple[float, float]:
    """Slope and offset of Platt's P(positive) = logistic(slope * decision + offset)."""
    positives = 0
    for flag in positive:
        positives += flag
    negatives = len(positive) - positives
    high, low = (positives + 1) / (positives + 2), 1 / (negatives + 2)
    slope, offset = 0.0, np.log((positives + 1) / (negatives + 1))
    best, slope_step, offset_step = np.inf, 0.0, 0.0
    for _ in range(200):
        # The small ridge keeps Newton's step finite when all decisions are equal.
        loss, g_slope, g_offset, h_slope, h_cross, h_offset = 0.0, 0.0, 0.0, 1e-6, 0.0, 1e-6
        product = 1.0  # one logarithm serves many rows
        for t, decision in enumerate(decisions):
            target = high if positive[t] else low
            index = (slope + slope_step) * decision + offset + offset_step
            odds = np.exp(-abs(index))
            likelier = 1 / (1 + odds)
            loss += max(index, 0.0) - target * index
            product *= likelier
            if t % 512 == 511 or t == len(decisions) - 1:
                loss, product = loss - np.log(product), 1.0
            miss = target - (likelier if index > 0 else odds * likelier)
            weight = odds * likelier * likelier
            g_slope, g_offset = g_slope + miss * decision, g_offset + miss
            h_slope, h_offset = h_slope + weight * decision * decision, h_offset + weight
            h_cross += weight * decision
        if loss > best:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        best, slope, offset = loss, slope + slope_step, offset + offset_step
        determinant = h_slope * h_offset - h_cross * h_cross
        slope_step = (h_offset * g_slope - h_cross * g_offset) / determinant
        offset_step = (h_slope * g_offset - h_cross * g_slope) / determinant
        if slope_step * g_slope + offset_step * g_offset < 1e-7:
            break
    return slope, offset
