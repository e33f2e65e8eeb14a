"""A stored ensemble applied to the user's own table."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.destination import require_new
from doe_dask.data.tables.output import check_columns, check_output, write_extended
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.job.input_schema import Keys
from doe_dask.runtime.partitions import score_cases
from doe_dask.scores.what_if import read_cases, what_if_warnings
from doe_dask.store import layout
from doe_dask.store.codec import unpack
from doe_dask.store.run import Run, open_run


@dataclass(frozen=True)
class ScoredRows:
    scores: pd.DataFrame  # a row for each of the table's, in its order
    given: dict[str, int]  # columns taken from the table: in how many rows they are new
    notes: list[str]  # what the user may have meant otherwise


def _by_model(
    table: Table, run: Run, keys: Keys, trust: Sequence[str]
) -> Iterator[tuple[Ints, CaseScorer, Cases]]:
    @cache
    def load(name: str) -> Any:
        return unpack(run.read(layout.model_path(name)), trust)

    eras, header = json.loads(run.read(layout.MODEL_INDEX)), keys.year or "year"
    year, first, last = table.years(header), eras[0]["first_year"], eras[-1]["last_year"]
    outside = (year < first) | (year > last)
    table.refuse(outside, header, f"is outside the run's scoring years, {first} to {last}")
    for era in eras:
        rows = np.flatnonzero((year >= era["first_year"]) & (year <= era["last_year"]))
        if len(rows):
            model = load(era["model"])
            scorer = CaseScorer(model, load(model.world), load)
            yield rows, scorer, read_cases(table.where(rows), scorer.world, run, keys)


def score_table(
    run: str | Path | Run,
    table: str | Path,
    out: str | Path | None = None,
    *,
    keys: Keys | None = None,
    trust: Sequence[str] = (),
    replace: bool = False,
) -> ScoredRows:
    """
    Directed scores for each row of `table`, which are also written after its columns to `out`.

    A row has a `year` and two COW codes. Columns such as `milex_a`, on the raw scale, take the
    place of the run's values; a row that gives every input needs no codes. `trust` names your own
    modules that the run's estimators come from; installed packages need no naming.
    """
    run, source = open_run(run), str(table)
    if out is not None:
        check_output(str(out), source=source)
        require_new(str(out), replace=replace)
    own = read_table(source)
    labels = {column.name: column.label for column in run.columns}
    if out is not None:
        check_columns(own, labels, str(out))
    frames, given, notes = [], Counter[str](), list[str]()
    for rows, scorer, cases in list(_by_model(own, run, keys or Keys(), trust)):
        world = scorer.world
        frame = pd.DataFrame(score_cases(scorer, cases), index=rows, columns=scorer.columns)
        imputed = cases.imputed(world) & (not world.projected)
        frames.append(frame.assign(imputed=imputed, projected=world.projected))
        given.update({name: n for name, n in cases.altered(world).items() if own.find(name)})
        notes += what_if_warnings(own, scorer, cases)
    scores = pd.concat(frames).sort_index()[list(labels)].reset_index(drop=True)
    if run.manifest.simulated:
        scores["simulated"], labels["simulated"] = True, layout.SIMULATED_NOTICE
    if out is not None:
        write_extended(own, scores, labels, str(out), source=source)
    return ScoredRows(scores, dict(given), list(dict.fromkeys(notes)))
