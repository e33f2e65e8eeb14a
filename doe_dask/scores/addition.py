"""The columns that a merge adds to a dyad-year or state-year table, or to a partition of one."""

import logging
import re
import uuid
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from dataclasses import replace as changed
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.codes import first_uses
from doe_dask.data.tables import Table
from doe_dask.data.tables.extending import Added
from doe_dask.data.tables.output import give_way, the_columns
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores import matching
from doe_dask.scores.descriptions import short_description
from doe_dask.scores.matching import Unmatched
from doe_dask.scores.recognition import Held, recognise
from doe_dask.scores.relevance import RELEVANT, Choice, Relevance
from doe_dask.scores.sides import (
    CAPABILITIES,
    FOR_STATES,
    WHICH_DIRECTION,
    Sides,
    Term,
    Wanted,
    is_drawn,
    shifts_of,
)
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.run import Run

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


@dataclass(frozen=True)
class Merging:
    """A request, for each partition of a table. `token` is new for each call."""

    has_model: ClassVar[bool] = False
    token: str
    run: Run = field(compare=False)
    request: Request = field(compare=False)
    relevance: Relevance | None = field(compare=False)

    @classmethod
    def of(cls, run: Run, request: Request) -> Self:
        _ = request.sides, shifts_of(request.lags, request.leads)  # which refuse what is wrong
        choice, data = request.relevant, request.data
        return cls(
            uuid.uuid4().hex, run, request, Relevance.read(run, choice, data) if choice else None
        )

    def telling(self, table: Table) -> Ints:
        asked = self.request
        *states, year = matching.key_headers(
            self.run, table, asked.keys, asked.codes, asked.by_state
        )
        deciding = self.check(table).deciding if table.find(asked.prefix + DYAD.name) else []
        return np.r_[first_uses(table, states, year), deciding].astype(np.int64)

    def check(self, table: Table) -> "Addition":
        return Addition(self, table)


@lru_cache(maxsize=1)
def _between_partitions(merging: Merging) -> tuple[Run, dict[Any, Any]]:
    """A process reads each of the run's files once."""
    return merging.run, {}


@dataclass(frozen=True)
class Tally:
    """What became of some rows."""

    rows: int
    matched: int  # at every shift
    by_shift: Ints
    kept: int
    projected: int
    unmatched: list[Unmatched]
    pairs: Ints  # those that show whether A is likely to be the initiator

    @classmethod
    def total(cls, parts: Sequence[Self], new: "Addition") -> Self:
        """Of a whole table, which is refused if it would get nothing."""
        counts = np.array([(p.rows, p.matched, p.kept, p.projected) for p in parts])
        rows, matched, kept, projected = counts.sum(axis=0).tolist()
        by_shift = np.sum([part.by_shift for part in parts], axis=0)
        unmatched = matching.total_unmatched([p.unmatched for p in parts], by_shift, new.table.name)
        if not kept:
            raise InputError(f"No row of {new.table.name} is politically relevant.")
        pairs = np.hstack([part.pairs for part in parts])
        return cls(rows, matched, by_shift, kept, projected, unmatched, pairs)


class Addition:
    """
    The columns that a table is to get, for all its rows, under the names that they will have.
    With `reuse`, one that the table has already is not added, nor refused if it is the same.
    """

    def __init__(self, merging: Merging, table: Table, *, reuse: bool = False) -> None:
        run, read = _between_partitions(merging) if table.is_part else (merging.run, None)
        self.run, self.table, self.relevance = run, table, merging.relevance
        self.request = request = merging.request
        sides, shifts = request.sides, shifts_of(request.lags, request.leads)
        self.dyads = dyads = matching.read_dyads(
            run, table, request.keys, request.codes, by_state=request.by_state
        )
        self.lookup = changed(dyads.lookup(run, table, sides, shifts), read=read)
        self._columns = columns = request.columns(run, sides, merging=True)
        labels = {str(Term(c.name, at)): self._label(c, at) for at in shifts for c in columns}
        labels |= {RELEVANT.name: RELEVANT.label} if self.relevance else {}
        ids = matching.pair_ids(dyads, directed=sides.directed)
        self._ids = pd.arrays.IntegerArray(ids.astype(np.int32), ~dyads.complete)
        differs = _differs(
            table, request.prefix + DYAD.name, self._ids.to_numpy(float, na_value=np.nan)
        )
        self.deciding = [] if differs is None else np.flatnonzero(differs)[:1].tolist()
        if not request.by_state and (differs is None or differs.any()):
            labels[DYAD.name] = DYAD.label
        had = [name for name in labels if reuse and table.find(request.prefix + name)]
        for name in filter(is_drawn, had):
            gap = np.abs(table.numbers(request.prefix + name) - self._scores[name].to_numpy())
            table.refuse(gap > 1e-3, request.prefix + name, f"is not this run's ({sides}); drop it")
        self.names, self.renamings = new_names(
            table, [n for n in labels if n not in had], request.prefix
        )
        self.labels = {written: labels[name] for name, written in self.names.items()}

    @cached_property
    def _scores(self) -> pd.DataFrame:
        return self.lookup.frame(self._columns).reindex(range(len(self.table)))

    @cached_property
    def _lacking(self) -> list[Bools]:
        """The rows without scores, at each shift."""
        if not self._columns:
            return [~self.dyads.complete for _ in self.lookup.shifts]
        firsts = (str(Term(self._columns[0].name, at)) for at in self.lookup.shifts)
        return [self._scores[name].isna().to_numpy() for name in firsts]

    @cached_property
    def _flags(self) -> pd.Series | None:
        a, b, year = self.dyads.a, self.dyads.b, self.dyads.year
        return self.relevance and self.relevance.flags(a, b, year, ~np.any(self._lacking, axis=0))

    @cached_property
    def kept(self) -> Bools:
        return (
            self.relevance.kept(self._flags) if self.relevance else np.ones(len(self.table), bool)
        )

    @cached_property
    def frame(self) -> pd.DataFrame:
        others = {DYAD.name: self._ids} | ({RELEVANT.name: self._flags} if self.relevance else {})
        return self._scores.assign(**others)[list(self.names)].rename(columns=self.names)

    @cached_property
    def tally(self) -> Tally:
        own = self.table.own
        lacking = np.array(self._lacking) & own
        projected = self._scores.filter(regex="^projected").fillna(0).to_numpy(bool).any(axis=1)
        return Tally(
            int(own.sum()),
            int((own & ~lacking.any(axis=0)).sum()),
            (own & ~lacking).sum(axis=1),
            int(self.kept[own].sum()),
            int((projected & self.kept)[own].sum()),
            matching.count_unmatched(self.lookup, self.dyads, self.table, list(lacking)),
            matching.telling_pairs(self.dyads, self.request.sides, self.table),
        )

    def added(self) -> Added:
        return Added(self.frame, self.kept, self.tally)

    def notes(self, total: Tally) -> list[str]:
        notes = matching.direction_warnings(self.dyads.headers, total.pairs, total.rows)
        if total.unmatched and not self.request.codes:
            notes += matching.mixed_code_warnings(self.table, self.dyads)
        return notes + self.renamings

    def number_rows(self, column: ScoreColumn) -> str:
        """Add a column that numbers the rows that are kept, unless there is one. Gives its name."""
        numbers, kept = np.cumsum(self.kept, dtype=np.int32), self.kept
        for name in (column.name, f"doe_{column.name}"):
            if (differs := _differs(self.table, name, numbers)) is not None and not differs[
                kept
            ].any():
                return name
        name = new_names(self.table, [column.name], "")[0][column.name]
        self.frame[name], self.labels[name] = numbers, column.label
        return name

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
        for note in self.notes(total := Tally.total([self.tally], self)):
            warnings.warn(note, stacklevel=3)
        for cause in total.unmatched:
            logging.getLogger(__name__).warning("Rows without scores, %s", cause)
        return frame.assign(**{name: c.to_numpy() for name, c in self.frame.items()}).loc[self.kept]


def _differs(table: Table, name: str, values: np.ndarray) -> Bools | None:
    """None if the table has no such column of numbers."""
    with suppress(InputError):
        theirs = table.numbers(name)
        return (theirs != values) & ~(np.isnan(theirs) & np.isnan(values))
    return None


def new_names(table: Table, columns: list[str], prefix: str) -> tuple[dict[str, str], list[str]]:
    """
    The name that each column gets, and a note on each that gave way to one of the user's.

    A score or strength never gives way: the user's model would go on reading the old one.
    """
    renamed, notes = give_way(table, [prefix + name for name in columns if not is_drawn(name)])
    names = {name: renamed.get(prefix + name, prefix + name) for name in columns}
    if clashes := [name for name in names.values() if table.find(name)]:
        raise InputError(
            f"{table.name} already has {the_columns(clashes)}. "
            "Drop them, or give the new columns a --prefix."
        )
    return names, notes


def remember_own(scored: pd.DataFrame, frame: pd.DataFrame) -> None:
    """For `made_later`."""
    own = takewhile(lambda name: not _SCORE_NAME.search(name), map(str, frame))
    scored.attrs = {_OWN: list(own)} | frame.attrs


def made_later(frame: pd.DataFrame, scores: list[str]) -> list[str]:
    """The user's columns that came after the scores, by our record or else by their place."""
    names = list(map(str, frame))
    own = frame.attrs.get(_OWN) or list(takewhile(lambda name: name not in scores, names))
    return [n for n in names if n not in own and not Term.parse(n).name.endswith(_FACTS)]
