"""
Two likelihoods with exact derivatives. statsmodels has no heteroskedastic probit, and
differentiates its ordered probit numerically, which is too slow for hundreds of refits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from doe_dask.arrays import Floats, Ints


def _log_density(x: Floats) -> Floats:
    return -0.5 * (x**2 + np.log(2 * np.pi))


def _weighted(left: Floats, weights: Floats, right: Floats) -> Floats:
    return (left.T * weights) @ right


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
