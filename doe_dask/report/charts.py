"""Figures that more than one section draws."""

import numpy as np
import pandas as pd
from scipy.special import logit

from doe_dask.report.plots import Axis, Mark, Plot, Subplot, joined, number_axis, row_plot

Z_95 = 1.96
CALIBRATION_NOTE = (
    "The predictions are sorted into up to ten bins of about equal size. On the diagonal, an "
    "outcome happens as often as predicted. The axes are in log odds, which spreads out the "
    "chances near 0 and 1; a bin in which the outcome never or always happened is drawn half a "
    "case short of that."
)
_CHANCES = (0.5, 0.1, 0.9, 0.01, 0.99, 0.001, 0.999, 0.3, 0.7, 0.03, 0.97, 0.2, 0.8, 0.4, 0.6)


def interval_plot(table: pd.DataFrame, axis_label: str, ticks: str = "{:zg}") -> Plot:
    """`table` has a point a line: its `row` and `series` by label, `value`, `low` and `high`."""
    rows, n_series = pd.Index(table["row"].unique()), table["series"].nunique()
    marks = [Mark("rule", [0, 0], [-0.5, len(rows) - 0.5], size=0.6)]
    by_series = table.groupby("series", sort=table["series"].dtype == "category")
    for index, (name, points) in enumerate(by_series):
        y = rows.get_indexer(points["row"]) + (index - (n_series - 1) / 2) * 0.2
        ends = zip(points["low"], points["high"], y, strict=True)
        intervals = joined([[low, at], [high, at]] for low, high, at in ends)
        marks.append(Mark("rule", *intervals, index, str(name), size=0.8))
        marks.append(Mark("dots", points["value"], y, index, str(name)))
    x = number_axis([0, *table["low"], *table["value"], *table["high"]], axis_label, ticks.format)
    return row_plot(list(rows), x, marks, row_height=0.2 + 0.09 * n_series)


def _log_odds_ticks(low: float, high: float) -> list[tuple[float, str]]:
    """The roundest chances that have room."""
    ticks: list[tuple[float, str]] = []
    for chance, at in zip(_CHANCES, logit(_CHANCES), strict=True):
        if low <= at <= high and all(abs(at - other) > (high - low) / 7 for other, _ in ticks):
            ticks.append((at, f"{chance:g}"))
    return sorted(ticks)


def calibration_plot(bins: pd.DataFrame, labels: dict[str, str]) -> Plot:
    """`bins` has `series`, `outcome`, `events`, `predicted` and `observed`."""
    half = 0.5 / bins["events"].clip(lower=2)
    x = logit(bins["predicted"].clip(1e-4, 1 - 1e-4))
    y = logit(
        bins["observed"].mask(bins["observed"] == 0, half).mask(bins["observed"] == 1, 1 - half)
    )
    subplots = []
    for name, label in labels.items():
        shown = bins[bins["outcome"] == name]
        values = np.r_[x[shown.index], y[shown.index]]
        ends = float(values.min()) - 0.45, float(values.max()) + 0.45
        marks = [Mark("rule", ends, ends, size=1.8, opacity=0.3)]
        for index, (series, curve) in enumerate(shown.groupby("series", sort=False)):
            points = x[curve.index], y[curve.index]
            marks.append(Mark("line", *points, index, str(series)))
            marks.append(Mark("dots", *points, index, str(series), size=0.85))
        ticks = _log_odds_ticks(*ends)
        predicted, observed = (
            Axis(*ends, ticks, t) for t in ("Predicted chance", "Observed share")
        )
        subplots.append(Subplot(predicted, observed, marks, label))
    return Plot(subplots, columns=3, height=1.9)
