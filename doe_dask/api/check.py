"""What a job would do, without doing it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from doe_dask.ensemble.eras import Era, last_data_year, plan_eras, states_by_year
from doe_dask.ensemble.library import BASELINES
from doe_dask.forecast.history import build_history
from doe_dask.forecast.record import refit_years
from doe_dask.job.schema import Job
from doe_dask.stages.costs import START_AND_REPORT, fit_cost, imputation_cost, scoring_cost
from doe_dask.stages.forecasting import refit_cost
from doe_dask.stages.imputing import DIAGNOSTIC_DRAWS
from doe_dask.stages.session import Inputs, read_inputs
from doe_dask.store.columns import shown_classes
from doe_dask.store.manifest import citations


def _fit_costs(inputs: Inputs, era: Era) -> list[float]:
    job, library, rows = inputs.job, inputs.library, len(era.training)
    sizes = [rows - rows // job.folds] * job.folds + [rows]
    return job.imputations * [
        fit_cost(candidate, size, len(library.terms[candidate.features]), job.inner_folds)
        for candidate in {**BASELINES, **library.candidates}.values()
        for size in sizes
    ]


def check_job(
    job: str | Path | Job,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Read and validate every input, and count the disputes, dyad-years and tasks. Fit nothing."""
    inputs = read_inputs(job, data, overrides)
    job, study = inputs.job, inputs.study
    eras = plan_eras(job, study)
    states = {year: n for era in eras for year, n in states_by_year(job, study, era).items()}
    end = last_data_year(study)
    n_draws = job.imputations + (job.scoring.imputations or job.imputations) + DIAGNOSTIC_DRAWS
    costs = {
        "impute": [imputation_cost(job, study)] * n_draws,
        "fit": [cost for era in eras for cost in _fit_costs(inputs, era)],
        "score": [
            scoring_cost(job, inputs.library, n**2 * (job.scoring.paths if year > end else 1))
            for year, n in states.items()
        ],
    }
    if eras[-1].last_year > end:
        history = build_history(study)
        costs["forecast"] = [refit_cost(history)] * len(refit_years(history, end))
    classes = study.outcomes.classes
    counts = dict(
        zip(classes, np.bincount(study.events["outcome"], minlength=len(classes)), strict=True)
    )
    coverage = study.coverage.astype(object)
    return {
        "simulated": study.simulated,
        "inputs": [
            {"role": source.role, "file": source.name, "release": source.release}
            for source in study.sources
        ],
        "disputes": len(study.events),
        "outcomes": {name: int(counts[name]) for name in shown_classes(study.outcomes)},
        "left_out": study.left_out,
        "years": [eras[0].first_year, eras[-1].last_year],
        "dyad_years": sum(n * (n - 1) for n in states.values()),
        "projected_years": [year for year in states if year > end],
        "covariates": coverage.where(coverage.notna(), None).to_dict("records"),
        "notes": list(study.notes),
        "candidates": len(inputs.library.candidates),
        "tasks": {stage: len(own) for stage, own in costs.items()},
        "estimated_cpu_seconds": round(START_AND_REPORT + sum(map(sum, costs.values()))),
        "cite": citations(study.sources),
    }
