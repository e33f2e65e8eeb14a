from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from doe_dask.data.study import Variable
from doe_dask.impute.diagnostics import hide_cells, overimputation_table, overimpute, without_cells


def test_hidden_cells_are_observed_and_some_form_runs(make_panel):
    panel = make_panel(states=100)
    panel.values[::3, 1] = np.nan
    hidden = hide_cells(panel, 0)
    assert not np.isnan(panel.values[hidden]).any()
    assert 0.03 < hidden.mean() < 0.06
    assert 0.3 < (hidden[100:] & hidden[:-100]).sum() / hidden.sum() < 0.6


@pytest.mark.parametrize(("count", "level"), [(9, 0.8), (19, 0.9), (39, 0.9)])
def test_proper_draws_cover_the_stated_level_even_with_ties(make_panel, count, level):
    panel, rng = make_panel(states=100), np.random.default_rng(0)
    truth, *draws = rng.normal(size=(count + 1, *panel.values.shape)).clip(min=0)
    panel, hidden = replace(panel, values=truth), rng.random(truth.shape) < 0.5
    table = overimputation_table(panel, hidden, draws)
    assert table["level"].tolist() == pytest.approx([level] * 7)
    assert table["coverage"].mean() == pytest.approx(level, abs=0.01)
    narrow = overimputation_table(panel, hidden, [draw[hidden] / 4 for draw in draws])
    assert narrow["coverage"].mean() < level - 0.15


def test_interpolation_agrees_with_pandas(make_panel):
    panel = make_panel()
    hidden = hide_cells(panel, 0)
    shown = pd.DataFrame(without_cells(panel, hidden).values).groupby(panel.ccode)
    line = shown.transform(lambda series: series.interpolate(limit_direction="both")).to_numpy()
    table = overimputation_table(panel, hidden, [line, line])
    np.testing.assert_allclose(table["interpolation_rmse"], table["rmse"])


def test_a_wrong_level_costs_the_same_however_it_is_numbered(make_panel):
    panel = make_panel()
    variables = (*panel.variables, Variable("x", "categorical", levels=tuple("abc")))
    values = np.column_stack([panel.values, panel.ccode % 3])
    panel, hidden = replace(panel, values=values, variables=variables), np.zeros(values.shape, bool)
    hidden[:20, 7] = True
    table = overimputation_table(panel, hidden, [(values + 1) % 3] * 9)
    assert table[["rmse", "interpolation_rmse"]].iloc[0].tolist() == pytest.approx([1, 0])


def test_a_panel_too_small_to_hide_anything_gives_an_empty_table(make_panel):
    assert overimpute(make_panel(1, 1), "state-space", 0).empty
