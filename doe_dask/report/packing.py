"""The undirected scores, a year at a time, packed small enough for a page."""

import base64
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats, Ints
from doe_dask.report.reading import class_labels, read_parquet
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

BUDGET = 20_000_000  # bytes of the page, which stays under 25 MB with its figures
# A score is a count of ten-thousandths in 14 bits. A pair's first also carries its two flags.
UNIT, IMPUTED, PROJECTED = 10_000, 1 << 15, 1 << 14
_BYTES_A_STATE_YEAR = 20  # its code and its log CINC, as JSON


def ranked_states(run: Run) -> list[int]:
    """The states in the most training events first, and then the strongest."""
    events = read_parquet(run, TableName.EVENTS, columns=["ccode_a", "ccode_b"])
    panel = read_parquet(run, TableName.OBSERVED, columns=["ccode", "cinc"])
    table = panel.groupby("ccode").sum()
    table["events"] = events.stack().value_counts()
    return table.sort_values(["events", "cinc"], ascending=False).index.tolist()


def presence(run: Run, states: list[int]) -> pd.DataFrame:
    """Whether each state exists in each scored year. Past the data, the last year's states do."""
    panel = read_parquet(run, TableName.OBSERVED, columns=["ccode", "year"])
    exists = panel.assign(exists=1).pivot(index="year", columns="ccode", values="exists").notna()
    return exists.reindex(run.years, method="ffill")[states]


def states_that_fit(exists: pd.DataFrame, n_classes: int) -> list[int]:
    """As many of the leading columns of `presence` as the budget has room for."""
    counts = exists.to_numpy().cumsum(axis=1)
    bytes_a_pair = 2 * n_classes * 4 / 3  # in base 64
    sizes = (counts * (counts - 1) / 2 * bytes_a_pair + counts * _BYTES_A_STATE_YEAR).sum(axis=0)
    return exists.columns[: max(2, np.count_nonzero(sizes <= BUDGET))].tolist()


def _slot(low: Any, high: Any) -> Any:
    """Where the pair of states at two positions lies in a triangle."""
    return high * (high - 1) // 2 + low


def _log_cinc(run: Run, states: list[int]) -> pd.DataFrame:
    """By year and state; where CINC is missing, the mean over the scoring imputations."""
    options = {"columns": ["year", "ccode", "cinc"], "filters": [("ccode", "in", states)]}
    table = read_parquet(run, TableName.SCORING_IMPUTATIONS, **options)
    table["cinc"] = np.log(table["cinc"].where(table["cinc"] > 0))
    return table.groupby(["year", "ccode"])["cinc"].mean().unstack().round(6)


def packed_years(run: Run, states: list[int]) -> Iterator[dict[str, Any]]:
    """Each pair is held once, lower code first: the other order is its mirror image."""
    scores = [f"pr_{name}" for name in class_labels(run)]
    columns = ["ccode_a", "ccode_b", "imputed", "projected", *scores]
    log_cinc = _log_cinc(run, states).reindex(index=run.years, columns=states)
    frames = run.scores_by_year(directed=False, columns=columns, use_threads=False)
    for year, frame in zip(run.years, frames, strict=True):
        a, b = frame["ccode_a"].to_numpy(), frame["ccode_b"].to_numpy()
        kept = np.flatnonzero((a < b) & np.isin(a, states) & np.isin(b, states))
        codes = np.union1d(a[kept], b[kept])
        values = np.rint(frame[scores].to_numpy()[kept] * UNIT).astype("<u2")
        for flag, bit in (("imputed", IMPUTED), ("projected", PROJECTED)):
            values[frame[flag].to_numpy()[kept], 0] |= bit
        triangle = np.empty_like(values)
        triangle[_slot(np.searchsorted(codes, a[kept]), np.searchsorted(codes, b[kept]))] = values
        yield {
            "year": year,
            "states": codes.tolist(),
            "logCinc": [None if np.isnan(v) else v for v in log_cinc.loc[year][codes].tolist()],
            "scores": base64.b64encode(triangle.tobytes()).decode(),
        }


def unpack(year: dict[str, Any], a: int, b: int, mirror: list[int]) -> tuple[Floats, int]:
    """A pair's scores from A's side, and its flags."""
    low, high = sorted(map(year["states"].index, (a, b)))
    triangle = np.frombuffer(base64.b64decode(year["scores"]), "<u2").reshape(-1, len(mirror))
    values: Ints = triangle[_slot(low, high)].astype(np.int64)
    scores = values % PROJECTED / UNIT
    return scores if a < b else scores[mirror], int(values[0]) & (IMPUTED | PROJECTED)
