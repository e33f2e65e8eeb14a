"""
A job's recorded task times, replayed on many workers that sleep.

    python -m benchmarks.replay record JOB FILE [KEY=VALUE ...]
    python -m benchmarks.replay replay FILE STAGE[,STAGE ...] TIMES [WORKERS]

The runner, its run folder and the scheduler are the real ones, and the scheduler has a process of
its own. Each task sleeps as long as it once computed, and each stage is repeated TIMES over. All
the workers share this machine's cores for their own overhead, which on a cluster they would not.
"""

import asyncio
import json
import logging
import multiprocessing
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

import dask
from distributed import Client, Scheduler, Worker
from distributed.security import Security

from doe_dask import run_job
from doe_dask.common.messages import Listener
from doe_dask.job.loading import parse_overrides
from doe_dask.runtime import dask_settings
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Task
from doe_dask.store.files import Store

WORKER_PROCESSES = 4
_QUIET = {**dask_settings.CONFIG, "distributed.admin.tick.limit": "1h"}
_PRIVATE = {"host": "127.0.0.1", "dashboard_address": dask_settings.HTTP_ADDRESS}


def record(job, overrides, cluster="local"):
    """By stage, each task's estimated cost, kind and CPU seconds; and the client's own seconds."""
    stages, run_stage = {}, Runner.run

    def recording(runner, stage, tasks):
        tasks = {task.key: task for task in tasks}
        done = run_stage(runner, stage, tasks.values())
        stages.setdefault(stage, []).extend(
            (t.cost, t.kind, done[k].seconds) for k, t in tasks.items()
        )
        return done

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Runner, "run", recording):
        run = run_job(job, folder, overrides=overrides, cluster=cluster)
    return stages | {"client": [(0, "", run.manifest.stages["client"].wall_seconds)]}


def sleep(store, seconds, number):
    time.sleep(seconds)
    return Output(number)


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


def replay(recorded, client, repeats=3):
    """The share of the workers' time that goes to tasks, and the wall seconds, of each replay."""
    from benchmarks.replay import sleep  # by the name under which the workers know it

    threads, total = sum(client.nthreads().values()), sum(seconds for *_, seconds in recorded)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        runner = Runner(
            Store.at(folder), resources, cluster=client, workers=None, listener=Listener()
        )
        # As in a run, an earlier stage has let the workers import the package.
        runner.run("start", [Task("start", sleep, (1.0, -k), 2.0) for k in range(threads)])
        for repeat in range(repeats):
            tasks = [
                Task("replay", sleep, (seconds, repeat * len(recorded) + k), cost, kind)
                for k, (cost, kind, seconds) in enumerate(recorded)
            ]
            start = time.monotonic()
            runner.run("replay", tasks)
            yield total / threads / (wall := time.monotonic() - start), wall


if __name__ == "__main__":
    if sys.argv[1] == "record":
        stages = record(sys.argv[2], parse_overrides(sys.argv[4:]))
        Path(sys.argv[3]).write_text(json.dumps(stages))
        for stage, tasks in stages.items():
            seconds = [task[2] for task in tasks]
            print(
                f"{stage}: {len(tasks)} tasks, {sum(seconds):.1f} s, longest {max(seconds):.1f} s"
            )
    else:
        recorded, names = json.loads(Path(sys.argv[2]).read_text()), sys.argv[3].split(",")
        with sleeping_cluster(int([*sys.argv, 256][5])) as client:
            replays = [list(replay(recorded[name] * int(sys.argv[4]), client)) for name in names]
        for stages in zip(*replays, strict=True):
            busy, wall = sum(e * seconds for e, seconds in stages), sum(s for _, s in stages)
            each = (
                f"{name} {e:.0%} of {s:.1f} s" for name, (e, s) in zip(names, stages, strict=True)
            )
            print(f"{busy / wall:.0%} efficient over {wall:.1f} s:", ", ".join(each))
