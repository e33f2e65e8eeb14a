"""A forest's bootstrap samples, and its verdicts on the rows that they leave out."""

import numpy as np
from numba import uint32, uint64

from doe_dask.arrays import Floats, Ints
from doe_dask.compiling import compiled
from doe_dask.learners.trees.growth_kernel import (
    Nodes,
    Rules,
    Workspace,
    draw,
    grow_tree,
    shrink_shares,
)
from doe_dask.learners.trees.split_kernel import Bitmaps
from doe_dask.learners.trees.tally_kernel import Tallies


@compiled(allocates=False)
def draw_bootstrap(state: Ints, weight: Ints) -> None:
    for row in range(len(weight)):
        weight[row] = 0
    for _ in range(len(weight)):
        weight[uint64(draw(state, len(weight)))] += 1


@compiled(allocates=False)
def _descend(
    columns: Floats, feature: Ints, threshold: Floats, left: Ints, waiting: Ints, reached: Ints
) -> None:
    """Take the `waiting` rows to their leaves. They step together, so that their reads overlap."""
    n_waiting = len(waiting) if left[0] else 0
    while n_waiting:
        kept = 0
        for i in range(n_waiting):
            row = waiting[uint64(i)]
            node = reached[row]
            child = uint32(left[node] + (columns[uint32(feature[node]), row] > threshold[node]))
            reached[row] = child
            waiting[uint64(kept)] = row
            kept += left[child] != 0
        n_waiting = kept


@compiled()
def sum_out_of_bag(
    space: Workspace, bitmaps: Bitmaps | None, tallies: Tallies | None, rules: Rules, state: Ints,
    nodes: Nodes, columns: Floats, n_trees: int, smoothings: Floats, sums: Floats,
) -> None:  # fmt: skip
    """Add to `sums[smoothing, row]` the leaf's shares in each tree that did not draw the row."""
    feature, threshold, left, counts = nodes
    n_rows, shares = columns.shape[1], np.empty(counts.shape)
    weight, unseen = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    waiting, reached = np.empty(n_rows, np.uint32), np.empty(n_rows, np.uint32)
    for _ in range(n_trees):
        draw_bootstrap(state, weight)
        n_nodes = grow_tree(space, bitmaps, tallies, weight, rules, state, nodes)
        n_unseen = 0
        for row in range(n_rows):
            unseen[uint64(n_unseen)] = waiting[uint64(n_unseen)] = row
            reached[row] = 0
            n_unseen += weight[row] == 0
        _descend(columns, feature, threshold, left, waiting[:n_unseen], reached)
        for s in range(len(smoothings)):
            shrink_shares(left[:n_nodes], counts, smoothings[s], shares)
            for k in range(counts.shape[1]):
                for i in range(n_unseen):
                    sums[s, unseen[i], k] += shares[reached[unseen[i]], k]
