"""Limits on input size, well above real use: all dyad-years since 1816 are 2.2 million rows."""

from typing import IO

from doe_dask.common.messages import InputError

MAX_BYTES = 4 * 2**30
MAX_SHEET_BYTES = 2**30  # of a workbook's XML, which is slow to parse
MAX_ROWS = 20_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000
_CHUNK_BYTES = 2**24
REMEDY = "Keep only the rows and columns that are needed."


def check_bytes(name: str, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_BYTES
    if size > limit:
        raise InputError(f"{name} holds more than {limit:,} bytes, which is the limit. {REMEDY}")


def read_all(name: str, stream: IO[bytes], expected: int = 0) -> bytes:
    """Read to the end, but stop at the limit: a stream's size may be unknown or misstated."""
    check_bytes(name, expected)
    chunks, total = [], 0
    while chunk := stream.read(max(expected, _CHUNK_BYTES)):
        chunks.append(chunk)
        total += len(chunk)
        check_bytes(name, total)
    return b"".join(chunks)


def check_shape(name: str, rows: int, columns: int) -> None:
    for count, limit, what in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name} has {count:,} {what}, and the limit is {limit:,}. {REMEDY}")
