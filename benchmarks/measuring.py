"""What the benchmarks share: `doe` as a user runs it, and a cluster inside this process."""

import resource
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from typing import NamedTuple
from unittest import mock

import psutil
from distributed import Client

from doe_dask import load_job
from doe_dask.job.schema import Job

DOE = (sys.executable, "-m", "doe_dask")


class Usage(NamedTuple):
    cpu_seconds: float  # of all its processes
    wall_seconds: float
    peak_mb: float  # resident, summed over them
    client_mb: float  # of the first alone
    largest_mb: float  # of any one
    worker_mb: float  # of any one but the first


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measured(*command):
    start, before, peaks = time.monotonic(), _children_seconds(), [0, 0, 0, 0]
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            sizes = [p.memory_info().rss for p in (process, *process.children(recursive=True))]
            now = sum(sizes), sizes[0], max(sizes), max(sizes[1:], default=0)
            peaks = list(map(max, peaks, now))
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return Usage(_children_seconds() - before, time.monotonic() - start, *(p / 1e6 for p in peaks))


def default_job(**keys):
    """With the candidates of `latest`, as a job file that names none has."""
    return Job(**{"candidates": load_job("latest").candidates} | keys)


@contextmanager
def many_small_runs():
    """A client for runs that start no processes and draw no report."""
    private = {"host": "127.0.0.1", "security": True, "dashboard_address": None}
    private["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        Client(processes=False, n_workers=1, threads_per_worker=1, **private) as client,
        mock.patch("doe_dask.api.running.draw_report"),
    ):
        yield client
