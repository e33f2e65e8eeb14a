"""A covariate table in any of its shapes, brought to a row for each state and year or spell."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools
from doe_dask.common.messages import InputError
from doe_dask.data.codes import (
    StateColumn,
    is_made_up,
    look_up,
    read_columns,
    refuse_other_system,
    state_column,
    state_columns,
)
from doe_dask.data.countries import common_names
from doe_dask.data.exclusions import NO_YEAR, refuse_many, stateless_rows
from doe_dask.data.tables import cells
from doe_dask.data.tables.table import END, START, Table, plain
from doe_dask.data.variables import LISTED
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Covariates

# Two digits would be a recent year without its century, and 0, 9 and 999 mark missing values.
EARLY_YEAR = r"[1-8]|[1-8]\d\d|9[0-8]\d"
_YEAR = r"_?([12]\d{3})(?:_\[yr\1\])?"
# As R, Stata and the World Bank write a year in a header: X1980, v1980, 1980 [YR1980].
_PREFIX = "(?:x|y|yr|v)?"


@dataclass(frozen=True)
class KeyedRows:
    table: Table
    states: list[StateColumn]  # one, or A's and B's
    time_headers: list[str]  # none, the year, or the start and the end
    left_out: dict[str, int]

    def without(self, causes: dict[str, Bools]) -> "KeyedRows":
        counts = {cause: int(rows.sum()) for cause, rows in causes.items() if rows.any()}
        if not counts:
            return self
        kept = ~np.any(list(causes.values()), axis=0)
        if not kept.any():
            raise InputError(f"{self.table.name} has no row to use: {'; '.join(counts)}.")
        states = [replace(state, cell=state.cell[kept]) for state in self.states]
        return KeyedRows(self.table.where(kept), states, self.time_headers, self.left_out | counts)


def is_static(spec: Covariates) -> bool:
    return not spec.unit.endswith(("-year", "-spell"))


def keyed_rows(table: Table, spec: Covariates, panel: pd.DataFrame, place: str) -> KeyedRows:
    """`place` is the table's key in the job, for messages."""
    keys = spec.keys
    if spec.unit == "country-year" and not keys.ccode:
        table = _states_as_rows(table, spec, place)
    if spec.dyadic:
        headers = list(state_columns(table, keys, spec.codes))
    else:
        headers = [state_column(table, keys, spec.codes)]
    for header in headers:
        table = _lists_as_rows(table, header, spec.codes or "cow")
    option = f"{place}.codes"
    keyed = KeyedRows(table, read_columns(table, headers, spec.codes, option), [], {})
    if not is_static(spec):
        keyed = _with_time_headers(_without_headings(keyed), spec, place)
    table, states = keyed.table, keyed.states
    years = [table.dates(header, gaps="(?s).*").year for header in keyed.time_headers]
    # A row without a year is no evidence, and a spell without an end may last to the present.
    years = [np.nan_to_num(y, nan=n) for y, n in zip(years, (1, panel["year"].max()), strict=False)]
    refuse_other_system(table, states, years, spec.codes, option, panel["ccode"].unique())
    stateless = stateless_rows(table, states, spec.codes)
    in_our_years = years[-1] >= panel["year"].min() if years else True
    for state in states:
        unknown = state.unknown | (_strangers(state, panel) & in_our_years)
        refuse_absent(table, unknown, state.header, spec, place)
    keyed = keyed.without(stateless)
    return keyed if is_static(spec) else _with_years(keyed, spec, place)


def _strangers(state: StateColumn, panel: pd.DataFrame) -> Bools:
    """Any number is read as COW's, but in these rows neither COW nor the capabilities have it."""
    states = panel["ccode"].unique()
    known = {*states, *common_names()}
    strange = [any(m.ccode not in known for m in meanings or ()) for meanings in state.meanings]
    return np.array(strange)[state.cell] & (not is_made_up(states))


def refuse_absent(
    table: Table,
    rows: Bools,
    header: str,
    spec: Covariates,
    place: str,
    problem: str = "does not tell which state and year the row is of, so they",
) -> None:
    """In a table with `absent`, to leave a row out would be to say that it was never there."""
    if sparse := [name for name, column in spec.columns.items() if column.absent is not None]:
        result = f"would wrongly get {place}.columns.{sparse[0]}.absent"
        table.refuse(
            rows, header, f"{problem} {result}. Correct or delete it, or check {place}.codes"
        )


def _without_headings(keyed: KeyedRows) -> KeyedRows:
    """A heading names no state, and fills one cell, or none of those under years as headers."""
    heading = np.any([state.unknown for state in keyed.states], axis=0)
    rows = keyed.table.frame[heading]
    filled = rows.notna() & rows.astype("str").replace(r"^\s*$", "", regex=True).ne("")
    under_years = filled.loc[:, [bool(re.fullmatch(_PREFIX + _YEAR, plain(h))) for h in rows]]
    is_wide = under_years.size and not keyed.table.find("year", *START)
    is_bare = ~under_years.any(axis=1) if is_wide else filled.sum(axis=1) <= 1
    heading[heading] = is_bare.to_numpy()
    return keyed.without({"a heading or a note fills it": heading})


def _with_time_headers(keyed: KeyedRows, spec: Covariates, place: str) -> KeyedRows:
    table, keys = keyed.table, spec.keys
    if spec.unit.endswith("-spell"):
        start = table.column(*([keys.start] if keys.start else START))
        end = table.column(*([keys.end] if keys.end else END))
        return replace(keyed, time_headers=[start, end])
    if not (keys.year or table.find("year")):
        table = _years_as_rows(table, spec, place)
    states = [replace(state, cell=np.resize(state.cell, len(table))) for state in keyed.states]
    year = table.column(*([keys.year] if keys.year else ["year", "date"]))
    return KeyedRows(table, states, [year], keyed.left_out)


def _with_years(keyed: KeyedRows, spec: Covariates, place: str) -> KeyedRows:
    table, header = keyed.table, keyed.time_headers[0]
    missing = np.isnan(table.dates(header, gaps=rf"-\d+|{EARLY_YEAR}|").year)
    early = missing.copy()
    early[missing] = cells.as_text(table.cells(header)[missing]).str.fullmatch(EARLY_YEAR)
    if spec.unit.endswith("-spell"):  # one that began so early may still hold in our years
        missing, early = missing & ~early, np.zeros_like(early)
    elif not missing.all():
        missing &= ~early
    refuse_many(table, missing, header, "is not a year")
    refuse_absent(table, missing, header, spec, place)
    return keyed.without({NO_YEAR: missing, "the year is before 1000": early})


def _lists_as_rows(table: Table, header: str, codes: CodeSystem) -> Table:
    """A row whose cell lists several states, as "2, 200" does, is repeated for each."""
    if pd.api.types.is_numeric_dtype(table.cells(header)):
        return table
    distinct = pd.Series(table.cells(header).dropna().unique())
    spelled = zip(distinct, cells.as_text(distinct).fillna(""), strict=True)
    lists = {cell: members for cell, text in spelled if (members := _members(text, codes))}
    if not lists:
        return table
    members = table.cells(header).astype(object).map(lambda cell: lists.get(cell, cell)).explode()
    long = table.where(members.index.to_numpy())
    note = f"A cell such as {next(iter(lists))!r} counts for each state that it lists."
    frame = long.frame.assign(**{header: members.to_numpy()})
    return replace(long, frame=frame, notes=(*table.notes, note))


def _members(text: str, codes: CodeSystem) -> list[str]:
    """None unless every part is known. "Korea, Rep." is no list, nor is "Hong Kong, China"."""
    for separator in (r"[;|+]", ",") if codes == "name" else (r"[;|+,\s]",):
        parts = [part.strip() for part in re.split(separator, text) if part.strip()]
        meanings = [look_up(part, codes) for part in parts if parts != [text]]
        known = all(meanings) if codes == "name" else None not in meanings
        if meanings and known and look_up(text, codes) is None:
            return list(dict.fromkeys(parts))
    return []


def _unfound(table: Table, spec: Covariates) -> list[str]:
    sources = dict.fromkeys(column.source or name for name, column in spec.columns.items())
    return [source for source in sources if not table.find(source)]


def _one_variable(table: Table, spread: str, sources: list[str], place: str) -> InputError:
    return InputError(
        f"{table.name} has {spread} as its columns, so it holds one variable, but {place} asks "
        f"for {' and '.join(sources)}. Give each variable a file and a table of its own."
    )


def _states_as_rows(table: Table, spec: Covariates, place: str) -> Table:
    """A table with a row for each year and a column for each state gets a row for each of both."""
    year = table.find(*([spec.keys.year] if spec.keys.year else ["year", "date"]))
    sources = [source for source in _unfound(table, spec) if source != LISTED]
    if not (year and sources):
        return table
    headers = [header for header in table.frame.columns if header not in (year, "")]
    systems: list[CodeSystem] = [spec.codes or "cow", "iso3", "name"]
    if sum(any(look_up(h.strip(), s) for s in systems) for h in headers) <= len(headers) / 2:
        return table
    if len(sources) > 1:
        raise _one_variable(table, "states", sources, place)
    long = replace(table, frame=table.frame[[year]])
    long = long.where(np.tile(np.arange(len(table)), len(headers)))
    values = pd.concat([table.cells(header) for header in headers], ignore_index=True)
    added = {"ccode": np.repeat(headers, len(table)), sources[0]: values}
    return replace(long, frame=long.frame.assign(**added))


def _year_headers(table: Table, stem: str) -> dict[int, str]:
    matches = {header: re.fullmatch(stem + _YEAR, plain(header)) for header in table.frame.columns}
    headers = {int(match[1]): header for header, match in matches.items() if match}
    if len(headers) < sum(match is not None for match in matches.values()):
        raise InputError(f"{table.name} has two columns for one year. Keep one.")
    return {year: table.column(header) for year, header in headers.items()}


def _years_as_rows(table: Table, spec: Covariates, place: str) -> Table:
    """A table with a column for each year, as 1980 or gdp1980, gets a row for each instead."""
    wide = {s: _year_headers(table, re.escape(plain(s))) for s in _unfound(table, spec)}
    if len(bare := [source for source, headers in wide.items() if not headers]) == 1:
        wide[bare[0]] = _year_headers(table, _PREFIX)
    elif bare and _year_headers(table, _PREFIX):
        raise _one_variable(table, "years", bare, place)
    years = sorted({year for headers in wide.values() for year in headers})
    if not years:
        return table
    spread = [header for headers in wide.values() for header in headers.values()]
    narrow = replace(table, frame=table.frame.drop(columns=spread))
    long = narrow.where(np.tile(np.arange(len(table)), len(years)))
    frame = long.frame.assign(year=np.repeat(years, len(table)))
    blank = pd.Series(np.nan, index=table.frame.index, dtype="str" if table.delimiter else float)
    labels = dict(table.labels.values)
    for source, headers in wide.items():
        if headers:
            parts = [table.frame[headers[year]] if year in headers else blank for year in years]
            frame[source] = pd.concat(parts, ignore_index=True)
            labels[source] = labels.get(headers[min(headers)], {})
    return replace(long, frame=frame, labels=replace(table.labels, values=labels))
