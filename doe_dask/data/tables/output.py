"""Writing the user's table back with added columns, as CSV, Stata or Parquet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.data.tables import cells, stata
from doe_dask.data.tables.destination import check_destination, ending, whole_file
from doe_dask.data.tables.table import Table, plain
from doe_dask.errors import InputError

ENDINGS = (".csv", ".dta", ".parquet")
# 007 is a name, and a double cannot hold 16 digits.
_IDENTIFIER = r"\s*[+-]?(0\d+|\d{16,})\s*"


def check_output(out: str, *, source: str) -> None:
    """Refuse an `out` of unknown format, or that is `source`, a run's file or not writable."""
    check_destination(out, ENDINGS, [source])


def check_columns(table: Table, added: Iterable[str], out: str) -> None:
    """Refuse a table that could not be written to `out` with these columns added."""
    added, headers = list(added), list(table.frame.columns)
    taken = {plain(header) for header in headers}
    if clashes := [name for name in added if plain(name) in taken]:
        raise InputError(
            f"{table.name} already has the column(s) {', '.join(clashes)}, which would be "
            "replaced. Rename or drop them first."
        )
    table.require_intact_text()
    if ending(out) != ".csv" and (twice := [h for h, n in Counter(headers).items() if n > 1]):
        raise InputError(
            f"{table.name} has several columns named {twice[0]!r}. Rename them, or write .csv."
        )
    if ending(out) == ".dta":
        stata.check_names([*headers, *added])


def write_extended(
    table: Table, added: pd.DataFrame, labels: dict[str, str], out: str, *, source: str
) -> None:
    """`added` has a row for each of the table's, in order; `labels` describe its columns."""
    if len(added) != len(table):
        raise ValueError(f"{len(added)} rows cannot be added to a table of {len(table)}")
    check_output(out, source=source)
    check_columns(table, added.columns, out)
    added = flags_as_numbers(added.reset_index(drop=True))
    letters = {
        name: by_line.reindex(table.lines).reset_index(drop=True).dropna()
        for name, by_line in table.labels.letters.items()
    }
    described = replace(table.labels, variables=table.labels.variables | labels, letters=letters)
    with whole_file(out) as file:
        if ending(out) == ".csv":
            _write_csv(file, table, added)
        elif ending(out) == ".dta":
            stata.write_stata(file, typed_frame(table).join(added), described)
        else:
            pq.write_table(arrow_table(typed_frame(table).join(added), described.variables), file)


def flags_as_numbers(frame: pd.DataFrame) -> pd.DataFrame:
    """0 and 1 mean the same to R, Stata and pandas; the words True and False do not."""
    types = {"bool": "int8", "boolean": "Int8"}
    return frame.astype(
        {name: types[str(t)] for name, t in frame.dtypes.items() if str(t) in types}
    )


def arrow_table(frame: pd.DataFrame, labels: dict[str, str]) -> pa.Table:
    table = pa.Table.from_pandas(frame, preserve_index=False)
    fields = [
        field.with_metadata({"label": labels[field.name]}) if labels.get(field.name) else field
        for field in table.schema
    ]
    return table.cast(pa.schema(fields, table.schema.metadata))


def _write_csv(file: IO[bytes], table: Table, added: pd.DataFrame) -> None:
    """Text cells go back as they came, so the new numbers follow their notation."""
    commas = table.delimiter and cells.decimal_marks(table.frame, table.delimiter) == {","}
    pd.concat([table.frame, added], axis=1).to_csv(
        file,
        index=False,
        sep=";" if table.delimiter == ";" else ",",
        decimal="," if commas else ".",
        lineterminator="\n",
    )


def typed_frame(table: Table) -> pd.DataFrame:
    """The table with numbers in the columns of a text file or sheet that hold only numbers."""
    return pd.DataFrame({header: _typed(table, header) for header in table.frame.columns})


def _typed(table: Table, header: str) -> pd.Series:
    column = table.frame[header]
    mixed = column.dtype == object and pd.api.types.infer_dtype(column).startswith("mixed")
    if not (table.delimiter or mixed):
        return column
    text = column.astype("str")
    try:
        values = table.numbers(header)
    except InputError:
        return text
    if text.str.fullmatch(_IDENTIFIER).any():
        return text
    whole = (values % 1 == 0).all() and np.abs(values).max() <= 2**53
    return pd.Series(values.astype(np.int64) if whole else values)
