"""The tree grower that CART and the random forest share."""

from typing import NamedTuple

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.trees.growth_kernel import grow_tree, shrink_shares


class GrownTree(NamedTuple):
    """Every node, parents first. A row goes left if its feature is at most the threshold."""

    feature: Ints
    threshold: Floats
    left: Ints  # 0 at a leaf; the right child is the next node
    counts: Floats  # (nodes, classes)

    def shares(self, smoothing: float = 0.0) -> Floats:
        shares = np.empty_like(self.counts)
        shrink_shares(self.left, self.counts, float(smoothing), shares)
        return shares


class Grower:
    """Ranks the columns once, for any number of trees."""

    def __init__(self, X: Floats, y: Ints, n_classes: int) -> None:
        self.columns = np.array(X.T, dtype=np.float64, order="C")
        ranks = [np.unique(column, return_inverse=True)[1] for column in self.columns]
        self._ranks = np.array(ranks, np.uint32)
        self._y = y.astype(np.uint32)
        most = 2 * len(y)
        self._nodes = GrownTree(
            np.empty(most, np.int32),
            np.empty(most),
            np.empty(most, np.int32),
            np.empty((most, n_classes)),
        )

    def grow_cart(self, min_split: int, min_leaf: int, max_depth: int) -> GrownTree:
        """Try every feature, and split only where impurity falls."""
        rules = (0, int(min_split), int(min_leaf), int(max_depth))
        return self._grow(np.ones_like(self._y), rules, np.zeros(1, np.uint64))

    def grow_random(self, weight: Ints, mtry: int, min_leaf: int, state: Ints) -> GrownTree:
        """Try `mtry` features drawn anew at each node, and split wherever one of them can."""
        rules = (int(mtry), 2 * int(min_leaf), int(min_leaf), len(weight))
        return self._grow(weight, rules, state)

    def _grow(self, weight: Ints, rules: tuple[int, int, int, int], state: Ints) -> GrownTree:
        feature, threshold, left, counts = self._nodes
        n = grow_tree(self.columns, self._ranks, self._y, weight, *rules, state, *self._nodes)
        return GrownTree(
            feature[:n].copy(), threshold[:n].copy(), left[:n].copy(), counts[:n].copy()
        )
