"""What goes wrong only on macOS or Windows, brought about on any machine."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import doe_dask
from doe_dask.common.atomic import atomic_file
from doe_dask.data.tables import locations
from doe_dask.store.files import Store
from tests.stages.conftest import ALGORITHMS

WITHOUT_XGBOOST = Path(__file__).parent / "faults" / "tiny.toml"


@pytest.fixture
def no_openmp(tmp_path, monkeypatch):
    """XGBoost fails as it is imported, as on a Mac that lacks libomp."""
    (tmp_path / "xgboost.py").write_text("raise ValueError('libxgboost could not be loaded')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "xgboost", raising=False)


def test_only_a_job_that_names_xgboost_needs_it(no_openmp, tmp_path):
    with pytest.raises(doe_dask.InputError, match=r"candidates\.xgboost: .*brew install libomp"):
        doe_dask.run_job(ALGORITHMS, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_year_alone_is_modelled_without_xgboost(no_openmp, client, tmp_path, monkeypatch):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    changes = {"simulation.disputes": 600, "evaluation.schemes": ["random"]}
    options = {"overrides": changes, "cluster": client}
    run = doe_dask.run_job(WITHOUT_XGBOOST, tmp_path / "run", **options)
    year_only = run.table("leaderboard.csv").set_index("candidate").loc["year_only"]
    assert year_only["algorithm"] == "recent_shares"
    assert year_only["prl"] > 0.01  # the simulated stalemates come and go with the years
    assert run.table("failures.csv").empty
    evaluated = doe_dask.evaluate_job(WITHOUT_XGBOOST, tmp_path / "run", **options)
    assert evaluated.table("evaluation.csv").set_index("model").loc["year_only", "prl"] > 0.01


def test_boosted_scores_are_read_and_recomputed_without_xgboost(demo_run, no_openmp, tmp_path):
    stored = demo_run.scores(directed=True, years=[1990]).head(5)
    stored[["ccode_a", "ccode_b", "year"]].to_csv(tmp_path / "rows.csv", index=False)
    again = doe_dask.score_table(demo_run, tmp_path / "rows.csv").scores
    assert again["pr_win_a"].tolist() == pytest.approx(stored["pr_win_a"].tolist(), abs=1e-5)


def test_a_file_that_a_scanner_holds_for_a_moment_is_replaced(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(13, "Access is denied")] * 2, os.replace

    def held(source, target):
        if refusals:
            raise refusals.pop()
        replace(source, target)

    monkeypatch.setattr(os, "replace", held)
    (tmp_path / "scores").write_bytes(b"old")
    with atomic_file(tmp_path / "scores") as file:
        file.write(b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"scores": b"new"}


def test_a_run_folder_can_be_copied_to_windows(demo_run):
    root = Path(demo_run.store.url)
    paths = [path.relative_to(root).as_posix() for path in root.rglob("*")]
    assert not [path for path in paths if set(path) & set('<>:"\\|?*') or path.endswith(".")]
    assert len({path.lower() for path in paths}) == len(paths)
    assert max(map(len, paths)) <= 120  # of 260, which leaves the rest for the user's folders


@pytest.mark.slow
def test_redirected_output_outlasts_a_name_outside_the_code_page(tmp_path):
    command = [sys.executable, "-m", "doe_dask", "init", "demo", "--out", "Türkiye.toml"]
    narrow = os.environ | {"PYTHONIOENCODING": "cp932"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=narrow)
    assert rb"T\xfcrkiye.toml" in printed


@pytest.mark.slow
def test_a_folder_that_explorer_has_marked_counts_as_empty(client, tmp_path, monkeypatch):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    (tmp_path / "desktop.ini").write_text("[.ShellClassInfo]")
    assert doe_dask.run_job(WITHOUT_XGBOOST, tmp_path, cluster=client).years
    assert (tmp_path / "desktop.ini").exists()


def test_a_file_url_names_the_same_place_for_a_run_and_a_table(tmp_path):
    (table := tmp_path / "my tables.csv").write_bytes(b"a,b")
    assert locations.read_bytes(table.as_uri()) == b"a,b"
    assert Store.at(table.as_uri()) == Store.at(table)


def test_a_file_url_keeps_its_drive(monkeypatch):
    windows = pytest.importorskip("nturl2path")
    monkeypatch.setattr(locations, "url2pathname", windows.url2pathname)
    with locations.reaching("file:///C:/my%20runs/x", "read") as (_, path):
        assert path == r"C:\my runs\x"
    assert Store.at("file:///C:/my%20runs/x") == Store.at(path)
