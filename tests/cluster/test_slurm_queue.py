"""What is submitted and cancelled when Slurm's answers mislead. Slurm and the clock are mocks."""

import itertools
from collections import Counter
from subprocess import CompletedProcess

import pytest

import doe_dask

slurm = pytest.importorskip("doe_dask.runtime.slurm", reason="needs the extra `slurm`")

WANTED = 8


class Controller:
    """Takes jobs on the cluster `other`, as sbatch does under a directive `--clusters=other`."""

    def __init__(self, monkeypatch, state, why="main|None"):
        self.state, self.why, self.now = state, why, 0
        self.submitted, self.cancelled, self.names = {}, set(), []
        monkeypatch.setattr(slurm.subprocess, "run", self.run)
        monkeypatch.setattr(slurm, "monotonic", lambda: self.now)
        self.jobs = slurm.WorkerJobs(WANTED, lambda name: name, "slurm-logs")
        self.jobs.fill()

    def queued(self):
        return self.submitted.keys() - self.cancelled

    def run(self, command, input, **_):
        program, *words = command
        answer = ""
        if program == "sbatch":
            self.submitted[str(len(self.submitted))] = self.now
            self.names.append(input)
            answer = f"{len(self.submitted) - 1};other\n"
        elif program == "scancel" and "--clusters=other" in words:
            self.cancelled.update(filter(str.isdigit, words))
        elif "--clusters=other" in words and self.state:
            rows = (f"{number}|{self.state}|{self.why}\n" for number in self.submitted)
            answer = "CLUSTER: other\n" + "".join(rows)
        return CompletedProcess(command, 0, answer, "")

    def poll(self, times, workers=(), any_joined=False):
        for self.now in times:
            self.jobs.replenish(workers, any_joined)
            assert len(self.queued()) <= WANTED


def test_jobs_are_followed_on_the_cluster_that_took_them(monkeypatch):
    controller = Controller(monkeypatch, "PENDING")
    controller.poll(range(0, 36_000, 60))
    assert len(controller.submitted) == WANTED
    controller.jobs.cancel_all()
    assert not controller.queued()


def test_unlisted_jobs_are_kept_while_their_workers_are_connected(monkeypatch):
    controller = Controller(monkeypatch, None)
    controller.poll(range(0, 36_000, 60), workers=[f"{name}-0" for name in controller.names])
    assert len(controller.submitted) == len(controller.queued()) == WANTED


def test_unlisted_jobs_that_never_start_end_the_run_and_are_all_cancelled(monkeypatch):
    controller = Controller(monkeypatch, None)
    with pytest.raises(doe_dask.RunError, match="not listed by squeue"):
        controller.poll(range(0, 36_000, 2))
    assert len(controller.submitted) == 3 * WANTED
    assert not controller.queued()


def test_jobs_that_end_at_once_are_replaced_slowly_and_not_for_ever(monkeypatch):
    monkeypatch.setattr(slurm, "MOST_IN_ALL", 12)
    controller = Controller(monkeypatch, "FAILED")
    with pytest.raises(doe_dask.RunError, match="that one run may submit"):
        controller.poll(itertools.count(0, 30), any_joined=True)
    times = list(controller.submitted.values())
    assert len(times) == 12 * WANTED
    assert min(b - a for a, b in zip(times, times[3 * WANTED :], strict=False)) >= 300
    assert not controller.queued()


def test_refused_submissions_count_and_a_refused_cancellation_is_repeated(monkeypatch):
    controller, calls = Controller(monkeypatch, "FAILED"), Counter()

    def busy(command, input, **_):
        calls[command[0]] += 1
        if command[0] == "sbatch" or (command[0] == "scancel" and calls["scancel"] % 2):
            return CompletedProcess(command, 1, "", "Socket timed out")
        return controller.run(command, input)

    monkeypatch.setattr(slurm.subprocess, "run", busy)
    controller.poll(range(0, 290, 2), workers=[f"{controller.names[0]}-0"])
    assert calls["sbatch"] == 2 * WANTED
    controller.jobs.cancel_all()
    assert not controller.queued()


@pytest.mark.parametrize("reason", ["QOSMaxWallDurationPerJobLimit", "AssocMaxMemPerNode"])
def test_a_request_beyond_a_limit_stops_the_run_unless_it_has_workers(monkeypatch, reason):
    controller = Controller(monkeypatch, "PENDING", f"main|{reason}")
    controller.poll([2], workers=[f"{controller.names[0]}-0"])
    with pytest.raises(doe_dask.InputError, match=reason):
        controller.poll([4])


@pytest.mark.parametrize(
    "why",
    [
        "main|QOSMaxJobsPerUserLimit",
        "main|PartitionNodeLimit",
        "main|ReqNodeNotAvail, UnavailableNodes:compute[1-2]",
        "short,long|PartitionTimeLimit",
    ],
)
def test_a_reason_that_may_pass_is_told_once(monkeypatch, caplog, why):
    Controller(monkeypatch, "PENDING", why).poll(range(0, 3600, 60))
    assert caplog.text.count(why.partition("|")[2]) == 1
