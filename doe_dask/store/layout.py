"""Where everything lies in a run folder."""

FORMAT_VERSION = 2

MANIFEST = "run.json"
REPORT = "report.html"
ZARR = "scores.zarr"
MODEL_INDEX = "model/index.json"
KINDS = ("directed", "undirected")
# Not Parquet, and first in order: while it is there, no reader takes the folder for a data set.
UNFINISHED = tuple(f"scores/{kind}/0-THIS-RUN-IS-NOT-FINISHED" for kind in KINDS)
SIMULATED_NOTICE = "SIMULATED DATA: these are not scores for real states."


def scores_path(kind: str, year: int) -> str:
    return f"scores/{kind}/{year}.parquet"


def table_path(name: str) -> str:
    return f"tables/{name}"


def model_path(name: str) -> str:
    return f"model/{name}.npz"


def index_path(part: str) -> str:
    return f"checksums/{part}.json"
