"""A run folder of each released format still opens, whole. Never regenerate these archives."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from doe_dask import (
    compare_models,
    draw_report,
    export_scores,
    merge_scores,
    open_run,
    run_job,
    score_table,
    show_dyad,
)
from doe_dask.common.messages import InputError
from doe_dask.store.records import RECORDS, record_class

RELEASED = [1, 2]  # a release with a new format adds its folder here
KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


@pytest.fixture(params=RELEASED)
def run(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format_{request.param}.zip"), tmp_path / "run")
    return open_run(tmp_path / "run")


def test_every_reader_gives_its_stored_scores(run, tmp_path):
    stored = pd.read_parquet(tmp_path / "run/scores/directed")
    rows = stored[KEYS].assign(y=np.arange(len(stored)) % 2, theirs=stored["pr_win_a"])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    export_scores(run, tmp_path / "exported.parquet")
    merge_scores(run, tmp_path / "rows.csv", tmp_path / "merged.parquet", directed=True)
    for name in ("exported", "merged"):
        assert pd.read_parquet(tmp_path / f"{name}.parquet")[SCORES].equals(stored[SCORES])
    shown = show_dyad(run, 1, 2)[SCORES].to_numpy()
    np.testing.assert_array_equal(shown, stored.query("ccode_a == 1 and ccode_b == 2")[SCORES])
    formulas = {"cinc": "y ~ theirs", "doe": "y ~ pr_win_a"}
    result = compare_models(run, tmp_path / "rows.csv", directed=True, repeats=1, **formulas)
    assert result.aic_doe == pytest.approx(result.aic_cinc)
    assert result.draws == run.job.scoring.draws


@pytest.mark.slow
def test_its_model_still_gives_its_scores(run, tmp_path):
    stored = run.scores(directed=True)
    stored[["ccode_a", "ccode_b", "year"]].to_csv(tmp_path / "rows.csv", index=False)
    columns = ["pr_win_a", "pr_stalemate", "pr_win_b", "distance"]
    again = score_table(run, tmp_path / "rows.csv").scores
    np.testing.assert_allclose(again[columns], stored[columns], atol=1e-5)
    assert "SIMULATED" in Path(draw_report(run)).read_text()


@pytest.mark.parametrize("records_lost", [False, True])
def test_a_rerun_keeps_an_earlier_versions_scores_and_mends_their_records(run, records_lost):
    before = run.scores(directed=True)
    if records_lost:
        shutil.rmtree(Path(run.store.url, "checksums"))
    assert open_run(run.store.url).scores(directed=True).equals(before)
    assert Path(run.store.url, "checksums").exists() != records_lost  # reading writes nothing
    with pytest.raises(InputError, match=r"other software made .* are whole, and every command"):
        run_job(run.job, run.store.url)
    with pytest.raises(InputError, match=r"another job, .* It is whole"):
        run_job(run.job, run.store.url, overrides={"seed": 99})
    assert Path(run.store.url, "checksums/scores.json").exists()
    assert open_run(run.store.url).scores(directed=True).equals(before)


def test_lost_checksums_do_not_hide_a_changed_result(run):
    shutil.rmtree(Path(run.store.url, "checksums"))
    path = min(Path(run.store.url).glob("scores/directed/*.parquet"))
    path.write_bytes(path.read_bytes()[::-1])
    with pytest.raises(InputError, match="is damaged"):
        open_run(run.store.url)
    with pytest.raises(InputError, match="damaged, and only that software or your backup"):
        run_job(run.job, run.store.url)


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_declares_every_field_of_its_class(name):
    fields = [field.name for field in dataclasses.fields(record_class(name))]
    assert RECORDS[name].fields.split() == fields
