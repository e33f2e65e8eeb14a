"""Ways to hold rows out, and the rows that must be held out together."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Ints
from doe_dask.data.study import CODE_LIMIT, Outcomes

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
    fold_of_group, filled = np.empty(len(sizes), np.int64), [0] * n_folds
    order = np.random.default_rng(seed).permutation(len(sizes))
    for index, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        fold_of_group[index] = smallest = filled.index(min(filled))
        filled[smallest] += size
    return fold_of_group[group]


def make_folds(y: Ints, groups: Ints | None, n_folds: int, seed: int) -> Ints:
    """Folds that keep each group whole or, without groups, that are stratified by class."""
    return (
        random_folds(y, n_folds, seed) if groups is None else grouped_folds(groups, n_folds, seed)
    )


def splits(folds: Ints) -> list[Split]:
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]


def dyad_ids(ccode_a: Ints, ccode_b: Ints) -> Ints:
    """One number a pair of states, whichever of them comes first."""
    return np.minimum(ccode_a, ccode_b).astype(np.int64) * CODE_LIMIT + np.maximum(ccode_a, ccode_b)


def event_dyads(events: pd.DataFrame) -> Ints:
    return dyad_ids(events["ccode_a"].to_numpy(), events["ccode_b"].to_numpy())


def episodes(events: pd.DataFrame) -> Ints:
    """
    One number for the rows that may list a single event: a pair's, in either order, whose years
    overlap or follow one another. Outcomes play no part, since folds must not depend on them.
    """
    rows = events.assign(dyad=event_dyads(events)).sort_values(["dyad", "year"])
    reached = rows.groupby("dyad")["end_year"].cummax().groupby(rows["dyad"]).shift()
    starts = ~(rows["year"] <= reached + 1)
    return starts.cumsum().loc[events.index].to_numpy()


def count_repeats(events: pd.DataFrame, outcomes: Outcomes) -> int:
    """The rows that give an outcome which another row of their episode has already given."""
    outcome = events["outcome"].to_numpy()
    mirrored = np.array(outcomes.mirror)[outcome]
    from_lower_code = np.where(events["ccode_a"] < events["ccode_b"], outcome, mirrored)
    return len(events) - len(np.unique(np.c_[episodes(events), from_lower_code], axis=0))
