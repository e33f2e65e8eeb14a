"""k nearest neighbours on standardised columns, as caret's `knn` defines it."""

from collections.abc import Sequence

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Price, Setting, require_count, standardisation
from doe_dask.learners.grid import StateGrid
from doe_dask.learners.knn_kernel import vote_shares

FARTHEST = 1e15  # standard deviations; keeps squared distances finite in float32


class NearestNeighbours(Learner):
    """
    Class shares among the `k` nearest training rows, or among all if there are fewer.

    Rows whose squared distance is within 0.01% of the k-th are tied with it, and all of them vote.
    """

    summary = "How the most similar events ended."
    price = Price(0.002, 0.6, 8, shared=("k",), growth=2)

    def __init__(self, k: int = 100) -> None:
        self.k = k

    def check_params(self) -> None:
        require_count("k", self.k)

    def _fit(self, X: Floats, y: Ints) -> None:
        self.centre_, self.scale_ = standardisation(X)
        self.columns_ = self._standardised(X[np.argsort(y, kind="stable")]).T.copy()
        self.class_starts_ = np.append(0, np.bincount(y).cumsum())

    def _predict(self, X: Floats) -> Floats:
        return self._shares(_as_grid(X), [self.k])[0, :, 0]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self._shares(grid, [self.k])[0]

    def tuning_predictions(
        self, X: Floats, y: Ints, settings: Sequence[Setting], folds: Ints
    ) -> Floats:
        """Each held-out row's distances are computed once and serve every k."""
        models = self.variants(settings)
        held_out = np.zeros((len(settings), len(y), y.max() + 1))
        search = NearestNeighbours()
        for fold in np.unique(folds):
            test = folds == fold
            search._fit(X[~test], y[~test])
            shares = search._shares(_as_grid(X[test]), [model.k for model in models])
            held_out[:, test, : shares.shape[-1]] = shares[:, :, 0]
        return held_out

    def _standardised(self, X: Floats) -> Floats:
        return np.clip((X - self.centre_) / self.scale_, -FARTHEST, FARTHEST)

    def _shares(self, grid: StateGrid, ks: Sequence[int]) -> Floats:
        # A column that is constant in training would add the same amount to every distance, and
        # so only widen the ties.
        varies = np.ptp(self.columns_, axis=1) > 0
        in_a, in_b = varies & ~grid.from_b, varies & grid.from_b
        return vote_shares(
            self._standardised(grid.a)[:, in_a].copy(order="C"),
            self._standardised(grid.b)[:, in_b].copy(order="C"),
            self.columns_[in_a],
            self.columns_[in_b],
            self.class_starts_.copy(),  # writable even if the model is memory-mapped
            np.array([min(k, self.class_starts_[-1]) for k in ks], dtype=np.int64),
        )


def _as_grid(X: Floats) -> StateGrid:
    """Ordinary rows, as a grid with one empty state on side B."""
    return StateGrid(X, np.zeros((1, X.shape[1])), np.zeros(X.shape[1], dtype=bool))
