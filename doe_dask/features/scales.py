"""The transforms that put each variable on the scale the models see."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtr

from doe_dask.arrays import Floats
from doe_dask.data.study import COMPONENTS, Study, Variable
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

    @property
    def names(self) -> list[str]:
        return [scale.variable.name for scale in self.states]

    def apply(self, raw: Floats) -> Floats:
        """Transform the last axis. A CINC rounded to zero has no logarithm and becomes a gap."""
        with np.errstate(divide="ignore"):
            columns = [scale.apply(raw[..., j]) for j, scale in enumerate(self.states)]
        values = np.stack(columns, axis=-1)
        return np.where(np.isfinite(values), values, np.nan)

    def invert(self, values: Floats) -> Floats:
        columns = [scale.invert(values[..., j]) for j, scale in enumerate(self.states)]
        return np.stack(columns, axis=-1)

    def panel(self, study: Study) -> Panel:
        return Panel(
            ccode=study.panel["ccode"].to_numpy(np.int64),
            year=study.panel["year"].to_numpy(np.int64),
            values=self.apply(study.panel[self.names].to_numpy(float)),
            variables=tuple(scale.variable for scale in self.states),
        )
