"""`doe evaluate` and `doe importance`: whole super learners refitted inside outer splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.leaderboard import failures_table
from doe_dask.ensemble.library import EVALUATION_BASELINES, SUPER_LEARNER, Candidate, Library
from doe_dask.ensemble.losses import row_losses
from doe_dask.ensemble.plans import Plan, event_dyads
from doe_dask.ensemble.stack import off_the_bounds
from doe_dask.errors import InputError
from doe_dask.runtime.runner import Runner
from doe_dask.stages.fitting import Fitter
from doe_dask.stages.imputing import Imputer
from doe_dask.stages.session import Inputs, Session
from doe_dask.store.table_names import TableName
from doe_dask.validation.dropping import Drop, plan_drops
from doe_dask.validation.measures import evaluation_tables
from doe_dask.validation.metrics import clustered_se
from doe_dask.validation.nested import Nested, Trial, held_out_predictions, plan_trial

OTHER_JOB = "other_job"


def evaluation_trials(inputs: Inputs) -> list[Trial]:
    settings = inputs.job.evaluation
    return [
        plan_trial(inputs.job, inputs.study, scheme, repeat, settings.folds)
        for scheme in dict.fromkeys(settings.schemes)
        for repeat in range(settings.repeats)
    ]


def require_same_events(inputs: Inputs, other: Inputs) -> None:
    ours, theirs = inputs.study, other.study
    if ours.outcomes != theirs.outcomes or not ours.events.equals(theirs.events):
        raise InputError(
            f"the jobs must have the same events to share folds, but their {len(ours.events):,} "
            f"and {len(theirs.events):,} differ. Give them the same [data] and [events]."
        )


def compute_evaluation(session: Session, other: Inputs | None = None) -> None:
    trials, count = evaluation_trials(session), session.job.evaluation.imputations

    def nested(inputs: Inputs, stage: str, baselines: dict) -> list[Nested]:
        world = Imputer(inputs.job, inputs.study, session.runner).world("training", count)
        fitter = Fitter(inputs.job, inputs.study, world, session.writer.store)
        cases = [(trial, inputs.library) for trial in trials]
        return cross_validate(
            fitter, session.runner, stage, cases, imputations=count, baselines=baselines
        )

    results = nested(session, "fit", EVALUATION_BASELINES)
    if other:
        theirs = nested(other, "fit the other job", {})
        results = [
            replace(
                a,
                predictions={**a.predictions, OTHER_JOB: b.predictions[SUPER_LEARNER]},
                fitted=[*a.fitted, *b.fitted],
            )
            for a, b in zip(results, theirs, strict=True)
        ]
    for name, table in evaluation_tables(results, session.study).items():
        session.writer.add_table(name, table)


def cross_validate(
    fitter: Fitter,
    runner: Runner,
    stage: str,
    cases: Sequence[tuple[Trial, Library]],
    *,
    imputations: int,
    baselines: Mapping[str, Candidate],
) -> list[Nested]:
    plans = [
        [
            Plan(
                ("nested", trial.scheme, trial.repeat, index),
                imputation,
                training,
                library.candidates,
                library.terms,
                baselines,
                held_out,
            )
            for index, (training, held_out) in enumerate(trial.splits)
            for imputation in range(imputations)
        ]
        for trial, library in cases
    ]
    fitted = iter(fitter.fit(runner, stage, [plan for own in plans for plan in own]))
    results = []
    for (trial, _), own in zip(cases, plans, strict=True):
        fits = [next(fitted) for _ in own]
        sums: dict[str, Floats] = {}
        for each in fits:
            for model, probabilities in held_out_predictions(each, fitter.y).items():
                total = sums.setdefault(model, np.zeros((len(fitter.y), fitter.n_classes)))
                total[each.plan.held_out] += probabilities / imputations
        predictions = {model: off_the_bounds(total[trial.rows]) for model, total in sums.items()}
        results.append(Nested(trial, predictions, fits))
    return results


def importance_design(inputs: Inputs) -> tuple[list[Trial], list[Drop]]:
    settings = inputs.job.importance
    trials = [
        plan_trial(inputs.job, inputs.study, settings.scheme, repeat, settings.folds)
        for repeat in range(settings.repeats)
    ]
    return trials, plan_drops(settings, inputs.study, inputs.library)


def compute_importance(session: Session) -> None:
    job, study = session.job, session.study
    trials, drops = importance_design(session)
    world = Imputer(job, study, session.runner).world("training", 1)
    fitter = Fitter(job, study, world, session.writer.store)
    full = session.library
    # CINC holds every component, so it would hand back what is dropped. No ensemble here has it.
    if any(drop.variables & set(COMPONENTS) for drop in drops):
        full = Drop("cinc", "both", frozenset({"cinc"})).applied(full)
    libraries = [full, *(drop.applied(full) for drop in drops)]
    cases = [(trial, library) for library in libraries for trial in trials]
    results = cross_validate(fitter, session.runner, "fit", cases, imputations=1, baselines={})

    rows = trials[0].rows
    losses = row_losses(np.array([r.predictions[SUPER_LEARNER] for r in results]), fitter.y[rows])
    kept, *reduced = losses.reshape(len(libraries), len(trials), len(rows)).mean(axis=1)
    table = pd.DataFrame(
        {
            "variable": drop.group,
            "side": drop.side,
            "loss_increase": (own - kept).mean(),
            "se": clustered_se(own - kept, event_dyads(study.events)[rows]),
            "loss": own.mean(),
            "full_loss": kept.mean(),
            "scheme": job.importance.scheme,
        }
        for drop, own in zip(drops, reduced, strict=True)
    )
    session.writer.add_table(TableName.IMPORTANCE, table)
    failures = failures_table([fitted for result in results for fitted in result.fitted])
    session.writer.add_table(TableName.IMPORTANCE_FAILURES, failures)
