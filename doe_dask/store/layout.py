"""Where everything lies in a run folder."""

import re

from doe_dask.store.table_names import TableName

FORMAT_VERSION = 2

MANIFEST = "run.json"
REPORT = "report.html"
ZARR = "scores.zarr"
MODEL_INDEX = "model/index.json"
KINDS = ("directed", "undirected")
WORK = "work"
SIMULATED_NOTICE = "SIMULATED DATA: these are not scores for real states."

# The names that results have, by folder. They matter only once a run's records are lost.
RESULT_NAMES = {
    **{f"scores/{kind}": re.compile(r"\d+\.parquet|0-THIS-RUN-IS-NOT-FINISHED") for kind in KINDS},
    **dict.fromkeys((ZARR, "draws.zarr"), re.compile(r"([^/]+/)?(\.z[a-z]+|[\d.]+)")),
    "model": re.compile(r"[0-9a-f]{32}\.npz|index\.json"),
    "tables": re.compile("|".join(map(re.escape, TableName))),
}


def scores_path(kind: str, year: int) -> str:
    return f"scores/{kind}/{year}.parquet"


def table_path(name: str) -> str:
    return f"tables/{name}"


def model_path(name: str) -> str:
    return f"model/{name}.npz"


def index_path(part: str) -> str:
    return f"checksums/{part}.json"
