"""Nested cross-validation: a whole super learner, weights and all, inside each outer split."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import Study
from doe_dask.digest import derive_seed
from doe_dask.ensemble.eras import history_before
from doe_dask.ensemble.folds import Split, grouped_folds, random_folds, splits
from doe_dask.ensemble.library import SUPER_LEARNER
from doe_dask.ensemble.losses import log_loss
from doe_dask.ensemble.plans import FittedPlan, event_dyads
from doe_dask.errors import InputError, RunError
from doe_dask.job.schema import Job

BEST_CANDIDATE = "best_candidate"


@dataclass(frozen=True)
class Trial:
    """One pass of one scheme over the events. No event is held out twice in it."""

    scheme: str
    repeat: int
    splits: list[Split]

    @property
    def rows(self) -> Ints:
        return np.sort(np.concatenate([held_out for _, held_out in self.splits]))


def _forward_splits(job: Job, study: Study) -> list[Split]:
    year, settings = study.events["year"].to_numpy(), job.evaluation
    found: list[Split] = []
    first, block, least = settings.first_year, settings.block, settings.min_events
    if job.past_only:  # the very splits behind its scores
        block, least = job.past_only.refit, job.past_only.min_events
        first -= first % block
    for start in range(first, year.max() + 1, block):
        held_out = np.flatnonzero((year >= start) & (year < start + block))
        training = history_before(study, start, least)
        if len(held_out) and training is not None:
            found.append((training, held_out))
    if not found:
        raise InputError(
            f"no block of years from {first} follows {least} ended "
            "events. Lower evaluation.first_year or evaluation.min_events, or leave 'forward' "
            "out of the schemes."
        )
    return found


def plan_trial(job: Job, study: Study, scheme: str, repeat: int, n_folds: int) -> Trial:
    """The splits depend on the seed and the events alone, so two jobs can share them."""
    if job.past_only and scheme != "forward":
        raise InputError(
            f"under the scheme '{scheme}' models see the future, so it says nothing of a past-only "
            'job. Set evaluation.schemes = ["forward"] and importance.scheme = "forward".'
        )
    if scheme == "forward":
        return Trial(scheme, repeat, _forward_splits(job, study))
    seed = derive_seed(job.seed, "outer folds", scheme, repeat)
    if scheme == "random":
        folds = random_folds(study.events["outcome"].to_numpy(), n_folds, seed)
    else:
        folds = grouped_folds(event_dyads(study.events), n_folds, seed)
    if len(np.unique(folds)) < n_folds:
        raise InputError(f"the events are too few, or in too few dyads, for {n_folds} outer folds.")
    return Trial(scheme, repeat, splits(folds))


def held_out_predictions(own: FittedPlan, y: Ints) -> dict[str, Floats]:
    """The best candidate is the one that did best within the training rows."""
    full = {name: own.fits[name][-1] for name in own.fits}
    for name in own.plan.baselines:
        if full[name].error:
            raise RunError(f"the baseline {name} failed: {full[name].error}")
    predicted = {name: f.probabilities for name, f in full.items() if f.probabilities is not None}
    inner = {name: log_loss(p, y[own.plan.training]) for name, p in own.stack.out_of_fold.items()}
    return {
        SUPER_LEARNER: own.stack.combine(predicted),
        BEST_CANDIDATE: predicted[min(inner, key=lambda name: float(inner[name]))],
        **{name: predicted[name] for name in own.plan.baselines},
    }


@dataclass(frozen=True)
class Nested:
    """`predictions[model]` has shape (the trial's rows, classes), averaged over imputations."""

    trial: Trial
    predictions: dict[str, Floats]
    fitted: list[FittedPlan]
