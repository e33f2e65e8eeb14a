"""The functions that compute a job into a run folder."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, Unpack

from doe_dask.common.messages import Listener
from doe_dask.data.contests import read_contests
from doe_dask.ensemble.eras import plan_eras
from doe_dask.job.schema import Job
from doe_dask.report import draw_report
from doe_dask.scores.replay import Original, Replayed
from doe_dask.stages.evaluating import (
    compute_evaluation,
    compute_importance,
    compute_screen,
    evaluation_trials,
    importance_design,
    require_same_events,
    screen_trials,
)
from doe_dask.stages.main_job import compute_scores
from doe_dask.stages.session import Inputs, Placement, make_part, read_inputs
from doe_dask.store.manifest import Manifest
from doe_dask.store.run import Run


class Options(TypedDict, total=False):
    """Where the work is done; `run_job` explains them."""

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

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job.
    out : str or Path
        The run's folder or URL.
    data : str or Path, optional
        The data folder or URL; by default DOE_DATA, and failing that the files are downloaded.
    overrides : mapping, optional
        Changes to the job, by dotted key.
    **options
        `cluster` is "local" (the default), "slurm", a scheduler's address or a Dask client.
        `workers` is their number. `replace` discards another job's or version's results in `out`.
        `listener` hears of progress.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> small = {"imputations": 1, "folds": 2, "scoring.years": [1990, 1991]}
    >>> doe_dask.run_job("demo", "runs/small", overrides=small).years
    [1990, 1991]
    """
    return _make_scores(read_inputs(job, data, overrides), Placement(out, **options))


def _make_scores(inputs: Inputs, placement: Placement) -> Run:
    plan_eras(inputs.job, inputs.study)  # any complaint comes before the folder is touched
    return make_part("scores", inputs, placement, compute_scores, draw_report)


def replay_job(
    record: str | Path,
    out: str | Path | None = None,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Replayed:
    """
    Run the job in an archive or a run.json again, and see whether the scores come out the same.

    Parameters
    ----------
    record : str or Path
        The archive or the run.json. The job's own input files are looked for beside it, in the
        working directory and in the data folder.
    out : str or Path, optional
        A folder or URL for the new run; by default runs/NAME-replay.
    data, overrides, **options
        As in `run_job`.

    Returns
    -------
    Replayed
        `run` is the new run and `same` the verdict. Printed, it gives the verdict in words.

    Examples
    --------
    >>> small = {"imputations": 1, "folds": 2, "scoring.years": [1990, 1991]}
    >>> first = doe_dask.run_job("demo", "runs/small", overrides=small)
    >>> doe_dask.replay_job("runs/small/run.json").same
    True
    """
    original = Original.read(str(record))
    placement = Placement(original.destination(out), **options)
    inputs = read_inputs(original.job, data, overrides)
    changes = original.changes(Manifest.describe(inputs.job, inputs.study))
    for change in changes:
        placement.listener.notice(f"Not as in the original: {change}.")
    return original.compare(_make_scores(inputs, placement), changes)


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

    If events have winners, tables/evaluation_contests.csv sets DOE against CINC and, where the
    files are at hand, against Beckley's measure and on wars. Those files are never downloaded.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job.
    against : str, Path or Job, optional
        A job to evaluate on the same outer folds, as the model "other_job". It takes this job's
        seed and `data.years`, and otherwise runs as it is written.
    out, data, overrides, **options
        As in `run_job`.

    Returns
    -------
    Run
        The run, with the evaluation among its tables.

    Examples
    --------
    >>> small = {"folds": 2, "evaluation": {"schemes": ["dyad"], "folds": 2, "repeats": 1}}
    >>> done = doe_dask.evaluate_job("demo", "runs/small", overrides=small)
    >>> done.table("evaluation.csv")["model"][0]
    'super_learner'
    """
    inputs = read_inputs(job, data, overrides)
    evaluation_trials(inputs)
    other = None
    if against is not None:
        shared = {"seed": inputs.job.seed, "data.years": inputs.job.data.years}
        other = read_inputs(against, data, shared)
        require_same_events(inputs, other)
    placement, folder = Placement(out, **options), str(data or os.environ.get("DOE_DATA", ""))
    contests = read_contests(inputs.job, inputs.study, folder or None, placement.listener)
    compute = partial(compute_evaluation, other=other, contests=contests)
    also_read = contests.sources if contests else ()
    return make_part("evaluation", inputs, placement, compute, draw_report, other, also_read)


def measure_importance(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Drop each variable, refit the whole ensemble, and write tables/importance.csv.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job.
    out, data, overrides, **options
        As in `run_job`.

    Returns
    -------
    Run
        The run, with the importance among its tables.

    Examples
    --------
    >>> small = {"folds": 2, "importance": {"folds": 2, "groups": {"time": ["year"]}}}
    >>> done = doe_dask.measure_importance("demo", "runs/small", overrides=small)
    >>> done.table("importance.csv")["variable"].tolist()
    ['time']
    """
    inputs = read_inputs(job, data, overrides)
    importance_design(inputs)
    return make_part(
        "importance", inputs, Placement(out, **options), compute_importance, draw_report
    )


def screen_covariates(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Try each table of covariates, and all together, against capabilities alone: tables/screen.csv.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a TOML file or a job. It must have covariates.
    out, data, overrides, **options
        As in `run_job`.

    Returns
    -------
    Run
        The run, with the screen among its tables.

    Examples
    --------
    >>> import pandas as pd
    >>> pd.DataFrame({"ccode": range(1, 31), "odd": [1, 0] * 15}).to_csv("odd.csv")
    >>> table = {"file": "odd.csv", "unit": "country", "columns": {"odd": {}}}
    >>> small = {"covariates.mine": table, "folds": 2, "screen": {"folds": 2, "repeats": 1}}
    >>> done = doe_dask.screen_covariates("demo", "runs/small", overrides=small)
    >>> done.table("screen.csv")["covariates"].tolist()
    ['mine', 'all']
    """
    inputs = read_inputs(job, data, overrides)
    screen_trials(inputs)
    return make_part("screen", inputs, Placement(out, **options), compute_screen, draw_report)
