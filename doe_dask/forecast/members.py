"""
The six forecasts that are combined, each fitted on all states at once, and what they see.

The nets and the trees take training rows `known` with their `targets` and `counts` (rows, outputs),
where a count is a weight and is zero for an unknown target, and predict `wanted`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.forecast.history import HORIZONS, POPULATION, History, Series, median, recent_mean
from doe_dask.forecast.trend import WINDOW, change, lagged, rolling_trend, trailing, unknown_parts
from doe_dask.learners.base import standardisation
from doe_dask.learners.nets_kernel import LANES, fit_nets, in_blocks

AUTOREGRESSION_LAGS = 3
LONGEST_GAP = 10
NAIVE = ("no_change", "drift", "autoregression")  # which any other forecast must beat
MEMBERS = (*NAIVE, "direct_net", "component_net", "xgboost")
REFIT = 5  # models are fitted in years that are multiples of this
TRAINING_YEARS, HALF_LIFE = 50, 20
TAIL = 0.002  # this share of the changes at each end is cut back to the rest

NETS, HIDDEN_UNITS, DECAY, NET_STEPS = 2, 6, 2.0, 80  # the decay is for each output
START_RANGE = 0.7
ROUNDS, HORIZONS_A_ROW = 60, 2
BOOSTING = {"max_depth": 4, "eta": 0.08, "min_child_weight": 50, "max_bin": 32, "nthread": 1}


def _sizes(targets: Floats, counts: Floats) -> Floats:
    """Each output's root mean square."""
    return np.sqrt((counts * targets**2).sum(axis=0) / counts.sum(axis=0).clip(1e-9)).clip(1e-9)


def net_forecast(
    known: Floats, targets: Floats, counts: Floats, wanted: Floats, rng: np.random.Generator
) -> Floats:
    mean, scale = standardisation(known)
    # asinh keeps one wild year from saturating every unit.
    known, wanted = (
        np.c_[np.arcsinh((rows - mean) / scale), np.ones(len(rows))] for rows in (known, wanted)
    )
    sizes, n_outputs = _sizes(targets, counts), targets.shape[1]
    split = HIDDEN_UNITS * known.shape[1]
    end = split + n_outputs * (HIDDEN_UNITS + 1)
    padding = (0, -end % LANES)
    data = in_blocks(known), in_blocks(np.c_[targets / sizes, counts])
    curvature = np.repeat([0.03 * n_outputs, 0.5], [split, end - split]) * counts.sum(axis=0).max()
    units = np.pad((curvature + 2 * DECAY * n_outputs) ** -0.5, padding).astype(np.float32)
    starts = rng.uniform(-START_RANGE, START_RANGE, (NETS, end))
    nets = np.pad(starts, ((0, 0), padding)).astype(np.float32)
    fit_nets(*data, HIDDEN_UNITS, DECAY * n_outputs, nets, units, NET_STEPS, 1e-5, linear=True)
    forecast = np.zeros((len(wanted), n_outputs))
    for weights in nets:
        signals = wanted @ weights[:split].reshape(HIDDEN_UNITS, -1).T
        hidden = np.c_[1 / (1 + np.exp(-signals)), np.ones(len(wanted))]
        forecast += hidden @ weights[split:end].reshape(n_outputs, -1).T
    return forecast * sizes / NETS


def boosted_forecast(
    known: Floats, targets: Floats, counts: Floats, wanted: Floats, rng: np.random.Generator
) -> Floats:
    """One model for all horizons, which takes the horizon as an input."""
    import xgboost

    sizes, n_horizons = _sizes(targets, counts), targets.shape[1]
    row = np.arange(len(known)).repeat(HORIZONS_A_ROW)
    chances = np.arange(1, n_horizons + 1) ** -0.7  # neighbouring long horizons are much alike
    horizon = rng.choice(n_horizons, len(row), p=chances / chances.sum())
    row, horizon = (index[counts[row, horizon] > 0] for index in (row, horizon))
    if not len(row):
        return np.zeros((len(wanted), n_horizons))
    training = xgboost.QuantileDMatrix(
        np.c_[known[row], horizon],
        (targets / sizes)[row, horizon],
        weight=counts[row, horizon],
        max_bin=BOOSTING["max_bin"],
        nthread=1,
    )
    booster = xgboost.train(BOOSTING, training, ROUNDS)
    grid = np.c_[wanted.repeat(n_horizons, axis=0), np.tile(np.arange(n_horizons), len(wanted))]
    return booster.inplace_predict(grid).reshape(len(wanted), n_horizons) * sizes


def naive_forecasts(
    known_lags: Floats, known_changes: Floats, lags: Floats, drift: Floats
) -> Floats:
    """
    Shape (3, cases, horizons). The autoregression is a least-squares fit, for each horizon, of
    `known_changes` (cases, horizons; NaN where unknown) on a constant and the last steps.
    """
    known_design, design = (np.c_[np.ones(len(rows)), rows] for rows in (known_lags, lags))
    slopes = [
        np.linalg.lstsq(known_design[~np.isnan(changes)], changes[~np.isnan(changes)])[0]
        for changes in known_changes.T
    ]
    extended = np.outer(drift, np.arange(1, len(slopes) + 1))
    return np.stack([np.zeros_like(extended), extended, design @ np.transpose(slopes)])


@dataclass(frozen=True)
class Predictors:
    """What the models see of a state at the origin. Arrays are (components, cases, columns)."""

    lags: Floats  # the last steps
    drift: Floats  # one column: the mean step of the last 20 years
    direct: Floats
    components: Floats

    @classmethod
    def of(cls, history: History, series: Series, state: Ints, year: Ints) -> Self:
        def table(columns: list[Floats]) -> Floats:
            panels = (np.broadcast_to(column, series.logs.shape) for column in columns)
            return np.stack([panel[:, state, year] for panel in panels], axis=-1)

        steps = np.nan_to_num(series.steps)
        lags = [lagged(steps, lag, 0.0) for lag in range(AUTOREGRESSION_LAGS)]
        drift, shared = recent_mean(series.steps, WINDOW), _circumstances(history, series)
        return cls(
            lags=table(lags),
            drift=table([drift]),
            direct=table([*lags, drift, *_increments(series), *shared]),
            components=table([*_change_components(steps), *shared]),
        )


def _increments(series: Series) -> list[Floats]:
    spliced = np.where(series.seen, series.level - series.jumps, np.nan)
    return [
        recent_mean(series.steps, 5),
        np.nan_to_num(median(trailing(series.steps, 9), axis=-1)),
        np.nan_to_num(spliced - median(trailing(spliced, 5), axis=-1)),
        np.nan_to_num(spliced - np.fmax.reduce(trailing(spliced, 10), axis=-1)),
        *recent_mean(series.steps, 3),  # of each of the six components
    ]


def _change_components(steps: Floats) -> list[Floats]:
    """A young state's series counts as flat before its first year."""
    path = np.pad(steps, ((0, 0), (0, 0), (WINDOW + 1, 0))).cumsum(axis=-1)
    trend = rolling_trend(path)
    columns = [*trend, *map(change, trend), *trend.slope]
    return [column[..., WINDOW + 1 :] for column in columns]


def _circumstances(history: History, series: Series) -> list[Floats]:
    def of_median_state(values: Floats) -> Floats:
        among = history.member & (series.level > 0)
        return np.nan_to_num(median(np.where(among, values, np.nan), axis=1))[:, None]

    per_head = series.level - series.level[POPULATION]
    entered, under_way = np.log1p(history.conflict)
    return [
        1.0 * (series.level == 0),
        1.0 - series.seen,
        np.minimum(series.age, LONGEST_GAP),
        series.experience(),
        series.volatility(),
        series.level - of_median_state(series.level),
        per_head - of_median_state(per_head),
        recent_mean(of_median_state(series.steps), 5),
        entered,
        under_way,
        under_way - recent_mean(under_way, 5),
    ]


def _winsorised(changes: Floats) -> Floats:
    """Without the wildest values. A gap takes the value of the horizon before it."""
    trimmed = np.zeros_like(changes)
    for horizon, column in enumerate(changes.T):
        known = ~np.isnan(column)
        trimmed[:, horizon] = trimmed[:, horizon - 1] if horizon else 0.0
        if known.any():
            bounds = np.quantile(column[known], [TAIL, 1 - TAIL])
            trimmed[known, horizon] = column[known].clip(*bounds)
    return trimmed


def member_forecasts(history: History, refit: int, seed: int) -> Floats:
    """
    Changes from each state-year since `refit`, of shape (components, members, cases, horizons),
    by models that are fitted on what was known in `refit`.
    """
    past = history.until(refit)
    series, cases = Series.of(past), past.cases(refit - TRAINING_YEARS, refit - 1)
    known, outcomes = Predictors.of(past, series, *cases), series.outcomes(*cases, spliced=True)
    recency = 0.5 ** ((refit - 1 - past.first_year - cases[1]) / HALF_LIFE)
    series, cases = Series.of(history), history.cases(refit, history.last_year)
    wanted = Predictors.of(history, series, *cases)

    forecasts = []
    for j, changes in enumerate(outcomes):
        rng = np.random.default_rng([seed, j])
        targets, counts = _winsorised(changes), recency[:, None] * ~np.isnan(changes)
        direct = known.direct[j], targets, counts, wanted.direct[j], rng
        terms = np.hstack(list(unknown_parts(targets))), np.tile(counts, 3)
        by_term = net_forecast(known.components[j], *terms, wanted.components[j], rng)
        forecasts.append(
            [
                *naive_forecasts(known.lags[j], changes, wanted.lags[j], wanted.drift[j]),
                net_forecast(*direct),
                by_term.reshape(-1, 3, HORIZONS).sum(axis=1),
                boosted_forecast(*direct),
            ]
        )
    floor = -series.level[:, None, cases[0], cases[1], None]  # nothing falls below zero
    return np.maximum(forecasts, floor).astype(np.float32)
