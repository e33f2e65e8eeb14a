"""Random commands, job changes and kills on one folder never leave a mixture."""

import os
import random
from collections import Counter
from contextlib import suppress

import pytest

import doe_dask
from doe_dask.store.layout import REPORT
from doe_dask.store.publishing import PLAN
from tests.faults.fixtures import draw_plain_report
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

STEPS = int(os.environ.get("DOE_TEST_STEPS", 30))
JOBS = [
    {"seed": 3, "scoring.years": [1996, 1997]},
    {"seed": 3, "scoring.years": [1995, 1997]},
    {"seed": 4, "scoring.years": [1996, 1997]},
]
EVALUATION = {"evaluation": {"schemes": ["random"], "folds": 2, "repeats": 1}, "folds": 2}
TELLING_TABLES = {"scores": "out_of_fold.parquet", "evaluation": "evaluation_predictions.parquet"}


@pytest.fixture
def commands(run_here):
    return {
        "scores": run_here,
        "evaluation": lambda job, **options: run_here(
            job | EVALUATION, function=doe_dask.evaluate_job, **options
        ),
        "report": lambda job, out, **_: draw_plain_report(doe_dask.open_run(out)),
    }


@pytest.fixture
def expected(commands, tmp_path):
    """The files that each job gives when nothing disturbs it. A seed has a folder to itself."""
    results = []
    for job in JOBS:
        for part in TELLING_TABLES:
            run = commands[part](job, out=tmp_path / f"seed-{job['seed']}")
        results.append(contents(run.store.url))
    return results


def assert_all_of_one_job(run, files, expected):
    """Returns the jobs that it may be: an evaluation does not tell the scoring years."""
    jobs = [index for index, job in enumerate(JOBS) if job["seed"] == run.job.seed]
    if "scores" in run.manifest.parts:
        jobs = [index for index in jobs if JOBS[index]["scoring.years"][0] == run.years[0]]
        assert readable_stores(files) == readable_stores(expected[jobs[0]])
    else:
        assert not readable_stores(files)
    for part, table in TELLING_TABLES.items():
        wanted = expected[jobs[0]][f"tables/{table}"] if part in run.manifest.parts else None
        assert files.get(f"tables/{table}") == wanted
    if PLAN not in files:  # a kill may come between the removal of a report and the next
        assert files[REPORT] == f"The report on {run.manifest.parts}".encode()
    return jobs


def test_the_old_results_or_the_new_ones_or_a_refusal(bench, commands, expected, monkeypatch):
    rng, folder, endings = random.Random(int(os.environ.get("DOE_TEST_SEED", 0))), bench.out, []
    commands["scores"](JOBS[0])
    add_users_files(folder)
    changes_left = None

    def count_down(_):
        nonlocal changes_left
        if changes_left is not None:
            changes_left -= 1
            if changes_left < 0:
                raise Killed

    after_each_change(monkeypatch, count_down)
    for _ in range(STEPS):
        command = rng.choices(list(commands), weights=[4, 2, 1])[0]
        job, replace = rng.randrange(len(JOBS)), rng.random() < 0.6
        changes_left = int(rng.expovariate(1 / 40)) if rng.random() < 0.5 else None
        before, ending = contents(folder), "killed"
        with suppress(Killed):
            try:
                commands[command](JOBS[job], out=folder, replace=replace)
                ending = "done"
            except doe_dask.InputError as error:
                assert ("not finished" if command == "report" else "another job") in str(error)
                assert command == "report" or not replace
                ending = "refused"

        files, run = contents(folder), whole_run(folder)
        endings.append((ending, run is not None))
        assert_users_files_untouched(folder)
        stores = readable_stores(files).items()
        assert any(stores <= readable_stores(wanted).items() for wanted in expected)
        if ending == "refused" and PLAN not in before:
            assert files == before
        if run is None:
            assert ending != "done" and PLAN in files
            continue
        possible_jobs = assert_all_of_one_job(run, files, expected)
        if ending == "done" and command != "report":
            assert command in run.manifest.parts
            assert JOBS[job]["seed"] == run.job.seed
            assert command != "scores" or possible_jobs == [job]

    assert {("done", True), ("killed", False), ("refused", True)} <= set(endings), Counter(endings)
