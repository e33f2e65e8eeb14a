"""
`doe score` on a large table, on worker processes and in one process.

    python -m benchmarks.own_rows RUN [ROWS]

The rows are the run's dyad-years, drawn with replacement, each with an army of a made-up size.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.measuring import DOE, measured
from doe_dask import open_run


def compare(run, rows):
    """What each way used, and the largest difference between their files."""
    rng, keys = np.random.default_rng(0), ["ccode_a", "ccode_b", "year"]
    table = run.scores(directed=True)[keys].sample(rows, replace=True, random_state=rng)
    with tempfile.TemporaryDirectory() as folder:
        table.assign(milper_a=rng.integers(1, 500, rows)).to_parquet(
            f"{folder}/in.parquet", index=False
        )
        ways = {"cluster": ["--cluster", "local", "--workers", 2], "one process": []}
        command = *DOE, "score", run.store, f"{folder}/in.parquet", "--out"
        usage = {way: measured(*command, f"{folder}/{way}.parquet", *ways[way]) for way in ways}
        first, second = (pq.read_table(f"{folder}/{way}.parquet") for way in ways)
    assert first.schema.equals(second.schema) and len(first) == rows
    gaps = [np.abs(np.subtract(first[name], second[name])).max() for name in first.column_names]
    return pd.DataFrame({way: used._asdict() for way, used in usage.items()}).T, max(gaps)


if __name__ == "__main__":
    table, gap = compare(open_run(sys.argv[1]), int([*sys.argv, 10_000_000][2]))
    print(table.round(1).to_string(), f"largest difference {gap:.1e}", sep="\n")
