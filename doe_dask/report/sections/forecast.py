"""The capability forecasts of `doe forecast`, or those behind projected scores."""

from doe_dask.report.blocks import Block, Caution, Chart, Section, StateCharts, tabulate
from doe_dask.report.fan_chart import Forecasts
from doe_dask.report.reading import state_choices, variable_label
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

MOST_STATES = 220  # each takes about 11 kB of the page


def _fan_charts(run: Run, forecasts: Forecasts) -> StateCharts:
    last = forecasts.observed[forecasts.observed["year"] == forecasts.origin]
    by_size = last.sort_values("cinc", ascending=False)["ccode"].tolist()
    plots = {ccode: forecasts.fan_figure(ccode) for ccode in by_size[:MOST_STATES]}
    note = (
        "The shaded intervals come from the errors of earlier forecasts. A series marked as "
        "guessed has no value in the data, and starts from the median value per head."
    )
    if len(plots) < len(by_size):
        note += f" The page holds the {MOST_STATES} states with the highest CINC scores."
    chart = Chart("forecast", "A state's capabilities and their forecasts", note, plots[by_size[0]])
    return StateCharts(chart, by_size[0], state_choices(run, forecasts.states, list(plots)), plots)


def section(run: Run) -> Section | None:
    if (forecasts := Forecasts.of(run)) is None:
        return None
    blocks: list[Block] = [
        f"The capability data end in {forecasts.origin}, and every state's capabilities are "
        "forecast from there."
    ]
    if run.has_table(TableName.PROJECTION):
        blocks.append(
            f"Scores after {forecasts.origin} are projections: means over {run.job.scoring.paths} "
            f"forecast paths of the capabilities, for the states of {forecasts.origin}, with any "
            "covariates held at that year's values."
        )
    finding = (
        "In tests on the Correlates of War data, scores projected five years ahead were no better "
        "than repeating the last year's capabilities. Do not read a projected trend as a finding."
    )
    blocks += [Caution(finding), _fan_charts(run, forecasts)]
    if run.has_table(TableName.FORECAST_BACKTEST):
        blocks += _backtest(run)
    return Section("Forecasts", blocks)


def _backtest(run: Run) -> list[Block]:
    table = run.table(TableName.FORECAST_BACKTEST)
    table["component"] = table["component"].map(variable_label)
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
        f"A forecast was made in each year since {table['first_origin'].iloc[0]}, from the data up "
        "to that year. The table gives its root mean squared error in log10(1 + x), beside those "
        "of three simple rules. Lower is better."
    )
    breaks = {"component": ("Component", ""), "year": ("Year", ".0f")}
    return [
        tabulate(
            "Errors of past forecasts", table[table["horizon"].isin([1, 5, 10])], columns, note
        ),
        tabulate(
            "Breaks",
            run.table(TableName.FORECAST_BREAKS),
            breaks,
            "Years in which most states jumped at once. The models do not take them for growth.",
            folded=True,
        ),
    ]
