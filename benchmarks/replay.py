"""
A job's recorded task times, replayed on many workers that sleep.

    python -m benchmarks.replay JOB FILE [--workers N] [--set KEY=VALUE] [--peer PYTHON]

The job is run and recorded in FILE, unless that exists. The peer's recording goes beside it.

The runner, its run folder and the scheduler are the real ones, and the scheduler has a process of
its own. Every stage is replayed, in its turn. Each task sleeps as long as it once computed, and
returns as many bytes. Efficiency is the tasks' time over that of all the workers during the stages.
All the workers share this machine's cores for their own overhead, which on a cluster they would
not, so the efficiency with a scheduler and workers that cost nothing is given too.
"""

import argparse
import asyncio
import heapq
import json
import logging
import multiprocessing
import pickle
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import dask
import numpy as np
from distributed import Client, Scheduler, Worker
from distributed.security import Security

from doe_dask import run_job
from doe_dask.job.loading import parse_overrides
from doe_dask.runtime import dask_settings
from doe_dask.runtime.runner import Listener, Runner  # where every version has them
from doe_dask.runtime.tasks import Output, Task
from doe_dask.store.files import Store

WORKER_PROCESSES, REPLAYS = 4, 3
_QUIET = {**dask_settings.CONFIG, "distributed.admin.tick.limit": "1h"}
_PRIVATE = {"host": "127.0.0.1", "dashboard_address": dask_settings.HTTP_ADDRESS}


def record(job, overrides, cluster="local"):
    """
    The stages, and the seconds that the client works alone before, between and after them.

    A stage has the seconds that the client takes to name its tasks, and for each task its
    estimated cost, its kind, its CPU seconds and the bytes of its result.
    """
    stages, within, run_stage = [], [], Runner.run

    def recording(runner, stage, tasks):
        start, cpu = time.monotonic(), time.thread_time()
        tasks = {task.key: task for task in tasks}
        naming = time.thread_time() - cpu
        done = run_stage(runner, stage, tasks.values())
        described = [
            (task.cost, task.kind, done[key].seconds, len(pickle.dumps(done[key])))
            for key, task in tasks.items()
        ]
        stages.append({"name": stage, "naming": naming, "tasks": described})
        within.append(time.monotonic() - start)  # the first includes the cluster's start
        return done

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Runner, "run", recording):
        start = time.monotonic()
        run_job(job, folder, overrides=overrides, cluster=cluster)
        return {"stages": stages, "alone": time.monotonic() - start - sum(within)}


def sleep(store, seconds, size, number):
    time.sleep(seconds)
    return Output(np.zeros(size, np.uint8))


def _serve(security, addresses, scheduler=None, workers=0):
    async def serve():
        if scheduler is None:
            server = await Scheduler(protocol="tls", security=security, port=0, **_PRIVATE)
            addresses.put(server.address)
        for _ in range(workers):
            server = await Worker(
                scheduler, nthreads=1, memory_limit=0, security=security, **_PRIVATE
            )
            # 256 workers would spend a core on watching themselves, which no scheduler sees.
            for name, callback in server.periodic_callbacks.items():
                if name not in ("heartbeat", "keep-alive"):
                    callback.stop()
        await server.finished()

    logging.disable(logging.CRITICAL)
    with dask.config.set(_QUIET):
        asyncio.run(serve())


@contextmanager
def sleeping_cluster(workers):
    context, security, processes = multiprocessing.get_context("spawn"), Security.temporary(), []
    addresses = context.Queue()

    def start(*args):
        processes.append(context.Process(target=_serve, args=(security, addresses, *args)))
        processes[-1].start()

    try:
        start()
        address, groups = addresses.get(timeout=120), min(WORKER_PROCESSES, workers)
        for group in range(groups):
            start(address, len(range(group, workers, groups)))
        with Client(address, security=security, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=600)
            yield client
    finally:
        for process in reversed(processes):  # the scheduler last, or the workers would complain
            process.kill()
            process.join()


def replay(stages, client):
    """The wall seconds of each stage."""
    threads, walls = sum(client.nthreads().values()), []
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        runner = Runner(
            Store.at(folder), resources, cluster=client, workers=None, listener=Listener()
        )
        # Start-up is left out: the workers import the package and check the folder.
        runner.run("start", [Task("start", sleep, (1.0, 0, k), 2.0) for k in range(threads)])
        for number, stage in enumerate(stages):
            tasks = {
                (task := Task("replay", sleep, (seconds, size, (number, k)), cost, kind)).key: task
                for k, (cost, kind, seconds, size) in enumerate(stage["tasks"])
            }
            start = time.monotonic()
            runner.run("replay", tasks.values())
            walls.append(stage["naming"] + time.monotonic() - start)
    return walls


def costless_wall(tasks, workers):
    """If each task, in the order of the estimates, went at once to the first free worker."""
    free_at = [0.0] * workers
    for _, _, seconds, _ in sorted(tasks, key=lambda task: -task[0]):
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


def summary(recorded, replays, workers):
    stages, lines = recorded["stages"], []
    times = [[seconds for _, _, seconds, _ in stage["tasks"]] for stage in stages]
    for stage, seconds, wall in zip(stages, times, np.median(replays, axis=0), strict=True):
        lines.append(
            f"{stage['name']:>12}: {len(seconds):5} tasks, {sum(seconds):6.1f} s, the longest "
            f"{max(seconds):4.2f} s; {wall:5.2f} s of wall, {sum(seconds) / workers / wall:4.0%}"
        )
    share = sum(map(sum, times)) / workers
    costless = sum(costless_wall(stage["tasks"], workers) for stage in stages)
    each = (f"{share / sum(walls):.0%} of {sum(walls):.1f} s" for walls in replays)
    return "\n".join(
        [
            *lines,
            f"All the stages on {workers} workers, in each replay: {', '.join(each)}",
            f"With no overhead at all: {share / costless:.0%} of {costless:.1f} s",
            f"Besides, the client works alone for {recorded['alone']:.1f} s",
        ]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job")
    parser.add_argument("file", type=Path)
    parser.add_argument("--workers", type=int, default=256)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--peer")
    given = parser.parse_args()
    if not given.file.exists():
        given.file.write_text(json.dumps(record(given.job, parse_overrides(given.set))))
    recorded = json.loads(given.file.read_text())
    with sleeping_cluster(given.workers) as client:
        replays = [replay(recorded["stages"], client) for _ in range(REPLAYS)]
    print(summary(recorded, replays, given.workers), flush=True)
    if given.peer:
        print("The peer:", flush=True)
        options = [f"--workers={given.workers}", *(f"--set={setting}" for setting in given.set)]
        file = given.file.with_stem(f"{given.file.stem}-peer")
        # As a script, so that it imports the peer's package and not this clone's.
        subprocess.run([given.peer, __file__, given.job, file, *options], check=True)
