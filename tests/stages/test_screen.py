import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, screen_covariates

pytestmark = pytest.mark.slow


def test_the_screen_finds_the_planted_table_and_a_further_one_reuses_the_rest(
    staged_job, with_events, demo_study, client, tmp_path, monkeypatch
):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    rng, events = np.random.default_rng(0), demo_study.events
    values, tables = rng.normal(size=(4, 31, 50)), {}
    for k, of_table in enumerate(values):
        keys = pd.MultiIndex.from_product(
            [range(1, 31), range(1950, 2000)], names=["ccode", "year"]
        )
        pd.DataFrame({f"x{k}": of_table[1:].ravel()}, keys).to_csv(tmp_path / f"{k}.csv")
        about = {"file": str(tmp_path / f"{k}.csv"), "unit": "country-year"}
        tables[f"covariates.table{k}"] = about | {"columns": {f"x{k}": {}}}
    of_a = values[1, events["ccode_a"], events["year"] - 1950]
    winner = 2 * (2 * of_a + rng.logistic(size=len(events)) > 0)
    job = with_events(np.where(events["outcome"] == 1, 1, winner))
    job |= {"folds": 2, "screen": {"folds": 3, "repeats": 1}}

    def screen(count):
        overrides = job | dict(list(tables.items())[:count])
        return screen_covariates(staged_job, tmp_path / "run", overrides=overrides, cluster=client)

    first = screen(3).table("screen.csv").set_index("covariates")
    assert list(first.index[first["gain_low"] > 0]) == ["table1", "all"]
    assert set(first["scheme"]) == {"dyad"}

    run = screen(4)
    second, fits = run.table("screen.csv").set_index("covariates"), run.manifest.stages
    alone = first.index[:3]
    assert second.loc[alone, "gain"].equals(first.loc[alone, "gain"])
    assert (second.loc[alone, "gain_low"] < first.loc[alone, "gain_low"]).all()
    [stage] = [stage for name, stage in fits.items() if "fit" in name]
    assert stage.tasks - stage.reused == 2 * 3 * 3 * 3  # variants, candidates that see x, cuts


def test_a_job_without_covariates_has_nothing_to_screen(staged_job, tmp_path):
    with pytest.raises(InputError, match="no covariates"):
        screen_covariates(staged_job, tmp_path / "run")
    assert not (tmp_path / "run").exists()
