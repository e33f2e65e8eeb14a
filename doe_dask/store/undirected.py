"""Undirected scores as an archive keeps them: only what does not follow from the directed ones."""

import io
from collections.abc import Callable

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Ints
from doe_dask.data.study import Outcomes
from doe_dask.store import layout
from doe_dask.store.score_files import parquet_frame

SPREADS = ("sd_", "se_")


def reversed_rows(scores: pd.DataFrame) -> Ints:
    """The position of (B, A) for each row (A, B) of a year, whose rows are stored in order."""
    return np.lexsort((scores["ccode_a"], scores["ccode_b"]))


def remainder_path(year: int) -> str:
    return f"spreads/undirected/{year}.parquet"


def remainder(directed: pd.DataFrame, undirected: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    """The spreads of one order of each pair, or everything if that would not give each bit back."""
    spreads = [name for name in undirected.columns if name.startswith(SPREADS)]
    one_order = undirected["ccode_a"] < undirected["ccode_b"]
    kept = undirected.loc[one_order, ["ccode_a", "ccode_b", *spreads]].reset_index(drop=True)
    return kept if _completed(directed, kept, outcomes).equals(undirected) else undirected


def rebuild(read: Callable[[str], bytes], year: int, outcomes: Outcomes) -> bytes:
    """A year's undirected scores, as Parquet."""
    directed, kept = (
        parquet_frame(read(path))
        for path in (layout.scores_path("directed", year), remainder_path(year))
    )
    whole = kept if len(kept) == len(directed) else _completed(directed, kept, outcomes)
    buffer = io.BytesIO()
    whole.to_parquet(buffer, compression=None, use_dictionary=False)
    return buffer.getvalue()


def _completed(directed: pd.DataFrame, kept: pd.DataFrame, outcomes: Outcomes) -> pd.DataFrame:
    a, b = directed["ccode_a"].to_numpy(), directed["ccode_b"].to_numpy()
    reverse = reversed_rows(directed)
    mirror = {
        prefix + name: prefix + outcomes.classes[other]
        for name, other in zip(outcomes.classes, outcomes.mirror, strict=True)
        for prefix in ("pr_", *SPREADS)
    }
    columns = {}
    for name in directed.columns:
        values = directed[name].to_numpy()
        swapped = mirror.get(name, name)
        if name.startswith("pr_"):
            values = (values + directed[swapped].to_numpy()[reverse]) / 2
        elif name in ("imputed", "distance"):
            values = np.maximum(values, values[reverse])
        elif name.startswith(SPREADS):
            values = np.empty_like(values)
            values[a < b], values[reverse[a < b]] = kept[name], kept[swapped]
        columns[name] = values
    return pd.DataFrame(columns)
