"""Each class's share of the events: of all of them, or of those in nearby years."""

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Learner, Price, StateGrid
from doe_dask.learners.settings import Flag, Positive, with_settings


class ClassShares(Learner):
    """The null model, against which every reduction in loss is measured. It reads no feature."""

    summary = "How often each outcome happened, whoever the states and whatever the year."
    price = Price(0.0, 0.003, 0.003)
    singles_out_states = False
    takes_pair_columns = True
    poor_score = True

    def _fit(self, X: Floats, y: Ints) -> None:
        self.shares_ = np.bincount(y) / len(y)

    def _predict(self, X: Floats) -> Floats:
        return np.tile(self.shares_, (len(X), 1))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return np.tile(self.shares_, (*grid.shape, 1))


@with_settings
class RecentShares(Learner):
    """
    The last column is the year. An event's weight halves with every `half_life` years between it
    and the year predicted, and `prior` events' worth of weight goes to the overall shares. Years
    beyond the training years are predicted as the nearest of them is. Without `same_year`, a year's
    own events do not count for it.
    """

    summary = "How often each outcome happened in nearby years."
    price = Price(1e-4, 0.007, 0.17)
    poor_score = True  # it reads one column

    half_life: Positive = 5.0
    prior: Positive = 1.0
    same_year: Flag = True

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
