"""Where everything lies in a run folder, and what each score column means."""

from dataclasses import dataclass

from doe_dask.data.study import Outcomes

FORMAT_VERSION = 1

MANIFEST = "run.json"
REPORT = "report.html"
ZARR = "scores.zarr"
MODEL_INDEX = "model/index.json"
KINDS = ("directed", "undirected")
# Not Parquet, and first in order: while it is there, no reader takes the folder for a data set.
UNFINISHED = tuple(f"scores/{kind}/0-THIS-RUN-IS-NOT-FINISHED" for kind in KINDS)
SIMULATED_NOTICE = "SIMULATED DATA: these are not scores for real states."

_MEANINGS = {"win_a": "A wins", "stalemate": "stalemate", "win_b": "B wins"}


def scores_path(kind: str, year: int) -> str:
    return f"scores/{kind}/{year}.parquet"


def table_path(name: str) -> str:
    return f"tables/{name}"


def model_path(name: str) -> str:
    return f"model/{name}.npz"


def index_path(part: str) -> str:
    return f"checksums/{part}.json"


@dataclass(frozen=True)
class ScoreColumn:
    name: str
    dtype: str
    label: str  # at most 80 characters, which is Stata's limit


KEY_COLUMNS = (
    ScoreColumn("ccode_a", "int32", "COW code of state A (the initiator, in directed scores)"),
    ScoreColumn("ccode_b", "int32", "COW code of state B (the target, in directed scores)"),
    ScoreColumn("year", "int32", "Year"),
)


def shown_classes(outcomes: Outcomes) -> list[str]:
    """The classes in the order of the columns: DOE 2.0 puts A's win first."""
    return list(_MEANINGS if set(outcomes.classes) == set(_MEANINGS) else outcomes.classes)


def value_columns(outcomes: Outcomes) -> list[ScoreColumn]:
    meanings = {name: _MEANINGS.get(name, name) for name in shown_classes(outcomes)}
    return [
        *(ScoreColumn(f"pr_{k}", "float64", f"Probability: {v}") for k, v in meanings.items()),
        ScoreColumn("imputed", "bool", "An input of this dyad-year was missing and is imputed"),
        ScoreColumn("projected", "bool", "The year is past the data; capabilities are forecast"),
        *(
            ScoreColumn(f"sd_{k}", "float32", f"Standard deviation of pr_{k} across imputations")
            for k in meanings
        ),
        ScoreColumn("distance", "float32", "Distance to the nearest training event; over 1 is far"),
    ]
