"""Capability forecasts: a task for each year in which the models are fitted anew."""

from dataclasses import replace

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import Work
from doe_dask.data.study import COMPONENTS, DyadColumn
from doe_dask.features.world import World, yearly_totals
from doe_dask.forecast.combination import Record, combine, draw_paths, earliest_origin, refit_years
from doe_dask.forecast.history import History, build_history, to_raw
from doe_dask.forecast.members import REFIT, member_forecasts
from doe_dask.forecast.tables import (
    BACKTEST_FROM,
    backtest_table,
    breaks_table,
    forecast_table,
    paths_table,
    weights_table,
)
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import REPORT, forecasting_work, refit_cost
from doe_dask.stages.session import Session
from doe_dask.store.files import Store
from doe_dask.store.layout import TableName


def _refit(store: Store, history: str, year: int, seed: int) -> Output:
    return Output(member_forecasts(History(**fetch(store, history)), year, seed))


def forecast_record(runner: Runner, history: History, first_origin: int, seed: int) -> Record:
    """All that the forecasts from `first_origin` onwards need. No task is given later years."""
    years, tasks = refit_years(history, first_origin), []
    for year in years:
        known = history.until(year + REFIT - 1)
        args = share(runner.store, vars(known)), year, derive_seed(seed, "forecast", year)
        name = f"the forecasts from {year}"
        tasks.append(Task(name, _refit, args, refit_cost(known)))
    results = runner.run("forecast", tasks)
    return Record.of(history, years[0], [results[task.key].value for task in tasks])


def _backtest_from(history: History) -> int:
    return max(earliest_origin(history), BACKTEST_FROM if history.last_year > BACKTEST_FROM else 0)


def forecast_stages(history: History, is_projected: bool = False) -> list[Work]:
    """If scores have been projected, the refits that they needed are stored."""
    years = set(refit_years(history, _backtest_from(history)))
    years -= set(refit_years(history, history.last_year) if is_projected else ())
    return [forecasting_work(history, years), REPORT]


def compute_forecast(session: Session) -> None:
    history = build_history(session.study)
    origin, first = history.last_year, _backtest_from(history)
    session.runner.listener.work_planned(forecast_stages(history))
    record = forecast_record(session.runner, history, first, session.job.seed)
    forecast = combine(record, origin)
    tables = {
        TableName.FORECAST: forecast_table(record, forecast),
        TableName.FORECAST_WEIGHTS: weights_table(forecast),
        TableName.FORECAST_BREAKS: breaks_table(history),
        TableName.FORECAST_BACKTEST: backtest_table(record, first, origin),
        # Parts of a run share no file, and this one can stand alone.
        TableName.FORECAST_OBSERVED: session.study.panel,
        TableName.FORECAST_STATES: session.study.states,
    }
    for name, table in tables.items():
        session.writer.add_table(name, table)


def _held(column: DyadColumn, year: int) -> DyadColumn:
    return replace(column, last_year=min(column.last_year, year), carry_forward=True)


def _cinc(amounts: Floats) -> Floats:
    """The mean of the shares in those components of which there is any; states are axis -2."""
    totals = amounts.sum(axis=-2, keepdims=True)
    shares = (amounts / np.where(totals > 0, totals, np.inf)).sum(axis=-1)
    return (shares / (totals > 0).sum(axis=-1)).clip(1e-12)


def _as_world(observed: World, history: History, paths: Floats, last_year: int) -> World:
    """
    `paths` is (paths, components, states, horizons), for the states of the data's last year.
    Covariates keep that year's values; each path takes those of one imputation, in turn.
    """
    origin, n_paths = history.last_year, len(paths)
    rows, years = np.flatnonzero(observed.year == origin), np.arange(origin + 1, last_year + 1)
    amounts = to_raw(paths[..., : len(years)]).transpose(0, 3, 2, 1)
    # The data have nothing between zero and their smallest value, which the models set far apart.
    smallest = np.where(history.raw > 0, history.raw, np.inf).min(axis=(1, 2))
    amounts = np.where(amounts < smallest / 2, 0.0, amounts)
    imputation = np.arange(n_paths) % len(observed.draws)

    draws = np.tile(observed.draws[:, rows][imputation], (1, len(years), 1))
    raw, forecast = observed.scales.invert(draws), slice(len(COMPONENTS) + 1)
    capabilities = np.concatenate([amounts, _cinc(amounts)[..., None]], axis=-1)
    raw[..., forecast] = capabilities.reshape(n_paths, -1, forecast.stop)
    draws[..., forecast] = observed.scales.apply(raw)[..., forecast]
    year = years.repeat(len(rows))
    totals = np.stack([yearly_totals(path, year) for path in raw])
    totals[..., forecast.stop :] = observed.totals[imputation, -1:, forecast.stop :]
    return World(
        scales=observed.scales,
        ccode=np.tile(observed.ccode[rows], len(years)),
        year=year,
        gaps=np.ones(draws.shape[1:], bool),
        draws=draws,
        totals=totals,
        first_year=origin + 1,
        dyad_columns=tuple(_held(column, origin) for column in observed.dyad_columns),
        dyad_imputers=tuple(observed.dyad_imputers[k] for k in imputation),
        projected=True,
    )


def project_world(session: Session, observed: World) -> World:
    """The years from the end of `observed` to the last of scoring.years."""
    job, history = session.job, build_history(session.study)
    record = forecast_record(session.runner, history, history.last_year, job.seed)
    forecast = combine(record, history.last_year)
    paths = draw_paths(record, forecast, job.scoring.paths, derive_seed(job.seed, "paths"))
    world = _as_world(observed, history, paths, session.study.scoring_years[1])
    session.writer.add_table(TableName.PROJECTION, forecast_table(record, forecast))
    session.writer.add_table(TableName.PROJECTION_PATHS, paths_table(world))
    return world
