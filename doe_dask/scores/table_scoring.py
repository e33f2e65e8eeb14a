"""The steps of `doe score`, each of which a worker can take by itself."""

import io
from dataclasses import dataclass, field
from functools import lru_cache
from typing import IO

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.data.tables import Table, destination, read_table
from doe_dask.data.tables.locations import ending
from doe_dask.data.tables.output import (
    check_columns,
    for_writing_in_parts,
    give_way,
    write_extended,
)
from doe_dask.features.world import World
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores.case_tables import CaseLayout, Reading, read_cases
from doe_dask.scores.what_if import StoredModels, case_frame, case_labels
from doe_dask.store.columns import with_if_decided
from doe_dask.store.manifest import code_fingerprint, require_code
from doe_dask.store.run import Run

_FLAGS = ("imputed", "projected", "simulated")


@dataclass(frozen=True)
class Request:
    """`token` is new for each call, so that no process uses the model of an earlier one."""

    run: Run = field(compare=False)
    trust: tuple[str, ...]
    token: str
    out: str | None
    directed: bool
    code: str = field(default_factory=code_fingerprint)

    @property
    def labels(self) -> dict[str, str]:
        return case_labels(self.run, directed=self.directed)


@lru_cache(maxsize=1)
def _models(request: Request) -> StoredModels:
    require_code(request.code)
    return StoredModels(request.run, request.trust)


def _new_names(table: Table, labels: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """A new column gives way to one of the user's, unless it is a probability."""
    renamed, notes = give_way(table, [name for name in labels if not name.startswith("pr_")])
    return {name: renamed.get(name, name) for name in labels}, notes


def _refuse_one_way_values(table: Table, world: World) -> None:
    for column in world.dyad_columns:
        if column.directed and (header := table.find(column.variable.name)):
            raise InputError(
                f"{table.name} gives {header}, which may differ when B initiates. Remove that "
                "column, or list both orders of each pair and leave out --undirected."
            )


def read_request(
    request: Request,
    source: str | pd.DataFrame,
    keys: Keys,
    codes: CodeSystem | None,
    *,
    in_parts: bool = False,
) -> tuple[Reading, Floats, Table]:
    """Everything that is wrong with the table is found here."""
    models, table = _models(request), read_table(source)
    names, notes = _new_names(table, request.labels) if request.out else ({}, [])
    if request.out:
        check_columns(table, names.values(), request.out)
    X, reading = read_cases(table, request.run, models, keys, codes)
    if not request.directed:
        _refuse_one_way_values(table, next(models.by_era(X[:1, 0]))[1].world)
    reading.notes.extend(notes)
    return reading, X, for_writing_in_parts(table, str(request.out)) if in_parts else table


class RunTransformer(BaseEstimator):
    """A run as a fitted transformer, from a matrix of cases to the columns of the request."""

    def __init__(self, request: Request, layout: CaseLayout) -> None:
        self.request = request
        self.layout = layout

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def transform(self, X: Floats) -> Floats:
        run, columns = self.request.run, list(self.request.labels)
        scores = np.empty((len(X), len(columns)))
        for rows, scorer in _models(self.request).by_era(X[:, 0]):
            cases = self.layout.cases(X[rows], scorer.world)
            frame = case_frame(run, scorer, cases, directed=self.request.directed)
            scores[rows] = with_if_decided(frame, run.manifest.outcomes)[columns]
        return scores


def as_frame(request: Request, scores: Floats) -> pd.DataFrame:
    frame = pd.DataFrame(scores, columns=list(request.labels))
    return frame.astype({name: bool for name in _FLAGS if name in frame})


def count_doubtful(scores: pd.DataFrame) -> tuple[int, int]:
    """The rows with an imputed input, and those far from any event."""
    return int(scores["imputed"].sum()), int((scores["distance"] > 1).sum())


def write_scored(
    request: Request, table: Table, scores: pd.DataFrame, file: IO[bytes], *, header: bool = True
) -> None:
    names, _ = _new_names(table, request.labels)
    labels = {names[name]: label for name, label in request.labels.items()}
    added = scores.rename(columns=names)
    write_extended(file, table, added, labels, str(request.out), header=header)


def require_written_in_parts(out: str | None) -> None:
    if out is None or ending(out) == ".dta":
        raise InputError("A cluster writes only CSV or Parquet, so --out must be such a file.")


def write_part(
    request: Request, folder: str, number: int, table: Table, scores: Floats
) -> tuple[str, tuple[int, int]]:
    """Where the part is, and `count_doubtful` of it."""
    path, frame = f"{folder}/{number}{ending(str(request.out))}", as_frame(request, scores)
    write_scored(request, table, frame, content := io.BytesIO(), header=number == 0)
    destination.write_part(path, content.getvalue())
    return path, count_doubtful(frame)
