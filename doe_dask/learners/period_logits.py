"""What the contest and the pair logit share: a penalised logit with a smooth effect of the year."""

from collections.abc import Hashable
from copy import copy
from functools import lru_cache
from itertools import pairwise
from typing import Self, TypeAlias

import numpy as np
from scipy.special import expit, log_expit

from doe_dask.common.arrays import Bools, Floats, Ints, by_class
from doe_dask.learners.base import Batch, Learner, StateGrid, require

_NEGLIGIBLE = 1e-4  # the variance of a wiggle in the year's effect, in any one year
_INTERCEPT_SD = 3.0

# A grid's basis: the first columns for A's states and for B's, which a cell adds up; and then the
# positions of those that no side has alone, with their values of shape (columns, A, B).
GridBasis: TypeAlias = tuple[Floats, Floats, list[int], Floats]


class PeriodLogit(Learner):
    """
    The log odds of the higher class is a line through the columns plus an effect of the year that
    all states share. Further classes continue the same way: each against those above it.

    The year's effect is a smooth curve. Years beyond the training years are predicted as the
    nearest is.

    A job fills in three settings. `roles` has a letter a column, "y" for the year. `signs` has
    "+" for a column that favours A, "-" for one that favours B, and "0" for any other. `twins`
    pairs each signed column of A with the same column of B.
    """

    takes_pair_columns = True
    shares_year = True
    poor_score = True  # on classes that have no order

    roles: str | None
    signs: str | None
    twins: list[list[int]] | None
    first_year_: int
    year_effects_: Floats
    slopes_: Floats

    def _basis(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _grid_basis(self, grid: StateGrid) -> GridBasis | None:
        """Of a grid that lies in one year. None if its cells must be taken as rows."""
        raise NotImplementedError

    def _log_odds(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _intercepts(self, year: Ints) -> Floats:
        """The log odds where the basis is zero."""
        return self._year_effect(year)

    def _refit_of(self, year: Ints) -> Ints:
        """Which of its sets of slopes serves each year."""
        return np.zeros_like(year)

    def _last_change(self) -> int:
        """Later years are predicted as this one is."""
        return self.first_year_ + len(self.year_effects_) - 2

    def _take_year(self, whole: Self) -> None:
        self.first_year_, self.year_effects_ = whole.first_year_, whole.year_effects_

    def with_year_of(self, whole: Learner) -> Self:
        shared = copy(self)
        # A fold of very few events may lack a class.
        if len(self.classes_) == len(whole.classes_) > 1 and isinstance(whole, type(self)):
            shared._take_year(whole)
        return shared

    def _require_letters(self) -> None:
        for name in ("roles", "signs"):
            given = getattr(self, name)
            valid = given is None or len(given) == self.n_features_in_
            require(valid, name, "a letter a column", given)

    def _twins(self) -> Ints:
        return np.array(self.twins or [], np.int64).reshape(-1, 2)

    def _unpaired(self) -> Ints:
        """The columns that are neither twins nor the year."""
        return np.setdiff1d(np.flatnonzero(~self._is_year()), self._twins())

    def _is_year(self) -> Bools:
        return _is_year(self.roles or "-" * self.n_features_in_)

    def _year(self, X: Floats) -> Ints:
        """Zero if there is no such column."""
        column = (self.roles or "").find("y")
        return X[:, column].astype(np.int64) if column >= 0 else np.zeros(len(X), np.int64)

    def _year_effect(self, year: Ints) -> Floats:
        return self.year_effects_.take(year - self.first_year_ + 1, axis=0, mode="clip")

    def _predict(self, X: Floats) -> Floats:
        return probabilities_of(self._log_odds(X))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self.batch().predict_grid(grid)[0]

    def batch(self, *others: Self) -> Batch:
        return LogitBatch(self, *others) if len(self.classes_) > 1 else super().batch()

    def batch_key(self) -> Hashable:
        if len(self.classes_) == 1:
            return super().batch_key()
        return (
            type(self).__name__,
            self.roles,
            str(self.twins),
            self.slopes_.shape,
            self._basis_key(),
        )

    def _basis_key(self) -> Hashable:
        """Whatever else decides its basis and its refits."""
        raise NotImplementedError


class LogitBatch(Batch):
    """Fits that share a basis, so that one product with all their slopes gives their log odds."""

    first: PeriodLogit
    at_once = 8000  # so that they stay in the processor's cache

    def __init__(self, *fits: PeriodLogit) -> None:
        super().__init__(fits[0])
        self.count, self.start = len(fits), min(fit.first_year_ for fit in fits) - 1
        years = np.arange(self.start, max(fit._last_change() for fit in fits) + 1)
        self.refits = self.first._refit_of(years)
        # By refit, output and column; and by output and year. An output is a fit's odds of a class.
        slopes = np.concatenate([fit.slopes_ for fit in fits], axis=-1)
        self.slopes = slopes.reshape(-1, *slopes.shape[-2:]).transpose(0, 2, 1).copy()
        self.intercepts = np.vstack([fit._intercepts(years).T for fit in fits])

    def _position(self, X: Floats) -> Ints:
        return (self.first._year(X) - self.start).clip(0, len(self.refits) - 1)

    def _probabilities(self, log_odds: Floats) -> Floats:
        by_fit = log_odds.reshape(self.count, len(log_odds) // self.count, log_odds.shape[1])
        return probabilities_of(by_fit.transpose(0, 2, 1))

    def predict_rows(self, X: Floats) -> Floats:
        """Quickest in the order of the years, since each run of one refit takes a product."""
        year, basis = self._position(X), self.first._basis(X).T
        log_odds, refits = np.empty((len(self.intercepts), len(X))), self.refits.take(year)
        for start, end in pairwise([*np.flatnonzero(np.diff(refits, prepend=-1)), len(X)]):
            np.matmul(self.slopes[refits[start]], basis[:, start:end], out=log_odds[:, start:end])
        log_odds += self.intercepts.take(year, axis=1)
        return self._probabilities(log_odds)

    def predict_grid(self, grid: StateGrid) -> Floats:
        year, shape = self._position(grid.a), (self.count, *grid.shape, -1)
        in_one_year = (year == year[0]).all() and not grid.from_b @ self.first._is_year()
        if not (basis := in_one_year and self.first._grid_basis(grid)):
            return self.predict_rows(grid.rows()).reshape(shape)
        a, b, of_both, values = basis
        slopes = self.slopes[self.refits[year[0]]]
        of_a, of_b = (slopes[:, : side.shape[1]] @ side.T for side in (a, b))
        log_odds = (of_a + self.intercepts[:, year[:1]])[..., None] + of_b[:, None]
        log_odds = log_odds.reshape(len(slopes), -1)
        if of_both:
            log_odds += slopes[:, of_both] @ values.reshape(len(of_both), -1)
        return self._probabilities(log_odds).reshape(shape)


@lru_cache(maxsize=64)
def _is_year(roles: str) -> Bools:
    return np.array([role == "y" for role in roles])


@lru_cache(maxsize=64)
def year_basis(n_years: int, effects: tuple[tuple[float, float], ...]) -> Floats:
    """
    Columns whose standard normal weights give an intercept, and the year's effect its prior.

    Each of the `effects` is a variance, and the width in years of a Gaussian kernel.
    """
    apart = np.subtract.outer(np.arange(n_years), np.arange(n_years))
    prior = sum(variance * np.exp(-((apart / span) ** 2) / 2) for variance, span in effects)
    variances, axes = np.linalg.eigh(prior)
    kept = variances > _NEGLIGIBLE * n_years
    return np.c_[np.full(n_years, _INTERCEPT_SD), axes[:, kept] * np.sqrt(variances[kept])]


def with_ends(effects: Floats) -> Floats:
    """By year, with a further row at each end for the years beyond, as they are stored."""
    return np.r_[effects[:1], effects, effects[-1:]]


def probabilities_of(log_odds: Floats) -> Floats:
    probabilities = by_class(*log_odds.shape[:-1], log_odds.shape[-1] + 1, make=np.empty)
    remaining: Floats | float = 1.0
    for k in range(log_odds.shape[-1]):
        stays, odds = probabilities[..., k], probabilities[..., k + 1]
        np.exp(log_odds[..., k].clip(-np.inf, 300, out=odds), out=odds)
        np.divide(remaining, 1 + odds, out=stays)
        remaining = np.multiply(stays, odds, out=odds)
    return probabilities


def posterior_mode(
    design: Floats,
    higher: Bools,
    penalty: Floats,
    *,
    barrier: Floats | None = None,
    offset: Floats | float = 0.0,
    start: Floats | None = None,
) -> Floats:
    """By Newton's method. A weight with a barrier adds barrier * log(weight) to the objective."""
    barrier = np.zeros_like(penalty) if barrier is None else barrier
    positive, sign = barrier > 0, np.where(higher, 1.0, -1.0)

    def objective(weights: Floats) -> tuple[float, Floats]:
        margins = sign * (design @ weights + offset)
        if (weights[positive] <= 0).any():
            return -np.inf, margins
        prior = barrier[positive] @ np.log(weights[positive]) - penalty @ weights**2 / 2
        return float(log_expit(margins).sum() + prior), margins

    weights = 0.05 * positive if start is None else start
    value, margins = objective(weights)
    for _ in range(200):
        miss, inverse = expit(-margins), positive / np.where(positive, weights, 1)
        gradient = (sign * miss) @ design - penalty * weights + barrier * inverse
        scaled = design * np.sqrt(miss * (1 - miss))[:, None]
        curvature = scaled.T @ scaled + np.diag(penalty + barrier * inverse**2)
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < 1e-4:  # so near that the last step is safe, and all but exact
            return weights + step
        while (trial := objective(weights + step))[0] < value:
            step /= 2
        weights, (value, margins) = weights + step, trial
    raise ValueError("the logit did not converge")
