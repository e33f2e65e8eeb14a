"""One CSV or Parquet file from parts that several processes write."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.data.tables.destination import whole_file
from doe_dask.data.tables.locations import ending, reaching, read_bytes


@contextmanager
def parts_folder(out: str) -> Iterator[str]:
    """A new folder beside `out`, which goes at the end of the block."""
    folder = f"{out}.parts-{uuid.uuid4().hex[:8]}"
    try:
        yield folder
    finally:
        with reaching(folder, "remove") as (filesystem, path), suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)


def _opened(part: str) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(read_bytes(part)))


def join_parts(parts: Sequence[str], out: str) -> None:
    """One part at a time. Of CSV parts, only the first may have a header."""
    with whole_file(out) as file:
        if ending(out) == ".csv":
            file.writelines(map(read_bytes, parts))
            return
        # A column that is empty in one part has no type there.
        schemas = [_opened(part).schema_arrow for part in parts]
        with pq.ParquetWriter(file, pa.unify_schemas(schemas, promote_options="permissive")) as to:
            for part in parts:
                to.write_table(_opened(part).read().cast(to.schema))
