"""After an edit to a copy of the package, just the tasks that run the edited code are redone."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import doe_dask
from tests.faults.harness import TINY

pytestmark = pytest.mark.slow

KERNEL = """
from doe_dask.common.compiling import compiled

@compiled()
def padding():
    return 1.0
"""
PADDED = """
import numpy as np
from doe_dask.common.compiling import compiled
from doe_dask.learners.shares import ClassShares
from doe_dask.learners.padding import padding

@compiled()
def padded(count):
    return count + padding()

class Padded(ClassShares):
    def _fit(self, X, y):
        counts = np.array([padded(count) for count in np.bincount(y)])
        self.shares_ = counts / counts.sum()
"""
MISTYPED = """
import numpy as np
from doe_dask.learners.shares import ClassShares

class Mistyped(ClassShares):
    def _fit(self, X, y):
        self.shares_ = np.bincount(y) / int('all')
"""
# Prints the kind and the function of each task that is computed.
RUN = """
import json, sys
from distributed import Client
from doe_dask.api import running
from doe_dask.runtime import tasks
from doe_dask.store.writing import save_report

computed, execute = set(), tasks.execute

def noted(requirements, task):
    computed.add(task.kind or task.function.__name__)
    return execute(requirements, task)

tasks.execute = noted
running.draw_report = lambda run: save_report(run, {"report.html": b"."})
added = {"candidates." + n: {"algorithm": n, "features": ["constant"]} for n in sys.argv[2:]}
local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
with Client(processes=False, n_workers=1, threads_per_worker=1, security=True, **local) as client:
    running.run_job(sys.argv[1], "run", overrides=added, cluster=client, replace=True)
print(json.dumps(sorted(computed)))
"""


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.fixture
def package(tmp_path):
    """A copy with two more learners, each of which takes one file and one line."""
    copy = shutil.copytree(Path(doe_dask.__file__).parent, tmp_path / "doe_dask")
    for name, text in {"padding": KERNEL, "padded": PADDED, "mistyped": MISTYPED}.items():
        (copy / f"learners/{name}.py").write_text(text, encoding="utf-8")
    line = '"{0}": Algorithm("learners.{0}:{1}", "", "shares_"),'
    lines = line.format("padded", "Padded") + line.format("mistyped", "Mistyped")
    edit(copy / "learners/registry.py", "ALGORITHMS = {", f"ALGORITHMS = {{{lines}")
    return copy


def test_an_edit_reruns_just_what_depends_on_it(package, finished, tmp_path):
    def computed():
        command = [sys.executable, "-c", RUN, TINY, "padded", "mistyped"]
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
        printed = subprocess.check_output(command, cwd=tmp_path, env=variables)
        return set(json.loads(printed))

    def refitted():
        kinds = computed()
        assert "_impute" not in kinds
        return {kind for kind in kinds if not kind.startswith("_")}

    def loss(candidate):
        return pd.read_csv(finished / "tables/leaderboard.csv", index_col=0).cv_loss[candidate]

    assert refitted() == {"padded", "mistyped"}
    assert "ValueError" in (finished / "tables/failures.csv").read_text(encoding="utf-8")
    assert loss("padded") == pytest.approx(loss("null_model"), abs=0.01)

    edit(package / "learners/mistyped.py", "/ int('all')", "/ len(y)")
    assert refitted() == {"mistyped"}
    assert doe_dask.open_run(finished).table("failures.csv").empty
    assert loss("mistyped") == pytest.approx(loss("null_model"))

    edit(package / "learners/padding.py", "1.0", "1e12")
    assert refitted() == {"padded"}
    assert loss("padded") == pytest.approx(1.098612)  # log 3: the new kernel swamps the counts

    edit(package / "report/page.py", "def write_report(", "EDITED = 1\n\n\ndef write_report(")
    edit(package / "learners/padded.py", "class Padded", "# A comment.\nclass Padded")
    before = doe_dask.open_run(finished).manifest.code
    assert computed() == set()
    assert doe_dask.open_run(finished).manifest.code != before
