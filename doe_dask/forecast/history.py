"""What a forecast starts from: each state's capabilities and conflicts, year by year."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS, Study
from doe_dask.data.tables.table import Table

USUAL_YEARS = 5


@dataclass(frozen=True)
class History:
    ccode: Ints
    first_year: int
    member: Bools  # (states, years): the capabilities have a row
    raw: Floats  # (components, states, years), NaN in gaps
    conflict: Floats  # (2, states, years): disputes entered, and disputes under way

    @property
    def last_year(self) -> int:
        return self.first_year + self.member.shape[1] - 1

    def until(self, year: int) -> Self:
        """Without the later years, and without the states that were founded in them."""
        years = slice(year - self.first_year + 1)
        states = self.member[:, years].any(axis=1)
        return type(self)(
            self.ccode[states],
            self.first_year,
            self.member[states, years],
            self.raw[:, states, years],
            self.conflict[:, states, years],
        )

    def cases(self, first: int, last: int) -> tuple[Ints, Ints]:
        """The positions of the state-years from `first` to `last`, sorted by year and ccode."""
        year, state = np.nonzero(self.member.T)
        wanted = (year >= first - self.first_year) & (year <= last - self.first_year)
        return state[wanted], year[wanted]


def dispute_spells(participants: Table) -> pd.DataFrame:
    """`ccode`, `start` and `end` of each state's part in each dispute."""
    start, end = participants.years("styear"), participants.years("endyear")
    participants.refuse(end < start, "endyear", "is before the year in which the state enters")
    return pd.DataFrame({"ccode": participants.codes("ccode"), "start": start, "end": end})


def _conflict_spells(study: Study) -> pd.DataFrame:
    if study.participants is not None:
        return dispute_spells(study.participants)
    events = study.events.rename(columns={"year": "start", "end_year": "end"})
    return events.melt(["start", "end"], ["ccode_a", "ccode_b"], value_name="ccode")


def count_spells(spells: pd.DataFrame, ccode: Ints, years: Ints) -> Floats:
    """Shape (2, states, years): the spells that begin, and those that are under way."""
    start, end = spells["start"].to_numpy()[:, None], spells["end"].to_numpy()[:, None]
    own = (ccode[:, None] == spells["ccode"].to_numpy()).astype(float)
    return np.stack([own @ (start == years), own @ ((start <= years) & (years <= end))])


def build_history(study: Study) -> History:
    """After the dispute data end, a state keeps the mean counts of their last years."""
    ccode, state = np.unique(study.panel["ccode"], return_inverse=True)
    year = study.panel["year"].to_numpy()
    years = np.arange(year.min(), year.max() + 1)
    member = np.zeros((len(ccode), len(years)), bool)
    member[state, year - years[0]] = True
    raw = np.full((len(COMPONENTS), *member.shape), np.nan)
    raw[:, state, year - years[0]] = study.panel[list(COMPONENTS)].to_numpy(float).T

    spells = _conflict_spells(study)
    conflict, end = count_spells(spells, ccode, years), int(spells["start"].max())
    usual = count_spells(spells, ccode, end - np.arange(USUAL_YEARS)).mean(axis=-1, keepdims=True)
    return History(ccode, int(years[0]), member, raw, np.where(years > end, usual, conflict))
