"""The null model, against which every reduction in loss is measured."""

import numpy as np
from sklearn.utils import Tags

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Price, StateGrid


class ClassShares(Learner):
    """Predicts each class's share of the training rows, whatever the features."""

    summary = "How often each outcome happened, whoever the states and whatever the year."
    price = Price(0.0, 0.01, 0.01)
    singles_out_states = False
    takes_pair_columns = True

    def _fit(self, X: Floats, y: Ints) -> None:
        self.shares_ = np.bincount(y) / len(y)

    def _predict(self, X: Floats) -> Floats:
        return np.tile(self.shares_, (len(X), 1))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return np.tile(self.shares_, (*grid.shape, 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        return tags
