from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from doe_dask.common.messages import Listener
from doe_dask.data.study import COMPONENTS
from doe_dask.forecast.combination import combine, draw_paths
from doe_dask.forecast.history import build_history
from doe_dask.runtime.runner import Runner
from doe_dask.stages.forecasting import forecast_record
from doe_dask.store.files import Store

ORIGIN = 1982  # between two refits, so that one task sees years on both sides of it


def altered_after(study, year):
    """Other values, gaps, a break, a state that ends, one that is founded, and other disputes."""
    rng, panel = np.random.default_rng(0), study.panel.copy()
    later, names = panel["year"] > year, list(COMPONENTS)
    factor = rng.choice([np.nan, 0, 30, 500], (later.sum(), 6), p=[0.1, 0.1, 0.4, 0.4])
    panel.loc[later, names] *= factor
    panel.loc[later & (panel["ccode"] == panel["ccode"].min()), "ccode"] = 999
    events = study.events
    events = events.assign(
        ccode_a=events["ccode_a"].mask(events["year"] > year, 5),
        end_year=events["end_year"].mask(events["end_year"] >= year, 1999),
    )
    return replace(study, panel=panel.sort_values(["year", "ccode"]), events=events)


@pytest.fixture(scope="module")
def forecast_from_origin(client, tmp_path_factory):
    def run(study):
        store = Store.at(tmp_path_factory.mktemp("forecast"))
        history = build_history(study).until(ORIGIN + 4)
        with ExitStack() as resources:
            runner = Runner(store, resources, cluster=client, workers=None, listener=Listener())
            record = forecast_record(runner, history, ORIGIN, seed=1)
        forecast = combine(record, ORIGIN)
        return vars(forecast) | {"paths": draw_paths(record, forecast, 4, seed=1)}

    return run


def test_nothing_after_the_origin_reaches_the_forecast(small_study, forecast_from_origin):
    # Without a participants' file the conflicts are the events, which are easy to alter.
    study = replace(small_study, participants=None)
    panel = study.panel.copy()
    panel.loc[(panel["ccode"] == 3) & panel["year"].between(ORIGIN - 2, ORIGIN), "milex"] = pd.NA
    study = replace(study, panel=panel)
    expected = forecast_from_origin(study)

    cut = replace(study, panel=panel[panel["year"] <= ORIGIN])
    for other in altered_after(study, ORIGIN), cut:
        np.testing.assert_equal(forecast_from_origin(other), expected)
    one_year_earlier = forecast_from_origin(altered_after(study, ORIGIN - 1))
    assert not np.allclose(one_year_earlier["weights"], expected["weights"])
