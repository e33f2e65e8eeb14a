"""The main job: impute, cross-validate, weigh, fit, score, and check the scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import Work
from doe_dask.ensemble.candidates import baselines_of
from doe_dask.ensemble.cases import CaseScorer
from doe_dask.ensemble.effects import Period, component_weights, effects, periods_of
from doe_dask.ensemble.eras import Era, last_data_year, plan_eras, split_after
from doe_dask.ensemble.leaderboard import (
    failures_table,
    leaderboard,
    out_of_fold_table,
    weights_table,
)
from doe_dask.ensemble.model import Model
from doe_dask.ensemble.plans import EventSample, FittedPlan, Plan
from doe_dask.runtime.tasks import Output, Result, Task
from doe_dask.stages.costs import checking_cost, scores_work, spans_of
from doe_dask.stages.data_tables import data_tables
from doe_dask.stages.drawing import keep_models, make_draws
from doe_dask.stages.fitting import (
    Fitter,
    build_model,
    fetch_model,
    fetch_part,
    fit_plans,
    index_models,
    learners_code,
    probing_tasks,
    save_part,
)
from doe_dask.stages.forecasting import project_world
from doe_dask.stages.imputing import impute_for_scores
from doe_dask.stages.scoring import finish_scores, scoring_tasks
from doe_dask.stages.session import Inputs, Session
from doe_dask.store.files import Store
from doe_dask.store.layout import TableName
from doe_dask.validation.score_checks import (
    WHAT_IFS,
    Check,
    null_predictions,
    scored_events,
    scores_at,
    validity_table,
    wrong_way_what_ifs,
)


def training_plans(inputs: Inputs, eras: list[Era]) -> list[Plan]:
    sample = EventSample.of(inputs.job, inputs.study)
    return [
        Plan(("run", era.name), m, sample, era.training, inputs.library, baselines_of(m))
        for era in eras
        for m in range(inputs.job.imputations)
    ]


def _check(
    store: Store,
    name: str,
    draws: list[str],
    events: Ints,
    years: tuple[int, int],
    count: int,
    seed: int,
    periods: list[Period],
) -> Output:
    model, load, world = fetch_model(store, name)
    drawn = [fetch_part(store, draw)[0] for draw in draws]
    scorer = CaseScorer(model, world, load, lambda: drawn)
    what_ifs = wrong_way_what_ifs(scorer, years, count, seed)
    return Output((scores_at(scorer, events), what_ifs, effects(scorer, years, periods, seed)))


def _checking_tasks(
    session: Session, eras: Sequence[Era], models: Sequence[Model], draws: dict[str, list[str]]
) -> list[Task]:
    job, study, tasks = session.job, session.study, []
    periods = periods_of(eras[0].first_year, eras[-1].last_year)
    events = study.events[["year", "ccode_a", "ccode_b"]].to_numpy(np.int64)
    for era, model in zip(eras, models, strict=True):
        keys = events[scored_events(job, study, era)]
        count, seed = -(-WHAT_IFS // len(eras)), derive_seed(job.seed, "what-ifs", era.name)
        names = save_part(session.writer, model), draws.get(era.name, [])
        args = *names, keys, (era.first_year, era.last_year), count, seed, periods
        cost = checking_cost(job, session.library, len(keys), count)
        tasks.append(
            Task("the validity checks", _check, args, cost, code=learners_code(session.library))
        )
    return tasks


def _checked_tables(
    session: Session,
    eras: Sequence[Era],
    by_era: Sequence[list[FittedPlan]],
    results: Sequence[Result],
    checks: list[Check],
) -> dict[str, pd.DataFrame]:
    """The validity checks, and what each input does to the log odds."""
    job, study = session.job, session.study
    rows = [scored_events(job, study, era) for era in eras]
    scores, what_ifs, by_model = zip(*(result.value for result in results), strict=True)
    null = [
        null_predictions(ensembles, len(events), job.seen == "other_pairs")
        for ensembles, events in zip(by_era, rows, strict=True)
    ]
    at_events = np.concatenate(rows), np.concatenate(scores), np.concatenate(null)
    validity = validity_table(job, study, *at_events, what_ifs, checks)
    tables: dict[str, pd.DataFrame] = {TableName.VALIDITY: validity}
    if study.outcomes.has_winner:
        tables[TableName.COMPONENT_WEIGHTS] = component_weights(by_model)
    return tables


def compute_scores(session: Session, then: Sequence[Work] = ()) -> None:
    """`then` is what else the command will do."""
    job, study, writer, runner = session.job, session.study, session.writer, session.runner
    runner.listener.work_planned([*scores_work(job, study, session.library), *then])
    training, scoring, diagnostics = impute_for_scores(job, runner, study)
    tables = data_tables(study, training, scoring, session.library.terms["capability_ratio"])
    tables[TableName.OVERIMPUTATION] = diagnostics

    eras, fitter = (
        plan_eras(job, study),
        Fitter(study, training, writer.store, job.seen == "other_pairs"),
    )
    fitted = fit_plans(runner, "fit", [(fitter, plan) for plan in training_plans(session, eras)])
    by_era = [fitted[at : at + job.imputations] for at in range(0, len(fitted), job.imputations)]
    tables[TableName.WEIGHTS] = weights_table(fitted)
    tables[TableName.LEADERBOARD] = leaderboard(tables[TableName.WEIGHTS])
    tables[TableName.FAILURES] = failures_table(fitted)
    tables[TableName.OUT_OF_FOLD] = out_of_fold_table(by_era[-1], study)

    world = save_part(writer, scoring)
    models = [build_model(session, ensembles, training, world) for ensembles in by_era]
    scored = list(zip(eras, models, strict=True))
    if (end := last_data_year(study)) < eras[-1].last_year:
        projected = save_part(writer, project_world(session, scoring))
        scored = [
            (part, replace(model, world=projected) if part.first_year > end else model)
            for era, model in scored
            for part in split_after(era, end)
        ]
    named = [(era, save_part(writer, model)) for era, model in scored]
    spans = [
        (span, name) for era, name in named for span in spans_of(job, study, session.library, era)
    ]
    draws = make_draws(session, spans, (world, scoring))

    # The probes and the checks need only the models, so they share the stage with the scores.
    groups = (
        scoring_tasks(session, spans, draws),
        probing_tasks(session, named),
        _checking_tasks(session, eras, models, keep_models(session, draws, named)),
    )
    done = runner.run("score", chain(*groups))
    scores, probes, checked = ([done[task.key] for task in group] for group in groups)
    index_models(writer, named, probes)
    checks = finish_scores(session, [span for span, _ in spans], scores, draws, models[0].questions)
    tables |= _checked_tables(session, eras, by_era, checked, checks)
    for name, table in tables.items():
        writer.add_table(name, table)
