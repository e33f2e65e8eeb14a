"""The six forecasts that are combined, each fitted on all states at once."""

import numpy as np

from doe_dask.arrays import Floats
from doe_dask.forecast.baselines import NAIVE, naive_forecasts
from doe_dask.forecast.history import History
from doe_dask.forecast.horizons import HORIZONS, Series
from doe_dask.forecast.predictors import Predictors
from doe_dask.forecast.trend import unknown_parts

MEMBERS = (*NAIVE, "direct_net", "component_net", "xgboost")
REFIT = 5  # models are fitted in years that are multiples of this
TRAINING_YEARS, HALF_LIFE = 50, 20
TAIL = 0.002  # this share of the changes at each end is cut back to the rest


def _tamed(changes: Floats) -> Floats:
    """Without the wildest values. A gap takes the value of the horizon before it."""
    tamed = np.zeros_like(changes)
    for horizon, column in enumerate(changes.T):
        known = ~np.isnan(column)
        tamed[:, horizon] = tamed[:, horizon - 1] if horizon else 0.0
        if known.any():
            bounds = np.quantile(column[known], [TAIL, 1 - TAIL])
            tamed[known, horizon] = column[known].clip(*bounds)
    return tamed


def member_forecasts(history: History, refit: int, seed: int) -> Floats:
    """
    Changes from each state-year since `refit`, of shape (components, members, cases, horizons),
    by models that are fitted on what was known in `refit`.
    """
    from doe_dask.forecast.regressors import boosted_forecast, net_forecast

    past = history.until(refit)
    series, cases = Series.of(past), past.cases(refit - TRAINING_YEARS, refit - 1)
    known, outcomes = Predictors.of(past, series, *cases), series.outcomes(*cases, spliced=True)
    recency = 0.5 ** ((refit - 1 - past.first_year - cases[1]) / HALF_LIFE)
    series, cases = Series.of(history), history.cases(refit, history.last_year)
    wanted = Predictors.of(history, series, *cases)

    forecasts = []
    for j, changes in enumerate(outcomes):
        rng = np.random.default_rng([seed, j])
        targets, counts = _tamed(changes), recency[:, None] * ~np.isnan(changes)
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
