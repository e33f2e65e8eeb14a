"""The one way in which a table is read, whatever its format and wherever it is."""

import hashlib
from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools
from doe_dask.data.tables.delimited import read_delimited
from doe_dask.data.tables.formats import READERS
from doe_dask.data.tables.keys import dyad_columns
from doe_dask.data.tables.locations import display_name, read_bytes
from doe_dask.data.tables.table import StataLabels, Table
from doe_dask.errors import InputError

__all__ = ["Table", "dyad_columns", "parse_table", "read_table"]


def read_table(location: str) -> Table:
    """Read a path or fsspec URL. The hash and the table come from one reading of its bytes."""
    return parse_table(display_name(location), read_bytes(location))


def parse_table(name: str, raw: bytes) -> Table:
    """The name's ending gives the format; any ending that `READERS` lacks means CSV or TSV."""
    ending = PurePosixPath(name).suffix.lower()
    labels, delimiter = StataLabels(), ""
    if ending in READERS:
        try:
            frame, lines, labels = READERS[ending](name, raw)
        except (InputError, ImportError, MemoryError):
            raise
        except Exception as error:  # each library fails in its own ways on a damaged file
            raise InputError(
                f"{name} cannot be read as a {ending} file ({str(error)[:200]}). "
                "It may be cut short, or of another format than its name says."
            ) from error
    else:
        frame, lines, delimiter = read_delimited(name, raw)
    # In a typed file an empty row is an observation; in text and sheets it is layout.
    is_laid_out = delimiter or ending == ".xlsx"
    filled = np.flatnonzero(~_blank_rows(frame)) if is_laid_out else np.arange(len(frame))
    if not len(filled):
        raise InputError(f"{name} has a header but no rows.")
    rows = slice(len(filled)) if filled[-1] < len(filled) else filled  # a slice copies nothing
    frame = frame.iloc[rows].reset_index(drop=True)
    return Table(name, hashlib.sha256(raw).hexdigest(), frame, lines[rows], delimiter, labels)


def _blank_rows(frame: pd.DataFrame) -> Bools:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        if not blank.any():
            break
        rest = column[blank]
        blank[np.flatnonzero(blank)] = rest.isna() | (rest.astype("str").str.strip() == "")
    return blank
