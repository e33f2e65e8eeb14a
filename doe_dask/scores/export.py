"""A run's scores as one CSV, Stata or Parquet file."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError, counted, nearest
from doe_dask.data.states import find_state, state_label
from doe_dask.data.tables.table import StataLabels
from doe_dask.scores.descriptions import Written, codebook, pair_order, short_description
from doe_dask.scores.draw_files import DRAW, DrawFiles, count_draws, write_frames
from doe_dask.scores.lookup import Lookup
from doe_dask.scores.relevance import RELEVANT, Choice, Relevance
from doe_dask.scores.sides import Sides, Wanted, is_drawn, probability_names
from doe_dask.store.columns import KEY_COLUMNS, ScoreColumn
from doe_dask.store.draws import YEARS_A_CHUNK
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run, open_run
from doe_dask.store.undirected import SPREADS

_STATE_KEYS = (ScoreColumn("ccode", "int32", "COW code of the state"), KEY_COLUMNS[-1])
LAYOUTS: dict[str, dict[str, str]] = {
    "doe2": {},
    "doe1": {"pr_win_a": "VictoryA", "pr_stalemate": "Stalemate", "pr_win_b": "VictoryB"},
}


@dataclass(frozen=True)
class Exported(Written):
    first_year: int
    last_year: int
    rows: int
    states: list[str]  # those that were settled on, by name and code


@dataclass(frozen=True)
class _Selection:
    run: Run
    sides: Sides
    keys: Sequence[ScoreColumn]
    years: set[int]
    ccodes: list[int]
    relevance: Relevance | None
    counts: dict[int, int] = field(default_factory=dict)  # of rows by year, once they are read

    def frames(self, columns: list[ScoreColumn], draw: int | None = None) -> Iterator[pd.DataFrame]:
        """As many years at a time as a file of draws holds."""
        for _, block in groupby(enumerate(self.run.years), lambda at: at[0] // YEARS_A_CHUNK):
            years = [year for _, year in block if year in self.years]
            if years and len(frame := self._frame(years, columns, draw)):
                self.counts.update(frame["year"].value_counts().to_dict())
                yield frame
        if not self.counts:
            raise InputError(
                "No scores are left by the choice of years and states; "
                f"the run has {self.run.years[0]} to {self.run.years[-1]}."
            )

    def _frame(
        self, years: list[int], columns: list[ScoreColumn], draw: int | None
    ) -> pd.DataFrame:
        run, names, stored = self.run, [key.name for key in self.keys], {}
        if self.keys is _STATE_KEYS:
            rows = run.strengths().loc[lambda rows: rows["year"].isin(years), names]
        else:
            read = names + [column.name for column in run.columns if column in columns]
            stored = {y: run.year_table(y, read, directed=self.sides.directed) for y in years}
            rows = pd.DataFrame({n: np.concatenate([t[n] for t in stored.values()]) for n in names})
        if self.ccodes:
            rows = rows[rows[names[:-1]].isin(self.ccodes).any(axis=1)]
        a, b, year = (rows[names[at]].to_numpy() for at in (0, -2, -1))
        chances = np.full(len(rows), self.sides.initiator or 0, float)
        lookup = Lookup(run, a, b, year, self.sides, chances, at_hand=stored)
        drawn = [column for column in columns if draw and is_drawn(column.name)]
        values = lookup.frame([column for column in columns if column not in drawn])
        parts = [
            rows.reset_index(drop=True),
            values,
            *([lookup.frame(drawn, draw)] if draw else []),
        ]
        frame = pd.concat(parts, axis=1)[names + [column.name for column in columns]]
        if self.relevance:
            frame[RELEVANT.name] = self.relevance.flags(a, b, year)
            frame = frame[self.relevance.kept(frame[RELEVANT.name])]
        return frame.assign(draw=np.int32(draw)) if draw else frame


def export_scores(
    run: str | Path | Run,
    out: str | Path,
    *,
    directed: bool = True,
    initiator_probability: float | None = None,
    years: Iterable[int] | None = None,
    states: Sequence[str | int] = (),
    layout: str = "doe2",
    by_state: bool = False,
    details: bool = False,
    strength: bool = False,
    capabilities: bool = False,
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
    by_state : bool
        Write a row for each state and year, with `strength` and `se_strength`.
    details : bool
        Add `pr_win_a_if_decided`, `imputed`, `distance`, `sd_*` and, with draws, `se_*`.
    strength, capabilities : bool
        Add each side's strength, and its CINC score with the usual ratios.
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
    if by_state and (relevant or initiator_probability is not None):
        raise InputError("An initiator and political relevance belong to pairs, not --states.")
    files, names = DrawFiles(out, count_draws(run, draws)), _names(run, layout)
    outputs, known = files.outputs(replace=replace), run.table(TableName.STATES)
    ccodes = [find_state(known, s) for s in ([states] if isinstance(states, str | int) else states)]
    relevance = Relevance.read(run, relevant, data) if relevant else None
    keys, years = _STATE_KEYS if by_state else KEY_COLUMNS, run.years if years is None else years
    selection = _Selection(run, sides, keys, set(years), ccodes, relevance)
    wanted = Wanted(
        by_state=by_state,
        derived=False,
        details=details,
        strength=strength,
        capabilities=capabilities,
    )
    columns = wanted.columns(run, sides, merging=False)
    facts = Written.facts(run, wanted, sides, files, relevance)
    kind = short_description(run, None if by_state else sides)
    title = f"{'SIMULATED' if run.manifest.simulated else 'DOE'} ({kind})"

    def write(path: str, columns: list[ScoreColumn], draw: int | None = None) -> dict[str, str]:
        described = [*keys, *columns, *[RELEVANT] * bool(relevance), *[DRAW] * bool(draw)]
        labels = {names.get(column.name, column.name): column.label for column in described}
        frames = (frame.rename(columns=names) for frame in selection.frames(columns, draw))
        with outputs.file(path) as file:
            write_frames(file, path, frames, StataLabels(title, labels))
        return labels

    with outputs:
        labels, counts = write(out, columns), selection.counts
        done = Exported(
            **facts,
            projected_rows=sum(counts.get(year, 0) for year in run.projected_years),
            first_year=min(counts),
            last_year=max(counts),
            rows=sum(counts.values()),
            states=[state_label(known, ccode) for ccode in ccodes],
        )
        files.check_size(done.rows, len(labels))
        for number, path in files.paths.items():
            labels |= write(path, [c for c in columns if not c.name.startswith(SPREADS)], number)
        scope = [pair_order(sides)] * (not by_state)
        scope += [f"{counted(done.rows, 'row')}, from {done.first_year} to {done.last_year}."]
        scope += [f"Only rows with {' or '.join(done.states)}."] if ccodes else []
        scope += files.describe(
            [names.get(c.name, c.name) for c in columns if is_drawn(c.name)], []
        )
        outputs.write_text(
            files.codebook,
            codebook(run, done.sides, labels, scope + done.remarks, relevance, done.hold_out),
        )
    return done


def _names(run: Run, layout: str) -> dict[str, str]:
    if layout not in LAYOUTS:
        raise InputError(f"There is no layout {layout!r}. {nearest(layout, LAYOUTS)}")
    stored = probability_names(run.manifest.outcomes)
    if LAYOUTS[layout] and set(LAYOUTS[layout]) != set(stored):
        raise InputError(f"The layout {layout} has no names for {', '.join(stored)}. Use doe2.")
    return LAYOUTS[layout]
