"""Class shares in which an event counts less the further it lies in time."""

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Price, StateGrid, require, require_positive


class RecentShares(Learner):
    """
    The last column is the year. An event's weight halves with every `half_life` years between it
    and the year predicted, and `prior` events' worth of weight goes to the overall shares. Years
    beyond the training years are predicted as the nearest of them is. Without `same_year`, a year's
    own events do not count for it.
    """

    summary = "How often each outcome happened in nearby years."
    price = Price(0.001, 0.01, 0.1)

    def __init__(self, half_life: float = 5.0, prior: float = 1.0, same_year: bool = True) -> None:
        self.half_life = half_life
        self.prior = prior
        self.same_year = same_year

    def check_params(self) -> None:
        require_positive("half_life", self.half_life)
        require_positive("prior", self.prior)
        require(isinstance(self.same_year, bool), "same_year", "true or false", self.same_year)

    def _fit(self, X: Floats, y: Ints) -> None:
        self.years_, position = np.unique(X[:, -1], return_inverse=True)
        self.counts_ = np.zeros((len(self.years_), len(self.classes_)))
        np.add.at(self.counts_, (position, y), 1)

    def _predict(self, X: Floats) -> Floats:
        position, years = pd.factorize(X[:, -1])
        nearest = years.clip(self.years_[0], self.years_[-1])
        weights = 0.5 ** (np.abs(nearest[:, None] - self.years_) / self.half_life)
        weights *= self.same_year | (years[:, None] != self.years_)
        counts = weights @ self.counts_ + self.prior * self.counts_.sum(axis=0) / self.counts_.sum()
        return (counts / counts.sum(axis=1, keepdims=True))[position]

    def _predict_grid(self, grid: StateGrid) -> Floats:
        by_side = self._predict(grid.b)[None] if grid.from_b[-1] else self._predict(grid.a)[:, None]
        return np.broadcast_to(by_side, (*grid.shape, len(self.classes_)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # it reads one column
        return tags
