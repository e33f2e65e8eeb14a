"""Breiman's random forest, as R's randomForest grows it."""

from collections.abc import Iterator, Sequence
from math import isqrt

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, Setting
from doe_dask.learners.settings import (
    Count,
    Flag,
    NotNegative,
    OptionalCount,
    Seed,
    group_settings,
    with_settings,
)
from doe_dask.learners.trees.growth import Grower, GrownTree, draw_bootstrap
from doe_dask.learners.trees.tree_learner import ShareLearner, Tree


@with_settings
class RandomForest(ShareLearner):
    """
    The mean leaf shares of Gini trees grown on bootstrap samples.

    Each node tries `mtry` features: by default the square root of their number, and at most all.
    A leaf holds at least `min_leaf` bootstrap draws. `smoothing` adds to each node that many
    pseudo-rows with its parent's shares. With `out_of_bag`, tuning predicts each row by the trees
    that did not draw it and ignores the inner folds; where those group rows, a job turns it off.
    """

    summary = "The average of many decision trees, each grown on a resample of the events."
    price = Price(1e-4, 5e-4, 0.018, "n_trees", ("smoothing",), setup=2e-5, growth=1.3)

    n_trees: Count = 1000
    mtry: OptionalCount = None
    min_leaf: Count = 1
    smoothing: NotNegative = 0.0
    out_of_bag: Flag = True
    random_state: Seed = None

    def _mtry(self, n_features: int) -> int:
        return min(self.mtry or isqrt(n_features), n_features)

    def _first_state(self) -> Ints:
        return np.random.SeedSequence(self.random_state).generate_state(1, np.uint64)

    def _grow(self, grower: Grower) -> Iterator[tuple[GrownTree, Ints]]:
        """Each tree, with how often it drew each row."""
        n_features, n_rows = grower.columns.shape
        mtry, state = self._mtry(n_features), self._first_state()
        for _ in range(self.n_trees):
            weight = np.empty(n_rows, np.uint32)
            draw_bootstrap(state, weight)
            yield grower.grow_random(weight, mtry, self.min_leaf, state), weight

    def _fit(self, X: Floats, y: Ints) -> None:
        trees = (
            Tree(tree.feature, tree.threshold, tree.left, tree.shares(self.smoothing))
            for tree, _ in self._grow(Grower(X, y, len(self.classes_)))
        )
        self._store_shares(trees, y)

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        n_classes = int(y.max()) + 1
        held_out = np.empty((len(settings), len(y), n_classes))
        grower = Grower(X, y, n_classes)
        for group in group_settings(self, settings, free=["smoothing"]):
            models, places = list(group.values()), list(group)
            if models[0].out_of_bag:
                smoothings = [model.smoothing for model in models]
                held_out[places] = models[0]._out_of_bag(grower, smoothings)
            else:
                held_out[places] = super().tuning_predictions(
                    X, y, [settings[place] for place in places], folds
                )
        return held_out

    def _out_of_bag(self, grower: Grower, smoothings: list[float]) -> Floats:
        mtry, state = self._mtry(len(grower.columns)), self._first_state()
        sums = grower.sum_out_of_bag(self.n_trees, mtry, self.min_leaf, state, smoothings)
        # A row that every tree drew, which takes a tiny forest, gets equal probabilities.
        sums[sums.sum(axis=2) == 0] = 1.0
        return sums / sums.sum(axis=2, keepdims=True)
