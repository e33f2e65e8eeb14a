"""What an imputer sees: the panel, and one of its columns as a series for each state."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS, Variable

CAPABILITIES = len(COMPONENTS) + 1  # the panel's first columns: the components and log CINC
ERA_KNOTS = 9


@dataclass(frozen=True)
class Panel:
    """
    A row a state-year, sorted by year and ccode, and a column a variable, already transformed.

    The columns are the six components (asinh scale, never negative), log CINC, and then any
    country covariates. Gaps are NaN.
    """

    ccode: Ints
    year: Ints
    values: Floats
    variables: tuple[Variable, ...]


@dataclass(frozen=True)
class SeriesLayout:
    """Rows sorted by state and year; `state` numbers the states from 0."""

    ccode: Ints
    state: Ints
    year: Ints

    @classmethod
    def sort(cls, ccode: Ints, year: Ints) -> tuple["SeriesLayout", Ints]:
        """The layout, and the order of rows that gives it."""
        order = np.lexsort((year, ccode))
        state = np.unique(ccode[order], return_inverse=True)[1]
        return cls(ccode[order], state, year[order].astype(np.int64)), order

    @cached_property
    def first(self) -> Bools:
        return np.diff(self.state, prepend=-1) > 0

    @cached_property
    def last(self) -> Bools:
        return np.roll(self.first, -1)

    @cached_property
    def elapsed(self) -> Ints:
        """Years since the row before: more than 1 after a break in statehood."""
        return np.where(self.first, 1, self.year - np.roll(self.year, 1))

    def state_rows(self) -> list[slice]:
        starts, ends = np.flatnonzero(self.first), np.flatnonzero(self.last) + 1
        return [slice(start, end) for start, end in zip(starts, ends, strict=True)]

    def neighbours(self, values: Floats) -> tuple[Floats, Floats]:
        """Each cell's last and next observed value in its series, itself included; else NaN."""
        series = pd.DataFrame(values).groupby(self.state)
        return series.ffill().to_numpy(), series.bfill().to_numpy()

    def interpolate(self, values: Floats) -> Floats:
        """Linear within each series and flat beyond its ends; NaN if it is never observed."""
        year = self.year[:, None]
        before, after = self.neighbours(values)
        start, end = self.neighbours(np.where(np.isnan(values), np.nan, year))
        line = before + (after - before) * (year - start) / np.maximum(end - start, 1)
        return np.where(np.isnan(before), after, np.where(np.isnan(after), before, line))

    def observed_pairs(self, column: Floats) -> tuple[Ints, Ints]:
        """The earlier and the later row of every two successive observations of a state."""
        rows = np.flatnonzero(~np.isnan(column))
        same = self.state[rows[:-1]] == self.state[rows[1:]]
        return rows[:-1][same], rows[1:][same]

    def era_terms(self, column: Floats) -> Floats:
        """A basis for a broken line in time, flat beyond the years in which `column` is seen."""
        knots = np.unique(np.quantile(self.year[~np.isnan(column)], np.linspace(0, 1, ERA_KNOTS)))
        return np.column_stack([np.interp(self.year, knots, unit) for unit in np.eye(len(knots))])

    def bootstrap_states(self, rng: np.random.Generator) -> Floats:
        """Row weights of a Bayesian bootstrap of whole states, which never drops one."""
        return rng.exponential(size=self.state[-1] + 1)[self.state]


def standardise(values: Floats) -> Floats:
    """Columns with mean 0 and variance 1; a constant column becomes 0."""
    values = np.asfortranarray(values)  # NumPy sums far faster along a column that is in one piece
    spread = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(spread > 1e-12, spread, np.inf)
