"""Proportional-odds logistic regression, as MASS::polr defines it."""

import numpy as np
from scipy.special import expit, log_expit, logit

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.learners.base import Learner, Price, StateGrid, standardisation

MAX_STEPS = 200
MAX_HALVINGS = 50
# The gain in mean log likelihood still to be had. It also vanishes under separation, where the
# coefficients have no limit.
TOLERANCE = 1e-12
RANK_TOLERANCE = 1e-9


class OrderedLogit(Learner):
    """
    P(class <= k) = logistic(cutpoints_[k] - X @ coef_), classes being in sorted order.

    Estimates and their standard errors are on the scale of the given columns. A constant or
    collinear column has no coefficient of its own, so its standard error is infinite.
    """

    summary = "An ordered logit, with the outcomes in their order."
    price = Price(0.0012, 0.01, 0.04, setup=6e-4)
    poor_score = True  # on classes that have no order

    def _fit(self, X: Floats, y: Ints) -> None:
        centre, basis, identified = _whitening(X)
        rank = basis.shape[1]
        estimate, information = _maximise(_Likelihood((X - centre) @ basis, y))
        self.coef_ = basis @ estimate[:rank]
        self.cutpoints_ = estimate[rank:] + centre @ self.coef_
        curvatures, axes = _positive_eigen(information)
        variances = (basis @ axes[:rank]) ** 2 @ (1 / curvatures)
        shifted = axes[rank:] + centre @ basis @ axes[:rank]
        self.cutpoints_se_ = np.sqrt(shifted**2 @ (1 / curvatures))
        self.coef_se_ = np.where(identified, np.sqrt(variances), np.inf)

    def _predict(self, X: Floats) -> Floats:
        return self._probabilities((X * self.coef_).sum(axis=1))

    def _predict_grid(self, grid: StateGrid) -> Floats:
        return self._probabilities(np.add.outer(grid.a @ self.coef_, grid.b @ self.coef_))

    def _probabilities(self, index: Floats) -> Floats:
        # F(u) - F(l) = F(u) F(-l) (1 - exp(l - u)), which keeps its digits in both tails.
        probabilities = np.empty((*index.shape, len(self.classes_)))
        gaps = -np.expm1(-np.diff(self.cutpoints_, append=np.inf))
        above: Floats | float = 1.0
        for k, (cutpoint, gap) in enumerate(zip(self.cutpoints_, gaps, strict=True)):
            odds = np.exp(np.clip(index - cutpoint, -300, 300))
            below = 1 / (1 + odds)
            probabilities[..., k] = above * below
            above = odds * below * gap
        probabilities[..., -1] = above
        return probabilities


def _whitening(X: Floats) -> tuple[Floats, Floats, Bools]:
    """Column means, a map to uncorrelated unit columns, and which columns are not redundant."""
    centre, scale = standardisation(X)
    weights = (np.ptp(X, axis=0) > 0) / scale
    _, lengths, axes = np.linalg.svd((X - centre) * weights, full_matrices=False)
    kept = lengths > RANK_TOLERANCE * lengths[0]
    basis = weights[:, None] * axes[kept].T * (np.sqrt(len(X)) / lengths[kept])
    return centre, basis, (axes[kept] ** 2).sum(axis=0) > 1 - 1e-8


class _Likelihood:
    """The log likelihood of (slopes, cutpoints), split into logistic terms and cutpoint gaps."""

    def __init__(self, Z: Floats, y: Ints) -> None:
        counts = np.bincount(y)
        cuts = np.eye(len(counts) - 1)
        capped, floored = y < len(cuts), y > 0
        self.rows = len(y)
        self.margins = np.block(
            [[-Z[capped], cuts[y[capped]]], [Z[floored], -cuts[y[floored] - 1]]]
        )
        self.gaps = np.hstack([np.zeros((len(cuts) - 1, Z.shape[1])), np.diff(cuts, axis=0)])
        self.gap_counts = counts[1:-1]
        self.start = np.concatenate([np.zeros(Z.shape[1]), logit(counts.cumsum()[:-1] / len(y))])

    def value(self, estimate: Floats) -> float:
        gaps = self.gaps @ estimate
        if (gaps <= 0).any():
            return -np.inf
        return log_expit(self.margins @ estimate).sum() + self.gap_counts @ np.log(-np.expm1(-gaps))

    def score_and_information(self, estimate: Floats) -> tuple[Floats, Floats]:
        margins, gaps = self.margins @ estimate, self.gaps @ estimate
        miss = expit(-margins)
        push = np.exp(-gaps) / -np.expm1(-gaps)
        score = miss @ self.margins + (self.gap_counts * push) @ self.gaps
        information = (self.margins.T * (miss * expit(margins))) @ self.margins
        information += (self.gaps.T * (self.gap_counts * push * (1 + push))) @ self.gaps
        return score, information


def _positive_eigen(information: Floats) -> tuple[Floats, Floats]:
    """Separation flattens the likelihood until rounding could make a curvature negative."""
    curvatures, axes = np.linalg.eigh(information)
    return np.maximum(curvatures, 1e-15 * curvatures[-1]), axes


def _maximise(likelihood: _Likelihood) -> tuple[Floats, Floats]:
    """Newton's method with step halving: the estimate and the information matrix there."""
    estimate = likelihood.start
    value = likelihood.value(estimate)
    for _ in range(MAX_STEPS):
        score, information = likelihood.score_and_information(estimate)
        curvatures, axes = _positive_eigen(information)
        step = axes @ (score @ axes / curvatures)
        if score @ step < TOLERANCE * likelihood.rows:
            return estimate, information
        for _ in range(MAX_HALVINGS):
            if (trial := likelihood.value(estimate + step)) > value:
                break
            step /= 2
        else:
            break
        estimate, value = estimate + step, trial
    raise ValueError("the ordered logit did not converge")
