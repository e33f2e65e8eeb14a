"""`doe forecast`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import doe_dask
from doe_dask.cli.options import (
    Cluster,
    Data,
    JobName,
    Out,
    Replace,
    Settings,
    Workers,
    job_options,
)
from doe_dask.errors import InputError
from doe_dask.store.table_names import TableName

if TYPE_CHECKING:
    from doe_dask.store.run import Run

app = typer.Typer()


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
