"""Capability forecasts: a task for each year in which the models are fitted anew."""

from doe_dask.common.digest import derive_seed
from doe_dask.features.world import World
from doe_dask.forecast.combination import Record, combine, draw_paths, earliest_origin, refit_years
from doe_dask.forecast.history import History, build_history
from doe_dask.forecast.members import REFIT, member_forecasts
from doe_dask.forecast.projection import projected_world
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
from doe_dask.stages.session import Session
from doe_dask.store.files import Store
from doe_dask.store.layout import TableName


def _refit(store: Store, history: str, year: int, seed: int) -> Output:
    return Output(member_forecasts(History(**fetch(store, history)), year, seed))


def refit_cost(history: History) -> float:
    return len(history.ccode) / 150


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


def compute_forecast(session: Session) -> None:
    history = build_history(session.study)
    origin = history.last_year
    first = max(earliest_origin(history), BACKTEST_FROM if origin > BACKTEST_FROM else 0)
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


def project_world(session: Session, observed: World) -> World:
    """The years from the end of `observed` to the last of scoring.years."""
    job, history = session.job, build_history(session.study)
    record = forecast_record(session.runner, history, history.last_year, job.seed)
    forecast = combine(record, history.last_year)
    paths = draw_paths(record, forecast, job.scoring.paths, derive_seed(job.seed, "paths"))
    world = projected_world(observed, history, paths, session.study.scoring_years[1])
    session.writer.add_table(TableName.PROJECTION, forecast_table(record, forecast))
    session.writer.add_table(TableName.PROJECTION_PATHS, paths_table(world))
    return world
