"""New results replace the old at the very end, and only recorded files are removed."""

import os
import shutil
import sys

import dask.dataframe
import pandas as pd
import pyarrow as pa
import pytest
import xarray

import doe_dask
from doe_dask.store.files import Store
from doe_dask.store.publishing import finish_interrupted
from tests.faults.harness import assert_same_scores
from tests.faults.witness import (
    Killed,
    add_users_files,
    after_each_change,
    assert_users_files_untouched,
    contents,
    readable_stores,
    whole_run,
)

pytestmark = pytest.mark.slow

FEWER_YEARS = {"scoring.years": [1996, 1997]}
EVALUATION = {"evaluation": {"schemes": ["random"], "folds": 2, "repeats": 1}, "folds": 2}


def test_a_rerun_and_a_report_leave_the_users_files(finished, run_here):
    add_users_files(finished)
    doe_dask.draw_report(finished)
    assert list(finished.glob("figures/doe_*.png"))
    assert_users_files_untouched(finished)
    run_here(FEWER_YEARS, replace=True)
    assert_users_files_untouched(finished)
    assert whole_run(finished).years == [1996, 1997]
    assert not list(finished.glob("figures/doe_*.png"))  # the new report has none


def test_a_users_file_is_not_overwritten_by_a_new_result(bench, finished, run_here):
    mine = finished / "scores/directed/1998.parquet"
    mine.write_text("mine")
    before, wider = contents(finished), {"scoring.years": [1990, 1998]}
    with pytest.raises(doe_dask.InputError, match=r"1998\.parquet was not made by this run"):
        run_here(wider)
    assert contents(finished) == before
    mine.unlink()
    bench.computed()
    assert run_here(wider).years[-1] == 1998
    assert not bench.computed()


@pytest.mark.parametrize("where", ["disk", "S3"])
def test_no_moment_of_a_replacement_shows_a_mixture(
    finished, run_here, monkeypatch, request, tmp_path, where
):
    out, change = finished, FEWER_YEARS | {"imputer": "bootstrap-em"}
    if where == "S3":
        request.getfixturevalue("object_store").create_only = "rejected"
        out, change = f"s3://{tmp_path.name}/{finished.name}", FEWER_YEARS
    add_users_files(finished)
    old, moments, kills = contents(finished), [], []

    def look(_):
        moments.append((contents(finished), whole_run(finished) is not None))
        if len(moments) % 11 == 1:
            kills.append(tmp_path / f"killed-{len(moments)}")
            needless = shutil.ignore_patterns("results", "claims")
            shutil.copytree(finished, kills[-1], ignore=needless, copy_function=os.link)

    with monkeypatch.context() as patch:
        after_each_change(patch, look)
        run_here(change, out=out, replace=True)
    new = contents(finished)
    assert whole_run(finished).years == [1996, 1997]
    assert_users_files_untouched(finished)
    either = [readable_stores(files).items() for files in (old, new)]
    for files, opens in moments:
        files.pop("checksums/publishing.json", None)
        assert not opens or files in (old, new)
        assert any(readable_stores(files).items() <= stores for stores in either)
    assert len(kills) > 5
    for folder in kills if where == "disk" else ():  # the server's writes reach through links
        finish_interrupted(Store.at(folder))
        assert contents(folder) == (old if folder == kills[0] else new)


@pytest.fixture
def half_replaced(finished, run_here, monkeypatch):
    def kill(path):
        if path == "scores/directed/1992.parquet":
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        after_each_change(patch, kill)
        run_here(FEWER_YEARS, replace=True)
    return finished


def test_other_programs_fail_on_a_half_replaced_folder(bench, half_replaced, run_here):
    folder = half_replaced / "scores/directed"
    assert (folder / "1993.parquet").exists()
    readers = (
        lambda: pd.read_parquet(folder),
        lambda: dask.dataframe.read_parquet(folder).compute(scheduler="sync"),
        lambda: [pd.read_parquet(file) for file in folder.glob("*.parquet")],
        lambda: xarray.open_zarr(half_replaced / "scores.zarr"),
    )
    for read in readers:
        with pytest.raises((pa.ArrowInvalid, FileNotFoundError)):
            read()
    bench.computed()
    run_here(FEWER_YEARS, replace=True)
    assert not bench.computed()
    assert all(len(read()) for read in readers)


def test_a_half_replaced_folder_that_lost_its_work_is_made_anew(half_replaced, run_here):
    shutil.rmtree(half_replaced / "work/staged")
    run_here(FEWER_YEARS, replace=True)
    assert whole_run(half_replaced).years == [1996, 1997]


def test_a_candidate_that_runs_out_of_memory_costs_nothing(bench, finished, run_here, monkeypatch):
    def exhaust(*_):
        raise MemoryError

    monkeypatch.setattr("doe_dask.learners.shares.ClassShares._fit", exhaust)
    before = contents(finished)
    with pytest.raises(doe_dask.RunError, match="MemoryError"):
        run_here({"candidates.big": {"algorithm": "class_shares", "features": ["shares_year"]}})
    assert contents(finished) == before
    run_here()
    assert contents(finished) == before


def test_no_table_of_another_job_stays(finished, run_here):
    projected = {"scoring.years": [1999, 2000], "scoring.project": True, "scoring.paths": 2}
    longer = {"simulation.years": [1965, 1999]}
    run_here(longer | projected, replace=True)
    run_here(longer | EVALUATION, function=doe_dask.evaluate_job)
    assert {"projection.csv", "evaluation.csv"} <= set(os.listdir(finished / "tables"))
    run_here(FEWER_YEARS, replace=True)
    assert not [*finished.glob("tables/projection*"), *finished.glob("*/evaluation*")]
    assert list(whole_run(finished).manifest.parts) == ["scores"]


def test_an_evaluation_with_fewer_folds_shares_the_folder(bench, finished, run_here, undisturbed):
    run = run_here(EVALUATION, function=doe_dask.evaluate_job)
    assert_same_scores(finished, undisturbed)
    assert (run.job.folds, run.manifest.origin("evaluation").folds) == (3, 2)
    before = contents(finished)
    run_here()
    run_here(EVALUATION, function=doe_dask.evaluate_job)
    assert contents(finished) == before


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege there")
def test_scores_may_be_a_link(bench, finished, run_here, undisturbed, tmp_path):
    (finished / "scores").rename(tmp_path / "big disk")
    (finished / "scores").symlink_to(tmp_path / "big disk")
    assert doe_dask.open_run(finished).years == undisturbed.years
    run_here()
    assert not bench.computed()
    run_here(FEWER_YEARS, replace=True)
    assert (finished / "scores").is_symlink()
    assert sorted(os.listdir(tmp_path / "big disk/directed")) == ["1996.parquet", "1997.parquet"]


@pytest.mark.skipif(sys.platform == "win32", reason="a name cannot hold a colon there")
def test_two_colons_are_part_of_a_folders_name(finished, run_here, tmp_path):
    run_here(FEWER_YEARS, out=finished.rename(tmp_path / "a::b"), replace=True)
    assert doe_dask.open_run(tmp_path / "a::b").years == [1996, 1997]
    assert not (tmp_path / "a").exists()
    with pytest.raises(doe_dask.InputError, match="may not hold '::'"):
        run_here(out="memory://bucket/a::b")
