"""Out-of-sample loss: repeated cross-validation of a model, and leave-one-out of the null."""

from typing import NamedTuple

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.compare.estimators import Problem, fit, runs_away
from doe_dask.ensemble.losses import TRIM


class Fold(NamedTuple):
    seed: int
    repeat: int
    folds: int
    held_out: int


class FoldLoss(NamedTuple):
    total: float
    converged: bool
    separated: bool


def draw_folds(y: Ints, fold: Fold) -> Ints:
    """
    Not stratified, which would beat the leave-one-out null with no terms at all. They are drawn
    again only if one fold holds every row of an outcome. Both models get the same.
    """
    rng = np.random.default_rng([fold.seed, fold.repeat])
    while True:
        folds = rng.permutation(len(y)) % fold.folds
        if all(np.ptp(folds[y == outcome]) for outcome in range(y.max() + 1)):
            return folds


def fold_loss(problem: Problem, fold: Fold) -> FoldLoss:
    held_out = draw_folds(problem.y, fold) == fold.held_out
    training = problem.rows(~held_out)
    found = fit(training)
    losses = np.fmin(-problem.rows(held_out).log_likelihoods(found.params), -np.log(TRIM))
    separated = found.converged and runs_away(training, found)
    return FoldLoss(float(losses.sum()), found.converged, separated)


def null_loss(y: Ints) -> float:
    """Each row is predicted by the shares of the outcomes among all the others."""
    counts = np.bincount(y)
    return float(-(counts * np.log((counts - 1) / (len(y) - 1))).sum() / len(y))
