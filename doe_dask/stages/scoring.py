"""The stored models over the years: a task a span, which writes its own Parquet and Zarr files."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from doe_dask.common.arrays import Ints
from doe_dask.common.digest import digest
from doe_dask.ensemble.eras import Span
from doe_dask.ensemble.questions import Question, chances
from doe_dask.ensemble.resampling import with_errors
from doe_dask.ensemble.year_scores import score_years
from doe_dask.runtime.tasks import Output, Result, Task
from doe_dask.stages.costs import scoring_cost
from doe_dask.stages.drawing import Draws, read_log_odds, write_draws
from doe_dask.stages.fitting import fetch_model, learners_code
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.files import Store
from doe_dask.store.score_files import parquet_bytes, zarr_chunks, zarr_metadata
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
    first_chunk: int,
    ccodes: Ints,
    columns: list[ScoreColumn],
    simulated: bool,
    draws: tuple[str, int],
) -> Output:
    """`draws` are their folder and their count."""
    model, load, world = fetch_model(store, model_name)
    scores, files, shifts_path = score_years(model, load, world, years), {}, ""
    folder, count = draws
    if count:
        readers = [partial(read_log_odds, store, folder, n + 1, years[0]) for n in range(count)]
        scores, shifts = with_errors(model, scores, readers)
        centring = [(both[0].ccode, shift) for both, shift in zip(scores, shifts, strict=True)]
        shifts_path = f"{folder}/shifts/{digest(centring)}.npz"
        files[shifts_path] = pack(centring)
    dwarfs, ratings = [], []
    for chunk, (year, both) in enumerate(zip(years, scores, strict=True), first_chunk):
        rows = [one.columns(model.outcomes, year) for one in both]
        for kind, values in zip(layout.KINDS, rows, strict=True):
            files[layout.scores_path(kind, year)] = parquet_bytes(values, columns, simulated)
        files |= zarr_chunks(rows[0], chunk, ccodes, columns)
        if model.outcomes.has_winner:
            dwarfs.append(dwarf_favourites(both[0], model.outcomes, world, year))
            rating = rate_states(*chances(both[0].probabilities, model.outcomes))
            ratings.append((year, both[0].ccode, rating))
    return Output((shifts_path, dwarfs, ratings), files)


def scoring_tasks(session: Session, spans: Sequence[tuple[Span, str]], draws: Draws) -> list[Task]:
    """Each span comes with the name of its model."""
    job, study, library, tasks, chunk = session.job, session.study, session.library, [], 0
    stores = np.unique(study.panel["ccode"]), session.writer.manifest.columns, study.simulated
    code = *learners_code(library), digest(draws.contents)
    for span, name in spans:
        args = name, span.years, chunk, *stores, (draws.folder, len(draws.contents))
        cost = scoring_cost(job, study, library, span)
        tasks.append(Task(span.label, _score, args, cost, code=code))
        chunk += len(span.years)
    return tasks


def finish_scores(
    session: Session,
    spans: Sequence[Span],
    results: Sequence[Result],
    draws: Draws,
    questions: tuple[Question, ...],
) -> list[Check]:
    """From the spans' results: the draws, the strengths, and the checks that need every year."""
    if not spans:
        return []
    study, writer = session.study, session.writer
    shifts, dwarfs, ratings = zip(*(result.value for result in results), strict=True)
    for result in results:
        writer.files |= {path: about for path, about in result.files.items() if path not in shifts}
    years, ccodes = np.concatenate([span.years for span in spans]), np.unique(study.panel["ccode"])
    writer.add(zarr_metadata(years, ccodes, writer.manifest.columns, study.simulated))
    drawn = write_draws(session, draws, spans, shifts, questions) if draws.contents else []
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
