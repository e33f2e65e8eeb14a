"""A run's scores as one CSV, Stata or Parquet file, written a year at a time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from doe_dask.data.states import find_state
from doe_dask.data.tables import stata
from doe_dask.data.tables.destination import (
    check_destination,
    ending,
    require_new,
    whole_file,
    write_text,
)
from doe_dask.data.tables.output import ENDINGS, arrow_table, flags_as_numbers
from doe_dask.data.tables.table import StataLabels
from doe_dask.errors import InputError
from doe_dask.scores.codebook import codebook
from doe_dask.scores.sides import (
    PAIR,
    Sides,
    probability_names,
    value_columns,
    weigh_initiators,
    year_scores,
)
from doe_dask.store.columns import KEY_COLUMNS
from doe_dask.store.run import Run, open_run
from doe_dask.store.table_names import TableName
from doe_dask.wording import nearest

LAYOUTS: dict[str, dict[str, str]] = {
    "doe2": {},
    "doe1": {"pr_win_a": "VictoryA", "pr_stalemate": "Stalemate", "pr_win_b": "VictoryB"},
}


@dataclasses.dataclass
class Exported:
    out: str
    codebook: str
    sides: str
    simulated: bool
    first_year: int = 0
    last_year: int = 0
    rows: int = 0
    projected_rows: int = 0

    def count(self, frame: pd.DataFrame) -> pd.DataFrame:
        self.last_year = int(frame["year"].iloc[0])
        self.first_year = self.first_year or self.last_year
        self.rows += len(frame)
        self.projected_rows += int(frame["projected"].sum())
        return frame


def export_scores(
    run: str | Path | Run,
    out: str | Path,
    *,
    directed: bool = True,
    initiator_probability: float | None = None,
    years: Iterable[int] | None = None,
    states: Sequence[str | int] = (),
    layout: str = "doe2",
    details: bool = False,
    replace: bool = False,
) -> Exported:
    """
    Write scores to `out`, whose ending gives the format, and a codebook beside it.

    `years` lists years, as `range(1946, 2001)` does. A row is kept if either side is among
    `states`. `initiator_probability` is the chance that the state in `ccode_a` initiates.
    """
    run, out, sides = open_run(run), str(out), Sides(directed, initiator_probability)
    if isinstance(initiator_probability, str):
        raise InputError("An export's initiator probability must be a number from 0 to 1.")
    check_destination(out, ENDINGS)
    require_new(out, replace=replace)
    names = _names(run, layout)
    columns = [*KEY_COLUMNS, *value_columns(run, sides, imputed=False, details=details)]
    named = [
        dataclasses.replace(column, name=names.get(column.name, column.name)) for column in columns
    ]
    title = "SIMULATED scores" if run.manifest.simulated else "DOE scores"
    labels = StataLabels(f"{title}, {sides}", {column.name: column.label for column in named})
    states = [states] if isinstance(states, str | int) else states
    ccodes = [find_state(run.table(TableName.STATES), state) for state in states]

    done = Exported(out, f"{out}.codebook.txt", str(sides), run.manifest.simulated)
    frames = (
        flags_as_numbers(done.count(frame)[[c.name for c in columns]].rename(columns=names))
        for frame in _selected(run, sides, years, ccodes)
    )
    if (first := next(frames, None)) is None:
        raise InputError(
            "No scores are left by the choice of years and states; "
            f"the run has {run.years[0]} to {run.years[-1]}."
        )
    with whole_file(out) as file:
        _write(file, ending(out), first, frames, labels)
        scope = [f"{done.rows:,} rows, from {done.first_year} to {done.last_year}."]
        scope += [f"Only pairs with one of the states {ccodes}."] if ccodes else []
        write_text(done.codebook, codebook(run.manifest, sides, named, scope))
    return done


def _names(run: Run, layout: str) -> dict[str, str]:
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. {nearest(layout, LAYOUTS)}")
    own = probability_names(run.manifest.outcomes)
    if LAYOUTS[layout] and set(LAYOUTS[layout]) != set(own):
        raise InputError(f"The layout {layout} has no names for {', '.join(own)}. Use doe2.")
    return LAYOUTS[layout]


def _selected(
    run: Run, sides: Sides, years: Iterable[int] | None, ccodes: list[int]
) -> Iterator[pd.DataFrame]:
    for year in run.years if years is None else sorted(set(years) & set(run.years)):
        frame = year_scores(run, year, directed=sides.directed)
        if ccodes:
            frame = frame[frame[PAIR].isin(ccodes).any(axis=1)]
        if len(frame) and sides.weighted:
            yield weigh_initiators(run, year, frame, float(sides.initiator or 0))
        elif len(frame):
            yield frame


def _write(
    file: IO[bytes],
    kind: str,
    first: pd.DataFrame,
    rest: Iterator[pd.DataFrame],
    labels: StataLabels,
) -> None:
    frames = chain([first], rest)
    if kind == ".dta":
        stata.check_names(first.columns)
        stata.stream_stata(file, frames, labels)
        return
    schema = arrow_table(first, labels.variables).schema
    schema = schema.with_metadata({"title": labels.dataset})
    open_writer = pyarrow.csv.CSVWriter if kind == ".csv" else pyarrow.parquet.ParquetWriter
    with open_writer(file, schema) as writer:
        for frame in frames:
            writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))
