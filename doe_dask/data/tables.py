"""The one way in which a table is read, whatever its format and wherever it is."""

import hashlib

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools
from doe_dask.data.delimited import read_delimited
from doe_dask.data.table import StataLabels, Table
from doe_dask.errors import InputError
from doe_dask.data.locations import display_name, read_bytes

__all__ = ["Table", "parse_table", "read_table"]


def read_table(location: str) -> Table:
    """Read a path or fsspec URL. The hash and the table come from one reading of its bytes."""
    return parse_table(display_name(location), read_bytes(location))


def parse_table(name: str, raw: bytes) -> Table:
    frame, lines, delimiter = read_delimited(name, raw)
    sha256 = hashlib.sha256(raw).hexdigest()
    table = Table(name, sha256, frame, lines, delimiter, StataLabels())
    blank = _blank_rows(frame)
    if blank.all():
        raise InputError(f"{name} has a header but no rows.")
    return table.where(~blank) if blank.any() else table


def _blank_rows(frame: pd.DataFrame) -> Bools:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        rest = column[blank]
        blank[blank] = rest.isna() | (rest.astype("str").str.strip() == "")
    return blank
