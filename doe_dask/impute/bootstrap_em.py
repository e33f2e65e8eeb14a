"""
The paper's imputer (appendix A.3): Amelia's bootstrap and EM, with a cubic in time for each state.

Amelia treats the state-by-time columns as variables of one large normal distribution. They have
no gaps and each belongs to one state, so the same model is a small ridge regression a state with
a shared residual covariance, which is what is fitted here.
"""

from dataclasses import dataclass

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.impute.panel import SeriesLayout

RIDGE_SHARE = 0.001
TERMS = 4
TOLERANCE = 1e-4
MAX_ITERATIONS = 200
MAX_REDRAWS = 100
OBSERVED, ZERO_PRIOR, MISSING = 0, 1, 2


@dataclass(frozen=True)
class _Design:
    """Standardised data, in which a zero prior is an observation of zero with variance 1."""

    data: Floats
    terms: Floats
    layout: SeriesLayout
    patterns: Ints
    pattern_of_row: Ints


def draw_capabilities(layout: SeriesLayout, values: Floats, rng: np.random.Generator) -> Floats:
    """The six components and log CINC, completed together."""
    return _complete(layout, values, np.arange(values.shape[1]) < len(COMPONENTS), rng)


def draw_numbers(
    layout: SeriesLayout, column: Floats, predictors: Floats, rng: np.random.Generator
) -> Floats:
    """A numeric column, completed."""
    values = np.column_stack([column, predictors])
    return _complete(layout, values, np.zeros(values.shape[1], dtype=bool), rng)[:, 0]


def draw_levels(
    layout: SeriesLayout, column: Floats, predictors: Floats, rng: np.random.Generator
) -> Floats:
    """A column of levels, completed with the level whose dummy is drawn largest."""
    levels = np.unique(column[~np.isnan(column)])
    dummies = np.where(np.isnan(column)[:, None], np.nan, column[:, None] == levels)
    values = np.column_stack([dummies, predictors])
    drawn = _complete(layout, values, np.zeros(values.shape[1], dtype=bool), rng)
    return levels[drawn[:, : len(levels)].argmax(axis=1)]


def zero_prior_cells(layout: SeriesLayout, values: Floats) -> Bools:
    """Gaps with nothing but zeros before them and a zero next after them."""
    nonzero_before, _ = layout.neighbours(np.where(values > 0, 1.0, np.nan))
    _, after = layout.neighbours(values)
    return np.isnan(values) & np.isnan(nonzero_before) & (after == 0)


def bootstrap_weights(state: Ints, rng: np.random.Generator) -> Floats:
    """How often each row is drawn. A state left too few rows for its cubic keeps them all."""
    counts = np.bincount(rng.integers(len(state), size=len(state)), minlength=len(state))
    too_few = np.bincount(state, counts > 0) < TERMS
    return np.where(too_few[state], 1.0, counts)


def _complete(
    layout: SeriesLayout, values: Floats, is_component: Bools, rng: np.random.Generator
) -> Floats:
    low = np.nanmin(values, axis=0)
    varies = np.nanmax(values, axis=0) > low
    completed = np.where(varies, values, low)
    if not np.isnan(completed).any():
        return completed
    values, is_component = values[:, varies], is_component[varies]
    centre, spread = np.nanmean(values, axis=0), np.nanstd(values, axis=0, ddof=1)
    zero_prior = zero_prior_cells(layout, values) & is_component
    status = np.where(zero_prior, ZERO_PRIOR, np.isnan(values) * MISSING)
    design = _design(layout, (np.nan_to_num(values) - centre) / spread, status)
    mean, covariance = _fit(design, bootstrap_weights(layout.state, rng))
    floor = np.where(is_component, -centre / spread, -np.inf)
    completed[:, varies] = _draw(design, mean, covariance, floor, rng) * spread + centre
    return completed


def _design(layout: SeriesLayout, data: Floats, status: Ints) -> _Design:
    patterns, pattern_of_row = np.unique(status, axis=0, return_inverse=True)
    # As in Amelia, the powers are of the calendar year itself, scaled over the whole panel.
    # They are nearly collinear, so the ridge leaves each state's curve close to a line.
    terms = np.vander(layout.year.astype(float), TERMS)
    for rows in layout.state_rows():
        terms[rows] /= np.sqrt((terms[rows] ** 2).sum(axis=0) / len(terms))
    return _Design(data, terms, layout, patterns, pattern_of_row)


def _fit(design: _Design, weights: Floats) -> tuple[Floats, Floats]:
    """Each row's mean and the residual covariance, at the mode of the posterior."""
    count, width = design.data.shape
    ridge = RIDGE_SHARE * count
    pattern_weights = np.bincount(design.pattern_of_row, weights)
    groups = [_state_moments(design, rows, weights) for rows in design.layout.state_rows()]
    centre, covariance = np.zeros(width), np.eye(width)
    for _ in range(MAX_ITERATIONS):
        precisions = _observed_precisions(design.patterns, covariance)
        penalty = np.kron(ridge * np.eye(TERMS), np.linalg.inv(covariance))
        cubics = np.array([_state_cubic(*group, centre, precisions, penalty) for group in groups])
        mean = centre + np.einsum("nt,ntv->nv", design.terms, cubics[design.layout.state])
        residuals = _expected_residuals(design, mean, covariance, precisions)
        unexplained = covariance - covariance @ precisions @ covariance
        squares = (
            (residuals.T * weights) @ residuals
            + np.tensordot(pattern_weights, unexplained, 1)
            + ridge * (np.eye(width) + np.einsum("stv,stw->vw", cubics, cubics))
        )
        previous = covariance
        covariance = (squares + squares.T) / (2 * (weights.sum() + ridge))
        centre = np.average(mean + residuals, axis=0, weights=weights)
        if np.abs(covariance - previous).max() < TOLERANCE:
            break
    return mean, covariance


def _state_moments(design: _Design, rows: slice, weights: Floats) -> tuple[Ints, Floats, Floats]:
    """A state's patterns, and for each the cross-products of its terms with terms and data."""
    present = np.unique(design.pattern_of_row[rows])
    member = (design.pattern_of_row[rows] == present[:, None]) * weights[rows]
    weighted = member[:, None, :] * design.terms[rows].T
    with_ones = np.column_stack([np.ones(rows.stop - rows.start), design.data[rows]])
    return present, weighted @ design.terms[rows], weighted @ with_ones


def _state_cubic(
    present: Ints, gram: Floats, cross: Floats, centre: Floats, precisions: Floats, penalty: Floats
) -> Floats:
    """Generalised ridge regression on the observed cells: where EM would creep in many steps."""
    left = np.einsum("gtu,gvw->tvuw", gram, precisions[present]).reshape(penalty.shape)
    right = ((cross[..., 1:] - cross[..., :1] * centre) @ precisions[present]).sum(axis=0)
    return np.linalg.solve(left + penalty, right.ravel()).reshape(TERMS, -1)


def _observed_precisions(patterns: Ints, covariance: Floats) -> Floats:
    """For each pattern, the inverse covariance of what is seen, with zeros for what is not."""
    seen = patterns != MISSING
    both = seen[:, :, None] & seen[:, None, :]
    noise = (patterns != OBSERVED)[:, :, None] * np.eye(len(covariance))
    return np.linalg.inv(covariance * both + noise) * both


def _expected_residuals(
    design: _Design, mean: Floats, covariance: Floats, precisions: Floats
) -> Floats:
    residuals = design.data - mean
    for pattern in np.flatnonzero(design.patterns.any(axis=1)):
        rows = design.pattern_of_row == pattern
        residuals[rows] = residuals[rows] @ precisions[pattern] @ covariance
    return residuals


def _draw(
    design: _Design, mean: Floats, covariance: Floats, floor: Floats, rng: np.random.Generator
) -> Floats:
    """Rows that fall below the floor are drawn again; the caller clips the few that persist."""
    precisions = _observed_precisions(design.patterns, covariance)
    expected = mean + _expected_residuals(design, mean, covariance, precisions)
    completed = expected.copy()
    for pattern in np.flatnonzero(design.patterns.any(axis=1)):
        gaps = np.flatnonzero(design.patterns[pattern])
        unexplained = covariance - covariance @ precisions[pattern] @ covariance
        root = np.linalg.cholesky(unexplained[np.ix_(gaps, gaps)])
        rows = np.flatnonzero(design.pattern_of_row == pattern)
        for _ in range(MAX_REDRAWS):
            cells = np.ix_(rows, gaps)
            completed[cells] = expected[cells] + rng.normal(size=(len(rows), len(gaps))) @ root.T
            rows = rows[(completed[cells] < floor[gaps]).any(axis=1)]
            if len(rows) == 0:
                break
    return completed
