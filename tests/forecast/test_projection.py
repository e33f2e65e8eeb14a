import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import doe_dask
from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS
from doe_dask.store import layout
from doe_dask.store.codec import unpack

PROJECT = {"scoring.project": True, "scoring.years": [1998, 2002]}


@pytest.fixture(scope="module")
def run(small_job, client, tmp_path_factory):
    options = {"overrides": {"scoring.years": [1998, 1999]}, "cluster": client}
    out = tmp_path_factory.mktemp("projected")
    return doe_dask.forecast_capabilities(small_job, out, state=3, scores_to=2002, **options)


def last_model(run):
    name = json.loads(run.read(layout.MODEL_INDEX))[-1]["model"]
    model = unpack(run.read(layout.model_path(name)))
    return model, unpack(run.read(layout.model_path(model.world)))


def test_years_past_the_data_are_flagged_in_every_store(run):
    for directed in True, False:
        flags = run.scores(directed=directed).groupby("year")["projected"].mean()
        assert flags.to_dict() == {1998: 0, 1999: 0, 2000: 1, 2001: 1, 2002: 1}
    cube = xr.open_zarr(f"{run.store}/scores.zarr", chunks=None)
    flagged = (cube["projected"] == 1).any(["ccode_a", "ccode_b"])
    assert flagged.values.tolist() == [False, False, True, True, True]
    assert "Scores after 1999 are projections" in Path(f"{run.store}/report.html").read_text()


def test_check_counts_the_projected_years(run, small_job):
    counts = doe_dask.check_job(small_job, overrides=PROJECT)
    assert counts["dyad_years"] == len(run.scores(directed=True))
    assert counts["projected_years"] == [2000, 2001, 2002]
    assert counts["tasks"]["forecast"] == run.manifest.stages["forecast"].tasks


def test_shares_and_cinc_are_recomputed_on_each_path(run):
    paths, (_, world) = run.table("projection_paths.parquet"), last_model(run)
    totals = paths.groupby(["path", "year"])[list(COMPONENTS)]
    shares = paths[list(COMPONENTS)] / totals.transform("sum")
    np.testing.assert_allclose(paths["cinc"], shares.mean(axis=1))
    np.testing.assert_allclose(world.totals[..., :6].reshape(-1, 6), totals.sum())
    assert (paths.groupby(["ccode", "year"])["tpop"].nunique() > 1).all()


def test_projected_scores_go_on_from_the_last_observed_ones(run):
    scores = run.scores(directed=True).pivot(
        index=["ccode_a", "ccode_b"], columns="year", values="pr_win_a"
    )
    assert 0 < (scores[2000] - scores[1999]).abs().mean() < 0.2 * scores[1999].std()


def test_the_forecast_is_the_one_behind_the_scores_and_has_its_chart(run):
    table = run.table("forecast.csv")
    pd.testing.assert_frame_equal(table, run.table("projection.csv"))
    bounds = ["lower_90", "lower_80", "lower_50", "median", "upper_50", "upper_80", "upper_90"]
    assert (np.diff(table[bounds]) >= 0).all()
    assert table["simulated"].all()
    assert Path(f"{run.store}/figures/forecast_3.png").read_bytes().startswith(b"\x89PNG")


def covariate_settings(folder, carry_forward):
    """Both tables run past the data, with other values there."""
    years, states = range(1950, 2011), range(1, 13)
    rows = [(state, year, state + year) for state in states for year in years]
    pd.DataFrame(rows, columns=["ccode", "year", "wealth"]).to_csv(folder / "c.csv", index=False)
    rows = [(1, b, year, b * (year < 2000)) for b in states[1:] for year in years]
    columns = ["ccode_a", "ccode_b", "year", "trade"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "d.csv", index=False)
    tables = {
        "c": {"unit": "country-year", "columns": {"wealth": {}}},
        "d": {"unit": "undirected-dyad-year", "columns": {"trade": {"absent": 0.0}}},
    }
    return {
        f"covariates.{name}": own | {"file": f"{folder}/{name}.csv", "carry_forward": carry_forward}
        for name, own in tables.items()
    } | {
        "features.own": {"columns": ["wealth", "trade"], "shares": ["wealth", "milex"]},
        "candidates.ordered_logit.features": ["own"],
    }


def test_covariates_are_held_and_only_future_years_may_be_scored(small_job, client, tmp_path):
    settings = PROJECT | covariate_settings(tmp_path, True) | {"scoring.years": [2001, 2002]}
    run = doe_dask.run_job(small_job, tmp_path / "run", overrides=settings, cluster=client)
    assert run.years == [2001, 2002]
    paths, (_, world) = run.table("projection_paths.parquet"), last_model(run)
    np.testing.assert_allclose(paths["wealth"], paths["ccode"] + 1999)
    assert world.dyad_columns[0].lookup(*np.array([[1], [4], [2002]])) == 4


def test_mistakes_are_refused_before_any_work(small_job, tmp_path):
    mistakes = {
        "scoring.project = true": {"scoring.years": [1950, 2002]},
        "end by 2009": PROJECT | {"scoring.years": [1950, 2010]},
        "carry_forward = true": PROJECT | covariate_settings(tmp_path, False),
        "more than 30 years": PROJECT | {"simulation.years": [1980, 1999]},
    }
    out = tmp_path / "run"
    for message, settings in mistakes.items():
        with pytest.raises(InputError, match=message):
            doe_dask.run_job(small_job, out, overrides=settings)
    with pytest.raises(InputError, match="no state 'Atlantis'"):
        doe_dask.forecast_capabilities(small_job, out, state="Atlantis")
    with pytest.raises(InputError, match="COW's own"):
        doe_dask.reproduce_williamson(small_job, out)
    assert not out.exists()


def test_another_chart_keeps_the_scores_and_another_job_drops_the_charts(
    run, small_job, client, tmp_path
):
    folder = shutil.copytree(str(run.store), tmp_path / "copy")
    again = doe_dask.forecast_capabilities(small_job, folder, state=4, cluster=client)
    assert again.years == run.years
    assert len(list(folder.glob("figures/forecast_*.png"))) == 2
    changed = {"seed": 3, "scoring.years": [1999, 1999]}
    doe_dask.run_job(small_job, folder, overrides=changed, cluster=client, replace=True)
    assert not list(folder.glob("figures/forecast_*"))
