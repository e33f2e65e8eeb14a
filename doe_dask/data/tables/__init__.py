"""Any table in or out. `read_table` is the one way in, whatever the format and the place."""

import bz2
import gzip
import hashlib
import io
import lzma
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from doe_dask.common.messages import InputError
from doe_dask.data.tables import limits
from doe_dask.data.tables.delimited import HEAD_ROWS, header_position, one_table, read_delimited
from doe_dask.data.tables.locations import (
    Choices,
    display_name,
    ending,
    loose,
    read_bytes,
    split_choices,
)
from doe_dask.data.tables.table import NoRowsError, StataLabels, Table, dyad_columns

_STORED_AS = {"int8": "Int8", "int16": "Int16", "int32": "Int32", "float": "f4", "double": "f8"}


def _alike(parts: Collection[str], wanted: str) -> list[str]:
    alike = [part for part in parts if not wanted or loose(display_name(part)) == loose(wanted)]
    return [wanted] if wanted in parts else alike


def choose(name: str, kind: str, parts: Collection[str], wanted: str) -> str:
    """The part of the file that is `wanted`, or the only one that it has."""
    if len(found := _alike(parts, wanted)) == 1:
        return found[0]
    problem = f"has no single {kind} {wanted!r}" if wanted else f"holds {len(parts)} {kind}s"
    raise InputError(f"{name} {problem}. {_offer(name, parts) if any(parts) else ''}")


def _offer(name: str, parts: Collection[str]) -> str:
    return f"Choose by writing one of: {', '.join(f'{name}#{part}' for part in list(parts)[:30])}"


def _numbered(name: str, frame: pd.DataFrame) -> Table:
    limits.check_shape(name, *frame.shape)
    frame = frame.reset_index(drop=True).rename(columns=str)
    return Table(name, "", frame, np.arange(1, len(frame) + 1))


def _stata_or_spss(name: str, raw: bytes, choices: Choices) -> Table:
    import pyreadstat

    is_stata = choices.kind(name) == ".dta"
    read: Any = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    # Stata's numbers stay as they are, to be written back under the same display formats.
    options = {"user_missing": is_stata, "disable_datetime_conversion": is_stata}
    _, about = read(io.BytesIO(raw), metadataonly=True, encoding=choices.encoding or None)
    limits.check_shape(name, about.number_rows or 0, about.number_columns)
    frame, about = read(io.BytesIO(raw), encoding=choices.encoding or None, **options)
    letters = {}
    for header, tags in about.missing_user_values.items():
        lettered = frame[header].isin(tags)
        letters[header] = frame[header][lettered].rename(lambda row: row + 1)
        frame[header] = frame[header].mask(lettered).astype(float)
    stored = about.readstat_variable_types if is_stata else {}
    frame = frame.astype({h: _STORED_AS[kind] for h, kind in stored.items() if kind in _STORED_AS})
    values = about.variable_value_labels
    for header, codes in () if is_stata else values.items():  # SPSS labels text and fractions too
        values[header] = {int(c): text for c, text in codes.items() if str(c).endswith(".0")}
    labels = StataLabels(
        about.file_label or "",
        {header: label or "" for header, label in about.column_names_to_labels.items()},
        values,
        about.original_variable_types if is_stata else {},
        letters,
    )
    return replace(_numbered(name, frame), labels=labels)


def _parquet(name: str, raw: bytes, _: Choices) -> Table:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
    limits.check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
    return from_arrow(name, file.read())


def from_arrow(name: str, rows: pa.Table, first: int = 0) -> Table:
    """The rows of a Parquet file from its `first`. An index that has a name becomes a column."""
    # Whole numbers with gaps would else become floats, which long identifiers do not survive.
    frame = rows.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get, use_threads=False)
    for index in (rows.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict):  # a range, of which only the ends are stored
            numbers = index["start"] + index["step"] * (first + np.arange(len(frame)))
            frame.index = pd.Index(numbers, name=index["name"])
    is_named = any(set(frame.index.names) - {"__null_dask_index__"})
    table = _numbered(name, frame.reset_index(drop=not is_named))
    return replace(table, lines=table.lines + first)


def _workbook(name: str, raw: bytes, choices: Choices) -> Table:
    import python_calamine as calamine

    corners = ["?"]
    if raw.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(raw))
        size = sum(member.file_size for member in archive.infolist())
        limits.check_bytes(name, size, limits.MAX_SHEET_BYTES)
        starts = (archive.open(path).read(2000) for path in archive.namelist())
        corners += [c.decode() for s in starts for c in re.findall(rb'sion ref="\w+:(\w+)', s)]
    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw))
    visible = calamine.SheetVisibleEnum.Visible
    titles = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
    titles = [choose(name, "sheet", book.sheet_names, choices.part)] if choices.part else titles
    sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
    try:
        sheet = next((sheet for sheet in sheets if min(sheet.height, sheet.width) > 1), None)
    except calamine.CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        raise InputError(
            f"{name} has a sheet that reaches to cell {max(corners, key=len)}, past the limit of "
            "100 million cells. Ctrl+End goes there. Delete any stray row and column."
        ) from None
    if sheet is None or sheet.start is None:
        raise InputError(f"{name} has no table with a header and rows in {', '.join(titles)}.")
    limits.check_shape(name, sheet.height, sheet.width)

    def readable(cell: Any) -> Any:
        if isinstance(cell, calamine.CellError):  # of Excel's errors, only #N/A means a gap
            return None if cell.value == "#N/A" else cell.value
        if isinstance(cell, date):  # a moment at midnight comes as a day, in a column of moments
            return datetime.fromisoformat(cell.isoformat())
        return int(cell) if isinstance(cell, float) and cell % 1 == 0 and abs(cell) < 1e15 else cell

    rows = enumerate(sheet.to_python(preserve_errors=True, empty_as_none=True), sheet.start[0] + 1)
    records = [(n, list(map(readable, row))) for n, row in rows if row.count(None) < len(row)]
    top = header_position(name, records[:HEAD_ROWS], choices.header)
    lines, kept = zip(*records[top:], strict=True)
    grid = pd.DataFrame(list(kept), dtype=object).dropna(axis=1, how="all")
    headers = ["" if cell is None else str(cell) for cell in grid.iloc[0]]
    frame = grid.iloc[1:].reset_index(drop=True).infer_objects().set_axis(headers, axis=1)
    note = f"The sheet {sheet.name!r} of {name} was read. {_offer(name, titles)}"
    notes = (note,) if titles[1:] else ()
    return one_table(Table(name, "", frame, np.array(lines[1:]), notes=notes))


def _r_object(name: str, raw: bytes, choices: Choices) -> Table:
    import rdata

    def moments(unit: Any) -> Callable[[Any, Any], Any]:
        return lambda x, _: pd.to_datetime(np.ma.asarray(x, float).filled(np.nan), unit=unit)

    classes: Any = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "Date": moments("D"),
        "POSIXct": moments("s"),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes such as tbl_df, which are data frames too
        value = rdata.conversion.convert(
            rdata.parser.parse_data(raw), classes, default_encoding=choices.encoding or "utf_8"
        )
    objects = value if isinstance(value, dict) else {"": value}
    frames = {str(key): item for key, item in objects.items() if isinstance(item, pd.DataFrame)}
    return _numbered(name, frames[choose(name, "data frame", frames, choices.part)])


READERS: dict[str, Callable[[str, bytes, Choices], Table]] = {
    **dict.fromkeys((".dta", ".sav"), _stata_or_spss),
    **dict.fromkeys((".parquet", ".pq"), _parquet),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _workbook),
    **dict.fromkeys((".rds", ".rda", ".rdata"), _r_object),
}
_TEXT = (".csv", ".tsv", ".tab")
WITH_PARTS = [kind for kind, reader in READERS.items() if reader in (_workbook, _r_object)]


__all__ = ["Table", "dyad_columns", "parse_table", "read_table"]

COMPRESSION: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}


def from_frame(frame: pd.DataFrame) -> Table:
    levels = [name for name in frame.index.names if name and name not in frame]
    return _numbered("the data frame", frame.reset_index(levels) if levels else frame)


def read_table(location: str | os.PathLike[str] | pd.DataFrame) -> Table:
    """
    Read a path or fsspec URL, which may end in choices: book.xlsx#Data, t.csv#decimal=comma.
    Or take a data frame, whose named index levels count as columns.
    """
    if isinstance(location, pd.DataFrame):
        if not len(location):
            raise InputError("The data frame has no rows.")
        return from_frame(location)
    file, choices = split_choices(str(location))
    return parse_table(display_name(file), read_bytes(file), choices)


def parse_table(name: str, raw: bytes, written: str = "", skipped: int = 0) -> Table:
    """The name gives the format. The hash is that of the table's file, out of any zip."""
    name, written = (name, written) if written else split_choices(name)
    choices = replace(Choices.parse(written), skipped=skipped)
    kind, sha256 = choices.kind(name), hashlib.sha256(raw).hexdigest()
    if choices.format and choices.format not in (*READERS, *_TEXT, ".zip", ".txt"):
        raise InputError(f"{name}{written}: the format must be an ending, as in #format=dta.")
    with naming_damage(name, kind):
        if compression := COMPRESSION.get(raw[:3]):
            raw = limits.read_all(name, compression.open(io.BytesIO(raw)))
        if kind == ".zip":
            return _member(name, raw, choices)
        if choices.part and kind not in WITH_PARTS:
            raise InputError(f"{name} is one table, so there is no {choices.part!r} to choose.")
        if choices.header and READERS.get(kind, _workbook) is not _workbook:
            raise InputError(f"{name} names its own columns, so there is no header to choose.")
        table = READERS.get(kind, read_delimited)(name, raw, choices)
    if not len(table):
        raise NoRowsError(f"{name} has a header but no rows.")
    return replace(table, sha256=sha256, decimal=choices.decimal)


@contextmanager
def naming_damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # each library fails in its own ways on a damaged file
        encoding = f" Or else name its encoding, as in {name}#encoding=cp1250."
        raise InputError(
            f"{name} cannot be read as a {kind or 'text'} file ({str(error)[:200]}). It may be cut "
            "short, or of another format than its name says."
            + encoding
            * (READERS.get(kind) not in (_parquet, _workbook))
        ) from error


def _member(name: str, raw: bytes, choices: Choices) -> Table:
    archive, (wanted, inner) = zipfile.ZipFile(io.BytesIO(raw)), split_choices(choices.part)
    files = [path for path in archive.namelist() if path[-1] != "/" and "__MACOSX" not in path]
    tables = [path for path in files if ending(path) in (*READERS, *_TEXT, ".zip")]
    if wanted and not _alike(files, wanted):  # publishers put zips into zips
        for path in (path for path in tables if ending(path) == ".zip"):
            if _alike(zipfile.ZipFile(archive.open(path)).namelist(), wanted):
                wanted, inner = path, f"#{choices.part}"
                break
    path = choose(name, "file", files if wanted or not tables else tables, wanted)
    raw = limits.read_all(name, archive.open(path))
    return parse_table(display_name(path) + inner + choices.settings, raw)
