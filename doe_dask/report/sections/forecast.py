"""The capability forecasts of `doe forecast`, or those behind projected scores."""

from doe_dask.report.blocks import Block, Caution, Chart, Section, tabulate
from doe_dask.report.fan_chart import Forecasts
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName


def section(run: Run) -> Section | None:
    if (forecasts := Forecasts.of(run)) is None:
        return None
    last = forecasts.observed[forecasts.observed["year"] == forecasts.origin]
    largest = int(last.sort_values("cinc", na_position="first")["ccode"].iloc[-1])
    blocks: list[Block] = []
    if run.has_table(TableName.PROJECTION):
        blocks.append(
            Caution(
                f"Scores after {forecasts.origin} are projections: means over "
                f"{run.job.scoring.paths} forecast paths of the capabilities, for "
                f"the states of {forecasts.origin}, with any covariates held at that year's values."
            )
        )
    blocks.append(
        Chart(
            "forecast",
            "Capabilities of the largest state",
            "Intervals come from the errors of earlier forecasts. “doe forecast --state” draws "
            "this for any state.",
            forecasts.fan_figure(largest),
        )
    )
    if run.has_table(TableName.FORECAST_BACKTEST):
        blocks += _backtest(run)
    return Section("Forecasts", blocks)


def _backtest(run: Run) -> list[Block]:
    table = run.table(TableName.FORECAST_BACKTEST)
    columns = {
        "component": ("Component", ""),
        "horizon": ("Years ahead", ".0f"),
        "pooled": ("Forecast", ".4f"),
        "no_change": ("No change", ".4f"),
        "drift": ("Drift", ".4f"),
        "autoregression": ("Autoregression", ".4f"),
        "coverage_80": ("80% interval held", ".0%"),
    }
    note = (
        f"RMSE in log10(1 + x) of forecasts from each year since {table['first_origin'].iloc[0]}, "
        "each made from the data up to that year."
    )
    breaks = {"component": ("Component", ""), "year": ("Year", ".0f")}
    return [
        tabulate("Backtest", table[table["horizon"].isin([1, 5, 10])], columns, note),
        tabulate(
            "Breaks",
            run.table(TableName.FORECAST_BREAKS),
            breaks,
            "Years in which most states jumped at once. The models do not take them for growth.",
            folded=True,
        ),
    ]
