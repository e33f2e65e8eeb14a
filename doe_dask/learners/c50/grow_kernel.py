"""
Grow an unpruned C5.0 tree from presorted columns.

An entry of a sorted column packs three fields: rank, tag and row. Neighbours have different tags
wherever the class may change between them, and only there can the best cut lie.
"""

import math

import numpy as np
from numba import float32, int32, int64, uint64

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.compiling import compiled

FIELD_BITS = 21
FIELD = (1 << FIELD_BITS) - 1
_TAG = FIELD << FIELD_BITS
# Columns of a tree. A row goes left if its rank is at most CUT; a leaf has FEATURE -1.
FEATURE, CUT, LEFT, RIGHT, START, END = range(6)
# Classes are summed this many at a time, so that their running totals stay in registers.
LANES = 3

_LOG2 = np.polynomial.Chebyshev.interpolate(np.log2, 5, domain=[1, 2])
_C0, _C1, _C2, _C3, _C4, _C5 = _LOG2.convert(kind=np.polynomial.Polynomial).coef.astype(np.float32)
# Per unit of weight, more than the rough logarithm can misplace one cut against another.
_ROUGH_ERROR = 1e-4


@compiled()
def xlog2x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@compiled(fastmath={"contract"})
def _rough_xlog2x(x: np.float32) -> np.float32:
    """Free of calls and branches, so that loops over it vectorise."""
    bits = np.float32(abs(x)).view(np.int32)
    m = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
    mantissa_log = _C0 + m * (_C1 + m * (_C2 + m * (_C3 + m * (_C4 + m * _C5))))
    return x * (float32(int32((bits >> 23) - 127)) + mantissa_log)


@compiled(inline="always")
def _legal_cuts(column: Ints, start: int, end: int, weight: Floats, least: float) -> tuple:
    """The first and last positions after which a cut leaves `least` weight on both sides."""
    last, above = end - 1, 0.0
    while last >= start and (
        above < least or column[last] >> 2 * FIELD_BITS == column[last + 1] >> 2 * FIELD_BITS
    ):
        above += weight[uint64(column[last] & FIELD)]
        last -= 1
    first, below = start, 0.0
    while first <= last:
        below += weight[uint64(column[first] & FIELD)]
        distinct = column[first] >> 2 * FIELD_BITS != column[first + 1] >> 2 * FIELD_BITS
        if distinct and below >= least - 1e-5:
            break
        first += 1
    return first, last


@compiled()
def _list_cuts(
    column: Ints, start: int, first: int, last: int, by_class: Floats, at: Ints, below: Floats
) -> tuple[int, int]:
    """List the promising cuts (next position, class weights below); count them, and all cuts."""
    found, tries = uint64(0), 1
    for c in range(uint64(0), uint64(len(below)), uint64(LANES)):
        d, e = c + uint64(1), c + uint64(2)
        sum_c = sum_d = sum_e = 0.0
        for i in range(uint64(start), uint64(first + 1)):
            row = uint64(column[i] & FIELD)
            sum_c += by_class[row, c]
            sum_d += by_class[row, d]
            sum_e += by_class[row, e]
        below_c, below_d, below_e = below[c], below[d], below[e]
        found, tries, previous, is_cut = uint64(0), 1, column[first], True
        for i in range(uint64(first + 1), uint64(last + 1)):
            entry = column[i]
            change, previous = entry ^ previous, entry
            below_c[found], below_d[found], below_e[found] = sum_c, sum_d, sum_e
            at[found] = i
            tries += change > _TAG | FIELD
            found += uint64(is_cut | (change & _TAG != 0))
            is_cut = False
            row = uint64(entry & FIELD)
            sum_c += by_class[row, c]
            sum_d += by_class[row, d]
            sum_e += by_class[row, e]
        below_c[found], below_d[found], below_e[found] = sum_c, sum_d, sum_e
        at[found] = last + 1
    return int(int64(found)) + 1, tries


@compiled(fastmath={"contract"})
def _least_information(
    below: Floats, found: int, counts: Floats, total: float, rough: Floats, size: Floats
) -> tuple[int, float, float]:
    """Screen the cuts in single precision; give the best one, its bits and its weight below."""
    for j in range(found):
        rough[j] = size[j] = 0
    for c in range(len(counts)):
        count = counts[c]
        for j in range(found):
            low = float32(below[c, j])
            size[j] += low
            rough[j] -= _rough_xlog2x(low) + _rough_xlog2x(float32(count) - low)
    for j in range(found):
        rough[j] += _rough_xlog2x(size[j]) + _rough_xlog2x(float32(total) - size[j])
    # Magnitudes order as their bits do, and a minimum of integers vectorises.
    lowest_bits = int32(0x7F800000)
    for j in range(found):
        lowest_bits = min(lowest_bits, np.float32(abs(rough[j])).view(np.int32))
    bar = float32(np.int32(lowest_bits).view(np.float32) + _ROUGH_ERROR * total)
    best, least, best_size = 0, np.inf, 0.0
    for j in range(found):
        if rough[j] <= bar:
            bits = low_size = 0.0
            for c in range(len(counts)):
                low_size += below[c, j]
                bits -= xlog2x(below[c, j]) + xlog2x(counts[c] - below[c, j])
            bits += xlog2x(low_size) + xlog2x(total - low_size)
            if bits < least - 1e-9:
                best, least, best_size = j, bits, low_size
    return best, least, best_size


@compiled(inline="always")
def _best_gain_ratio(gain: Floats, spread: Floats, total: float, mdl_share: float) -> int:
    """
    The best feature of those whose gain reaches a bar, or -1. As `mdl_share` goes from 0 to 1 the
    bar moves from the average gain to the cost of naming a feature; if negative there is no bar.
    """
    useful, summed = 0, 0.0
    for f in range(len(gain)):
        if gain[f] >= 1e-4:
            useful += 1
            summed += gain[f]
    bar = 0.0
    if useful and mdl_share >= 0:
        bar = (1 - mdl_share) * summed / useful + 0.9 * mdl_share * math.log2(useful) / total
    best, best_ratio = -1, -1.0
    for f in range(len(gain)):
        if gain[f] >= 1e-4 and gain[f] >= 0.999 * bar:
            ratio = gain[f] / spread[f]
            if ratio > best_ratio or (ratio > 0.999 * best_ratio and gain[f] > gain[best]):
                best, best_ratio = f, ratio
    return best


@compiled()
def _send_left(entries: Ints, start: int, end: int, goes_left: Bools, spare: Ints) -> None:
    """Partition every column's entries, keeping both sides sorted."""
    for f in range(len(entries)):
        left, right = uint64(start), uint64(0)
        for i in range(uint64(start), uint64(end)):
            entry = entries[f, i]
            side = uint64(goes_left[uint64(entry & FIELD)])
            entries[f, left] = spare[right] = entry
            left += side
            right += uint64(1) - side
        for i in range(right):
            entries[f, left + i] = spare[i]


@compiled(error_model="numpy")
def grow(
    entries: Ints,
    levels: Floats,
    weight: Floats,
    by_class: Floats,
    n_classes: int,
    min_cases: float,
    leaves_per_case: float,
    mdl_share: float,
) -> Ints:
    """
    A tree on the rows in `entries`, which it reorders. `levels[f, rank]` is a feature's value and
    `by_class` holds each row's weight in its class's column, padded to a multiple of LANES.
    """
    n_features, n = entries.shape
    tree = np.empty((2 * n, 6), np.int64)
    errors = np.empty(2 * n)
    counts = np.empty(n_classes)
    gain, spread = np.empty(n_features), np.empty(n_features)
    cut_at, at = np.empty(n_features, np.int64), np.empty(n + 1, np.int64)
    below = np.empty((by_class.shape[1], n))
    rough, size = np.empty(n, np.float32), np.empty(n, np.float32)
    goes_left = np.empty(len(weight), np.bool_)
    tree[0, START], tree[0, END] = 0, n
    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        start, end = tree[node, START], tree[node, END]
        total = largest = information = 0.0
        for c in range(n_classes):
            count = 0.0
            for i in range(start, end):
                count += by_class[uint64(entries[0, uint64(i)] & FIELD), c]
            counts[c] = count
            total += count
            largest = max(largest, count)
            information -= xlog2x(count)
        information += xlog2x(total)
        tree[node, FEATURE] = -1
        errors[node] = total - largest
        if largest >= 0.999 * total or total < 2 * min_cases or leaves_per_case * total < 1.5:
            continue

        # Single precision, as in C5.0, so that rounding cannot demand one more row.
        least = max(min_cases, min(25.0, np.float64(float32(0.1 * total / n_classes))))
        for f in range(n_features):
            gain[f] = 0.0
            column = entries[f]
            first, last = _legal_cuts(column, start, end, weight, least)
            if first > last:
                continue
            found, tries = _list_cuts(column, start, first, last, by_class, at, below)
            best, bits, low = _least_information(below, found, counts, total, rough, size)
            i = cut_at[f] = at[best] - 1
            span = levels[f, column[end - 1] >> 2 * FIELD_BITS]
            span -= levels[f, column[start] >> 2 * FIELD_BITS]
            gap = levels[f, column[i + 1] >> 2 * FIELD_BITS]
            gap -= levels[f, column[i] >> 2 * FIELD_BITS]
            # A threshold costs the bits that name it: among the cuts, or as a gap in the range.
            gain[f] = (information - bits - math.log2(min(float(tries), span / gap))) / total
            if gain[f] > 0:
                spread[f] = (xlog2x(total) - xlog2x(low) - xlog2x(total - low)) / total
        f = _best_gain_ratio(gain, spread, total, mdl_share)
        if f < 0:
            continue

        middle = cut_at[f] + 1
        cut, beyond = entries[f, middle - 1] >> 2 * FIELD_BITS, entries[f, middle] >> 2 * FIELD_BITS
        halfway = 0.5 * levels[f, cut] + 0.5 * levels[f, beyond]
        while cut + 1 < beyond and levels[f, cut + 1] <= halfway:
            cut += 1
        for i in range(start, end):
            goes_left[uint64(entries[f, i] & FIELD)] = i < middle
        _send_left(entries, start, end, goes_left, at)
        tree[node, FEATURE], tree[node, CUT] = f, cut
        tree[node, LEFT], tree[node, RIGHT] = n_nodes, n_nodes + 1
        tree[n_nodes, START], tree[n_nodes, END] = start, middle
        tree[n_nodes + 1, START], tree[n_nodes + 1, END] = middle, end
        n_nodes += 2

    for node in range(n_nodes - 1, -1, -1):
        if tree[node, FEATURE] >= 0:
            split_errors = errors[tree[node, LEFT]] + errors[tree[node, RIGHT]]
            if split_errors >= 0.999 * errors[node]:
                tree[node, FEATURE] = -1
            else:
                errors[node] = split_errors
    return tree[:n_nodes]
