"""A task an imputation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.digest import derive_seed
from doe_dask.data.study import DyadColumn, Study
from doe_dask.features.world import Scales, World, yearly_totals
from doe_dask.impute.diagnostics import hide_cells, overimputation_table, without_cells
from doe_dask.impute.methods import impute_inputs
from doe_dask.impute.panel import Panel
from doe_dask.job.schema import Job
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import DIAGNOSTIC_DRAWS, imputation_cost
from doe_dask.store.files import Store


class _Wanted(NamedTuple):
    panel: Panel
    dyad_columns: tuple[DyadColumn, ...]
    purpose: str  # each gets imputations of its own
    imputations: int


def _impute(store: Store, inputs: str, method: str, seed: int) -> Output:
    panel, dyad_columns = fetch(store, inputs)
    return Output(impute_inputs(panel, dyad_columns, method, seed))


def _complete(job: Job, runner: Runner, wanted: Sequence[_Wanted]) -> list[tuple[Floats, Any]]:
    """For each of these, its completed panels and their dyadic imputers, in one fan-out."""
    tasks = []
    for panel, dyad_columns, purpose, count in wanted:
        shared = share(runner.store, (panel, dyad_columns))
        gaps = int(np.isnan(panel.values).sum())
        cost = imputation_cost(job.imputer, panel.values.size, gaps, len(dyad_columns))
        seeds = [derive_seed(job.seed, "impute", purpose, index) for index in range(count)]
        tasks.append(
            [
                Task(f"{purpose} imputation {number}", _impute, (shared, job.imputer, seed), cost)
                for number, seed in enumerate(seeds, 1)
            ]
        )
    done, completed = runner.run("impute", (task for group in tasks for task in group)), []
    for (panel, *_), group in zip(wanted, tasks, strict=True):
        fills, dyad_imputers = zip(*(done[task.key].value for task in group), strict=True)
        draws = np.repeat(panel.values[None], len(group), axis=0)
        draws[:, np.isnan(panel.values)] = fills
        completed.append((draws, dyad_imputers))
    return completed


def _world(study: Study, scales: Scales, draws: Floats, dyad_imputers: Any) -> World:
    panel = scales.panel(study)
    totals = yearly_totals(study.panel[scales.names].to_numpy(float), panel.year)
    return World(
        scales=scales,
        ccode=panel.ccode,
        year=panel.year,
        gaps=np.isnan(panel.values),
        draws=draws,
        totals=np.repeat(totals[None], len(draws), axis=0),
        first_year=int(panel.year.min()),
        dyad_columns=study.dyad_covariates,
        dyad_imputers=dyad_imputers,
    )


def impute_worlds(
    job: Job, runner: Runner, studies: Sequence[Study], purpose: str, count: int
) -> list[World]:
    """A world for each study."""
    scaled = [(study, Scales.from_study(study)) for study in studies]
    wanted = [_Wanted(s.panel(study), study.dyad_covariates, purpose, count) for study, s in scaled]
    completed = _complete(job, runner, wanted)
    return [_world(*pair, *filled) for pair, filled in zip(scaled, completed, strict=True)]


def impute_for_scores(job: Job, runner: Runner, study: Study) -> tuple[World, World, pd.DataFrame]:
    """The worlds to train and to score in, and how well the imputer recovers hidden values."""
    scales = Scales.from_study(study)
    panel, of_dyads = scales.panel(study), study.dyad_covariates
    hidden = hide_cells(panel, derive_seed(job.seed, "hide"))
    wanted = [
        _Wanted(panel, of_dyads, "training", job.imputations),
        _Wanted(panel, of_dyads, "scoring", job.scoring.imputations or job.imputations),
        _Wanted(without_cells(panel, hidden), (), "diagnostic", DIAGNOSTIC_DRAWS),
    ]
    training, scoring, (recovered, _) = _complete(job, runner, wanted)
    diagnostics = overimputation_table(panel, hidden, recovered)
    return _world(study, scales, *training), _world(study, scales, *scoring), diagnostics
