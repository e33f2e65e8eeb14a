"""The keys of each row of a user's table, and the reason why a row has no scores."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError, nearest
from doe_dask.data.codes import NO_STATE, read_states, state_column, state_columns, stateless_causes
from doe_dask.data.study import CODE_LIMIT, dyad_keys
from doe_dask.data.tables.cells import as_text
from doe_dask.data.tables.table import Table, has_dyad_columns
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores.lookup import Lookup
from doe_dask.scores.sides import FOR_STATES, Sides
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_EXAMPLES = 3
_YEAR_AS_HEADER = r"\D*(18|19|20)\d\d\s*"
_ROWS_FOR_A_PATTERN = 30
# A panel of directed dyads has both orders too, but with many more rows for a state and year.
_OPPONENTS_IN_A_PANEL = 4
_ROWS_OF_A_PANEL = 100_000  # more than that many for each state-year


@dataclass(frozen=True)
class Dyads:
    """A table's keys, in COW's codes, with 0 where one is missing. Of single states, `b` is `a`."""

    headers: tuple[str, ...]  # the year's comes last
    a: Ints
    b: Ints
    year: Ints
    gaps: dict[str, Bools]  # the rows that lack a key, by cause
    settled: dict[str, str]  # the state that each unusual name was taken for

    @property
    def complete(self) -> Bools:
        return (self.a > 0) & (self.b > 0) & (self.year > 0)

    def lookup(self, run: Run, table: Table, sides: Sides, shifts: list[int]) -> Lookup:
        if isinstance(sides.initiator, str):
            chances = table.numbers(sides.initiator)
            table.refuse((chances < 0) | (chances > 1), sides.initiator, "is not a probability")
        else:
            chances = np.full(len(table), 0.5 if sides.initiator is None else sides.initiator)
        return Lookup(run, self.a, self.b, self.year, sides, chances, shifts)


@dataclass(frozen=True)
class Unmatched:
    cause: str
    rows: int
    examples: list[str]

    def __str__(self) -> str:
        return f"{self.rows:,}: {self.cause}, as in {'; '.join(self.examples)}"


def _usual(run: Run, codes: CodeSystem | None) -> CodeSystem | None:
    return codes or ("cow" if run.manifest.simulated else None)


def key_headers(
    run: Run, table: Table, keys: Keys, codes: CodeSystem | None, by_state: bool
) -> tuple[str, ...]:
    """Those of the states, and then the year's."""
    if codes not in (None, *get_args(CodeSystem)):
        raise InputError(
            f"There are no codes {codes!r}. {nearest(str(codes), get_args(CodeSystem))}"
        )
    dated = [header for header in table.frame.columns if re.fullmatch(_YEAR_AS_HEADER, header)]
    if len(dated) > 1 and not table.find(keys.year or "year"):
        raise InputError(
            f"{table.name} has a column for each year ({dated[0]} to {dated[-1]}), and scores need "
            "a row for each. Use reshape long in Stata, or tidyr::pivot_longer in R."
        )
    codes = _usual(run, codes)
    try:
        headers = (
            (state_column(table, keys, codes),) if by_state else state_columns(table, keys, codes)
        )
    except InputError as error:
        if by_state or has_dyad_columns(table, keys):
            raise
        raise InputError(f"{error} {FOR_STATES}") from None
    return (*headers, table.column(keys.year or "year"))


def read_dyads(
    run: Run, table: Table, keys: Keys, codes: CodeSystem | None, *, by_state: bool = False
) -> Dyads:
    """A blank or stray key is no error: that row gets no scores, and is counted."""
    *headers, year_header = key_headers(run, table, keys, codes, by_state)
    codes = _usual(run, codes)
    year = np.nan_to_num(table.dates(year_header, gaps="(?s).*")[0]).astype(np.int64)
    states = read_states(table, headers, year, codes, states=run.table(TableName.STATES)["ccode"])
    a, b = states.ccodes[0], states.ccodes[-1]
    gaps = {
        "the year is missing, or is neither of four digits nor a date": year == 0,
        **dict.fromkeys(stateless_causes(states.columns, codes) | {NO_STATE: 0}, year < 0),
        **states.causes,
    }
    settled = states.settled if codes == "name" else {}
    return Dyads((*headers, year_header), a, b, year, gaps, settled)


def count_unmatched(
    lookup: Lookup, dyads: Dyads, table: Table, lacking: list[Bools]
) -> list[Unmatched]:
    """`lacking` has the rows without scores at each shift. Each counts under its first cause."""
    years, known = lookup.run.years, lookup.run.table(TableName.STATES)["ccode"]
    by_year, by_state = {}, {}
    for shift, lacks in zip(lookup.shifts, lacking, strict=True):
        year, how = dyads.year - shift, "less the lag" if shift > 0 else "plus the lead"
        when = f"the year {how} of {abs(shift)}" if shift else "the year"
        by_year[f"{when} is before the run's first, {years[0]}"] = year < years[0]
        by_year[f"{when} is after the run's last, {years[-1]}"] = year > years[-1]
        by_year[f"{when} is one that the run did not score"] = ~np.isin(year, years)
        by_state[f"a state is not in the capability data in {when}"] = lacks
    causes = {
        **dyads.gaps,
        "both sides are the same state": (dyads.a == dyads.b) & (dyads.a is not dyads.b),
        **by_year,
        "a country code is unknown to the run": ~np.isin([dyads.a, dyads.b], known).all(axis=0),
        "the initiator probability is missing": np.isnan(lookup.chances),
        **by_state,
    }
    explained, left = [], np.any(lacking, axis=0)
    for cause, holds in causes.items():
        rows = np.flatnonzero(left & holds)
        examples = [_example(table, dyads, row) for row in rows[:_EXAMPLES]]
        explained.append(Unmatched(cause, len(rows), examples))
        left[rows] = False
    return explained


def total_unmatched(parts: Sequence[list[Unmatched]], matched: Ints, name: str) -> list[Unmatched]:
    """The causes that any partition has. Some rows must have been `matched` at each shift."""
    explained = []
    for same in zip(*parts, strict=True):
        if rows := sum(part.rows for part in same):
            examples = [example for part in same for example in part.examples]
            explained.append(Unmatched(same[0].cause, rows, examples[:_EXAMPLES]))
    if not matched.all():
        listed = "".join(f"\n  {cause}" for cause in explained)
        every = " at every lag and lead" if len(matched) > 1 else ""
        raise InputError(f"No row of {name} has scores in this run{every}:{listed}")
    return explained


def explain_unmatched(
    lookup: Lookup, dyads: Dyads, table: Table, lacking: list[Bools]
) -> list[Unmatched]:
    """Of a whole table."""
    counted = count_unmatched(lookup, dyads, table, lacking)
    return total_unmatched([counted], np.invert(lacking).sum(axis=1), table.name)


def _example(table: Table, dyads: Dyads, row: int) -> str:
    """The keys as the user wrote them."""
    alone = table.where(np.array([row]))
    keys = ", ".join(alone.text(header).fillna("?").iloc[0][:40] for header in dyads.headers)
    return f"{table.place(row)} ({keys})"


def telling_pairs(dyads: Dyads, sides: Sides, table: Table) -> Ints:
    """A, B and the year of the rows that `direction_warnings` needs. Of many, a few will do."""
    rows = dyads.complete & (dyads.a != dyads.b) & table.own & sides.directed
    a, b, _ = pairs = np.array([dyads.a[rows], dyads.b[rows], dyads.year[rows]], np.int16)
    if (table.rows_of_whole or len(table)) <= _ROWS_OF_A_PANEL or len(a) <= _ROWS_FOR_A_PATTERN:
        return pairs
    return pairs[:, [*range(_ROWS_FOR_A_PATTERN), a.argmin(), a.argmax(), (a > b).argmax()]]


def direction_warnings(headers: Sequence[str], pairs: Ints, rows: int) -> list[str]:
    """Signs that A is not the initiator, although directed scores were asked for."""
    a, b, year = pairs.astype(np.int64)
    if len(a) < _ROWS_FOR_A_PATTERN:
        return []
    first, second, _ = headers
    if (a < b).all() and len(np.unique(a)) > 1:
        return [
            f"{first} is below {second} in every row, as in undirected data, but directed scores "
            f"take {first} for the initiator. Did you mean --undirected?"
        ]
    few_opponents = len(a) < _OPPONENTS_IN_A_PANEL * len(pd.unique(dyad_keys(a, a, year)))
    if (
        few_opponents
        and rows <= _ROWS_OF_A_PANEL
        and np.isin(dyad_keys(b, a, year), dyad_keys(a, b, year)).all()
    ):
        return [
            "Every pair is listed in both orders, as in a file that lists each dispute from both "
            f"sides, but directed scores take {first} for the initiator in every row. Did {first} "
            "initiate? If not always, use --undirected, and give a column that is 1 where it did "
            "and 0 where it did not as --initiator-probability."
        ]
    return []


def mixed_code_warnings(table: Table, dyads: Dyads) -> list[str]:
    """One stray word, such as Total, is no system of codes."""
    columns = (as_text(table.cells(header)).dropna().unique() for header in dyads.headers[:-1])
    if len(words := {cell for cells in columns for cell in cells if cell[:2].isalpha()}) < 2:
        return []
    return [
        f"Some rows give states by letters, such as {min(words)[:40]!r}. Merge those rows by "
        "themselves, with --codes iso3 or --codes name."
    ]


def pair_ids(dyads: Dyads, *, directed: bool) -> Ints:
    a, b = dyads.a, dyads.b
    return a * CODE_LIMIT + b if directed else np.minimum(a, b) * CODE_LIMIT + np.maximum(a, b)
