"""A task an imputation."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.data.study import DyadColumn, Study
from doe_dask.digest import derive_seed
from doe_dask.features.scales import Scales
from doe_dask.features.world import World, yearly_totals
from doe_dask.impute.diagnostics import hide_cells, overimputation_table, without_cells
from doe_dask.impute.dyads import fit_dyad_imputer
from doe_dask.impute.methods import impute_panel
from doe_dask.impute.panel import Panel
from doe_dask.job.schema import Job
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import imputation_cost
from doe_dask.store.files import Store

DIAGNOSTIC_DRAWS = 9


def _impute(store: Store, inputs: str, method: str, seed: int) -> Output:
    panel, dyad_columns = fetch(store, inputs)
    values = impute_panel(panel, method, seed)
    completed = Panel(panel.ccode, panel.year, values, panel.variables)
    imputers = tuple(
        fit_dyad_imputer(column, completed, derive_seed(seed, column.variable.name))
        for column in dyad_columns
    )
    return Output((values[np.isnan(panel.values)], imputers))


@dataclass(frozen=True)
class Imputer:
    job: Job
    study: Study
    runner: Runner
    stage: str = "impute"

    def _draw(
        self, panel: Panel, dyad_columns: tuple[DyadColumn, ...], purpose: str, count: int
    ) -> tuple[np.ndarray, tuple]:
        method, inputs = self.job.imputer, share(self.runner.store, (panel, dyad_columns))
        tasks = []
        for index in range(count):
            args = inputs, method, derive_seed(self.job.seed, "impute", purpose, index)
            name = f"{purpose} imputation {index + 1}"
            tasks.append(Task(name, _impute, args, imputation_cost(self.job, self.study)))
        results = self.runner.run(self.stage, tasks)
        draws = np.repeat(panel.values[None], count, axis=0)
        draws[:, np.isnan(panel.values)] = [results[task.key].value[0] for task in tasks]
        return draws, tuple(results[task.key].value[1] for task in tasks)

    def world(self, purpose: str, count: int) -> World:
        """Each `purpose` gets imputations of its own."""
        study, scales = self.study, Scales.from_study(self.study)
        panel = scales.panel(study)
        draws, dyad_imputers = self._draw(panel, study.dyad_covariates, purpose, count)
        totals = yearly_totals(study.panel[scales.names].to_numpy(float), panel.year)
        return World(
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

    def diagnostics(self) -> pd.DataFrame:
        """How well the imputer recovers observed values that are hidden from it."""
        panel = Scales.from_study(self.study).panel(self.study)
        hidden = hide_cells(panel, derive_seed(self.job.seed, "hide"))
        draws, _ = self._draw(without_cells(panel, hidden), (), "diagnostic", DIAGNOSTIC_DRAWS)
        return overimputation_table(panel, hidden, draws)
