"""Capability forecasts and their fan charts: of `doe forecast`, or behind projected scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.forecast.tables import INTERVALS
from doe_dask.report.blocks import Block, Caution, Chart, Section, StateCharts, tabulate
from doe_dask.report.plots import Mark, Plot, Subplot, band, number_axis, year_axis
from doe_dask.report.reading import state_choices, state_names, variable_label
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

SHOWN_YEARS = 35
_UNIT = 1000  # COW gives every component in thousands
_TITLES = {
    "milper": "Military personnel",
    "milex": "Military spending, current prices",
    "irst": "Iron and steel, tons",
    "pec": "Energy, tons of coal",
    "tpop": "Population",
    "upop": "Urban population",
}
_QUANTILES = ["median", *(f"{end}_{width}" for width in INTERVALS for end in ("lower", "upper"))]
_SOURCES = (
    (TableName.FORECAST, TableName.FORECAST_OBSERVED, TableName.FORECAST_STATES),
    (TableName.PROJECTION, TableName.OBSERVED, TableName.STATES),
)
MOST_STATES = 220  # each takes about 11 kB of the page


def _amount(value: float) -> str:
    power = min(4, int(np.log10(max(value, 1)) // 3))
    return f"{value / 1000**power:zg}{['', 'k', 'M', 'B', 'T'][power]}"


@dataclass(frozen=True)
class Forecasts:
    table: pd.DataFrame
    observed: pd.DataFrame
    states: pd.DataFrame

    @classmethod
    def of(cls, run: Run) -> Self | None:
        names = next((names for names in _SOURCES if run.has_table(names[0])), None)
        return cls(*map(run.table, names)) if names else None

    @cached_property
    def origin(self) -> int:
        return int(self.observed["year"].max())

    @cached_property
    def names(self) -> dict[int, str]:
        return state_names(self.states)

    def _subplot(self, title: str, past: Floats, ahead: Floats) -> Subplot:
        """`past` has a value a year up to the origin, and `ahead` a row of quantiles a year."""
        before, after = np.arange(1 - len(past), 1), np.arange(1, len(ahead) + 1)
        before, after = self.origin + before, self.origin + after
        y = number_axis(np.r_[0, _UNIT, past, ahead.ravel()], text=_amount)
        marks = [
            Mark("rule", [self.origin] * 2, [0, y.high], size=0.4),
            Mark("rule", before, past, 1, "Data"),
            Mark("line", after, ahead[:, 0], 2, "Median forecast"),
        ]
        for index, width in enumerate(INTERVALS):
            outline = band(after, ahead[:, 2 * index + 1], ahead[:, 2 * index + 2])
            x, ends = outline.T
            marks.append(Mark("area", x, ends, 2, f"{width}%", opacity=0.32 - 0.1 * index))
        return Subplot(year_axis(before[0], after[-1]), replace(y, low=0), marks, title)

    def fan_figure(self, ccode: int) -> Plot:
        years = range(self.origin - SHOWN_YEARS, self.origin + 1)
        past = self.observed[self.observed["ccode"] == ccode].set_index("year").reindex(years)
        rows = self.table[self.table["ccode"] == ccode].sort_values("year")
        quantiles, guessed = rows[_QUANTILES].to_numpy(), rows["never_observed"].to_numpy()
        subplots = []
        for component, title in _TITLES.items():
            chosen = rows["component"].to_numpy() == component
            if guessed[chosen].any():
                title = f"{title.split(',')[0]} (guessed)"
            values = past[component].to_numpy() * _UNIT, quantiles[chosen] * _UNIT
            subplots.append(self._subplot(title, *values))
        title = f"{self.names[ccode]}: forecast after {self.origin}"
        return Plot(subplots, columns=3, height=1.6, title=title)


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
