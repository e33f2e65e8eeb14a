"""
The five estimators of the paper's appendix A.5: likelihoods, starts and predictions.

Four have exact derivatives here: statsmodels has no heteroskedastic probit, differentiates its
ordered probit numerically, and takes longer to import than the default logit takes to refit.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, ndtr, ndtri, softmax

from doe_dask.common.arrays import Bools, Floats, Ints

MAX_ITERATIONS = 100
TOLERANCE = 1e-6  # on twice the gain that the next step promises; that step is still taken
_COLLINEAR = 1e-12  # the share of a column's sum of squares that earlier columns leave
_HALVINGS = 40
_ROUNDING = 1e-12


class Likelihood(Protocol):
    """The methods of a statsmodels model."""

    def loglikeobs(self, params: Floats) -> Floats: ...
    def score(self, params: Floats) -> Floats: ...
    def score_obs(self, params: Floats) -> Floats: ...
    def hessian(self, params: Floats) -> Floats: ...


@dataclass(frozen=True)
class Maximum:
    params: Floats
    last_step: Floats
    free: Bools  # False where the likelihood is flat
    converged: bool


def independent(gram: Floats) -> Bools:
    """The columns that are not combinations of earlier ones. As in R, the later one goes."""
    diagonal = np.diag(gram)
    kept, factor = np.zeros(len(gram), bool), np.zeros_like(gram)
    for j in range(len(gram)):
        rest = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if rest[0] > _COLLINEAR * diagonal[j] > 0:
            kept[j], factor[j:, j] = True, rest / np.sqrt(rest[0])
    return kept


def maximize(model: Likelihood, start: Floats, tolerance: float = TOLERANCE) -> Maximum:
    params, step, free = start, np.zeros_like(start), np.ones(len(start), bool)
    with np.errstate(all="ignore"):  # a step that overflows is halved
        height = model.loglikeobs(params).sum()
        for _ in range(MAX_ITERATIONS):
            gradient, information = model.score(params), -model.hessian(params)
            if not (np.isfinite(gradient).all() and np.isfinite(information).all()):
                break
            free, step = independent(information), np.zeros_like(params)
            step[free] = np.linalg.solve(information[np.ix_(free, free)], gradient[free])
            higher = _climb(model, params, step, height)
            if higher is not None:
                params, height = higher
            if gradient @ step < tolerance:
                return Maximum(params, step, free, converged=True)
            if higher is None:
                break
    return Maximum(params, step, free, converged=False)


def _climb(
    model: Likelihood, params: Floats, step: Floats, height: float
) -> tuple[Floats, float] | None:
    for halvings in range(_HALVINGS):
        trial = params + step / 2**halvings
        if (reached := model.loglikeobs(trial).sum()) >= height - _ROUNDING * abs(height):
            return trial, reached
    return None


def _log_density(x: Floats) -> Floats:
    return -0.5 * (x**2 + np.log(2 * np.pi))


def _weighted(left: Floats, weights: Floats, right: Floats) -> Floats:
    return (left.T * weights) @ right


@dataclass(frozen=True)
class Logit:
    y: Ints
    x: Floats

    def loglikeobs(self, params: Floats) -> Floats:
        return log_expit((2 * self.y - 1) * (self.x @ params))

    def score_obs(self, params: Floats) -> Floats:
        return (self.y - expit(self.x @ params))[:, None] * self.x

    def score(self, params: Floats) -> Floats:
        return (self.y - expit(self.x @ params)) @ self.x

    def hessian(self, params: Floats) -> Floats:
        chance = expit(self.x @ params)
        return -_weighted(self.x, chance * (1 - chance), self.x)


class OrderedProbit:
    """P(y <= k) = Phi(cut_k - xb). `x` has an intercept, so the first cutpoint is fixed at 0."""

    def __init__(self, y: Ints, x: Floats, classes: int) -> None:
        self.y, self.x = y, x
        free_cuts = np.arange(1, classes - 1)
        # The derivatives of each row's two bounds with respect to the parameters.
        self.d_lower, self.d_upper = (np.hstack([-x, k[:, None] == free_cuts]) for k in (y - 1, y))

    def _bounds(self, params: Floats) -> tuple[Floats, Floats]:
        slopes, free_cuts = np.split(params, [self.x.shape[1]])
        cuts, index = np.concatenate([[-np.inf, 0], free_cuts, [np.inf]]), self.x @ slopes
        return cuts[self.y] - index, cuts[self.y + 1] - index

    def loglikeobs(self, params: Floats) -> Floats:
        lower, upper = self._bounds(params)
        flip = lower > 0  # the left tail keeps its precision
        low, high = log_ndtr(np.where(flip, -upper, lower)), log_ndtr(np.where(flip, -lower, upper))
        return high + np.log1p(-np.exp(low - high))

    def _ratios(self, params: Floats) -> list[Floats]:
        rows = self.loglikeobs(params)
        return [np.exp(_log_density(bound) - rows) for bound in self._bounds(params)]

    def score_obs(self, params: Floats) -> Floats:
        lower, upper = self._ratios(params)
        return upper[:, None] * self.d_upper - lower[:, None] * self.d_lower

    def score(self, params: Floats) -> Floats:
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Floats) -> Floats:
        lower, upper = (
            np.where(np.isinf(bound), 0, bound) * ratio
            for bound, ratio in zip(self._bounds(params), self._ratios(params), strict=True)
        )
        scores = self.score_obs(params)
        return (
            _weighted(self.d_lower, lower, self.d_lower)
            - _weighted(self.d_upper, upper, self.d_upper)
            - scores.T @ scores
        )


@dataclass(frozen=True)
class HeteroskedasticProbit:
    """P(y = 1) = Phi(xb / exp(zg)), as in Stata's hetprobit and R's glmx::hetglm."""

    y: Ints
    x: Floats
    z: Floats

    def _index(self, params: Floats) -> tuple[Floats, Floats]:
        mean, spread = np.split(params, [self.x.shape[1]])
        precision = np.exp(-self.z @ spread)
        return self.x @ mean * precision, precision

    def _slope(self, index: Floats) -> Floats:
        sign = 2 * self.y - 1
        return sign * np.exp(_log_density(index) - log_ndtr(sign * index))

    def _jacobian(self, index: Floats, precision: Floats) -> Floats:
        return np.hstack([self.x * precision[:, None], self.z * -index[:, None]])

    def loglikeobs(self, params: Floats) -> Floats:
        return log_ndtr((2 * self.y - 1) * self._index(params)[0])

    def score_obs(self, params: Floats) -> Floats:
        index, precision = self._index(params)
        return self._slope(index)[:, None] * self._jacobian(index, precision)

    def score(self, params: Floats) -> Floats:
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Floats) -> Floats:
        """Where the likelihood is not concave, the part that always is, so that steps go uphill."""
        index, precision = self._index(params)
        slope, jacobian = self._slope(index), self._jacobian(index, precision)
        concave = -_weighted(jacobian, slope * (slope + index), jacobian)
        cross = -_weighted(self.x, slope * precision, self.z)
        none = np.zeros((len(cross), len(cross)))
        exact = concave + np.block(
            [[none, cross], [cross.T, _weighted(self.z, slope * index, self.z)]]
        )
        try:
            np.linalg.cholesky(-exact)
        except np.linalg.LinAlgError:
            return concave
        return exact


_PILOT_ROWS = 50_000
_PILOT_TOLERANCE = 1.0  # so that a term which separates the pilot's rows does not run away
_STILL_MOVING = 0.05  # a last step's change to a linear predictor; regular fits are near 0


@dataclass(frozen=True, eq=False)
class Problem:
    """A model on its rows. The parameters multiply each of `blocks` in turn, to give an index."""

    model: str
    y: Ints
    classes: int
    x: Floats  # the intercept, if there is one, comes first
    z: Floats  # the variance equation; without columns unless the model has one
    intercept: bool

    def rows(self, chosen: Bools | Ints) -> "Problem":
        return replace(
            self, y=self.y[chosen], x=np.asfortranarray(self.x[chosen]), z=self.z[chosen]
        )

    @property
    def blocks(self) -> list[Floats]:
        if self.model == "mlogit":
            return [self.x] * (self.classes - 1)
        if self.model == "oprobit":  # the intercept's column carries each free cutpoint
            return [self.x] + [self.x[:, :1]] * (self.classes - 2)
        return [self.x, self.z] if self.z.size else [self.x]

    def indices(self, params: Floats) -> Floats:
        """Shape (blocks, rows)."""
        parts = np.split(params, np.cumsum([block.shape[1] for block in self.blocks])[:-1])
        return np.stack([block @ part for block, part in zip(self.blocks, parts, strict=True)])

    def likelihood(self) -> Likelihood:
        return ESTIMATORS[self.model].likelihood(self)

    def log_likelihoods(self, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.likelihood().loglikeobs(params).reshape(len(self.y), -1).sum(axis=1)


@dataclass(frozen=True)
class Estimator:
    title: str
    binary: bool
    likelihood: Callable[[Problem], Likelihood]
    start: Callable[[Problem], Floats]
    probabilities: Callable[[Floats], Floats]  # (classes, rows), from `Problem.indices`


def _probit(problem: Problem) -> Likelihood:
    """Without columns in `z`, it is the plain one."""
    return HeteroskedasticProbit(problem.y, problem.x, problem.z)


def _mlogit(problem: Problem) -> Likelihood:
    from statsmodels.discrete.discrete_model import MNLogit

    # Either check would take an SVD for every fold.
    return MNLogit(np.eye(problem.classes)[problem.y], problem.x, check_rank=False, hasconst=False)


def _intercepts(problem: Problem, values: Floats) -> Floats:
    params = np.zeros((len(values), problem.x.shape[1]))
    params[:, 0] = values * problem.intercept
    return params.ravel()


def _logit_start(problem: Problem) -> Floats:
    counts = np.bincount(problem.y)
    return _intercepts(problem, np.log(counts[1:] / counts[0]))


def _probit_start(problem: Problem) -> Floats:
    cuts = ndtri(np.bincount(problem.y).cumsum()[:-1] / len(problem.y))
    return np.concatenate([_intercepts(problem, -cuts[:1]), cuts[1:] - cuts[0]])


def _heteroskedastic_start(problem: Problem) -> Floats:
    probit = fit(replace(problem, model="probit", z=problem.z[:, :0]))
    return np.concatenate([probit.params, np.zeros(problem.z.shape[1])])


def _logit_probabilities(indices: Floats) -> Floats:
    return softmax(np.vstack([np.zeros_like(indices[0]), indices]), axis=0)


def _probit_probabilities(indices: Floats) -> Floats:
    cuts = np.vstack([np.zeros_like(indices[0]), indices[1:]])
    return np.diff(ndtr(cuts - indices[0]), axis=0, prepend=0, append=1)


ESTIMATORS = {
    "logit": Estimator(
        "logit", True, lambda p: Logit(p.y, p.x), _logit_start, _logit_probabilities
    ),
    "probit": Estimator("probit", True, _probit, _probit_start, _probit_probabilities),
    "mlogit": Estimator("multinomial logit", False, _mlogit, _logit_start, _logit_probabilities),
    "oprobit": Estimator(
        "ordered probit",
        False,
        lambda p: OrderedProbit(p.y, p.x, p.classes),
        _probit_start,
        _probit_probabilities,
    ),
    "hetprobit": Estimator(
        "heteroskedastic probit",
        True,
        _probit,
        _heteroskedastic_start,
        lambda indices: _probit_probabilities(indices[:1] / np.exp(indices[1:].sum(axis=0))),
    ),
}


def fit(problem: Problem) -> Maximum:
    """Nothing but the problem's own rows decides where the search starts."""
    start, model = ESTIMATORS[problem.model].start(problem), problem.likelihood()
    if (stride := len(problem.y) // _PILOT_ROWS) >= 4:
        # Rows in order of outcome, so that a fit to every few of them has the classes' shares.
        pilot = problem.rows(np.argsort(problem.y, kind="stable")[::stride])
        rough = maximize(pilot.likelihood(), start, _PILOT_TOLERANCE).params
        with np.errstate(all="ignore"):
            start = (
                rough if model.loglikeobs(rough).sum() > model.loglikeobs(start).sum() else start
            )
    return maximize(model, start)


def runs_away(problem: Problem, found: Maximum) -> bool:
    """Under separation the likelihood levels off while the predictions of some rows still move."""
    return bool(np.abs(problem.indices(found.last_step)).max() > _STILL_MOVING)
