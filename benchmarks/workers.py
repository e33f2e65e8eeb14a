"""
How work spreads over workers.

    python -m benchmarks.workers measure JOB ...  the same `doe run` on one worker and on two
    python -m benchmarks.workers graph JOB        the time to build and submit its fitting tasks
    python -m benchmarks.workers project RUN      wall time on more workers, from its task times
"""

import heapq
import sys
import tempfile
import time
import warnings
from contextlib import ExitStack, suppress

from benchmarks.measuring import measured_run
from doe_dask import open_run
from doe_dask.ensemble.eras import plan_eras
from doe_dask.listener import Listener
from doe_dask.runtime.runner import Runner
from doe_dask.stages.costs import TASK_OVERHEAD
from doe_dask.stages.fitting import Fitter
from doe_dask.stages.imputing import Imputer
from doe_dask.stages.main_job import training_plans
from doe_dask.stages.session import read_inputs
from doe_dask.store.codec import unpack
from doe_dask.store.files import Store


def measure(*arguments):
    (one, _, _), (two, peak, _) = (measured_run(*arguments, "--workers", n) for n in (1, 2))
    return f"one worker {one:.1f} s, two {two:.1f} s and {peak:.0f} MB: {one / two:.2f} times"


class _AllSubmittedError(Exception):
    pass


def graph(job):
    inputs, fitting = read_inputs(job, None, None), False

    def stop_at_first_wait():
        if fitting:
            raise _AllSubmittedError

    with tempfile.TemporaryDirectory() as folder, ExitStack() as resources:
        options = {"cluster": "local", "workers": 1, "watchdog": stop_at_first_wait}
        runner = Runner(Store.at(folder), resources, listener=Listener(), **options)
        world = Imputer(inputs.job, inputs.study, runner).world("training", inputs.job.imputations)
        fitting, start = True, time.monotonic()
        with warnings.catch_warnings(action="error"), suppress(_AllSubmittedError):
            plans = training_plans(inputs, plan_eras(inputs.job, inputs.study))
            Fitter(inputs.job, inputs.study, world, runner.store).fit(runner, "fit", plans)
        return f"built and submitted in {time.monotonic() - start:.2f} s, with no warning"


def _makespan(seconds, workers):
    """The longest tasks first, each to the worker that is free soonest."""
    free = [0.0] * workers
    for task in sorted(seconds, reverse=True):
        heapq.heapreplace(free, free[0] + task)
    return max(*free, TASK_OVERHEAD * len(seconds))  # one scheduler hands out every task


def project(folder):
    run, stages = open_run(folder), {}
    for path in run.store.sizes("work/results"):
        result = unpack(run.store.read(path))
        written = next(iter(result["files"]), "").partition("/")[0]
        stage = written if written.startswith("scores") else type(result["value"]).__name__
        stages.setdefault(stage, []).append(result["seconds"])
    serial = run.manifest.stages["client"].wall_seconds
    return "\n".join(
        f"{n} workers: {serial + sum(_makespan(own, n) for own in stages.values()):.0f} s projected"
        for n in (2, 16, 64, 256)
    )


if __name__ == "__main__":
    print({"measure": measure, "graph": graph, "project": project}[sys.argv[1]](*sys.argv[2:]))
