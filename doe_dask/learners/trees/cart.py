"""One classification tree, grown and pruned as R's rpart does it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, Setting, require
from doe_dask.learners.settings import Count, Flag, NotNegative, group_settings, with_settings
from doe_dask.learners.trees.growth import Grower, GrownTree
from doe_dask.learners.trees.tree_learner import ShareLearner, Tree

DEEPEST = 30  # rpart's limit


@with_settings
class Cart(ShareLearner):
    """
    A Gini tree whose leaves predict their class shares.

    A node of fewer than `min_split` rows is not split, and a leaf holds at least `min_leaf`. A
    branch stays if, per split, it corrects more than the fraction `cp` of the root's errors.

    `tune_by_splits` tunes as caret's rpart2 does: each depth below the greatest on offer is judged
    by the deepest tree pruned back to that many *splits*. Fitting always treats it as a depth.
    """

    summary = "One decision tree."
    price = Price(6e-4, 0.008, 0.03, shared=("max_depth", "cp"), setup=0.002)

    max_depth: Count = 30
    cp: NotNegative = 0.01
    min_split: Count = 20
    min_leaf: Count = 7
    tune_by_splits: Flag = False

    def check_params(self) -> None:
        super().check_params()
        require(self.max_depth <= DEEPEST, "max_depth", f"at most {DEEPEST}", self.max_depth)

    def _fit(self, X: Floats, y: Ints) -> None:
        grower = Grower(X, y, len(self.classes_))
        grown = grower.grow_cart(self.min_split, self.min_leaf, self.max_depth)
        self._keep(grown, list(_prune(grown, self.max_depth, self.cp)), y)

    def _keep(self, grown: GrownTree, kept: list[int], y: Ints) -> None:
        """Store the tree that splits only the nodes `kept`, which lists parents first."""
        nodes = [0, *(grown.left[node] + side for node in kept for side in (0, 1))]
        left = np.zeros_like(grown.left)
        left[kept] = 1 + 2 * np.arange(len(kept))
        tree = Tree(
            grown.feature[nodes], grown.threshold[nodes], left[nodes], grown.shares()[nodes]
        )
        self._store_shares([tree], y)

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        n_classes = int(y.max()) + 1
        held_out = np.empty((len(settings), len(y), n_classes))
        groups = group_settings(self, settings, free=["max_depth", "cp"])
        for fold in np.unique(folds):
            test = folds == fold
            grower = Grower(X[~test], y[~test], n_classes)
            for group in groups:
                deepest = max(group.values(), key=lambda model: model.max_depth)
                grown = grower.grow_cart(deepest.min_split, deepest.min_leaf, deepest.max_depth)
                for index, model in group.items():
                    model._keep(grown, model._tuning_splits(grown, deepest.max_depth), y[~test])
                    held_out[index, test] = model._predict(X[test])
        return held_out

    def _tuning_splits(self, grown: GrownTree, greatest_depth: int) -> list[int]:
        if not self.tune_by_splits or self.max_depth == greatest_depth:
            return list(_prune(grown, self.max_depth, self.cp))
        worth = _prune(grown, greatest_depth, self.cp)
        # Splits of equal worth stay or go together, so there may be more than were asked for.
        least = min(sorted(worth.values(), reverse=True)[: self.max_depth], default=0.0)
        return [node for node in worth if worth[node] >= least]


class _Branch(NamedTuple):
    kept: dict[int, float]  # the nodes that stay split, and the worth of each
    errors: float  # with `splits`, the size of the branch just before its top split would go
    splits: int
    worth: float  # errors corrected per split


def _prune(grown: GrownTree, max_depth: int, cp: float) -> dict[int, float]:
    """
    The splits that stay, parents first, each with a worth that is at most its parent's.

    Prune in one pass, as rpart does. This is near to weakest-link pruning but not the same: a node
    looks no further than its children for weaker links, and gives up early on a low `ceiling`.
    """
    left = grown.left.tolist()
    errors = (grown.counts.sum(axis=1) - grown.counts.max(axis=1)).tolist()
    price = cp * errors[0]

    def visit(node: int, depth: int, ceiling: float) -> _Branch:
        as_leaf, child = errors[node], left[node]
        leaf = _Branch({}, as_leaf, 0, price)
        if not child or depth == max_depth or min(as_leaf, ceiling) <= price:
            return leaf
        # rpart visits first the child with the lower mean class code.
        first, second = sorted((child, child + 1), key=mean_class.__getitem__)
        one = visit(first, depth + 1, min(as_leaf, ceiling) - price)
        hope = max((as_leaf - one.errors) / (one.splits + 1), as_leaf - errors[first])
        other = visit(second, depth + 1, min(hope, ceiling) - price)

        remaining, splits = one.errors + other.errors, one.splits + other.splits + 1
        for below, branch in sorted([(second, other), (first, one)], key=lambda b: b[1].worth):
            if (as_leaf - remaining) / splits <= branch.worth:
                break
            remaining += errors[below] - branch.errors
            splits -= branch.splits
        worth = (as_leaf - remaining) / splits
        if worth <= price:
            return leaf
        kept = {node: worth} | one.kept | other.kept
        return _Branch({n: min(w, worth) for n, w in kept.items()}, remaining, splits, worth)

    mean_class = (grown.shares() @ np.arange(grown.counts.shape[1])).tolist()
    return visit(0, 0, errors[0]).kept
