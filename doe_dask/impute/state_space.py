"""
The default imputer: each variable follows its state's own series, given the variables before.

A series moves as  y[t] = persistence * y[t-1] + push[t] + volatility[t] * shock[t].
It is pulled slowly towards the level usual for its state's other variables and its era. It is
pushed by changes in those variables, by its own nearby changes and by other states' changes in
that year. Its volatility depends on the same things.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import convolve1d
from sklearn.linear_model import GammaRegressor, LogisticRegression

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.impute.panel import SeriesLayout, standardise

SHOCK_SCALES = 2.0 ** np.arange(-4, 6)
NEARBY_YEARS = 8.0
REGION_CODES = 100  # COW numbers the states of a region within one hundred
FEW_STEPS = 100
SMALL = 1e-3  # of the column's standard deviation: keeps the logarithm of no change finite
MAX_PULL = 0.5
CANDIDATES = 128
BATCH_CELLS = 4096
HEADROOM = 1.0  # on the asinh scale: a factor of e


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

    # The series lie end to end, each out of the next one's reach.
    lags = np.abs(np.arange(-3 * NEARBY_YEARS, 3 * NEARBY_YEARS + 1))
    place = np.where(layout.first, int(lags[0]) + 1, layout.elapsed).cumsum()

    def nearby_sum(cells: Floats) -> Floats:
        kernel = np.exp(-lags / NEARBY_YEARS) * (lags > 0)
        return convolve1d(np.bincount(place, cells), kernel, mode="constant")[place]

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
    squares = (np.abs(shocks).clip(max=3 * SHOCK_SCALES[-1]) / SHOCK_SCALES[:, None]) ** 2
    density = np.exp(-0.5 * squares.clip(max=100)) / SHOCK_SCALES[:, None]
    shares = np.full(len(SHOCK_SCALES), 1 / len(SHOCK_SCALES))
    for _ in range(50):
        shares *= density @ (weight / (shares @ density)) / weight.sum()
    return shares / shares.sum()


def _serial_correlation(values: Floats, steps: _Steps, lag: int) -> float:
    linked = steps.start[lag:] - steps.start[:-lag] == lag
    centred = values - values.mean()
    products = (centred[lag:] * centred[:-lag])[linked]
    return float(np.clip(products.sum() / (len(products) * centred.var() + 1.0), 0, 0.95))


@dataclass(frozen=True)
class Gaps:
    """Runs of missing rows, with whether an observation of the same state adjoins each end."""

    start: Ints
    length: Ints
    has_before: Bools
    has_after: Bools

    @classmethod
    def find(cls, layout: SeriesLayout, column: Floats) -> "Gaps":
        missing = np.isnan(column)
        start = np.flatnonzero(missing & (layout.first | ~np.roll(missing, 1)))
        end = np.flatnonzero(missing & (layout.last | ~np.roll(missing, -1)))
        return cls(start, end - start + 1, ~layout.first[start], ~layout.last[end])


def draw_bridges(column: Floats, gaps: Gaps, model: Dynamics, rng: np.random.Generator) -> Floats:
    """The column with its gaps filled. Gaps of one length are drawn together."""
    filled = column.copy()
    for length in np.unique(gaps.length):
        alike = np.flatnonzero(gaps.length == length)
        for batch in np.array_split(alike, 1 + len(alike) * length // BATCH_CELLS):
            # The last of these rows is the observation after the gap, where there is one.
            rows = (gaps.start[batch, None] + np.arange(length + 1)) % len(column)
            before = np.where(gaps.has_before[batch], column[rows[:, 0] - 1], np.nan)
            after = np.where(gaps.has_after[batch], column[rows[:, -1]], np.nan)
            filled[rows[:, :-1]] = _draw_paths(rows, before, after, model, rng)[:, :-1]
    return filled


def _draw_paths(
    rows: Ints, before: Floats, after: Floats, model: Dynamics, rng: np.random.Generator
) -> Floats:
    """
    Given the scales of its shocks a path is normal. Scales are drawn by importance resampling,
    by how well they explain the far end; a free path is then bent to meet that end exactly.
    """
    count, length = rows.shape
    lag = np.arange(length)[None, :] - np.arange(length)[:, None]
    carry = np.triu(model.persistence ** np.abs(lag))  # from a shock (row) to a later value
    push = model.push[rows]
    push[:, 0] += model.persistence * np.nan_to_num(before)
    miss = np.nan_to_num(after - push @ carry[:, -1])

    sizes = _candidate_scales((count, CANDIDATES, length), model, rng)
    shared = np.full((count, 1, length), model.shock_correlation)
    sizes[np.isnan(before), :, 0], shared[np.isnan(before), :, 0] = 1.0, 0.0
    sizes *= model.volatility[rows][:, None, :]
    separate, common = sizes * np.sqrt(1 - shared), sizes * np.sqrt(shared)
    variance = separate**2 @ carry[:, -1] ** 2 + (common @ carry[:, -1]) ** 2
    fit = -0.5 * (np.log(variance) + miss[:, None] ** 2 / variance) * ~np.isnan(after)[:, None]
    chosen = np.arange(count), (fit + rng.gumbel(size=fit.shape)).argmax(axis=1)
    separate, common, variance = separate[chosen], common[chosen], variance[chosen]

    shocks = separate * rng.normal(size=rows.shape) + common * rng.normal(size=(count, 1))
    with_end = separate**2 * carry[:, -1] + common * (common @ carry[:, -1])[:, None]
    bend = np.where(np.isnan(after), 0.0, (miss - shocks @ carry[:, -1]) / variance)
    return (push + shocks + with_end * bend[:, None]) @ carry


def _candidate_scales(shape: tuple[int, ...], model: Dynamics, rng: np.random.Generator) -> Floats:
    # As `rng.choice` would draw them, but among so few, counting is quicker than its search.
    ends, chance = model.scale_shares.cumsum(), rng.random(shape)
    fresh = sum((chance >= end for end in ends[:-1] / ends[-1]), np.zeros(shape, np.uint8))
    renewed = rng.random(shape) >= model.scale_persistence
    source = np.maximum.accumulate(renewed * np.arange(shape[-1]), axis=-1)
    return SHOCK_SCALES.take(np.take_along_axis(fresh, source, axis=-1))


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
    year = layout.year - layout.year.min()
    leader = np.full(year.max() + 1, np.nan)
    np.fmax.at(leader, year, column)
    return np.nan_to_num(np.maximum(nearest, leader[year]) + HEADROOM, nan=np.inf)


def _keep_zeros(
    layout: SeriesLayout, column: Floats, drawn: Floats, rng: np.random.Generator
) -> Floats:
    """A gap with only zeros at its ends is zero as often as observed rows so placed are."""
    gaps, zero = Gaps.find(layout, column), column == 0
    rows = np.arange(len(column))

    @cache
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
