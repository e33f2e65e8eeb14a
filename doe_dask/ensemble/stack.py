"""From the candidates' fits on one training set to their weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.ensemble.folds import splits
from doe_dask.ensemble.losses import likelihoods
from doe_dask.ensemble.tuning import Fit
from doe_dask.ensemble.weights import optimal_weights
from doe_dask.errors import RunError

# Users take logarithms of scores, and trees and neighbours can give an exact zero.
FLOOR = 1e-6


def off_the_bounds(probabilities: Floats) -> Floats:
    return FLOOR + (1 - FLOOR * probabilities.shape[-1]) * probabilities


@dataclass(frozen=True)
class Stack:
    """A candidate that failed in any fold, or in the full fit, is in neither mapping."""

    out_of_fold: dict[str, Floats]
    weights: dict[str, float]

    def combine(self, probabilities: Mapping[str, Floats]) -> Floats:
        weighted = [w * probabilities[name] for name, w in self.weights.items() if w > 0]
        return np.sum(weighted, axis=0)


def out_of_fold(fits: Sequence[Fit], folds: Ints, n_classes: int) -> Floats:
    """Each row's prediction from the fit that held it out. The fits come in the folds' order."""
    probabilities = np.empty((len(folds), n_classes))
    for (_, held_out), fit in zip(splits(folds), fits, strict=True):
        probabilities[held_out] = fit.probabilities
    return probabilities


def weigh(fits: Mapping[str, Sequence[Fit]], y: Ints, folds: Ints, n_classes: int) -> Stack:
    """`fits` holds, for each candidate, a fit a fold and then the full fit."""
    predictions = {
        name: out_of_fold(own[:-1], folds, n_classes)
        for name, own in fits.items()
        if not any(fit.error for fit in own)
    }
    if not predictions:
        errors = Counter((name, f.error) for name, own in fits.items() for f in own if f.error)
        lines = [f"  {name} ({count} fits): {error}" for (name, error), count in errors.items()]
        raise RunError("\n".join(["every candidate failed:", *lines]))
    weights = optimal_weights(likelihoods(np.array(list(predictions.values())), y).T)
    return Stack(predictions, dict(zip(predictions, weights.tolist(), strict=True)))
