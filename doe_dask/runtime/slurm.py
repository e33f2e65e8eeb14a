"""Workers as Slurm jobs, which are replaced as they end. The scheduler stays with the client."""

import logging
import math
import os
import shlex
import shutil
import subprocess
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed import Scheduler, SchedulerPlugin, Security

from doe_dask.errors import InputError, RunError
from doe_dask.runtime import own_cluster

DEFAULT_WORKERS = 8
# Jobs in a row, for each that is wanted, that may end without a worker ever calling in.
FALSE_STARTS = 3
_REFUSALS = 15  # polls, about ten minutes, for which sbatch may refuse to replace the last job
_GIB_A_CORE = 3
_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 2, 60


def _setting(key: str) -> Any:
    return dask.config.get(f"jobqueue.slurm.{key}", None)


class _Arrivals(SchedulerPlugin):
    """Counts the workers that have joined and left."""

    joined = left = 0

    def add_worker(self, scheduler: Scheduler, worker: str) -> None:
        self.joined += 1

    def remove_worker(self, scheduler: Scheduler, worker: str, **kwargs: Any) -> None:
        self.left += 1


class ReplenishedCluster(SLURMCluster):
    """`SLURMCluster.scale` neither replaces a job that has ended nor reports a refused `sbatch`."""

    def __init__(self, workers: int, security: Security) -> None:
        self._options = _job_options(security)
        self._wanted = math.ceil(workers / self._options["processes"])
        self._arrivals, self._queued = _Arrivals(), set[str]()
        self._false_starts = self._refusals = self._joined = self._left = 0
        self._pause, self._polled = _FIRST_POLL_SECONDS, 0.0
        scheduler = {"dashboard": False, "dashboard_address": own_cluster.HTTP_ADDRESS}
        scheduler |= {**(_setting("scheduler-options") or {}), "plugins": [self._arrivals]}
        super().__init__(
            scheduler_options=scheduler, silence_logs=logging.CRITICAL, **self._options
        )

    def fill_queue(self) -> None:
        address = self.scheduler.contact_address or self.scheduler.address
        while len(self._queued) < self._wanted:
            job = SLURMJob(address, name=uuid.uuid4().hex, **self._options)
            self.sync(job.start)
            self._queued.add(job.job_id)

    def replenish(self) -> None:
        """Call it as often as you like: Slurm is asked seldom, unless a worker has just left."""
        if self._left != self._arrivals.left:
            self._left, self._pause = self._arrivals.left, _FIRST_POLL_SECONDS
        if time.monotonic() < self._polled + self._pause:
            return
        self._polled, self._pause = time.monotonic(), min(2 * self._pause, _LAST_POLL_SECONDS)
        listing = _slurm("squeue", "--me", "--all", "--noheader", "--format=%i")
        if listing.returncode:  # a busy controller; the jobs are still there
            return
        if ended := self._queued - set(listing.stdout.split()):
            self._queued -= ended
            self._pause = _FIRST_POLL_SECONDS
        self._count_false_starts(len(ended))
        try:
            self.fill_queue()
            self._refusals = 0
        except RuntimeError as error:
            self._refusals += 1
            if not self._queued and self._refusals > _REFUSALS:
                raise RunError(f"Slurm takes no more jobs: {_complaint(error)}") from None

    def _count_false_starts(self, ended: int) -> None:
        self._false_starts += ended
        if self._joined != self._arrivals.joined:
            self._joined, self._false_starts = self._arrivals.joined, 0
        if self._false_starts >= FALSE_STARTS * self._wanted and self._joined == self._left:
            raise RunError(
                f"{self._false_starts} Slurm jobs in a row ended before their workers reached "
                f"{self.scheduler.address}. Their logs are in {self._options['log_directory']}"
            )

    def cancel_jobs(self) -> None:
        if self._queued:
            _slurm("scancel", *self._queued)


def _slurm(*command: str) -> "subprocess.CompletedProcess[str]":
    return subprocess.run(command, capture_output=True, text=True)


def _complaint(error: Exception) -> str:
    return str(error).rpartition("stderr:")[2].strip()


def _job_options(security: Security) -> dict[str, Any]:
    """What we add to `jobqueue.slurm` in Dask's configuration, which sets everything else."""
    cores = _setting("cores") or 1
    exports = [f"export {k}={shlex.quote(v)}" for k, v in own_cluster.environment().items()]
    return {
        "cores": cores,
        "processes": _setting("processes") or cores,
        "memory": _setting("memory") or f"{_GIB_A_CORE * cores}GiB",
        "log_directory": _setting("log-directory") or "slurm-logs",
        "job_script_prologue": [*exports, *(_setting("job-script-prologue") or [])],
        "worker_extra_args": own_cluster.WORKER_ARGUMENTS + (_setting("worker-extra-args") or []),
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
            stack.callback(cluster.cancel_jobs)
            cluster.fill_queue()
        except (OSError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot start workers on Slurm: {_complaint(error)}\nCheck `jobqueue.slurm` in "
                "Dask's configuration; see docs/slurm.md."
            ) from None
        yield cluster
