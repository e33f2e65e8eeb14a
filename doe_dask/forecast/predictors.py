"""What the pooled models see of a state in the year of the origin."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.forecast.history import History
from doe_dask.forecast.horizons import POPULATION, Series, median, recent_mean
from doe_dask.forecast.trend import WINDOW, change, lagged, rolling_trend, trailing

AUTOREGRESSION_LAGS = 3
LONGEST_GAP = 10


@dataclass(frozen=True)
class Predictors:
    """Arrays are (components, cases, columns)."""

    lags: Floats  # the last steps
    drift: Floats  # one column: the mean step of the last 20 years
    direct: Floats
    components: Floats

    @classmethod
    def of(cls, history: History, series: Series, state: Ints, year: Ints) -> Self:
        def table(columns: list[Floats]) -> Floats:
            own = [np.broadcast_to(each, series.logs.shape)[:, state, year] for each in columns]
            return np.stack(own, axis=-1)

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
