"""A year's scores as the bytes of Parquet files and Zarr chunks."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numcodecs
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.arrays import Ints
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.model import YearScores
from doe_dask.store.columns import KEY_COLUMNS, ScoreColumn, value_columns
from doe_dask.store.layout import SIMULATED_NOTICE, ZARR

# Zarr 2 with zlib is what every reader knows, R's included.
COMPRESSOR = numcodecs.Zlib(level=1)


def parquet_bytes(scores: YearScores, year: int, outcomes: Outcomes, simulated: bool) -> bytes:
    i, j = np.nonzero(~np.eye(len(scores.ccode), dtype=bool))
    values = {
        "ccode_a": scores.ccode[i],
        "ccode_b": scores.ccode[j],
        "year": np.full(len(i), year),
        "imputed": scores.imputed[i, j],
        "projected": np.full(len(i), scores.projected),
        "distance": scores.distance[i, j],
    }
    for k, name in enumerate(outcomes.classes):
        values[f"pr_{name}"] = scores.probabilities[i, j, k]
        values[f"sd_{name}"] = scores.spread[i, j, k]
    columns = [*KEY_COLUMNS, *value_columns(outcomes)]
    table = pa.table({column.name: values[column.name].astype(column.dtype) for column in columns})
    if simulated:
        table = table.append_column("simulated", pa.array(np.ones(len(i), bool)))
    buffer = io.BytesIO()
    pq.write_table(table, buffer, use_dictionary=[column.name for column in KEY_COLUMNS])
    return buffer.getvalue()


def _fill(column: ScoreColumn) -> Any:
    return None if column.dtype == "bool" else np.nan


def zarr_chunks(
    rows: pd.DataFrame, position: int, ccodes: Ints, outcomes: Outcomes
) -> dict[str, bytes]:
    """One whole chunk a variable for the year at `position`, so that no two tasks share one."""
    i, j = (np.searchsorted(ccodes, rows[side]) for side in ("ccode_a", "ccode_b"))
    chunks = {}
    for column in value_columns(outcomes):
        grid = np.full((len(ccodes), len(ccodes)), _fill(column), column.dtype)
        grid[i, j] = rows[column.name]
        chunks[f"{ZARR}/{column.name}/{position}.0.0"] = bytes(COMPRESSOR.encode(grid))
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
    years: Ints, ccodes: Ints, outcomes: Outcomes, simulated: bool
) -> dict[str, bytes]:
    axes = {"year": years, "ccode_a": ccodes, "ccode_b": ccodes}
    arrays = [
        ZarrArray(c.name, c.dtype, _fill(c), {"long_name": c.label})
        for c in value_columns(outcomes)
    ]
    title = "Directed Dispute Outcome Expectations scores"
    return zarr_group(ZARR, title, simulated, axes, arrays, (1, len(ccodes), len(ccodes)))
