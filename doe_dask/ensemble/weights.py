"""The super learner's weights: the convex combination with the least log loss."""

import numpy as np
from scipy.optimize import nnls

from doe_dask.arrays import Floats, Ints
from doe_dask.errors import RunError

TOLERANCE = 1e-7


def _loss(likelihoods: Floats, weights: Floats) -> float:
    return float(-np.log(likelihoods @ weights).mean())


def optimality_gap(likelihoods: Floats, weights: Floats) -> float:
    """An upper bound, from convexity, on how much any other weights could lower the loss."""
    return float((likelihoods / (likelihoods @ weights)[:, None]).mean(axis=0).max() - 1)


def _newton_point(likelihoods: Floats, weights: Floats) -> Floats:
    """The minimum of the loss's quadratic model over the simplex, with exact zeros."""
    residuals = (likelihoods / (likelihoods @ weights)[:, None] - 2) / np.sqrt(len(likelihoods))
    system = np.vstack([residuals, np.ones(len(weights))])
    target = np.r_[np.zeros(len(residuals)), 1.0]
    point = nnls(system, target, maxiter=100 * len(weights))[0]
    return point / point.sum()


def optimal_weights(likelihoods: Floats) -> Floats:
    """
    Weights for `likelihoods` of shape (rows, candidates), within `TOLERANCE` of the least loss.

    Of identical candidates, the first takes the weight.
    """
    distinct = np.sort(np.unique(likelihoods, axis=1, return_index=True)[1])
    columns = likelihoods[:, distinct]
    weights = np.full(len(distinct), 1 / len(distinct))
    for _ in range(500):
        point = _newton_point(columns, weights)
        if optimality_gap(columns, point) <= TOLERANCE:
            result = np.zeros(likelihoods.shape[1])
            result[distinct] = point
            return result
        # Stopping short of the point keeps any row's likelihood from collapsing in one step.
        trials = [weights + step * (point - weights) for step in 0.99 * 0.5 ** np.arange(20)]
        losses = np.array([_loss(columns, trial) for trial in trials])
        weights = trials[int(np.argmax(losses <= losses.min() + 1e-14))]
    raise RunError("the super learner's weights did not reach their optimum")


def tibshirani_bias(likelihoods: Floats, weights: Floats, folds: Ints) -> float:
    """Tibshirani and Tibshirani (2009): what each fold loses by not having its own best weights."""
    by_fold = [likelihoods[folds == fold] for fold in np.unique(folds)]
    return float(np.mean([_loss(x, weights) - _loss(x, optimal_weights(x)) for x in by_fold]))
