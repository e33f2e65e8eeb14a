"""The functions that compute a job into a run folder."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from doe_dask.ensemble.eras import plan_eras
from doe_dask.job.schema import Job
from doe_dask.listener import Listener
from doe_dask.report import draw_report
from doe_dask.stages.evaluating import (
    compute_evaluation,
    compute_importance,
    evaluation_trials,
    importance_design,
    require_same_events,
)
from doe_dask.stages.main_job import compute_scores
from doe_dask.stages.session import Placement, make_part, read_inputs
from doe_dask.store.run import Run


class Options(TypedDict, total=False):
    """
    `cluster` is "local" (the default), "slurm", a scheduler's address or a `distributed.Client`.
    `replace` discards another job's results in `out`. `listener` hears of progress.
    """

    cluster: Any
    workers: int | None
    replace: bool
    listener: Listener


def run_job(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Impute, cross-validate, weigh, fit, score and report. Called again, it resumes.

    `job` is a built-in name, a TOML file or a `Job`. `overrides` go by dotted key.
    """
    inputs = read_inputs(job, data, overrides)
    plan_eras(inputs.job, inputs.study)  # any complaint comes before the folder is touched
    return make_part("scores", inputs, Placement(out, **options), compute_scores, draw_report)


def evaluate_job(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    against: str | Path | Job | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Nested cross-validation of the whole ensemble, into tables/evaluation.csv.

    The job `against` is evaluated on the same outer folds, as the model "other_job". It takes
    this job's seed and `data.years`, and otherwise runs as it is written.
    """
    inputs = read_inputs(job, data, overrides)
    evaluation_trials(inputs)
    other = None
    if against is not None:
        shared = {"seed": inputs.job.seed, "data.years": inputs.job.data.years}
        other = read_inputs(against, data, shared)
        require_same_events(inputs, other)
    compute = partial(compute_evaluation, other=other)
    placement = Placement(out, **options)
    return make_part("evaluation", inputs, placement, compute, draw_report, against=other)


def measure_importance(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """Drop each variable, refit the whole ensemble, and write tables/importance.csv."""
    inputs = read_inputs(job, data, overrides)
    importance_design(inputs)
    return make_part(
        "importance", inputs, Placement(out, **options), compute_importance, draw_report
    )
