"""
Grow an unpruned C5.0 tree, at each node by the most informative cut of a presorted column.

An entry of a sorted column packs three fields: rank, tag and row. Neighbours have different tags
wherever the class may change between them, and only there can the best cut lie. A row's weights are
a column for each class and one for all, padded to whole vectors of SUMS.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint64

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.vectors import (
    aligned,
    as_float32,
    highest,
    lanes_at_most,
    loader,
    lowest_bit,
    rough_log2,
    spreader,
    store,
    total_by_fours,
    where_at_most,
)

FIELD_BITS = 21
FIELD = (1 << FIELD_BITS) - 1
RANK_SHIFT = 2 * FIELD_BITS
_TAG = FIELD << FIELD_BITS
SUMS = 4
_CUTS = 4  # are screened at once
# Per unit of weight, more than the rough logarithm can misplace one cut against another.
_ROUGH_ERROR = 1e-4

load_sums, spread_sums = loader(SUMS), spreader(float64, SUMS)
_load, _spread = loader(_CUTS * SUMS), spreader(float32, _CUTS * SUMS)

# Columns of a tree. A row goes left if its rank is at most CUT; a leaf has FEATURE -1.
FEATURE, CUT, LEFT, RIGHT, START, END = range(6)


class CutSearch(NamedTuple):
    """A node's totals, and scratch space for its promising cuts."""

    counts: Floats  # as a row's weights
    repeated: Floats  # (vectors, 2, _CUTS * SUMS): the counts again and again, and their signs
    at: Ints  # the first position above each cut
    below: Floats  # (vectors, cuts, SUMS): the weights below it
    rough: Floats  # (cuts, SUMS): minus the information left by it, in every lane
    close: Ints  # the cuts that this leaves in doubt


@compiled()
def make_search(n_rows: int, n_classes: int) -> CutSearch:
    vectors = n_classes // SUMS + 1
    repeated = aligned((vectors, 2, _CUTS * SUMS), np.float32)
    for v in range(vectors):
        for lane in range(_CUTS * SUMS):
            repeated[v, 1, lane] = -1 if v * SUMS + lane % SUMS == n_classes else 1
    below = aligned((vectors, n_rows + _CUTS, SUMS), np.float64)
    rough = aligned((n_rows + _CUTS, SUMS), np.float32)
    at, close = np.empty(n_rows, np.int64), np.empty(n_rows + _CUTS, np.int64)
    return CutSearch(np.empty(vectors * SUMS), repeated, at, below, rough, close)


@compiled()
def xlog2x(x: float) -> float:
    return x * math.log2(x) if x > 0 else 0.0


@compiled(inline="always")
def count_classes(search: CutSearch, column: Ints, by_class: Floats) -> None:
    """Start on the node whose entries these are."""
    for v in range(len(search.below)):
        sums = spread_sums(0)
        for i in range(len(column)):
            sums = sums + load_sums(by_class[v], (column[i] & FIELD) * SUMS)
        store(search.counts, v * SUMS, sums)
        for lane in range(_CUTS * SUMS):
            search.repeated[v, 0, lane] = search.counts[v * SUMS + lane % SUMS]


@compiled(inline="always")
def _legal_cuts(column: Ints, weight: Floats, least: float) -> tuple[int, int]:
    """The first and last positions after which a cut leaves `least` weight on both sides."""
    last, above, previous = len(column) - 1, 0.0, -1
    while last >= 0 and (above < least or column[uint64(last)] >> RANK_SHIFT == previous):
        above += weight[uint64(column[uint64(last)] & FIELD)]
        previous = column[uint64(last)] >> RANK_SHIFT
        last -= 1
    first, below = 0, 0.0
    while first <= last:
        below += weight[uint64(column[uint64(first)] & FIELD)]
        distinct = (column[uint64(first)] ^ column[uint64(first + 1)]) >> RANK_SHIFT
        if distinct and below >= least - 1e-5:
            break
        first += 1
    return first, last


@compiled(allocates=False)
def _list_cuts(
    column: Ints, first: int, last: int, by_class: Floats, at: Ints, below: Floats
) -> int:
    """List and count the promising cuts, and repeat the last to fill a screen."""
    sums = spread_sums(0)
    for i in range(first + 1):
        sums = sums + load_sums(by_class, (column[i] & FIELD) * SUMS)
    found, previous = uint64(0), -1  # no row's tag, so that the first cut is listed
    for i in range(uint64(first + 1), uint64(last + 1)):
        entry = column[i]
        store(below, found * uint64(SUMS), sums)
        at[found] = i
        found += uint64((entry ^ previous) & _TAG != 0)
        sums = sums + load_sums(by_class, (entry & FIELD) * SUMS)
        previous = entry
    at[found] = last + 1
    for again in range(_CUTS):
        store(below, (int64(found) + again) * SUMS, sums)
    return int64(found) + 1


@compiled(inline="always")
def _count_values(column: Ints) -> int:
    values = 1
    for i in range(len(column) - 1):
        values += column[i] ^ column[i + 1] > _TAG | FIELD
    return values


@compiled(inline="always")
def _screen(search: CutSearch, found: int) -> float:
    """Fill `rough` in single precision, and give its highest."""
    _, repeated, _, below, rough, _ = search
    top = _spread(-np.inf)
    for start in range(0, found * SUMS, _CUTS * SUMS):
        terms = _spread(0)
        for v in range(len(below)):
            low = as_float32(_load(below, v * below.shape[1] * SUMS + start))
            high = _load(repeated, 2 * v * _CUTS * SUMS) - low
            signs = _load(repeated, (2 * v + 1) * _CUTS * SUMS)
            terms = terms + signs * (low * rough_log2(low) + high * rough_log2(high))
        terms = total_by_fours(terms)
        store(rough, start, terms)
        top = where_at_most(top, terms, terms, top)
    return highest(top)


@compiled(inline="always")
def _information(search: CutSearch, cut: int, n_classes: int, total: float) -> tuple[float, float]:
    """The bits that are left after a cut, and its weight below."""
    bits = size = 0.0
    for c in range(uint64(n_classes)):
        low = search.below[c // uint64(SUMS), uint64(cut), c % uint64(SUMS)]
        size += low
        bits -= xlog2x(low) + xlog2x(search.counts[c] - low)
    return bits + (xlog2x(size) + xlog2x(total - size)), size


@compiled(inline="always")
def _threshold_bits(column: Ints, levels: Floats, above: int, tries: int) -> float:
    """What it costs to name a threshold: among the cuts, or as a gap in the range."""
    span = levels[column[-1] >> RANK_SHIFT] - levels[column[0] >> RANK_SHIFT]
    gap = levels[column[above] >> RANK_SHIFT] - levels[column[above - 1] >> RANK_SHIFT]
    return math.log2(min(float(tries), span / gap))


@compiled(allocates=False, error_model="numpy")
def best_cut(
    search: CutSearch, column: Ints, levels: Floats, weight: Floats, by_class: Floats,
    n_classes: int, total: float, information: float, least: float,
) -> tuple[float, int, float]:  # fmt: skip
    """The cut's gain, which counts only if positive; the entries below it; and their weight."""
    first, last = _legal_cuts(column, weight, least)
    if first > last:
        return 0.0, 0, 0.0
    for v in range(len(by_class)):
        found = _list_cuts(column, first, last, by_class[v], search.at, search.below[v])
    bar = _screen(search, found) - _ROUGH_ERROR * total
    close, n_close = search.close, 0
    for start in range(0, found, _CUTS):
        lanes = lanes_at_most(_spread(bar), _load(search.rough, start * SUMS)) & uint64(0x1111)
        while lanes:
            close[uint64(n_close)] = min(start + lowest_bit(lanes) // SUMS, found - 1)
            lanes &= lanes - uint64(1)
            n_close += 1
    best, tries = close[0], _count_values(column[first : last + 1])
    price = _threshold_bits(column, levels, search.at[best], tries)
    if close[n_close - 1] == best and information + bar + 2 * _ROUGH_ERROR * total < price:
        return 0.0, 0, 0.0  # most features end here, which saves their logarithms
    bits, size = _information(search, best, n_classes, total)
    for cut in close[1:n_close]:
        cut_bits, cut_size = _information(search, cut, n_classes, total)
        if cut_bits < bits - 1e-9:
            best, bits, size = cut, cut_bits, cut_size
            price = _threshold_bits(column, levels, search.at[best], tries)
    return (information - bits - price) / total, search.at[best], size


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


@compiled(allocates=False)
def _send_left(entries: Ints, start: int, end: int, goes_left: Bools, spare: Ints) -> None:
    """Partition every column's entries, keeping both sides sorted."""
    for f in range(len(entries)):
        column, left = entries[f, start:end], uint64(0)
        for i in range(uint64(len(column))):
            entry = column[i]
            column[left] = spare[i - left] = entry
            left += uint64(goes_left[uint64(entry & FIELD)])
        for i in range(uint64(len(column)) - left):
            column[left + i] = spare[i]


@compiled(allocates=False, error_model="numpy")
def _grow_nodes(
    tree: Ints, errors: Floats, entries: Ints, levels: Floats, weight: Floats, by_class: Floats,
    n_classes: int, limits: tuple[float, float, float], scratch: tuple,
) -> int:  # fmt: skip
    """Split nodes until none can be, and count them."""
    min_cases, leaves_per_case, mdl_share = limits
    search, gain, spread, cut_at, goes_left = scratch
    tree[0, START], tree[0, END] = 0, entries.shape[1]
    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        start, end = tree[node, START], tree[node, END]
        count_classes(search, entries[0, start:end], by_class)
        total = largest = information = 0.0
        for c in range(n_classes):
            total += search.counts[c]
            largest = max(largest, search.counts[c])
        tree[node, FEATURE] = -1
        errors[node] = total - largest
        if largest >= 0.999 * total or total < 2 * min_cases or leaves_per_case * total < 1.5:
            continue

        for c in range(n_classes):
            information -= xlog2x(search.counts[c])
        information += xlog2x(total)
        # Single precision, as in C5.0, so that rounding cannot demand one more row.
        least = max(min_cases, min(25.0, np.float64(float32(0.1 * total / n_classes))))
        for f in range(len(entries)):
            gain[f], cut_at[f], low = best_cut(
                search, entries[f, start:end], levels[f], weight, by_class, n_classes, total,
                information, least,
            )  # fmt: skip
            if gain[f] > 0:
                spread[f] = (xlog2x(total) - xlog2x(low) - xlog2x(total - low)) / total
        f = _best_gain_ratio(gain, spread, total, mdl_share)
        if f < 0:
            continue

        middle = start + cut_at[f]
        cut, beyond = entries[f, middle - 1] >> RANK_SHIFT, entries[f, middle] >> RANK_SHIFT
        halfway = 0.5 * levels[f, cut] + 0.5 * levels[f, beyond]
        while cut + 1 < beyond and levels[f, cut + 1] <= halfway:
            cut += 1
        for i in range(uint64(start), uint64(end)):
            goes_left[uint64(entries[f, i] & FIELD)] = i < uint64(middle)
        _send_left(entries, start, end, goes_left, search.at)
        tree[node, FEATURE], tree[node, CUT] = f, cut
        tree[node, LEFT], tree[node, RIGHT] = n_nodes, n_nodes + 1
        tree[n_nodes, START], tree[n_nodes, END] = start, middle
        tree[n_nodes + 1, START], tree[n_nodes + 1, END] = middle, end
        n_nodes += 2
    return n_nodes


@compiled()
def grow(
    entries: Ints, levels: Floats, weight: Floats, by_class: Floats, n_classes: int,
    limits: tuple[float, float, float],
) -> Ints:  # fmt: skip
    """
    A tree on the rows in `entries`, which it reorders. `levels[f, rank]` is a feature's value, and
    the `limits` are `min_cases`, `leaves_per_case` and `mdl_share`.
    """
    n_features, n = entries.shape
    tree, errors = np.empty((2 * n, 6), np.int64), np.empty(2 * n)
    by_feature = np.empty(n_features), np.empty(n_features), np.empty(n_features, np.int64)
    scratch = (make_search(n, n_classes), *by_feature, np.empty(len(weight), np.bool_))
    n_nodes = _grow_nodes(
        tree, errors, entries, levels, weight, by_class, n_classes, limits, scratch
    )
    for node in range(n_nodes - 1, -1, -1):
        if tree[node, FEATURE] >= 0:
            split_errors = errors[tree[node, LEFT]] + errors[tree[node, RIGHT]]
            if split_errors >= 0.999 * errors[node]:
                tree[node, FEATURE] = -1
            else:
                errors[node] = split_errors
    return tree[:n_nodes]
