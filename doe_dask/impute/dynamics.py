"""
Estimate how a series moves:  y[t] = persistence * y[t-1] + push[t] + volatility[t] * shock[t].

The series is pulled slowly towards the level usual for its state's other variables and its era.
It is pushed by changes in those variables, by its own nearby changes and by other states' changes
in that year. Its volatility depends on the same things.
"""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import convolve1d
from sklearn.linear_model import GammaRegressor

from doe_dask.arrays import Floats, Ints
from doe_dask.impute.series import SeriesLayout, standardise

SHOCK_SCALES = 2.0 ** np.arange(-4, 6)
NEARBY_YEARS = 8.0
REGION_CODES = 100  # COW numbers the states of a region within one hundred
FEW_STEPS = 100
SMALL = 1e-3  # of the column's standard deviation: keeps the logarithm of no change finite
MAX_PULL = 0.5


@dataclass(frozen=True)
class Dynamics:
    """In a state's first row, `push` is the usual level and `volatility` the spread around it."""

    persistence: float
    push: Floats
    volatility: Floats
    scale_shares: Floats  # a shock is normal, with one of `SHOCK_SCALES`
    scale_persistence: float  # the chance that a shock has the scale of the one before
    shock_correlation: float  # between the shocks of one gap: a drift that lasts


@dataclass(frozen=True)
class _Steps:
    """The changes between successive observations."""

    start: Ints
    end: Ints
    years: Ints
    change: Floats
    weight: Floats


def fit_dynamics(
    layout: SeriesLayout, column: Floats, predictors: Floats, rng: np.random.Generator
) -> Dynamics:
    """Parameters for a column of variance 1, from one bootstrap sample of states."""
    weight = layout.bootstrap_states(rng)
    predictors = standardise(predictors)
    level, spread = _usual_level(layout, column, predictors, weight)
    start, end = layout.observed_pairs(column)
    years = layout.year[end] - layout.year[start]
    steps = _Steps(start, end, years, column[end] - column[start], weight[end])
    if len(end) == 0:
        return _follow_level(layout, level, spread)

    drivers = _drivers(layout, steps, np.column_stack([level, predictors]))
    total = drivers.cumsum(axis=0)
    distance = (level - column)[start] * np.minimum(years, 1 / MAX_PULL)
    design = np.column_stack([distance, total[end] - total[start]]) / np.sqrt(years)[:, None]
    target = steps.change / np.sqrt(years)
    slopes = _ridge(design, target, steps.weight)
    volatility = _volatility(layout, steps, target - design @ slopes, level, drivers)
    slopes = _ridge(design, target, steps.weight / volatility[end])  # calm series say more
    pull = float(slopes[0].clip(0, MAX_PULL))
    shocks = (target - design @ slopes) / volatility[end]
    # A trend does not outlive a break in statehood: across one, only the usual level moves.
    drift = np.where(layout.elapsed > 1, level - np.roll(level, 1), drivers @ slopes[1:])
    return Dynamics(
        persistence=1 - pull,
        push=np.where(layout.first, level, pull * np.roll(level, 1) + drift),
        volatility=np.where(layout.first, spread, volatility * np.sqrt(layout.elapsed)),
        scale_shares=_scale_shares(shocks, steps.weight),
        scale_persistence=_serial_correlation(np.log(np.abs(shocks) + SHOCK_SCALES[0]), steps, 1),
        shock_correlation=_serial_correlation(shocks.clip(-3, 3), steps, 2),
    )


def _usual_level(
    layout: SeriesLayout, column: Floats, predictors: Floats, weight: Floats
) -> tuple[Floats, float]:
    seen = ~np.isnan(column)
    design = np.column_stack([predictors, standardise(layout.era_terms(column))])
    design -= np.average(design[seen], axis=0, weights=weight[seen])
    mean = np.average(column[seen], weights=weight[seen])
    level = mean + design @ _ridge(design[seen], column[seen] - mean, weight[seen])
    level = level.clip(column[seen].min(), column[seen].max())
    # One more row, of the column's own variance, keeps a tiny panel from claiming a perfect fit.
    squares = np.append((column - level)[seen] ** 2, 1.0)
    return level, float(np.sqrt(np.average(squares, weights=np.append(weight[seen], 1.0))))


def _follow_level(layout: SeriesLayout, level: Floats, spread: float) -> Dynamics:
    """No state is seen twice, so nothing shows how series move: keep the distance to the level."""
    push = np.where(layout.first, level, level - np.roll(level, 1))
    shares = (SHOCK_SCALES == 1).astype(float)
    return Dynamics(1.0, push, spread * np.where(layout.first, 1, 0.1), shares, 0.0, 0.0)


def _ridge(design: Floats, target: Floats, weight: Floats) -> Floats:
    """The penalty is worth as many rows as there are columns, so it matters only in few data."""
    gram = (design.T * weight) @ design
    penalty = np.diag(gram) * len(gram) / len(design) + SMALL**2
    return np.linalg.solve(gram + np.diag(penalty), design.T @ (weight * target))


def _drivers(layout: SeriesLayout, steps: _Steps, complete: Floats) -> Floats:
    """What may explain each row's change. Nothing here uses that change itself."""
    rate = steps.change / steps.years
    rate = rate.clip(*np.quantile(rate, [0.005, 0.995]))
    trends = np.column_stack([np.ones(len(complete)), *_contexts(layout, steps, rate)])
    changes = np.diff(complete, axis=0, prepend=0)
    return np.hstack([changes, trends * layout.elapsed[:, None]]) * ~layout.first[:, None]


def _contexts(layout: SeriesLayout, steps: _Steps, values: Floats) -> list[Floats]:
    """Means of other steps' values: nearby, in the state, in the year, in the year and region."""
    total, count = np.zeros((2, len(layout.year)))
    total[steps.end], count[steps.end] = values, 1.0
    year = layout.year - layout.year.min()
    region = year + (year.max() + 1) * (layout.ccode // REGION_CODES)

    def group_mean(group: Ints, prior: Floats | float) -> Floats:
        others = np.bincount(group, total)[group] - total
        return (others + 3 * prior) / (np.bincount(group, count)[group] - count + 3)

    def nearby_sum(cells: Floats) -> Floats:
        grid = np.zeros((layout.state[-1] + 1, year.max() + 1))
        grid[layout.state, year] = cells
        lags = np.abs(np.arange(-3 * NEARBY_YEARS, 3 * NEARBY_YEARS + 1))
        kernel = np.exp(-lags / NEARBY_YEARS) * (lags > 0)
        return convolve1d(grid, kernel, mode="constant")[layout.state, year]

    in_state, in_year = group_mean(layout.state, values.mean()), group_mean(year, values.mean())
    nearby = (nearby_sum(total) + 0.5 * in_state) / (nearby_sum(count) + 0.5)
    return [nearby, in_state, in_year, group_mean(region, in_year)]


def _volatility(
    layout: SeriesLayout, steps: _Steps, residuals: Floats, level: Floats, drivers: Floats
) -> Floats:
    """The expected absolute shock of each row."""
    size = np.abs(residuals) + SMALL
    contexts = _contexts(layout, steps, size)
    if len(size) < FEW_STEPS:
        return contexts[0]
    moves = np.abs(drivers[:, : -len(contexts) - 1])
    features = np.column_stack(
        [
            np.log(contexts).T,
            np.log(moves + moves.mean(axis=0) + SMALL),
            level,
            np.roll(layout.first, 1),
            layout.last,
        ]
    )
    seen = features[steps.end]
    features = standardise(features.clip(seen.min(axis=0), seen.max(axis=0)))
    model = GammaRegressor(alpha=10 / len(size), tol=1e-3, max_iter=500)
    model.fit(features[steps.end], size, sample_weight=steps.weight)
    return model.predict(features).clip(SMALL, 1.0)


def _scale_shares(shocks: Floats, weight: Floats) -> Floats:
    """EM for a mixture of normals with fixed scales: heavy tails, but none beyond the data's."""
    squares = (np.abs(shocks).clip(max=3 * SHOCK_SCALES[-1])[:, None] / SHOCK_SCALES) ** 2
    density = np.exp(-0.5 * squares.clip(max=100)) / SHOCK_SCALES
    shares = np.full(len(SHOCK_SCALES), 1 / len(SHOCK_SCALES))
    for _ in range(50):
        shares *= (weight / (density @ shares)) @ density / weight.sum()
    return shares / shares.sum()


def _serial_correlation(values: Floats, steps: _Steps, lag: int) -> float:
    linked = steps.start[lag:] - steps.start[:-lag] == lag
    centred = values - values.mean()
    products = (centred[lag:] * centred[:-lag])[linked]
    return float(np.clip(products.sum() / (len(products) * centred.var() + 1.0), 0, 0.95))
