"""Which states and years each row of a covariate table speaks of."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.capabilities import in_panel
from doe_dask.data.study import dyad_keys
from doe_dask.data.tables import limits
from doe_dask.data.tables.dates import END, START, Dates, read_dates
from doe_dask.data.tables.keys import dyad_columns, first_of_each_key, show_rows
from doe_dask.data.tables.table import Table
from doe_dask.data.variables import Values
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Covariates

_COUNTRY = ("ccode", "cowcode", "cow_code", "cown")


@dataclass(frozen=True)
class TableUnits:
    """One entry a key, in the order of `dyad_keys`. An undirected pair is there in both orders."""

    ccode_a: Ints
    ccode_b: Ints  # equal to ccode_a in a table of countries
    year: Ints  # 0 in a static table
    rows: Ints  # the table's row behind each entry
    years: tuple[int, int]  # the table's first and last
    rows_matched: int
    unmatched_codes: tuple[int, ...]


def is_static(spec: Covariates) -> bool:
    return not spec.unit.endswith(("-year", "-spell"))


def lay_out(
    table: Table, spec: Covariates, values: list[Values], panel: pd.DataFrame
) -> TableUnits:
    """`values` holds the columns in use: only these can make two rows conflict."""
    if "dyad" in spec.unit:
        columns = list(dyad_columns(table, spec.keys))
    else:
        columns = [table.column(*([spec.keys.ccode] if spec.keys.ccode else _COUNTRY))]
    a, b = table.codes(columns[0]), table.codes(columns[-1])
    unmatched = _unmatched_codes(table, np.union1d(a, b), panel)
    undirected = spec.unit.startswith("undirected")
    if undirected:
        a, b = np.minimum(a, b), np.maximum(a, b)
    elif "dyad" in spec.unit:
        _refuse_undirected(table, a, b)

    if spec.unit.endswith("-spell"):
        rows, year, years, kept = _spells(table, spec, a, b, values, columns, panel)
    else:
        rows, year = np.arange(len(table)), np.zeros_like(a)
        if not is_static(spec):
            columns.append(table.column(spec.keys.year or "year"))
            year = table.years(columns[-1])
        years = int(year.min()), int(year.max())
        kept = first_of_each_key(
            table,
            dyad_keys(a, b, year),
            [v.by_row for v in values],
            [*columns, *(v.header for v in values)],
        )
    a, b = a[rows], b[rows]
    matched = (
        _present(panel, a, year) & _present(panel, b, year) & ((a != b) | ("dyad" not in spec.unit))
    )
    rows_matched = len(np.unique(rows[matched]))
    a, b, year, rows = a[kept], b[kept], year[kept], rows[kept]
    if undirected:
        a, b, year, rows = np.r_[a, b], np.r_[b, a], np.r_[year, year], np.r_[rows, rows]
        _, order = np.unique(dyad_keys(a, b, year), return_index=True)
        a, b, year, rows = a[order], b[order], year[order], rows[order]
    return TableUnits(a, b, year, rows, years, rows_matched, unmatched)


def _present(panel: pd.DataFrame, ccode: Ints, year: Ints) -> Bools:
    return in_panel(panel, ccode, year) if year.any() else np.isin(ccode, panel["ccode"])


def _unmatched_codes(table: Table, codes: Ints, panel: pd.DataFrame) -> tuple[int, ...]:
    """ISO's numbers partly overlap COW's: 840 is the United States, and the Philippines."""
    states = panel["ccode"].unique()
    unknown = np.setdiff1d(codes, states)
    most_states_found = np.isin(states, codes).mean() >= 0.8
    if len(unknown) == len(codes) or (
        len(unknown) >= max(3, 0.4 * len(codes)) and not most_states_found
    ):
        raise InputError(
            f"{table.name}: {len(unknown)} of its {len(codes)} country codes are not in the "
            f"capabilities ({', '.join(map(str, unknown[:8]))}). They may be ISO numbers; convert "
            "them to COW codes, for instance with countrycode in R. If they are COW's, delete "
            "those rows."
        )
    return tuple(unknown.tolist())


def _refuse_undirected(table: Table, a: Ints, b: Ints) -> None:
    on_both_sides = len(np.intersect1d(a, b))
    if on_both_sides >= 5 and ((a < b).all() or (a > b).all()):
        raise InputError(
            f"{table.name} lists every pair in one order of the codes only, as an undirected "
            "table does, but its unit is directed. Choose an undirected unit, or add the rows "
            "for the other direction."
        )


def _spells(
    table: Table,
    spec: Covariates,
    a: Ints,
    b: Ints,
    values: list[Values],
    columns: list[str],
    panel: pd.DataFrame,
) -> tuple[Ints, Ints, tuple[int, int], Ints]:
    """A row and a year for each year of each spell, the table's years, and the entries to keep."""
    start_column = table.column(*([spec.keys.start] if spec.keys.start else START))
    end_column = table.column(*([spec.keys.end] if spec.keys.end else END))
    start, end = read_dates(table, start_column), read_dates(table, end_column, may_be_open=True)
    begins, ends = _moments(start, end)
    table.refuse(ends < begins, end_column, "is before the start")
    first, last = spec.years or (start.year.min(), np.nanmax([start.year, end.year]))
    until = np.fmin(end.year, min(last, panel["year"].max()))
    lengths = np.maximum(until - start.year + 1, 0).astype(np.int64)
    if not lengths.any():
        raise InputError(f"{table.name}: no spell falls in the years of the capabilities.")
    limits.check_shape(f"{table.name}, with a row for each year of a spell,", lengths.sum(), 1)
    rows = np.repeat(np.arange(len(table)), lengths)
    year = start.year.astype(np.int64)[rows] + np.arange(len(rows))
    year -= np.repeat(lengths.cumsum() - lengths, lengths)

    # In a year that two spells share, the later one holds.
    keys = dyad_keys(a[rows], b[rows], year)
    order = np.lexsort((ends[rows], begins[rows], keys))
    kept = order[np.r_[np.diff(keys[order]) != 0, True]]
    later = rows[kept[np.searchsorted(keys[kept], keys)]]
    overlap = (rows != later) & (
        (ends[rows] > begins[later]) | (ends[rows] == ends[later]) & (begins[rows] == begins[later])
    )
    for column in values:
        one, other = column.by_row[rows], column.by_row[later]
        conflict = overlap & (one != other) & ~(np.isnan(one) & np.isnan(other))
        if conflict.any():
            pair = np.sort([rows[conflict.argmax()], later[conflict.argmax()]])
            raise InputError(
                f"{table.name} has spells that overlap and give different values. End one before "
                "the next starts. The first case:\n"
                + show_rows(
                    table, pair, [*columns, start_column, end_column, *(v.header for v in values)]
                )
            )
    return rows, year, (int(first), int(last)), kept


def _moments(start: Dates, end: Dates) -> tuple[Floats, Floats]:
    """Numbers that order the starts and ends: by day if every day is known, else by year."""
    by_day = not np.isnan(start.day).any() and not np.isnan(end.day[~np.isnan(end.year)]).any()
    begins, ends = (d.year * 10_000 + (d.day if by_day else 0) for d in (start, end))
    return begins, np.where(np.isnan(ends), np.inf, ends)
