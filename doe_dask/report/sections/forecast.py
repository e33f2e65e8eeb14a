"""Capability forecasts and their fan charts: of `doe forecast`, or behind projected scores."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.forecast.history import INTERVALS
from doe_dask.report.blocks import Block, Caution, Chart, Finding, Section, StateCharts, tabulate
from doe_dask.report.plots import Mark, Plot, Subplot, band, joined, number_axis, year_axis
from doe_dask.report.reading import data_terms, state_choices, state_names, three_digits
from doe_dask.scores.names import COW_MULTIPLE, UNITS, variable_name
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

SHOWN_YEARS = 35
_FIRST_YEAR_IN_DOLLARS = 1914
_OPACITIES = (0.5, 0.28, 0.13)  # of the INTERVALS
_ENDS = [f"{width}% {end}" for width in INTERVALS for end in ("from", "to")]
_BANDS = (
    "The bands are intervals that should hold the true value with the chance that the legend "
    "gives. They come from the errors of earlier forecasts. A series marked as guessed has no "
    "value in the data, and starts from the median value per head. On the axes, k is a thousand, "
    "M a million, B a billion and T a trillion."
)
_QUANTILES = ["median", *(f"{end}_{width}" for width in INTERVALS for end in ("lower", "upper"))]
_SOURCES = (
    (TableName.FORECAST, TableName.FORECAST_OBSERVED, TableName.FORECAST_STATES),
    (TableName.PROJECTION, TableName.OBSERVED, TableName.STATES),
)
MOST_STATES = 220  # each takes about 9 kB of the page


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

    def _title(self, component: str) -> str:
        unit = UNITS[component]
        if self.origin - SHOWN_YEARS >= _FIRST_YEAR_IN_DOLLARS:
            unit = unit.split(" (")[0]  # which speaks of earlier years
        return f"{variable_name(component)}, in {unit}"

    def _subplot(self, title: str, past: Floats, ahead: Floats) -> Subplot:
        """`past` has a value a year up to the origin, and `ahead` a row of quantiles a year."""
        before, after = np.arange(1 - len(past), 1), np.arange(1, len(ahead) + 1)
        before, after = self.origin + before, self.origin + after
        y = number_axis(np.r_[0, COW_MULTIPLE, past, ahead.ravel()], text=_amount)
        marks = [
            Mark("rule", [self.origin] * 2, [0, y.high], size=0.4),
            Mark("rule", before, past, 1, "Data"),
        ]
        # A band is drawn only outside the last one. Were they to overlap, their colours would add
        # up, and differ from the legend's.
        lower, upper = ahead[:, 1::2].T, ahead[:, 2::2].T
        for k, (width, opacity) in enumerate(zip(INTERVALS, _OPACITIES, strict=True)):
            sides = [(lower[k], lower[k - 1]), (upper[k - 1], upper[k])]
            strips = (band(after, *edges) for edges in (sides if k else [(lower[0], upper[0])]))
            marks.append(Mark("area", *joined(strips), 2, f"{width}% interval", opacity=opacity))
        marks.append(Mark("line", after, ahead[:, 0], 2, "Median forecast"))
        return Subplot(year_axis(before[0], after[-1]), replace(y, low=0), marks, title)

    def fan_figure(self, ccode: int) -> Plot:
        years = np.arange(self.origin - SHOWN_YEARS, self.origin + 1)
        observed = self.observed[self.observed["ccode"] == ccode].set_index("year").reindex(years)
        rows = self.table[self.table["ccode"] == ccode].sort_values("year")
        quantiles, guessed = rows[_QUANTILES].to_numpy(), rows["never_observed"].to_numpy()
        subplots, lines = [], list[tuple[object, ...]]()
        for component in UNITS:
            chosen = rows["component"].to_numpy() == component
            title = self._title(component) + " (guessed)" * bool(guessed[chosen].any())
            past, ahead = (
                three_digits(observed[component].to_numpy(float)) * COW_MULTIPLE,
                quantiles[chosen] * COW_MULTIPLE,
            )
            subplots.append(self._subplot(title, past, ahead))
            known, later = ~np.isnan(past), enumerate(ahead, self.origin + 1)
            blanks = [np.nan] * len(_QUANTILES)
            lines += [
                (title, *pair, *blanks) for pair in zip(years[known], past[known], strict=True)
            ]
            lines += [(title, year, np.nan, *numbers) for year, numbers in later]
        values = pd.DataFrame(
            lines, columns=["Capability", "Year", "Data", "Median forecast", *_ENDS]
        )
        title = f"{self.names[ccode]}: forecast after {self.origin}"
        return Plot(subplots, columns=3, height=1.6, title=title, note=_BANDS, values=values)


def _fan_charts(run: Run, forecasts: Forecasts) -> StateCharts:
    last = forecasts.observed[forecasts.observed["year"] == forecasts.origin]
    by_size = last.sort_values("cinc", ascending=False)["ccode"].tolist()
    plots = {ccode: forecasts.fan_figure(ccode) for ccode in by_size[:MOST_STATES]}
    note = f"{_BANDS} {data_terms(run)}"
    if len(plots) < len(by_size):
        note += f" The page holds the {MOST_STATES} states with the highest CINC scores."
    chart = Chart("forecast", "A state's capabilities and their forecasts", note, plots[by_size[0]])
    return StateCharts(chart, by_size[0], state_choices(run, forecasts.states, list(plots)), plots)


def backtest_finding(backtest: pd.DataFrame) -> Finding:
    """Over every component and horizon. The backtest gives no test of significance."""
    ratio, held = backtest["to_no_change"].dropna(), backtest["coverage_80"].mean()
    wins, saving = int((ratio < 1).sum()), 1 - ratio.mean()
    text = (
        f"In forecasts of capabilities made since {backtest['first_origin'].iloc[0]}, the error "
        f"was on average {abs(saving):.0%} {'below' if saving > 0 else 'above'} that of assuming "
        f"no change, and was lower in {wins} of {len(ratio)} combinations of capability and years "
        f"ahead. The 80% intervals held {held:.0%} of the true values"
    )
    text += ", so they are too narrow." if held < 0.75 else "."
    if saving > 0 and wins >= 0.75 * len(ratio):
        return Finding(text, "passed", "Better than no change")
    if saving <= 0 and wins <= 0.5 * len(ratio):
        return Finding(text, "failed", "No better than no change")
    return Finding(text, "unclear", "Mixed")


def section(run: Run) -> Section | None:
    if (forecasts := Forecasts.of(run)) is None:
        return None
    tested = run.has_table(TableName.FORECAST_BACKTEST)
    backtest = run.table(TableName.FORECAST_BACKTEST) if tested else pd.DataFrame()
    untested = "This run has no test of its forecasts on earlier years."
    blocks: list[Block] = [
        backtest_finding(backtest) if len(backtest) else Finding(untested, "unclear", "Untested"),
        f"The capability data end in {forecasts.origin}, and every state's capabilities are "
        "forecast from there.",
    ]
    if run.has_table(TableName.PROJECTION):
        blocks += [
            f"Scores after {forecasts.origin} are projections: means over {run.job.scoring.paths} "
            f"forecast paths of the capabilities, for the states of {forecasts.origin}, with any "
            "covariates held at that year's values.",
            Caution(
                "Better forecasts of capabilities need not give better scores. In tests on the "
                "Correlates of War data, scores projected five years ahead were no better than "
                "those of the last year's capabilities. Do not read a projected trend as a finding."
            ),
        ]
    blocks.append(_fan_charts(run, forecasts))
    if len(backtest):
        blocks += _backtest(run, backtest)
    return Section("Forecasts", blocks)


def _backtest(run: Run, table: pd.DataFrame) -> list[Block]:
    table = table[table["horizon"].isin([1, 5, 10])]
    table, breaks = (
        frame.assign(component=frame["component"].map(variable_name))
        for frame in (table, run.table(TableName.FORECAST_BREAKS))
    )
    columns = {
        "component": ("Capability", ""),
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
    return [
        tabulate(
            "Errors of past forecasts",
            table,
            columns,
            note,
            name=["component", "horizon"],
            main=["pooled", "no_change"],
        ),
        tabulate(
            "Breaks in the data",
            breaks,
            {"component": ("Capability", ""), "year": ("Year", ".0f")},
            "Years in which most states jumped at once. The models do not take them for growth.",
            folded=True,
        ),
    ]
