"""Writing Stata files (format 118, read by Stata 14 and later) with their labels and formats."""

import io
import re
import struct
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd
from pandas.errors import InvalidColumnName, PossiblePrecisionLoss, ValueLabelTypeMismatch
from pandas.io.stata import StataWriterUTF8

from doe_dask.data.tables.table import StataLabels
from doe_dask.errors import InputError

_LABEL_LENGTH = 80
_OTHER_FORMATS = "write .csv or .parquet"
_MAP = struct.Struct("<14Q")  # where each section of the file starts
_FIRST_AFTER_DATA = 10


class _Writer(StataWriterUTF8):
    """pandas has no option for display formats, which dates need, or for .a to .z."""

    formats: dict[str, str]
    letters: dict[str, pd.Series]  # by row

    def _prepare_data(self) -> np.recarray:
        records = super()._prepare_data()
        for name, letters in self.letters.items():
            # A column with gaps is a float, and each letter is a fixed step above ".".
            dot = 2.0**127 if records[name].dtype == np.float32 else 2.0**1023
            records[name][letters.index] = dot * (1 + letters.to_numpy() / 4096)
        return records

    def _set_formats_and_types(self, dtypes: pd.Series) -> None:
        super()._set_formats_and_types(dtypes)
        self.fmtlist: list[str] = [
            self.formats.get(name, default)
            for name, default in zip(dtypes.index, self.fmtlist, strict=True)
        ]

    def __init__(self, file: IO[bytes], frame: pd.DataFrame, labels: StataLabels) -> None:
        self.formats, self.letters = labels.formats, labels.letters
        values: Any = {name: codes for name, codes in labels.values.items() if codes}
        super().__init__(
            file,
            frame,
            write_index=False,
            byteorder="little",
            data_label=labels.dataset[:_LABEL_LENGTH],
            variable_labels={name: text[:_LABEL_LENGTH] for name, text in labels.variables.items()},
            value_labels=values,
        )


def check_names(names: Iterable[str]) -> None:
    """pandas would rename these columns, and the user's scripts would no longer find them."""
    reserved = _Writer(io.BytesIO(), pd.DataFrame({"a": [0]}), StataLabels()).RESERVED_WORDS
    for name in names:
        if not re.fullmatch(r"[^\W\d]\w{0,31}", name) or name in reserved:
            raise InputError(
                f"Stata does not allow the column name {name!r} (up to 32 letters, digits and _, "
                f"no digit first, no reserved word). Rename the column, or {_OTHER_FORMATS}."
            )


def write_stata(file: IO[bytes], frame: pd.DataFrame, labels: StataLabels) -> None:
    texts = [name for name, dtype in frame.dtypes.items() if pd.api.types.is_string_dtype(dtype)]
    frame = frame.assign(**{name: frame[name].astype("str").fillna("") for name in texts})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ValueLabelTypeMismatch)
        warnings.simplefilter("error", PossiblePrecisionLoss)
        warnings.simplefilter("error", InvalidColumnName)
        try:
            _Writer(file, frame, labels).write_file()
        except (ValueError, NotImplementedError, PossiblePrecisionLoss, InvalidColumnName) as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(
                f"Stata cannot hold this table ({reason}); {_OTHER_FORMATS}."
            ) from None


def stream_stata(file: IO[bytes], frames: Iterator[pd.DataFrame], labels: StataLabels) -> None:
    """
    For frames of int8, int32 and floats without gaps. pandas needs all rows at once, so it writes
    a file of none; the rows go between its data tags, and the count and the offsets are mended.
    """
    first, template = next(frames), io.BytesIO()
    write_stata(template, first.iloc[:0], labels)
    empty = template.getvalue()
    map_at = empty.index(b"</header><map>") + len(b"</header><map>")
    offsets = np.array(_MAP.unpack_from(empty, map_at))
    data_at = offsets[_FIRST_AFTER_DATA] - len(b"</data>")
    record = np.dtype([(name, dtype.newbyteorder("<")) for name, dtype in first.dtypes.items()])
    file.write(empty[:data_at])
    rows = 0
    for frame in chain([first], frames):
        file.write(frame.to_records(index=False).astype(record).tobytes())
        rows += len(frame)
    file.write(empty[data_at:])
    offsets[_FIRST_AFTER_DATA:] += rows * record.itemsize
    file.seek(empty.index(b"<N>") + len(b"<N>"))
    file.write(struct.pack("<Q", rows))
    file.seek(map_at)
    file.write(_MAP.pack(*offsets))
