"""Finding the scores of each row of a user's table, or the reason that it has none."""

import re
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, nearest
from doe_dask.data.codes import read_states, state_columns
from doe_dask.data.study import CODE_LIMIT, dyad_keys
from doe_dask.data.tables.table import Table
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores.sides import Sides, scored_years
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_EXAMPLES = 3
_YEAR_AS_HEADER = r"\D*(18|19|20)\d\d\s*"
_ROWS_FOR_A_PATTERN = 30
# A panel of directed dyads has both orders too, but with many more rows for a state and year.
_OPPONENTS_IN_A_PANEL = 4


@dataclass(frozen=True)
class Dyads:
    """A table's keys, in COW's codes, with 0 where one is missing."""

    headers: tuple[str, str, str]
    a: Ints
    b: Ints
    year: Ints
    gaps: dict[str, Bools]  # the rows that lack a key, by cause
    settled: dict[str, str]  # the state that each unusual name was taken for

    @property
    def complete(self) -> Bools:
        return (self.a > 0) & (self.b > 0) & (self.year > 0)


@dataclass(frozen=True)
class Unmatched:
    cause: str
    rows: int
    examples: list[str]

    def __str__(self) -> str:
        return f"{self.rows:,}: {self.cause}, as in {'; '.join(self.examples)}"


def read_dyads(table: Table, keys: Keys, codes: CodeSystem | None) -> Dyads:
    """A blank or stray key is no error: that row gets no scores, and is counted."""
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
    headers, year_header = state_columns(table, keys, codes), table.column(keys.year or "year")
    year = np.nan_to_num(table.dates(year_header, gaps="(?s).*")[0]).astype(np.int64)
    states = read_states(table, headers, year, codes)
    a, b = states.ccodes
    gaps = {
        "the year is missing, or is neither of four digits nor a date": year == 0,
        **states.causes,
    }
    settled = states.settled if codes == "name" else {}
    return Dyads((*headers, year_header), a, b, year, gaps, settled)


def initiator_chances(table: Table, sides: Sides) -> Floats:
    if not isinstance(sides.initiator, str):
        return np.full(len(table), 0.5 if sides.initiator is None else sides.initiator)
    chances = table.numbers(sides.initiator)
    table.refuse((chances < 0) | (chances > 1), sides.initiator, "is not a probability")
    return chances


@dataclass(frozen=True)
class Lookup:
    """Which scores each of the user's rows asks for, with their first state as A."""

    run: Run
    dyads: Dyads
    sides: Sides
    chances: Floats  # that A initiates
    lag: int

    def values(self, columns: list[ScoreColumn], draw: int | None = None) -> pd.DataFrame:
        """A row for each of the user's; NaN where there is no score."""
        dyads, names = self.dyads, [column.name for column in columns]
        values = np.full((len(dyads.a), len(columns)), np.nan, order="F")
        usable = np.flatnonzero(dyads.complete & ~np.isnan(self.chances))
        by_year: dict[Any, Any] = pd.Series(usable).groupby(dyads.year[usable] - self.lag).indices
        for scored in scored_years(self.run, self.sides, by_year, draw):
            rows, stored = usable[by_year[scored.year]], scored.stored
            known = dyad_keys(stored["ccode_a"].to_numpy(), stored["ccode_b"].to_numpy(), 0)
            at = pd.Index(known).get_indexer(pd.Index(dyad_keys(dyads.a[rows], dyads.b[rows], 0)))
            rows, at = rows[at >= 0], at[at >= 0]
            values[rows] = scored.take(at, self.chances[rows])[names].to_numpy(np.float64)
        types = {c.name: "Int8" if c.dtype == "bool" else c.dtype for c in columns}
        return pd.DataFrame(values, columns=names, copy=False).astype(types)


def explain_unmatched(lookup: Lookup, table: Table, unmatched: Bools) -> list[Unmatched]:
    """Each row counts under the first cause that holds."""
    run, dyads, lag = lookup.run, lookup.dyads, lookup.lag
    year, known = dyads.year - lag, run.table(TableName.STATES)["ccode"]
    when = f"the year less the lag of {lag}" if lag else "the year"
    causes = {
        **dyads.gaps,
        "both sides are the same state": dyads.a == dyads.b,
        f"{when} is before the run's first, {run.years[0]}": year < run.years[0],
        f"{when} is after the run's last, {run.years[-1]}": year > run.years[-1],
        f"{when} is one that the run did not score": ~np.isin(year, run.years),
        "a country code is unknown to the run": ~(
            np.isin(dyads.a, known) & np.isin(dyads.b, known)
        ),
        "the initiator probability is missing": np.isnan(lookup.chances),
        f"a state is not in the capability data in {when}": unmatched,
    }
    explained, left = [], unmatched.copy()
    for cause, holds in causes.items():
        if len(rows := np.flatnonzero(left & holds)):
            examples = [_example(table, dyads, row) for row in rows[:_EXAMPLES]]
            explained.append(Unmatched(cause, len(rows), examples))
            left[rows] = False
    return explained


def _example(table: Table, dyads: Dyads, row: int) -> str:
    """The keys as the user wrote them."""
    alone = table.where(np.array([row]))
    keys = ", ".join(alone.text(header).fillna("?").iloc[0][:40] for header in dyads.headers)
    return f"row {table.lines[row]} ({keys})"


def direction_warnings(dyads: Dyads, sides: Sides) -> list[str]:
    """Signs that A is not the initiator, although directed scores were asked for."""
    rows = dyads.complete & (dyads.a != dyads.b)
    a, b, year = dyads.a[rows], dyads.b[rows], dyads.year[rows]
    if not sides.directed or len(a) < _ROWS_FOR_A_PATTERN:
        return []
    first, second, _ = dyads.headers
    if (a < b).all() and len(np.unique(a)) > 1:
        return [
            f"{first} is below {second} in every row, as in undirected data, but directed scores "
            f"take {first} for the initiator. Did you mean --undirected?"
        ]
    few_opponents = len(a) < _OPPONENTS_IN_A_PANEL * len(pd.unique(dyad_keys(a, a, year)))
    if few_opponents and np.isin(dyad_keys(b, a, year), dyad_keys(a, b, year)).all():
        return [
            "Every pair is listed in both orders, as in a file that lists each dispute from both "
            f"sides, but directed scores take {first} for the initiator in every row. Did {first} "
            "initiate? If not always, use --undirected, and give a column that is 1 where it did "
            "and 0 where it did not as --initiator-probability."
        ]
    return []


def pair_ids(dyads: Dyads, *, directed: bool) -> Ints:
    a, b = dyads.a, dyads.b
    return a * CODE_LIMIT + b if directed else np.minimum(a, b) * CODE_LIMIT + np.maximum(a, b)
