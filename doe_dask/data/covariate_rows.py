"""A covariate table in long shape, without the rows that name no state or no year."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.data.codes import StateColumn, read_columns, state_column, state_columns
from doe_dask.data.exclusions import NO_YEAR, refuse_many, stateless_rows
from doe_dask.data.tables.keys import END, START
from doe_dask.data.tables.table import Table, plain
from doe_dask.errors import InputError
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
