"""Tables that are not text: Stata, Parquet, Excel and R files."""

import bz2
import gzip
import io
import lzma
import warnings
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.io.stata import StataMissingValue, StataReader

from doe_dask.arrays import Ints
from doe_dask.data.tables import limits
from doe_dask.data.tables.delimited import HEAD_ROWS, header_position
from doe_dask.data.tables.table import StataLabels
from doe_dask.errors import InputError

Contents = tuple[pd.DataFrame, Ints, StataLabels]

_R_COMPRESSION: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
}


def _positions(frame: pd.DataFrame) -> Ints:
    return np.arange(1, len(frame) + 1)


class _StataReader(StataReader):
    """pandas would make .a to .z plain missing values, or else each cell a Python object."""

    letters: dict[str, pd.Series] = {}  # noqa: RUF012 - replaced, never changed

    def _do_convert_missing(self, data: pd.DataFrame, convert_missing: bool) -> pd.DataFrame:
        self.letters = {}
        for (name, column), kind in zip(data.items(), self._typlist, strict=True):
            if kind in self.MISSING_VALUES and self._format_version > 111:
                lettered = column[column > self.MISSING_VALUES[kind]]
                if len(lettered):
                    letters = lettered.map(StataMissingValue.MISSING_VALUES).str[-1].map(ord)
                    self.letters[name] = (letters - ord("a") + 1).set_axis(lettered.index + 1)
        return super()._do_convert_missing(data, convert_missing)


def _stata(name: str, raw: bytes) -> Contents:
    options = {"convert_categoricals": False, "convert_dates": False}
    with _StataReader(io.BytesIO(raw), **options) as reader:
        variables = reader.variable_labels()
        # pandas has no public way to the row count, the formats, or which column has which labels.
        rows, formats, label_names = reader._nobs, reader._fmtlist, reader._lbllist
        limits.check_shape(name, rows, len(variables))
        frame = reader.read()
        label_sets = reader.value_labels()
        dataset = reader.data_label
    if len(frame) != rows:
        raise EOFError(f"it ends after {len(frame):,} of {rows:,} rows")
    values = {
        column: {int(code): label for code, label in label_sets[label_name].items()}
        for column, label_name in zip(variables, label_names, strict=True)
        if label_name in label_sets
    }
    by_column = dict(zip(variables, formats, strict=True))
    labels = StataLabels(dataset, variables, values, by_column, reader.letters)
    return frame, _positions(frame), labels


def _parquet(name: str, raw: bytes) -> Contents:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(raw))
    limits.check_shape(name, file.metadata.num_rows, file.metadata.num_columns)
    frame = file.read().to_pandas()
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.rename(columns=str), _positions(frame), StataLabels()


def _workbook(name: str, raw: bytes) -> Contents:
    import openpyxl

    with zipfile.ZipFile(io.BytesIO(raw)) as archive:
        size = sum(member.file_size for member in archive.infolist())
    limits.check_bytes(name, size, limits.MAX_SHEET_BYTES)
    book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True)
    sheet = next(sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
    sheet.reset_dimensions()  # some programs record a wrong extent, which would drop rows
    rows, width = {}, 0
    for line, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        width = max(width, len(row))
        limits.check_shape(name, line, width)
        if any(cell is not None for cell in row):
            rows[line] = row
    if not rows:
        raise InputError(f"{name}: the first sheet is empty. Move the table's sheet to the front.")
    lines, filled = list(rows), [(*row, *[None] * (width - len(row))) for row in rows.values()]
    top = header_position(filled[:HEAD_ROWS])
    grid = pd.DataFrame(filled[top:], dtype=object).dropna(axis=1, how="all")
    headers = ["" if pd.isna(cell) else str(cell) for cell in grid.iloc[0]]
    frame = grid.iloc[1:].reset_index(drop=True).infer_objects().set_axis(headers, axis=1)
    return frame, np.array(lines[top + 1 :], np.int64), StataLabels()


def _r_object(name: str, raw: bytes) -> Contents:
    import rdata

    if decompressed := _R_COMPRESSION.get(raw[:2]):
        with decompressed(io.BytesIO(raw)) as stream:
            raw = limits.read_all(name, stream)
    dates: dict[str | bytes, Any] = {
        "Date": lambda days, _: pd.to_datetime(_floats(days), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(_floats(seconds), unit="s"),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes such as tbl_df, which are data frames too
        value = rdata.conversion.convert(
            rdata.parser.parse_data(raw),
            constructor_dict={**rdata.conversion.DEFAULT_CLASS_MAP, **dates},
            default_encoding="utf_8",
        )
    objects = value.values() if isinstance(value, dict) else [value]
    frames = [item for item in objects if isinstance(item, pd.DataFrame)]
    if len(frames) != 1:
        raise InputError(f"{name} holds {len(frames)} data frames. Save one alone with saveRDS().")
    frame = frames[0].reset_index(drop=True).rename(columns=str)
    limits.check_shape(name, *frame.shape)
    return frame, _positions(frame), StataLabels()


def _floats(vector: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(vector, dtype=float), np.nan)


READERS: dict[str, Callable[[str, bytes], Contents]] = {
    ".dta": _stata,
    ".parquet": _parquet,
    ".pq": _parquet,
    ".xlsx": _workbook,
    ".rds": _r_object,
    ".rda": _r_object,
    ".rdata": _r_object,
}
