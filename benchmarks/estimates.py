"""
`doe check`'s estimates beside what a run records, by stage and by candidate, for setting prices.

    python -m benchmarks.estimates JOB ... [--set KEY=VALUE] [--workers N]

The prices are in stages/costs.py and in each learner's `price`. A short run of a long job has the
same prices: try `overnight --set scoring.draws=60` and `paper --set imputations=1 --set folds=2`.

A crowded machine swells CPU times. So a fixed workload is timed throughout each run. It suffers
more than the run does, so it tells when to distrust the times, and not how to correct them.
"""

import argparse
import tempfile
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

from benchmarks.measuring import DOE, measured
from doe_dask import check_job, open_run
from doe_dask.ensemble.candidates import baselines_of
from doe_dask.ensemble.eras import plan_eras
from doe_dask.job.loading import parse_overrides
from doe_dask.stages import costs
from doe_dask.stages.session import read_inputs

IDLE_YARDSTICK_SECONDS = 0.011  # on the machine of the prices
OUTSIDE = "outside the tasks"


def yardstick():
    """The CPU seconds of much interpreting on little data, which suffers from a shared cache."""
    start, table = time.thread_time(), pd.DataFrame({"key": np.arange(2000) % 50, "value": 1.0})
    for _ in range(8):
        table.groupby("key")["value"].agg(["mean", "std"]).merge(table, on="key")
    return time.thread_time() - start


@contextmanager
def yardsticks():
    """A list that gains one every second."""
    times, ended = [], threading.Event()

    def sample():
        while not ended.wait(1):
            times.append(yardstick())

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield times
    finally:
        ended.set()


def by_stage(inputs, run, cpu_seconds):
    planned = {
        w.stage: w.seconds for w in costs.scores_work(inputs.job, inputs.study, inputs.library)
    }
    recorded = {name: s.cpu_seconds for name, s in run.manifest.stages.items() if s.tasks}
    rows = {name: (planned[name], seconds) for name, seconds in recorded.items()}
    total = check_job(inputs.job)["estimated_cpu_seconds"]
    rows[OUTSIDE] = np.subtract((total, cpu_seconds), np.sum(list(rows.values()), axis=0))
    return rows | {"total": (total, cpu_seconds)}


def by_candidate(inputs, run):
    """Their fits, without the overhead of their tasks."""
    job, estimates = inputs.job, {}
    for era in plan_eras(job, inputs.study):
        for imputation in range(job.imputations):
            for name, one in (baselines_of(imputation) | inputs.library.candidates).items():
                cost = costs.plan_cost(job, inputs.library, [one], len(era.training), job.folds)
                estimates[name] = estimates.get(name, 0) + cost
    recorded = run.table("weights.csv").groupby("candidate")["cpu_seconds"].sum()
    return {f"fit {name}": (cost, recorded[name]) for name, cost in estimates.items()}


def compared(job, settings=(), workers=2):
    """A table of seconds, and last of a worker's megabytes; and how much slower the machine was."""
    inputs = read_inputs(job, None, parse_overrides(list(settings)))
    options = ["--workers", workers, *(f"--set={setting}" for setting in settings)]
    with tempfile.TemporaryDirectory() as folder:
        with yardsticks() as times:
            usage = measured(*DOE, "run", job, "--out", folder, *options)
        run = open_run(folder)
        rows = by_candidate(inputs, run) | by_stage(inputs, run, usage.cpu_seconds)
    table = pd.DataFrame(rows, ["estimated", "recorded"]).T
    memory = costs.worker_bytes(inputs.job, inputs.study, inputs.library) / 1e6
    table.loc["MB a worker"] = memory, usage.worker_mb
    table["ratio"] = table["estimated"] / table["recorded"]
    return table, np.mean(times) / IDLE_YARDSTICK_SECONDS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--workers", default=2)
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    for job in given.jobs:
        table, swelling = compared(job, given.set, given.workers)
        print(f"{job}: the yardstick took {swelling:.2f} times as long as on an idle machine")
        print(table.to_string(float_format="{:.2f}".format), flush=True)
