"""`doe evaluate`, `importance` and `screen`: whole super learners refitted inside outer splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np

from doe_dask.common.messages import InputError, RunError, Work
from doe_dask.data.contests import Contests
from doe_dask.ensemble.candidates import (
    EVALUATION_BASELINES,
    SUPER_LEARNER,
    Candidate,
    Library,
    usable,
)
from doe_dask.ensemble.cases import CaseScorer
from doe_dask.ensemble.leaderboard import failures_table
from doe_dask.ensemble.model import assemble
from doe_dask.ensemble.plans import NO_ROWS, EventSample, FittedPlan
from doe_dask.features.world import World
from doe_dask.job.schema import Job
from doe_dask.stages.costs import REPORT, fitting_work, imputing_work, together
from doe_dask.stages.fitting import Fitter, fit_plans, learner_path, read_back
from doe_dask.stages.imputing import impute_worlds
from doe_dask.stages.session import Inputs, Session
from doe_dask.store.codec import unpack
from doe_dask.store.layout import TableName
from doe_dask.validation.contests import contest_tables, contest_trials, for_winners_only
from doe_dask.validation.dropping import (
    Drop,
    importance_table,
    libraries_to_compare,
    plan_drops,
    plan_variants,
    screen_table,
)
from doe_dask.validation.measures import evaluation_tables
from doe_dask.validation.nested import Nested, Trial, plan_trials

OTHER_JOB = "other_job"


def _cross_validate(
    session: Session,
    job: Job,
    variants: Sequence[tuple[Fitter, Library]],
    trials: Sequence[Trial],
    stage: str = "fit",
    imputations: int = 1,
    baselines: Mapping[str, Candidate] | None = None,
) -> list[list[Nested]]:
    """By variant and trial, in one fan-out."""
    sample = EventSample.of(job, variants[0][0].study)
    work = [
        (fitter, plan)
        for fitter, library in variants
        for trial in trials
        for plan in trial.plans(sample, library, imputations, baselines or {})
    ]
    fitted = iter(fit_plans(session.runner, stage, work))
    return [
        [
            Nested.of(trial, list(islice(fitted, len(trial.splits) * imputations)))
            for trial in trials
        ]
        for _ in variants
    ]


def _nested_work(
    stage: str, job: Job, libraries: Sequence[Library], trials: Sequence[Trial]
) -> Work:
    rows = [len(training) for trial in trials for training, _ in trial.splits]
    return together([fitting_work(stage, job, library, rows) for library in libraries])


def _add_failures(session: Session, name: TableName, results: list[list[Nested]]) -> None:
    fitted = [plan for by_trial in results for nested in by_trial for plan in nested.fitted]
    session.writer.add_table(name, failures_table(fitted))


def evaluation_trials(inputs: Inputs) -> list[Trial]:
    settings = inputs.job.evaluation
    return plan_trials(inputs.job, inputs.study, settings.schemes, settings.repeats, settings.folds)


def require_same_events(inputs: Inputs, other: Inputs) -> None:
    ours, theirs = inputs.study, other.study
    if ours.outcomes != theirs.outcomes or not ours.events.equals(theirs.events):
        raise InputError(
            f"the jobs must have the same events to share folds, but their {len(ours.events):,} "
            f"and {len(theirs.events):,} differ. Give them the same [data] and [events]."
        )


def _compare_measures(session: Session, contests: Contests, world: World) -> list[FittedPlan]:
    """Add the tables of who wins. A model that cannot be had costs those tables and no more."""
    job, study, store = session.job, session.study, session.writer.store
    sample, library = EventSample.of(job, study), for_winners_only(session.library)
    fitter, count, listener = Fitter(study, world, store), len(world.draws), session.runner.listener
    try:
        trials = contest_trials(job, study, contests)
        ranking = [(np.arange(len(study.events)), NO_ROWS)] * (contests.major_power is not None)
        # Coalitions are no rows of the events, so each plan keeps its learners to score them with.
        work = [
            (fitter, replace(plan, held_out=NO_ROWS))
            for trial in (*trials, Trial("ranking", 0, ranking))
            for plan in trial.plans(sample, library, count, {})
        ]
        fitted = fit_plans(session.runner, "contests", work)
    except InputError as error:
        listener.notice(f"The measures of power were not compared: {error}")
        return []
    load = cache(lambda name: unpack(read_back(store, learner_path(name)), trust=True))
    scorers = (
        CaseScorer(assemble(fitted[start : start + count], None, None, ""), world, load)
        for start in range(0, len(fitted), count)
    )
    try:
        by_trial = [(trial, list(islice(scorers, len(trial.splits)))) for trial in trials]
        tables = contest_tables(contests, study, world, by_trial, next(scorers, None))
    except (InputError, RunError) as error:
        listener.notice(f"The measures of power were not compared: {error}")
        return fitted
    for name, table in tables.items():
        session.writer.add_table(name, table)
    return fitted


def compute_evaluation(
    session: Session, other: Inputs | None = None, contests: Contests | None = None
) -> None:
    trials, count = evaluation_trials(session), session.job.evaluation.imputations

    stages = []
    for stage, inputs in (("fit", session), ("fit the other job", other)):
        if inputs:
            fitting = _nested_work(stage, inputs.job, [inputs.library] * count, trials)
            stages += [imputing_work(inputs.job, [inputs.study], count), fitting]
    if contests:  # their splits are about as many as one scheme's
        alike = [trial for trial in trials if trial.scheme == trials[0].scheme]
        libraries = [for_winners_only(session.library)] * count
        stages.append(_nested_work("contests", session.job, libraries, alike))
    session.runner.listener.work_planned([*stages, REPORT])

    def nested(
        inputs: Inputs, stage: str, baselines: Mapping[str, Candidate]
    ) -> tuple[list[Nested], World]:
        [world] = impute_worlds(inputs.job, session.runner, [inputs.study], "training", count)
        variant = Fitter(inputs.study, world, session.writer.store), inputs.library
        [results] = _cross_validate(session, inputs.job, [variant], trials, stage, count, baselines)
        return results, world

    results, world = nested(session, "fit", usable(EVALUATION_BASELINES))
    if other:
        results = [
            replace(
                ours,
                predictions={**ours.predictions, OTHER_JOB: theirs.predictions[SUPER_LEARNER]},
                fitted=[*ours.fitted, *theirs.fitted],
            )
            for ours, theirs in zip(results, nested(other, "fit the other job", {})[0], strict=True)
        ]
    for name, table in evaluation_tables(results, session.study).items():
        session.writer.add_table(name, table)
    fitted = [plan for result in results for plan in result.fitted]
    fitted += _compare_measures(session, contests, world) if contests else []
    session.writer.add_table(TableName.EVALUATION_FAILURES, failures_table(fitted))


def importance_design(inputs: Inputs) -> tuple[list[Trial], list[Drop]]:
    settings = inputs.job.importance
    trials = plan_trials(
        inputs.job, inputs.study, [settings.scheme], settings.repeats, settings.folds
    )
    return trials, plan_drops(settings, inputs.study, inputs.library)


def compute_importance(session: Session) -> None:
    job, study = session.job, session.study
    trials, drops = importance_design(session)
    libraries = libraries_to_compare(session.library, drops)
    fitting = _nested_work("fit", job, libraries, trials)
    session.runner.listener.work_planned([imputing_work(job, [study], 1), fitting, REPORT])
    [world] = impute_worlds(job, session.runner, [study], "training", 1)
    fitter = Fitter(study, world, session.writer.store)
    results = _cross_validate(session, job, [(fitter, library) for library in libraries], trials)
    session.writer.add_table(TableName.IMPORTANCE, importance_table(drops, results, study))
    _add_failures(session, TableName.IMPORTANCE_FAILURES, results)


def screen_trials(inputs: Inputs) -> list[Trial]:
    settings = inputs.job.screen
    plan_variants(inputs.study, inputs.library)  # for its complaints
    return plan_trials(inputs.job, inputs.study, settings.schemes, settings.repeats, settings.folds)


def compute_screen(session: Session) -> None:
    job, named = session.job, plan_variants(session.study, session.library)
    studies, libraries = zip(*named.values(), strict=True)
    fitting = _nested_work("fit", job, libraries, trials := screen_trials(session))
    session.runner.listener.work_planned([imputing_work(job, studies, 1), fitting, REPORT])
    worlds = impute_worlds(job, session.runner, studies, "training", 1)
    variants = [
        (Fitter(study, world, session.writer.store), library)
        for study, library, world in zip(studies, libraries, worlds, strict=True)
    ]
    results = _cross_validate(session, job, variants, trials)
    table = screen_table(dict(zip(named, results, strict=True)), session.study)
    session.writer.add_table(TableName.SCREEN, table)
    _add_failures(session, TableName.SCREEN_FAILURES, results)
