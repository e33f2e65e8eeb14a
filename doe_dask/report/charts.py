"""Figures that more than one section draws."""

import math

import pandas as pd
from matplotlib.figure import Figure

from doe_dask.report.plotting import (
    COLOURS,
    FAINT,
    GREY,
    MARKERS,
    new_figure,
    series_style,
    shorten,
)
from doe_dask.report.reading import model_label


def interval_figure(table: pd.DataFrame, axis_label: str) -> Figure:
    """`table` has a point a line: its `row` and `series` by label, `value`, `low` and `high`."""
    rows, n_series = pd.Index(table["row"].unique()), table["series"].nunique()
    by_series = table.groupby("series", sort=table["series"].dtype == "category")
    height = 0.2 + len(rows) * (0.16 + 0.09 * n_series)
    figure, (axes,) = new_figure(height, left=2.1, top=0.4)
    axes.axvline(0, color=GREY, linewidth=0.8)
    for index, (name, own) in enumerate(by_series):
        y = rows.get_indexer(own["row"]) + (index - (n_series - 1) / 2) * 0.22
        axes.hlines(y, own["low"], own["high"], color=COLOURS[index], linewidth=1.1)
        axes.plot(own["value"], y, MARKERS[index], color=COLOURS[index], label=name)
    axes.set_yticks(range(len(rows)), [shorten(row, 28) for row in rows])
    axes.set(xlabel=axis_label, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="x")
    figure.legend(loc="upper center", ncols=n_series)
    return figure


def calibration_figure(bins: pd.DataFrame, labels: dict[str, str]) -> Figure:
    """`bins` has `model`, `outcome`, `predicted` and `observed`."""
    columns = min(3, len(labels))
    rows = math.ceil(len(labels) / columns)
    figure, panels = new_figure(2.0, rows, columns, top=0.65, gap=0.55 if rows == 1 else 0.75)
    for axes, (name, label) in zip(panels, labels.items(), strict=False):
        own = bins[bins["outcome"] == name]
        values = own[["predicted", "observed"]].to_numpy()
        ends = [values.min(), values.max()]
        axes.plot(ends, ends, color=FAINT, linewidth=2.5)
        for index, (model, curve) in enumerate(own.groupby("model", sort=False)):
            style = {"marker": MARKERS[index], "markersize": 3.5, **series_style(index)}
            axes.plot(curve["predicted"], curve["observed"], label=model_label(str(model)), **style)
        axes.set(title=shorten(label), xlabel="Predicted probability")
        axes.locator_params(nbins=4)
    for axes in panels[::columns]:
        axes.set_ylabel("Observed share")
    for axes in panels[len(labels) :]:
        axes.remove()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", ncols=3)
    return figure
