"""The main job: impute, cross-validate, weigh, fit and score."""

from dataclasses import replace

from doe_dask.ensemble.eras import Era, last_data_year, plan_eras, split_after
from doe_dask.ensemble.leaderboard import (
    failures_table,
    leaderboard,
    out_of_fold_table,
    weights_table,
)
from doe_dask.ensemble.library import BASELINES
from doe_dask.ensemble.plans import Plan
from doe_dask.stages.data_tables import data_tables
from doe_dask.stages.fitting import Fitter
from doe_dask.stages.forecasting import project_world
from doe_dask.stages.imputing import Imputer
from doe_dask.stages.scoring import assemble, keep, score_universe
from doe_dask.stages.session import Inputs, Session
from doe_dask.store.table_names import TableName


def training_plans(inputs: Inputs, eras: list[Era]) -> list[Plan]:
    candidates, terms = inputs.library.candidates, inputs.library.terms
    return [
        Plan(("run", era.name), imputation, era.training, candidates, terms, BASELINES)
        for era in eras
        for imputation in range(inputs.job.imputations)
    ]


def compute_scores(session: Session) -> None:
    job, study, writer = session.job, session.study, session.writer
    imputer = Imputer(job, study, session.runner)
    training = imputer.world("training", job.imputations)
    scoring = imputer.world("scoring", job.scoring.imputations or job.imputations)
    tables = data_tables(study, training, scoring, session.library.terms["capability_ratio"])
    tables[TableName.OVERIMPUTATION] = imputer.diagnostics()

    eras = plan_eras(job, study)
    fitter = Fitter(job, study, training, writer.store)
    fitted = fitter.fit(session.runner, "fit", training_plans(session, eras))
    by_era = [fitted[at : at + job.imputations] for at in range(0, len(fitted), job.imputations)]
    tables[TableName.WEIGHTS] = weights_table(fitted, study)
    tables[TableName.LEADERBOARD] = leaderboard(tables[TableName.WEIGHTS])
    tables[TableName.FAILURES] = failures_table(fitted)
    tables[TableName.OUT_OF_FOLD] = out_of_fold_table(by_era[-1], study)
    for name, table in tables.items():
        writer.add_table(name, table)

    world = keep(writer, scoring)
    models = [assemble(writer, study, own, training, world) for own in by_era]
    scored = list(zip(eras, models, strict=True))
    if (end := last_data_year(study)) < eras[-1].last_year:
        projected = keep(writer, project_world(session, scoring))
        scored = [
            (part, replace(model, world=projected) if part.first_year > end else model)
            for era, model in scored
            for part in split_after(era, end)
        ]
    score_universe(session, scored)
