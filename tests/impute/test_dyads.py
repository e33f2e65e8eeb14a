from dataclasses import replace

import numpy as np
import pytest

from doe_dask.common.messages import InputError
from doe_dask.data.study import DyadColumn, Variable, dyad_keys
from doe_dask.impute.dyads import fit_dyad_imputer


class World:
    """Every directed dyad-year of a panel, in the order of their keys."""

    def __init__(self, panel):
        self.panel = panel
        i, j = np.nonzero(
            (panel.year[:, None] == panel.year) & (panel.ccode[:, None] != panel.ccode)
        )
        order = np.argsort(dyad_keys(panel.ccode[i], panel.ccode[j], panel.year[i]))
        i, j = i[order], j[order]
        self.a, self.b, self.year = panel.ccode[i], panel.ccode[j], panel.year[i]
        self.states_a, self.states_b = panel.values[i], panel.values[j]
        self.pair = np.minimum(self.a, self.b) * 1000 + np.maximum(self.a, self.b)

    def by_pair(self, seed):
        return np.random.default_rng(seed).random(self.pair.max() + 1)[self.pair]

    def column(self, values, listed, variable=None, directed=False, absent=np.nan):
        keys = dyad_keys(self.a, self.b, self.year)[listed]
        variable = variable or Variable("x")
        return DyadColumn(variable, directed, keys, values[listed], absent, 1950, self.year.max())

    def fill(self, column, seed=0, rows=slice(None), swap=False):
        a, b = (self.b, self.a) if swap else (self.a, self.b)
        states = (self.states_b, self.states_a) if swap else (self.states_a, self.states_b)
        imputer = fit_dyad_imputer(column, self.panel, seed)
        return imputer.fill(column, a[rows], b[rows], self.year[rows], *(s[rows] for s in states))


@pytest.fixture(scope="module")
def world(make_panel):
    return World(make_panel(states=20, years=20))


def test_draws_are_a_function_of_seed_dyad_and_year(world):
    truth = np.exp(5 * world.by_pair(0) + (world.states_a + world.states_b)[:, 0])
    listed = (world.by_pair(1) > 0.2) & (world.year % 4 > 0)
    column = world.column(truth, listed)
    filled = world.fill(column)
    np.testing.assert_array_equal(filled[listed], truth[listed])
    assert np.isin(filled, truth[listed]).all()
    np.testing.assert_array_equal(filled, world.fill(column, swap=True))
    some = np.random.default_rng(0).permutation(len(truth))[:37]
    np.testing.assert_array_equal(filled[some], world.fill(column, rows=some))
    assert (filled != world.fill(column, seed=1))[~listed].mean() > 0.7


def test_a_directed_dyad_never_observed_follows_each_sides_capabilities(world):
    truth = 2 * world.states_a[:, 1] - world.states_b[:, 4]
    listed = world.by_pair(0) > 0.3
    filled = world.fill(world.column(truth, listed, directed=True))
    assert np.corrcoef(filled[~listed], truth[~listed])[0, 1] > 0.98


def test_draws_are_as_uncertain_as_the_gap_is_long(world):
    walks = np.random.default_rng(0).normal(size=(380, 20)).cumsum(axis=1).ravel()
    listed = (world.by_pair(0) > 0.3) | ((world.year < 1960) & (world.year != 1955))
    column = world.column(walks, listed, directed=True)
    first, second = world.fill(column, 0), world.fill(column, 1)
    for years, variance in [([1955], 0.5), ([1960, 1961], 1.5), ([1967, 1968, 1969], 9)]:
        rows = ~listed & np.isin(world.year, years)
        assert np.var((first - second)[rows]) / 2 == pytest.approx(variance, rel=0.45)


def test_a_category_follows_the_dyads_own_years(world):
    truth, listed = np.floor(3 * world.by_pair(0)), world.year % 5 > 0
    variable = Variable("pact", "categorical", levels=tuple("abc"))
    np.testing.assert_array_equal(world.fill(world.column(truth, listed, variable)), truth)


def test_absent_rows_of_a_sparse_table_are_observations(world):
    truth = (world.by_pair(0) < 0.2).astype(float)
    gaps = (world.by_pair(1) < 0.3) & (np.abs(world.year - 1960) < 3)
    values, variable = np.where(gaps, np.nan, truth), Variable("border", "binary")
    filled = world.fill(world.column(values, gaps | (truth == 1), variable, absent=0.0))
    assert (filled == truth)[gaps].mean() > 0.98


@pytest.mark.parametrize("absent", [np.nan, 0.0])
def test_a_static_column_is_constant_over_years(world, absent):
    values = np.where(world.by_pair(1) < 0.3, np.nan, world.by_pair(0))
    column = world.column(values, world.year == 1950, absent=absent)
    filled = world.fill(replace(column, keys=column.keys - 1950, first_year=0, last_year=0))
    assert np.isfinite(filled).all()
    assert (np.ptp(filled.reshape(-1, 20), axis=1) == 0).all()


def test_years_beyond_the_table_are_refused_unless_carried_forward(world):
    column = replace(world.column(world.by_pair(0), world.year < 1960), last_year=1960)
    with pytest.raises(InputError, match="covers 1950 to 1960"):
        world.fill(column)
    filled = world.fill(replace(column, carry_forward=True))
    assert np.corrcoef(filled, world.by_pair(0))[0, 1] > 0.98


def test_one_observation_is_enough_and_none_is_an_error(world):
    values, first = np.full(len(world.a), 7.0), np.arange(len(world.a)) == 0
    assert (world.fill(world.column(values, first, directed=True)) == 7).all()
    with pytest.raises(InputError, match="no value for any pair"):
        world.fill(world.column(values * np.nan, first))
