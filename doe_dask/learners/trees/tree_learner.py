"""
How trees are stored and scored, whichever algorithm grew them.

A split is a row of `splits`: its test, then references to its left and right child. A reference r
>= 0 names a split, and r < 0 names row ~r of `values`, whose row 0 is all zeros. The tests
(`feature`, `threshold`) are distinct and sorted by feature, then threshold.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.compiling import compiled
from doe_dask.learners.base import Learner, StateGrid
from doe_dask.learners.vectors import lowest_bit, popcount

NOTHING = -1  # the leaf that adds zeros
BATCH = 8  # trees that descend together, so that their memory reads overlap


@compiled()
def sum_rows(
    roots: Ints, splits: Ints, feature: Ints, threshold: Floats, values: Floats, X: Floats
) -> Floats:
    """Sums of shape (rows, outputs)."""
    sums = np.zeros((len(X), values.shape[1]))
    waiting = np.empty(len(X), np.uint32)
    reached = np.empty(len(X), np.int32)
    for root in roots:
        for row in range(len(X)):
            waiting[row], reached[row] = row, root
        # All rows step down together, so that their memory reads overlap.
        n_waiting = len(X) if root >= 0 else 0
        while n_waiting:
            kept = 0
            for i in range(n_waiting):
                member = waiting[i]
                split = uint32(reached[member])
                test = uint32(splits[split, 0])
                child = splits[split, uint32(1 + (X[member, feature[test]] > threshold[test]))]
                reached[member], waiting[uint64(kept)] = child, member
                kept += child >= 0
            n_waiting = kept
        for row in range(len(X)):
            for k in range(values.shape[1]):
                sums[row, k] += values[uint32(~reached[row]), k]
    return sums


@compiled()
def states_above(
    feature: Ints, threshold: Floats, states: Floats, order: Ints, n_a: int, from_b: Bools
) -> tuple[Ints, Ints]:
    """
    The states that each test sends right, as a table of bitsets and, for each test, twice its
    row in the table plus its side (0 for A, 1 for B).

    `states` is (features, A's states then B's), and `order` sorts each of its rows. The table
    starts with all of A's states and all of B's.
    """
    n_features, n_states = states.shape
    words = (n_states + 63) // 64
    masks = np.zeros((2 + n_features * (n_states + 1), words), np.uint64)
    mask_of = np.empty(len(feature), np.uint32)
    for state in range(n_states):
        masks[1 if state >= n_a else 0, state >> 6] |= uint64(1) << uint64(state & 63)
    row, test = 1, len(feature) - 1
    for f in range(n_features - 1, -1, -1):
        row += 1
        for place in range(n_states - 1, -1, -1):
            state = order[f, place]
            if (state >= n_a) != from_b[f]:
                continue
            while test >= 0 and feature[test] == f and threshold[test] >= states[f, state]:
                mask_of[test] = 2 * row + from_b[f]
                test -= 1
            for word in range(words):
                masks[row + 1, word] = masks[row, word]
            row += 1
            masks[row, state >> 6] |= uint64(1) << uint64(state & 63)
        while test >= 0 and feature[test] == f:
            mask_of[test] = 2 * row + from_b[f]
            test -= 1
    return masks, mask_of


@compiled()
def sum_grid(
    roots: Ints,
    splits: Ints,
    values: Floats,
    most_nodes: int,
    masks: Ints,
    mask_of: Ints,
    n_a: int,
    n_b: int,
) -> Floats:
    """
    Sums of shape (outputs, A's states, B's states).

    The cells that reach a node are a rectangle, held as one bitset of both sides' states. Children
    are always written to both queues and kept by moving a counter, as a branch would be guessed
    wrongly half of the time.
    """
    words, one = masks.shape[1], uint64(1)
    capacity = BATCH * most_nodes + 1
    sums = np.zeros((values.shape[1], n_a, n_b))
    sets = np.empty((capacity, words), np.uint64)
    inner = np.empty((capacity, 2), np.uint32)  # a split, and its row in `sets`
    leaves = np.empty((capacity, 2), np.uint32)  # a row in `values`, and one in `sets`
    members = np.empty(n_a + n_b, np.uint32)
    for word in range(words):
        sets[0, word] = masks[0, word] | masks[1, word]

    for first in range(0, len(roots), BATCH):
        done = n_inner = n_leaves = uint64(0)
        for tree in range(first, min(first + BATCH, len(roots))):
            inner[n_inner, 0], inner[n_inner, 1] = roots[tree], 0
            leaves[n_leaves, 0], leaves[n_leaves, 1] = ~roots[tree], 0
            n_inner += uint64(roots[tree] >= 0)
            n_leaves += uint64(roots[tree] < NOTHING)
        while done < n_inner:
            split, parent = inner[done, 0], inner[done, 1]
            done += one
            code = uint64(mask_of[uint32(splits[split, 0])])
            mask, side = code >> one, code & one
            to_right = done + done
            to_left = to_right - one
            any_left = any_right = uint64(0)
            word = uint64(0)
            while True:  # a counted loop would be vectorised, which costs more on a few words
                here = sets[parent, word]
                above = here & masks[mask, word]
                below = (here & masks[side, word]) ^ above
                sets[to_left, word], sets[to_right, word] = here ^ above, here ^ below
                any_left |= below
                any_right |= above
                word += one
                if word == uint64(words):
                    break
            for child, row, reached in (
                (splits[split, 1], to_left, any_left != 0),
                (splits[split, 2], to_right, any_right != 0),
            ):
                inner[n_inner, 0], inner[n_inner, 1] = child, row
                leaves[n_leaves, 0], leaves[n_leaves, 1] = ~child, row
                n_inner += uint64(reached & (child >= 0))
                n_leaves += uint64(reached & (child < NOTHING))

        for leaf in range(n_leaves):
            size = size_a = uint64(0)
            for w in range(words):
                bits = sets[leaves[leaf, 1], w]
                size_a += popcount(bits & masks[0, w])
                while bits:
                    members[size] = 64 * w + lowest_bit(bits)
                    size += one
                    bits &= bits - one
            for k in range(values.shape[1]):
                value = values[leaves[leaf, 0], k]
                if value != 0:
                    for i in range(size_a):
                        a = members[i]
                        for j in range(size_a, size):
                            sums[k, a, members[j] - uint64(n_a)] += value
    return sums


class Tree(NamedTuple):
    """Nodes, the root first. A row goes left if its feature is at most the threshold."""

    feature: Ints
    threshold: Floats
    left: Ints  # 0 at a leaf; the right child is the next node
    values: Floats  # (nodes, outputs); read at leaves only


class TreeLearner(Learner):
    """A learner whose probabilities are a function of leaf values summed over trees."""

    def _link(self, sums: Floats) -> Floats:
        """Turn sums of shape (outputs, ...) into probabilities of shape (..., classes)."""
        raise NotImplementedError

    def _store(self, trees: Iterable[Tree]) -> None:
        """Keep the trees in the form that is described above, holding one at a time whole."""
        tables, roots, children, features, thresholds = [], [], [], [], []
        n_splits = n_mixed = self.most_nodes_ = 0
        for tree in trees:
            splits, (mixed, value_rows) = tree.left > 0, _value_rows(tree, n_mixed)
            reference = np.cumsum(splits, dtype=np.int32) + np.int32(n_splits - 1)
            reference[~splits] = ~value_rows
            tables.append(mixed)
            roots.append(reference[0])
            children.append(reference[tree.left[splits, None] + (0, 1)])
            features.append(tree.feature[splits])
            thresholds.append(tree.threshold[splits])
            n_splits, n_mixed = n_splits + len(children[-1]), n_mixed + len(mixed)
            self.most_nodes_ = max(self.most_nodes_, len(splits))
        n_outputs = tables[0].shape[1]
        self.values_ = np.vstack([np.zeros(n_outputs), np.eye(n_outputs), *tables])
        self.roots_ = np.array(roots)
        del tables
        self.feature_, self.threshold_, test = _distinct_tests(features, thresholds)
        self.splits_ = np.column_stack([test, np.concatenate(children)])

    def _predict(self, X: Floats) -> Floats:
        # A read-only or strided X would compile the kernel a second time.
        rows = np.require(X, np.float64, ["C", "W"])
        sums = sum_rows(
            self.roots_, self.splits_, self.feature_, self.threshold_, self.values_, rows
        )
        return self._link(sums.T)

    def _predict_grid(self, grid: StateGrid) -> Floats:
        n_a, n_b = grid.shape
        if not n_a or not n_b:
            return np.empty((n_a, n_b, len(self.classes_)))
        states = np.array(np.vstack([grid.a, grid.b]).T, dtype=np.float64, order="C")
        # The kernels check no bounds, and would send a NaN down an arbitrary branch.
        if len(states) != self.n_features_in_ or not np.isfinite(states).all():
            raise ValueError(f"a grid must have {self.n_features_in_} features, all finite")
        from_b = np.array(grid.from_b, dtype=bool)
        masks = states_above(self.feature_, self.threshold_, states, states.argsort(), n_a, from_b)
        trees = self.roots_, self.splits_, self.values_, int(self.most_nodes_)
        return self._link(sum_grid(*trees, *masks, n_a, n_b))


class ShareLearner(TreeLearner):
    """
    Averages its leaves' class shares. The commonest class is stored as what the others leave over,
    so that its pure leaves, which cover most of a grid, hold zeros and cost nothing to score.
    """

    def _store_shares(self, trees: Iterable[Tree], y: Ints) -> None:
        self.commonest_ = commonest = int(np.bincount(y).argmax())
        self._store(tree._replace(values=np.delete(tree.values, commonest, 1)) for tree in trees)

    def _link(self, sums: Floats) -> Floats:
        n_trees, commonest = len(self.roots_), int(self.commonest_)
        rest = np.maximum(n_trees - sums.sum(axis=0), 0.0)
        return np.stack([*sums[:commonest], rest, *sums[commonest:]], axis=-1) / n_trees


def _value_rows(tree: Tree, earlier: int) -> tuple[Floats, Ints]:
    """
    The tree's mixed leaves, and each leaf's row in a table of values. That table has zeros, the
    unit vectors, so many `earlier` mixed leaves, and then these.
    """
    values = tree.values[tree.left == 0]
    nonzero = np.count_nonzero(values, axis=1)
    unit = (nonzero == 1) & (values.sum(axis=1) == 1)
    mixed = (nonzero > 0) & ~unit
    first = values.shape[1] + earlier
    return values[mixed], np.where(mixed, first + np.cumsum(mixed), unit * (1 + values.argmax(1)))


def _distinct_tests(features: list[Ints], thresholds: list[Floats]) -> tuple[Ints, Floats, Ints]:
    """The features and thresholds of the distinct tests, in order, and each split's among them."""
    feature, threshold = np.concatenate(features), np.concatenate(thresholds)
    test, distinct = np.empty(len(feature), np.int32), [np.empty(0)]
    for f in range(feature.max(initial=-1) + 1):
        cuts, places = np.unique(threshold[feature == f], return_inverse=True)
        test[feature == f] = places + sum(map(len, distinct))
        distinct.append(cuts)
    sizes = [len(cuts) for cuts in distinct[1:]]
    return np.arange(len(sizes), dtype=np.uint32).repeat(sizes), np.concatenate(distinct), test
