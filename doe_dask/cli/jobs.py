"""The commands that take a job."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import doe_dask
from doe_dask.cli.options import (
    JOB_HELP,
    AsJson,
    Cluster,
    Data,
    JobName,
    Out,
    Replace,
    Settings,
    Workers,
    job_options,
)
from doe_dask.job import is_record

app = typer.Typer()


def _with_progress(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    from doe_dask.cli.progress import shown_progress

    with shown_progress() as listener:
        return function(*args, listener=listener, **options)


@app.command()
def run(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help=f"{JOB_HELP} An archive or a run.json is replayed.")
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run's folder or URL; by default runs/JOB."),
    ] = None,
    data: Data = None,
    cluster: Cluster = "local",
    workers: Workers = None,
    settings: Settings = None,
    replace: Replace = False,
) -> None:
    """Impute, cross-validate, weigh, fit, score and report. Run again, it resumes."""
    from doe_dask.cli.summaries import run_summary

    options = {"cluster": cluster, "workers": workers, "replace": replace}
    options |= job_options(data, settings)
    if is_record(job):
        replayed = _with_progress(doe_dask.replay_job, job, out, **options)
        print(run_summary(replayed.run), replayed, sep="\n")
    else:
        out = out or f"runs/{Path(job).stem}"
        print(run_summary(_with_progress(doe_dask.run_job, job, out, **options)))


@app.command()
def check(
    job: JobName,
    data: Data = None,
    settings: Settings = None,
    as_json: AsJson = False,
    cluster: Cluster = "local",
    workers: Workers = None,
) -> None:
    """Validate every input, and count disputes, dyad-years and tasks. Fits nothing."""
    from doe_dask.cli.summaries import check_summary
    from doe_dask.runtime.clusters import check_cluster

    check_cluster(cluster, workers)
    counts = doe_dask.check_job(job, **job_options(data, settings))
    print(json.dumps(counts, indent=2) if as_json else check_summary(counts))


@app.command()
def init(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The built-in job to copy.")],
    out: Annotated[str | None, typer.Option(metavar="FILE", help="By default JOB.toml.")] = None,
) -> None:
    """Write a commented copy of a built-in job to edit."""
    print(f"Wrote {doe_dask.init_job(job, out)}")


@app.command()
def evaluate(
    job: JobName,
    out: Out,
    against: Annotated[
        str | None, typer.Option(metavar="JOB", help="Another job to evaluate on the same folds.")
    ] = None,
    data: Data = None,
    cluster: Cluster = "local",
    workers: Workers = None,
    settings: Settings = None,
    replace: Replace = False,
) -> None:
    """Nested cross-validation of the whole ensemble, against baselines."""
    from doe_dask.cli.summaries import evaluation_summary

    options = {"cluster": cluster, "workers": workers, "replace": replace, "against": against}
    options |= job_options(data, settings)
    print(evaluation_summary(_with_progress(doe_dask.evaluate_job, job, out, **options)))


@app.command()
def importance(
    job: JobName,
    out: Out,
    data: Data = None,
    cluster: Cluster = "local",
    workers: Workers = None,
    settings: Settings = None,
    replace: Replace = False,
) -> None:
    """Drop each variable and refit the ensemble, to see how much it matters."""
    from doe_dask.cli.summaries import importance_summary

    options = {"cluster": cluster, "workers": workers, "replace": replace}
    options |= job_options(data, settings)
    print(importance_summary(_with_progress(doe_dask.measure_importance, job, out, **options)))


@app.command()
def screen(
    job: JobName,
    out: Out,
    data: Data = None,
    cluster: Cluster = "local",
    workers: Workers = None,
    settings: Settings = None,
    replace: Replace = False,
) -> None:
    """Try each table of covariates against capabilities alone, to see which ones help."""
    from doe_dask.cli.summaries import screen_summary

    options = {"cluster": cluster, "workers": workers, "replace": replace}
    options |= job_options(data, settings)
    print(screen_summary(_with_progress(doe_dask.screen_covariates, job, out, **options)))
