"""Draws are reused and resumed one by one, to the bytes of a run that made them all at once."""

import bisect
import shutil

import pytest

import doe_dask
from doe_dask.stages import drawing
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


@pytest.fixture
def refitted(monkeypatch):
    """The numbers of the draws that have been fitted, in order."""
    numbers, refit = [], drawing.refit_on_half

    def noting(name, *args, **options):
        bisect.insort(numbers, name[1])
        return refit(name, *args, **options)

    monkeypatch.setattr(drawing, "refit_on_half", noting)
    return numbers


def test_more_draws_reuse_those_that_exist(bench, finished, all_at_once, run_here, refitted):
    run_here({"scoring.draws": 3})
    bench.computed()
    run_here(DRAWS)
    computed = bench.computed()
    assert (computed["impute"], computed["fit"], refitted[3:]) == (0, 0, [4, 5])
    assert_same_scores(finished, all_at_once)
    with pytest.raises(doe_dask.InputError, match=r"differs in scoring\.draws"):
        run_here({"scoring.draws": 3})


def test_a_run_killed_among_its_draws_resumes(bench, finished, undisturbed, all_at_once, run_here):
    bench.close_gates(["draw"])
    run = bench.doe_run("--workers", 1, "--set", "scoring.draws=5")
    bench.held("draw", run)
    run.kill()
    bench.open_gate("draw")
    assert_same_scores(finished, undisturbed)
    bench.computed()
    with pytest.raises(KeyboardInterrupt):
        run_here(DRAWS, listener=Interrupting("score"))
    assert bench.computed()["draw"] == 2
    run_here(DRAWS)
    assert set(bench.computed()) == {"chunk", "write"}
    assert_same_scores(finished, all_at_once)


@pytest.mark.parametrize("is_quick", [True, False])
def test_work_keeps_a_draws_log_odds_only_if_they_are_slow_to_predict(
    bench, finished, all_at_once, run_here, refitted, monkeypatch, is_quick
):
    monkeypatch.setattr(drawing, "is_quick_to_score", lambda *_: is_quick)
    run_here({"scoring.draws": 3})
    assert len(list(finished.glob("work/draws/*/[0-9]"))) == (0 if is_quick else 3)
    bench.computed()
    run_here(DRAWS)
    assert (refitted, bench.computed()["draw"]) == ([1, 2, 3, 4, 5], 5 if is_quick else 2)
    assert_same_scores(finished, all_at_once)


def test_a_finer_cut_gives_the_same_files_from_the_same_fits(
    bench, finished, all_at_once, run_here, refitted, monkeypatch
):
    run_here({"scoring.draws": 3})
    assert bench.computed()["score"] == 1
    monkeypatch.setattr("doe_dask.ensemble.eras._MOST_DYADS", 40)
    run_here(DRAWS)
    assert (refitted, bench.computed()["score"] > 2) == ([1, 2, 3, 4, 5], True)
    assert_same_scores(finished, all_at_once)


def test_log_odds_that_change_during_the_run_are_noticed(bench, finished, all_at_once, run_here):
    class Altering(Interrupting):
        def stage_finished(self):
            if self.current == self.stage:
                path = min(finished.glob("work/staged/scores/draws/*/2"))
                content = bytearray(path.read_bytes())
                content[-20] ^= 1
                path.write_bytes(content)

    with pytest.raises(doe_dask.RunError, match="changed during the run"):
        run_here(DRAWS, listener=Altering("draw"))
    bench.computed()
    run_here(DRAWS)
    assert bench.computed()["draw"] == 1
    assert_same_scores(finished, all_at_once)
