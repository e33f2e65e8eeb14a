"""Out-of-sample loss: repeated cross-validation of a model, and leave-one-out of the null."""

from typing import NamedTuple

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.compare.estimators import Problem, fit, runs_away
from doe_dask.ensemble.folds import random_folds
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


def fold_loss(problem: Problem, fold: Fold) -> FoldLoss:
    """The folds depend on the outcome and the seed alone, so both models get the same."""
    seed = int(np.random.SeedSequence([fold.seed, fold.repeat]).generate_state(1)[0])
    held_out = random_folds(problem.y, fold.folds, seed) == fold.held_out
    training = problem.rows(~held_out)
    found = fit(training)
    losses = np.fmin(-problem.rows(held_out).log_likelihoods(found.params), -np.log(TRIM))
    separated = found.converged and runs_away(training, found)
    return FoldLoss(float(losses.sum()), found.converged, separated)


def null_loss(y: Ints) -> float:
    """Each row is predicted by the shares of the outcomes among all the others."""
    counts = np.bincount(y)
    return float(-(counts * np.log((counts - 1) / (len(y) - 1))).sum() / len(y))
