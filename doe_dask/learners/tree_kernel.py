"""
Sum the leaf values of stored trees, over rows or over a grid of states.

Only splits are stored. A reference r >= 0 names a split, and r < 0 names row ~r of `values`.
Row 0 of `values` is all zeros, so reference -1 needs no work.
"""

import numpy as np
from numba import njit, uint32, uint64

from doe_dask.arrays import Bools, Floats, Ints

NOTHING = -1


@njit(cache=True, nogil=True)
def sum_rows(
    roots: Ints, feature: Ints, threshold: Floats, children: Ints, values: Floats, X: Floats
) -> Floats:
    """Sums of shape (rows, outputs)."""
    sums = np.zeros((len(X), values.shape[1]))
    for root in roots:
        for row in range(len(X)):
            node = root
            while node >= 0:
                split = uint32(node)
                node = children[split, uint32(X[row, feature[split]] > threshold[split])]
            for k in range(values.shape[1]):
                sums[row, k] += values[~node, k]
    return sums


@njit(cache=True, nogil=True)
def sum_grid(
    roots: Ints,
    feature: Ints,
    threshold: Floats,
    children: Ints,
    values: Floats,
    states: Floats,
    n_a: int,
    from_b: Bools,
) -> Floats:
    """
    Sums of shape (outputs, A's states, B's states). `states` is (features, A's states then B's).

    A node holds one span of `order` for each side. A split reorders one span in place and cuts it
    in two, which leaves the members of every enclosing span as they were.
    """
    n_features, n_states = states.shape
    n_b = n_states - n_a
    sums = np.zeros((values.shape[1], n_a, n_b))
    order = np.empty(n_states, np.uint32)
    spare = np.empty(n_states, np.uint32)
    for i in range(n_states):
        order[i] = i
    lowest, highest = np.empty(n_features), np.empty(n_features)
    for f in range(n_features):
        lowest[f], highest[f] = np.inf, -np.inf
        for i in range(n_a if from_b[f] else 0, n_states if from_b[f] else n_a):
            lowest[f], highest[f] = min(lowest[f], states[f, i]), max(highest[f], states[f, i])
    # Each pending branch took at least one state away from the current one.
    pending = np.empty((n_states + 1, 5), np.int64)

    for root in roots:
        node, a0, a1, b0, b1, top = np.int64(root), 0, n_a, n_a, n_states, 0
        while True:
            while node >= 0:
                split = uint64(node)
                column, cut = feature[split], threshold[split]
                left, right = children[split, 0], children[split, 1]
                if highest[column] <= cut or lowest[column] > cut:
                    node = right if lowest[column] > cut else left
                    continue
                on_b = from_b[column]
                start, stop = (b0, b1) if on_b else (a0, a1)
                middle, n_right = start, 0
                for i in range(start, stop):
                    state = order[uint64(i)]
                    goes_right = states[column, state] > cut
                    order[uint64(middle)] = spare[uint64(n_right)] = state
                    middle += 1 - goes_right
                    n_right += goes_right
                for i in range(n_right):
                    order[uint64(middle + i)] = spare[uint64(i)]
                slot = uint64(top)
                pending[slot, 0] = right
                pending[slot, 1], pending[slot, 2] = a0 if on_b else middle, a1
                pending[slot, 3], pending[slot, 4] = middle if on_b else b0, b1
                top += (n_right > 0) & (right != NOTHING)
                a1, b1 = (a1, middle) if on_b else (middle, b1)
                node = left if middle > start else NOTHING
            if node != NOTHING:
                for k in range(values.shape[1]):
                    value = values[uint64(~node), k]
                    if value != 0:
                        for i in range(a0, a1):
                            a = order[uint64(i)]
                            for j in range(b0, b1):
                                sums[k, a, uint64(order[uint64(j)] - n_a)] += value
            if not top:
                break
            top -= 1
            slot = uint64(top)
            node, a0, a1 = pending[slot, 0], pending[slot, 1], pending[slot, 2]
            b0, b1 = pending[slot, 3], pending[slot, 4]
    return sums
