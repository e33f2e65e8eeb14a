"""
Grow one Gini tree on ranked columns.

A grown tree lists every node, parents first: `left[node]` is 0 at a leaf, and the right child
follows the left one. Indices in hot loops are unsigned, which spares numba's test for negatives.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types, uint32, uint64
from numba.extending import intrinsic

from doe_dask.arrays import Floats, Ints

# Splits whose scores differ by rounding alone are tied, and the first one found is kept.
TIE_MARGIN = 1 + 1e-13


@intrinsic
def _popcount(context: Any, word: Any) -> tuple[Any, Callable[..., Any]]:
    return types.uint64(types.uint64), lambda _, builder, __, args: builder.ctpop(args[0])


@njit(cache=True, nogil=True)
def _draw(state: Ints, limit: int) -> int:
    """A number in 0..limit-1, by SplitMix64."""
    state[0] += uint64(0x9E3779B97F4A7C15)
    z = state[0]
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(((z >> uint64(32)) * uint64(limit)) >> uint64(32))  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def draw_bootstrap(state: Ints, weight: Floats) -> None:
    for row in range(len(weight)):
        weight[row] = 0.0
    for _ in range(len(weight)):
        weight[_draw(state, len(weight))] += 1.0


@njit(inline="always")
def _sort_rows(
    ranks: Ints, f: int, rows: Ints, start: int, size: int, keys: Ints, bits: Ints, ordered: Ints
) -> None:
    """Ranks are distinct, so a row's place is the number of smaller ones: no branch to guess."""
    for i in range(size):
        keys[uint64(i)] = ranks[uint64(f), rows[uint64(start + i)]]
    words = bits.shape[1]
    if size * size <= 4 * words:
        for i in range(size):
            place = 0
            for j in range(size):
                place += keys[uint64(j)] < keys[uint64(i)]
            ordered[uint64(place)] = rows[uint64(start + i)]
        return
    for i in range(size):
        key = uint64(keys[uint64(i)])
        bits[0, key >> uint64(6)] |= uint64(1) << (key & uint64(63))
    before = uint64(0)
    for word in range(words):
        bits[1, word] = before
        before += _popcount(bits[0, word])
    for i in range(size):
        key = uint64(keys[uint64(i)])
        lower = bits[0, key >> uint64(6)] & ((uint64(1) << (key & uint64(63))) - uint64(1))
        ordered[bits[1, key >> uint64(6)] + _popcount(lower)] = rows[uint64(start + i)]
    for word in range(words):
        bits[0, word] = 0


@njit(cache=True, nogil=True, error_model="numpy")
def grow_tree(
    columns: Floats,
    ranks: Ints,
    y: Ints,
    weight: Floats,
    mtry: int,
    min_split: int,
    min_leaf: int,
    max_depth: int,
    must_gain: bool,
    state: Ints,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    counts: Floats,
) -> int:
    """Fill the last four arrays and return the number of nodes. `mtry` 0 tries all in order."""
    n_features, n_rows = ranks.shape
    n_classes = counts.shape[1]
    rows = np.empty(n_rows, np.uint32)
    keys = np.empty(n_rows, np.uint32)
    ordered = np.empty(n_rows, np.uint32)
    best_order = np.empty(n_rows, np.uint32)
    bits = np.zeros((2, n_rows // 64 + 1), np.uint64)
    spans = np.empty((2 * n_rows, 3), np.int64)  # first row, size and depth of each node
    candidates = np.empty(n_features, np.int64)
    total = np.empty(n_classes, np.float64)
    below = np.empty(n_classes, np.float64)
    for f in range(n_features):
        candidates[f] = f
    size = 0
    for row in range(n_rows):
        rows[size] = uint32(row)
        size += weight[row] > 0
    spans[0, 0], spans[0, 1], spans[0, 2] = 0, size, 0

    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        start, size, depth = spans[node, 0], spans[node, 1], spans[node, 2]
        for k in range(n_classes):
            total[k] = 0.0
        for i in range(size):
            member = rows[uint64(start + i)]
            total[y[member]] += weight[member]
        mass = squares = 0.0
        for k in range(n_classes):
            counts[node, k] = total[k]
            mass += total[k]
            squares += total[k] * total[k]
        feature[node], threshold[node], left[node] = 0, 0.0, 0
        if squares == mass * mass or mass < min_split or depth >= max_depth:
            continue

        # Least Gini impurity is greatest sum over both sides of (squared class counts) / mass.
        best = squares / mass * TIE_MARGIN if must_gain else 0.0
        best_size = 0
        for attempt in range(mtry if mtry else n_features):
            pick = attempt + _draw(state, n_features - attempt) if mtry else attempt
            f = candidates[pick]
            candidates[pick], candidates[attempt] = candidates[attempt], f
            _sort_rows(ranks, f, rows, start, size, keys, bits, ordered)
            for k in range(n_classes):
                below[k] = 0.0
            mass_left = squares_left = 0.0
            squares_right = squares
            cut = 0
            for i in range(size - 1):
                member = ordered[uint64(i)]
                label, w = y[member], weight[member]
                twice = 2.0 * below[label] + w
                below[label] += w
                squares_left += w * twice
                squares_right += w * (twice - 2.0 * total[label])
                mass_left += w
                mass_right = mass - mass_left
                score = squares_left * mass_right + squares_right * mass_left
                if (
                    score > best * (mass_left * mass_right)
                    and min(mass_left, mass_right) >= min_leaf
                    and columns[uint64(f), member] < columns[uint64(f), ordered[uint64(i + 1)]]
                ):
                    best = score / (mass_left * mass_right) * TIE_MARGIN
                    cut = i + 1
            if cut:
                best_size, feature[node] = cut, f
                for i in range(size):
                    best_order[uint64(i)] = ordered[uint64(i)]
        if not best_size:
            continue

        for i in range(size):
            rows[uint64(start + i)] = best_order[uint64(i)]
        low = columns[feature[node], best_order[best_size - 1]]
        high = columns[feature[node], best_order[best_size]]
        middle = low / 2 + high / 2
        threshold[node] = middle if low <= middle < high else low
        left[node] = n_nodes
        spans[n_nodes, 0], spans[n_nodes, 1] = start, best_size
        spans[n_nodes + 1, 0], spans[n_nodes + 1, 1] = start + best_size, size - best_size
        spans[n_nodes, 2] = spans[n_nodes + 1, 2] = depth + 1
        n_nodes += 2
    return n_nodes


@njit(cache=True, nogil=True, error_model="numpy")
def shrink_shares(left: Ints, counts: Floats, smoothing: float, shares: Floats) -> None:
    """Each node's class shares, after adding `smoothing` rows with its parent's shrunk shares."""
    n_classes = counts.shape[1]
    for k in range(n_classes):
        shares[0, k] = 0.0
    for node in range(len(left)):
        mass = smoothing if node else 0.0
        for k in range(n_classes):
            mass += counts[node, k]
        for k in range(n_classes):
            # Until now the node's row has held its parent's shares.
            share = (counts[node, k] + smoothing * shares[node, k]) / mass
            shares[node, k] = share
            if left[node]:
                shares[left[node], k] = shares[left[node] + 1, k] = share


@njit(cache=True, nogil=True)
def add_out_of_bag(
    columns: Floats,
    weight: Floats,
    feature: Ints,
    threshold: Floats,
    left: Ints,
    shares: Floats,
    sums: Floats,
) -> None:
    """Add `shares[s, leaf]` to `sums[s, row]` for each row of weight zero."""
    waiting = np.empty(len(weight), np.uint32)
    reached = np.zeros(len(weight), np.uint32)
    n_waiting = 0
    for row in range(len(weight)):
        waiting[n_waiting] = row
        n_waiting += weight[row] == 0
    # All rows step down together, so that their memory reads overlap.
    while n_waiting and left[0]:
        kept = 0
        for i in range(n_waiting):
            member = waiting[uint64(i)]
            node = reached[member]
            child = uint32(left[node] + (columns[uint32(feature[node]), member] > threshold[node]))
            reached[member] = child
            waiting[uint64(kept)] = member
            kept += left[child] != 0
        n_waiting = kept
    for row in range(len(weight)):
        if weight[row] == 0:
            for s in range(len(sums)):
                for k in range(sums.shape[2]):
                    sums[s, row, k] += shares[s, reached[row], k]
