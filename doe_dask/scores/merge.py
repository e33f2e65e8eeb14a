"""Adding scores to the user's dyad-year or state-year table."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError, nearest
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.output import for_writing_in_parts, give_way, write_extended
from doe_dask.data.tables.table import StataLabels
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores import matching
from doe_dask.scores.descriptions import Written, codebook, short_description
from doe_dask.scores.draw_files import DRAW, ROW, DrawFiles, count_draws, write_frames
from doe_dask.scores.matching import Unmatched
from doe_dask.scores.recognition import Held, made_earlier, recognise
from doe_dask.scores.relevance import RELEVANT, Choice, Relevance
from doe_dask.scores.sides import (
    CAPABILITIES,
    FOR_STATES,
    WHICH_DIRECTION,
    Sides,
    Term,
    Wanted,
    is_drawn,
    probability_names,
    shifts_of,
)
from doe_dask.store.columns import IF_DECIDED, ScoreColumn
from doe_dask.store.run import Run, open_run
from doe_dask.store.undirected import SPREADS

DYAD = ScoreColumn(
    "dyad_cluster", "Int32", "Dyad, to cluster on: 10,000 x one COW code + the other"
)
_OWN = "doe_own"  # in a frame's `attrs`: the columns that it had before any scores
_SCORE_NAME = re.compile(r"pr_(win|stalemate)|^strength(_(a|b|min|max))?(_(lag|lead)\d+)?$")
_FACTS = (DYAD.name, RELEVANT.name, "imputed", "projected", "simulated", "cinc", *CAPABILITIES)


@dataclass(frozen=True, kw_only=True)
class Request(Wanted):
    """The options of `add_scores`."""

    directed: bool | None = None
    lags: int | Iterable[int] = ()
    leads: int | Iterable[int] = ()
    initiator_probability: float | str | None = None
    ccode: str | None = None
    ccode_a: str | None = None
    ccode_b: str | None = None
    year: str | None = None
    codes: CodeSystem | None = None
    prefix: str = ""
    relevant: Choice | None = None
    data: str | Path | None = None

    @property
    def sides(self) -> Sides:
        if self.by_state and (self.initiator_probability is not None or self.relevant):
            raise InputError("An initiator and political relevance belong to pairs, not --states.")
        if self.directed is None and self.scores and not self.by_state:
            raise InputError(f"{WHICH_DIRECTION} {FOR_STATES}")
        return Sides(False if self.directed is None else self.directed, self.initiator_probability)

    @property
    def keys(self) -> Keys:
        return Keys(ccode=self.ccode, ccode_a=self.ccode_a, ccode_b=self.ccode_b, year=self.year)


class Addition:
    """
    The columns that a table is to get, for all its rows, under the names that they will have.
    With `reuse`, one that the table has already is not added, nor refused if it is the same.
    """

    def __init__(self, run: Run, table: Table, request: Request, *, reuse: bool = False) -> None:
        self.run, self.table, self.request = run, table, request
        sides, shifts = request.sides, shifts_of(request.lags, request.leads)
        self.dyads = dyads = matching.read_dyads(
            run, table, request.keys, request.codes, by_state=request.by_state
        )
        self.lookup = dyads.lookup(run, table, sides, shifts)
        columns = request.columns(run, sides, merging=True)
        added = self.lookup.frame(columns).reindex(range(len(table)))
        labels = {str(Term(c.name, at)): self._label(c, at) for at in shifts for c in columns}
        lacking = [
            added[str(Term(columns[0].name, at))].isna().to_numpy() if columns else ~dyads.complete
            for at in shifts
        ]
        self.unmatched = matching.explain_unmatched(self.lookup, dyads, table, lacking)
        self.matched = ~np.any(lacking, axis=0)
        self.projected = added.filter(regex="^projected").fillna(0).to_numpy(bool).any(axis=1)
        self.kept, self.relevance = np.ones(len(table), bool), None
        if request.relevant:
            self.relevance = Relevance.read(run, request.relevant, request.data)
            flags = self.relevance.flags(dyads.a, dyads.b, dyads.year, self.matched)
            added[RELEVANT.name], labels[RELEVANT.name] = flags, RELEVANT.label
            self.kept = self.relevance.kept(flags)
            if not self.kept.any():
                raise InputError(f"No row of {table.name} is politically relevant.")
        ids = np.where(dyads.complete, matching.pair_ids(dyads, directed=sides.directed), np.nan)
        if not request.by_state and not _has(table, request.prefix + DYAD.name, ids):
            added[DYAD.name], labels[DYAD.name] = pd.array(ids, dtype="Int32"), DYAD.label
        had = [name for name in labels if reuse and table.find(request.prefix + name)]
        for name in filter(is_drawn, had):
            differs = np.abs(table.numbers(request.prefix + name) - added[name].to_numpy()) > 1e-3
            table.refuse(differs, request.prefix + name, f"is not this run's ({sides}); drop it")
        new = [name for name in labels if name not in had]
        self.names, renamings = _new_names(table, new, request.prefix)
        self.frame = added[new].rename(columns=self.names)
        self.labels = {written: labels[name] for name, written in self.names.items()}
        self.notes = matching.direction_warnings(dyads, sides) + renamings

    def _label(self, column: ScoreColumn, shift: int) -> str:
        if not is_drawn(column.name):
            return column.label
        when = f", {'lag' if shift > 0 else 'lead'} {abs(shift)}" if shift else ""
        sides = None if column.name.startswith("strength") else self.request.sides
        return f"{column.label} ({short_description(self.run, sides)}{when})"

    @cached_property
    def held(self) -> Held:
        """The run's columns that the table had before."""
        lookup = self.lookup
        if self.request.by_state:  # it may have pairs too, and scores or strengths for them
            with suppress(InputError):
                pairs = matching.read_dyads(
                    self.run, self.table, self.request.keys, self.request.codes
                )
                if any(np.array_equal(lookup.a, side) for side in (pairs.a, pairs.b)):
                    lookup = changed(lookup, a=pairs.a, b=pairs.b)
        return recognise(self.table, self.table.frame.columns, lookup, "do without draws")

    @property
    def drawn(self) -> dict[str, str]:
        """Each column that differs from draw to draw, new or old, with our plain name for it."""
        new = {written: Term.parse(n).name for n, written in self.names.items() if is_drawn(n)}
        if not (drawn := new | dict.fromkeys(self.held.columns, "")):
            raise InputError(
                f"{self.table.name} has no score or strength of this run, so there is nothing to "
                "draw. Add them, as with --undirected (in Python, directed=False)."
            )
        return drawn

    def draw(self, number: int, columns: Iterable[str]) -> dict[str, Floats]:
        """These of the `drawn` columns, on the rows that are kept."""
        drawn, columns = self.drawn, list(columns)
        values = self.lookup.values({drawn[column] for column in columns} - {""}, number)
        values = {self.names[name]: values[name] for name in values if name in self.names}
        values |= self.held.draw(number) if any(not drawn[column] for column in columns) else {}
        return {column: values[column][self.kept] for column in columns}

    def added_to(self, frame: pd.DataFrame) -> pd.DataFrame:
        """In NumPy's types, which every library for regressions takes."""
        for note in self.notes:
            warnings.warn(note, stacklevel=3)
        for cause in self.unmatched:
            logging.getLogger(__name__).warning("Rows without scores, %s", cause)
        return frame.assign(**{name: c.to_numpy() for name, c in self.frame.items()}).loc[self.kept]


def _has(table: Table, name: str, values: np.ndarray) -> bool:
    with suppress(InputError):
        return np.array_equal(table.numbers(name), values, equal_nan=True)
    return False


def _new_names(table: Table, columns: list[str], prefix: str) -> tuple[dict[str, str], list[str]]:
    """
    The name that each column gets, and a note on each that gave way to one of the user's.

    A score or strength never gives way: the user's model would go on reading the old one.
    """
    renamed, notes = give_way(table, [prefix + name for name in columns if not is_drawn(name)])
    names = {name: renamed.get(prefix + name, prefix + name) for name in columns}
    if clashes := [name for name in names.values() if table.find(name)]:
        raise InputError(
            f"{table.name} already has the column(s) {', '.join(clashes)}. "
            "Drop them, or give the new columns a --prefix."
        )
    return names, notes


def add_scores(
    run: str | Path | Run,
    frame: pd.DataFrame,
    *,
    directed: bool | None = None,
    lags: int | Iterable[int] = (),
    leads: int | Iterable[int] = (),
    **options: Any,
) -> pd.DataFrame:
    """
    A copy of a data frame with scores added. Its index, order and types stay as they are.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    frame : DataFrame
        A dyad-year a row. A is the state in the first key column, directed or not.
    directed : bool
        Whether A is the initiator. Scores of pairs need it.
    lags, leads : int or sequence of int
        Give a row of year t the scores of t - K, in columns that end in _lagK, or of t + K, in
        _leadK. Those of lag 0, the default, have no ending.
    **options
        `strength` and `capabilities` add each side's strength, and CINC with its ratios.
        `by_state` is for a frame with one state a row, which gets `strength` and `se_strength`.
        `details` adds `distance`, `sd_*` and `se_*`. `derived=False` leaves out the minimum,
        maximum, gap, ratio and logarithms, and `scores=False` all the scores.
        `initiator_probability` is the chance that A initiates, or a column that holds it.
        `ccode_a`, `ccode_b`, `ccode` and `year` name the keys, `codes` says how they give the
        states if not by COW's numbers, and `prefix` goes before each new name.
        `relevant="flag"` adds `politically_relevant`, from the tables in the folder `data`, and
        "keep" also drops the rows where it is not 1.

    Returns
    -------
    DataFrame
        The new columns come last, and are empty in rows that have no scores.

    Examples
    --------
    >>> import pandas as pd
    >>> mine = pd.DataFrame({"ccode1": [1], "ccode2": [2], "year": [1990]})
    >>> scored = doe_dask.add_scores(run, mine, directed=False, lags=[0, 5])
    >>> list(scored.filter(like="pr_win_a_if_decided"))
    ['pr_win_a_if_decided', 'pr_win_a_if_decided_lag5']
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError("add_scores takes a pandas data frame. For a file, use merge_scores.")
    request = Request(directed=directed, lags=lags, leads=leads, **options)
    scored = Addition(open_run(run), read_table(frame), request).added_to(frame)
    own = takewhile(lambda name: not _SCORE_NAME.search(name), map(str, frame))
    scored.attrs = {_OWN: list(own)} | frame.attrs
    return scored


def made_later(frame: pd.DataFrame, scores: list[str]) -> list[str]:
    """The user's columns that came after the scores, by our record or else by their place."""
    names = list(map(str, frame))
    own = frame.attrs.get(_OWN) or list(takewhile(lambda name: name not in scores, names))
    return [n for n in names if n not in own and not Term.parse(n).name.endswith(_FACTS)]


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


def merge_scores(
    run: str | Path | Run,
    table: str | Path | pd.DataFrame | Table,
    out: str | Path,
    *,
    directed: bool | None = None,
    lag: int | Iterable[int] = (),
    draws: bool | int = False,
    draws_file: str | Path | None = None,
    draws_of: Sequence[str] = (),
    replace: bool = False,
    **options: Any,
) -> Merged:
    """
    Write a copy of a table with scores added, and a codebook beside it.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    table : str, Path or DataFrame
        The table to add scores to. A is the state in its first key column, directed or not.
    out : str or Path
        The file to write, ending in .csv, .dta or .parquet.
    directed, lag, **options
        As in `add_scores`, where `lag` is called `lags`.
    draws : bool or int
        Also write the table once for each draw, or for each of the first so many. Scores that it
        already had are drawn too.
    draws_file : str or Path, optional
        Write the draws to this one long file instead, keyed by `row` and `draw`.
    draws_of : sequence of str
        The columns of that file, or "all". By default, each side's chance of winning,
        `pr_win_a_if_decided`, each side's strength, and the scores that the table already had.
    replace : bool
        Overwrite the files if they exist.

    Returns
    -------
    Merged
        What was written, and the rows without scores by cause.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990]).head(3)[["ccode_a", "ccode_b", "year"]]
    >>> merged = doe_dask.merge_scores(run, rows, "with_doe.dta", directed=False, lag=1)
    >>> merged.matched, merged.columns[:2]
    (3, ['pr_win_a_lag1', 'pr_stalemate_lag1'])
    """
    options.setdefault("lags", lag)
    run, request = open_run(run), Request(directed=directed, **options)
    if draws_of and not draws_file:
        raise InputError("--draws-of chooses the columns of --draws-file. Give that too.")
    files = DrawFiles(str(out), count_draws(run, draws or bool(draws_file)), str(draws_file or ""))
    sources = [str(table)] if isinstance(table, str | Path) else []
    outputs = files.outputs(replace=replace, sources=sources)
    table = table if isinstance(table, Table) else read_table(table)
    new = Addition(run, table, request)
    rows = table if new.kept.all() else table.where(new.kept)
    added, labels, row = new.frame.loc[new.kept], dict(new.labels), ""
    drawn = list(new.drawn) if files.count else []
    if files.long:
        drawn, numbers = _narrow(new, draws_of), np.arange(1, len(rows) + 1, dtype=np.int32)
        if not (row := next((n for n in (ROW.name, "doe_row") if _has(rows, n, numbers)), "")):
            row = _new_names(table, [ROW.name], "")[0][ROW.name]
            added[row], labels[row] = numbers, ROW.label
    files.check_size(len(rows), len(drawn) + 2 if files.long else rows.frame.shape[1] + len(labels))
    on_draws = files.describe(drawn, [n for n in new.drawn if n not in drawn] if drawn else [], row)
    if files.paths and (stale := new.held.stale()):  # they would be copied into each draw's file
        raise InputError(f"{made_earlier(stale)} Drop them, and compute them again in each draw.")
    with outputs:
        with outputs.file(files.out) as file:
            file_notes = write_extended(file, rows, added, labels, files.out)
        if files.long:
            about = {row: ROW.label, DRAW.name: DRAW.label} | {n: labels.get(n, "") for n in drawn}
            with outputs.file(files.long) as file:
                title = f"Draws ({short_description(run, request.sides)})"
                frames = _long(new, drawn, row, files.count)
                write_frames(file, files.long, frames, StataLabels(title, about), small=True)
        elif files.count:
            number_name = _new_names(table, [DRAW.name], request.prefix)[0][DRAW.name]
            labels[number_name], rows = DRAW.label, for_writing_in_parts(rows, files.out)
            shared = added.drop(columns=[new.names[n] for n in new.names if n.startswith(SPREADS)])
            for number, path in files.paths.items():
                values = new.draw(number, drawn)
                old = {header: values.pop(header) for header in new.held.columns}
                theirs = changed(rows, frame=rows.frame.assign(**old))
                ours = shared.assign(**values, **{number_name: np.int32(number)})
                with outputs.file(path) as file:
                    write_extended(file, theirs, ours, {name: labels[name] for name in ours}, path)
        states = " and B is ".join(new.dyads.headers[:-1])
        scope = [
            f"Added to {table.name}, where {'the state' if request.by_state else 'A'} is {states}."
        ]
        facts = Written.facts(run, request, request.sides, files, new.relevance)
        scope += [*on_draws, *facts["remarks"]]
        text = codebook(run, facts["sides"], labels, scope, new.relevance, facts["hold_out"])
        outputs.write_text(files.codebook, text)
    return Merged(
        **facts,
        projected_rows=int(new.projected[new.kept].sum()),
        keys=new.dyads.headers,
        settled=new.dyads.settled,
        lag=new.lookup.shifts[0],
        columns=list(added),
        labels={name: labels[name] for name in added},
        rows=len(table),
        matched=int(new.matched.sum()),
        rows_written=len(rows),
        unmatched=new.unmatched,
        notes=new.notes + file_notes,
        draws_file=files.long,
        draw_count=files.count,
        drawn=drawn,
        row_column=row,
        on_draws=on_draws,
    )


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
