"""Grow an unpruned C5.0 tree from presorted columns, whose entries `cut_kernel` describes."""

import math

import numpy as np
from numba import float32, uint64

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.compiling import compiled
from doe_dask.learners.c50.cut_kernel import (
    FIELD,
    RANK_SHIFT,
    best_cut,
    count_classes,
    make_search,
    xlog2x,
)

# Columns of a tree. A row goes left if its rank is at most CUT; a leaf has FEATURE -1.
FEATURE, CUT, LEFT, RIGHT, START, END = range(6)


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
