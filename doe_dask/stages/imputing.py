"""A task an imputation."""

from collections.abc import Sequence
from typing import Any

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

_Gappy = tuple[Panel, tuple[DyadColumn, ...]]


def _impute(store: Store, inputs: str, method: str, seed: int) -> Output:
    panel, dyad_columns = fetch(store, inputs)
    return Output(impute_inputs(panel, dyad_columns, method, seed))


def _complete(
    job: Job, runner: Runner, inputs: Sequence[_Gappy], purpose: str, count: int
) -> list[tuple[Floats, Any]]:
    """For each of the inputs, its completed panels and their dyadic imputers, in one fan-out."""
    tasks = []
    for gappy in inputs:
        rows, variables = gappy[0].values.shape
        shared, cost = share(runner.store, gappy), imputation_cost(rows, variables, gappy[1])
        seeds = [derive_seed(job.seed, "impute", purpose, index) for index in range(count)]
        tasks.append(
            [
                Task(f"{purpose} imputation {number}", _impute, (shared, job.imputer, seed), cost)
                for number, seed in enumerate(seeds, 1)
            ]
        )
    done, completed = runner.run("impute", (task for group in tasks for task in group)), []
    for (panel, _), group in zip(inputs, tasks, strict=True):
        fills, dyad_imputers = zip(*(done[task.key].value for task in group), strict=True)
        draws = np.repeat(panel.values[None], count, axis=0)
        draws[:, np.isnan(panel.values)] = fills
        completed.append((draws, dyad_imputers))
    return completed


def impute_worlds(
    job: Job, runner: Runner, studies: Sequence[Study], purpose: str, count: int
) -> list[World]:
    """A world for each study. Each `purpose` gets imputations of its own."""
    all_scales = [Scales.from_study(study) for study in studies]
    inputs = [
        (s.panel(study), study.dyad_covariates)
        for s, study in zip(all_scales, studies, strict=True)
    ]
    completed, worlds = _complete(job, runner, inputs, purpose, count), []
    for study, scales, (panel, _), (draws, dyad_imputers) in zip(
        studies, all_scales, inputs, completed, strict=True
    ):
        totals = yearly_totals(study.panel[scales.names].to_numpy(float), panel.year)
        world = World(
            scales=scales,
            ccode=panel.ccode,
            year=panel.year,
            gaps=np.isnan(panel.values),
            draws=draws,
            totals=np.repeat(totals[None], count, axis=0),
            first_year=int(panel.year.min()),
            dyad_columns=study.dyad_covariates,
            dyad_imputers=dyad_imputers,
        )
        worlds.append(world)
    return worlds


def imputer_diagnostics(job: Job, runner: Runner, study: Study) -> pd.DataFrame:
    """How well the imputer recovers observed values that are hidden from it."""
    panel = Scales.from_study(study).panel(study)
    hidden = hide_cells(panel, derive_seed(job.seed, "hide"))
    gappy = without_cells(panel, hidden), ()
    [(draws, _)] = _complete(job, runner, [gappy], "diagnostic", DIAGNOSTIC_DRAWS)
    return overimputation_table(panel, hidden, draws)
