"""Ways to hold rows out."""

from typing import TypeAlias

import numpy as np

from doe_dask.arrays import Ints

Split: TypeAlias = tuple[Ints, Ints]  # training rows, held-out rows


def random_folds(y: Ints, n_folds: int, seed: int) -> Ints:
    """Each row's fold, with every class dealt out as evenly as it can be."""
    order = np.lexsort((np.random.default_rng(seed).random(len(y)), y))
    folds = np.empty(len(y), np.int64)
    folds[order] = np.arange(len(y)) % n_folds
    return folds


def grouped_folds(groups: Ints, n_folds: int, seed: int) -> Ints:
    """Each row's fold. Groups come in random order, and each joins the smallest fold so far."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fold_of_group = np.empty(len(sizes), np.int64)
    filled = np.zeros(n_folds, np.int64)
    for each in np.random.default_rng(seed).permutation(len(sizes)):
        fold_of_group[each] = filled.argmin()
        filled[fold_of_group[each]] += sizes[each]
    return fold_of_group[group]


def splits(folds: Ints) -> list[Split]:
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
