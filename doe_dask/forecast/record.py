"""The members' forecasts from many origins, beside what then happened."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.errors import InputError
from doe_dask.forecast.history import HORIZONS, History, Series
from doe_dask.forecast.members import REFIT

MEMORY = 25  # weights and intervals come from the errors that showed in this many years
LEAST_YEARS = 3 * HORIZONS  # to fit every horizon, and then to see its errors
# Series whose errors are alike: those at zero, those little known, and the rest by volatility.
AT_ZERO, LITTLE_KNOWN, VOLATILITY_GROUPS = 0, 1, 5
GROUPS = 2 + VOLATILITY_GROUPS


def earliest_origin(history: History) -> int:
    """The first of the years from which forecasts can be made without a break."""
    empty = np.flatnonzero(~history.member.any(axis=0))
    start = history.first_year + (int(empty[-1]) + 1 if len(empty) else 0)
    if start + LEAST_YEARS > history.last_year:
        raise InputError(
            f"a forecast needs more than {LEAST_YEARS} years of capabilities in a row, and these "
            f"run from {start} to {history.last_year}. Give data.capabilities a longer table."
        )
    return start + LEAST_YEARS


def refit_years(history: History, first_origin: int) -> range:
    """The fits that forecasts from `first_origin` onwards depend on."""
    needed = first_origin - MEMORY - HORIZONS + 1
    possible = earliest_origin(history) - LEAST_YEARS + HORIZONS
    first = max(needed - needed % REFIT, possible + -possible % REFIT)
    return range(first, history.last_year + 1, REFIT)


def _groups(history: History, series: Series) -> Ints:
    little_known = (series.age > 0) | (series.experience() < 3)
    at_zero = (series.level == 0) & series.seen
    ranked = history.member & ~little_known & ~at_zero
    rank = rankdata(np.where(ranked, series.volatility(), np.inf), axis=1)
    fifth = (VOLATILITY_GROUPS * (rank - 0.5) / ranked.sum(axis=1, keepdims=True).clip(1)) // 1
    return np.select([at_zero, little_known], [AT_ZERO, LITTLE_KNOWN], 2 + fifth).astype(int)


@dataclass(frozen=True)
class Record:
    """A case is a state in the year of an origin. Changes are in log10(1 + x)."""

    ccode: Ints
    origin: Ints
    level: Floats  # (components, cases)
    seen: Bools  # (components, cases): the series had had a value by the origin
    group: Ints  # (components, cases)
    members: Floats  # (components, members, cases, horizons)
    actual: Floats  # (components, cases, horizons), as published
    spliced: Floats  # the same, less the jumps at breaks

    @classmethod
    def of(cls, history: History, first_refit: int, members: list[Floats]) -> Self:
        series = Series.of(history)
        state, year = history.cases(first_refit, history.last_year)
        return cls(
            ccode=history.ccode[state],
            origin=history.first_year + year,
            level=series.level[:, state, year],
            seen=series.seen[:, state, year],
            group=_groups(history, series)[:, state, year],
            members=np.concatenate(members, axis=2),
            actual=series.outcomes(state, year, spliced=False),
            spliced=series.outcomes(state, year, spliced=True),
        )

    def between(self, first: int, last: int) -> slice:
        """The cases of these origins."""
        return slice(*np.searchsorted(self.origin, [first, last + 1]))

    def resolved(self, origin: int, horizon: int) -> slice:
        """The cases whose outcome after `horizon` years showed in the years up to `origin`."""
        return self.between(origin - horizon - MEMORY + 1, origin - horizon)
