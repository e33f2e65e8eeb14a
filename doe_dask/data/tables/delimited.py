"""CSV and TSV: find the delimiter and the header, and keep each cell's text and each row's line."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from doe_dask.arrays import Ints
from doe_dask.data.tables import cells, limits
from doe_dask.errors import InputError

HEAD_ROWS = 100
_HEAD_BYTES = 2**20
_BLOCK_BYTES = 2**24
_DELIMITERS = ",;\t|"
_NUMERIC = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")

Record = tuple[int, list[str]]  # the line on which it ends, and its fields


def header_position(rows: Sequence[Sequence[object]]) -> int:
    """The first of the rows with most words: a title fills fewer cells, and data have numbers."""

    def words(row: Sequence[object]) -> int:
        texts = [cell.strip() for cell in row if isinstance(cell, str)]
        return sum(text not in cells.GAPS and not _NUMERIC.fullmatch(text) for text in texts)

    return int(np.argmax([words(row) for row in rows]))


def read_delimited(name: str, raw: bytes) -> tuple[pd.DataFrame, Ints, str]:
    """The cells as strings, the line of each row, and the delimiter."""
    if b"\0" in raw[:_HEAD_BYTES]:
        raise InputError(
            f"{name} is neither UTF-8 text nor a .dta, .parquet, .xlsx, .rds or .rda file. "
            "Save it as 'CSV UTF-8'."
        )
    # Letters that are not UTF-8 matter only in the columns read as text, which refuse them.
    text = raw if raw.isascii() else raw.decode("utf-8-sig", errors="replace").encode()
    head = text[:_HEAD_BYTES].decode(errors="ignore")
    layouts = {delimiter: _records(name, head, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(layouts, key=lambda delimiter: _regularity(layouts[delimiter]))
    header_line, headers = _header(name, layouts[delimiter])
    line_count = max(text.count(b"\n"), text.count(b"\r"))
    limits.check_shape(name, line_count - header_line, len(headers))
    start = sum(map(len, text[:_HEAD_BYTES].splitlines(keepends=True)[:header_line]))
    if start == len(text):
        raise InputError(f"{name} has a header but no rows.")
    body, lines = _body(name, pa.py_buffer(text)[start:], delimiter, headers, header_line)
    _refuse_swallowed_rows(name, body, lines, text)
    return body.to_pandas().set_axis(headers, axis=1), lines, delimiter


def _records(name: str, head: str, delimiter: str) -> list[Record]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    filled = ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))
    try:
        return list(islice(filled, HEAD_ROWS))
    except csv.Error as error:
        raise InputError(
            f"{name} is not a table, or a quotation mark in its first rows is never closed."
        ) from error


def _usual_width(records: list[Record]) -> int:
    widths = Counter(len(row) for _, row in records if len(row) > 1)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _regularity(records: list[Record]) -> tuple[int, int]:
    width = _usual_width(records)
    return sum(len(row) == width for _, row in records), width


def _header(name: str, records: list[Record]) -> Record:
    width = _usual_width(records)
    if not records:
        raise InputError(f"{name} is empty.")
    if not width:
        raise InputError(f"{name} has no columns separated by commas, semicolons or tabs.")
    records = [record for record in records if len(record[1]) > 1]
    position = header_position([row for _, row in records])
    fitting = [record for record in records if abs(len(record[1]) - width) <= 1]
    if records[position] not in fitting and len(fitting) > 1:
        records, position = fitting, header_position([row for _, row in fitting])
    line, headers = records[position]
    rows = [row for _, row in records[position + 1 :]]
    if rows and all(len(row) == len(headers) + 1 for row in rows):
        if not any(row[-1].strip() for row in rows):
            return line, [*headers, ""]
        if _are_row_names(rows):
            return line, ["", *headers]
    return line, headers


def _are_row_names(rows: list[list[str]]) -> bool:
    """R's write.table numbers the rows and gives that column no header."""
    return [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]


def _body(
    name: str, text: pa.Buffer, delimiter: str, headers: list[str], header_line: int
) -> tuple[pa.Table, Ints]:
    blank: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    names = [str(position) for position in range(len(headers))]
    try:
        body = pyarrow.csv.read_csv(
            text,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid as error:
        if ragged:
            raise _ragged_row(name, text, delimiter, headers, header_line, ragged[0]) from None
        raise InputError(f"{name} cannot be read as a table: {error}") from error
    records = np.delete(np.arange(1, len(body) + len(blank) + 1), np.array(blank, int) - 1)
    return body, header_line + records + _breaks_above(body)


def _ragged_row(
    name: str,
    text: pa.Buffer,
    delimiter: str,
    headers: list[str],
    header_line: int,
    row: pyarrow.csv.InvalidRow,
) -> InputError:
    lines = io.TextIOWrapper(pa.BufferReader(text), encoding="utf-8", newline="")
    reader = csv.reader(lines, delimiter=delimiter)
    with suppress(csv.Error):  # a huge cell above; its line is then the one to look at
        deque(islice(reader, row.number - 1), maxlen=0)
    place = f"{name}, row {header_line + reader.line_num + 1}"
    counts = f"has {row.actual_columns} field(s) and the header has {len(headers)}"
    if row.actual_columns < len(headers):
        return InputError(
            f"{place}, column {headers[row.actual_columns].strip()!r}: the row {counts}. "
            "If the file was cut short, fetch it again; else complete or delete the row."
        )
    return InputError(f"{place}: the row {counts}. Put quotes around text that has {delimiter!r}.")


def _breaks_above(body: pa.Table) -> Ints:
    """For each row, the line breaks inside quoted cells of the rows above it."""
    breaks = np.zeros(len(body), np.int64)
    for column in body.columns:
        characters = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
        if any(b"\n" in chunk or b"\r" in chunk for chunk in characters):
            breaks += np.asarray(pc.count_substring_regex(column, r"\r\n|\r|\n"))
    return np.cumsum(breaks) - breaks


def _refuse_swallowed_rows(name: str, body: pa.Table, lines: Ints, text: bytes) -> None:
    """An open quotation mark in the last column makes one cell of the rest of the file."""
    last_cell = body.columns[-1][-1].as_py() if len(body) else ""
    if re.search(r"[\r\n]", last_cell) and text.count(b'"') % 2:
        raise InputError(f"{name}, row {lines[-1]}: a quotation mark is never closed.")
