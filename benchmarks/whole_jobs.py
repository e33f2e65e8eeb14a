"""
What whole jobs cost, beside `doe check`'s estimates and beside another version of doe-dask.

    python -m benchmarks.whole_jobs JOB ... [--peer PROGRAM] [--workers N] [--set KEY=VALUE]
"""

import argparse
import tempfile

import pandas as pd

from benchmarks.measuring import DOE, measured
from doe_dask import check_job
from doe_dask.job.loading import parse_overrides


def cost(doe, job, *options):
    with tempfile.TemporaryDirectory() as folder:
        return measured(*doe, "run", job, "--out", folder, *options)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--peer", nargs=1)
    parser.add_argument("--workers", default=2)
    parser.add_argument("--set", action="append", default=[])
    given, rows = parser.parse_args(), {}
    options = ["--workers", given.workers, *(f"--set={setting}" for setting in given.set)]
    for job in given.jobs:
        estimate = check_job(job, overrides=parse_overrides(given.set))["estimated_cpu_seconds"]
        rows[job] = cost(DOE, job, *options)._asdict() | {"estimate": estimate}
        if given.peer:
            rows[job]["peer"] = cost(given.peer, job, *options).cpu_seconds
            rows[job]["ratio"] = rows[job]["cpu_seconds"] / rows[job]["peer"]
    print(pd.DataFrame(rows).T.round(2).to_string())
