"""
What a forecast starts from: each state's capabilities and conflicts, year by year.

A `History` has them as published. Its `Series` has them on the scale log10(1 + x), with their
zeros, gaps, first years and breaks dealt with. Arrays are (components, states, years), and nothing
in a year depends on a later year.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS, Study
from doe_dask.data.tables.table import Table
from doe_dask.forecast.trend import change, lagged, trailing

USUAL_YEARS = 5
HORIZONS = 10
INTERVALS = (50, 80, 90)  # those of a forecast, in percent
POPULATION = COMPONENTS.index("tpop")
# A break is a year in which the median state moves by over 10%, and thrice as far as is usual.
BREAK_SIZE, BREAK_RATIO, BREAK_STATES = np.log10(1.1), 3.0, 10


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
    involved = (ccode[:, None] == spells["ccode"].to_numpy()).astype(float)
    return np.stack([involved @ (start == years), involved @ ((start <= years) & (years <= end))])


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


def to_logs(raw: Floats) -> Floats:
    return np.log10(1 + raw)


def to_raw(logs: Floats) -> Floats:
    return np.maximum(10**logs - 1, 0.0)


def median(values: Floats, axis: int) -> Floats:
    """Of the values that are not NaN; NaN, without a warning, where there are none."""
    count, ordered = (~np.isnan(values)).sum(axis, keepdims=True), np.sort(values, axis)
    middle = (np.take_along_axis(ordered, at, axis) for at in ((count - 1) // 2, count // 2))
    return sum(middle, np.zeros(count.shape)).squeeze(axis) / 2


def recent_mean(values: Floats, years: int) -> Floats:
    """Of the values that are not NaN in the last `years`; zero where there are none."""
    sums = np.nan_to_num(values).cumsum(axis=-1), (~np.isnan(values)).cumsum(axis=-1)
    total, count = (running - lagged(running, years, 0.0) for running in sums)
    return total / np.maximum(count, 1)


def _find_breaks(logs: Floats) -> Bools:
    moves = np.abs(change(np.where(logs > 0, logs, np.nan)))
    typical = median(moves, axis=1)
    usual = median(trailing(lagged(typical, 1), 10), axis=-1)
    enough = (~np.isnan(moves)).sum(axis=1) >= BREAK_STATES
    return enough & (typical > BREAK_SIZE) & (typical > BREAK_RATIO * usual)


def _guess_unseen(level: Floats, member: Bools) -> Floats:
    """A series with no value yet starts where the median state of its population stands."""

    def of_median_state(values: Floats) -> Floats:
        return np.nan_to_num(median(np.where(member, values, np.nan), axis=-2))[..., None, :]

    people = level[POPULATION]
    people = np.where(np.isnan(people), of_median_state(people), people)
    guess = np.maximum(people + of_median_state(level - people), 0.0)
    return np.where(np.isnan(level), guess, level)


@dataclass(frozen=True)
class Series:
    logs: Floats  # NaN in gaps
    level: Floats  # where a forecast starts: the last value seen, or else a guess
    seen: Bools  # the series has had a value
    age: Floats  # years since that value
    steps: Floats  # growth a year; NaN in gaps and at breaks
    breaks: Bools  # (components, years)
    jumps: Floats  # the sum of what the breaks so far have added to the series

    @classmethod
    def of(cls, history: History) -> Self:
        logs, years = to_logs(history.raw), np.arange(history.member.shape[1])
        latest = np.maximum.accumulate(np.where(np.isnan(logs), -1, years), axis=-1)
        level = np.take_along_axis(logs, latest.clip(0), axis=-1)
        age = (years - latest).astype(float)
        moves = logs - lagged(level, 1)
        steps = moves / (lagged(age, 1) + 1)  # a move across a gap took all of its years
        breaks = _find_breaks(logs)
        steps = np.where(breaks[:, None], np.nan, steps)
        jumps = np.where(breaks[:, None], np.nan_to_num(moves - recent_mean(steps, 5)), 0.0)
        level = _guess_unseen(level, history.member)
        return cls(logs, level, latest >= 0, age, steps, breaks, jumps.cumsum(axis=-1))

    def outcomes(self, state: Ints, year: Ints, *, spliced: bool) -> Floats:
        """Shape (components, cases, horizons): the change to come, NaN where it is not known."""
        logs, level = self.logs, self.level
        if spliced:
            logs, level = logs - self.jumps, level - self.jumps
        padded = np.pad(logs, ((0, 0), (0, 0), (0, HORIZONS)), constant_values=np.nan)
        later = year[:, None] + np.arange(1, HORIZONS + 1)
        return padded[:, state[:, None], later] - level[:, state, year, None]

    def volatility(self) -> Floats:
        """The mean distance of the last ten steps from their mean, plus the effect of rounding."""
        surprise = np.abs(self.steps - recent_mean(self.steps, 10))
        return recent_mean(surprise, 10) + 0.1 / 10**self.level

    def experience(self) -> Floats:
        """How many of the last ten steps are known."""
        return trailing(~np.isnan(self.steps) * 1.0, 10, 0.0).sum(axis=-1)
