"""
The most informative cut of one sorted column.

An entry of a sorted column packs three fields: rank, tag and row. Neighbours have different tags
wherever the class may change between them, and only there can the best cut lie. A row's weights are
a column for each class and one for all, padded to whole vectors of SUMS.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, float64, int64, uint64

from doe_dask.arrays import Floats, Ints
from doe_dask.compiling import compiled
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
