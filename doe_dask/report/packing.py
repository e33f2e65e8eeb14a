"""
The undirected scores, a year at a time, packed small enough for a page. A pair is held once, lower
code first: the other order is its mirror image. assets/scores.js unpacks them.
"""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.report.reading import read_parquet
from doe_dask.store.columns import IF_DECIDED, if_decided, probability_columns
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.store.score_files import compressed, decompressed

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


def _slots(low: Any, high: Any) -> Any:
    """Where each pair lies in the triangle of some sorted states, given its two places."""
    return high * (high - 1) // 2 + low


def _encoded(values: np.ndarray) -> str:
    """Byte by byte of each column, since the high bytes, set apart, are mostly runs."""
    return base64.b64encode(compressed(values.view("u1").T.flatten())).decode()


def pack_table(table: pd.DataFrame) -> dict[str, Any]:
    """Numbers, in single precision."""
    return {"columns": list(table), "bytes": _encoded(np.ascontiguousarray(table, "<f4"))}


def _packed_years(run: Run, kept: list[int]) -> Iterator[dict[str, Any]]:
    names, states = fields(run), np.sort(kept)
    stored = ["ccode_a", "ccode_b", *(name for name in names if name != IF_DECIDED.name)]
    latest = np.zeros((_slots(0, len(states)), len(names)), "<u2")
    for year in run.years:
        table = run.year_table(year, stored, directed=False)
        columns: Any = {name: table[name].to_numpy() for name in stored}
        if IF_DECIDED.name in names:
            columns[IF_DECIDED.name] = if_decided(columns)
        # The rows are each state against every other, in order. Slots run through the high codes.
        codes = np.unique(columns["ccode_a"])
        codes_kept, places, among_kept = np.intersect1d(codes, states, True, return_indices=True)
        high, low = np.tril_indices(len(places), -1)
        rows = places[low] * (len(codes) - 1) + places[high] - 1
        rounded = np.empty((len(rows), len(names)), "<u2")
        for k, name in enumerate(names):
            values = columns[name][rows] * np.float64(1 if name in FLAGS else UNIT)
            rounded[:, k] = np.fmin(np.rint(values), MISSING)
        # A pair's changes since its last year are small. With the sign last, the high byte is 0.
        slots = _slots(among_kept[low], among_kept[high])
        changes, latest[slots] = (rounded - latest.take(slots, axis=0)).view("<i2"), rounded
        folded = (changes << 1) ^ (changes >> 15)
        yield {"year": year, "states": codes_kept.tolist(), "changes": _encoded(folded)}


def pack(run: Run, exists: pd.DataFrame) -> tuple[list[int], list[dict[str, Any]]]:
    """As many of the leading states of `presence` as the page has room for, and their years."""
    counts = exists.to_numpy().cumsum(axis=1)
    n_values = (counts * (counts - 1) / 2).sum(axis=0) * len(fields(run))
    room = float(MOST_VALUES)
    while True:  # how well scores compress is known only afterwards
        states = exists.columns[: max(2, np.count_nonzero(n_values <= room))].tolist()
        years = list(_packed_years(run, states))
        size = sum(len(year["changes"]) for year in years)
        if size <= BUDGET or len(states) == 2:
            return states, years
        room = 0.97 * n_values[len(states) - 1] * BUDGET / size


def unpack(years: list[dict[str, Any]], names: list[str], low: int, high: int) -> pd.DataFrame:
    """The `fields` of one pair, lower code first, by year."""
    changes = {}
    for year in (year for year in years if {low, high} <= set(year["states"])):
        planes = np.frombuffer(decompressed(base64.b64decode(year["changes"])), "u1")
        slot = _slots(*map(year["states"].index, (low, high)))
        folded = planes.reshape(2 * len(names), -1)[:, slot].copy().view("<u2")
        changes[year["year"]] = (folded >> 1) ^ -(folded & 1)
    counts = np.cumsum(list(changes.values()), axis=0, dtype="<u2")
    table = pd.DataFrame(np.where(counts == MISSING, np.nan, counts), list(changes), names)
    table[names[: -len(FLAGS)]] /= UNIT
    return table
