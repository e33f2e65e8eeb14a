"""From the candidates' fits on one training set to their weights."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.ensemble.folds import splits
from doe_dask.ensemble.losses import likelihoods
from doe_dask.ensemble.tuning import Fit
from doe_dask.ensemble.weights import optimal_weights
from doe_dask.errors import RunError

Weights: TypeAlias = dict[str, float]


@dataclass(frozen=True)
class Stack:
    """The candidates' out-of-fold answers to one question. A row whose `y` is -1 is not asked."""

    out_of_fold: dict[str, Floats]
    y: Ints
    folds: Ints

    @cached_property
    def likelihoods(self) -> Floats:
        """Shape (rows that are asked, candidates)."""
        asked = self.y >= 0
        return likelihoods(np.array(list(self.out_of_fold.values()))[:, asked], self.y[asked]).T

    @cached_property
    def weights(self) -> Weights:
        return self._optimal(self.likelihoods)

    def weights_without(self, fold: int) -> Weights:
        """For the fits that lack this fold: its outcomes do not choose their weights either."""
        return self._optimal(self.likelihoods[self.folds[self.y >= 0] != fold])

    def _optimal(self, rows: Floats) -> Weights:
        weights = optimal_weights(rows) if len(rows) else np.eye(rows.shape[1])[0]
        return dict(zip(self.out_of_fold, weights.tolist(), strict=True))

    def combine(self, probabilities: Mapping[str, Floats]) -> Floats:
        weighted = [w * probabilities[name] for name, w in self.weights.items() if w > 0]
        return np.sum(weighted, axis=0)


def out_of_fold(fits: Sequence[Fit], folds: Ints) -> Floats:
    """Each row's prediction from the fit that held it out. The fits come in the folds' order."""
    order = np.concatenate([held_out for _, held_out in splits(folds)])
    return np.concatenate([np.asarray(fit.probabilities) for fit in fits])[np.argsort(order)]


def without_failures(fits: Mapping[str, Sequence[Fit]], what: str = "candidate") -> list[str]:
    """The candidates that failed in no fold, nor in the full fit. There must be one."""
    if working := [name for name in fits if not any(fit.error for fit in fits[name])]:
        return working
    errors = Counter((name, fit.error) for name in fits for fit in fits[name] if fit.error)
    lines = [f"  {name} ({count} fits): {error}" for (name, error), count in errors.items()]
    raise RunError("\n".join([f"every {what} failed:", *lines]))
