"""A formula's columns, made fit for estimation: independent, centred and scaled."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from doe_dask.arrays import Floats, Ints
from doe_dask.compare.estimators import Problem
from doe_dask.compare.formulas import INTERCEPT
from doe_dask.compare.newton import independent
from doe_dask.errors import InputError

Matrix = tuple[Floats, list[str]]


@dataclass(frozen=True)
class Design:
    """`to_reported` is the linear map from the problem's parameters to those of `terms`."""

    problem: Problem
    terms: list[tuple[str, str]]  # equation and name
    to_reported: Floats
    ranges: Floats  # of each term's column; 0 for intercepts and cutpoints
    collinear: list[str]
    variance_centres: Floats  # taken off the columns of `problem.z`

    def report(self, params: Floats) -> tuple[Floats, Floats]:
        """The coefficients and their Jacobian. Centring the variance rescaled the mean equation."""
        mean = len(params) - len(self.variance_centres)
        centres = np.concatenate([np.zeros(mean), self.variance_centres])
        estimates, jacobian = self.to_reported @ params, self.to_reported.copy()
        jacobian[:mean] += np.outer(estimates[:mean], centres)
        factors = np.where(np.arange(len(params)) < mean, np.exp(centres @ params), 1)
        return factors * estimates, factors[:, None] * jacobian


@dataclass(frozen=True)
class _Block:
    values: Floats
    names: list[str]
    to_reported: Floats
    ranges: Floats
    collinear: list[str]
    centres: Floats


def _standardize(matrix: Matrix, *, without_intercept: bool = False) -> _Block:
    """Centring keeps polynomials in the year apart. It changes no prediction."""
    values, names = matrix
    ranges, centre = np.ptp(values, axis=0), np.zeros(len(names))
    if names[:1] == [INTERCEPT]:
        centre[1:] = np.where(ranges > 0, values.mean(axis=0), values[0])[1:]
    scale = np.where(ranges > 0, ranges, 1)
    scaled = values - centre
    scaled /= scale
    keep = independent(scaled.T @ scaled)
    collinear = [name for name, kept in zip(names, keep, strict=True) if not kept]
    to_reported = np.diag(1 / scale)
    to_reported[0] -= centre / scale
    keep[0] &= not without_intercept
    return _Block(
        np.ascontiguousarray(scaled if keep.all() else scaled[:, keep]),
        [name for name, kept in zip(names, keep, strict=True) if kept],
        to_reported[np.ix_(keep, keep)],
        ranges[keep],
        collinear,
        (centre / scale)[keep],
    )


def make_design(model: str, y: Ints, levels: list[str], matrices: list[Matrix]) -> Design:
    if not all(names for _, names in matrices):
        raise InputError("A formula needs a term or an intercept.")
    intercepts = [names[0] == INTERCEPT for _, names in matrices]
    if (model == "oprobit" and not intercepts[0]) or not all(intercepts[1:]):
        raise InputError(
            "Leave '- 1' and '0 +' out of an ordered probit and of a variance equation: "
            "their intercept is fixed without being asked."
        )
    x = _standardize(matrices[0])
    z = _standardize(matrices[1], without_intercept=True) if matrices[1:] else None
    problem = Problem(
        model, y, len(levels), x.values, z.values if z else x.values[:, :0], intercepts[0]
    )
    blocks = [(level, x) for level in levels[1:]] if model == "mlogit" else [("", x)]
    blocks += [("log sigma", z)] if z else []
    design = Design(
        problem,
        [(equation, name) for equation, block in blocks for name in block.names],
        block_diag(*(block.to_reported for _, block in blocks)),
        np.concatenate([block.ranges for _, block in blocks]),
        x.collinear + (z.collinear if z else []),
        z.centres if z else np.zeros(0),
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
