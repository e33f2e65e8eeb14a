"""Politically relevant dyads: the two states are contiguous, or one is a major power."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError
from doe_dask.data import releases
from doe_dask.data.downloads import InputFiles
from doe_dask.data.study import Source, dyad_keys
from doe_dask.data.tables import dyad_columns
from doe_dask.data.tables.locations import find_in_folder
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.run import Run

Choice = Literal["flag", "keep"]
RELEVANT = ScoreColumn(
    "politically_relevant", "bool", "Contiguous, or one is a major power; empty if not known"
)
_MAJOR_POWERS = ("majors2024.csv", "majors2016.csv")


@dataclass(frozen=True)
class Relevance:
    choice: Choice
    neighbours: pd.Index  # `dyad_keys`, in both orders
    major_powers: pd.Index  # `dyad_keys` of a state with itself
    contiguity_years: range
    major_power_years: range
    sources: list[Source]

    @classmethod
    def read(cls, run: Run, choice: Choice, data: str | Path | None) -> Self:
        if choice not in ("flag", "keep"):
            raise InputError(f"--relevant takes flag or keep, not {choice!r}.")
        if run.manifest.simulated:
            raise InputError("This run's states are simulated, so none is politically relevant.")
        folder = str(data or os.environ.get("DOE_DATA", "")) or None
        at_hand = (name for name in _MAJOR_POWERS if folder and find_in_folder(folder, name))
        names = {"contiguity": "contdird.csv", "major powers": next(at_hand, _MAJOR_POWERS[0])}
        files = InputFiles(names.values(), folder)
        tables = {role: files.read(name) for role, name in names.items()}
        borders, powers = tables.values()
        a, b = (borders.codes(header) for header in dyad_columns(borders))
        year, first, last = borders.years("year"), powers.years("styear"), powers.years("endyear")
        spells = zip(powers.codes("ccode"), first, last, strict=True)
        majors = [
            dyad_keys(state, state, np.arange(start, end + 1)) for state, start, end in spells
        ]
        return cls(
            choice,
            pd.Index(np.union1d(dyad_keys(a, b, year), dyad_keys(b, a, year))),
            pd.Index(np.unique(np.concatenate(majors))),
            range(year.min(), year.max() + 1),
            range(first.min(), last.max() + 1),
            [releases.other_source(role, table) for role, table in tables.items()],
        )

    def flags(self, a: Ints, b: Ints, year: Ints, are_states: Bools | bool = True) -> pd.Series:
        """Either table can say yes, but it takes both to say no, and only of COW's states."""

        def listed(index: pd.Index, years: range, first: Ints, second: Ints) -> Bools:
            # Borders and major powers seldom change, so a table's last year holds for later ones.
            keys = dyad_keys(first, second, np.minimum(year, years[-1]))
            return index.get_indexer(pd.Index(keys)) >= 0

        relevant = listed(self.neighbours, self.contiguity_years, a, b)
        for state in (a, b):
            relevant |= listed(self.major_powers, self.major_power_years, state, state)
        covered = year >= max(self.contiguity_years[0], self.major_power_years[0])
        return pd.Series(relevant, dtype="Int8").where(relevant | (covered & are_states))

    def kept(self, flags: pd.Series) -> Bools:
        return flags.fillna(0).to_numpy(bool) | (self.choice == "flag")

    def __str__(self) -> str:
        return (
            "A dyad is politically relevant if its states share a border or are within 400 miles "
            "by water, or if either is a major power. Later years repeat the borders of "
            f"{self.contiguity_years[-1]} and the major powers of {self.major_power_years[-1]}."
            + (" Only those dyads are kept." if self.choice == "keep" else "")
        )
