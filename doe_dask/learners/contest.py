"""Who wins: a contest in which no capability can hurt the side that has it."""

from collections.abc import Hashable
from typing import Self

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, StateGrid
from doe_dask.learners.period_logits import (
    GridBasis,
    PeriodLogit,
    posterior_mode,
    with_ends,
    year_basis,
)
from doe_dask.learners.settings import Count, Positive, with_settings

# Of the initiator's advantage. A rougher one predicts a shade better, but the folds share it, so
# it would carry more of a pair's own outcomes.
_YEAR_PRIOR = ((0.5, 60.0), (0.05, 6.0))


@with_settings
class Contest(PeriodLogit):
    """
    A contest function: each side's strength rises with each of its signed columns.

    Twins share their weights, so only the difference in strength and the initiator's advantage in
    that year matter. With several `pieces`, a signed column's slope may change at its quantiles.
    With several `eras`, it has a further weight at each of so many quantiles of the year, which
    fades in a straight line towards the next.
    Weights have a normal prior of precision `ridge` per standard deviation, times the weight to the
    power `lean`, which keeps every weight above zero.
    """

    summary = "A contest in which each of a state's capabilities can only add to its strength."
    price = Price(0.006, 0.01, 0.06, setup=0.005, widening=1, row_bytes=500)

    ridge: Positive = 10.0
    lean: Positive = 0.25
    pieces: Count = 1
    roles: str | None = None
    signs: str | None = None
    twins: list[list[int]] | None = None
    eras: Count = 1

    def keeps_signs(self) -> bool:
        return True

    def _basis(self, X: Floats) -> Floats:
        """Each column once for each piece, and each of those once for each era."""
        basis = X[:, :, None]
        if self.pieces > 1:
            # With the rows last in memory: NumPy is slow along so short an axis as pieces.
            columns, edges = np.ascontiguousarray(X.T)[:, None], self.edges_[..., None]
            basis = columns.clip(edges[:, :-1], edges[:, 1:]).transpose(2, 0, 1)
        if self.eras > 1:
            year = self._year(X)
            nearness = np.column_stack([np.interp(year, self.knots_, e) for e in np.eye(self.eras)])
            # From the middle, or a weight that changes would move every pair's log odds with it.
            basis = (basis - self.middles_)[..., None] * nearness[:, None, None]
        return basis.reshape(len(X), -1)

    def _parameters(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """A map from the parameters to the basis' slopes; their penalties; and their barriers."""
        sign = np.array(["-0+".index(letter) - 1 for letter in self.signs or "0" * X.shape[1]])
        self.edges_ = np.tile(np.r_[-np.inf, np.zeros(self.pieces - 1), np.inf], (X.shape[1], 1))
        width, by_era = self.pieces * self.eras, np.ones((self.eras, 1))
        by_era = np.c_[by_era, np.eye(self.eras)] if self.eras > 1 else by_era
        maps, barrier = [np.empty((X.shape[1] * width, 0))], []
        for columns in (*self._twins(), *self._unpaired()[:, None]):
            inner = np.quantile(X[:, columns], np.arange(1, self.pieces) / self.pieces)
            self.edges_[columns] = np.r_[-np.inf, inner, np.inf]
            # A column that never varied has no evidence behind it, and gets no weight at all.
            if not (spread := X[:, columns].std() * np.ptp(X[:, columns], axis=0).any()):
                continue
            signed = bool(sign[columns[0]])
            slope = np.zeros((X.shape[1], 1))
            slope[columns, 0] = (sign[columns] if signed else 1) / spread
            shapes = np.kron(np.eye(self.pieces), by_era) if signed else np.ones((width, 1))
            maps.append(np.kron(slope, shapes))
            barrier += [self.lean * signed / by_era.shape[1]] * shapes.shape[1]
        return np.hstack(maps), np.full(len(barrier), self.ridge), np.array(barrier)

    def _fit(self, X: Floats, y: Ints) -> None:
        self._require_letters()
        to_slopes, penalty, barrier = self._parameters(X)
        year = self._year(X)
        self.knots_ = np.quantile(year, (np.arange(self.eras) + 0.5) / self.eras)
        self.middles_ = X[:, :, None].clip(self.edges_[:, :-1], self.edges_[:, 1:]).mean(axis=0)
        basis = self._basis(X)
        self.first_year_ = int(year.min())
        by_year, centre = year_basis(int(np.ptp(year)) + 1, _YEAR_PRIOR), basis.mean(axis=0)
        design = np.c_[(basis - centre) @ to_slopes, by_year[year - self.first_year_]]
        penalty = np.r_[penalty, np.ones(by_year.shape[1])]
        barrier = np.r_[barrier, np.zeros(by_year.shape[1])]
        slopes, effects = [], []
        for k in range(len(self.classes_) - 1):
            rows, higher = y >= k, y[y >= k] > k
            mode = posterior_mode(design[rows], higher, penalty, barrier=barrier)
            weights, of_time = np.split(mode, [to_slopes.shape[1]])
            slopes.append(to_slopes @ weights)
            effects.append(by_year @ of_time)
        self.slopes_ = np.column_stack(slopes)
        self.level_ = centre @ self.slopes_
        self.year_effects_ = with_ends(np.column_stack(effects)) - self.level_

    def _take_year(self, whole: Self) -> None:
        """At the events' centre, where the slopes, which stay its own, have no say."""
        super()._take_year(whole)
        self.year_effects_ = self.year_effects_ + whole.level_ - self.level_

    def _log_odds(self, X: Floats) -> Floats:
        return self._basis(X) @ self.slopes_ + self._year_effect(self._year(X))

    def _basis_key(self) -> Hashable:
        by_era = (self.knots_.tobytes(), self.middles_.tobytes()) if self.eras > 1 else ()
        return self.edges_.tobytes(), by_era

    def _grid_basis(self, grid: StateGrid) -> GridBasis | None:
        if self.eras > 1 and (grid.of_pair or np.ptp(self._year(grid.a))):
            return None
        n_a, width, pair = len(grid.a), self.pieces * self.eras, list(grid.of_pair)
        sides = self._basis(np.concatenate([grid.a, grid.b + grid.a[0] * self._is_year()]))
        from_a = ~grid.from_b
        from_a[pair] = False
        a, b = sides[:n_a] * from_a.repeat(width), sides[n_a:] * grid.from_b.repeat(width)
        pieces = [(j, k) for j in pair for k in range(width)]
        values = np.array([grid.of_pair[j].clip(*self.edges_[j, k : k + 2]) for j, k in pieces])
        return a, b, [j * width + k for j, k in pieces], values
