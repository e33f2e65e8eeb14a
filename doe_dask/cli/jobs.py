"""The commands that take a job."""

import json
from collections.abc import Callable
from inspect import Signature, signature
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
from doe_dask.store.layout import SIMULATED_NOTICE, TableName

if TYPE_CHECKING:
    from doe_dask.store.run import Run

app = typer.Typer()


def _job_command(command: Callable[..., str]) -> None:
    """Registers one that computes. The options that all of them share reach it as `**options`."""

    def with_progress(
        *,
        data: Data = None,
        cluster: Cluster = "local",
        workers: Workers = None,
        settings: Settings = None,
        replace: Replace = False,
        **own: Any,
    ) -> None:
        from doe_dask.cli.progress import shown_progress

        own |= job_options(data, settings)
        with shown_progress(resumable=True) as listener:
            summary = command(
                **own, cluster=cluster, workers=workers, replace=replace, listener=listener
            )
        print(summary)

    both = [p for f in (command, with_progress) for p in signature(f).parameters.values()]
    named = Signature([p for p in both if p.kind != p.VAR_KEYWORD])
    with_progress.__signature__ = named  # type: ignore[attr-defined]
    with_progress.__annotations__ |= command.__annotations__
    app.command(command.__name__, help=command.__doc__)(with_progress)


@_job_command
def run(
    job: Annotated[
        str, typer.Argument(metavar="JOB", help=f"{JOB_HELP} An archive or a run.json is replayed.")
    ],
    out: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="The run's folder or URL; by default runs/JOB."),
    ] = None,
    **options: Any,
) -> str:
    """Impute, cross-validate, weigh, fit, score and report. Run again, it resumes."""
    from doe_dask.cli.summaries import run_summary

    if is_record(job):
        replayed = doe_dask.replay_job(job, out, **options)
        return f"{run_summary(replayed.run)}\n{replayed}"
    return run_summary(doe_dask.run_job(job, out or f"runs/{Path(job).stem}", **options))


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


@_job_command
def evaluate(
    job: JobName,
    out: Out,
    against: Annotated[
        str | None, typer.Option(metavar="JOB", help="Another job to evaluate on the same folds.")
    ] = None,
    **options: Any,
) -> str:
    """Nested cross-validation of the whole ensemble, against baselines."""
    from doe_dask.cli.summaries import evaluation_summary

    return evaluation_summary(doe_dask.evaluate_job(job, out, against=against, **options))


@_job_command
def importance(job: JobName, out: Out, **options: Any) -> str:
    """Drop each variable and refit the ensemble, to see how much it matters."""
    from doe_dask.cli.summaries import importance_summary

    return importance_summary(doe_dask.measure_importance(job, out, **options))


@_job_command
def screen(job: JobName, out: Out, **options: Any) -> str:
    """Try each table of covariates against capabilities alone, to see which ones help."""
    from doe_dask.cli.summaries import screen_summary

    return screen_summary(doe_dask.screen_covariates(job, out, **options))


@_job_command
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
    **options: Any,
) -> str:
    """Forecast capabilities 10 years past the data, with intervals and a backtest."""
    if williamson and (state is not None or scores_to is not None):
        raise InputError("--williamson is about the USA up to 1991; drop --state and --scores-to.")
    if williamson:
        run = doe_dask.reproduce_williamson(job, out, **options)
    else:
        run = doe_dask.forecast_capabilities(job, out, state=state, scores_to=scores_to, **options)
    lines = [
        *([SIMULATED_NOTICE] if run.manifest.simulated else []),
        *(_reproduction(run) if williamson else _forecasts(run, state)),
        f"Results are in {run.store}; start with report.html.",
        "Please cite:",
        *(f"  {citation}" for citation in run.manifest.citations),
    ]
    return "\n".join(lines)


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
