"""Real processes are killed, once while fitting and once while scoring."""

import os
import signal
from contextlib import ExitStack

import dask
import pytest

import doe_dask
from doe_dask.common.messages import Listener
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Task
from doe_dask.store.files import Store
from tests.faults import gate
from tests.faults.harness import STAGES, TINY, free_port, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("victims", [1, 2], ids=["one worker", "all workers"])
def test_killed_workers_are_replaced_and_the_run_goes_on(bench, undisturbed, victims):
    bench.close_gates()
    # As on a machine so slow that Dask takes a restarting worker for lost.
    run = bench.doe_run("--workers", 2, DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT="10ms")
    for stage in STAGES:
        for pid in bench.held(stage, run, 2)[:victims]:
            os.kill(pid, signal.SIGKILL)
        bench.held(stage, run, 2 + victims)  # the replacements are at work
        bench.open_gate(stage)
    run.ends_with(0)
    bench.assert_recovered(undisturbed)


def test_a_task_that_kills_every_worker_is_named(tmp_path):
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), ExitStack() as stack:
        runner = Runner(Store.at(tmp_path), stack, cluster="local", workers=1, listener=Listener())
        with pytest.raises(doe_dask.RunError, match="keep dying while they work on a large fit"):
            runner.run("fit", [Task("a large fit", gate.fatal, ())])


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [(os.kill, signal.SIGKILL, -9), (os.killpg, signal.SIGINT, 130)],
    ids=["SIGKILL", "Ctrl-C"],
)
def test_a_stopped_client_resumes(bench, undisturbed, send, number, code):
    bench.close_gates()
    for stage in STAGES:
        run = bench.doe_run("--workers", 1)
        bench.held(stage, run)
        with pytest.raises(doe_dask.InputError, match=f"in use by process {run.process.pid}"):
            doe_dask.run_job(TINY, bench.out)
        send(run.process.pid, number)
        if number == signal.SIGINT and stage == "score":
            bench.open_gate(stage)  # the worker is free to shut down, and must do so quietly
        run.ends_with(code)
        assert ("the same command resumes" in run.output) == (number == signal.SIGINT)
        with pytest.raises(doe_dask.InputError, match="not finished"):
            doe_dask.open_run(bench.out)
        bench.open_gate(stage)
    assert list(bench.out.glob("work/staged/scores/scores/directed/*.parquet"))
    assert not list(bench.out.glob("scores*"))
    bench.doe_run("--workers", 1).ends_with(0)
    bench.assert_recovered(undisturbed)


def test_ctrl_c_while_the_workers_start(bench):
    bench.close_gates()
    run = bench.doe_run("--workers", 2)
    wait_for(lambda: len(run.family()) >= 3, "the first worker's process")
    os.killpg(run.process.pid, signal.SIGINT)
    run.ends_with(130)


def test_a_run_that_lost_its_scheduler_resumes_on_a_new_one(bench, undisturbed):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"

    def start():
        parts = bench.scheduler(port), bench.worker(address)
        wait_for(lambda: "Registered to" in parts[1].output, "the worker")
        timeout = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "4s"}
        return *parts, bench.doe_run("--cluster", address, **timeout)

    bench.close_gates()
    for stage in STAGES:
        scheduler, worker, run = start()
        bench.held(stage, run)
        scheduler.kill()
        run.ends_with(1)
        assert "scheduler was lost" in run.output
        worker.kill()
        bench.open_gate(stage)
    start()[-1].ends_with(0)
    bench.assert_recovered(undisturbed)


def test_a_scheduler_that_comes_back_needs_no_rerun(bench, undisturbed):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    bench.close_gates()
    scheduler, worker = bench.scheduler(port), bench.worker(address)
    run = bench.doe_run("--cluster", address, DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="300s")
    for stage, number in zip(STAGES, (signal.SIGKILL, signal.SIGTERM), strict=True):
        bench.held(stage, run)
        scheduler.process.send_signal(number)
        scheduler.process.wait()
        worker.kill()
        bench.open_gate(stage)
        scheduler, worker = bench.scheduler(port), bench.worker(address)
    run.ends_with(0)
    bench.assert_recovered(undisturbed)
