"""The benchmarks, run small so that they cannot rot. No time is asserted."""

import numpy as np

from benchmarks import grid_scoring, scaling, tuning_pass, workers


def test_grid_scoring_equals_row_scoring(demo_run):
    assert grid_scoring.compare(demo_run, [1955, 1990])[2] < 1e-5


def test_a_pass_is_timed_for_us_and_the_peer():
    rng = np.random.default_rng(0)
    table = tuning_pass.python_passes(["knn", "cart"], rng.random((400, 13)), np.arange(400) % 3)
    assert table.notna().all(axis=None)
    assert list(table) == ["ours", "scikit-learn"]


def test_every_algorithm_is_scaled():
    table = scaling.disputes([300])
    assert len(table.dropna()) == 11


def test_more_workers_are_never_projected_to_be_slower(demo_run):
    seconds = [int(line.split()[2]) for line in workers.project(str(demo_run.store)).splitlines()]
    assert seconds == sorted(seconds, reverse=True)
    assert len(seconds) == 4
