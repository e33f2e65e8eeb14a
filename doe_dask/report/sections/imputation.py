"""Observed against imputed series, and the overimputation test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.data.study import Variable
from doe_dask.features.world import Scale
from doe_dask.report.blocks import Block, Chart, Section, TableBlock, tabulate
from doe_dask.report.plots import Axis, Mark, Plot, Subplot, number_axis, year_axis
from doe_dask.report.reading import read_parquet, shorten, state_names
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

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
    """The state with the most of both distinct values and missing years; fit plays no part."""
    by_state = observed.groupby("ccode")[variable]
    return int(((by_state.size() - by_state.count()) * (by_state.nunique() + 0.5)).idxmax())


def _raw_axis(values: Floats, scale: Scale) -> Axis:
    """The axis is the imputer's transformed scale, labelled in the file's units."""
    axis = number_axis(values)
    raw = scale.invert(axis.low + (axis.high - axis.low) * np.array([0.1, 0.5, 0.9]))
    digits = 2 if np.ptp(raw) > 0.3 * np.abs(raw).max() else 4
    ticks = np.unique([float(f"{value:.{digits}g}") for value in raw])
    labels = [f"{t / 1e6:,g}M" if abs(t) >= 1e6 else f"{t:,g}" for t in ticks]
    placed = zip(scale.apply(ticks).tolist(), labels, strict=True)
    return replace(axis, ticks=[(at, text) for at, text in placed if axis.low <= at <= axis.high])


def _series(scale: Scale, state: str, observed: pd.DataFrame, draws: pd.DataFrame) -> Subplot:
    name, years = scale.variable.name, observed["year"]
    gaps = draws[draws["year"].isin(years[observed[name].isna()])]
    known, imputed = (scale.apply(table[name].to_numpy(float)) for table in (observed, gaps))
    marks = [
        Mark("dots", years, known, 0, "Observed", size=0.6),
        Mark("dots", gaps["year"], imputed, 2, "Imputed", size=0.6),
    ]
    x, y = year_axis(years.min(), years.max()), _raw_axis(np.r_[known, imputed], scale)
    return Subplot(x, y, marks, f"{shorten(name, 14)}: {shorten(state, 22)}")


def _series_chart(run: Run, scales: list[Scale]) -> Chart:
    observed, names = run.table(TableName.OBSERVED), state_names(run.table(TableName.STATES))
    states = [_telling_state(observed, scale.variable.name) for scale in scales]
    draws = read_parquet(run, TableName.IMPUTATIONS, filters=[("ccode", "in", states)])
    subplots = [
        _series(scale, names[state], *(t[t["ccode"] == state] for t in (observed, draws)))
        for scale, state in zip(scales, states, strict=True)
    ]
    note = (
        "Each variable is shown for the state with the most of both distinct values and gaps. "
        "Each imputation has a mark. The axes are on the transformed scale, in the file's units."
    )
    plot = Plot(subplots, columns=min(3, len(subplots)), height=1.45)
    return Chart("imputed_series", "Observed and imputed values", note, plot)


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
        "Observed values were hidden and imputed. RMSE is the root mean squared error, on the "
        "transformed scale. Coverage below the level means that the imputer is too sure of itself. "
        "Values that are truly missing may be harder to guess than these."
    )
    return tabulate("A test of the imputations", table, columns, note)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.OVERIMPUTATION):
        return None
    job = run.job
    blocks: list[Block] = []
    if run.table(TableName.VARIABLES)["share_missing"].any():
        blocks.append(
            f"Missing values were imputed, which means filled with plausible ones, by the "
            f"{job.imputer} method. The scores average over several such fillings "
            f"({job.imputations} for training, "
            f"{job.scoring.imputations or job.imputations} for scoring)."
        )
    else:
        blocks.append("No state's series has a gap to impute.")
    if scales := _scales_with_gaps(run):
        blocks.append(_series_chart(run, scales))
    if len(tested := run.table(TableName.OVERIMPUTATION)):
        blocks.append(_overimputation(tested))
    return Section("Imputation", blocks)
