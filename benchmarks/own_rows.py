"""
`doe score` and `doe merge` on a folder of Parquet files, on one worker and on two.

    python -m benchmarks.own_rows RUN [ROWS] [--ways 1 2 here file] [--peer DOE]

The rows are the run's dyad-years, drawn with replacement, each with an army of a made-up size.
The ways 1 and 2 are so many workers, which write a folder of parts; `file` is two workers whose
parts are joined into one file; `here` is no cluster. A peer, such as an older `doe`, gets the same
rows as one file. Each result is compared with the first, in the columns that both have.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.measuring import DOE, measured
from doe_dask import open_run

FILE_ROWS = 250_000
WAYS = {"1": 1, "2": 2, "file": 2, "here": None}  # and their workers
COMMANDS = {"score": [], "merge": ["--directed"]}


def make_rows(run, rows, folder):
    rng = np.random.default_rng(0)
    keys = run.scores(directed=True)[["ccode_a", "ccode_b", "year"]]
    folder.mkdir()
    for number, start in enumerate(range(0, rows, FILE_ROWS)):
        size = min(FILE_ROWS, rows - start)
        part = keys.take(rng.integers(len(keys), size=size))
        part = part.assign(milper_a=rng.integers(1, 500, size))
        part.to_parquet(folder / f"part.{number}.parquet", index=False)


def fingerprint(out):
    """For each column, sums over each thousand rows, with weights that tell their order."""
    files = sorted(out.glob("*.parquet")) if out.is_dir() else [out]
    rows, sums = 0, []
    for batch in (batch for file in files for batch in pq.ParquetFile(file).iter_batches()):
        block, place = np.divmod(np.arange(rows, rows := rows + len(batch)), 1000)
        frame = batch.to_pandas().astype(float).fillna(-1)
        sums.append(frame.mul(1 + place / 1000, axis=0).groupby(block).sum())
    return rows, pd.concat(sums).groupby(level=0).sum()


def compare(run, rows, ways=("1", "2"), peer=None, commands=tuple(COMMANDS)):
    """What each way used, and how far its fingerprint is from the first's, relative to that."""
    found = {}
    with tempfile.TemporaryDirectory() as name:
        make_rows(run, rows, source := Path(name, "rows"))
        if peer:
            files = sorted(source.iterdir(), key=lambda file: int(file.suffixes[0][1:]))
            pd.concat(map(pd.read_parquet, files)).to_parquet(f"{source}.parquet", index=False)
        for command in commands:
            first = None
            for way in [*ways, *["peer"] * bool(peer)]:
                out = Path(name, "out", "scored.parquet")
                doe, table = ((peer,), f"{source}.parquet") if way == "peer" else (DOE, source)
                options = ["--cluster", "local", "--workers", WAYS[way]] if WAYS.get(way) else []
                options += [*COMMANDS[command], "--out", f"{out}{'/' * way.isdigit()}"]
                used = measured(*doe, command, run.store, table, *options)
                written, sums = fingerprint(out)
                first = sums if first is None else first
                assert written == rows and (way == "peer" or list(sums) == list(first))
                gap = ((sums - first).abs() / first.abs().clip(lower=1)).max(axis=None)
                found[command, way] = used._asdict() | {"difference": f"{gap:.0e}"}
                shutil.rmtree(out.parent)
    table = pd.DataFrame.from_dict(found, orient="index")
    wall = table["wall_seconds"]
    return table.assign(speed=wall.groupby(level=0).transform("first") / wall)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("run", type=open_run)
    parser.add_argument("rows", type=int, nargs="?", default=30_000_000)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=["1", "2"])
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--peer")
    print(compare(**vars(parser.parse_args())).round(2).to_string())
