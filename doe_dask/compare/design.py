"""A formula's columns, made fit for estimation: independent, centred and scaled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.compare.formulas import INTERCEPT, Expression, Formula, Regressor
from doe_dask.compare.names import ColumnValues
from doe_dask.compare.regressions import Problem, independent

Shift = dict[Regressor, Floats]  # what is added to each, in its own units


@dataclass(frozen=True)
class _Standardized:
    values: Floats
    regressors: list[Regressor]
    to_reported: Floats
    ranges: Floats
    collinear: list[Regressor]
    centres: Floats

    def shifted(self, shift: Shift) -> Floats:
        values = self.values.copy()
        for at, regressor in enumerate(self.regressors):
            if regressor in shift:
                values[:, at] += shift[regressor] * self.to_reported[at, at]
        return values


@dataclass(frozen=True)
class Design:
    """`to_reported` is the linear map from the problem's parameters to those of `terms`."""

    problem: Problem
    terms: list[tuple[str, str]]  # equation and name
    to_reported: Floats
    ranges: Floats  # of each term's column; 0 for intercepts and cutpoints
    x: _Standardized
    z: _Standardized

    @property
    def collinear(self) -> list[Regressor]:
        return self.x.collinear + self.z.collinear

    @cached_property
    def regressors(self) -> list[Regressor]:
        return self.x.regressors + self.z.regressors + self.collinear

    @cached_property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys(part for r in self.regressors for part, _ in r.parts))

    @cached_property
    def names(self) -> list[str]:
        """The columns of the table and the scores that the terms are made of."""
        return list(dict.fromkeys(name for part in self.expressions for name in part.names))

    def report(self, params: Floats) -> tuple[Floats, Floats]:
        """The coefficients and their Jacobian. Centring the variance rescaled the mean equation."""
        mean = len(params) - len(self.z.centres)
        centres = np.concatenate([np.zeros(mean), self.z.centres])
        estimates, jacobian = self.to_reported @ params, self.to_reported.copy()
        jacobian[:mean] += np.outer(estimates[:mean], centres)
        factors = np.where(np.arange(len(params)) < mean, np.exp(centres @ params), 1)
        return factors * estimates, factors[:, None] * jacobian

    def shift(self, before: ColumnValues, after: ColumnValues) -> Shift:
        """How the regressors change when some columns do."""
        names, rows = after.replaced_from(before), len(self.problem.y)
        changed = {part for part in self.expressions if names.intersection(part.names)}
        regressors = [r for r in self.regressors if any(part in changed for part, _ in r.parts)]
        needed = {part for regressor in regressors for part, _ in regressor.parts}
        old = {part: part.evaluate(before) for part in needed}
        new = old | {part: part.evaluate(after) for part in changed}
        return {r: r.column(new, rows) - r.column(old, rows) for r in regressors}

    def shifted(self, shift: Shift) -> "Design":
        """The same parameters, centres and scales on other values."""
        x, z = (replace(side, values=side.shifted(shift)) for side in (self.x, self.z))
        return replace(self, problem=replace(self.problem, x=x.values, z=z.values), x=x, z=z)

    def reach(self, shift: Shift) -> Floats:
        """For each row, the shift's largest part, as a share of that regressor's range."""
        sizes = [
            np.abs(shift[regressor] * side.to_reported[at, at])
            for side in (self.x, self.z)
            for at, regressor in enumerate(side.regressors)
            if regressor in shift
        ]
        return np.max([np.zeros(len(self.problem.y)), *sizes], axis=0)


def _standardize(
    regressors: list[Regressor],
    evaluated: Mapping[Expression, Any],
    rows: int,
    *,
    without_intercept: bool = False,
) -> _Standardized:
    """Centring keeps polynomials in the year apart. It changes no prediction."""
    values = np.empty((rows, len(regressors)), order="F")
    for at, regressor in enumerate(regressors):
        values[:, at] = regressor.column(evaluated, rows)
    ranges, centre = np.ptp(values, axis=0), np.zeros(len(regressors))
    if regressors[0] == INTERCEPT:
        centre[1:] = np.where(ranges > 0, values.mean(axis=0), values[0])[1:]
    scale = np.where(ranges > 0, ranges, 1)
    values -= centre
    values /= scale
    kept = independent(values.T @ values)
    collinear = list(compress(regressors, ~kept))
    to_reported = np.diag(1 / scale)
    to_reported[0] -= centre / scale
    kept[0] &= not without_intercept
    return _Standardized(
        np.ascontiguousarray(values if kept.all() else values[:, kept]),
        list(compress(regressors, kept)),
        to_reported[np.ix_(kept, kept)],
        ranges[kept],
        collinear,
        (centre / scale)[kept],
    )


def make_design(
    model: str, y: Ints, levels: list[str], formula: Formula, evaluated: Mapping[Expression, Any]
) -> Design:
    equations = [equation.regressors(evaluated, len(y)) for equation in formula.equations]
    if not all(equations):
        raise InputError("A formula needs a term or an intercept.")
    mean, variance, *_ = *equations, [INTERCEPT]
    if (model == "oprobit" and mean[0] != INTERCEPT) or variance[0] != INTERCEPT:
        raise InputError(
            "Leave '- 1' and '0 +' out of an ordered probit and of a variance equation: "
            "their intercept is fixed without being asked."
        )
    x = _standardize(mean, evaluated, len(y))
    z = _standardize(variance, evaluated, len(y), without_intercept=True)
    blocks = [(level, x) for level in levels[1:]] if model == "mlogit" else [("", x)]
    blocks.append(("log sigma", z))
    design = Design(
        Problem(model, y, len(levels), x.values, z.values, mean[0] == INTERCEPT),
        [(equation, str(r)) for equation, block in blocks for r in block.regressors],
        block_diag(*(block.to_reported for _, block in blocks)),
        np.concatenate([block.ranges for _, block in blocks]),
        x,
        z,
    )
    return _with_cutpoints(design, levels) if model == "oprobit" else design


def _with_cutpoints(design: Design, levels: list[str]) -> Design:
    """Report cutpoints and no intercept, as R's polr and Stata's oprobit do."""
    width, cuts = len(design.terms), len(levels) - 1
    full = block_diag(design.to_reported, np.eye(cuts - 1))
    cutpoints = np.vstack([np.zeros(len(full)), full[width:]]) - full[0]
    return replace(
        design,
        terms=design.terms[1:] + [("cutpoint", f"{low}|{high}") for low, high in pairwise(levels)],
        to_reported=np.vstack([full[1:width], cutpoints]),
        ranges=np.concatenate([design.ranges[1:], np.zeros(cuts)]),
    )
