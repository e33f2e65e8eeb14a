"""Out-of-sample loss: repeated cross-validation of a model, and of the null model."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from doe_dask.arrays import Bools, Ints
from doe_dask.compare.regressions import Problem, fit, runs_away
from doe_dask.compare.specification import Specification
from doe_dask.ensemble.losses import TRIM
from doe_dask.errors import InputError

_TRIES = 10_000


@dataclass(frozen=True, eq=False)
class FoldScheme:
    """Both models get the same folds."""

    y: Ints
    groups: Ints  # numbered from 0; the rows of one share a fold
    by_cluster: bool
    folds: int
    repeats: int
    seed: int

    def assignment(self, repeat: int) -> Ints:
        """
        Not stratified, which would beat the leave-one-out null with no terms at all. They are
        drawn again only if one fold holds every row of an outcome.
        """
        rng = np.random.default_rng([self.seed, repeat])
        for _ in range(_TRIES):
            folds = (rng.permutation(self.groups.max() + 1) % self.folds)[self.groups]
            if _spreads_every_outcome(self.y, folds):
                return folds
        raise InputError(
            f"No {self.folds} folds leave every outcome among the training rows. Use more --folds."
        )

    def null_loss(self) -> float:
        """
        Each row is predicted by the shares of the outcomes outside its fold or, with the paper's
        random folds, among all the other rows.
        """
        counts = np.bincount(self.y)
        if not self.by_cluster:
            return float(-(counts * np.log((counts - 1) / (len(self.y) - 1))).sum() / len(self.y))
        total = 0.0
        for repeat in range(self.repeats):
            held_out = np.zeros((self.folds, len(counts)))
            np.add.at(held_out, (self.assignment(repeat), self.y), 1)
            training = counts - held_out
            total -= (held_out * np.log(training / training.sum(axis=1, keepdims=True))).sum()
        return total / (self.repeats * len(self.y))


class FoldLoss(NamedTuple):
    total: float
    problem: str | None


def plan_folds(study: Specification, y: Ints, clusters: Ints) -> FoldScheme:
    """Whole clusters, unless the study says otherwise or one cluster holds all of an outcome."""
    if study.random_folds or not _spreads_every_outcome(y, clusters):
        return FoldScheme(y, np.arange(len(y)), False, study.folds, study.repeats, study.seed)
    if (count := int(clusters.max()) + 1) <= study.folds:  # every repeat would be the same
        return FoldScheme(y, clusters, True, count, 1, study.seed)
    return FoldScheme(y, clusters, True, study.folds, study.repeats, study.seed)


def _spreads_every_outcome(y: Ints, groups: Ints) -> bool:
    return all(np.ptp(groups[y == outcome]) for outcome in range(y.max() + 1))


def fold_loss(data: tuple[Problem, FoldScheme], repeat_and_fold: tuple[int, int]) -> FoldLoss:
    (problem, scheme), (repeat, fold) = data, repeat_and_fold
    held_out: Bools = scheme.assignment(repeat) == fold
    training = problem.rows(~held_out)
    found = fit(training)
    losses = np.fmin(-problem.rows(held_out).log_likelihoods(found.params), -np.log(TRIM))
    problems = {
        "no convergence": not found.converged,
        "separation": runs_away(training, found),
        "a term is not identified": not found.free.all(),
    }
    return FoldLoss(float(losses.sum()), next(filter(problems.get, problems), None))
