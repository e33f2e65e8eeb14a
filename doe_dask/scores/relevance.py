"""Politically relevant dyads: the two states are contiguous, or one is a major power."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Ints
from doe_dask.data import releases
from doe_dask.data.finding import InputFiles
from doe_dask.data.study import Source, dyad_keys
from doe_dask.data.tables import dyad_columns
from doe_dask.errors import InputError
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.run import Run

Choice = Literal["flag", "keep"]
RELEVANT = ScoreColumn(
    "politically_relevant", "bool", "Contiguous, or one is a major power; empty if not known"
)
_FILES = {"contiguity": "contdird.csv", "major powers": "majors2024.csv"}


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
        files = InputFiles(_FILES.values(), str(data or os.environ.get("DOE_DATA", "")) or None)
        tables = {role: files.read(name) for role, name in _FILES.items()}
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

        def listed(index: pd.Index, first: Ints, second: Ints) -> Bools:
            return index.get_indexer(pd.Index(dyad_keys(first, second, year))) >= 0

        relevant = listed(self.major_powers, a, a) | listed(self.major_powers, b, b)
        relevant |= listed(self.neighbours, a, b)
        covered = np.isin(year, np.intersect1d(self.contiguity_years, self.major_power_years))
        return pd.Series(relevant, dtype="Int8").where(relevant | (covered & are_states))

    def kept(self, flags: pd.Series) -> Bools:
        """A row that is not known to be irrelevant stays."""
        return flags.fillna(1).to_numpy(bool) | (self.choice == "flag")

    def describe(self, unknown: int) -> str:
        borders, powers = self.contiguity_years, self.major_power_years
        return (
            "A dyad is politically relevant if its states share a border or are within 400 miles "
            f"by water (known for {borders[0]} to {borders[-1]}), or if either is a major power "
            f"({powers[0]} to {powers[-1]}). "
            + ("Dyads known not to be are left out. " if self.choice == "keep" else "")
            + f"It is not known for {unknown:,} rows, which stay with the flag empty."
        )
