"""What a covariate holds in the years that a job uses: its range and its gaps."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats
from doe_dask.data.study import DyadColumn

LONG_GAP = 10  # years


@dataclass(frozen=True)
class Coverage:
    """A row of `Study.coverage`."""

    column: str
    table: str
    unit: str
    rows: int
    rows_matched: int  # those whose states are in the capabilities, in the row's own year
    unmatched_codes: tuple[int, ...]
    first_year: int | None  # lag applied; None in a static table
    last_year: int | None
    share_missing: float  # of the state-years or directed dyad-years in the years in use
    minimum: float  # NaN for categories
    maximum: float
    levels: tuple[str, ...]
    long_gaps: tuple[str, ...]  # such as "Russia (365) 1922-1991", the longest first


@dataclass(frozen=True)
class ValuesInUse:
    share_missing: float
    minimum: float
    maximum: float
    lacking: Bools  # the state-years without a value, or without one for any pair of theirs


def values_in_use(column: DyadColumn, state_years: pd.DataFrame, dyadic: bool) -> ValuesInUse:
    """`state_years` are rows of the panel. Going a year at a time saves memory."""
    ccode, year = state_years["ccode"].to_numpy(), state_years["year"].to_numpy()
    lacking, missing, total = np.zeros(len(year), bool), 0, 0
    low = high = np.nan
    for one_year in np.unique(year):
        states = ccode[year == one_year]
        a, b = np.meshgrid(states, states, indexing="ij") if dyadic else (states[:, None],) * 2
        grid = column.lookup(a, b, np.full(a.shape, one_year))
        values: Floats = grid[a != b] if dyadic else grid.ravel()
        gaps = np.isnan(grid) | (dyadic & (a == b))
        lacking[year == one_year] = (gaps & gaps.T if dyadic else gaps).all(axis=1)
        missing, total = missing + int(np.isnan(values).sum()), total + len(values)
        low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
    if column.variable.kind == "categorical":
        low = high = np.nan
    return ValuesInUse(missing / max(total, 1), float(low), float(high), lacking)


def long_gaps(state_years: pd.DataFrame, lacking: Bools, labels: dict[int, str]) -> tuple[str, ...]:
    """The stretches of `LONG_GAP` years or more without a value, and states that never have one."""
    rows = state_years[["ccode", "year"]].assign(lacking=lacking).sort_values(["ccode", "year"])
    stretch = (rows[["ccode", "lacking"]].diff() != 0).any(axis=1).cumsum()
    rows["never"] = rows.groupby("ccode")["lacking"].transform("all")
    stretches = rows[rows["lacking"]].groupby([stretch, "ccode", "never"])["year"]
    gaps = stretches.agg(["min", "max", "size"]).reset_index(["ccode", "never"])
    gaps = gaps[gaps["never"] | (gaps["size"] >= LONG_GAP)]
    gaps = gaps.sort_values("size", ascending=False, kind="stable")
    return tuple(f"{labels[c]} {a}-{b}" for c, a, b in gaps[["ccode", "min", "max"]].to_numpy())
