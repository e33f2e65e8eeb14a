"""The stored models over the years. Workers write the stores."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.digest import digest
from doe_dask.ensemble.eras import Era, Span, plan_spans
from doe_dask.ensemble.resampling import with_errors
from doe_dask.ensemble.year_scores import score_year
from doe_dask.features.world import World
from doe_dask.runtime.tasks import Output, Task
from doe_dask.stages.costs import scoring_cost
from doe_dask.stages.drawing import read_log_odds, refit_draws, write_draws
from doe_dask.stages.models import fetch_model, fetch_part, learners_code, read_back
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.files import Store
from doe_dask.store.score_files import parquet_bytes, parquet_frame, zarr_chunks, zarr_metadata
from doe_dask.validation.score_checks import Tally, dwarf_favourites


def _score(
    store: Store,
    model_name: str,
    years: tuple[int, ...],
    draws: tuple[str, ...],
    columns: list[ScoreColumn],
    simulated: bool,
) -> Output:
    model, load, world = fetch_model(store, model_name)
    scores, files, shifts_path = [score_year(model, load, world, year) for year in years], {}, ""
    if draws:
        readers = [partial(read_log_odds, store, draw, years[0]) for draw in draws]
        scores, shifts = with_errors(model, scores, readers)
        centring = [(both[0].ccode, shift) for both, shift in zip(scores, shifts, strict=True)]
        shifts_path = f"work/draws/shifts/{digest(centring)}.npz"
        files[shifts_path] = pack(centring)
    for year, both in zip(years, scores, strict=True):
        for kind, one in zip(layout.KINDS, both, strict=True):
            values = one.columns(model.outcomes, year)
            files[layout.scores_path(kind, year)] = parquet_bytes(values, columns, simulated)
    dwarfs = [
        dwarf_favourites(directed, model.outcomes, world, year)
        for year, (directed, _) in zip(years, scores, strict=True)
    ]
    return Output((shifts_path, dwarfs), files)


def _chunk(
    store: Store, year: int, position: int, ccodes: Ints, columns: list[ScoreColumn]
) -> Output:
    rows = parquet_frame(read_back(store, layout.scores_path("directed", year)))
    return Output(files=zarr_chunks(rows, position, ccodes, columns))


def _write_zarr(session: Session, spans: Sequence[Span]) -> None:
    writer, columns = session.writer, session.writer.manifest.columns
    years = [year for span in spans for year in span.years]
    ccodes, tasks = np.unique(session.study.panel["ccode"]), []
    for position, year in enumerate(years):
        _, content = writer.files[layout.scores_path("directed", year)]
        place = year, position, ccodes, columns
        tasks.append(Task(f"the chunk for {year}", _chunk, place, code=(content,)))
    for result in session.runner.run("write Zarr", tasks).values():
        writer.files |= result.files
    writer.add(zarr_metadata(np.array(years), ccodes, columns, session.study.simulated))


def score_universe(
    session: Session, models: Sequence[tuple[Era, str]], observed: tuple[str, World]
) -> list[Tally]:
    """Write the scores and their draws, and count the dwarfs that are favourites in each year."""
    job, study, writer = session.job, session.study, session.writer
    named = [(span, name) for era, name in models for span in plan_spans(job, study, era)]
    if not named:
        return []
    spans, stored = (
        [span for span, _ in named],
        [fetch_part(writer.store, name) for _, name in named],
    )
    draws = refit_draws(session, spans, [model.world for model in stored], observed)
    code = *learners_code(session.library), digest(draws)
    tasks = [
        Task(
            span.label,
            _score,
            (name, span.years, tuple(draws), writer.manifest.columns, study.simulated),
            scoring_cost(job, study, session.library, span),
            code=code,
        )
        for span, name in named
    ]
    done = session.runner.run("score", tasks)
    for result in done.values():
        writer.files |= result.files
    shifts, dwarfs = zip(*(done[task.key].value for task in tasks), strict=True)
    _write_zarr(session, spans)
    if draws:
        write_draws(session, draws, spans, shifts, stored[0].questions)
    return [Tally(*counts) for in_span in dwarfs for counts in in_span]
