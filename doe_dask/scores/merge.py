"""Adding scores to the user's dyad-year table."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools
from doe_dask.common.messages import InputError
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.output import give_way, write_extended
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores import matching
from doe_dask.scores.descriptions import codebook, hold_out_notice, short_description
from doe_dask.scores.draw_files import DRAW, DrawFiles, count_draws
from doe_dask.scores.matching import Dyads, Lookup, Unmatched
from doe_dask.scores.relevance import RELEVANT, Choice, Relevance
from doe_dask.scores.sides import Sides, derived_terms, offered_columns
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.run import Run, open_run
from doe_dask.store.undirected import SPREADS

MAX_LAG = 100
_PROBABILITIES = ("pr_", "log_pr_")


@dataclass(frozen=True)
class Attached:
    """Scores for a table's rows, in its order."""

    lookup: Lookup
    columns: list[ScoreColumn]
    derived: bool
    frame: pd.DataFrame
    labels: dict[str, str]
    matched: Bools
    projected: Bools
    unmatched: list[Unmatched]
    notes: list[str]

    @property
    def dyads(self) -> Dyads:
        return self.lookup.dyads

    def draw(self, number: int) -> pd.DataFrame:
        """The columns pr_* and log_pr_* of `frame`, in one draw. Draws are numbered from 1."""
        columns = [column for column in self.columns if column.name.startswith("pr_")]
        return _scores_and_labels(self.lookup, columns, self.derived, number)[0]


@dataclass(frozen=True)
class Merged:
    out: str
    codebook: str
    scores_id: str
    hold_out: str  # a sentence on whether the scores are held out
    sides: str
    keys: tuple[str, str, str]  # the headers taken for A, B and the year
    settled: dict[str, str]  # the state that each unusual name was taken for
    lag: int
    columns: list[str]
    rows: int  # of the table as it was read
    matched: int
    rows_written: int
    projected_rows: int
    unmatched: list[Unmatched]
    notes: list[str]
    simulated: bool
    relevance: str  # its definition, if it was asked for
    draws: list[str]


def _suffix(lag: int) -> str:
    return f"_lag{lag}" if lag else ""


def _scores_and_labels(
    lookup: Lookup, columns: list[ScoreColumn], derived: bool, draw: int | None = None
) -> tuple[pd.DataFrame, dict[str, str]]:
    frame, sides, lag = lookup.values(columns, draw), lookup.sides, lookup.lag
    labels = {column.name: column.label for column in columns}
    for name, label, values in (
        derived_terms(frame, lookup.run.manifest.outcomes) if derived else ()
    ):
        frame[name], labels[name] = values, label
    if "simulated" in frame:
        frame["simulated"] = True
    kind = f" ({short_description(lookup.run, sides)}{f', lag {lag}' if lag else ''})"
    return frame.add_suffix(_suffix(lag)), {
        name + _suffix(lag): label + (kind if name.startswith(_PROBABILITIES) else "")
        for name, label in labels.items()
    }


def attach_scores(
    run: Run,
    table: Table,
    sides: Sides,
    keys: Keys,
    lag: int,
    *,
    derived: bool,
    details: bool,
    codes: CodeSystem | None = None,
) -> Attached:
    """With a lag of k, a row of year t gets the scores of t - k, in columns that end in _lagk."""
    if not isinstance(lag, int) or not 0 <= lag <= MAX_LAG:
        raise InputError(
            f"The lag must be a whole number from 0 to {MAX_LAG}, not {lag}. "
            "A lag of 1 gives each row the scores of the year before."
        )
    dyads = matching.read_dyads(table, keys, codes or ("cow" if run.manifest.simulated else None))
    lookup = Lookup(run, dyads, sides, matching.initiator_chances(table, sides), lag)
    columns = offered_columns(run, sides, merging=True, details=details)
    frame, labels = _scores_and_labels(lookup, columns, derived)
    matched = frame.iloc[:, 0].notna().to_numpy()
    unmatched = matching.explain_unmatched(lookup, table, ~matched)
    if not matched.any():
        causes = "".join(f"\n  {cause}" for cause in unmatched)
        raise InputError(f"No row of {table.name} has scores in this run:{causes}")
    flag = f"projected{_suffix(lag)}"
    projected = frame.reindex(columns=[flag])[flag].fillna(0).to_numpy(bool)
    notes = matching.direction_warnings(dyads, sides)
    return Attached(lookup, columns, derived, frame, labels, matched, projected, unmatched, notes)


def merge_scores(
    run: str | Path | Run,
    table: str | Path,
    out: str | Path,
    *,
    directed: bool,
    lag: int = 0,
    initiator_probability: float | str | None = None,
    ccode_a: str | None = None,
    ccode_b: str | None = None,
    year: str | None = None,
    codes: CodeSystem | None = None,
    derived: bool = True,
    details: bool = False,
    prefix: str = "",
    draws: bool | int = False,
    relevant: Choice | None = None,
    data: str | Path | None = None,
    replace: bool = False,
) -> Merged:
    """
    Write a copy of a dyad-year table with scores added, and a codebook beside it.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    table : str or Path
        The file to add scores to. A is the state in its first key column, directed or not.
    out : str or Path
        The file to write, ending in .csv, .dta or .parquet.
    directed : bool
        Whether A is the initiator.
    lag : int
        Give a row of year t the scores of t - `lag`, in columns that end in _lag1 and so on.
    initiator_probability : float or str, optional
        For undirected scores, the chance that A initiates, or a column that holds it.
    ccode_a, ccode_b, year : str, optional
        The key columns, if they do not have the usual names.
    codes : {"cow", "gw", "polity", "iso3", "iso-numeric", "name"}, optional
        How the table gives its states. By default they are COW's numbers, and a table that
        bears the marks of another system is refused.
    derived : bool
        Add the minimum, maximum, gap, ratio and logarithms.
    details : bool
        Add `distance`, `sd_*` and, if the run has draws, `se_*`.
    prefix : str
        Goes before the name of each new column.
    draws : bool or int
        Also write the table once for each draw, or for each of the first so many.
    relevant : {"flag", "keep"}, optional
        Add the column `politically_relevant`; "keep" also drops the rows where it is not 1.
    data : str or Path, optional
        The folder with the tables of contiguity and major powers; by default DOE_DATA, and
        failing that they are downloaded.
    replace : bool
        Overwrite `out` if it exists.

    Returns
    -------
    Merged
        What was written, and the rows without scores by cause.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990]).head(3)
    >>> rows[["ccode_a", "ccode_b", "year"]].to_csv("mine.csv", index=False)
    >>> merged = doe_dask.merge_scores(run, "mine.csv", "with_doe.dta", directed=False, lag=1)
    >>> merged.matched, merged.columns[:2]
    (3, ['pr_win_a_lag1', 'pr_stalemate_lag1'])
    """
    source, out, sides = str(table), str(out), Sides(directed, initiator_probability)
    run = open_run(run)
    draw_files = DrawFiles(out, count_draws(run, draws))
    outputs = draw_files.outputs(replace=replace, sources=[source])
    relevance = Relevance.read(run, relevant, data) if relevant else None
    rows, keys = read_table(source), Keys(ccode_a=ccode_a, ccode_b=ccode_b, year=year)
    found = attach_scores(
        run, rows, sides, keys, lag, derived=derived, details=details, codes=codes
    )

    added, labels, dyads = found.frame, found.labels, found.dyads
    kept, definition = np.ones(len(rows), bool), ""
    if relevance:
        flags = relevance.flags(dyads.a, dyads.b, dyads.year, found.matched)
        added = added.assign(**{RELEVANT.name: flags})
        labels = labels | {RELEVANT.name: RELEVANT.label}
        kept, definition = relevance.kept(flags), str(relevance)
        if not kept.any():
            raise InputError(f"No row of {rows.name} is politically relevant.")
    labels = labels | ({DRAW.name: DRAW.label} if draws else {})
    names, renamings = _new_names(rows, list(labels), prefix)
    labels = {names[name]: label for name, label in labels.items()}
    written = rows if kept.all() else rows.where(kept)
    draw_files.check_size(len(written), len(rows.frame.columns) + len(labels))

    def write(new: pd.DataFrame, path: str) -> list[str]:
        new = new.loc[kept].rename(columns=names)
        with outputs.file(path) as file:
            return write_extended(
                file, written, new, {name: labels[name] for name in new.columns}, path
            )

    a, b, _ = dyads.headers
    scope = [f"Added to {rows.name}, where A is {a} and B is {b}.", *draw_files.describe()]
    scope += [definition] if relevance else []
    sources = relevance.sources if relevance else []
    shared = added.drop(columns=[name for name in added.columns if name.startswith(SPREADS)])
    with outputs:
        file_notes = write(added, out)
        for number, path in draw_files.paths.items():
            write(shared.assign(**found.draw(number), draw=np.int32(number)), path)
        outputs.write_text(draw_files.codebook, codebook(run, sides, labels, scope, sources))
    return Merged(
        out=out,
        codebook=draw_files.codebook,
        scores_id=run.scores_id,
        hold_out=hold_out_notice(run),
        sides=str(sides),
        keys=dyads.headers,
        settled=dyads.settled,
        lag=lag,
        columns=[names[name] for name in added.columns],
        rows=len(rows),
        matched=int(found.matched.sum()),
        rows_written=len(written),
        projected_rows=int(found.projected[kept].sum()),
        unmatched=found.unmatched,
        notes=found.notes + renamings + file_notes,
        simulated=run.manifest.simulated,
        relevance=definition,
        draws=list(draw_files.paths.values()),
    )


def _new_names(table: Table, columns: list[str], prefix: str) -> tuple[dict[str, str], list[str]]:
    """
    The name that each column gets, and a note on each that gave way to one of the user's.

    A probability never gives way: the user's model would go on reading the old one.
    """
    names = {name: prefix + name for name in columns}
    clashes = [name for name in columns if table.find(names[name])]
    if any(name.startswith(_PROBABILITIES) for name in clashes):
        raise InputError(
            f"{table.name} already has the column(s) {', '.join(names[c] for c in clashes)}. "
            "Drop them, or give the new columns a --prefix."
        )
    renamed, notes = give_way(table, list(names.values()))
    return {name: renamed.get(new, new) for name, new in names.items()}, notes
