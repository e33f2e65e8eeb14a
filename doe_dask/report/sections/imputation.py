"""Observed against imputed series, and the overimputation test."""

from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import counted
from doe_dask.data.study import Variable
from doe_dask.features.world import Scale
from doe_dask.report.blocks import Block, Chart, Finding, Folded, Section, tabulate
from doe_dask.report.plots import Axis, Mark, Plot, Subplot, number_axis, year_axis
from doe_dask.report.reading import coded_variables, read_parquet, shorten, state_names
from doe_dask.scores.names import variable_name
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

MOST_PANELS = 9
_VALUES = ["Observed, in the file's units", "Least imputed", "Greatest imputed"]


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


def _series(scale: Scale, title: str, observed: pd.DataFrame, gaps: pd.DataFrame) -> Subplot:
    name, years = scale.variable.name, observed["year"]
    known, imputed = (scale.apply(table[name].to_numpy(float)) for table in (observed, gaps))
    marks = [
        Mark("dots", years, known, 0, "Observed", size=0.6),
        Mark("dots", gaps["year"], imputed, 2, "Imputed", size=0.6),
    ]
    x, y = year_axis(years.min(), years.max()), _raw_axis(np.r_[known, imputed], scale)
    return Subplot(x, y, marks, title)


def _series_chart(run: Run, scales: list[Scale]) -> Chart:
    observed, names = run.table(TableName.OBSERVED), state_names(run.table(TableName.STATES))
    states = [_telling_state(observed, scale.variable.name) for scale in scales]
    draws = read_parquet(run, TableName.IMPUTATIONS, filters=[("ccode", "in", states)])
    subplots, values = [], {}
    for scale, state in zip(scales, states, strict=True):
        name, plain = scale.variable.name, variable_name(scale.variable.name, run.job)
        known, filled = (table[table["ccode"] == state] for table in (observed, draws))
        filled = filled[filled["year"].isin(known["year"][known[name].isna()])]
        subplots.append(
            _series(scale, f"{shorten(plain, 26)}: {shorten(names[state], 16)}", known, filled)
        )
        spread = filled.groupby("year")[name].agg(["min", "max"])
        values[plain, names[state]] = (
            known.set_index("year")[[name]].join(spread).set_axis(_VALUES, axis=1)
        )
    job = run.job
    note = (
        f"The {job.imputer} method filled the gaps {counted(job.imputations, 'time')} for training "
        f"and {job.scoring.imputations or job.imputations} for scoring. "
        "Each variable is shown for the state with the most of both distinct values and gaps. "
        "Each imputation has a mark. The axes are on the transformed scale, in the file's units."
    )
    shown = pd.concat(values, names=["Variable", "State", "Year"]).reset_index()
    plot = Plot(subplots, columns=min(3, len(subplots)), height=1.45, values=shown)
    return Chart("imputed_series", "Observed and imputed values", note, plot)


def _overimputation(run: Run, table: pd.DataFrame) -> Block:
    table = table.assign(variable=coded_variables(run, table["variable"]))
    columns = {
        "variable": ("Variable", ""),
        "cells": ("Hidden values", ",.0f"),
        "rmse": ("Error of the imputer", ".3f"),
        "interpolation_rmse": ("Error of interpolation", ".3f"),
        "level": ("Interval's level", ".2f"),
        "coverage": ("Its coverage", ".2f"),
    }
    note = (
        "Observed values were hidden and imputed. The error is the root mean square, on the "
        "transformed scale. Coverage below the level means that the imputer is too sure of itself. "
        "Values that are truly missing may be harder to guess than these."
    )
    return tabulate("A test of the imputations", table, columns, note, main=["rmse"], folded=True)


def _finding(run: Run, tested: pd.DataFrame) -> Finding:
    missing = run.table(TableName.VARIABLES).set_index("variable")["share_missing"]
    if not missing.any():
        return Finding("No state's series has a gap to impute.")
    text = (
        f"{variable_name(str(missing.idxmax()), run.job)} has the most gaps, at "
        f"{missing.max():.1%} of state-years."
    )
    if len(both := tested.dropna(subset=["rmse", "interpolation_rmse", "coverage"])):
        text += (
            " On known values that were hidden, the imputer erred less than interpolation for "
            f"{(both['rmse'] < both['interpolation_rmse']).sum()} of {len(both)} variables, and "
            f"its {both['level'].iloc[0]:.0%} intervals held from {both['coverage'].min():.0%} to "
            f"{both['coverage'].max():.0%} of them."
        )
    return Finding(text)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.OVERIMPUTATION):
        return None
    tested = run.table(TableName.OVERIMPUTATION)
    blocks: list[Block] = [_finding(run, tested)]
    if scales := _scales_with_gaps(run):
        blocks.append(Folded("Examples of imputed series", [_series_chart(run, scales)]))
    if len(tested):
        blocks.append(_overimputation(run, tested))
    return Section("Imputation", blocks)
