"""
What whole jobs cost, beside `doe check`'s estimates and beside another version of doe-dask.

    python -m benchmarks.whole_jobs JOB ... [--peer PYTHON] [--workers N] [--set KEY=VALUE]

--first measures the first run after an install, with no compiled code of the package's.
--together runs both versions at once, so that on a busy machine they meet the same load.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.measuring import measured
from doe_dask import check_job
from doe_dask.job.loading import parse_overrides


def as_just_installed(python, folder):
    """Settings under which it runs a copy of its package, without bytecode or cached kernels."""
    finding = [python, "-P", "-c", "import doe_dask; print(*doe_dask.__path__)"]
    package = subprocess.check_output(finding, text=True).strip()
    shutil.copytree(package, folder / "doe_dask", ignore=shutil.ignore_patterns("__pycache__"))
    if not (folder / "doe_dask/jobs").exists():  # a clone has them beside the package
        shutil.copytree(Path(package).with_name("jobs"), folder / "jobs")
    caches = [f"{name}={folder / 'cache'}" for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR")]
    return [f"PYTHONPATH={folder}", *caches]


def cost(python, job, options, first):
    with tempfile.TemporaryDirectory() as name:
        settings, out = as_just_installed(python, Path(name)) if first else [], Path(name, "run")
        # With -P, the peer does not find this clone's package in the working folder.
        doe = "env", *settings, python, "-P", "-m", "doe_dask"
        usage = measured(*doe, "run", job, "--out", out, *options)
        size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    return usage._asdict() | {"disk_mb": size / 1e6}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+")
    parser.add_argument("--peer", nargs=1, default=[])
    parser.add_argument("--workers", default=2)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--first", action="store_true")
    parser.add_argument("--together", action="store_true")
    given, rows = parser.parse_args(), {}
    options = ["--workers", given.workers, *(f"--set={setting}" for setting in given.set)]
    for job in given.jobs:
        measure = partial(cost, job=job, options=options, first=given.first)
        with ProcessPoolExecutor(1 + given.together) as pool:  # each counts its children's CPU
            own, *peer = pool.map(measure, [sys.executable, *given.peer])
        estimate = check_job(job, overrides=parse_overrides(given.set))["estimated_cpu_seconds"]
        rows[job, "this"] = own | {"estimate": estimate}
        if peer:
            rows[job, "peer"] = peer[0]
            rows[job, "ratio"] = {name: own[name] / peer[0][name] for name in own}
    print(pd.DataFrame(rows).T.round(2).to_string(na_rep=""))
