"""Whether a dispute is decided: the year, and what earlier disputes taught about such pairs."""

from collections.abc import Hashable
from typing import Self

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Price, StateGrid
from doe_dask.learners.period_logits import (
    GridBasis,
    PeriodLogit,
    posterior_mode,
    with_ends,
    year_basis,
)
from doe_dask.learners.settings import Count, Positive, with_settings

# A rougher effect would follow chance runs of outcomes, and the folds that share it would then
# tell a user who has dummies for periods how a held-out event went.
_YEAR_PRIOR = ((1.5, 40.0),)


@with_settings
class PairLogit(PeriodLogit):
    """
    A logit on the sum of each two twins and the gap between them, whichever side has more.

    These have a normal prior of precision `ridge` per standard deviation, and every other column
    one of `free_ridge`. Even so few columns can pick out a state as unusual as the USA. So the
    slopes for a year come only from the events that had `ended` before it, and are refitted up to
    `refits` times. Only the year's effect, which all states share, draws on later events.
    Without a column for the year, there is one fit to all the events.
    """

    summary = "A logit of the year and of how large and even a pair is, by earlier disputes."
    price = Price(0.0016, 0.015, 0.1, setup=0.0024, widening=0.3, row_bytes=500)
    takes_end_years = True
    singles_out_states = False

    ridge: Positive = 200.0
    free_ridge: Positive = 20.0
    refits: Count = 20
    roles: str | None = None
    signs: str | None = None
    twins: list[list[int]] | None = None

    def _basis(self, X: Floats) -> Floats:
        a, b = self._twins().T
        return np.hstack([X, np.abs(X[:, a] - X[:, b])])

    def _parameters(self, basis: Floats) -> tuple[Floats, Floats]:
        """A map from the parameters to the basis' slopes, and their penalties."""
        (a, b), alone = self._twins().T, self._unpaired()
        unit, first_gap = np.eye(basis.shape[1]), basis.shape[1] - len(a)
        to_slopes = np.c_[unit[:, a] + unit[:, b], unit[:, first_gap:], unit[:, alone]]
        columns = basis @ to_slopes
        spread = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        penalty = np.repeat([self.ridge, self.free_ridge], [2 * len(a), len(alone)])
        return to_slopes / spread, penalty

    def _fit(self, X: Floats, y: Ints, ended: Ints | None = None) -> None:
        self._require_letters()
        year, dated = self._year(X), self._is_year().any()
        ended = ended if dated and ended is not None else year
        step = -(-(int(np.ptp(year)) + 1) // self.refits)
        begins = np.arange(year.min() // step * step, ended.max() + 1, step)
        self.first_year_ = int(year.min())
        self.refit_years_ = np.r_[begins, ended.max() + 1] if dated else begins
        by_year, at = year_basis(int(np.ptp(year)) + 1, _YEAR_PRIOR), year - self.first_year_

        # Columns are measured from their level at the time, which the year's effect stands for.
        of_year, basis = by_year[at], self._basis(X)
        smoothing = of_year.T @ of_year + np.eye(of_year.shape[1])
        mean = basis.mean(axis=0)
        self.levels_ = mean + by_year @ np.linalg.solve(smoothing, of_year.T @ (basis - mean))
        to_slopes, penalty = self._parameters(basis)
        columns = (basis - self.levels_[at]) @ to_slopes

        slopes, effects = [], []
        for k in range(len(self.classes_) - 1):
            rows = np.flatnonzero(y >= k)
            rows = rows[np.argsort(ended[rows], kind="stable")]
            known = np.searchsorted(ended[rows], self.refit_years_) if dated else [len(rows)]
            higher, refit = y[rows] > k, self._refit_of(year[rows])
            parts = columns[rows], of_year[rows], higher, refit
            weights, of_time = _in_turn(*parts, np.array(known), penalty)
            slopes.append(weights @ to_slopes.T)
            effects.append(by_year @ of_time)
        self.slopes_ = np.stack(slopes, axis=-1)  # (refits, the basis' columns, classes - 1)
        self.year_effects_ = with_ends(np.stack(effects, axis=-1))

    def _take_year(self, whole: Self) -> None:
        super()._take_year(whole)
        self.levels_ = whole.levels_

    def _refit_of(self, year: Ints) -> Ints:
        return np.maximum(np.searchsorted(self.refit_years_, year, "right") - 1, 0)

    def _level(self, year: Ints) -> Floats:
        return self.levels_.take(year - self.first_year_, axis=0, mode="clip")

    def _log_odds(self, X: Floats) -> Floats:
        year = self._year(X)
        columns = self._basis(X) - self._level(year)
        slopes = self.slopes_.take(self._refit_of(year), axis=0)
        return np.einsum("nj,njk->nk", columns, slopes) + self._year_effect(year)

    def _intercepts(self, year: Ints) -> Floats:
        slopes = self.slopes_[self._refit_of(year)]
        return self._year_effect(year) - np.einsum("nj,njk->nk", self._level(year), slopes)

    def _last_change(self) -> int:
        return max(super()._last_change(), int(self.refit_years_[-1]))

    def _basis_key(self) -> Hashable:
        return self.refit_years_.tobytes()

    def _grid_basis(self, grid: StateGrid) -> GridBasis | None:
        (a, b), n_columns = self._twins().T, len(grid.from_b)
        if grid.from_b[a].any() or not grid.from_b[b].all():
            return None
        gaps = grid.a.T[a, :, None] - grid.b.T[b, None]
        values = np.abs(gaps, out=gaps)
        if grid.of_pair:
            values = np.concatenate([values, list(grid.of_pair.values())])
        return grid.a, grid.b, [*range(n_columns, n_columns + len(a)), *grid.of_pair], values


def _in_turn(
    columns: Floats, of_year: Floats, higher: Bools, refit: Ints, known: Ints, penalty: Floats
) -> tuple[Floats, Floats]:
    """
    Fit the year's effect; then each refit's slopes, on the first so many rows as are `known` to it;
    and then the year's effect again, given the slopes of each row's `refit`.
    """
    prior = np.ones(of_year.shape[1])
    of_time = posterior_mode(of_year, higher, prior)
    offset, weights = of_year @ of_time, list[Floats]([np.zeros(len(penalty))])
    if not len(penalty):
        return np.zeros((len(known), 0)), of_time
    for n in known:
        past = columns[:n], higher[:n], penalty
        weights.append(posterior_mode(*past, offset=offset[:n], start=weights[-1]))
    by_refit = np.array(weights[1:])
    of_pairs = (columns * by_refit[refit]).sum(axis=1)
    return by_refit, posterior_mode(of_year, higher, prior, offset=of_pairs, start=of_time)
