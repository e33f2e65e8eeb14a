"""One super learner to be fitted on some of the events, and what comes of fitting it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.study import CODE_LIMIT, Study
from doe_dask.ensemble.library import Candidate
from doe_dask.ensemble.stack import Stack
from doe_dask.ensemble.tuning import Fit
from doe_dask.features.terms import Term
from doe_dask.features.world import Pairs, World

NO_ROWS = np.empty(0, np.int64)


def event_pairs(study: Study, world: World, imputation: int) -> Pairs:
    events, year = study.events, study.events["year"].to_numpy()
    a, b = (world.find(events[side].to_numpy(), year) for side in ("ccode_a", "ccode_b"))
    return world.pairs(a, b, np.full(len(a), imputation))


def event_dyads(events: pd.DataFrame) -> Ints:
    """One number a pair of states, whichever of them began it."""
    sides = np.sort(events[["ccode_a", "ccode_b"]].to_numpy(np.int64), axis=1)
    return sides[:, 0] * CODE_LIMIT + sides[:, 1]


@dataclass(frozen=True)
class Plan:
    """
    One super learner: cross-validated within the `training` events, then fitted on them all.

    With events `held_out` it predicts those; without, its fitted candidates are kept. `baselines`
    are fitted alongside and get no weight.
    """

    name: tuple[str | int, ...]
    imputation: int
    training: Ints
    candidates: Mapping[str, Candidate]
    terms: Mapping[str, tuple[Term, ...]]
    baselines: Mapping[str, Candidate] = field(default_factory=dict)
    held_out: Ints = field(default_factory=lambda: NO_ROWS)


@dataclass(frozen=True)
class FittedPlan:
    """By candidate or baseline: the fit of each fold, then the full fit."""

    plan: Plan
    folds: Ints
    fits: dict[str, list[Fit]]
    cpu_seconds: dict[str, float]
    stack: Stack
