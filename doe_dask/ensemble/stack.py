"""From the candidates' fits to their weights: the convex combination with the least log loss."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.optimize import nnls

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import RunError, counted
from doe_dask.ensemble.folds import splits
from doe_dask.ensemble.losses import likelihoods
from doe_dask.ensemble.tuning import Fit

TOLERANCE = 1e-7


def _loss(likelihoods: Floats, weights: Floats, counts: Floats | None = None) -> float:
    return float(-np.average(np.log(likelihoods @ weights), weights=counts))


def optimality_gap(likelihoods: Floats, weights: Floats, counts: Floats | None = None) -> float:
    """An upper bound, from convexity, on how much any other weights could lower the loss."""
    return float(np.average(likelihoods / (likelihoods @ weights)[:, None], 0, counts).max() - 1)


def _newton_point(likelihoods: Floats, weights: Floats, counts: Floats | None) -> Floats:
    """The minimum of the loss's quadratic model over the simplex, with exact zeros."""
    rows = len(likelihoods) if counts is None else counts.sum() / counts[:, None]
    residuals = (likelihoods / (likelihoods @ weights)[:, None] - 2) / np.sqrt(rows)
    system = np.vstack([residuals, np.ones(len(weights))])
    target = np.r_[np.zeros(len(residuals)), 1.0]
    point = nnls(system, target, maxiter=100 * len(weights))[0]
    return point / point.sum()


def optimal_weights(likelihoods: Floats, counts: Floats | None = None) -> Floats:
    """
    Weights for `likelihoods` of shape (rows, candidates), within `TOLERANCE` of the least loss.

    Of identical candidates, the first takes the weight. Each row stands for its `counts`.
    """
    distinct = np.sort(np.unique(likelihoods, axis=1, return_index=True)[1])
    columns = likelihoods[:, distinct]
    weights = np.full(len(distinct), 1 / len(distinct))
    for _ in range(500):
        point = _newton_point(columns, weights, counts)
        if optimality_gap(columns, point, counts) <= TOLERANCE:
            result = np.zeros(likelihoods.shape[1])
            result[distinct] = point
            return result
        # Stopping short of the point keeps any row's likelihood from collapsing in one step.
        trials = [weights + step * (point - weights) for step in 0.99 * 0.5 ** np.arange(20)]
        losses = np.array([_loss(columns, trial, counts) for trial in trials])
        weights = trials[int(np.argmax(losses <= losses.min() + 1e-14))]
    raise RunError("the super learner's weights did not reach their optimum")


def tibshirani_bias(likelihoods: Floats, weights: Floats, folds: Ints) -> float:
    """Tibshirani and Tibshirani (2009): what each fold loses by not having its own best weights."""
    by_fold = [likelihoods[folds == fold] for fold in np.unique(folds)]
    return float(np.mean([_loss(x, weights) - _loss(x, optimal_weights(x)) for x in by_fold]))


Weights: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Stack:
    """The candidates' out-of-fold answers to one question. A row whose `y` is -1 is not asked."""

    out_of_fold: dict[str, Floats]
    y: Ints
    folds: Ints
    counts: Floats | None = None  # what each row stands for

    @cached_property
    def likelihoods(self) -> Floats:
        """Shape (rows that are asked, candidates)."""
        asked = self.y >= 0
        return likelihoods(np.array(list(self.out_of_fold.values()))[:, asked], self.y[asked]).T

    @cached_property
    def weights(self) -> Weights:
        return self._optimal(self.y >= 0)

    def weights_without(self, fold: int) -> Weights:
        """For the fits that lack this fold: its outcomes do not choose their weights either."""
        return self._optimal((self.y >= 0) & (self.folds != fold))

    def _optimal(self, chosen: Bools) -> Weights:
        rows = self.likelihoods[chosen[self.y >= 0]]
        counts = None if self.counts is None else self.counts[chosen]
        weights = optimal_weights(rows, counts) if len(rows) else np.eye(rows.shape[1])[0]
        return dict(zip(self.out_of_fold, weights.tolist(), strict=True))

    def combine(self, probabilities: Mapping[str, Floats]) -> Floats:
        weighted = [w * probabilities[name] for name, w in self.weights.items() if w > 0]
        return np.sum(weighted, axis=0)


def out_of_fold(fits: Sequence[Fit], folds: Ints) -> Floats:
    """Each row's prediction from the fit that held it out. The fits come in the folds' order."""
    order = np.concatenate([held_out for _, held_out in splits(folds)])
    return np.concatenate([np.asarray(fit.probabilities) for fit in fits])[np.argsort(order)]


class NothingFitsError(RunError, ValueError):
    """No candidate can fit these data, which to scikit-learn is a ValueError."""


def without_failures(fits: Mapping[str, Sequence[Fit]], what: str = "candidate") -> list[str]:
    """The candidates that failed in no fold, nor in the full fit. There must be one."""
    if working := [name for name in fits if not any(fit.error for fit in fits[name])]:
        return working
    errors = Counter((name, fit.error) for name in fits for fit in fits[name] if fit.error)
    lines = [f"  {name} ({counted(n, 'fit')}): {error}" for (name, error), n in errors.items()]
    raise NothingFitsError("\n".join([f"every {what} failed:", *lines]))
