"""Run folders with random scores, and R as an oracle."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from doe_dask import open_run
from doe_dask.common.digest import sha256
from doe_dask.data.study import DISPUTE_OUTCOMES, Source
from doe_dask.store import layout
from doe_dask.store.columns import KEY_COLUMNS, value_columns
from doe_dask.store.draws import YEARS_A_CHUNK, draw_chunks, draws_metadata
from doe_dask.store.files import Store
from doe_dask.store.manifest import Manifest
from doe_dask.store.run import describe_file

STATES = np.array([2, 20, 200, 220, 255, 365, 710, 740])
YEARS = range(1990, 2000)
NEWCOMER, JOINS = 740, 1995
SOURCES = [
    Source("data.capabilities", "capabilities.csv", "c" * 64),
    Source(
        "data.disputes", "disputes.csv", "d" * 64, "Disputes 1.0", "The citation of the disputes."
    ),
]


def _from_b_side(grid, outcomes):
    return grid.transpose(1, 0, 2)[..., list(outcomes.mirror)]


def _year_file(values, ccodes, year, outcomes, columns, **flags):
    i, j = np.nonzero(~np.eye(len(ccodes), dtype=bool))
    cells = {"ccode_a": ccodes[i], "ccode_b": ccodes[j], "year": year}
    cells |= {"imputed": False, "distance": 1, "se_win_a_if_decided": 0.125, **flags}
    for k, name in enumerate(outcomes.classes):
        shares = values[i, j, k]
        cells |= {f"pr_{name}": shares, f"sd_{name}": shares / 10, f"se_{name}": shares / 5}
    types = {column.name: column.dtype for column in [*KEY_COLUMNS, *columns]}
    types |= {"simulated": "bool"} if flags["simulated"] else {}
    return pd.DataFrame({name: np.full(len(i), cells[name], types[name]) for name in types})


def make_run(
    folder,
    outcomes=DISPUTE_OUTCOMES,
    projected_from=9999,
    simulated=False,
    states=STATES,
    years=YEARS,
    draws=0,
    hold_out="dyad",
    noise=0.2,
    failures="",
):
    """A draw is the scores, each times a log-normal error whose log has the spread `noise`."""
    rng, files, grids = np.random.default_rng(1), {}, []
    columns = value_columns(outcomes, with_errors=draws > 0)
    for year in years:
        ccodes = states[states != NEWCOMER] if year < JOINS and states is STATES else states
        directed = rng.dirichlet(np.full(len(outcomes.classes), 3), (len(ccodes), len(ccodes)))
        undirected = (directed + _from_b_side(directed, outcomes)) / 2
        flags = {"projected": year >= projected_from, "simulated": simulated}
        for kind, values in (("directed", directed), ("undirected", undirected)):
            frame = _year_file(values, ccodes, year, outcomes, columns, **flags)
            files[layout.scores_path(kind, year)] = frame.to_parquet()
        grids.append((ccodes, directed))
    for draw in range(1, draws + 1):
        noisy = [(ccodes, grid * rng.lognormal(0, noise, grid.shape)) for ccodes, grid in grids]
        drawn = [(ccodes, grid / grid.sum(axis=2, keepdims=True)) for ccodes, grid in noisy]
        for block, start in enumerate(range(0, len(years), YEARS_A_CHUNK)):
            in_block = drawn[start : start + YEARS_A_CHUNK]
            files |= draw_chunks(draw, block, in_block, states, outcomes)
    if draws:
        files |= draws_metadata(draws, np.array(years), states, outcomes, simulated)
    names = {"abbreviation": [f"S{c}" for c in states], "name": [f"State {c}" for c in states]}
    files["tables/states.parquet"] = pd.DataFrame({"ccode": states, **names}).to_parquet()
    files["tables/outcomes.csv"] = b"outcome,count\nany,1234\n"
    files["tables/failures.csv"] = f"candidate,error,fits\n{failures}".encode()
    index = json.dumps({path: describe_file(content) for path, content in files.items()}).encode()
    manifest = Manifest(
        status="complete",
        simulated=simulated,
        job={"seed": 1, "scoring": {"draws": draws, "hold_out": hold_out}},
        inputs=SOURCES,
        outcomes=outcomes,
        columns=columns,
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
