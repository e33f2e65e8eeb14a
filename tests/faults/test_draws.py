"""Draws are reused and resumed one by one, to the bytes of a run that made them all at once."""

import shutil

import pytest

import doe_dask
from tests.faults.fixtures import spend_no_time_on_figures
from tests.faults.harness import TINY, Interrupting, assert_same_scores

pytestmark = pytest.mark.slow

DRAWS = {"scoring.draws": 5}


@pytest.fixture(scope="module")
def all_at_once(tmp_path_factory, undisturbed, client):
    folder = shutil.copytree(undisturbed.store.url, tmp_path_factory.mktemp("draws") / "run")
    with pytest.MonkeyPatch.context() as patch:
        spend_no_time_on_figures(patch)
        run = doe_dask.run_job(TINY, folder, overrides=DRAWS, cluster=client)
    assert "draws.zarr/pr_win_a/4.0.0.0" in run.files
    return run


def test_more_draws_reuse_those_that_exist(bench, finished, all_at_once, run_here):
    run_here({"scoring.draws": 3})
    bench.computed()
    run_here(DRAWS)
    computed = bench.computed()
    assert (computed["impute"], computed["fit"], computed["refit"]) == (0, 0, 2)
    assert_same_scores(finished, all_at_once)
    with pytest.raises(doe_dask.InputError, match=r"differs in scoring\.draws"):
        run_here({"scoring.draws": 3})


def test_a_run_killed_among_its_draws_resumes(bench, finished, undisturbed, all_at_once, run_here):
    bench.close_gates(["refit"])
    run = bench.doe_run("--workers", 1, "--set", "scoring.draws=5")
    bench.held("refit", run)
    run.kill()
    bench.open_gate("refit")
    assert_same_scores(finished, undisturbed)
    bench.computed()
    with pytest.raises(KeyboardInterrupt):
        run_here(DRAWS, listener=Interrupting("score"))
    assert bench.computed()["refit"] == 2
    run_here(DRAWS)
    assert set(bench.computed()) == {"chunk", "write", "check"}
    assert_same_scores(finished, all_at_once)


@pytest.mark.parametrize("is_quick", [True, False])
def test_work_keeps_a_draws_log_odds_only_if_they_are_slow_to_predict(
    bench, finished, all_at_once, run_here, monkeypatch, is_quick
):
    monkeypatch.setattr("doe_dask.stages.scoring.is_quick_to_score", lambda *_: is_quick)
    run_here({"scoring.draws": 3})
    assert len(list(finished.glob("work/draws/*/1990.npz"))) == (0 if is_quick else 3)
    bench.computed()
    run_here(DRAWS)
    computed = bench.computed()
    assert (computed["refit"], computed["predict"]) == (2, 5 if is_quick else 0)
    assert_same_scores(finished, all_at_once)
