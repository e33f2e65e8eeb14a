"""Which states and years each row of a covariate table speaks of."""

import re
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.capabilities import in_panel
from doe_dask.data.codes import (
    NO_STATE,
    StateColumn,
    read_columns,
    refuse_foreign_numbers,
    settled_names,
    state_column,
    state_columns,
)
from doe_dask.data.countries import Standing
from doe_dask.data.exclusions import NO_YEAR, refuse_many, stateless_rows
from doe_dask.data.study import dyad_keys
from doe_dask.data.tables import limits
from doe_dask.data.tables.table import END, ONGOING, START, Dates, Table, plain, show_rows
from doe_dask.data.variables import LISTED, Values
from doe_dask.job.input_schema import Covariates

_YEAR = r"_?([12]\d{3})(?:_\[yr\1\])?"
# As R, Stata and the World Bank write a year in a header: X1980, v1980, 1980 [YR1980].
_PREFIX = "(?:x|y|yr|v)?"


@dataclass(frozen=True)
class KeyedRows:
    table: Table
    states: list[StateColumn]  # one, or A's and B's
    time_headers: list[str]  # none, the year, or the start and the end
    left_out: dict[str, int]


def keyed_rows(table: Table, spec: Covariates, place: str) -> KeyedRows:
    """`place` is the table's key in the job, for messages."""
    keys = spec.keys
    if spec.dyadic:
        headers = list(state_columns(table, keys, spec.codes))
    else:
        headers = [state_column(table, keys, spec.codes)]
    time_headers = []
    if spec.unit.endswith("-spell"):
        time_headers.append(table.column(*([keys.start] if keys.start else START)))
        time_headers.append(table.column(*([keys.end] if keys.end else END)))
    elif spec.unit.endswith("-year"):
        if not (keys.year or table.find("year")):
            table = _long(table, spec, place)
        time_headers.append(table.column(*([keys.year] if keys.year else ["year", "date"])))

    states, causes = read_columns(table, headers, spec.codes, f"{place}.codes")
    stateless = stateless_rows(table, states, causes, spec.codes)
    left_out = {cause: int(rows.sum()) for cause, rows in stateless.items()}
    kept = np.flatnonzero(~np.any([np.zeros(len(table), bool), *stateless.values()], axis=0))
    table = table.where(kept) if left_out else table
    if time_headers and (no_year := np.isnan(table.years_or_gaps(time_headers[0]))).any():
        refuse_many(table, no_year, time_headers[0], "is not a year")
        left_out[NO_YEAR] = int(no_year.sum())
        table, kept = table.where(~no_year), kept[~no_year]
    states = [replace(state, cell=state.cell[kept]) for state in states]
    return KeyedRows(table, states, time_headers, left_out)


def _year_headers(table: Table, stem: str) -> dict[int, str]:
    matches = {header: re.fullmatch(stem + _YEAR, plain(header)) for header in table.frame.columns}
    headers = {int(match[1]): header for header, match in matches.items() if match}
    if len(headers) < sum(match is not None for match in matches.values()):
        raise InputError(f"{table.name} has two columns for one year. Keep one.")
    return {year: table.column(header) for year, header in headers.items()}


def _long(table: Table, spec: Covariates, place: str) -> Table:
    """A table with a column for each year, as 1980 or gdp1980, gets a row for each instead."""
    sources = dict.fromkeys(column.source or name for name, column in spec.columns.items())
    wide = {s: _year_headers(table, re.escape(plain(s))) for s in sources if not table.find(s)}
    if len(bare := [source for source, headers in wide.items() if not headers]) == 1:
        wide[bare[0]] = _year_headers(table, _PREFIX)
    elif bare and _year_headers(table, _PREFIX):
        raise InputError(
            f"{table.name} has years as its columns, so it holds one variable, but {place} asks "
            f"for {' and '.join(bare)}. Give each variable a file and a table of its own."
        )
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


@dataclass(frozen=True)
class TableUnits:
    """One item a key, in the order of `dyad_keys`. An undirected pair is there in both orders."""

    ccode_a: Ints
    ccode_b: Ints  # equal to ccode_a in a table of countries
    year: Ints  # 0 in a static table
    values: list[Floats]  # of each column
    years: tuple[int, int]  # the table's first and last
    rows: int
    rows_matched: int
    unmatched_codes: tuple[int, ...]
    notes: list[str]


@dataclass(frozen=True)
class _Entries:
    """What the rows say, a year at a time. Several entries may share a key."""

    row: Ints
    a: Ints
    b: Ints
    year: Ints
    claim: Ints

    def __getitem__(self, at: Ints | Bools) -> "_Entries":
        return _Entries(*(getattr(self, field.name)[at] for field in fields(self)))


def is_static(spec: Covariates) -> bool:
    return not spec.unit.endswith(("-year", "-spell"))


def lay_out(
    keyed: KeyedRows, spec: Covariates, columns: list[Values], panel: pd.DataFrame, place: str
) -> TableUnits:
    """`columns` are those in use: only these can make two rows conflict."""
    table, undirected = keyed.table, spec.unit.startswith("undirected")
    if spec.unit.endswith("-spell"):
        rows, year, years, moments = _spells(table, keyed.time_headers, spec, panel)
    else:
        rows, moments = np.arange(len(table)), np.zeros((2, len(table)))
        year = np.zeros_like(rows) if is_static(spec) else table.years(keyed.time_headers[0])
        years = int(year.min()), int(year.max())
    entries = _in_cow_codes(keyed.states, rows, year)
    stateless = _count_rows(rows) - _count_rows(entries.row)
    if not len(entries.row):
        raise InputError(f"{table.name}: in every row, {NO_STATE}.")
    if spec.codes is None:
        sides, states = (entries.a, entries.b), panel["ccode"].unique()
        refuse_foreign_numbers(table, sides, entries.year, f"{place}.codes", states)
    unmatched = _unmatched_codes(table, entries, panel, spec, place)
    matched = _present(panel, entries.a, entries.year) & _present(panel, entries.b, entries.year)
    rows_matched = _count_rows(
        entries.row[matched & ((entries.a != entries.b) | (not spec.dyadic))]
    )
    if undirected:
        a, b = np.sort([entries.a, entries.b], axis=0)
        entries = _Entries(entries.row, a, b, entries.year, entries.claim)
    elif spec.dyadic:
        _refuse_undirected(table, entries.a, entries.b)

    entries, key, last = _by_key(entries, moments)
    overlap = _overlap(entries.row, entries.row[last][key], moments)
    values = []
    for column, options in zip(columns, spec.columns.values(), strict=True):
        by_entry = column.by_row[entries.row]
        if options.combine:
            groups = pd.Series(by_entry).groupby(key)
            values.append(groups.agg(options.combine).where(groups.count() > 0).to_numpy())
            continue
        holding = by_entry[last][key]
        conflict = overlap & (by_entry != holding) & ~(np.isnan(by_entry) & np.isnan(holding))
        if conflict.any():
            pair = entries.row[[conflict.argmax(), last[key[conflict.argmax()]]]]
            raise _conflict(keyed, spec, column, np.sort(pair), place)
        values.append(by_entry[last])
    a, b, year = entries.a[last], entries.b[last], entries.year[last]
    if undirected:
        a, b, year = np.r_[a, b], np.r_[b, a], np.r_[year, year]
        _, order = np.unique(dyad_keys(a, b, year), return_index=True)
        a, b, year, values = a[order], b[order], year[order], [v[order % len(v)] for v in values]
    left_out = keyed.left_out | ({NO_STATE: stateless} if stateless else {})
    notes = [f"{count:,} row(s) left out: {cause}." for cause, count in left_out.items()]
    notes += settled_names(keyed.states)
    all_rows = len(table) + sum(keyed.left_out.values())
    return TableUnits(a, b, year, values, years, all_rows, rows_matched, unmatched, notes)


def _count_rows(rows: Ints) -> int:
    return int(np.count_nonzero(np.bincount(rows)))


def _in_cow_codes(states: list[StateColumn], rows: Ints, year: Ints) -> _Entries:
    """One row may serve two of COW's states, as Germany's does in 1990."""
    ccodes: list[Ints] = []
    claims = np.zeros(len(rows), np.int8)
    for column in states:
        ccode, claim, second = column.in_years(rows, year)
        at = np.r_[np.flatnonzero(ccode), np.flatnonzero(second)]
        claim = np.r_[claim[ccode > 0], np.full(np.count_nonzero(second), Standing.STAND_IN)]
        ccodes = [*(side[at] for side in ccodes), np.r_[ccode[ccode > 0], second[second > 0]]]
        rows, year, claims = rows[at], year[at], claims[at] + claim.astype(np.int8)
    return _Entries(rows, ccodes[0], ccodes[-1], year, claims)


def _by_key(entries: _Entries, moments: Floats) -> tuple[_Entries, Ints, Ints]:
    """
    The entries with the best claim to their key, sorted by key and then by time; the position of
    each one's key; and each key's last entry, since in a year that two spells share it holds.
    """
    keys = dyad_keys(entries.a, entries.b, entries.year)
    begins, ends = moments[:, entries.row]
    order = np.lexsort((ends, begins, entries.claim, keys))
    is_first = np.r_[True, np.diff(keys[order]) != 0]
    key, claim = is_first.cumsum() - 1, entries.claim[order]
    best = claim == claim[is_first][key]
    key = key[best]
    return entries[order[best]], key, np.flatnonzero(np.r_[np.diff(key) != 0, True])


def _overlap(rows: Ints, later: Ints, moments: Floats) -> Bools:
    """Whether each row holds at the same time as the later one. Rows without spells always do."""
    begins, ends = moments
    same = (ends[rows] == ends[later]) & (begins[rows] == begins[later])
    return np.asarray((rows != later) & ((ends[rows] > begins[later]) | same))


def _conflict(
    keyed: KeyedRows, spec: Covariates, column: Values, rows: Ints, place: str
) -> InputError:
    name = column.variable.name
    problem = "spells that overlap" if spec.unit.endswith("-spell") else "rows with the same key"
    combine = (
        f"If they hold together, as two treaties do, set {place}.columns.{name}.combine to "
        '"max", "min", "sum" or "mean". Otherwise keep only one'
    )
    remedy = "Keep only one" if column.variable.kind == "categorical" else combine
    headers = [*(state.header for state in keyed.states), *keyed.time_headers, column.header]
    return InputError(
        f"{keyed.table.name} has {problem} and different values of {name!r}. {remedy}. "
        f"The first case:\n{show_rows(keyed.table, rows, [h for h in headers if h != LISTED])}"
    )


def _present(panel: pd.DataFrame, ccode: Ints, year: Ints) -> Bools:
    return in_panel(panel, ccode, year) if year.any() else np.isin(ccode, panel["ccode"])


def _unmatched_codes(
    table: Table, entries: _Entries, panel: pd.DataFrame, spec: Covariates, place: str
) -> tuple[int, ...]:
    codes, states = np.union1d(pd.unique(entries.a), pd.unique(entries.b)), panel["ccode"].unique()
    unknown = np.setdiff1d(codes, states)
    most_states_found = np.isin(states, codes).mean() >= 0.8
    if not spec.codes and len(unknown) >= max(3, 0.4 * len(codes)) and not most_states_found:
        raise InputError(
            f"{table.name}: {len(unknown)} of its {len(codes)} country codes are not in the "
            f"capabilities ({', '.join(map(str, unknown[:8]))}). Name their system with "
            f'{place}.codes: "iso-numeric" for ISO numbers, or "cow" if they are COW\'s after all.'
        )
    return tuple(unknown.tolist())


def _refuse_undirected(table: Table, a: Ints, b: Ints) -> None:
    on_both_sides = len(np.intersect1d(pd.unique(a), pd.unique(b)))
    if on_both_sides >= 5 and ((a < b).all() or (a > b).all()):
        raise InputError(
            f"{table.name} lists every pair in one order of the codes only, as an undirected "
            "table does, but its unit is directed. Choose an undirected unit, or add the rows "
            "for the other direction."
        )


def _spells(
    table: Table, headers: list[str], spec: Covariates, panel: pd.DataFrame
) -> tuple[Ints, Ints, tuple[int, int], Floats]:
    """A row and a year for each year of each spell, the table's years, and `_moments`."""
    start, end = table.dates(headers[0]), table.dates(headers[1], gaps=ONGOING)
    moments = _moments(start, end)
    table.refuse(moments[1] < moments[0], headers[1], "is before the start")
    first, last = spec.years or (start.year.min(), np.nanmax([start.year, end.year]))
    until = np.fmin(end.year, min(last, panel["year"].max()))
    lengths = np.maximum(until - start.year + 1, 0).astype(np.int64)
    if not lengths.any():
        raise InputError(f"{table.name}: no spell falls in the years of the capabilities.")
    limits.check_shape(f"{table.name}, with a row for each year of a spell,", lengths.sum(), 1)
    rows = np.repeat(np.arange(len(table)), lengths)
    year = start.year.astype(np.int64)[rows] + np.arange(len(rows))
    year -= np.repeat(lengths.cumsum() - lengths, lengths)
    return rows, year, (int(first), int(last)), moments


def _moments(start: Dates, end: Dates) -> Floats:
    """Numbers that order the starts and the ends: by day if every day is known, else by year."""
    by_day = not np.isnan(start.day).any() and not np.isnan(end.day[~np.isnan(end.year)]).any()
    begins, ends = (d.year * 10_000 + (d.day if by_day else 0) for d in (start, end))
    return np.array([begins, np.where(np.isnan(ends), np.inf, ends)])
