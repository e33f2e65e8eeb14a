import os
import re
import shutil
import stat
from pathlib import Path

import pytest

from tests.faults.harness import DOE, TINY, assert_same_scores, wait_for

EXAMPLES = Path(__file__).parents[2] / "cluster"


@pytest.fixture(scope="module")
def slurm(serving):
    with serving("slurm") as sandbox:
        yield sandbox


@pytest.fixture(autouse=True)
def _example_configuration(bench):
    settings = bench.folder / ".config/dask"
    settings.mkdir(parents=True)
    shutil.copy(EXAMPLES / "jobqueue.yaml", settings)
    bench.env |= {
        "DASK_CONFIG": str(settings),
        "DASK_JOBQUEUE__SLURM__INTERFACE": "cluster",
        "DASK_JOBQUEUE__SLURM__SHARED_TEMP_DIRECTORY": str(bench.folder),
    }


def start(slurm, bench, **env):
    options = "--out", bench.out, "--cluster", "slurm", "--workers", 1
    return bench.start(slurm.enter, *DOE, "run", TINY, *options, **env)


def queue(slurm):
    return slurm.run("squeue", "--noheader", "--format=%i").split()


def test_a_batch_job_with_workers_on_two_nodes_gives_the_local_scores(slurm, bench, undisturbed):
    """A node has two cores, so the client leaves room for only one worker on its own."""
    bench.close_gates(["fit"])
    command = EXAMPLES / "doe.sbatch", "run", TINY, "--out", bench.out, "--workers", 2
    bench.start(slurm.enter, "sbatch", *command).ends_with(0)
    workers = bench.held("fit", count=2)
    assert len({os.readlink(f"/proc/{pid}/ns/net") for pid in workers}) == 2
    bench.open_gate("fit")
    wait_for(lambda: not queue(slurm), "the queue to empty")
    assert_same_scores(bench.out, undisturbed)
    logs = [path.read_text() for path in bench.folder.glob("slurm-logs/*.err")]
    assert len(logs) == 2
    assert all("tls://" in log and "PRIVATE KEY" not in log for log in logs)


def test_workers_wait_in_the_queue_and_reach_their_wall_time(slurm, bench, undisturbed):
    bench.close_gates()
    slurm.run("scontrol", "update", "PartitionName=main", "State=DOWN")
    run = start(slurm, bench)
    wait_for(lambda: "Waiting for workers" in run.output, "the notice")
    wait_for(lambda: "PartitionDown" in run.output, "Slurm's reason")
    slurm.run("scontrol", "update", "PartitionName=main", "State=UP")

    bench.held("fit", run)
    (keys,) = bench.folder.glob(".doe-tls-*")
    assert {stat.S_IMODE(path.stat().st_mode) for path in (keys, *keys.iterdir())} == {0o700, 0o600}
    assert slurm.exposed() == []
    (job,) = queue(slurm)
    slurm.run("scontrol", "update", f"JobId={job}", "EndTime=now+2")
    bench.held("fit", run, 2)
    assert "JobState=TIMEOUT" in slurm.run("scontrol", "show", "job", job)
    bench.open_gate("fit")

    bench.held("score", run)
    slurm.run("scancel", "--signal=KILL", "--full", *queue(slurm))
    bench.held("score", run, 2)
    bench.open_gate("score")
    run.ends_with(0)
    bench.assert_recovered(undisturbed)
    assert not keys.exists()
    wait_for(lambda: not queue(slurm), "the queue to empty")


def test_a_refused_job_is_an_input_error(slurm, bench):
    run = start(slurm, bench, DASK_JOBQUEUE__SLURM__QUEUE="nowhere")
    run.ends_with(2)
    assert "invalid partition" in run.output
    assert not list(bench.folder.glob(".doe-tls-*"))


def test_a_job_beyond_its_partitions_limits_is_not_waited_for(slurm, bench):
    slurm.run("scontrol", "create", "PartitionName=short", "Nodes=ALL", "MaxTime=10")
    run = start(slurm, bench, DASK_JOBQUEUE__SLURM__QUEUE="short")
    run.ends_with(2)
    # Slurm gives either reason, depending on whether its scheduler has seen the job yet.
    assert re.search(
        "never start the workers: Partition(TimeLimit|Config) in the partition short", run.output
    )
    wait_for(lambda: not queue(slurm), "the queue to empty")


def test_workers_that_cannot_start_end_the_run(slurm, bench):
    run = start(slurm, bench, DASK_JOBQUEUE__SLURM__PYTHON="/bin/false")
    run.ends_with(1)
    assert "3 Slurm jobs in a row ended" in run.output
    assert "slurm-logs" in run.output
