"""The completed inputs: every state-year under each imputation, on the scale that models see."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import CODE_LIMIT, COMPONENTS, DyadColumn, Study, Variable
from doe_dask.impute.dyads import DyadImputer
from doe_dask.impute.panel import Panel

THETAS = 2.0 ** np.arange(-10, 11)
CAPABILITIES = tuple(Variable(name, transform="asinh") for name in COMPONENTS)
CINC = Variable("cinc", transform="log")

_FORWARD = {"none": np.positive, "log": np.log, "log1p": np.log1p, "asinh": np.arcsinh}
_BACKWARD = {"none": np.positive, "log": np.exp, "log1p": np.expm1, "asinh": np.sinh}


def choose_theta(raw: Floats) -> float:
    """The power of two that brings asinh(theta * raw) nearest to a normal distribution."""
    values = np.sort(raw[~np.isnan(raw)])
    if len(values) < 2 or values[0] == values[-1]:
        return 1.0
    # The paper takes the ECDF from the right only; the two-sided statistic picks other thetas.
    ecdf = np.searchsorted(values, values, side="right") / len(values)
    scaled = np.arcsinh(THETAS[:, None] * values)
    z = (scaled - scaled.mean(axis=1, keepdims=True)) / scaled.std(axis=1, ddof=1, keepdims=True)
    return float(THETAS[np.abs(ecdf - ndtr(z)).max(axis=1).argmin()])


@dataclass(frozen=True)
class Scale:
    variable: Variable
    theta: float = 1.0

    @classmethod
    def fit(cls, variable: Variable, raw: Floats) -> Self:
        return cls(variable, choose_theta(raw) if variable.transform == "asinh" else 1.0)

    def apply(self, raw: Floats) -> Floats:
        return _FORWARD[self.variable.transform](self.theta * raw)

    def invert(self, values: Floats) -> Floats:
        return _BACKWARD[self.variable.transform](values) / self.theta


@dataclass(frozen=True)
class Scales:
    """The state variables in the panel's order, and the dyadic ones in the study's."""

    states: tuple[Scale, ...]
    dyads: tuple[Scale, ...]

    @classmethod
    def from_study(cls, study: Study) -> Self:
        variables = (*CAPABILITIES, CINC, *study.country_covariates)
        return cls(
            tuple(Scale.fit(v, study.panel[v.name].to_numpy(float)) for v in variables),
            tuple(Scale.fit(column.variable, column.values) for column in study.dyad_covariates),
        )

    @cached_property
    def names(self) -> list[str]:
        return [scale.variable.name for scale in self.states]

    def apply(self, raw: Floats) -> Floats:
        """Transform the last axis. A CINC rounded to zero has no logarithm and becomes a gap."""
        with np.errstate(divide="ignore"):
            columns = [scale.apply(raw[..., j]) for j, scale in enumerate(self.states)]
        values = np.moveaxis(np.stack(columns), 0, -1)
        return np.where(np.isfinite(values), values, np.nan)

    def invert(self, values: Floats) -> Floats:
        columns = [scale.invert(values[..., j]) for j, scale in enumerate(self.states)]
        return np.moveaxis(np.stack(columns), 0, -1)

    def panel(self, study: Study) -> Panel:
        return Panel(
            ccode=study.panel["ccode"].to_numpy(np.int64),
            year=study.panel["year"].to_numpy(np.int64),
            values=self.apply(study.panel[self.names].to_numpy(float)).copy(),
            variables=tuple(scale.variable for scale in self.states),
        )


@dataclass(frozen=True)
class World:
    """Rows are state-years, sorted by year and ccode."""

    scales: Scales
    ccode: Ints
    year: Ints
    gaps: Bools  # (rows, variables): what was not observed
    draws: Floats  # (imputations, rows, variables), transformed
    totals: Floats  # (imputations, years, variables), raw: what a share is a share of
    first_year: int
    dyad_columns: tuple[DyadColumn, ...] = ()
    dyad_imputers: tuple[tuple[DyadImputer, ...], ...] = ()  # by imputation, then by column
    projected: bool = False

    def incomplete(self, rows: Ints) -> Bools:
        return np.asarray(self.gaps[rows].any(axis=1))

    def only(self, imputation: int) -> Self:
        """Under one of its imputations, which are counted round and round."""
        at = imputation % len(self.draws)
        one = slice(at, at + 1)
        return replace(
            self,
            draws=self.draws[one],
            totals=self.totals[one],
            dyad_imputers=self.dyad_imputers[one],
        )

    def panel(self) -> Panel:
        """What was observed."""
        variables = tuple(scale.variable for scale in self.scales.states)
        return Panel(self.ccode, self.year, np.where(self.gaps, np.nan, self.draws[0]), variables)

    def filled(self, fills: Floats, dyad_imputers: tuple[DyadImputer, ...]) -> Self:
        """Under one other imputation, which has these values in the gaps."""
        values = self.draws[:1].copy()
        values[0, self.gaps] = fills
        return replace(self.only(0), draws=values, dyad_imputers=(dyad_imputers,))

    @cached_property
    def _index(self) -> tuple[Ints, Ints]:
        """Each code's column, and the rows by year and column. The last of each is for none."""
        codes, columns = np.flatnonzero(np.bincount(self.ccode)), np.full(CODE_LIMIT + 1, -1)
        columns[codes] = np.arange(len(codes))
        rows = np.full((np.ptp(self.year) + 2, len(codes) + 1), -1)
        rows[self.year - self.year[0], columns[self.ccode]] = np.arange(len(self.year))
        return columns, rows

    def find(self, ccode: Ints, year: Ints) -> Ints:
        """The row of each state-year, or -1."""
        columns, rows = self._index
        since = np.clip(year - self.year[0], -1, len(rows) - 1)
        return np.asarray(rows[since, columns[np.clip(ccode, -1, CODE_LIMIT)]])

    def dyad_gaps(self, a: Ints, b: Ints) -> Bools:
        """Whether any dyadic covariate is missing between rows `a` and `b`."""
        gaps = np.zeros(len(a), bool)
        for column in self.dyad_columns:
            gaps |= np.isnan(column.lookup(self.ccode[a], self.ccode[b], self.year[a]))
        return gaps & (a != b)

    def pairs(self, a: Ints, b: Ints, draw: Ints) -> "Pairs":
        # A state against itself is never scored, but needs a value that any transform accepts.
        dyads = np.ones((len(a), len(self.dyad_columns)))
        for imputation in np.unique(draw) if self.dyad_columns else ():
            at = np.flatnonzero((draw == imputation) & (a != b))
            keys = self.ccode[a[at]], self.ccode[b[at]], self.year[a[at]]
            states = self.draws[imputation, a[at]], self.draws[imputation, b[at]]
            for j, column in enumerate(self.dyad_columns):
                dyads[at, j] = self.dyad_imputers[imputation][j].fill(column, *keys, *states)
        return Pairs(self, a, b, draw, dyads)


@dataclass(frozen=True)
class Pairs:
    """Directed dyad-years, each two rows of a world under one of its imputations."""

    world: World
    a: Ints
    b: Ints
    draw: Ints
    dyads: Floats  # (pairs, dyadic covariates), raw

    def __len__(self) -> int:
        return len(self.a)

    def __getitem__(self, at: Ints | slice) -> "Pairs":
        return Pairs(self.world, self.a[at], self.b[at], self.draw[at], self.dyads[at])

    @cached_property
    def year(self) -> Ints:
        return self.world.year[self.a]

    @cached_property
    def _places(self) -> dict[str, Ints]:
        """Counting through one imputation after another, since a single index is the quickest."""
        world = self.world
        start, year = self.draw * world.draws.shape[1], self.year - world.first_year
        year = self.draw * world.totals.shape[1] + year
        return {"a": start + self.a, "b": start + self.b, "year": year}

    def value(self, variable: str, side: str) -> Floats:
        """A variable on its transformed scale; `side` is "a", "b", or "pair" for a dyadic one."""
        scales = self.world.scales
        if side == "pair":
            j = [scale.variable.name for scale in scales.dyads].index(variable)
            return scales.dyads[j].apply(self.dyads[:, j])
        return self.world.draws[..., scales.names.index(variable)].reshape(-1)[self._places[side]]

    def amount(self, variable: str, side: str) -> Floats:
        """A state variable on its raw scale, where an imputed value below zero counts as none."""
        scales = self.world.scales
        raw = scales.states[scales.names.index(variable)].invert(self.value(variable, side))
        return raw.clip(0.0, np.inf)

    def total(self, variable: str) -> Floats:
        j = self.world.scales.names.index(variable)
        return self.world.totals[..., j].reshape(-1)[self._places["year"]]


def yearly_totals(raw: Floats, year: Ints) -> Floats:
    """Sums of the observed values, of shape (years from first to last, variables)."""
    totals = np.zeros((year.max() - year.min() + 1, raw.shape[1]))
    np.add.at(totals, year - year.min(), np.nan_to_num(raw))
    return totals
