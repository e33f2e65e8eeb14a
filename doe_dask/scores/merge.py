"""Writing the user's table with scores added, with its draws and its codebook."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from pathlib import Path

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError, nearest
from doe_dask.data.tables import Table
from doe_dask.data.tables.destination import Outputs
from doe_dask.data.tables.extending import Here, Partitioned, open_source
from doe_dask.data.tables.output import for_writing_often, notes_on_writing, write_extended
from doe_dask.data.tables.table import StataLabels
from doe_dask.scores.addition import Addition, Merging, Request, Tally, new_names
from doe_dask.scores.descriptions import Written, codebook, short_description
from doe_dask.scores.draw_files import DRAW, ROW, DrawFiles, count_draws, write_frames
from doe_dask.scores.matching import Unmatched
from doe_dask.scores.recognition import made_earlier
from doe_dask.scores.sides import probability_names
from doe_dask.store.columns import IF_DECIDED
from doe_dask.store.run import Run
from doe_dask.store.undirected import SPREADS


@dataclass(frozen=True)
class Merged(Written):
    keys: tuple[str, ...]  # the headers taken for A, B and the year
    settled: dict[str, str]  # the state that each unusual name was taken for
    lag: int  # the first, if there are several
    columns: list[str]
    labels: dict[str, str]
    rows: int  # of the table as it was read
    matched: int  # at every lag and lead
    rows_written: int
    unmatched: list[Unmatched]
    notes: list[str]
    draws_file: str
    draw_count: int
    drawn: list[str]  # the columns that the draws have; with a long file, those in it
    row_column: str
    on_draws: list[str]  # sentences


def write_merged(
    run: Run,
    table: str | Path | pd.DataFrame | Table,
    out: str,
    request: Request,
    *,
    draws: bool | int = False,
    draws_file: str | Path | None = None,
    draws_of: Sequence[str] = (),
    replace: bool = False,
    place: Here | None = None,
) -> Merged:
    """
    `merge_scores`, in a `place`. With draws the table is one partition, since the scores that it
    already has are known only by all their values.
    """
    if draws_of and not draws_file:
        raise InputError("--draws-of chooses the columns of --draws-file. Give that too.")
    files = DrawFiles(out, count_draws(run, draws or bool(draws_file)), str(draws_file or ""))
    source = open_source(table, list(filter(None, [out, files.long, *files.paths.values()])))
    outputs = files.outputs(replace=replace, sources=getattr(source, "locations", ()), parts=True)
    merging = Merging.of(run, request)
    rows = Partitioned(source, merging, place or Here(), whole=bool(files.count), uncut=True)
    new, drawn, on_draws, row = rows.checked, list[str](), list[str](), ""
    if files.count:
        drawn, row = _plan_draws(new, files, draws_of)
        on_draws = files.describe(drawn, [n for n in new.drawn if n not in drawn], row)
    with outputs:
        tally = Tally.total(rows.extend(outputs, out)[0], new)
        labels, remarks = dict(new.labels), []
        if files.long:
            remarks = [_write_long(new, outputs, files, drawn, row)]
        elif files.count:
            labels |= _write_each(new, outputs, files)
        states = " and B is ".join(new.dyads.headers[:-1])
        whose = "the state" if request.by_state else "A"
        facts = Written.facts(run, request, request.sides, files, new.relevance)
        scope = [f"Added to {source.name}, where {whose} is {states}.", *on_draws, *remarks]
        scope += facts["remarks"]
        text = codebook(run, facts["sides"], labels, scope, new.relevance, facts["hold_out"])
        outputs.write_text(files.codebook, text)
    return Merged(
        **facts,
        projected_rows=tally.projected,
        keys=new.dyads.headers,
        settled=new.dyads.settled,
        lag=new.lookup.shifts[0],
        columns=list(new.labels),
        labels=new.labels,
        rows=tally.rows,
        matched=tally.matched,
        rows_written=tally.kept,
        unmatched=tally.unmatched,
        notes=new.notes(tally) + notes_on_writing(rows.sample, out),
        draws_file=files.long,
        draw_count=files.count,
        drawn=drawn,
        row_column=row,
        on_draws=on_draws,
    )


def _plan_draws(new: Addition, files: DrawFiles, asked: Sequence[str]) -> tuple[list[str], str]:
    """The columns to draw, and the one that numbers the rows for a long file, which is added."""
    rows, drawn, row = Tally.total([new.tally], new).kept, list(new.drawn), ""
    if files.long:
        drawn, row = _narrow(new, asked), new.number_rows(ROW)
    files.check_size(rows, len(drawn) + 2 if row else new.table.frame.shape[1] + len(new.labels))
    if files.paths and (stale := new.held.stale()):  # they would be copied into each draw's file
        raise InputError(f"{made_earlier(stale)} Drop them, and compute them again in each draw.")
    return drawn, row


def _write_each(new: Addition, outputs: Outputs, files: DrawFiles) -> dict[str, str]:
    """The table once for each draw. Returns the label of the column that numbers them."""
    number_name = new_names(new.table, [DRAW.name], new.request.prefix)[0][DRAW.name]
    labels = new.labels | {number_name: DRAW.label}
    rows = for_writing_often(new.table, files.out).where(new.kept)
    spreads = [written for name, written in new.names.items() if name.startswith(SPREADS)]
    shared = new.frame.loc[new.kept].drop(columns=spreads)
    for number, path in files.paths.items():
        values = new.draw(number, new.drawn)
        old = {header: values.pop(header) for header in new.held.columns}
        theirs = changed(rows, frame=rows.frame.assign(**old))
        ours = shared.assign(**values, **{number_name: np.int32(number)})
        with outputs.file(path) as file:
            write_extended(file, theirs, ours, {name: labels[name] for name in ours}, path)
    return {number_name: DRAW.label}


def _write_long(
    new: Addition, outputs: Outputs, files: DrawFiles, drawn: list[str], row: str
) -> str:
    """Returns the codebook's sentence by which the file is known again."""
    about = {row: ROW.label, DRAW.name: DRAW.label} | {n: new.labels.get(n, "") for n in drawn}
    title = f"Draws ({short_description(new.run, new.request.sides)})"
    with outputs.file(files.long) as file:
        frames = _long(new, drawn, row, files.count)
        write_frames(file, files.long, frames, StataLabels(title, about), small=True)
        file.flush()
        return files.identify_long(file.name)


def _narrow(new: Addition, asked: Sequence[str]) -> list[str]:
    """The columns of a long file of draws. A name without a lag stands for all its lags."""
    drawn, asked = new.drawn, [asked] if isinstance(asked, str) else asked
    for name in set(asked) - {"all", *drawn, *drawn.values()}:
        raise InputError(f"--draws-of: no drawn column is called {name!r}. {nearest(name, drawn)}")
    usual = {*probability_names(new.run.manifest.outcomes), IF_DECIDED.name} - {"pr_stalemate"}
    wanted = set(asked) or {*usual, "strength", "strength_a", "strength_b", ""}
    return [column for column, name in drawn.items() if wanted & {"all", column, name}]


def _long(new: Addition, columns: list[str], row: str, draws: int) -> Iterator[pd.DataFrame]:
    """Single precision is more than the run keeps of a draw."""
    rows = np.arange(1, new.kept.sum() + 1, dtype=np.int32)
    for number in range(1, draws + 1):
        keys = {
            row: rows,
            DRAW.name: np.full(len(rows), number, np.int8 if draws <= 100 else np.int32),
        }
        values = {name: v.astype(np.float32) for name, v in new.draw(number, columns).items()}
        yield pd.DataFrame(keys | values, copy=False)
