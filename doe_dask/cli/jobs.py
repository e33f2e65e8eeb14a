"""The commands that take a job."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from doe_dask.common.messages import InputError
from doe_dask.job import is_record
from doe_dask.store.layout import TableName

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


if TYPE_CHECKING:
    from doe_dask.store.run import Run


@app.command()
def forecast(
    job: JobName,
    out: Out,
    state: Annotated[
        str | None,
        typer.Option("--state", metavar="STATE", help="Draw its fan chart: a COW code or name."),
    ] = None,
    scores_to: Annotated[
        int | None,
        typer.Option(metavar="YEAR", help="Also run the job, with projected scores to this year."),
    ] = None,
    williamson: Annotated[
        bool, typer.Option("--williamson", help="Reproduce Williamson (1996) instead.")
    ] = False,
    data: Data = None,
    cluster: Cluster = "local",
    workers: Workers = None,
    settings: Settings = None,
    replace: Replace = False,
) -> None:
    """Forecast capabilities 10 years past the data, with intervals and a backtest."""
    from doe_dask.cli.progress import shown_progress
    from doe_dask.store.layout import SIMULATED_NOTICE

    if williamson and (state is not None or scores_to is not None):
        raise InputError("--williamson is about the USA up to 1991; drop --state and --scores-to.")
    options: dict[str, Any] = {"cluster": cluster, "workers": workers, "replace": replace}
    options |= job_options(data, settings)
    with shown_progress() as listener:
        if williamson:
            run = doe_dask.reproduce_williamson(job, out, listener=listener, **options)
        else:
            options |= {"state": state, "scores_to": scores_to}
            run = doe_dask.forecast_capabilities(job, out, listener=listener, **options)
    lines = [
        *([SIMULATED_NOTICE] if run.manifest.simulated else []),
        *(_reproduction(run) if williamson else _forecasts(run, state)),
        f"Results are in {run.store}; start with report.html.",
        "Please cite:",
        *(f"  {citation}" for citation in run.manifest.citations),
    ]
    print("\n".join(lines))


def _forecasts(run: "Run", state: str | None) -> list[str]:
    from doe_dask.cli.summaries import text_table
    from doe_dask.data.states import find_state

    backtest, years = run.table(TableName.FORECAST_BACKTEST), run.table(TableName.FORECAST)["year"]
    shown = ["component", "horizon", "pooled", "no_change", "drift", "autoregression"]
    lines = [
        f"Backtest from {backtest['first_origin'].iloc[0]}: RMSE in log10(1 + x), and how often "
        "the 80% interval held.",
        text_table(backtest.loc[backtest["horizon"].isin([1, 5]), [*shown, "coverage_80"]], 4),
        "",
        f"Forecasts for {years.min()} to {years.max()} are in tables/forecast.csv.",
    ]
    if run.has_table(TableName.PROJECTION) and run.job.scoring.universe:
        lines.append(
            f"Scores cover {run.years[0]} to {run.years[-1]}; "
            f"from {max(years.min(), run.years[0])} they are projections, and flagged so."
        )
    if state is not None:
        ccode = find_state(run.table(TableName.FORECAST_STATES), state)
        lines.append(f"The fan chart is figures/forecast_{ccode}.png.")
    return lines


def _reproduction(run: "Run") -> list[str]:
    from doe_dask.cli.summaries import text_table

    table = run.table(TableName.WILLIAMSON_CORRELATIONS)
    table["model"] += table["uses_later_information"].map({True: "*", False: ""})
    return [
        f"Correlations of projected with observed, over {run.job.williamson.seeds} "
        "seeds, beside the report's and two baselines':",
        text_table(table.drop(columns=["inputs", "uses_later_information"]), 2),
        "* Uses ext_1, which knows how a dispute later escalated.",
        "",
        "The change in log personnel, against naive forecasts:",
        text_table(run.table(TableName.WILLIAMSON_BASELINES)),
    ]
