"""
The undirected scores, a year at a time, packed small enough for a page. A pair is held once, lower
code first: the other order is its mirror image. assets/scores.js unpacks them.
"""

import base64
import json
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from doe_dask.common.arrays import Ints
from doe_dask.report.reading import read_parquet
from doe_dask.store.columns import IF_DECIDED, if_decided, probability_columns
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

BUDGET = 20_000_000  # bytes of the page, which stays under 25 MB with its figures
MOST_VALUES = 24_000_000  # a browser holds them unpacked, at two bytes each
UNIT, MISSING = 10_000, 65_535  # a value is a count of ten-thousandths
FLAGS = ["imputed", "projected"]


def estimates(run: Run) -> list[str]:
    """The probabilities that the page shows."""
    outcomes = run.manifest.outcomes
    classes = [column.name for column in probability_columns(outcomes)]
    return classes + [IF_DECIDED.name] * outcomes.has_winner


def errors(run: Run) -> list[str]:
    """The standard error of each estimate, if the run has draws."""
    names = [name.replace("pr_", "se_", 1) for name in estimates(run)]
    return names if set(names) <= {column.name for column in run.columns} else []


def fields(run: Run) -> list[str]:
    return [*estimates(run), *errors(run), *FLAGS]


def presence(run: Run) -> pd.DataFrame:
    """
    Whether each state exists in each scored year; past the data, the last year's states do. The
    states in the most training events come first, and then the strongest.
    """
    events = read_parquet(run, TableName.EVENTS, columns=["ccode_a", "ccode_b"])
    panel = read_parquet(run, TableName.OBSERVED, columns=["ccode", "year", "cinc"])
    order = panel.groupby("ccode")[["cinc"]].sum().assign(events=events.stack().value_counts())
    states = order.sort_values(["events", "cinc"], ascending=False).index
    exists = panel.assign(exists=1).pivot(index="year", columns="ccode", values="exists").notna()
    exists = exists.reindex(run.years, method="ffill")[states]
    return exists.loc[:, exists.any()]


def _log_cinc(run: Run, states: list[int]) -> pd.DataFrame:
    """By year and state; where CINC is missing, the mean over the scoring imputations."""
    options = {"columns": ["year", "ccode", "cinc"], "filters": [("ccode", "in", states)]}
    table = read_parquet(run, TableName.SCORING_IMPUTATIONS, **options)
    table["cinc"] = np.log(table["cinc"].where(table["cinc"] > 0))
    means = table.groupby(["year", "ccode"])["cinc"].mean().unstack().round(6)
    return means.reindex(index=run.years, columns=states)


def _slots(states: ArrayLike, a: ArrayLike, b: ArrayLike) -> Ints:
    """Where each pair lies in the triangle of these sorted states."""
    low, high = np.searchsorted(states, a), np.searchsorted(states, b)
    return high * (high - 1) // 2 + low


def _packed_years(run: Run, kept: list[int]) -> Iterator[dict[str, Any]]:
    names, states = fields(run), np.sort(kept)
    stored = ["ccode_a", "ccode_b", *(name for name in names if name != IF_DECIDED.name)]
    log_cinc = _log_cinc(run, kept)
    latest = np.zeros((len(states) * (len(states) - 1) // 2, len(names)), "<u2")
    frames = run.scores_by_year(directed=False, columns=stored)
    for year, frame in zip(run.years, frames, strict=True):
        if IF_DECIDED.name in names:
            frame[IF_DECIDED.name] = if_decided(frame)
        a, b = frame["ccode_a"].to_numpy(), frame["ccode_b"].to_numpy()
        rows = np.flatnonzero((a < b) & np.isin(a, states) & np.isin(b, states))
        rows = rows[np.lexsort((a[rows], b[rows]))]  # the order of the triangle
        values = np.column_stack([frame[name].to_numpy()[rows] for name in names]).astype(float)
        values[:, : -len(FLAGS)] *= UNIT
        rounded = np.nan_to_num(np.rint(values), nan=MISSING).astype("<u2")
        # Changes since a pair's last year are small, so their high bytes, set apart, compress well.
        slots = _slots(states, a[rows], b[rows])
        changes, latest[slots] = rounded - latest[slots], rounded
        codes = np.union1d(a[rows], b[rows])
        yield {
            "year": year,
            "states": codes.tolist(),
            "logCinc": [None if np.isnan(v) else v for v in log_cinc.loc[year][codes].tolist()],
            "changes": base64.b64encode(zlib.compress(changes.view("u1").T.tobytes(), 1)).decode(),
        }


def pack(run: Run, exists: pd.DataFrame) -> tuple[list[int], list[dict[str, Any]]]:
    """As many of the leading states of `presence` as the page has room for, and their years."""
    counts = exists.to_numpy().cumsum(axis=1)
    n_values = (counts * (counts - 1) / 2).sum(axis=0) * len(fields(run))
    room = float(MOST_VALUES)
    while True:  # how well scores compress is known only afterwards
        states = exists.columns[: max(2, np.count_nonzero(n_values <= room))].tolist()
        years = list(_packed_years(run, states))
        size = sum(len(json.dumps(year)) for year in years)
        if size <= BUDGET or len(states) == 2:
            return states, years
        room = 0.97 * n_values[len(states) - 1] * BUDGET / size


def unpack(years: list[dict[str, Any]], names: list[str], low: int, high: int) -> pd.DataFrame:
    """The `fields` of one pair, lower code first, by year. It has each state's log CINC too."""
    changes, log_cinc = {}, {}
    for year in (year for year in years if {low, high} <= set(year["states"])):
        planes = np.frombuffer(zlib.decompress(base64.b64decode(year["changes"])), "u1")
        slot = _slots(year["states"], low, high)
        changes[year["year"]] = planes.reshape(2 * len(names), -1)[:, slot].copy().view("<u2")
        log_cinc[year["year"]] = [year["logCinc"][year["states"].index(s)] for s in (low, high)]
    counts = np.cumsum(list(changes.values()), axis=0, dtype="<u2")
    table = pd.DataFrame(np.where(counts == MISSING, np.nan, counts), list(changes), names)
    table[names[: -len(FLAGS)]] /= UNIT
    table[["log_cinc_a", "log_cinc_b"]] = np.array(list(log_cinc.values()), float)
    return table
