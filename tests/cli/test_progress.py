"""The steps and the time left, on a clock that the test moves."""

import re

import pytest

from doe_dask import check_job
from doe_dask.cli import progress
from doe_dask.common.messages import Work, counted, stage_title

PLAN = [Work("impute", 4, 400), Work("fit", 120, 4800), Work("report", 1, 120)]
SECONDS = {"s": 1, "min": 60, "h": 3600}


@pytest.fixture
def played(monkeypatch, capsys):
    """The log of PLAN. Each task takes `slowness` times its estimate, unless it is `stored`."""

    def play(threads, slowness=1, stored=(), queued=0, plan=PLAN):
        now = 0.0
        monkeypatch.setattr(progress, "monotonic", lambda: now)
        with progress.shown_progress() as listener:
            listener.work_planned(plan)
            for stage, tasks, seconds in PLAN:
                reused = dict(stored).get(stage, 0)
                listener.stage_started(
                    stage, tasks - reused, reused, seconds * (1 - reused / tasks)
                )
                for number in range(tasks - reused):
                    now += queued + (number % threads == 0) * slowness * seconds / tasks
                    queued = 0
                    listener.threads_counted(threads)
                    listener.task_finished(seconds / tasks)
                listener.stage_finished()
        return capsys.readouterr().err.splitlines()

    return play


def estimates(lines):
    """Each that is given, beside the time that was truly left."""
    times = [
        sum(60**k * int(n) for k, n in enumerate(s.split()[0].split(":")[::-1])) for s in lines
    ]
    found = (re.search(r"about ([\d.]+) (\w+) left in all", line) for line in lines)
    return [
        (float(said[1]) * SECONDS[said[2]], times[-1] - time)
        for said, time in zip(found, times, strict=True)
        if said
    ]


@pytest.mark.parametrize("threads", [1, 2, 40])
@pytest.mark.parametrize("queued", [0, 7200])
def test_right_prices_give_the_time_of_the_whole_run(played, threads, queued):
    said, truth = zip(*estimates(played(threads, queued=queued)), strict=True)
    assert said == pytest.approx(truth, abs=30, rel=0.04)


@pytest.mark.parametrize("slowness", [0.5, 3])
def test_wrong_prices_are_corrected_by_the_pace(played, slowness):
    found = estimates(played(2, slowness))
    said, truth = zip(*found[len(found) // 6 :], strict=True)
    assert said == pytest.approx(truth, abs=30, rel=0.1)


def test_what_is_stored_is_left_out(played):
    lines = played(2, stored={"impute": 4, "fit": 100})
    assert lines[:3] == [
        "0:00:00 [1/3] Imputing missing values: already done",
        "0:00:00 [2/3] Cross-validating the models: 20 tasks, 100 reused",
        "0:00:40 [2/3] Cross-validating the models: 1 of 20 tasks; about 8 min left in all",
    ]
    assert lines[-2:] == [
        "0:06:40 [3/3] Drawing the report: about 2 min left in all",
        "0:08:40 Finished.",
    ]


def test_without_a_plan_the_estimate_is_of_the_step(played):
    line = "0:05:00 Imputing missing values: 1 of 4 tasks; about 15 min left in this step"
    assert played(1, slowness=3, plan=[])[1] == line


def test_the_plan_has_the_stages_and_tasks_that_a_run_has(demo_run):
    ran = {name: stage.tasks for name, stage in demo_run.manifest.stages.items() if stage.tasks}
    assert list(check_job("demo")["tasks"].items()) == [*ran.items(), ("report", 1)]
    assert all(stage_title(name) != name for name in ran)


def test_counts_agree_with_their_nouns():
    assert [counted(n, "task") for n in (0, 1, 2000)] == ["0 tasks", "1 task", "2,000 tasks"]
    assert [counted(n, "row is", "rows are") for n in (1, 2)] == ["1 row is", "2 rows are"]
