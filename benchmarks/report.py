"""
The report's size, time and memory as the world grows: python benchmarks/report.py RUN STATES

RUN is a finished demo run, and is not changed. In a copy, each of its years is given made-up
scores for STATES states. Peak memory is the whole process's, so measure one size a call.
"""

import io
import resource
import shutil
import sys
import tempfile
import time

import numpy as np
import pandas as pd

from doe_dask.report import draw_report
from doe_dask.store import layout
from doe_dask.store.run import Run, describe_file, open_run


def put(run: Run, paths: list[str], table: pd.DataFrame) -> None:
    buffer = io.BytesIO()
    table.to_parquet(buffer)
    for path in paths:
        run.store.write(path, buffer.getvalue())
        run.files[path] = describe_file(buffer.getvalue())


def enlarge(run: Run, n_states: int) -> None:
    rng, codes = np.random.default_rng(0), np.arange(1, n_states + 1)
    states = pd.DataFrame({"ccode": codes, "abbreviation": "", "name": ""})
    put(run, [layout.table_path("states.parquet")], states)
    for name in ("observed.parquet", "scoring_imputations.parquet"):
        table = run.table(name)
        complete = table.dropna().drop_duplicates("year").drop(columns="ccode")
        added = complete.merge(states[["ccode"]].iloc[table["ccode"].max() :], how="cross")
        put(run, [layout.table_path(name)], pd.concat([table, added], ignore_index=True))
    a, b = np.nonzero(~np.eye(n_states, dtype=bool))
    columns = ["pr_win_a", "pr_stalemate", "pr_win_b"]
    scores = pd.DataFrame(rng.dirichlet(np.ones(3), len(a)), columns=columns)
    scores = scores.assign(ccode_a=codes[a], ccode_b=codes[b], imputed=False, projected=False)
    put(run, [layout.scores_path("undirected", year) for year in run.years], scores)


def main(source: str, n_states: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("work"))
        run = open_run(folder)
        enlarge(run, n_states)
        start = time.process_time()
        draw_report(run)
        print(
            f"{len(run.years) * n_states * (n_states - 1):,} dyad-years: "
            f"page {run.store.sizes()[layout.REPORT] / 1e6:.1f} MB, "
            f"{time.process_time() - start:.1f} CPU s, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB"
        )


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
