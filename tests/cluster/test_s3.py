import json
import os
import signal
import time
from collections import Counter
from contextlib import suppress

import pandas as pd
import pytest

import doe_dask
from tests.faults.harness import DOE, STAGES, TINY, assert_same_scores, wait_for


@pytest.fixture(scope="module")
def s3(serving):
    with serving("s3") as sandbox:
        yield sandbox


def test_demo_on_s3_gives_the_local_scores_and_holds_no_credential(s3, demo_run, tmp_path):
    done = s3.doe("run", "demo", "--out", "s3://doe/demo", "--workers", 1)
    assert done.returncode == 0, done.stderr
    copy = s3.s3("get", "doe/demo", tmp_path / "demo")
    assert_same_scores(copy, demo_run)
    pair = demo_run.scores(directed=True, years=[1990]).iloc[0][["ccode_a", "ccode_b"]]
    assert "1990" in s3.run(*DOE, "show", "s3://doe/demo", *pair)
    key = s3.run("printenv", "AWS_SECRET_ACCESS_KEY").strip()
    assert key not in done.stdout + done.stderr
    assert not [p for p in copy.rglob("*") if p.is_file() and key.encode() in p.read_bytes()]


def test_a_run_outlasts_outages(s3, bench, undisturbed):
    bench.close_gates()
    command = *DOE, "run", TINY, "--out", "s3://doe/outage", "--workers", 1
    run = bench.start(s3.enter, *command, AWS_MAX_ATTEMPTS="1")
    for stage in STAGES:
        bench.held(stage, run)
        if stage == "fit":
            assert "is in use by process" in s3.attempt(*command).stderr
        (s3.folder / "s3.off").touch()
        wait_for(lambda: ":8333" not in s3.run("ss", "-ltn"), "S3 to go")
        (bench.folder / "failed").unlink(missing_ok=True)
        bench.open_gate(stage)
        wait_for(lambda: len(bench.entries("failed")) >= 2, "the worker to miss S3")
        (s3.folder / "s3.off").unlink()
    run.ends_with(0)
    s3.s3("get", "doe/outage", bench.out)
    bench.assert_recovered(undisturbed)


def test_overnight_with_a_worker_killed_every_few_seconds(s3, bench, data_dir, client):
    reduced = {"imputations": 1, "folds": 3, "scoring.draws": 24, "scoring.years": [1900, 1929]}
    settings = [f"--set={key}={value}" for key, value in reduced.items()]
    command = "run", "overnight", "--data", data_dir, "--out", "s3://doe/night", "--workers", 1
    run, killed = bench.start(s3.enter, *DOE, *command, *settings), []

    while run.process.poll() is None:
        tasks = Counter(int(pid) for pid, _, _ in bench.entries("started"))
        # Each gets to finish something, however slow the machine.
        doomed = [pid for pid, count in tasks.items() if count > 1 and pid not in killed]
        time.sleep(2 if doomed else 0.1)
        for pid in doomed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                killed.append(pid)
    run.ends_with(0)
    assert len(killed) >= 3
    calm = doe_dask.run_job(
        "overnight", bench.folder / "calm", data=data_dir, overrides=reduced, cluster=client
    )
    assert_same_scores(s3.s3("get", "doe/night", bench.out), calm)


def test_data_is_read_from_s3(s3, own_data):
    job, data = own_data
    s3.s3("put", data, "doe/data")
    done = s3.doe("check", job, "--data", "s3://doe/data", "--json")
    assert json.loads(done.stdout) == json.loads(json.dumps(doe_dask.check_job(job, data=data)))


def test_workers_merge_a_folder_on_s3_into_another(s3, demo_run, tmp_path):
    rows = demo_run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    (tmp_path / "rows").mkdir()
    for number in range(2):
        rows.to_parquet(tmp_path / f"rows/{number}.parquet", index=False)
    s3.s3("put", tmp_path / "rows", "doe/rows")
    options = "--directed", "--cluster", "local", "--workers", 1, "--out", "s3://doe/with.parquet/"
    s3.run(*DOE, "merge", demo_run.store, "s3://doe/rows", *options)
    copy = s3.s3("get", "doe/with.parquet", tmp_path / "with")
    expected = doe_dask.add_scores(demo_run, pd.concat([rows, rows]), directed=True)
    assert pd.read_parquet(copy)["pr_win_a"].tolist() == expected["pr_win_a"].tolist()
    assert (copy / "_SUCCESS").exists()


@pytest.mark.parametrize("out", ["s3://doe/refused", "s3://me:open-sesame/2@doe/refused"])
def test_wrong_keys_are_an_input_error_that_does_not_repeat_them(s3, out):
    done = s3.attempt("env", "AWS_SECRET_ACCESS_KEY=open-sesame", *DOE, "run", TINY, "--out", out)
    assert done.returncode == 2
    assert "Check --out" in done.stderr
    assert "open-sesame" not in done.stderr
