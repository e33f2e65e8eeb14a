"""A run's scores as one CSV, Stata or Parquet file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from doe_dask.common.messages import InputError, nearest
from doe_dask.data.states import find_state, state_label
from doe_dask.data.tables.destination import Outputs
from doe_dask.data.tables.locations import ending
from doe_dask.data.tables.output import (
    arrow_table,
    check_names,
    flags_as_numbers,
    write_stata,
)
from doe_dask.data.tables.table import StataLabels
from doe_dask.scores.descriptions import codebook, hold_out_notice, pair_order, short_description
from doe_dask.scores.draw_files import DRAW, DrawFiles, count_draws
from doe_dask.scores.relevance import RELEVANT, Choice, Relevance
from doe_dask.scores.sides import Sides, offered_columns, probability_names, scored_years
from doe_dask.store.columns import KEY_COLUMNS
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run, open_run
from doe_dask.store.undirected import SPREADS

LAYOUTS: dict[str, dict[str, str]] = {
    "doe2": {},
    "doe1": {"pr_win_a": "VictoryA", "pr_stalemate": "Stalemate", "pr_win_b": "VictoryB"},
}


@dataclass(frozen=True)
class Exported:
    out: str
    codebook: str
    scores_id: str
    hold_out: str  # a sentence on whether the scores are held out
    sides: str
    simulated: bool
    first_year: int
    last_year: int
    rows: int
    projected_rows: int
    states: list[str]  # those that were settled on, by name and code
    relevance: str  # its definition, if it was asked for
    draws: list[str]


@dataclass(frozen=True)
class _Selection:
    run: Run
    sides: Sides
    years: list[int]
    ccodes: list[int]
    relevance: Relevance | None

    def frames(self, draw: int | None = None) -> Iterator[pd.DataFrame]:
        """The chosen rows of each year that has any."""
        for scored in scored_years(self.run, self.sides, self.years, draw):
            a, b, year = (scored.stored[column.name].to_numpy() for column in KEY_COLUMNS)
            chosen, flags = np.ones(len(a), bool), {}
            if self.ccodes:
                chosen = np.isin(a, self.ccodes) | np.isin(b, self.ccodes)
            if self.relevance:
                flags[RELEVANT.name] = self.relevance.flags(a, b, year)
                chosen &= self.relevance.kept(flags[RELEVANT.name])
            if chosen.any():
                rows = scored.take(np.flatnonzero(chosen), float(self.sides.initiator or 0))
                yield rows.assign(**flags)

    def drawn(self, draw: int) -> Iterator[pd.DataFrame]:
        """The same frames, flags and all, with a draw's probabilities."""
        for frame, drawn in zip(self.frames(), self.frames(draw), strict=True):
            yield frame.assign(**drawn, draw=np.int32(draw))

    def counts(self) -> pd.DataFrame:
        """By year: the rows, and those that are projected."""
        counts = {
            int(frame["year"].iloc[0]): (len(frame), frame["projected"].sum())
            for frame in self.frames()
        }
        return pd.DataFrame(counts, index=["rows", "projected"]).T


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
    draws: bool | int = False,
    relevant: Choice | None = None,
    data: str | Path | None = None,
    replace: bool = False,
) -> Exported:
    """
    Write scores to a file of their own, and a codebook beside it.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    out : str or Path
        The file to write, ending in .csv, .dta or .parquet.
    directed : bool
        Whether A is the initiator. Either way, both orders of each pair are listed.
    initiator_probability : float, optional
        For undirected scores, the chance that the state in `ccode_a` initiates.
    years : iterable of int, optional
        Only these years, such as ``range(1946, 2001)``.
    states : sequence of str or int
        Only pairs with one of these states on either side: codes, abbreviations or names.
    layout : {"doe2", "doe1"}
        "doe1" calls the scores VictoryA, Stalemate and VictoryB.
    details : bool
        Add `pr_win_a_if_decided`, `imputed`, `distance`, `sd_*` and, with draws, `se_*`.
    draws : bool or int
        Also write a file for each draw, or for each of the first so many.
    relevant : {"flag", "keep"}, optional
        Add the column `politically_relevant`; "keep" also drops the rows where it is not 1.
    data : str or Path, optional
        The folder with the tables of contiguity and major powers; by default DOE_DATA, and
        failing that they are downloaded.
    replace : bool
        Overwrite `out` if it exists.

    Returns
    -------
    Exported
        What was written.

    Examples
    --------
    >>> exported = doe_dask.export_scores(run, "doe.csv", directed=False, years=range(1990, 1995))
    >>> exported.first_year, exported.last_year, exported.codebook
    (1990, 1994, 'doe.csv.codebook.txt')
    """
    run, out, sides = open_run(run), str(out), Sides(directed, initiator_probability)
    if isinstance(initiator_probability, str):
        raise InputError("An export's initiator probability must be a number from 0 to 1.")
    draw_files, names = DrawFiles(out, count_draws(run, draws)), _names(run, layout)
    outputs = draw_files.outputs(replace=replace)
    known = run.table(TableName.STATES)
    states = [states] if isinstance(states, str | int) else states
    ccodes = [find_state(known, state) for state in states]
    relevance = Relevance.read(run, relevant, data) if relevant else None
    selection = _Selection(
        run, sides, run.years if years is None else list(years), ccodes, relevance
    )
    if (counts := selection.counts()).empty:
        raise InputError(
            "No scores are left by the choice of years and states; "
            f"the run has {run.years[0]} to {run.years[-1]}."
        )
    done = Exported(
        out=out,
        codebook=draw_files.codebook,
        scores_id=run.scores_id,
        hold_out=hold_out_notice(run),
        sides=str(sides),
        simulated=run.manifest.simulated,
        first_year=int(counts.index[0]),
        last_year=int(counts.index[-1]),
        rows=int(counts["rows"].sum()),
        projected_rows=int(counts["projected"].sum()),
        states=[state_label(known, ccode) for ccode in ccodes],
        relevance=str(relevance or ""),
        draws=list(draw_files.paths.values()),
    )

    columns = [*KEY_COLUMNS, *offered_columns(run, sides, merging=False, details=details)]
    columns += [RELEVANT] if relevance else []
    labels = {names.get(column.name, column.name): column.label for column in columns}
    drawn = {name: label for name, label in labels.items() if not name.startswith(SPREADS)}
    drawn[DRAW.name] = DRAW.label
    draw_files.check_size(done.rows, len(drawn))
    title = f"{'SIMULATED' if done.simulated else 'DOE'} ({short_description(run, sides)})"
    scope = [pair_order(sides), f"{done.rows:,} rows, from {done.first_year} to {done.last_year}."]
    scope += [f"Only pairs with {' or '.join(done.states)}."] if ccodes else []
    scope += [*filter(None, [done.relevance]), *draw_files.describe()]
    sources = relevance.sources if relevance else []
    with outputs:
        _write(outputs, out, selection.frames(), names, StataLabels(title, labels))
        for number, path in draw_files.paths.items():
            _write(outputs, path, selection.drawn(number), names, StataLabels(title, drawn))
        labels |= drawn if draws else {}
        outputs.write_text(done.codebook, codebook(run, sides, labels, scope, sources))
    return done


def _names(run: Run, layout: str) -> dict[str, str]:
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. {nearest(layout, LAYOUTS)}")
    stored = probability_names(run.manifest.outcomes)
    if LAYOUTS[layout] and set(LAYOUTS[layout]) != set(stored):
        raise InputError(f"The layout {layout} has no names for {', '.join(stored)}. Use doe2.")
    return LAYOUTS[layout]


def _write(
    outputs: Outputs,
    out: str,
    years: Iterator[pd.DataFrame],
    names: dict[str, str],
    labels: StataLabels,
) -> None:
    """Write the columns that have labels, once they have their new `names`."""
    columns = list(labels.variables)
    frames = (flags_as_numbers(frame.rename(columns=names)[columns]) for frame in years)
    with outputs.file(out) as file:
        if ending(out) == ".dta":
            check_names(columns)
            write_stata(file, pd.concat(frames, ignore_index=True), labels)
            return
        first = next(frames)
        schema = arrow_table(first, labels.variables).schema
        schema = schema.with_metadata({"title": labels.dataset})
        open_writer = (
            pyarrow.csv.CSVWriter if ending(out) == ".csv" else pyarrow.parquet.ParquetWriter
        )
        with open_writer(file, schema) as writer:
            for frame in chain([first], frames):
                writer.write_table(pa.Table.from_pandas(frame, schema, preserve_index=False))
