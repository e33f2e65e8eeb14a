"""The default imputer: each variable follows its state's own series, given the variables before."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.impute.bridges import Gaps, draw_bridges
from doe_dask.impute.dynamics import fit_dynamics
from doe_dask.impute.series import SeriesLayout, standardise

HEADROOM = 1.0  # on the asinh scale: a factor of e


def draw_capabilities(layout: SeriesLayout, values: Floats, rng: np.random.Generator) -> Floats:
    """
    The components from the most to the least complete, and then log CINC.

    CINC says nothing of a component's real gap, since it is published as the mean share of the
    components that are there. So it is imputed from them, and they never from it.
    """
    components = values[:, :-1].copy()
    order = np.argsort(np.isnan(components).sum(axis=0), kind="stable")
    for done, index in enumerate(order):
        column = components[:, index]
        drawn = draw_numbers(layout, column, components[:, order[:done]], rng)
        drawn = drawn.clip(0, _ceiling(layout, column))
        components[:, index] = _keep_zeros(layout, column, drawn, rng)
    cinc = draw_numbers(layout, values[:, -1], _log_mean_share(layout.year, components), rng)
    return np.column_stack([components, cinc])


def draw_numbers(
    layout: SeriesLayout, column: Floats, predictors: Floats, rng: np.random.Generator
) -> Floats:
    """A numeric column, completed."""
    centre, spread = np.nanmean(column), np.nanstd(column)
    if np.nanmin(column) == np.nanmax(column) or not np.isnan(column).any():
        return np.where(np.isnan(column), np.nanmin(column), column)
    scaled = (column - centre) / spread
    model = fit_dynamics(layout, scaled, predictors, rng)
    drawn = draw_bridges(scaled, Gaps.find(layout, column), model, rng) * spread + centre
    return np.where(np.isnan(column), drawn, column)


def draw_levels(
    layout: SeriesLayout, column: Floats, predictors: Floats, rng: np.random.Generator
) -> Floats:
    """
    A column of two or more levels, completed. Each year a state keeps its level or, at a rate
    estimated from the data, takes a new one from a logit on the predictors and the era.
    """
    seen, weight = ~np.isnan(column), layout.bootstrap_states(rng)
    design = standardise(np.column_stack([predictors, layout.era_terms(column)]))
    levels, codes = np.unique(column[seen], return_inverse=True)
    logit = LogisticRegression(C=0.1, tol=1e-3, max_iter=1000)
    usual = logit.fit(design[seen], codes, sample_weight=weight[seen]).predict_proba(design)
    usual = usual.clip(min=1e-9)

    start, end = layout.observed_pairs(column)
    visible = 1 - usual[end, np.searchsorted(levels, column[start])]
    exposure = weight[end] @ (visible * (layout.year[end] - layout.year[start]))
    chance = (weight[end] @ (column[start] != column[end]) + 0.5) / (exposure + 1)
    stay = np.where(layout.first, 0.0, (1 - min(chance, 1.0)) ** layout.elapsed)
    allowed = (column[:, None] == levels) | ~seen[:, None]
    return levels[_draw_chain(layout, stay, usual, allowed.astype(float), rng)]


def _draw_chain(
    layout: SeriesLayout, stay: Floats, usual: Floats, evidence: Floats, rng: np.random.Generator
) -> Ints:
    """Filter backwards and sample forwards, all states at once."""
    age = np.arange(len(stay)) - np.flatnonzero(layout.first)[layout.state]
    by_age = [np.flatnonzero(age == step) for step in range(age.max() + 1)]
    for rows in by_age[:0:-1]:
        renewed = (usual[rows] * evidence[rows]).sum(axis=1) * (1 - stay[rows])
        evidence[rows - 1] *= stay[rows, None] * evidence[rows] + renewed[:, None]
        evidence[rows - 1] /= evidence[rows - 1].sum(axis=1, keepdims=True)
    codes = np.zeros(len(stay), dtype=np.int64)
    for rows in by_age:
        prior = usual[rows] * (1 - stay[rows, None])
        prior[np.arange(len(rows)), codes[rows - 1]] += stay[rows]
        codes[rows] = (prior * evidence[rows] / rng.exponential(size=prior.shape)).argmax(axis=1)
    return codes


def _ceiling(layout: SeriesLayout, column: Floats) -> Floats:
    """No shock takes a state far above both its own nearest values and the year's leader."""
    nearest = np.fmax(*layout.neighbours(column))[:, 0]
    leader = pd.Series(column).groupby(layout.year).transform("max").to_numpy()
    return np.nan_to_num(np.maximum(nearest, leader) + HEADROOM, nan=np.inf)


def _keep_zeros(
    layout: SeriesLayout, column: Floats, drawn: Floats, rng: np.random.Generator
) -> Floats:
    """A gap with only zeros at its ends is zero as often as observed rows so placed are."""
    gaps, zero = Gaps.find(layout, column), column == 0
    rows = np.arange(len(column))

    def zero_at(offset: int) -> Bools:
        other = (rows + offset) % len(rows)
        return zero[other] & (layout.state[other] == layout.state)

    for start, length, before, after in zip(
        gaps.start, gaps.length, gaps.has_before, gaps.has_after, strict=True
    ):
        ends = [start - 1] * int(before) + [start + length] * int(after)
        if ends and zero[ends].all():
            middle = start + length // 2
            alike = np.all([zero_at(end - middle) for end in ends], axis=0) & ~np.isnan(column)
            if rng.random() < (zero[alike].sum() + 1) / (alike.sum() + 1):
                drawn[start : start + length] = 0.0
    return drawn


def _log_mean_share(year: Ints, components: Floats) -> Floats:
    """Log CINC as the completed components imply it. The asinh scale's theta cancels in a share."""
    raw, index = np.sinh(components), year - year.min()
    totals = np.column_stack([np.bincount(index, column)[index] for column in raw.T])
    return np.log((raw / totals.clip(min=1e-12)).mean(axis=1, keepdims=True) + 1e-9)
