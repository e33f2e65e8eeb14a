"""CSV and TSV: find the delimiter and the header, and keep each cell's text and each row's line."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from doe_dask.common.arrays import Ints
from doe_dask.common.messages import InputError
from doe_dask.data.tables import cells, limits
from doe_dask.data.tables.locations import Choices
from doe_dask.data.tables.table import Table

HEAD_ROWS = 100
_HEAD_LETTERS = 2**20
_BLOCK_BYTES = 2**24
_DELIMITERS = ",;\t|"
_NUMERIC = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")

_Line = tuple[int, list[str]]  # the line on which it ends, and its fields


def header_position(rows: Sequence[Sequence[object]]) -> int:
    """The first of the rows with most words: a title fills fewer cells, and data have numbers."""

    def words(row: Sequence[object]) -> tuple[int, bool]:
        filled = [cell for cell in row if cell is not None and str(cell).strip()]
        texts = [cell.strip() for cell in filled if isinstance(cell, str)]
        count = sum(text not in cells.GAPS and not _NUMERIC.fullmatch(text) for text in texts)
        return count, len(filled) > 1

    return max(range(len(rows)), key=lambda position: words(rows[position]))


def read_delimited(name: str, raw: bytes, choices: Choices) -> Table:
    encoding = choices.encoding or "utf-8"
    text = _decoded(name, raw, encoding)
    head = text[:_HEAD_LETTERS]
    if "\0" in head:
        raise InputError(
            f"{name} is not text, and its ending is of no format that can be read. "
            f"If it was saved as 'Unicode text', write {name}#encoding=utf-16."
        )
    layouts = {delimiter: _records(name, head, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(layouts, key=lambda delimiter: _regularity(layouts[delimiter]))
    header_line, headers = _header(name, layouts[delimiter])
    line_count = max(text.count("\n"), text.count("\r"))
    limits.check_shape(name, line_count - header_line, len(headers))
    rows = text[sum(map(len, islice(io.StringIO(head, newline=""), header_line))) :].encode()
    if not rows:
        raise InputError(f"{name} has a header but no rows.")
    body, lines = _body(name, pa.py_buffer(rows), delimiter, headers, header_line)
    # An open quotation mark in the last column makes one cell of the rest of the file.
    if len(body) and re.search(r"[\r\n]", body.columns[-1][-1].as_py()) and rows.count(b'"') % 2:
        raise InputError(f"{name}, row {lines[-1]}: a quotation mark is never closed.")
    frame = body.to_pandas().set_axis(headers, axis=1)
    written = "utf-8" if encoding.lower().startswith("utf") else encoding
    return Table(name, "", frame, lines, delimiter, encoding=written).without_blank_rows()


def _decoded(name: str, raw: bytes, encoding: str) -> str:
    try:
        return raw.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line = len(raw[: error.start + 1].splitlines())
        raise InputError(
            f"{name}, row {line}: this is not {encoding} text. Save the file as 'CSV UTF-8', or "
            f"name its encoding: {name}#encoding=cp1252 for Western European text from Windows, "
            "cp1250 for Central European, or utf-16 for 'Unicode text'."
        ) from None


def _records(name: str, head: str, delimiter: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    filled = ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))
    try:
        return list(islice(filled, HEAD_ROWS))
    except csv.Error as error:
        raise InputError(
            f"{name} is not a table, or a quotation mark in its first rows is never closed."
        ) from error


def _regularity(records: list[_Line]) -> tuple[int, int]:
    """How many rows have the usual number of fields, and that number."""
    widths = Counter(len(row) for _, row in records if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header(name: str, records: list[_Line]) -> _Line:
    _, width = _regularity(records)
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
        # R's write.table numbers the rows and gives that column no header.
        if [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]:
            return line, ["", *headers]
    return line, headers


def _body(
    name: str, text: pa.Buffer, delimiter: str, headers: list[str], header_line: int
) -> tuple[pa.Table, Ints]:
    skipped: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if not ragged and row.text.replace(delimiter, "").strip():
            ragged.append(row)
        skipped.append(row.number)
        return "skip"

    names = [str(position) for position in range(len(headers))]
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
    records = np.delete(np.arange(1, len(body) + len(skipped) + 1), np.array(skipped, int) - 1)
    breaks = _line_breaks(body)
    if not ragged:
        return body, header_line + records + np.cumsum(breaks) - breaks
    number, fields = ragged[0].number, ragged[0].actual_columns
    place = f"{name}, row {header_line + number + breaks[records < number].sum()}"
    counts = f"the row has {fields} field(s) and the header has {len(headers)}"
    if fields < len(headers):
        raise InputError(
            f"{place}, column {headers[fields].strip()!r}: {counts}. "
            "If the file was cut short, fetch it again; else complete or delete the row."
        )
    raise InputError(f"{place}: {counts}. Put quotes around text that has {delimiter!r}.")


def _line_breaks(body: pa.Table) -> Ints:
    """For each row, the line breaks inside its quoted cells."""
    breaks = np.zeros(len(body), np.int64)
    for column in body.columns:
        characters = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
        if any(b"\n" in chunk or b"\r" in chunk for chunk in characters):
            breaks += np.asarray(pc.count_substring_regex(column, r"\r\n|\r|\n"))
    return breaks
