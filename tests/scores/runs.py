"""Run folders with random scores, and R as an oracle."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from doe_dask import open_run
from doe_dask.data.study import DISPUTE_OUTCOMES
from doe_dask.digest import sha256
from doe_dask.ensemble.model import YearScores
from doe_dask.store import layout
from doe_dask.store.files import Store
from doe_dask.store.manifest import Manifest
from doe_dask.store.run import describe_file
from doe_dask.store.score_files import parquet_bytes

STATES = np.array([2, 20, 200, 220, 255, 365, 710, 740])
YEARS = range(1990, 2000)
NEWCOMER, JOINS = 740, 1995


def make_run(
    folder,
    outcomes=DISPUTE_OUTCOMES,
    projected_from=9999,
    simulated=False,
    states=STATES,
    years=YEARS,
):
    rng, files = np.random.default_rng(1), {}
    for year in years:
        ccodes = states[states != NEWCOMER] if year < JOINS and states is STATES else states
        pairs = (len(ccodes), len(ccodes))
        directed = rng.dirichlet(np.full(len(outcomes.classes), 3), pairs)
        undirected = (directed + directed.transpose(1, 0, 2)[..., list(outcomes.mirror)]) / 2
        for kind, values in (("directed", directed), ("undirected", undirected)):
            flags = np.zeros(pairs, bool), year >= projected_from
            scores = YearScores(ccodes, values, values / 10, np.ones(pairs), *flags)
            files[layout.scores_path(kind, year)] = parquet_bytes(scores, year, outcomes, simulated)
    names = {"abbreviation": [f"S{c}" for c in states], "name": [f"State {c}" for c in states]}
    files["tables/states.parquet"] = pd.DataFrame({"ccode": states, **names}).to_parquet()
    index = json.dumps({path: describe_file(content) for path, content in files.items()}).encode()
    manifest = Manifest(
        status="complete",
        simulated=simulated,
        job={"seed": 1},
        inputs=[],
        outcomes=outcomes,
        left_out={},
        code="",
        versions={"doe-dask": "0"},
        parts={"scores": sha256(index)},
    )
    files[layout.index_path("scores")] = index
    files[layout.MANIFEST] = manifest.model_dump_json().encode()
    for path, content in files.items():
        Store.at(folder).write(path, content)
    return open_run(folder)


def rscript(code, *packages, cwd):
    """What the code prints."""
    if not shutil.which("Rscript"):
        pytest.skip("needs Rscript")
    check = "".join(
        f'if (!requireNamespace("{p}", quietly=TRUE)) quit(status=77)\n' for p in packages
    )
    (cwd / "oracle.R").write_text(check + code)
    done = subprocess.run(["Rscript", "oracle.R"], cwd=cwd, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip(f"needs the R packages {', '.join(packages)}")
    assert done.returncode == 0, done.stderr
    return done.stdout
