"""Whatever happens to its records, a folder can be mended, and no file of the user's is lost."""

import os
import random
import shutil
from pathlib import Path

import pytest

import doe_dask
from tests.faults.harness import assert_same_scores
from tests.faults.test_storage import alter, cut_short
from tests.faults.witness import add_users_files, assert_users_files_untouched, contents

pytestmark = pytest.mark.slow

ROUNDS = int(os.environ.get("DOE_TEST_STEPS", 10))
EVALUATION = {"evaluation": {"schemes": ["random"], "folds": 2, "repeats": 1}, "folds": 2}
RECORDS = ["run.json", *(f"checksums/{part}.json" for part in ("scores", "evaluation", "report"))]
RESULTS = ["tables/evaluation.csv", "tables/leaderboard.csv", "scores/directed/1993.parquet"]
LOOKALIKES = [
    "tables/screen.csv",
    "tables/projection.csv",
    "tables/evaluation_mine.csv",
    "scores/directed/1066.parquet",
    "figures/doe_importance.png",
    "figures/forecast_2.png",
]


@pytest.fixture
def commands(finished, run_here, monkeypatch):
    """Both have been given once. Their report reads every table, as the real one does."""

    def draw_report(run):
        for path in RESULTS:
            if path in run.files:
                run.read(path)
        plain(run)

    plain = doe_dask.api.running.draw_report
    monkeypatch.setattr("doe_dask.api.running.draw_report", draw_report)

    def evaluate(**options):
        return run_here(EVALUATION, function=doe_dask.evaluate_job, **options)

    evaluate()
    return {"run": run_here, "evaluate": evaluate}


def overwrite(path):
    path.write_text("[]")


def follow_the_advice(commands, name):
    try:
        commands[name]()
    except doe_dask.InputError as error:
        if "`doe run`" in str(error):
            commands["run"]()
            commands[name]()
        else:
            assert "add --replace" in str(error)
            commands[name](replace=True)


@pytest.mark.parametrize("name", ["run", "evaluate"])
def test_lost_checksums_cost_nothing(bench, finished, commands, name):
    (finished / "tables/screen.csv").write_text("mine")
    before = contents(finished)
    for folder in ("checksums", "work"):
        shutil.rmtree(finished / folder)
    bench.computed()
    commands[name]()
    assert not bench.computed()
    assert contents(finished) == before
    assert not (finished / "set-aside").exists()


def test_two_damaged_parts_do_not_block_each_other(finished, commands, undisturbed, caplog):
    evaluation = (finished / "tables/evaluation.csv").read_bytes()
    for path in RESULTS:
        cut_short(finished / path)
    with pytest.raises(doe_dask.InputError, match="Mend them with `doe run`"):
        commands["evaluate"]()
    commands["run"]()
    assert "set-aside/1" in caplog.text
    assert (finished / "set-aside/1/tables/evaluation_predictions.parquet").exists()
    assert commands["evaluate"]().read("tables/evaluation.csv") == evaluation
    assert_same_scores(finished, undisturbed)


def test_a_folder_without_manifest_or_work_is_still_a_runs(finished, run_here, undisturbed):
    (finished / "run.json").unlink()
    shutil.rmtree(finished / "work")
    follow_the_advice({"run": run_here}, "run")
    assert_same_scores(finished, undisturbed)


def test_any_damage_to_the_records_is_mended(finished, commands):
    rng, mine = random.Random(int(os.environ.get("DOE_TEST_SEED", 0))), set()
    add_users_files(finished)
    run = doe_dask.open_run(finished)
    results = {path: run.read(path) for path in run.files}
    for turn in range(ROUNDS):
        for path in rng.sample(LOOKALIKES, 3):
            if not (finished / path).exists():
                mine.add(content := f"my {path} of turn {turn}".encode())
                (finished / path).write_bytes(content)
        for path in rng.sample(RECORDS, rng.randint(1, 4)):
            rng.choice([Path.unlink, cut_short, overwrite])(finished / path)
        for path in rng.sample(RESULTS, rng.randint(0, 2)):
            rng.choice([Path.unlink, alter])(finished / path)
        for name in rng.sample(list(commands), 2):
            follow_the_advice(commands, name)

        run = doe_dask.open_run(finished)
        assert {path: run.read(path) for path in run.files} == results
        assert_users_files_untouched(finished)
        aside = [file.read_bytes() for file in finished.glob("set-aside/**/*") if file.is_file()]
        assert mine <= {*contents(finished).values(), *aside}
