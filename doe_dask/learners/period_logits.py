"""Two penalised logits with a smooth effect of the year: one for each question of a dispute."""

from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.special import expit, log_expit
from sklearn.utils import Tags

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Learner, Price, require, require_count, require_positive
from doe_dask.learners.grid import StateGrid

# Prior variances of the year's effect, and the years over which each part of it fades.
YEAR_EFFECTS = ((0.15, 3.0), (0.5, 30.0))
_YEAR_COMPONENTS = 60
_INTERCEPT_SD = 3.0


class _PeriodLogit(Learner):
    """
    The log odds of the higher class is a line through `_basis` plus an effect of the year that all
    states share. Further classes continue the same way: each against those above it. Years beyond
    the training years are predicted as the nearest of them is.

    A job fills in three settings. `roles` has a letter a column, "y" for the year. `signs` has
    "+" for a column that favours A, "-" for one that favours B, and "0" for any other. `twins`
    pairs each signed column of A with the same column of B.
    """

    singles_out_states = False
    takes_pair_columns = True

    roles: str | None
    signs: str | None
    twins: list[list[int]] | None

    def _basis(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _parameters(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """A map from the parameters to the basis' slopes; their penalties; and their barriers."""
        raise NotImplementedError

    def _twins(self) -> Ints:
        return np.array(self.twins or [], np.int64).reshape(-1, 2)

    def _is_year(self) -> Bools:
        return np.array([role == "y" for role in self.roles or "-" * self.n_features_in_])

    def _fit(self, X: Floats, y: Ints) -> None:
        for name in ("roles", "signs"):
            given = getattr(self, name)
            require(given is None or len(given) == X.shape[1], name, "a letter a column", given)
        to_slopes, penalty, barrier = self._parameters(X)
        basis, year = self._basis(X), X[:, self._is_year()].sum(axis=1).astype(np.int64)
        self.first_year_ = int(year.min())
        by_year = _year_basis(int(np.ptp(year)) + 1)
        centre = basis.mean(axis=0)
        design = np.c_[(basis - centre) @ to_slopes, by_year[year - self.first_year_]]
        penalty = np.r_[penalty, np.ones(by_year.shape[1])]
        barrier = np.r_[barrier, np.zeros(by_year.shape[1])]
        modes = np.column_stack(
            [
                _posterior_mode(design[y >= k], y[y >= k] > k, penalty, barrier)
                for k in range(len(self.classes_) - 1)
            ]
        )
        self.slopes_ = to_slopes @ modes[: to_slopes.shape[1]]
        self.year_effects_ = by_year @ modes[to_slopes.shape[1] :] - centre @ self.slopes_

    def _year_effect(self, X: Floats) -> Floats:
        year = X[:, self._is_year()].sum(axis=1).astype(np.int64)
        return self.year_effects_.take(year - self.first_year_, axis=0, mode="clip")

    def _log_odds(self, X: Floats) -> Floats:
        return self._basis(X) @ self.slopes_ + self._year_effect(X)

    def _predict(self, X: Floats) -> Floats:
        return _probabilities(self._log_odds(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags


class Contest(_PeriodLogit):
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
        sign = np.array(["-0+".index(letter) - 1 for letter in self.signs or "0" * X.shape[1]])
        alone = np.setdiff1d(np.flatnonzero(~self._is_year()), self._twins())
        self.edges_ = np.tile(np.r_[-np.inf, np.zeros(self.pieces - 1), np.inf], (X.shape[1], 1))
        maps, barrier = [np.empty((X.shape[1] * self.pieces, 0))], []
        for columns in (*self._twins(), *alone[:, None]):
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

    def _predict_grid(self, grid: StateGrid) -> Floats:
        # Every column adds its own effect, so a cell is A's part plus B's, less what both count.
        parts = self._log_odds(np.vstack([grid.a, grid.b, np.zeros(len(grid.from_b))]))
        n_a = len(grid.a)
        log_odds = parts[:n_a, None] + (parts[n_a:-1] - parts[-1])
        slopes = self.slopes_.reshape(len(grid.from_b), self.pieces, -1)
        for j, values in grid.of_pair.items():
            for (low, high), slope in zip(pairwise(self.edges_[j]), slopes[j], strict=True):
                log_odds += (values.clip(low, high) - np.clip(0, low, high))[..., None] * slope
        return _probabilities(log_odds)


class PairLogit(_PeriodLogit):
    """
    A logit on the sum of each two twins and the gap between them, whichever side has more.

    These have a normal prior of precision `ridge` per standard deviation, and every other column
    one of `free_ridge`. With so few and so small weights it learns nothing of any one state.
    """

    summary = "The year, and how large and how evenly matched the two states are."
    price = Price(0.01, 0.05, 0.15)

    def __init__(
        self,
        ridge: float = 100.0,
        free_ridge: float = 20.0,
        roles: str | None = None,
        signs: str | None = None,
        twins: list[list[int]] | None = None,
    ) -> None:
        self.ridge = ridge
        self.free_ridge = free_ridge
        self.roles = roles
        self.signs = signs
        self.twins = twins

    def check_params(self) -> None:
        require_positive("ridge", self.ridge)
        require_positive("free_ridge", self.free_ridge)

    def _basis(self, X: Floats) -> Floats:
        a, b = self._twins().T
        return np.c_[X, np.abs(X[:, a] - X[:, b])]

    def _parameters(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        (a, b), basis = self._twins().T, self._basis(X)
        unit = np.eye(basis.shape[1])
        alone = np.setdiff1d(np.flatnonzero(~self._is_year()), self._twins())
        to_slopes = np.c_[unit[:, a] + unit[:, b], unit[:, X.shape[1] :], unit[:, alone]]
        columns = basis @ to_slopes
        spread = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
        penalty = np.repeat([self.ridge, self.free_ridge], [2 * len(a), len(alone)])
        return to_slopes / spread, penalty, np.zeros(len(penalty))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        (a, b), n_columns = self._twins().T, len(grid.from_b)
        if grid.from_b[a].any() or not grid.from_b[b].all() or grid.from_b[self._is_year()].any():
            return super()._predict_grid(grid)
        line = self.slopes_[:n_columns]
        log_odds = (grid.a @ line + self._year_effect(grid.a))[:, None] + grid.b @ line
        for i, j, slope in zip(a, b, self.slopes_[n_columns:], strict=True):
            log_odds += np.abs(grid.a[:, i, None] - grid.b[:, j])[..., None] * slope
        for j, values in grid.of_pair.items():
            log_odds += values[..., None] * line[j]
        return _probabilities(log_odds)


@lru_cache(maxsize=64)
def _year_basis(n_years: int) -> Floats:
    """Columns whose standard normal weights give an intercept, and the year's effect its prior."""
    apart = np.abs(np.subtract.outer(np.arange(n_years), np.arange(n_years)))
    variances, axes = np.linalg.eigh(
        sum(size * np.exp(-apart / span) for size, span in YEAR_EFFECTS)
    )
    smoothest = (axes * np.sqrt(variances))[:, -_YEAR_COMPONENTS:]
    return np.c_[np.full(n_years, _INTERCEPT_SD), smoothest]


def _probabilities(log_odds: Floats) -> Floats:
    probabilities = np.empty((*log_odds.shape[:-1], log_odds.shape[-1] + 1))
    remaining: Floats | float = 1.0
    for k in range(log_odds.shape[-1]):
        odds = np.exp(np.minimum(log_odds[..., k], 300))
        probabilities[..., k] = stays = remaining / (1 + odds)
        remaining = stays * odds
    probabilities[..., -1] = remaining
    return probabilities


def _posterior_mode(design: Floats, higher: Bools, penalty: Floats, barrier: Floats) -> Floats:
    """By Newton's method. A weight with a barrier adds barrier * log(weight) to the objective."""
    positive, margins = barrier > 0, design * np.where(higher, 1.0, -1.0)[:, None]

    def objective(weights: Floats) -> float:
        if (weights[positive] <= 0).any():
            return -np.inf
        prior = barrier[positive] @ np.log(weights[positive]) - penalty @ weights**2 / 2
        return float(log_expit(margins @ weights).sum() + prior)

    weights = 0.05 * positive
    value = objective(weights)
    for _ in range(200):
        miss, inverse = expit(-margins @ weights), positive / np.where(positive, weights, 1)
        gradient = miss @ margins - penalty * weights + barrier * inverse
        scaled = margins * np.sqrt(miss * (1 - miss))[:, None]
        step = np.linalg.solve(
            scaled.T @ scaled + np.diag(penalty + barrier * inverse**2), gradient
        )
        if gradient @ step < 1e-10 * len(design):
            return weights
        while (trial := objective(weights + step)) < value:
            step /= 2
        weights, value = weights + step, trial
    raise ValueError("the logit did not converge")
