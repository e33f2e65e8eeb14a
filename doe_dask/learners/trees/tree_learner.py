"""How trees are stored and scored, whichever algorithm grew them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Setting
from doe_dask.learners.grid import StateGrid
from doe_dask.learners.trees.tree_kernel import states_above, sum_grid, sum_rows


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
        """Keep the trees in the form that `tree_kernel` describes, holding one at a time whole."""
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


def group_settings(
    model: Learner, settings: Sequence[Setting], free: Sequence[str]
) -> list[dict[int, Any]]:
    """Checked models by their place in `settings`, grouped if they differ only in `free`."""
    groups: dict[tuple[Any, ...], dict[int, Any]] = {}
    for index, variant in enumerate(model.variants(settings)):
        key = tuple(value for name, value in variant.get_params().items() if name not in free)
        groups.setdefault(key, {})[index] = variant
    return list(groups.values())
