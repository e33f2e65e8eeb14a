"""A year's scores as the bytes of Parquet files and Zarr chunks."""

import io
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from isal import isal_zlib  # quicker than Python's own

from doe_dask.common.arrays import Ints
from doe_dask.store.columns import KEY_COLUMNS, ScoreColumn
from doe_dask.store.layout import SIMULATED_NOTICE, ZARR

# Zarr 2 with zlib is what every reader knows, R's included.
COMPRESSOR: Any = {"id": "zlib", "level": 1}
_OPENING = 8  # bytes


def compressed(chunk: np.ndarray) -> bytes:
    """
    A zlib stream, by ISA-L at its quick level 1.

    With no history, that level starts by hashing an address in memory, so its output varies now
    and then. So Python's zlib begins the stream, and ISA-L goes on with that as its history.
    """
    data, opening = chunk.data.cast("B"), zlib.compressobj(1)
    rest = isal_zlib.compressobj(1, wbits=-zlib.MAX_WBITS, zdict=data[:_OPENING])
    pieces = opening.compress(data[:_OPENING]), opening.flush(zlib.Z_SYNC_FLUSH)
    checksum = isal_zlib.adler32(data).to_bytes(4, "big")
    return b"".join([*pieces, rest.compress(data[_OPENING:]), rest.flush(), checksum])


def decompressed(content: bytes, first_bytes: int = 0) -> bytes:
    return isal_zlib.decompressobj().decompress(content, first_bytes)


def parquet_bytes(
    values: Mapping[str, np.ndarray], columns: Sequence[ScoreColumn], simulated: bool
) -> bytes:
    table = pa.table({c.name: values[c.name].astype(c.dtype) for c in (*KEY_COLUMNS, *columns)})
    if simulated:
        table = table.append_column("simulated", pa.array(np.ones(len(table), bool)))
    buffer = io.BytesIO()
    keys = [column.name for column in KEY_COLUMNS]
    few_values = [*keys, *(name for name in table.column_names if name.startswith("se_"))]
    pq.write_table(table, buffer, use_dictionary=few_values, write_statistics=keys)
    return buffer.getvalue()


def parquet_frame(
    content: bytes, columns: list[str] | None = None, filters: Any = None
) -> pd.DataFrame:
    """From a copy, since an Arrow thread that frees Python's memory at exit aborts the process."""
    copy = pa.BufferOutputStream()
    copy.write(content)
    source = pa.BufferReader(copy.getvalue())
    if filters:
        return pd.read_parquet(source, columns=columns, filters=filters)
    return pq.ParquetFile(source, pre_buffer=False).read(columns, use_threads=False).to_pandas()


def _fill(column: ScoreColumn) -> Any:
    return None if column.dtype == "bool" else np.nan


def zarr_chunks(
    rows: pd.DataFrame, position: int, ccodes: Ints, columns: Sequence[ScoreColumn]
) -> dict[str, bytes]:
    """One whole chunk a variable for the year at `position`, so that no two tasks share one."""
    i, j = (np.searchsorted(ccodes, rows[side]) for side in ("ccode_a", "ccode_b"))
    chunks, cells = {}, i * len(ccodes) + j
    for column in columns:
        grid = np.full(len(ccodes) ** 2, _fill(column), column.dtype)
        grid[cells] = rows[column.name].to_numpy()
        chunks[f"{ZARR}/{column.name}/{position}.0.0"] = compressed(grid)
    return chunks


class ZarrArray(NamedTuple):
    name: str
    dtype: str
    fill: Any
    attributes: dict[str, Any]


def zarr_group(
    folder: str,
    title: str,
    simulated: bool,
    axes: Mapping[str, Ints],
    arrays: Sequence[ZarrArray],
    chunk: tuple[int, ...],
) -> dict[str, bytes]:
    """Everything but the chunks. Until these files are written, the store cannot be opened."""
    import zarr

    files: dict[str, Any] = {}
    attributes = {"title": SIMULATED_NOTICE if simulated else title}
    group = zarr.create_group(files, zarr_format=2, attributes=attributes)
    for name, values in axes.items():
        group.create_array(
            name,
            data=values.astype("<i4"),
            chunks=values.shape,
            compressors=COMPRESSOR,
            fill_value=None,
            attributes={"_ARRAY_DIMENSIONS": [name]},
        )
    for array in arrays:
        group.create_array(
            array.name,
            shape=[len(values) for values in axes.values()],
            chunks=chunk,
            dtype=array.dtype,
            compressors=COMPRESSOR,
            fill_value=array.fill,
            attributes={"_ARRAY_DIMENSIONS": list(axes), **array.attributes},
        )
    zarr.consolidate_metadata(files, zarr_format=2)
    return {f"{folder}/{path}": buffer.to_bytes() for path, buffer in files.items()}


def zarr_metadata(
    years: Ints, ccodes: Ints, columns: Sequence[ScoreColumn], simulated: bool
) -> dict[str, bytes]:
    axes = {"year": years, "ccode_a": ccodes, "ccode_b": ccodes}
    arrays = [ZarrArray(c.name, c.dtype, _fill(c), {"long_name": c.label}) for c in columns]
    title = "Directed Dispute Outcome Expectations scores"
    return zarr_group(ZARR, title, simulated, axes, arrays, (1, len(ccodes), len(ccodes)))
