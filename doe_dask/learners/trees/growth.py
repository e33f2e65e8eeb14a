"""The tree grower that CART and the random forest share."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.trees.bagging_kernel import sum_out_of_bag
from doe_dask.learners.trees.growth_kernel import Rules, Workspace, grow_tree, shrink_shares
from doe_dask.learners.trees.split_kernel import Bitmaps, make_bitmaps, places_of
from doe_dask.learners.trees.tally_kernel import Tallies, least_mtry_for_tallies, make_tallies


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
        places, most = np.array([places_of(column) for column in self.columns]), 2 * len(y)
        levels = np.empty((len(places), places.max() + 1))
        np.put_along_axis(levels, places, self.columns, axis=1)
        self._n_classes = n_classes
        self._space = Workspace(
            places,
            levels,
            y.astype(np.uint32),
            np.argsort(y, kind="stable").astype(np.uint32),
            np.empty((3, len(y)), np.uint32),
            np.empty((most, 3), np.int64),
            np.empty(len(places), np.uint32),
        )
        self._nodes = (
            np.empty(most, np.int32),
            np.empty(most),
            np.empty(most, np.int32),
            np.empty((most, n_classes)),
        )

    def grow_cart(self, min_split: int, min_leaf: int, max_depth: int) -> GrownTree:
        """Try every feature, and split only where impurity falls."""
        rules = (0, int(min_split), int(min_leaf), int(max_depth))
        return self._grow(np.ones_like(self._space.y), rules, np.zeros(1, np.uint64))

    def grow_random(self, weight: Ints, mtry: int, min_leaf: int, state: Ints) -> GrownTree:
        """Try `mtry` features drawn anew at each node, and split wherever one of them can."""
        return self._grow(weight, self._random_rules(mtry, min_leaf), state)

    def sum_out_of_bag(
        self, n_trees: int, mtry: int, min_leaf: int, state: Ints, smoothings: list[float]
    ) -> Floats:
        """Leaf shares (smoothings, rows, classes) over the random trees that did not draw a row."""
        rules = self._random_rules(mtry, min_leaf)
        sums = np.zeros((len(smoothings), len(self._space.y), self._n_classes))
        growing = self._space, *self._searches(rules), rules, state, self._nodes
        sum_out_of_bag(*growing, self.columns, int(n_trees), np.array(smoothings, float), sums)
        return sums

    def _random_rules(self, mtry: int, min_leaf: int) -> Rules:
        return int(mtry), 2 * int(min_leaf), int(min_leaf), len(self._space.y)

    def _searches(self, rules: Rules) -> tuple[Bitmaps | None, Tallies | None]:
        """The quicker of the two ways to find a split, and None for the other."""
        mtry, _, min_leaf, _ = rules
        # Tallies know only a forest's rules. CART's `mtry` of 0 is below any least.
        if min_leaf == 1 and mtry >= self._least_mtry_for_tallies:
            return None, self._tallies
        return self._bitmaps, None

    @cached_property
    def _least_mtry_for_tallies(self) -> float:
        return least_mtry_for_tallies(self._space.y, len(self.columns))

    @cached_property
    def _bitmaps(self) -> Bitmaps:
        return make_bitmaps(self._space.places, self._n_classes)

    @cached_property
    def _tallies(self) -> Tallies:
        return make_tallies(self._space.places, self._space.y, self._n_classes)

    def _grow(self, weight: Ints, rules: Rules, state: Ints) -> GrownTree:
        n_nodes = grow_tree(self._space, *self._searches(rules), weight, rules, state, self._nodes)
        return GrownTree._make(part[:n_nodes].copy() for part in self._nodes)
