from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from statsmodels.tsa.ar_model import AutoReg

from doe_dask.common.messages import InputError
from doe_dask.forecast.combination import (
    SHRINKAGE,
    Record,
    combine,
    convex_weights,
    draw_paths,
    earliest_origin,
)
from doe_dask.forecast.history import History, Series, count_spells, to_raw
from doe_dask.forecast.members import Predictors, boosted_forecast, naive_forecasts, net_forecast
from doe_dask.forecast.tables import backtest_table, breaks_table
from doe_dask.learners.nets_kernel import in_blocks, make_problem, penalised_error


def random_walks(states=60, years=60, drift=0.02, noise=0.01):
    """The noise is shared by a state's components, in part."""
    rng = np.random.default_rng(0)
    shocks = 0.8 * rng.normal(size=(states, years)) + 0.6 * rng.normal(size=(6, states, years))
    raw = to_raw(3 + (drift + noise * shocks).cumsum(axis=-1))
    member = np.ones((states, years), bool)
    return History(np.arange(1, states + 1), 1900, member, raw, np.zeros((2, states, years)))


def record_with_true_drift(history):
    """The first member says no change and the second knows the drift; the rest are far off."""
    cases = history.member.sum()
    paths = np.outer([0, 0.02, 1, 1, 1, 1], np.arange(1, 11))
    return Record.of(history, 1900, [np.broadcast_to(paths[:, None], (6, 6, cases, 10))])


def test_a_break_is_found_and_is_not_taken_for_growth():
    history = random_walks()
    history.raw[5, :, 40:] *= 2
    series, cases = Series.of(history), history.cases(1939, 1939)
    assert breaks_table(history).values.tolist() == [["upop", 1940]]
    assert series.outcomes(*cases, spliced=False)[5, :, 4].mean() == pytest.approx(0.4, abs=0.01)
    assert series.outcomes(*cases, spliced=True)[5, :, 4].mean() == pytest.approx(0.1, abs=0.01)
    drift = Predictors.of(history, series, *history.cases(1941, 1941)).drift
    assert drift[5].mean() == pytest.approx(0.02, abs=0.002)


def test_gaps_zeros_young_and_unseen_series_all_get_inputs():
    history = random_walks()
    history.raw[0, 0] = 0
    history.raw[1, 1, 55:] = history.raw[3, 2] = history.raw[:, 3, :59] = np.nan
    history.member[3, :59] = False
    series = Series.of(history)
    assert series.level[1, 1, -1] == series.logs[1, 1, 54]
    assert series.age[1, 1, -1] == 5
    assert not series.seen[3, 2, -1]
    assert series.level[3, 2, -1] == pytest.approx(series.level[4, 2, -1], abs=0.05)
    for table in vars(Predictors.of(history, series, *history.cases(1959, 1959))).values():
        assert table.shape[1] == 60
        assert np.isfinite(table).all()


def test_spells_count_where_they_begin_and_while_they_last():
    spells = pd.DataFrame(
        {"ccode": [2, 2, 9], "start": [1900, 1901, 1901], "end": [1902, 1901, 1905]}
    )
    counts = count_spells(spells, np.array([2]), np.arange(1899, 1904))
    assert counts[:, 0].tolist() == [[0, 1, 1, 0, 0], [0, 1, 2, 1, 0]]


def test_autoregression_is_statsmodels():
    steps = np.random.default_rng(1).normal(0.1, 1, 80)
    lags = np.column_stack([steps[2:], steps[1:-1], steps[:-2]])
    ours = naive_forecasts(lags[:-1], steps[3:, None], lags[-1:], np.array([0.3]))
    assert ours.ravel() == pytest.approx([0, 0.3, AutoReg(steps, 3).fit().forecast(1)[0]])


@pytest.mark.parametrize("regressor", [net_forecast, boosted_forecast])
def test_regressors_learn_a_curve_and_ignore_unknown_targets(regressor):
    rng = np.random.default_rng(2)
    x = rng.uniform(-2, 2, (3000, 3))
    truth = np.c_[x[:, 0].clip(0), np.tanh(2 * x[:, 1])]
    counts = (rng.random(truth.shape) < 0.7) * 1.0
    forecast = regressor(x, np.where(counts, truth, 50), counts, x[:300], rng)
    assert ((forecast - truth[:300]) ** 2).mean() < 0.05 * truth.var(axis=0).mean()  # a line: 0.15


def test_the_nets_gradient_is_the_slope_of_its_error():
    rng = np.random.default_rng(4)
    problem = make_problem(*(in_blocks(rng.random((90, k))) for k in (4, 6)), 5, 0.5, 64, True)
    weights, gradient = rng.normal(size=64).astype(np.float32), np.zeros(64, np.float32)
    slopes = [
        penalised_error(problem, weights + step, gradient)
        - penalised_error(problem, weights - step, gradient)
        for step in np.eye(64, dtype=np.float32) / 100
    ]
    penalised_error(problem, weights, gradient)
    np.testing.assert_allclose(gradient, 50 * np.array(slopes), rtol=0.01, atol=0.02)


def test_convex_weights_are_scipys():
    errors = np.random.default_rng(3).normal(size=(4, 200)) * [[1], [2], [1.5], [9]]
    errors[3] += 20 * errors[0]
    loss = errors @ errors.T / (errors**2).sum(axis=1).min() + SHRINKAGE * np.eye(4)
    simplex = {"bounds": [(0, 1)] * 4, "constraints": {"type": "eq", "fun": lambda w: w.sum() - 1}}
    best = minimize(lambda w: w @ loss @ w, np.full(4, 0.25), tol=1e-12, **simplex)
    np.testing.assert_allclose(convex_weights(errors), best.x, atol=1e-5)


def test_backtest_finds_the_known_errors_and_coverage_of_random_walks():
    table = backtest_table(record_with_true_drift(random_walks()), 1935, 1958)
    at_four = table[table["horizon"] == 4].mean(numeric_only=True)
    assert at_four["no_change"] == pytest.approx(np.hypot(0.08, 0.02), rel=0.03)
    assert at_four["pooled"] == pytest.approx(0.02, rel=0.08)
    assert at_four["coverage_80"] == pytest.approx(0.8, abs=0.03)


def test_paths_have_the_intervals_and_the_dependence_of_the_errors():
    history = random_walks()
    history.raw[0, :5] = 0
    record = record_with_true_drift(history)
    forecast = combine(record, 1959)
    paths = draw_paths(record, forecast, 200, seed=1)
    assert (paths[:, 0, :5] == 0).all()
    inside = (forecast.quantile(0.1) <= paths) & (paths <= forecast.quantile(0.9))
    assert inside[:, 1:].mean() == pytest.approx(0.8, abs=0.01)
    errors = paths - paths.mean(axis=0)

    def correlation(one, other):
        return np.corrcoef(one.ravel(), other.ravel())[0, 1]

    assert correlation(errors[:, 1, :, 3], errors[:, 1, :, 8]) == pytest.approx(2 / 3, abs=0.07)
    assert correlation(errors[:, 1, :, 3], errors[:, 2, :, 3]) == pytest.approx(0.64, abs=0.07)


def test_a_short_or_interrupted_history_is_refused():
    history = random_walks()
    assert earliest_origin(history) == 1930
    member = history.member & (np.arange(60) != 40)
    for short in history.until(1925), replace(history, member=member):
        with pytest.raises(InputError, match="more than 30 years"):
            earliest_origin(short)
