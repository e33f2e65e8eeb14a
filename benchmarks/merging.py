"""
`doe merge` from CSV to CSV, on every dyad-year of a run, beside a bare join by pyarrow.

    python -m benchmarks.merging RUN

The peer checks nothing and derives nothing: it joins the finished columns to the keys.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.csv

import doe_dask
from benchmarks.measuring import DOE, measured

KEYS = ["ccode_a", "ccode_b", "year"]


def write_dyads(run, path):
    """The run's keys in random order, and five columns of the user's."""
    rng = np.random.default_rng(0)
    keys = run.scores(directed=True)[KEYS].sample(frac=1, random_state=rng)
    flags = {name: rng.integers(2, size=len(keys)) for name in ("onset", "allies")}
    numbers = {name: rng.random(len(keys)).round(6) for name in ("trade", "ratio", "ideal")}
    table = pyarrow.Table.from_pandas(keys.assign(**flags, **numbers), preserve_index=False)
    pyarrow.csv.write_csv(table, path)
    return table.column_names


def compare(run):
    """The rows, and the CPU seconds of the whole command and of the peer."""
    with tempfile.TemporaryDirectory() as folder:
        table, out = Path(folder, "in.csv"), Path(folder, "out.csv")
        columns = write_dyads(run, table)
        command = ["merge", str(run.store), table, "--directed", "--out", out]
        ours = measured(*DOE, *command).cpu_seconds
        scores = pyarrow.csv.read_csv(out).drop_columns(columns[len(KEYS) :])
        start = time.process_time()
        pyarrow.csv.write_csv(pyarrow.csv.read_csv(table).join(scores, KEYS), out)
        return len(scores), ours, time.process_time() - start


if __name__ == "__main__":
    rows, ours, peer = compare(doe_dask.open_run(sys.argv[1]))
    print(f"{rows:,} rows: {ours:.1f} CPU s, {ours / peer:.1f} times pyarrow's {peer:.1f}")
