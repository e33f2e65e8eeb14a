from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.imputation import measure, read_mask, read_panel
from doe_dask.common.messages import InputError
from doe_dask.data.study import Variable
from doe_dask.impute.bootstrap_em import bootstrap_weights, zero_prior_cells
from doe_dask.impute.diagnostics import overimpute, without_cells
from doe_dask.impute.methods import METHODS, impute_panel
from doe_dask.impute.panel import SeriesLayout
from doe_dask.impute.state_space import SHOCK_SCALES, Dynamics, Gaps, draw_bridges

both_methods = pytest.mark.parametrize("method", METHODS)
REGIME = Variable("regime", "categorical", levels=("a", "b", "unused", "c"))


def add_column(panel, variable, column):
    values = np.column_stack([panel.values, column])
    return replace(panel, values=values, variables=(*panel.variables, variable))


@both_methods
@pytest.mark.filterwarnings("error")
@given(
    st.integers(1, 8), st.integers(1, 25), st.sampled_from([0, 0.1, 0.5, 0.9]), st.integers(0, 99)
)
def test_awkward_panels_are_completed_with_valid_values(
    make_panel, method, states, years, missing, seed
):
    rng, panel = np.random.default_rng(seed), make_panel(states, years, seed)
    count = len(panel.year)
    panel = add_column(panel, Variable("gdp"), rng.lognormal(20, 2, count))
    panel = add_column(panel, Variable("major", "binary"), rng.integers(2, size=count))
    panel = add_column(panel, REGIME, rng.choice([0, 1, 3], count))
    panel.values[panel.ccode == 2, 0] = 0
    panel.values[:, 5] = 0.1
    hidden = rng.random(panel.values.shape) < missing
    if missing:
        hidden[panel.ccode == 12, 3] = hidden[panel.year == 1952, 7:] = True
    hidden[0] = False
    exists = rng.random(count) < 0.8
    exists[0] = True
    values = np.where(hidden, np.nan, panel.values)[exists]
    panel = replace(panel, ccode=panel.ccode[exists], year=panel.year[exists], values=values.copy())

    completed = impute_panel(panel, method, seed)

    np.testing.assert_array_equal(panel.values, values)
    np.testing.assert_array_equal(completed[~hidden[exists]], values[~hidden[exists]])
    assert np.isfinite(completed).all()
    assert (completed[:, :6] >= 0).all() and (completed[:, 6] <= 0).all()
    assert (completed[:, 5] == 0.1).all()
    assert set(completed[:, 8]) <= {0, 1} and set(completed[:, 9]) <= {0, 1, 3}


@both_methods
def test_capabilities_depend_on_the_seed_and_not_on_covariates(make_panel, method):
    plain = make_panel()
    wide = add_column(plain, Variable("x"), plain.values[:, 0] ** 2)
    hidden = np.random.default_rng(0).random(wide.values.shape) < 0.1
    plain, wide = without_cells(plain, hidden[:, :7]), without_cells(wide, hidden)
    first = impute_panel(wide, method, 1)
    np.testing.assert_array_equal(first, impute_panel(wide, method, 1))
    np.testing.assert_array_equal(first[:, :7], impute_panel(plain, method, 1))
    assert (first != impute_panel(wide, method, 2))[hidden].mean() > 0.9


@both_methods
def test_levels_are_not_treated_as_numbers(make_panel, method):
    panel = make_panel(states=30)
    truth = np.where(panel.ccode % 30 == 2, 1, np.where(panel.year < 1970, 0, 3))
    hidden = (np.abs(panel.year - 1970) < 4) & (panel.ccode < 100)
    drawn = impute_panel(add_column(panel, REGIME, np.where(hidden, np.nan, truth)), method, 0)
    assert np.mean((drawn[hidden, 7] == 1) == (truth[hidden] == 1)) > 0.9


@both_methods
def test_a_covariate_never_observed_follows_a_related_one(make_panel, method):
    panel, rng = make_panel(states=40), np.random.default_rng(0)
    first = rng.normal(size=len(panel.year))
    second = first + rng.normal(0, 0.1, len(first))
    panel = add_column(panel, Variable("second"), np.where(panel.ccode < 50, np.nan, second))
    drawn = impute_panel(add_column(panel, Variable("first"), first), method, 0)[:, 7]
    assert np.std((drawn - second)[panel.ccode < 50]) < 0.5


def test_an_empty_column_or_unknown_method_is_named(make_panel):
    panel = make_panel(3, 3)
    with pytest.raises(InputError, match="'gdp' has no value"):
        impute_panel(add_column(panel, Variable("gdp"), np.full(9, np.nan)), "state-space", 0)
    with pytest.raises(InputError, match="bootstrap-em, state-space"):
        impute_panel(panel, "mice", 0)


def test_zero_priors_follow_the_papers_rule():
    series = np.array([np.nan, 0, np.nan, 0, np.nan, 5, 0, np.nan, 0, np.nan, 0, np.nan])
    layout, _ = SeriesLayout.sort(np.repeat([2, 20], [9, 3]), np.arange(12))
    assert np.flatnonzero(zero_prior_cells(layout, series[:, None])).tolist() == [0, 2, 9]


def test_the_bootstrap_never_starves_a_short_lived_state():
    state, rng = np.repeat([0, 1], [2, 500]), np.random.default_rng(0)
    weights = np.array([bootstrap_weights(state, rng) for _ in range(50)])
    assert (weights[:, :2] == 1).all()
    assert (weights[:, 2:] == 0).mean() == pytest.approx(np.exp(-1), abs=0.02)


def test_normal_bridges_match_the_kalman_smoother():
    from statsmodels.tsa.statespace.sarimax import SARIMAX

    series, copies = np.array([np.nan, np.nan, 2, np.nan, np.nan, np.nan, -1, np.nan]), 4000
    smoothed = SARIMAX(series, order=(1, 0, 0), trend="c").smooth([0.3, 0.8, 0.25])
    layout, _ = SeriesLayout.sort(np.repeat(np.arange(copies), 8), np.tile(np.arange(8), copies))
    push, volatility = np.where(layout.first, 1.5, 0.3), np.where(layout.first, 0.5 / 0.6, 0.5)
    model = Dynamics(0.8, push, volatility, (SHOCK_SCALES == 1) * 1.0, 0.0, 0.0)
    column = np.tile(series, copies)
    drawn = draw_bridges(column, Gaps.find(layout, column), model, np.random.default_rng(0))
    drawn = drawn.reshape(copies, 8)
    np.testing.assert_allclose(drawn.mean(axis=0), smoothed.smoothed_state[0], atol=0.04)
    np.testing.assert_allclose(drawn.var(axis=0), smoothed.smoothed_state_cov[0, 0], atol=0.04)


def test_state_space_is_calibrated_and_uses_correlated_components(make_panel):
    table = overimpute(make_panel(states=40), "state-space", 0)
    assert 0.85 < table["coverage"].mean() < 0.95
    assert table["rmse"].mean() < 0.95 * table["interpolation_rmse"].mean()


@pytest.fixture(scope="module")
def nmc(data_dir):
    return read_panel(data_dir)


def test_bootstrap_em_is_near_amelia(nmc, reference_dir):
    result = measure(nmc, read_mask(nmc, reference_dir / "impute_mask.csv"), "bootstrap-em", 9)
    assert result["draw_rmse"] == pytest.approx(1.288, rel=0.1)
    assert result["mean_rmse"] == pytest.approx(0.968, rel=0.1)


def test_state_space_beats_interpolation(nmc, reference_dir):
    result = measure(nmc, read_mask(nmc, reference_dir / "impute_mask.csv"), "state-space", 19)
    assert result["interpolation"] == pytest.approx(0.491, abs=0.001)
    assert result["mean_rmse"] < result["interpolation"]
    assert 0.85 < result["coverage"] < 0.95
