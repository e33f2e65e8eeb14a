"""Who wins: a contest in which no capability can hurt the side that has it."""

from itertools import pairwise

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.learners.base import Price, StateGrid, require_count, require_positive
from doe_dask.learners.period_logits import (
    PeriodLogit,
    effects_of_other_years,
    posterior_mode,
    probabilities_of,
    year_basis,
)

# Of the initiator's advantage. A rougher one predicts a shade better, but makes dwarfs favourites.
_YEAR_PRIOR = ((0.15, 6.0), (1.0, 100.0))


class Contest(PeriodLogit):
    """
    A contest function: each side's strength rises with each of its signed columns.

    Twins share their weights, so only the difference in strength and the initiator's advantage in
    that year matter. With several `pieces`, a signed column's slope may change at its quantiles.
    Weights have a normal prior of precision `ridge` per standard deviation, times the weight to the
    power `lean`, which keeps every weight above zero.
    """

    summary = "A contest in which each of a state's capabilities can only add to its strength."
    price = Price(0.004, 0.03, 0.12)

    def __init__(
        self,
        ridge: float = 10.0,
        lean: float = 0.25,
        pieces: int = 1,
        roles: str | None = None,
        signs: str | None = None,
        twins: list[list[int]] | None = None,
    ) -> None:
        self.ridge = ridge
        self.lean = lean
        self.pieces = pieces
        self.roles = roles
        self.signs = signs
        self.twins = twins

    def check_params(self) -> None:
        require_positive("ridge", self.ridge)
        require_positive("lean", self.lean)
        require_count("pieces", self.pieces)

    def keeps_signs(self) -> bool:
        return True

    def _basis(self, X: Floats) -> Floats:
        if self.pieces == 1:
            return X
        return X[:, :, None].clip(self.edges_[:, :-1], self.edges_[:, 1:]).reshape(len(X), -1)

    def _parameters(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """A map from the parameters to the basis' slopes; their penalties; and their barriers."""
        sign = np.array(["-0+".index(letter) - 1 for letter in self.signs or "0" * X.shape[1]])
        self.edges_ = np.tile(np.r_[-np.inf, np.zeros(self.pieces - 1), np.inf], (X.shape[1], 1))
        maps, barrier = [np.empty((X.shape[1] * self.pieces, 0))], []
        for columns in (*self._twins(), *self._unpaired()[:, None]):
            inner = np.quantile(X[:, columns], np.arange(1, self.pieces) / self.pieces)
            self.edges_[columns] = np.r_[-np.inf, inner, np.inf]
            # A column that never varied has no evidence behind it, and gets no weight at all.
            if not (spread := X[:, columns].std() * np.ptp(X[:, columns], axis=0).any()):
                continue
            signed = bool(sign[columns[0]])
            slope = np.zeros((X.shape[1], 1))
            slope[columns, 0] = (sign[columns] if signed else 1) / spread
            maps.append(
                np.kron(slope, np.eye(self.pieces) if signed else np.ones((self.pieces, 1)))
            )
            barrier += [self.lean] * self.pieces if signed else [0.0]
        return np.hstack(maps), np.full(len(barrier), self.ridge), np.array(barrier)

    def _fit(self, X: Floats, y: Ints) -> None:
        self._require_letters()
        to_slopes, penalty, barrier = self._parameters(X)
        basis, year = self._basis(X), self._year(X)
        self.first_year_ = int(year.min())
        by_year, centre = year_basis(int(np.ptp(year)) + 1, _YEAR_PRIOR), basis.mean(axis=0)
        design = np.c_[(basis - centre) @ to_slopes, by_year[year - self.first_year_]]
        penalty = np.r_[penalty, np.ones(by_year.shape[1])]
        barrier = np.r_[barrier, np.zeros(by_year.shape[1])]
        slopes, effects, at = [], [], year - self.first_year_
        for k in range(len(self.classes_) - 1):
            rows, higher = y >= k, y[y >= k] > k
            mode = posterior_mode(design[rows], higher, penalty, barrier=barrier)
            weights, of_time = np.split(mode, [to_slopes.shape[1]])
            slopes.append(to_slopes @ weights)
            fitted = at[rows], higher, design[rows] @ mode
            effects.append(effects_of_other_years(by_year, of_time, *fitted))
        self.slopes_ = np.column_stack(slopes)
        self.year_effects_ = np.column_stack(effects) - centre @ self.slopes_

    def _log_odds(self, X: Floats) -> Floats:
        return self._basis(X) @ self.slopes_ + self._year_effect(self._year(X))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        # Every column adds its own effect, so a cell is A's part plus B's, less what both count.
        parts = self._log_odds(np.vstack([grid.a, grid.b, np.zeros(len(grid.from_b))]))
        n_a = len(grid.a)
        log_odds = parts[:n_a, None] + (parts[n_a:-1] - parts[-1])
        slopes = self.slopes_.reshape(len(grid.from_b), self.pieces, -1)
        for j, values in grid.of_pair.items():
            for (low, high), slope in zip(pairwise(self.edges_[j]), slopes[j], strict=True):
                log_odds += (values.clip(low, high) - np.clip(0, low, high))[..., None] * slope
        return probabilities_of(log_odds)
