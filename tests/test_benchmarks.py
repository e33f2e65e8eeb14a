"""The benchmarks, run small so that they cannot rot. No time is asserted."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from benchmarks import (
    grid_scoring,
    own_rows,
    replay,
    screening,
    standard_errors,
    tuning_pass,
    validity,
)
from doe_dask import run_job
from tests.stages.conftest import ALGORITHMS, CHEAP

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)


def test_each_can_be_imported_and_says_how_to_run_it():
    for path in set(ROOT.glob("benchmarks/*.py")) - {ROOT / "benchmarks/measuring.py"}:
        assert path.stem in importlib.import_module(f"benchmarks.{path.stem}").__doc__


def test_a_folder_of_own_rows_gets_the_same_scores_with_a_cluster(demo_run, monkeypatch):
    monkeypatch.setattr(own_rows, "FILE_ROWS", 700)
    table = own_rows.compare(demo_run, 8000, ways=["here", "1"], commands=["score"])
    assert float(table.at[("score", "1"), "difference"]) < 1e-9


def test_grid_scoring_equals_row_scoring(demo_run):
    assert grid_scoring.compare(demo_run, [1955, 1990])[2] < 1e-5


def test_a_pass_is_timed_for_us_and_the_peer():
    rng = np.random.default_rng(0)
    table = tuning_pass.python_passes(["knn", "cart"], rng.random((400, 13)), np.arange(400) % 3)
    assert table.notna().all(axis=None)
    assert list(table) == ["ours", "scikit-learn"]


def test_a_replay_cannot_beat_its_own_sleep(client):
    recorded = replay.record(ROOT / "tests/faults/tiny.toml", {"scoring.draws": 2}, client)
    stages, threads = recorded["stages"], sum(client.nthreads().values())
    assert [stage["name"] for stage in stages] == ["impute", "fit", "draw", "score", "write Zarr"]
    walls = replay.replay(stages, client)
    for stage, wall in zip(stages, walls, strict=True):
        assert wall > sum(task[2] for task in stage["tasks"]) / threads > 0
    assert "the client works alone" in replay.summary(recorded, [walls], threads)
    # The task that was thought the shortest comes last, and one worker ends it alone.
    assert replay.costless_wall([(3, "", 2, 0), (2, "", 1, 0), (1, "", 5, 0)], 2) == 6


def test_the_what_ifs_catch_a_library_that_is_not_monotone(demo_run, client, tmp_path):
    assert validity.wrong_way_what_ifs(demo_run, 200) == (0, 200)
    run = run_job(ALGORITHMS, tmp_path, overrides=CHEAP, cluster=client)
    wrong, count = validity.wrong_way_what_ifs(run, 200)
    assert 0.1 * count < wrong < count


def test_the_screen_finds_what_was_planted(client):
    assert screening.clear_gains(0, client, planted=True, tables=2) == ["x0", "all"]


def test_errors_of_strengths_and_changes_are_of_the_right_size(client, monkeypatch):
    monkeypatch.setattr(standard_errors, "WORLD", {"states": 20, "years": [1988, 1992]})
    _, ratios = next(standard_errors.strength(client, sets=6, with_draws=1, disputes=500))
    assert (np.abs(np.log(list(ratios.values()))) < np.log(2.5)).all()


def test_standard_errors_are_of_the_right_size(client, monkeypatch):
    monkeypatch.setattr(standard_errors, "WORLD", {"states": 20, "years": [1988, 1992]})
    _, ratios = next(standard_errors.simulated(client, sets=4, disputes=500))
    assert (np.abs(np.log(ratios)) < np.log(2)).all()
