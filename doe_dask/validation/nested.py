"""Nested cross-validation: a whole super learner, weights and all, inside each outer split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import InputError, RunError
from doe_dask.data.study import Study
from doe_dask.ensemble.candidates import SUPER_LEARNER, Candidate, Library
from doe_dask.ensemble.eras import history_before
from doe_dask.ensemble.folds import Split, event_dyads, make_folds, splits
from doe_dask.ensemble.losses import off_the_bounds, row_losses
from doe_dask.ensemble.plans import EventSample, FittedPlan, Plan, repeat_groups
from doe_dask.ensemble.questions import joint
from doe_dask.job.schema import Job

BEST_CANDIDATE = "best_candidate"


@dataclass(frozen=True)
class Trial:
    """One pass of one scheme over the events. No event is held out twice in it."""

    scheme: str
    repeat: int
    splits: Sequence[Split]

    @property
    def rows(self) -> Ints:
        return np.sort(np.concatenate([held_out for _, held_out in self.splits]))

    def plans(
        self,
        sample: EventSample,
        library: Library,
        imputations: int,
        baselines: Mapping[str, Candidate],
    ) -> list[Plan]:
        name = "nested", self.scheme, self.repeat
        return [
            Plan((*name, index), imputation, sample, training, library, baselines, held_out)
            for index, (training, held_out) in enumerate(self.splits)
            for imputation in range(imputations)
        ]


def _forward_splits(job: Job, study: Study) -> list[Split]:
    year, settings = study.events["year"].to_numpy(), job.evaluation
    groups = repeat_groups(job, study)
    # An event that is listed yearly is no forecast once its first listing is among the past.
    began = year if groups is None else pd.Series(year).groupby(groups).transform("min").to_numpy()
    found: list[Split] = []
    first, block, least = settings.first_year, settings.block, settings.min_events
    if job.past_only:  # the very splits behind its scores
        block, least = job.past_only.refit, job.past_only.min_events
        first -= first % block
    for start in range(first, year.max() + 1, block):
        held_out = np.flatnonzero((began >= start) & (year < start + block))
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
            'job. Set evaluation.schemes and screen.schemes to ["forward"], and importance.scheme '
            'to "forward".'
        )
    if scheme == "forward":
        return Trial(scheme, repeat, _forward_splits(job, study))
    groups = repeat_groups(job, study) if scheme == "random" else event_dyads(study.events)
    seed = derive_seed(job.seed, "outer folds", scheme, repeat)
    folds = make_folds(study.events["outcome"].to_numpy(), groups, n_folds, seed)
    if len(np.unique(folds)) < n_folds:
        raise InputError(f"the events are too few, or in too few dyads, for {n_folds} outer folds.")
    return Trial(scheme, repeat, splits(folds))


def plan_trials(
    job: Job, study: Study, schemes: Sequence[str], repeats: int, n_folds: int
) -> list[Trial]:
    return [
        plan_trial(job, study, scheme, repeat, n_folds)
        for scheme in dict.fromkeys(schemes)
        for repeat in range(repeats)
    ]


def _held_out_answers(fitted: FittedPlan) -> dict[str, list[Floats]]:
    """
    By model, the answers to each question, or a baseline's one answer to all. The best candidate
    for a question is the one that did best at it within the training rows.
    """
    full = {name: fits[-1] for name, fits in fitted.fits.items()}
    for name in fitted.plan.baselines:
        if full[name].error:
            raise RunError(f"the baseline {name} failed: {full[name].error}")
    combined, best = [], []
    for asking, stack in fitted.stacks.items():
        answers = {
            name: fitted.answers(asking, name, np.asarray(full[name].probabilities))
            for name in stack.out_of_fold
        }
        combined.append(stack.combine(answers))
        best.append(list(answers.values())[np.log(stack.likelihoods).sum(axis=0).argmax()])
    baselines = {name: [np.asarray(full[name].probabilities)] for name in fitted.plan.baselines}
    return {SUPER_LEARNER: combined, BEST_CANDIDATE: best, **baselines}


@dataclass(frozen=True)
class Nested:
    """`predictions[model]` has shape (the trial's rows, classes), averaged over imputations."""

    trial: Trial
    predictions: dict[str, Floats]
    fitted: list[FittedPlan]

    @classmethod
    def of(cls, trial: Trial, fitted: list[FittedPlan]) -> Self:
        """From the trial's plans, in their order."""
        imputations, by_split = len(fitted) // len(trial.splits), dict[str, list[Floats]]()
        for start in range(0, len(fitted), imputations):
            answers = [_held_out_answers(plan) for plan in fitted[start : start + imputations]]
            for model in answers[0]:
                means = [np.mean(a, axis=0) for a in zip(*(m[model] for m in answers), strict=True)]
                by_split.setdefault(model, []).append(joint(fitted[0].questions, means))
        order = np.argsort(np.concatenate([held_out for _, held_out in trial.splits]))
        predictions = {m: off_the_bounds(np.concatenate(by_split[m])[order]) for m in by_split}
        return cls(trial, predictions, fitted)


def ensemble_losses(repeats: Sequence[Nested], study: Study) -> Floats:
    """Each held-out event's loss, averaged over the repeats of one scheme."""
    y = study.events["outcome"].to_numpy()[repeats[0].trial.rows]
    return np.mean([row_losses(r.predictions[SUPER_LEARNER], y) for r in repeats], axis=0)
