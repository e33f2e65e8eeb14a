"""
A table out of lines of text, and the rule for the header that sheets share.

Every line is read as data, or is blank, or is a title above the header, or stops the command.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from doe_dask.common.arrays import Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.data.tables import limits
from doe_dask.data.tables.locations import Choices
from doe_dask.data.tables.table import NoRowsError, Table

HEAD_ROWS = 100
_HEAD_LETTERS = 2**20
_BLOCK_BYTES = 2**24
_DELIMITERS = ",;\t|"
_NUMBER = re.compile(r"[+-]?(\d{1,3}([.,]\d{3})+|\d*)([.,]\d+)?([eE][+-]?\d+)?")
_YEARS = [spelled for year in range(1800, 2101) for spelled in (year, str(year))]

Record = tuple[int, list[Any]]  # the line on which it ends, and its cells


def header_position(name: str, records: Sequence[Record], chosen: int) -> int:
    """
    The row that the user has `chosen`, or else the fullest until numbers begin, so that no row
    with numbers is ever a title. That last row may be a header of years, and counts half.
    """
    if chosen:
        if chosen not in (lines := [line for line, _ in records]):
            raise InputError(f"{name}: row {chosen} is not one of its first rows that hold text.")
        return lines.index(chosen)
    fullness: list[float] = []
    for _, row in records:
        filled = [text for cell in row if cell is not None and (text := str(cell).strip())]
        numbers = [bool(_NUMBER.fullmatch(text)) for text in filled]
        is_label = numbers == [False, True] and max(fullness, default=0) < 2  # as in "Version, 4.1"
        if len(filled) > 1 and any(numbers) and not is_label:
            fullness.append(len(filled) / 2)
            break
        # Where states are columns, the row that names the years' column follows others as full.
        fullness.append(len(filled) * (1.25 if filled[1:] and filled[0].lower() == "year" else 1))
    top = int(np.argmax(fullness))
    names = [{str(cell).strip().lower() for cell in row if cell} for _, row in records[: top + 1]]
    if any(len(title & names[top] - {""}) > 1 for title in names[:top]):
        raise _second_header(name, records[top][0])
    if sum(count > 2 for count in fullness[:top]) > 1 and str(records[top][1][0]).lower() != "year":
        line = records[top][0]
        raise InputError(
            f"{name}, row {line}: this looks like the header, but the rows above it look like a "
            f"table too. Keep one table, or name the header's row, as in {name}#header={line}."
        )
    return top


def _first_header(headers: Sequence[Any], rows: pd.DataFrame) -> int | None:
    """The first of the rows that repeats most words of the header, or has years as it does."""
    texts = ["" if header is None else str(header).strip() for header in headers]
    words = {at: text for at, text in enumerate(texts) if not _NUMBER.fullmatch(text)}
    names = {case(w) for w in words.values() for case in (str, str.lower, str.upper, str.title)}
    years = [at for at, text in enumerate(texts[: rows.shape[1]]) if text in _YEARS]
    # Two columns tell which rows to look at, which keeps this quick.
    marks = [(at, names) for at in list(words)[:2] if at < rows.shape[1]]
    suspect = np.zeros(len(rows), bool)
    for at, marking in [*marks, *((at, _YEARS) for at in years[:1])]:
        suspect |= np.asarray(rows.iloc[:, at].isin(marking))
    if not suspect.any():
        return None
    rows = rows[suspect]
    values = rows.iloc[:, years].astype(object).apply(pd.to_numeric, errors="coerce")
    starts = values.astype(float) - np.arange(len(years))
    has_years = (starts.count(axis=1) > 2) & (starts.nunique(axis=1) == 1)
    keys = (
        rows.iloc[:, [at for at, _ in marks]].astype(object).apply(pd.to_numeric, errors="coerce")
    )
    has_words = (rows.isin(names).sum(axis=1) > len(words) / 2) & keys.isna().all(axis=1)
    return min(rows.index[has_years | has_words], default=None)


def _other_names(rows: pd.DataFrame) -> int | None:
    """The first row that is all distinct words, though two of its columns began with numbers."""
    first = rows.head(1).astype(str).to_numpy().ravel()
    numeric = [at for at, cell in enumerate(first) if str(cell).strip().isdecimal()]
    if len(numeric) < 2:
        return None
    for at in [numeric[0], *range(rows.shape[1])]:  # the first leaves few rows, or none
        rows = rows[rows.iloc[:, at].astype(str).str.match("[ \t]*[A-Za-z]", na=False)]
        if rows.empty:
            return None
    return min(rows.index[rows.nunique(axis=1) == rows.shape[1]], default=None)


def _second_header(name: str, line: int) -> InputError:
    return InputError(
        f"{name}, row {line}: this is a second header. Put all the rows under one header, or give "
        "each table a file or a sheet of its own."
    )


def one_table(table: Table) -> Table:
    """Without its blank rows. A header among the rows is an error."""
    for row in (_first_header(list(table.frame.columns), table.frame), _other_names(table.frame)):
        if row is not None:
            raise _second_header(table.name, table.lines[row])
    return table.without_blank_rows()


def _layout(head: str) -> tuple[str, list[Record]]:
    """The delimiter, and the first records."""
    layouts = ((delimiter, _records(head, delimiter)) for delimiter in _DELIMITERS)
    return max(layouts, key=lambda layout: _regularity(layout[1]))


def cut_between_rows(file: IO[bytes], rows: int, size: int) -> Iterator[tuple[int, int]]:
    """
    The bytes and the lines in each block of a file. First comes its head, which shows the layout,
    and then about so many `rows` at a time, in at most about `size` bytes. Nothing if it is no
    plain text. A line break inside quotes is never a cut.
    """
    block = file.read(_HEAD_LETTERS)
    delimiter, records = _layout(block.decode("latin-1"))
    if b"\0" in block or len(records) < HEAD_ROWS:
        return
    # As for Arrow, a quotation mark opens a cell only at its start.
    quoted = rf'(?<![^{delimiter}\r\n])"(?:[^"]++|"")*+"|(?<=[^{delimiter}\r\n])"'
    whole_rows = re.compile(rf'(?:(?:[^"\r\n]++|{quoted})*+(?:\r?\n|\r(?!\Z)))*+'.encode())
    size = min(size, rows * len(block) // _line_count(block, len(block)))
    end = sum(map(len, block.splitlines(keepends=True)[: records[-1][0]]))
    while block:
        cut = 0 if block.find(b'"', 0, end) >= 0 else block.rfind(b"\n", 0, end) + 1
        cut = cut or len(whole_rows.match(block, 0, end)[0])  # type: ignore[index]
        if not cut and (len(block) < end or end > _BLOCK_BYTES):  # the last row, or an endless one
            cut = len(block)
        if cut:
            yield cut, _line_count(block, cut)
        block, end = block[cut:], size if cut else 2 * end
        block += file.read(max(end - len(block), 0))


def _line_count(text: bytes, end: int) -> int:
    returns = b"\r" in text and text.count(b"\r", 0, end) - text.count(b"\r\n", 0, end)
    return text.count(b"\n", 0, end) + returns


def read_delimited(name: str, raw: bytes, choices: Choices) -> Table:
    encoding, skipped = choices.encoding or "utf-8", choices.skipped
    text = _decoded(name, raw, encoding, skipped)
    head = text[:_HEAD_LETTERS]
    if "\0" in head:
        raise InputError(
            f"{name} is not text, and its ending is of no format that can be read. Name its "
            f"format, as in {name}#format=dta, or for 'Unicode text' write {name}#encoding=utf-16."
        )
    delimiter, records = _layout(head)
    _, width = _regularity(records)
    # A comma in a sentence has a space after it, but so has every separator in some files.
    usual = next((row for _, row in records if len(row) == width), [])
    separator = f"[{delimiter}]" + ("" if all(c[:1] == " " for c in usual[1:]) else "(?! )")
    try:
        header_line, headers = _header(name, records, width, choices.header)
        line_count = text.count("\n") or text.count("\r")
        limits.check_shape(name, line_count - header_line, len(headers))
        start = sum(map(len, islice(io.StringIO(head, newline=""), header_line)))
        if start == len(text):
            raise NoRowsError(f"{name} has a header but no rows.")
        below = text[start:].encode()
        body, lines, breaks = _body(name, below, delimiter, headers, header_line, skipped)
    except (InputError, pa.ArrowInvalid):
        _check_quotes(name, text, delimiter, separator, width, skipped)  # which may be the cause
        raise
    frame = body.to_pandas().set_axis(headers, axis=1)
    spanning = (column.str.contains(separator) for _, column in frame[breaks > 0].items())
    may_swallow = breaks[-1:].any() or any(cells.any() for cells in spanning)
    _check_quotes(name, text if may_swallow else text[:start], delimiter, separator, width, skipped)
    written = "utf-8" if encoding.lower().startswith("utf") else encoding
    return one_table(Table(name, "", frame, lines, delimiter, encoding=written))


def _decoded(name: str, raw: bytes, encoding: str, skipped: int) -> str:
    try:
        return raw.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        line = skipped + len(raw[: error.start + 1].splitlines())
        raise InputError(
            f"{name}, row {line}: this is not {encoding} text. Save the file as 'CSV UTF-8', or "
            f"name its encoding: {name}#encoding=cp1252 for Western European text from Windows, "
            "cp1250 for Central European, or utf-16 for 'Unicode text'. If it is no text at all, "
            f"name its format, as in {name}#format=dta."
        ) from None


def _records(head: str, delimiter: str) -> list[Record]:
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter)
    filled = ((reader.line_num, row) for row in reader if any(cell.strip() for cell in row))
    records: list[Record] = []
    with suppress(csv.Error):  # an endless cell, which `_check_quotes` names
        records.extend(islice(filled, HEAD_ROWS))
    return records


def _regularity(records: list[Record]) -> tuple[int, int]:
    """How many rows have the usual number of fields, and that number."""
    widths = Counter(len(row) for _, row in records if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _check_quotes(
    name: str, text: str, delimiter: str, separator: str, width: int, skipped: int
) -> None:
    """A cell may have several lines, but only if it is properly closed and swallows no row."""
    lines = io.StringIO(text, newline="").readlines()
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    while (first := reader.line_num) < len(lines):
        try:
            next(reader)
            span = lines[first : reader.line_num]
            rows = (len(re.findall(separator, line)) >= max(width - 1, 1) for line in span)
            is_open = len(span) > 1 and sum(rows) > 1
        except csv.Error as error:
            is_open = reader.line_num > first + 1 or "end of data" in str(error)
        if is_open:
            raise InputError(
                f"{name}, row {skipped + first + 1}: a quotation mark is never closed in its row, "
                "and would swallow the rows below. Close it, delete it, or put the cell on one "
                "line."
            ) from None


def _header(name: str, records: list[Record], width: int, chosen: int) -> Record:
    if not records:
        raise NoRowsError(f"{name} is empty.")
    if not width:
        raise InputError(f"{name} has no columns separated by commas, semicolons or tabs.")
    # The commas of a sentence do not make cells of it.
    whole = [
        (line, row[:1] if len(row) != width and all(c[:1] == " " for c in row[1:]) else row)
        for line, row in records
    ]
    line, headers = records[position := header_position(name, whole, chosen)]
    rows = [row for _, row in records[position + 1 :]]
    if rows and all(len(row) == len(headers) + 1 for row in rows):
        if not any(row[-1].strip() for row in rows):
            return line, [*headers, ""]
        # R's write.table numbers the rows and gives that column no header.
        if [row[0] for row in rows] == [str(number + 1) for number in range(len(rows))]:
            return line, ["", *headers]
    return line, headers


def _body(
    name: str, text: bytes, delimiter: str, headers: list[str], header_line: int, skipped: int
) -> tuple[pa.Table, Ints, Ints]:
    """The cells, and for each row its line and the line breaks within it."""
    uneven: list[int] = []
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        if not ragged and row.text.replace(delimiter, "").strip():
            ragged.append(row)
        uneven.append(row.number)
        return "skip"

    names = [str(position) for position in range(len(headers))]
    body = pyarrow.csv.read_csv(
        pa.py_buffer(text),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
    )
    records = np.delete(np.arange(1, len(body) + len(uneven) + 1), np.array(uneven, int) - 1)
    breaks = _line_breaks(body)
    if not ragged:
        return body, header_line + skipped + records + np.cumsum(breaks) - breaks, breaks
    number, fields = ragged[0].number, ragged[0].actual_columns
    line = header_line + skipped + number + breaks[records < number].sum()
    cells = ragged[0].text.replace('"', "").split(delimiter)
    if _first_header(headers, pd.DataFrame([cells])) is not None:
        raise _second_header(name, line)
    counts = f"the row has {counted(fields, 'field')} and the header has {len(headers)}"
    if fields < len(headers):
        raise InputError(
            f"{name}, row {line}, column {headers[fields].strip()!r}: {counts}. "
            "If the file was cut short, fetch it again; else complete or delete the row."
        )
    raise InputError(
        f"{name}, row {line}: {counts}. Put quotes around text that has {delimiter!r}, or if the "
        f"header is not row {header_line}, name its row, as in {name}#header={line}."
    )


def _line_breaks(body: pa.Table) -> Ints:
    """For each row, the line breaks inside its quoted cells."""
    breaks = np.zeros(len(body), np.int64)
    for column in body.columns:
        characters = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
        if any(b"\n" in chunk or b"\r" in chunk for chunk in characters):
            breaks += np.asarray(pc.count_substring_regex(column, r"\r\n|\r|\n"))
    return breaks
