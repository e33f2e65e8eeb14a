"""The stored models over the years: a task a span to score it, and another for its Zarr chunks."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import digest
from doe_dask.ensemble.eras import Span
from doe_dask.ensemble.questions import Question, chances
from doe_dask.ensemble.resampling import with_errors
from doe_dask.ensemble.year_scores import score_years
from doe_dask.runtime.tasks import Output, Result, Task
from doe_dask.stages.costs import TASK_OVERHEAD, ZARR_WRITING, scoring_costs
from doe_dask.stages.drawing import Draws, Extent, read_log_odds, writing_tasks
from doe_dask.stages.fitting import fetch_model, learners_code, read_back
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.draws import draws_metadata
from doe_dask.store.files import Store
from doe_dask.store.score_files import parquet_bytes, parquet_frame, zarr_chunks, zarr_metadata
from doe_dask.store.strengths import (
    EXPLAINED,
    Rating,
    draws_table,
    explained,
    rate_states,
    strengths_table,
)
from doe_dask.validation.score_checks import Check, dwarf_favourites, share_check


def _score(
    store: Store,
    model_name: str,
    years: tuple[int, ...],
    columns: list[ScoreColumn],
    simulated: bool,
    draws: tuple[str, int, Extent],
) -> Output:
    """`draws` are their folder, their count, and where in each file these years are."""
    model, load, world = fetch_model(store, model_name)
    scores, files, shifts_path = score_years(model, load, world, years), {}, ""
    folder, count, extent = draws
    if count:
        readers = [partial(read_log_odds, store, folder, n + 1, extent) for n in range(count)]
        scores, shifts = with_errors(model, scores, readers)
        centring = [(both[0].ccode, shift) for both, shift in zip(scores, shifts, strict=True)]
        shifts_path = f"{folder}/shifts/{digest(centring)}.npz"
        files[shifts_path] = pack(centring)
    dwarfs, ratings = [], []
    for year, both in zip(years, scores, strict=True):
        for kind, one in zip(layout.KINDS, both, strict=True):
            values = one.columns(model.outcomes, year)
            files[layout.scores_path(kind, year)] = parquet_bytes(values, columns, simulated)
        if model.outcomes.has_winner:
            dwarfs.append(dwarf_favourites(both[0], model.outcomes, world, year))
            rating = rate_states(*chances(both[0].probabilities, model.outcomes))
            ratings.append((year, both[0].ccode, rating))
    return Output((shifts_path, dwarfs, ratings), files)


def scoring_tasks(session: Session, spans: Sequence[tuple[Span, str]], draws: Draws) -> list[Task]:
    """Each span comes with the name of its model."""
    job, study, library = session.job, session.study, session.library
    shared = session.writer.manifest.columns, study.simulated
    code = *learners_code(library), digest(draws.contents)
    costs = scoring_costs(job, study, library, [span for span, _ in spans])
    return [
        Task(
            span.label,
            _score,
            (name, span.years, *shared, (draws.folder, len(draws.contents), extent)),
            cost,
            code=code,
        )
        for (span, name), extent, cost in zip(spans, draws.extents, costs, strict=True)
    ]


def _chunk(
    store: Store, years: tuple[int, ...], first: int, ccodes: Ints, columns: list[ScoreColumn]
) -> Output:
    """Apart from `_score`, since a year's position changes when earlier years are added."""
    files: dict[str, bytes] = {}
    for position, year in enumerate(years, first):
        rows = parquet_frame(read_back(store, layout.scores_path("directed", year)))
        files |= zarr_chunks(rows, position, ccodes, columns)
    return Output(files=files)


def _write_stores(session: Session, spans: Sequence[Span], of_draws: list[Task]) -> list[Floats]:
    """scores.zarr and, in the same stage, draws.zarr. Gives each draw's strengths."""
    study, writer, columns = session.study, session.writer, session.writer.manifest.columns
    years, ccodes = np.concatenate([span.years for span in spans]), np.unique(study.panel["ccode"])
    tasks = []
    for span in spans:
        args = span.years, int(np.searchsorted(years, span.years[0])), ccodes, columns
        read = digest([writer.files[layout.scores_path("directed", year)] for year in span.years])
        cost = ZARR_WRITING * span.dyads + TASK_OVERHEAD * len(span.years)
        tasks.append(Task(f"the chunks for {span.label}", _chunk, args, cost, code=(read,)))
    done = session.runner.run("write Zarr", [*tasks, *of_draws])
    for result in done.values():
        writer.files |= result.files
    writer.add(zarr_metadata(years, ccodes, columns, study.simulated))
    if of_draws:
        writer.add(draws_metadata(len(of_draws), years, ccodes, study.outcomes, study.simulated))
    return [done[task.key].value for task in of_draws]


def finish_scores(
    session: Session,
    spans: Sequence[Span],
    results: Sequence[Result],
    draws: Draws,
    questions: tuple[Question, ...],
) -> list[Check]:
    """Write the Zarr stores and the strengths. Gives the checks that need every year."""
    if not spans:
        return []
    study, writer = session.study, session.writer
    shifts, dwarfs, ratings = zip(*(result.value for result in results), strict=True)
    for result in results:
        writer.files |= {path: about for path, about in result.files.items() if path not in shifts}
    drawn = _write_stores(session, spans, writing_tasks(study, draws, spans, shifts, questions))
    if not study.outcomes.has_winner:
        return []
    rated = [(year, ccode, Rating(*rating)) for year, ccode, rating in chain(*ratings)]
    strengths = strengths_table(rated, drawn)
    writer.add_table(layout.TableName.STRENGTHS, strengths)
    if drawn:
        writer.add_table(layout.TableName.STRENGTH_DRAWS, draws_table(strengths, drawn))
    return [
        *share_check("dwarf_favourite_share", chain(*dwarfs)),
        (EXPLAINED, *explained([rating for *_, rating in rated])),
    ]
