"""Everything a job reads, validated and joined: what the rest of the package starts from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.job.input_schema import Kind, Transform

if TYPE_CHECKING:
    from doe_dask.data.tables.table import Table

COMPONENTS = ("irst", "milex", "milper", "pec", "tpop", "upop")
CODE_LIMIT = 10_000
COW_MISSING = (-9,)


@dataclass(frozen=True)
class Variable:
    """A column of floats: NaN in a gap, and a position in `levels` if it is categorical."""

    name: str
    kind: Kind = "numeric"
    transform: Transform = "none"
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcomes:
    """The classes. Class `k` seen from B's side is class `mirror[k]`."""

    classes: tuple[str, ...]
    ordered: bool
    mirror: tuple[int, ...]

    @property
    def has_winner(self) -> bool:
        return {"win_a", "win_b"} <= set(self.classes)


DISPUTE_OUTCOMES = Outcomes(("win_b", "stalemate", "win_a"), ordered=True, mirror=(2, 1, 0))


def dyad_keys(ccode_a: Ints, ccode_b: Ints | int, year: Ints | int) -> Ints:
    """One sortable integer a dyad-year, which keeps each dyad's years together."""
    dyad: Ints = np.asarray(ccode_a, np.int64) * CODE_LIMIT + np.asarray(ccode_b, np.int64)
    return dyad * CODE_LIMIT + np.asarray(year, np.int64)


def in_panel(panel: pd.DataFrame, ccode: Ints, year: Ints) -> Bools:
    """Which of these state-years have a row."""
    return np.isin(year * CODE_LIMIT + ccode, panel["year"] * CODE_LIMIT + panel["ccode"])


@dataclass(frozen=True)
class DyadColumn:
    """A dyadic covariate on its raw scale. An undirected one holds both orders of each pair."""

    variable: Variable
    directed: bool
    keys: Ints  # sorted `dyad_keys`, lag applied; the year is 0 in a static table
    values: Floats
    absent: float  # the value of a row that is not there; NaN makes it a gap
    first_year: int  # coverage, lag applied; both are 0 in a static table
    last_year: int
    carry_forward: bool = False
    # Two ways to spare millions of keys. "changes": a value holds until the pair's next key.
    # "by_a", "by_b": that side's key with 0 for its opponent serves every opponent not listed.
    layout: Literal["rows", "changes", "by_a", "by_b"] = "rows"

    def lookup(self, ccode_a: Ints, ccode_b: Ints, year: Ints) -> Floats:
        """Values for these dyad-years; NaN in gaps and outside the years covered."""
        if self.last_year == 0:
            year = np.zeros_like(year)
        elif self.carry_forward:
            year = np.minimum(year, self.last_year)
        otherwise: Floats | float = self.absent
        if self.layout in ("by_a", "by_b"):
            sides = ccode_a * (self.layout == "by_a"), ccode_b * (self.layout == "by_b")
            otherwise = self._at(dyad_keys(*sides, year), otherwise)
        values = self._at(dyad_keys(ccode_a, ccode_b, year), otherwise)
        return np.where((year >= self.first_year) & (year <= self.last_year), values, np.nan)

    def _at(self, wanted: Ints, otherwise: Floats | float) -> Floats:
        at = (np.searchsorted(self.keys, wanted, "right") - 1).clip(0)
        years_on = wanted - self.keys[at]
        reach = wanted % CODE_LIMIT if self.layout == "changes" else 0
        return np.where((years_on >= 0) & (years_on <= reach), self.values[at], otherwise)


@dataclass(frozen=True)
class Source:
    """One input file."""

    role: str  # its key in the job, such as "data.capabilities" or "covariates.gdp"
    name: str
    sha256: str
    release: str = ""
    citation: str = ""


@dataclass(frozen=True)
class Study:
    """
    `panel` has a row a state-year, sorted by year and ccode: `ccode`, `year`, the six components,
    `cinc` and the country covariates, on their raw scale. `events` has a row a training event:
    `event`, `ccode_a`, `ccode_b`, `year`, `end_year` and `outcome`, a position in the classes.
    """

    panel: pd.DataFrame
    events: pd.DataFrame
    outcomes: Outcomes
    scoring_years: tuple[int, int]
    left_out: dict[str, int]  # events by the reason they are not in the sample
    states: pd.DataFrame  # `ccode`, `abbreviation`, `name`; text is empty where it is not known
    sources: tuple[Source, ...]
    simulated: bool = False
    country_covariates: tuple[Variable, ...] = ()
    dyad_covariates: tuple[DyadColumn, ...] = ()
    coverage: pd.DataFrame = field(default_factory=pd.DataFrame)  # a row a covariate column
    notes: tuple[str, ...] = ()  # what was settled or left out in reading the user's tables
    participants: "Table | None" = None  # every dispute's, from which forecasts count conflicts
    disputes: "Table | None" = None  # all of them, the multilateral ones too
