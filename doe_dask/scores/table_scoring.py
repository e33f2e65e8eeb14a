"""The columns that `doe score` adds to a table, or to any partition of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Ints
from doe_dask.common.messages import InputError
from doe_dask.data.tables import Table
from doe_dask.data.tables.extending import Added
from doe_dask.data.tables.output import give_way
from doe_dask.features.world import World
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.scores.case_tables import Reading, read_cases, telling_keys
from doe_dask.scores.what_if import StoredModels, case_frame, case_labels
from doe_dask.store.columns import with_if_decided
from doe_dask.store.run import Run

_FLAGS = ("imputed", "projected", "simulated")


@dataclass(frozen=True)
class ScoredRows(Reading):
    scores: pd.DataFrame | None  # a row for each of the table's, unless they were left in the file
    imputed: int  # the rows with an imputed input
    far: int  # and those far from any training event

    @classmethod
    def total(cls, sample: Reading, parts: Sequence[Self], scores: pd.DataFrame | None) -> Self:
        return cls(
            sample.layout,
            sum(part.rows for part in parts),
            {header: sum(part.given[header] for part in parts) for header in sample.given},
            sorted({note for part in parts for note in part.notes}),
            sample.settled,
            scores,
            sum(part.imputed for part in parts),
            sum(part.far for part in parts),
        )


@dataclass(frozen=True)
class Scoring:
    """`token` is new for each call, so that no process uses the model of an earlier one."""

    has_model: ClassVar[bool] = True
    token: str
    run: Run = field(compare=False)
    keys: Keys = field(compare=False)
    codes: CodeSystem | None
    trust: tuple[str, ...]
    directed: bool
    beside: bool  # whether the scores will stand beside the table's own columns

    @property
    def labels(self) -> dict[str, str]:
        return case_labels(self.run, directed=self.directed)

    @property
    def types(self) -> dict[str, type]:
        return {name: bool if name in _FLAGS else float for name in self.labels}

    def names(self, table: Table) -> tuple[dict[str, str], list[str]]:
        """A new column gives way to one of the user's, unless it is a probability."""
        yielding = [name for name in self.labels if self.beside and not name.startswith("pr_")]
        renamed, notes = give_way(table, yielding)
        return {name: renamed.get(name, name) for name in self.labels}, notes

    def telling(self, table: Table) -> Ints:
        return telling_keys(table, self.keys, self.codes)

    def check(self, table: Table) -> "CaseRows":
        return CaseRows(self, table)


@lru_cache(maxsize=1)
def _models(scoring: Scoring) -> StoredModels:
    return StoredModels(scoring.run, scoring.trust)


class CaseRows:
    """Everything that is wrong with the rows is found in making this."""

    def __init__(self, scoring: Scoring, table: Table) -> None:
        models, (self.names, notes) = _models(scoring), scoring.names(table)
        self._X, reading = read_cases(table, scoring.run, models, scoring.keys, scoring.codes)
        if not scoring.directed:
            _refuse_one_way_values(table, next(models.by_era(self._X[:1, 0]))[1].world)
        self._scoring, self._own = scoring, table.own
        self.reading = replace(reading, notes=reading.notes + notes)
        self.labels = {self.names[name]: label for name, label in scoring.labels.items()}
        self.deciding: list[int] = []

    def added(self) -> Added:
        scoring, X, eras = self._scoring, self._X, []
        for rows, scorer in _models(scoring).by_era(X[:, 0]):
            cases = self.reading.layout.cases(X[rows], scorer.world)
            frame = case_frame(scoring.run, scorer, cases, directed=scoring.directed)
            eras.append(with_if_decided(frame, scoring.run.manifest.outcomes).set_axis(rows))
        scores = pd.concat(eras).sort_index()[list(self.names)].astype(scoring.types)
        imputed, far = scores["imputed"][self._own], (scores["distance"] > 1)[self._own]
        tally = ScoredRows(
            **vars(self.reading), scores=None, imputed=int(imputed.sum()), far=int(far.sum())
        )
        return Added(scores.rename(columns=self.names), np.ones(len(X), bool), tally)


def _refuse_one_way_values(table: Table, world: World) -> None:
    for column in world.dyad_columns:
        if column.directed and (header := table.find(column.variable.name)):
            raise InputError(
                f"{table.name} gives {header}, which may differ when B initiates. Remove that "
                "column, or list both orders of each pair and leave out --undirected."
            )
