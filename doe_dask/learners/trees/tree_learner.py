"""How trees are stored and scored, whichever algorithm grew them."""

from collections.abc import Sequence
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

    def _store(self, trees: Sequence[Tree]) -> None:
        """Keep the trees in the form that `tree_kernel` describes."""
        feature, threshold, left, values = (
            np.concatenate(part) for part in zip(*trees, strict=True)
        )
        sizes = [len(tree.left) for tree in trees]
        first = np.cumsum(sizes) - sizes
        splits = left > 0
        reference = np.cumsum(splits, dtype=np.int32) - np.int32(1)
        self.values_, value_rows = _value_table(values[~splits])
        reference[~splits] = ~value_rows
        left = (left + np.repeat(first, sizes))[splits]
        self.roots_ = reference[first]
        # Complex numbers sort by real part, then imaginary: far faster than unique rows.
        tests, test = np.unique(feature[splits] + 1j * threshold[splits], return_inverse=True)
        self.feature_, self.threshold_ = tests.real.astype(np.uint32), tests.imag.copy()
        self.splits_ = np.column_stack([test, reference[left], reference[left + 1]]).astype(
            np.int32
        )
        self.most_nodes_ = max(sizes)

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

    def _store_shares(self, trees: Sequence[Tree], y: Ints) -> None:
        self.commonest_ = int(np.bincount(y).argmax())
        others = np.arange(trees[0].values.shape[1]) != self.commonest_
        self._store([tree._replace(values=tree.values[:, others]) for tree in trees])

    def _link(self, sums: Floats) -> Floats:
        n_trees, commonest = len(self.roots_), int(self.commonest_)
        rest = np.maximum(n_trees - sums.sum(axis=0), 0.0)
        return np.stack([*sums[:commonest], rest, *sums[commonest:]], axis=-1) / n_trees


def _value_table(values: Floats) -> tuple[Floats, Ints]:
    """A table that starts with zeros and the unit vectors, and each leaf's row in it."""
    n_outputs = values.shape[1]
    nonzero = np.count_nonzero(values, axis=1)
    unit = (nonzero == 1) & (values.sum(axis=1) == 1)
    mixed = (nonzero > 0) & ~unit
    rows = np.where(mixed, n_outputs + np.cumsum(mixed), unit * (1 + values.argmax(axis=1)))
    return np.vstack([np.zeros(n_outputs), np.eye(n_outputs), values[mixed]]), rows


def group_settings(
    model: Learner, settings: Sequence[Setting], free: Sequence[str]
) -> list[dict[int, Any]]:
    """Checked models by their place in `settings`, grouped if they differ only in `free`."""
    groups: dict[tuple[Any, ...], dict[int, Any]] = {}
    for index, variant in enumerate(model.variants(settings)):
        key = tuple(value for name, value in variant.get_params().items() if name not in free)
        groups.setdefault(key, {})[index] = variant
    return list(groups.values())
