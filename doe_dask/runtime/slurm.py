"""Workers as Slurm jobs, which are replaced as they end. The scheduler stays with the client."""

import logging
import math
import os
import re
import shlex
import shutil
import subprocess
import uuid
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Scheduler, SchedulerPlugin, Security

from doe_dask.common.messages import InputError, RunError
from doe_dask.runtime import dask_settings

DEFAULT_WORKERS = 8
_GIB_A_CORE = 3
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 2, 60
# These three count submissions for each job that is wanted.
FALSE_STARTS = 3  # in a row, that may end without a worker ever calling in
MOST_IN_A_WINDOW = 3
MOST_IN_ALL = 100
WINDOW_SECONDS = 300
UNLISTED_SECONDS = 600  # for which a job that squeue does not list may still be waiting to start
_ANSWER_SECONDS = 300
_CANCELLATIONS = 3  # attempts
_REFUSALS = 15  # polls, about ten minutes, for which Slurm may fail while there is no worker
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "COMPLETING", "DEADLINE"),
    *("FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
}
# Reasons for waiting that lie in the job's own request. PartitionNodeLimit may mean drained nodes.
_HOPELESS = re.compile(
    r"Partition(TimeLimit|Config)|BadConstraints|MaxMemPerLimit|InvalidQOS|\w+NotAllowed"
    r"|DependencyNeverSatisfied|(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+"
)


class SlurmRefusal(RunError):
    """One of Slurm's commands failed. The message is its own."""


@dataclass
class _SlurmJob:
    name: str  # which its workers' names start with
    id: str
    cluster: str  # empty for the one that Slurm's commands address by default
    last_heard: float
    ended: bool = False
    hopeless: str = ""  # Slurm's reason, if it is one that waiting does not mend


def _slurm(program: str, cluster: str, *arguments: str, script: str = "") -> str:
    # A user's SQUEUE_PARTITION or SCANCEL_STATE would hide jobs from us.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    command = [program, *([f"--clusters={cluster}"] if cluster else []), *arguments]
    options: dict[str, Any] = {"env": env, "start_new_session": True, "timeout": _ANSWER_SECONDS}
    try:
        done = subprocess.run(command, input=script, capture_output=True, text=True, **options)
    except subprocess.TimeoutExpired:
        raise SlurmRefusal(f"{program} gave no answer in {_ANSWER_SECONDS} seconds") from None
    if done.returncode:
        raise SlurmRefusal(done.stderr.strip())
    return done.stdout


def _states(cluster: str) -> dict[str, list[str]]:
    """By a job's number: its state, its partitions, and why it waits."""
    options = "--me", "--all", "--states=all", "--noheader", "--format=%i|%T|%P|%r"
    rows = (line.split("|", 3) for line in _slurm("squeue", cluster, *options).splitlines())
    return {number: about for number, *about in rows}


def _cancel(jobs: Collection[_SlurmJob]) -> None:
    """A job's number means something only on the cluster that took it."""
    for cluster in {job.cluster for job in jobs}:
        for _ in range(_CANCELLATIONS):
            with suppress(SlurmRefusal):  # a busy controller, or jobs that ended long ago
                _slurm("scancel", cluster, *(job.id for job in jobs if job.cluster == cluster))
                break


class WorkerJobs:
    """
    Keeps a number of jobs in Slurm's queue, without flooding it and without leaving any behind.

    `script(name)` is the batch script of a job whose workers' names start with `name`.
    """

    def __init__(self, wanted: int, script: Callable[[str], str], logs: str) -> None:
        self._wanted, self._script, self._logs = wanted, script, logs
        self._jobs: list[_SlurmJob] = []
        self._attempts: list[float] = []  # a submission that seemed to fail may yet be queued
        self._false_starts = self._refusals = 0
        self._told: set[str] = set()

    def _alive(self) -> list[_SlurmJob]:
        return [job for job in self._jobs if not job.ended]

    def _submit(self) -> None:
        name = uuid.uuid4().hex
        self._attempts.append(monotonic())
        answer = _slurm("sbatch", "", "--parsable", script=self._script(name))
        if not (found := re.search(r"(\d+)(?:;(\S+))?$", answer.strip())):
            raise RunError(f"sbatch gave no job number, but '{answer.strip()}'. Look at squeue")
        self._jobs.append(_SlurmJob(name, found[1], found[2] or "", monotonic()))

    def fill(self) -> int:
        """Submit what is lacking, as far as the limits allow, and say how many that was."""
        recent = sum(when > monotonic() - WINDOW_SECONDS for when in self._attempts)
        count = min(
            self._wanted - len(self._alive()),
            MOST_IN_A_WINDOW * self._wanted - recent,
            MOST_IN_ALL * self._wanted - len(self._attempts),
        )
        # In a thread, so that Ctrl-C cannot fall between a submission and our note of it.
        with ThreadPoolExecutor(1) as thread:
            for _ in range(count):
                thread.submit(self._submit).result()
        return count

    def _retire_ended(self, workers: Collection[str]) -> None:
        states = {cluster: _states(cluster) for cluster in {job.cluster for job in self._alive()}}
        ended = []
        for job in self._alive():
            state, partitions, reason = states[job.cluster].get(job.id, ("", "", ""))
            waits = state == "PENDING" and reason != "None"
            if waits and not workers and reason not in self._told:
                self._told.add(reason)
                logging.getLogger(__name__).warning(f"Slurm's reason for the wait: {reason}.")
            # Of several partitions, the reason speaks for only one.
            lasting = waits and "," not in partitions and _HOPELESS.fullmatch(reason)
            job.hopeless = f"{reason} in the partition {partitions}" if lasting else ""
            at_work = any(name.startswith(job.name) for name in workers)
            if at_work or (state and state not in _ENDED):
                job.last_heard = monotonic()
            elif state or monotonic() > job.last_heard + UNLISTED_SECONDS:
                job.ended = True
                ended.append(job)
        _cancel(ended)  # whatever squeue said, a job and its replacement never both run
        self._false_starts += len(ended)

    def replenish(self, workers: Collection[str], any_joined: bool) -> int:
        """Replace the jobs that have ended, given the names of the workers that are connected."""
        submitted = 0
        if any_joined:
            self._false_starts = 0
        try:
            self._retire_ended(workers)
            if not workers:
                self._require_hope()
            if (submitted := self.fill()) or len(self._alive()) == self._wanted:
                self._refusals = 0
        except SlurmRefusal as refusal:  # a busy controller, or a limit on submissions
            self._refusals += 1
            if self._refusals > _REFUSALS and not workers and not self._any_listed():
                raise RunError(f"Slurm keeps refusing: {refusal}") from None
        return submitted

    def _any_listed(self) -> bool:
        return any(monotonic() < job.last_heard + UNLISTED_SECONDS for job in self._alive())

    def _require_hope(self) -> None:
        if (alive := self._alive()) and all(job.hopeless for job in alive):
            raise InputError(
                f"Slurm will never start the workers: {alive[0].hopeless}. Change the walltime, "
                "cores, memory or queue under `jobqueue.slurm` in Dask's configuration; see "
                "docs/slurm.md."
            )
        if self._false_starts >= FALSE_STARTS * self._wanted:
            raise RunError(
                f"{self._false_starts} Slurm jobs in a row ended, or were not listed by squeue, "
                f"before their workers reached the scheduler. Their logs are in {self._logs}"
            )
        if not self._alive() and len(self._attempts) >= MOST_IN_ALL * self._wanted:
            raise RunError(
                f"all {len(self._attempts)} Slurm jobs that one run may submit have ended. Give "
                f"them a longer walltime, or see their logs in {self._logs}"
            )

    def cancel_all(self) -> None:
        _cancel(self._jobs)


def _setting(key: str) -> Any:
    return dask.config.get(f"jobqueue.slurm.{key}", None)


class _Arrivals(SchedulerPlugin):
    """The names of the connected workers by address, and how many have joined and left."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.joined = self.left = 0

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.names[worker] = str(scheduler.workers[worker].name)
        self.joined += 1

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        self.names.pop(worker, None)
        self.left += 1


class ReplenishedCluster(SLURMCluster):
    """`SLURMCluster.scale` neither replaces a job that has ended nor reports a refused `sbatch`."""

    def __init__(self, workers: int, security: Security) -> None:
        self._options, self._arrivals = _job_options(security), _Arrivals()
        wanted = math.ceil(workers / self._options["processes"])
        self.jobs = WorkerJobs(wanted, self._script, self._options["log_directory"])
        self._joined = self._left = 0
        self._pause, self._polled = _FIRST_POLL_SECONDS, 0.0
        scheduler = {"dashboard": False, "dashboard_address": dask_settings.HTTP_ADDRESS}
        scheduler |= {**(_setting("scheduler-options") or {}), "plugins": [self._arrivals]}
        super().__init__(
            scheduler_options=scheduler, silence_logs=logging.CRITICAL, **self._options
        )

    def _script(self, name: str) -> str:
        address = self.scheduler.contact_address or self.scheduler.address
        return SLURMJob(address, name=name, **self._options).job_script()

    def replenish(self) -> None:
        """Call it as often as you like: Slurm is asked seldom, unless a worker has just left."""
        if self._left != self._arrivals.left:
            self._left, self._pause = self._arrivals.left, _FIRST_POLL_SECONDS
        if monotonic() < self._polled + self._pause:
            return
        self._polled, self._pause = monotonic(), min(2 * self._pause, _LAST_POLL_SECONDS)
        joined_before, self._joined = self._joined, self._arrivals.joined
        if self.jobs.replenish(set(self._arrivals.names.values()), self._joined > joined_before):
            self._pause = _FIRST_POLL_SECONDS


def _job_options(security: Security) -> dict[str, Any]:
    """What we add to `jobqueue.slurm` in Dask's configuration, which sets everything else."""
    cores = _setting("cores") or 1
    exports = [f"export {k}={shlex.quote(v)}" for k, v in dask_settings.environment().items()]
    return {
        "cores": cores,
        "processes": _setting("processes") or cores,
        "memory": _setting("memory") or f"{_GIB_A_CORE * cores}GiB",
        "log_directory": _setting("log-directory") or "slurm-logs",
        "job_script_prologue": [*exports, *(_setting("job-script-prologue") or [])],
        "worker_extra_args": dask_settings.WORKER_ARGUMENTS + (_setting("worker-extra-args") or []),
        "protocol": "tls://",
        "security": security,
    }


@contextmanager
def _certificate() -> Iterator[Security]:
    """A new one for this run, in files that the nodes see and only their owner can read."""
    parent = os.path.expanduser(os.path.expandvars(_setting("shared-temp-directory") or "~"))
    made = Security.temporary()
    with TemporaryDirectory(prefix=".doe-tls-", dir=os.path.abspath(parent)) as folder:
        cert, key = Path(folder, "cert.pem"), Path(folder, "key.pem")
        for path, text in ((cert, made.tls_worker_cert), (key, made.tls_worker_key)):
            path.touch(mode=0o600)
            path.write_text(text)
        files = {
            f"tls_{role}_{kind}": str(path)
            for role in ("client", "scheduler", "worker")
            for kind, path in (("cert", cert), ("key", key))
        }
        yield Security(require_encryption=True, tls_ca_file=str(cert), **files)


@contextmanager
def slurm_cluster(workers: int | None) -> Iterator[ReplenishedCluster]:
    if not shutil.which("sbatch"):
        raise InputError("--cluster slurm needs sbatch. Run the command on a login node.")
    with ExitStack() as stack:
        try:
            security = stack.enter_context(_certificate())
            cluster = stack.enter_context(ReplenishedCluster(workers or DEFAULT_WORKERS, security))
            stack.callback(cluster.jobs.cancel_all)
            cluster.jobs.fill()
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot start workers on Slurm: {error}\nCheck `jobqueue.slurm` in "
                "Dask's configuration; see docs/slurm.md."
            ) from None
        yield cluster
