"""Observed against imputed series, and the overimputation test."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from doe_dask.data.study import Variable
from doe_dask.features.scales import Scale
from doe_dask.report.blocks import Block, Chart, Section, TableBlock, tabulate
from doe_dask.report.plotting import INK, ORANGE, new_figure, shorten
from doe_dask.report.reading import read_parquet, state_names
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

MOST_PANELS = 9


def _scales_with_gaps(run: Run) -> list[Scale]:
    tested = run.table(TableName.OVERIMPUTATION)
    hidden = {"cinc", *tested.loc[tested["kind"] != "numeric", "variable"]}
    return [
        Scale(Variable(row.variable, transform=row.transform), 2 ** np.nan_to_num(row.log2_theta))
        for row in run.table(TableName.VARIABLES).itertuples()
        if row.share_missing > 0 and row.variable not in hidden
    ][:MOST_PANELS]


def _telling_state(observed: pd.DataFrame, variable: str) -> int:
    """The state with the most of both observed and missing years; fit plays no part."""
    missing = observed[variable].isna().groupby(observed["ccode"]).agg(["sum", "size"])
    return int((missing["sum"] * (missing["size"] - missing["sum"] + 0.5)).idxmax())


def _raw_ticks(axes: Axes, scale: Scale) -> None:
    """The axis is the imputer's transformed scale, labelled in the file's units."""
    low, high = axes.get_ylim()
    raw = scale.invert(low + (high - low) * np.array([0.1, 0.5, 0.9]))
    digits = 2 if np.ptp(raw) > 0.3 * np.abs(raw).max() else 4
    ticks = np.unique([float(f"{value:.{digits}g}") for value in raw])
    labels = [f"{t / 1e6:,g}M" if abs(t) >= 1e6 else f"{t:,g}" for t in ticks]
    axes.set_yticks(scale.apply(ticks), labels)


def _draw_series(axes: Axes, scale: Scale, observed: pd.DataFrame, draws: pd.DataFrame) -> None:
    name = scale.variable.name
    series = observed.set_index("year")[name]
    gaps = draws[draws["year"].isin(series.index[series.isna()])]
    dots: dict[str, Any] = {"markersize": 2.2, "markeredgewidth": 0, "color": INK}
    crosses: dict[str, Any] = {"markersize": 3.2, "markeredgewidth": 0.6, "color": ORANGE}
    axes.plot(series.index, scale.apply(series.to_numpy()), "o", label="Observed", **dots)
    axes.plot(gaps["year"], scale.apply(gaps[name].to_numpy()), "x", label="Imputed", **crosses)
    axes.locator_params(axis="x", nbins=3, integer=True, steps=[1, 2, 5, 10])
    _raw_ticks(axes, scale)


def _series_chart(run: Run, scales: list[Scale]) -> Chart:
    observed, names = run.table(TableName.OBSERVED), state_names(run)
    states = [_telling_state(observed, scale.variable.name) for scale in scales]
    draws = read_parquet(run, TableName.IMPUTATIONS, filters=[("ccode", "in", states)])
    columns = min(3, len(scales))
    rows = math.ceil(len(scales) / columns)
    figure, panels = new_figure(1.45, rows, columns, top=0.6, bottom=0.5, gap=0.65)
    for axes, scale, state in zip(panels, scales, states, strict=False):
        _draw_series(axes, scale, *(t[t["ccode"] == state] for t in (observed, draws)))
        axes.set_title(f"{shorten(scale.variable.name, 14)}: {shorten(names[state], 22)}")
    for axes in panels[len(scales) :]:
        axes.remove()
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="upper center", ncols=2, markerscale=2)
    note = (
        "For each variable, the state with the most of both observed and missing years. A cross "
        "is one training imputation. The axes are on the transformed scale, in the file's units."
    )
    return Chart("imputed_series", "Observed and imputed values", note, figure)


def _overimputation(table: pd.DataFrame) -> TableBlock:
    columns = {
        "variable": ("Variable", ""),
        "cells": ("Hidden values", ",.0f"),
        "rmse": ("RMSE of the imputer", ".3f"),
        "interpolation_rmse": ("RMSE of interpolation", ".3f"),
        "level": ("Interval's level", ".2f"),
        "coverage": ("Its coverage", ".2f"),
    }
    note = (
        "Observed values were hidden and imputed. Errors are on the transformed scale. Coverage "
        "below the level means that the imputer is too sure of itself. Values that are truly "
        "missing may be harder to guess than these."
    )
    return tabulate("Overimputation", table, columns, note)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.OVERIMPUTATION):
        return None
    job = run.job
    blocks: list[Block] = []
    if run.table(TableName.VARIABLES)["share_missing"].any():
        blocks.append(
            f"Gaps were filled by the {job.imputer} imputer, and the scores average over its "
            f"draws ({job.imputations} for training, "
            f"{job.scoring.imputations or job.imputations} for scoring)."
        )
    else:
        blocks.append("No state's series has a gap to impute.")
    if scales := _scales_with_gaps(run):
        blocks.append(_series_chart(run, scales))
    if len(tested := run.table(TableName.OVERIMPUTATION)):
        blocks.append(_overimputation(tested))
    return Section("Imputation", blocks)
