"""Capability forecasts, their fan charts, and the reproduction of Williamson (1996)."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from doe_dask.api.running import Options
from doe_dask.common.messages import InputError
from doe_dask.data.downloads import InputFiles
from doe_dask.data.releases import CITATIONS
from doe_dask.data.states import find_state
from doe_dask.data.study import Source
from doe_dask.ensemble.eras import plan_eras
from doe_dask.forecast.history import build_history
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job
from doe_dask.papers.williamson_inputs import WAR_FILES, build_cases
from doe_dask.report import draw_report
from doe_dask.stages.forecasting import compute_forecast, forecast_stages
from doe_dask.stages.main_job import compute_scores
from doe_dask.stages.reproducing import compute_reproduction
from doe_dask.stages.session import Inputs, Placement, make_part, read_inputs
from doe_dask.store.run import Run, open_run
from doe_dask.store.writing import save_fan_chart


def _inputs_projected_to(
    year: int, job: str | Path | Job, data: str | Path | None, overrides: Mapping[str, Any] | None
) -> Inputs:
    """The job with scoring.project on, and `year` as the last of its scoring years."""
    settings = {**(overrides or {}), "scoring.project": True}
    years = load_job(job, overrides).scoring.years
    first = years[0] if years else read_inputs(job, data, overrides).study.scoring_years[0]
    return read_inputs(job, data, settings | {"scoring.years": [first, year]})


def forecast_capabilities(
    job: str | Path | Job,
    out: str | Path,
    *,
    state: str | int | None = None,
    scores_to: int | None = None,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Forecast every state's six components 10 years past the data, and backtest the method.

    Parameters
    ----------
    job : str, Path or Job
        The name of a built-in job, a job file, or a job from `load_job`.
    out : str or Path
        The run folder. The forecasts go to its table `forecast`.
    state : str or int, optional
        Also draw the fan chart of this state, given by its name, abbreviation or code.
    scores_to : int, optional
        Also run the job itself, with projected scores up to this year.
    data, overrides, **options
        As for `run_job`.

    Returns
    -------
    Run
        The finished run.

    Examples
    --------
    >>> forecasts = doe_dask.forecast_capabilities("demo", "runs/forecast")  # doctest: +SKIP
    >>> doe_dask.forecast_capabilities("demo", "runs/forecast", state="Atlantis")
    Traceback (most recent call last):
    doe_dask.common.messages.InputError: ...Atlantis...
    """
    if scores_to is None:
        inputs = read_inputs(job, data, overrides)
    else:
        inputs = _inputs_projected_to(scores_to, job, data, overrides)
    study, placement = inputs.study, Placement(out, **options)
    history = build_history(study)
    stages = forecast_stages(
        history, is_projected=True
    )  # complaints come before the folder is touched
    if state is not None:
        _require_present(
            state, find_state(study.states, state), history.ccode[history.member[:, -1]]
        )
    if scores_to is not None:
        plan_eras(inputs.job, study)
        make_part("scores", inputs, placement, partial(compute_scores, then=stages), draw_report)
    run = make_part("forecast", inputs, placement, compute_forecast, draw_report)
    if state is not None:
        draw_fan_chart(run, state)
    return run


def _require_present(state: str | int, ccode: int, present: Iterable[int]) -> None:
    if ccode not in set(present):
        raise InputError(
            f"'{state}' is not a state in the last year of the data, so it has no forecast."
        )


def draw_fan_chart(run: str | Path | Run, state: str | int) -> str:
    """
    Draw one state's six components with their forecasts and intervals.

    Parameters
    ----------
    run : str, Path or Run
        A run that holds forecasts.
    state : str or int
        The state's name, abbreviation or code.

    Returns
    -------
    str
        Where the PNG is: `figures/forecast_CCODE.png` in the run folder. A PDF lies beside it.

    Examples
    --------
    >>> doe_dask.draw_fan_chart("runs/2030", "USA")  # doctest: +SKIP
    'runs/2030/figures/forecast_2.png'
    >>> doe_dask.draw_fan_chart(run, "USA")
    Traceback (most recent call last):
    doe_dask.common.messages.InputError: ... holds no forecasts. Make them with `doe forecast`.
    """
    from doe_dask.report.plotting import figure_files, house_style
    from doe_dask.report.sections.forecast import Forecasts  # matplotlib is slow to import

    run = open_run(run)
    if (forecasts := Forecasts.of(run)) is None:
        raise InputError(f"{run.store} holds no forecasts. Make them with `doe forecast`.")
    ccode = find_state(forecasts.states, state)
    _require_present(state, ccode, forecasts.table["ccode"])
    with house_style():
        contents = figure_files(forecasts.fan_figure(ccode), run.manifest.simulated)
    stem = f"figures/forecast_{ccode}"
    save_fan_chart(run, {f"{stem}.{ending}": content for ending, content in contents.items()})
    return f"{run.store}/{stem}.png"


def reproduce_williamson(
    job: str | Path | Job,
    out: str | Path,
    *,
    data: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> Run:
    """
    Train the networks of Williamson (1996) over many seeds, and set them beside his tables.

    Parameters
    ----------
    job : str, Path or Job
        A job that uses the Correlates of War capabilities and disputes, such as "latest".
    out : str or Path
        A run folder for the reproduction alone.
    data : str or Path, optional
        The folder with the job's files, and with COW's inter-state and intra-state war files.
    overrides, **options
        As for `run_job`.

    Returns
    -------
    Run
        The finished run, whose report shows the tables.

    Examples
    --------
    >>> doe_dask.reproduce_williamson("latest", "runs/williamson", data="cow")  # doctest: +SKIP
    >>> doe_dask.reproduce_williamson("demo", "runs/williamson")
    Traceback (most recent call last):
    doe_dask.common.messages.InputError: the reproduction needs COW's own capabilities ...
    """
    inputs = read_inputs(job, data, overrides)
    study = inputs.study
    if study.simulated or study.participants is None:
        raise InputError(
            "the reproduction needs COW's own capabilities and disputes. Use the job 'latest'."
        )
    files = InputFiles(WAR_FILES.values(), str(data or os.environ.get("DOE_DATA", "")) or None)
    wars = {role: files.read(name) for role, name in WAR_FILES.items()}
    cases = build_cases(study.panel, study.participants, *wars.values())
    sources = [
        Source(role, war.name, war.sha256, citation=CITATIONS["wars"]) for role, war in wars.items()
    ]
    inputs = replace(inputs, study=replace(study, sources=(*study.sources, *sources)))
    compute = partial(compute_reproduction, cases=cases)
    return make_part("williamson", inputs, Placement(out, **options), compute, draw_report)
