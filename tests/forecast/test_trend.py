import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from doe_dask.forecast.trend import WINDOW, change, recombine, rolling_trend, unknown_parts

series = arrays(float, st.integers(WINDOW + 11, 60), elements=st.floats(-10, 10))


@given(series)
def test_true_components_recombine_into_the_true_change(logs):
    slope, residual, shift = rolling_trend(logs)
    rebuilt = recombine(change(slope), shift, change(residual))
    np.testing.assert_allclose(rebuilt[WINDOW:], np.diff(logs)[WINDOW - 1 :], atol=1e-11)


@given(series)
def test_trend_is_numpys_least_squares_line(logs):
    slope, intercept = np.polyfit(np.arange(WINDOW), logs[-WINDOW:], 1)
    trend = rolling_trend(logs)
    expected = slope, logs[-1] - intercept - slope * (WINDOW - 1)
    np.testing.assert_allclose((trend.slope[-1], trend.residual[-1]), expected, atol=1e-10)


@given(series)
def test_unknown_parts_are_what_the_future_adds_to_each_term(logs):
    def terms(values):
        slope, residual, shift = (part[-10:] for part in rolling_trend(values))
        return np.stack([9.5 * slope, shift.cumsum() / 20, residual])

    flat, path = np.r_[logs[:-10], [logs[-11]] * 10], logs[-10:] - logs[-11]
    np.testing.assert_allclose(unknown_parts(path), terms(logs) - terms(flat), atol=1e-10)
    np.testing.assert_allclose(unknown_parts(path).sum(axis=0), path, atol=1e-10)
