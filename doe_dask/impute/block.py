"""A few columns that are imputed together, and the series that run through them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats, Ints


@dataclass(frozen=True)
class Block:
    """
    Rows sorted by state and year. Every column of `values` varies; NaN is a gap.

    States are numbered from 0. `predictors` has no gaps, and may have no columns.
    """

    state: Ints
    year: Ints
    values: Floats
    names: tuple[str, ...]
    predictors: Floats

    def state_rows(self) -> list[slice]:
        """The rows of each state."""
        ends = np.cumsum(np.bincount(self.state))
        return [slice(start, end) for start, end in zip([0, *ends[:-1]], ends, strict=True)]


def neighbours(state: Ints, values: Floats) -> tuple[Floats, Floats]:
    """Each cell's last and next observed value in its own series, itself included; else NaN."""
    series = pd.DataFrame(values).groupby(state)
    return series.ffill().to_numpy(), series.bfill().to_numpy()


def interpolate(state: Ints, year: Ints, values: Floats) -> Floats:
    """Linear in the year within each series and flat beyond its ends; NaN if never observed."""
    before, after = neighbours(state, values)
    start, end = neighbours(state, np.where(np.isnan(values), np.nan, year[:, None]))
    line = before + (after - before) * (year[:, None] - start) / np.maximum(end - start, 1)
    return np.where(np.isnan(before), after, np.where(np.isnan(after), before, line))


def standardise(values: Floats) -> Floats:
    """Columns with mean 0 and variance 1; a constant column becomes 0."""
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, 1.0)
