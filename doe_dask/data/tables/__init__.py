"""Any table in or out. `read_table` is the one way in, whatever the format and the place."""

import bz2
import gzip
import hashlib
import io
import lzma
import zipfile
from dataclasses import replace
from typing import Any

from doe_dask.data.tables import limits
from doe_dask.data.tables.delimited import read_delimited
from doe_dask.data.tables.formats import READERS, WITH_PARTS, choose
from doe_dask.data.tables.keys import dyad_columns
from doe_dask.data.tables.locations import Choices, display_name, ending, read_bytes, split_choices
from doe_dask.data.tables.table import Table
from doe_dask.errors import InputError

__all__ = ["Table", "dyad_columns", "parse_table", "read_table"]

_COMPRESSION: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh": bz2, b"\xfd7z": lzma}


def read_table(location: str) -> Table:
    """Read a path or fsspec URL, which may end in choices: book.xlsx#Data, t.csv#decimal=comma."""
    file, choices = split_choices(str(location))
    return parse_table(display_name(file) + choices, read_bytes(file))


def parse_table(name: str, raw: bytes) -> Table:
    """The name's ending gives the format. The hash is that of the table's file, out of any zip."""
    name, written = split_choices(name)
    choices, sha256 = Choices.parse(written), hashlib.sha256(raw).hexdigest()
    kind = ending(name, unpacked=True)
    try:
        if compression := _COMPRESSION.get(raw[:3]):
            raw = limits.read_all(name, compression.open(io.BytesIO(raw)))
        if kind == ".zip":
            return _member(name, raw, choices)
        if choices.part and kind not in WITH_PARTS:
            raise InputError(f"{name} is one table, so there is no {choices.part!r} to choose.")
        table = READERS.get(kind, read_delimited)(name, raw, choices)
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # each library fails in its own ways on a damaged file
        raise InputError(
            f"{name} cannot be read as a {kind or 'text'} file ({str(error)[:200]}). It may be cut "
            "short, of another format than its name says, or in an encoding that you must name, "
            f"as in {name}#encoding=cp1250."
        ) from error
    if not len(table):
        raise InputError(f"{name} has a header but no rows.")
    return replace(table, sha256=sha256, decimal=choices.decimal)


def _member(name: str, raw: bytes, choices: Choices) -> Table:
    archive, (wanted, inner) = zipfile.ZipFile(io.BytesIO(raw)), split_choices(choices.part)
    files = [path for path in archive.namelist() if path[-1] != "/" and "__MACOSX" not in path]
    tables = [path for path in files if ending(path) in (*READERS, ".csv", ".tsv", ".tab", ".zip")]
    path = choose(name, "file", files if wanted or not tables else tables, wanted)
    raw = limits.read_all(name, archive.open(path))
    return parse_table(display_name(path) + inner + choices.settings, raw)
