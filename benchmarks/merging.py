"""
`doe merge` from CSV to CSV, on every dyad-year of a run, beside a bare join by pyarrow.

    python -m benchmarks.merging RUN

The peer checks nothing and derives nothing: it joins the finished columns to the keys.

    python -m benchmarks.merging RUN --r RSCRIPT

Two lags and the draws for 40,000 rows, by the R package that RSCRIPT has installed, beside Python.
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


def study_rows(run):
    rng = np.random.default_rng(0)
    rows = run.scores(directed=False).query("ccode_a < ccode_b").sample(40_000, random_state=rng)
    rows = rows[KEYS].assign(**{f"x{k}": rng.normal(size=len(rows)) for k in range(5)})
    return rows.assign(y=rng.binomial(1, 0.05, len(rows)))


# The model is only two means, so that the time is that of getting the scores and each draw to it.
IN_R = """
run <- commandArgs(TRUE)[1]
data <- doedask::add_doe(read.csv(commandArgs(TRUE)[2]), run, directed = FALSE, lags = c(0, 5))
fit <- function(d) colMeans(d[c("pr_win_a_if_decided", "pr_win_a_if_decided_lag5")], na.rm = TRUE)
doedask::doe_pool(data, run, fit, coef = identity, vcov = function(m) diag(2))
"""
IN_PYTHON = """
import sys, doe_dask, pandas as pd
run = doe_dask.open_run(sys.argv[1])
data = doe_dask.add_scores(run, pd.read_csv(sys.argv[2]), directed=False, lags=[0, 5])
fit = lambda d: (d[["pr_win_a_if_decided", "pr_win_a_if_decided_lag5"]].mean(), [1, 1])
doe_dask.pool(run, data, fit)
"""


def against_r(run, rscript):
    """The CPU seconds of R with the commands that it calls, of Python, and of `doe merge`."""
    with tempfile.TemporaryDirectory() as folder:
        inputs, script = (str(run.store), f"{folder}/study.csv"), Path(folder, "pool.R")
        study_rows(run).to_csv(inputs[1], index=False)
        options = ["--undirected", "--lag", 0, "--lag", 5, "--out", f"{folder}/merged.csv"]
        options += ["--draws-file", f"{folder}/draws.parquet"]
        script.write_text(IN_R)
        return [
            measured(rscript, script, *inputs).cpu_seconds,
            measured(sys.executable, "-c", IN_PYTHON, *inputs).cpu_seconds,
            measured(*DOE, "merge", *inputs, *options).cpu_seconds,
        ]


if __name__ == "__main__":
    opened = doe_dask.open_run(sys.argv[1])
    if sys.argv[2:3] == ["--r"]:
        in_r, *peers = against_r(opened, sys.argv[3])
        for name, peer in zip(("add_scores and pool", "merge --draws-file"), peers, strict=True):
            print(f"R: {in_r:.1f} CPU s, {in_r / peer:.2f} times the {peer:.1f} of {name}")
    else:
        rows, ours, peer = compare(opened)
        print(f"{rows:,} rows: {ours:.1f} CPU s, {ours / peer:.1f} times pyarrow's {peer:.1f}")
