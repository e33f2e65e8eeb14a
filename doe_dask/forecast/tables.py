"""The tables of a forecast, of its paths and of its backtest."""

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats
from doe_dask.data.study import COMPONENTS
from doe_dask.features.world import World
from doe_dask.forecast.combination import AT_ZERO, Forecast, Record, combine
from doe_dask.forecast.history import HORIZONS, INTERVALS, History, Series, to_raw
from doe_dask.forecast.members import MEMBERS, NAIVE

BACKTEST_FROM = 1960
_HORIZONS = np.arange(1, HORIZONS + 1)


def forecast_table(record: Record, forecast: Forecast) -> pd.DataFrame:
    """On the raw scale, a row a component, state and year."""
    columns = {"forecast": forecast.point, "median": forecast.quantile(0.5)}
    for width in INTERVALS:
        columns[f"lower_{width}"] = forecast.quantile(0.5 - width / 200)
        columns[f"upper_{width}"] = forecast.quantile(0.5 + width / 200)
    index = pd.MultiIndex.from_product(
        [COMPONENTS, forecast.ccode, forecast.origin + _HORIZONS],
        names=["component", "ccode", "year"],
    )
    table = pd.DataFrame({name: to_raw(logs).ravel() for name, logs in columns.items()}, index)
    seen = record.seen[:, record.between(forecast.origin, forecast.origin)]
    return table.assign(never_observed=~seen.ravel().repeat(HORIZONS), projected=True).reset_index()


def paths_table(world: World) -> pd.DataFrame:
    """What the projected scores were computed from, on the raw scale."""
    n_paths, n_rows, _ = world.draws.shape
    raw = world.scales.invert(world.draws).reshape(n_paths * n_rows, -1)
    keys = {
        "path": np.arange(1, n_paths + 1).repeat(n_rows),
        "ccode": np.tile(world.ccode, n_paths),
        "year": np.tile(world.year, n_paths),
    }
    return pd.DataFrame(keys | dict(zip(world.scales.names, raw.T, strict=True))).assign(
        projected=True
    )


def weights_table(forecast: Forecast) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([COMPONENTS, _HORIZONS], names=["component", "horizon"])
    return pd.DataFrame(np.vstack(list(forecast.weights)), index, MEMBERS).reset_index()


def breaks_table(history: History) -> pd.DataFrame:
    component, year = np.nonzero(Series.of(history).breaks)
    names = np.array(COMPONENTS)[component]
    return pd.DataFrame({"component": names, "year": history.first_year + year})


def _mean(values: Floats | Bools, among: Bools) -> Floats:
    """Over the cases, for each component and horizon."""
    count = among.sum(axis=1)
    return (np.where(among, values, 0).sum(axis=1) / np.where(count, count, np.nan)).ravel()


def backtest_table(record: Record, first: int, last: int) -> pd.DataFrame:
    """
    Forecasts from each origin from `first` to `last`, against the data as published: RMSE in
    log10(1 + x), and how often the 80% interval held. Every series that had had a value counts.
    """
    cases, by_origin = record.between(first, last), []
    for origin in range(first, last + 1):
        forecast = combine(record, origin)
        by_origin.append(np.stack([forecast.point, forecast.quantile(0.1), forecast.quantile(0.9)]))
    level, actual = record.level[:, cases, None], record.actual[:, cases]
    point, lower, upper = np.concatenate(by_origin, axis=2) - level
    scored = record.seen[:, cases, None] & ~np.isnan(actual)
    forecasts = {"pooled": point} | {k: record.members[:, m, cases] for m, k in enumerate(MEMBERS)}
    index = pd.MultiIndex.from_product([COMPONENTS, _HORIZONS], names=["component", "horizon"])
    table = pd.DataFrame({"first_origin": first, "cases": scored.sum(axis=1).ravel()}, index)
    for name, values in forecasts.items():
        table[name] = np.sqrt(_mean((actual - values) ** 2, scored))
    table["to_no_change"] = table["pooled"] / table["no_change"]
    table["to_best_naive"] = table["pooled"] / table[list(NAIVE)].min(axis=1)
    covered = (lower - 1e-9 <= actual) & (actual <= upper + 1e-9)
    table["coverage_80"] = _mean(covered, scored)
    moving = record.group[:, cases, None] != AT_ZERO
    table["coverage_80_above_zero"] = _mean(covered, scored & moving)
    return table[table["cases"] > 0].reset_index()
