"""A two-stage additive kernel logit: an effect of the year, one of A, one of B, and a line."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist
from scipy.special import expit, log_expit, logit
from sklearn.linear_model import LogisticRegression

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Learner, Price, StateGrid, require, standardisation
from doe_dask.learners.settings import Positive, with_settings

BATCH_ROWS = 256
EXACT_ROWS, INDUCING_ROWS = 3000, 800
# Prior variances of the year's effect, and the years over which each part of it fades.
YEAR_EFFECTS = ((0.15, 3.0), (0.5, 30.0))
SIDE_MEMORIES = (3.0, 30.0)


@with_settings
class KernelLogit(Learner):
    """
    Each stage sets the commonest remaining class against the rest: for disputes, "does it stall"
    and then "who wins". A stage's log odds is the posterior mode of a Gaussian process.

    A side's effect, of prior variance `local`, is shared by events whose state on that side had
    like features (the more so, the higher `sharpness`) at about the same time. `linear` is the
    prior variance of a line through all standardised columns. Years beyond the training years
    are predicted as the nearest of them is. Beyond `EXACT_ROWS` rows, the process is confined to
    what `INDUCING_ROWS` evenly spaced ones can express, so that time and memory grow in proportion.

    `roles` has a letter a column: "a" or "b" for a side's, "y" for the year, "-" for any other.
    A job fills it in; without it, all columns are taken as one side's.
    """

    summary = "A logit with smooth effects of the year and of each side's profile at that time."
    price = Price(0.06, 0.2, 15, growth=1.3, row_bytes=12_000)

    local: Positive = 0.9
    sharpness: Positive = 16.0
    linear: Positive = 1.0
    roles: str | None = None

    def _columns(self, role: str) -> Ints:
        return np.flatnonzero(np.array(list(self.roles or "a" * self.n_features_in_)) == role)

    def _prepared(self, X: Floats) -> tuple[Floats, Floats]:
        """Standardised columns, and the year, which is zero if there is none."""
        year = X[:, self._columns("y")].sum(axis=1).clip(*self.year_range_)
        clipped = X.copy()
        clipped[:, self._columns("y")] = year[:, None]
        return (clipped - self.centre_) / self.scale_, year

    def _fading(self, year: Floats, effects: tuple[tuple[float, float], ...]) -> Floats:
        years, position = np.unique(year, return_inverse=True)
        apart = np.abs(years[:, None] - self.years_)
        return np.sum([size * np.exp(-apart / span) for size, span in effects], axis=0)[position]

    def _side_kernel(self, Z: Floats, year: Floats, side: str) -> Floats | float:
        columns = self._columns(side)
        if not len(columns):
            return 0.0
        apart = cdist(Z[:, columns], self.rows_[:, columns], "sqeuclidean")
        exponent = apart * (self.sharpness / len(columns))
        alike = np.exp(-np.minimum(exponent, 40).astype(np.float32))  # denormals are slow
        effects = tuple((self.local / len(SIDE_MEMORIES), span) for span in SIDE_MEMORIES)
        return alike * self._fading(year, effects)

    def _line_kernel(self, Z: Floats) -> Floats:
        return Z @ self.rows_.T * (self.linear / Z.shape[1])

    def _kernel(self, X: Floats) -> Iterator[Floats]:
        """Against the training rows, a batch of rows at a time."""
        for start in range(0, len(X), BATCH_ROWS):
            Z, year = self._prepared(X[start : start + BATCH_ROWS])
            sides = self._side_kernel(Z, year, "a") + self._side_kernel(Z, year, "b")
            yield 1 + self._fading(year, YEAR_EFFECTS) + self._line_kernel(Z) + sides

    def _fit(self, X: Floats, y: Ints) -> None:
        valid = self.roles is None or (len(self.roles) == X.shape[1] and self.roles.count("y") < 2)
        require(valid, "roles", "a letter for each column, with at most one y", self.roles)
        self.centre_, self.scale_ = standardisation(X)
        year = X[:, self._columns("y")].sum(axis=1)
        self.year_range_ = np.array([year.min(), year.max()])
        self.order_ = np.argsort(-np.bincount(y), kind="stable")
        stages = [
            (rows := np.isin(y, self.order_[stage:]), y[rows] == label)
            for stage, label in enumerate(self.order_[:-1])
        ]
        (self._fit_exactly if len(X) <= EXACT_ROWS else self._fit_induced)(X, stages)

    def _fit_exactly(self, X: Floats, stages: list[tuple[Bools, Bools]]) -> None:
        self.rows_, self.years_ = self._prepared(X)
        kernel = np.vstack([block.astype(np.float32) for block in self._kernel(X)])
        self.offsets_ = np.array([logit(target.mean()) for _, target in stages])
        self.dual_ = np.zeros((len(X), len(stages)))
        for stage, (rows, target) in enumerate(stages):
            among = kernel[np.ix_(rows, rows)] if stage else kernel
            self.dual_[rows, stage] = _posterior_mode(among, 1.0 * target, self.offsets_[stage])

    def _fit_induced(self, X: Floats, stages: list[tuple[Bools, Bools]]) -> None:
        """As a ridge logit on Nystroem's features."""
        inducing = X[np.linspace(0, len(X) - 1, INDUCING_ROWS).astype(int)]
        self.rows_, self.years_ = self._prepared(inducing)
        variances, axes = np.linalg.eigh(np.vstack(list(self._kernel(inducing))))
        distinct = variances > 1e-6 * variances[-1]
        whitening = axes[:, distinct] / np.sqrt(variances[distinct])
        features = np.vstack([(block @ whitening).astype(np.float32) for block in self._kernel(X)])
        fits = [
            LogisticRegression(solver="newton-cholesky").fit(features[rows], target)
            for rows, target in stages
        ]
        self.offsets_ = np.array([float(fit.intercept_[0]) for fit in fits])
        self.dual_ = whitening @ np.vstack([fit.coef_ for fit in fits]).T

    def _probabilities(self, effects: Floats) -> Floats:
        probabilities = np.empty((*effects.shape[:-1], len(self.order_)))
        remaining = np.ones(effects.shape[:-1])
        for stage, offset in enumerate(self.offsets_):
            probabilities[..., self.order_[stage]] = remaining * expit(effects[..., stage] + offset)
            remaining = remaining * expit(-effects[..., stage] - offset)
        probabilities[..., self.order_[-1]] = remaining
        return probabilities

    def _effects(self, X: Floats) -> Floats:
        return np.vstack([block @ self.dual_ for block in self._kernel(X)])

    def _predict(self, X: Floats) -> Floats:
        return self._probabilities(self._effects(X))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        sides = self._columns("a"), self._columns("b"), self._columns("y")
        separate = not grid.from_b[np.r_[sides[0], sides[2]]].any() and grid.from_b[sides[1]].all()
        if not separate or np.ptp(grid.a[:, sides[2]], axis=0).any():
            return super()._predict_grid(grid)
        # Within a year the log odds add up, so the first row and column give every cell.
        down = self._effects(StateGrid(grid.a, grid.b[:1], grid.from_b).rows())
        across = self._effects(StateGrid(grid.a[:1], grid.b, grid.from_b).rows())
        return self._probabilities(down[:, None] + across - down[0])


def _posterior_mode(kernel: Floats, target: Floats, offset: float) -> Floats:
    """The dual weights, by Newton's method, each step solved by conjugate gradients."""

    def times(vector: Floats) -> Floats:
        return (kernel @ vector.astype(np.float32)).astype(float)

    def objective(dual: Floats, effect: Floats) -> float:
        return float(dual @ effect / 2 - log_expit((2 * target - 1) * (effect + offset)).sum())

    dual, effect = np.zeros(len(target)), np.zeros(len(target))
    for _ in range(100):
        fitted = expit(effect + offset)
        gradient = target - fitted - dual
        if np.abs(gradient).max() < 1e-3:
            return dual
        root = np.sqrt(np.maximum(fitted * (1 - fitted), 1e-8))
        system = LinearOperator(kernel.shape, lambda v, s=root: v + s * times(s * v), dtype=float)
        step = root * cg(system, gradient / root, rtol=1e-2)[0]
        change, limit = times(step), objective(dual, effect) + 1e-4
        size = 1.0
        while size > 1e-3 and objective(dual + size * step, effect + size * change) > limit:
            size /= 2
        dual, effect = dual + size * step, effect + size * change
    raise ValueError("the kernel logit did not converge")
