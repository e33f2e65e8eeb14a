"""
The everyday commands, beside those of another version of doe-dask.

    python -m benchmarks.commands RUN PEER_RUN PEER_PYTHON [--only WORDS] [--repeats N]

Each version reads a `latest` of its own making, in turns, and the medians are given. This version
also reads the peer's folder, where it must write the same numbers as the peer does.
"""

import argparse
import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import measured
from benchmarks.merging import KEYS, study_rows
from doe_dask import open_run

FORMULA = "y~x0+x1+x2+x3+"
COMPARE = f"--undirected --cinc {FORMULA}x4 --doe {FORMULA}pr_win_max_if_decided"
COMMANDS = {
    "show, one pair": "show RUN USA China",
    "export to .dta": "export RUN --out out/scores.dta",
    "export to .csv": "export RUN --out out/scores.csv",
    "export to .parquet": "export RUN --out out/scores.parquet",
    "merge --draws, 100 rows": "merge RUN 100.csv --undirected --draws --out out/scores.csv",
    "merge --draws, 40,000 rows": "merge RUN study.csv --undirected --draws --out out/scores.csv",
    "merge, 1.5 million rows": "merge RUN what-ifs.parquet --directed --out out/scores.parquet",
    "compare, 40,000 rows": f"compare RUN study.csv {COMPARE}",
    "score, 100 rows": "score RUN 100.csv --out out/scores.csv",
    "score, 1.5 million what-ifs": "score RUN what-ifs.parquet --out out/scores.parquet",
    "archive": "archive RUN --out out/scores.zip",
    "report": "report RUN",
    "check": "check latest",
}
WORK = {name: ["-m", "doe_dask", *command.split()] for name, command in COMMANDS.items()}
SCORES = "import sys, doe_dask; doe_dask.open_run(sys.argv[1]).scores(directed=True)"
WORK["Run.scores"] = ["-c", SCORES, "RUN"]
READERS = {".csv": pd.read_csv, ".dta": pd.read_stata, ".parquet": pd.read_parquet}


def write_inputs(run, what_ifs=1_500_000):
    rng, rows = np.random.default_rng(0), study_rows(run)
    rows.to_csv("study.csv", index=False)
    rows[:100].to_csv("100.csv", index=False)
    keys = run.scores(directed=True)[KEYS].sample(what_ifs, replace=True, random_state=rng)
    keys.assign(milper_a=rng.integers(1, 500, what_ifs)).to_parquet("what-ifs.parquet", index=False)


def cpu_seconds(python, command, run):
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return measured(python, *(run if word == "RUN" else word for word in command)).cpu_seconds


def written_scores():
    """The probabilities in the table that the last command wrote, if it wrote one."""
    tables = [READERS[p.suffix](p) for p in Path("out").glob("scores.*") if p.suffix in READERS]
    return tables[0].filter(regex="^pr_") if tables else None


def compare(command, run, peer_run, peer_python, repeats):
    turns = [
        (cpu_seconds(sys.executable, command, run), cpu_seconds(peer_python, command, peer_run))
        for _ in range(repeats)
    ]
    (ours, peer), theirs = np.median(turns, axis=0), written_scores()
    on_peers = cpu_seconds(sys.executable, command, peer_run)
    row = {"CPU s": ours, "peer": peer, "ratio": ours / peer, "on its folder": on_peers / peer}
    if theirs is not None:
        mine = written_scores()[theirs.columns]
        assert mine.isna().equals(theirs.isna())
        row["largest difference"] = f"{(mine - theirs).abs().max(axis=None):.0e}"
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("run", "peer_run", "peer_python"):
        parser.add_argument(name, type=lambda path: Path(path).absolute())
    parser.add_argument("--only", default="")
    parser.add_argument("--repeats", type=int, default=3)
    given, rows = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_inputs(open_run(given.run))
        # `report` writes to the folder, so each version gets a copy.
        runs = [
            shutil.copytree(run, name, ignore=shutil.ignore_patterns("work"))
            for run, name in ((given.run, "run"), (given.peer_run, "peer"))
        ]
        for name, command in WORK.items():
            if given.only in name:
                rows[name] = compare(command, *runs, given.peer_python, given.repeats)
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string(na_rep=""))
