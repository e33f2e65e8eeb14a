"""
The cost of `doe compare`.

    python benchmarks/compare.py             one fit, against statsmodels' own fitting
    python benchmarks/compare.py --run RUN   the whole command on a million rows, 10 x 10 folds
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import statsmodels.api as sm
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from doe_dask import open_run
from doe_dask.compare.regressions import Problem, fit

CONTROLS = 20


def controls(rows, rng):
    """Half are continuous and half are dummies, as in a model of dispute onset."""
    x = np.hstack([rng.normal(size=(rows, CONTROLS // 2)), rng.random((rows, CONTROLS // 2)) < 0.1])
    return x, x @ np.linspace(-0.5, 1, CONTROLS)


def timed(action):
    start = time.process_time()
    return action(), time.process_time() - start


def one_fit(rows):
    rng = np.random.default_rng(0)
    x, index = controls(rows, rng)
    x, few = sm.add_constant(x), max(rows // 500, 500)
    onset = (rng.random(rows) < expit(index - 7)).astype(int)
    level = np.digitize(index[:few] + rng.normal(size=few), [0, 1, 2])
    ordered = OrderedModel(level, x[:few, 1:], distr="probit")
    cases = [
        ("logit", onset, partial(sm.Logit(onset, x).fit, disp=False)),
        ("oprobit", level, partial(ordered.fit, method="bfgs", disp=False, skip_hessian=True)),
    ]
    for model, y, peer_fit in cases:
        problem = Problem(model, y, y.max() + 1, x[: len(y)], x[: len(y), :0], True)
        (ours, seconds), (peer, peer_seconds) = timed(partial(fit, problem)), timed(peer_fit)
        gap = problem.log_likelihoods(ours.params).sum() - peer.llf
        print(
            f"{model}, {len(y):,} rows: {seconds:.3f} CPU s, statsmodels {peer_seconds:.3f} "
            f"({peer_seconds / seconds:.1f}x); log-likelihoods differ by {gap:.1e}"
        )


def write_table(run, rows, path):
    rng = np.random.default_rng(0)
    scores = open_run(run).scores(directed=True).tail(rows)
    x, index = controls(len(scores), rng)
    table = scores[["ccode_a", "ccode_b", "year"]].assign(
        ratio=rng.random(len(scores)), **{f"x{k}": x[:, k] for k in range(CONTROLS)}
    )
    table["y"] = (rng.random(len(table)) < expit(index - 7 + 3 * scores["pr_win_a"])).astype(int)
    table.to_stata(path, write_index=False)


def memory(process):
    """Resident bytes of a process and its children together."""
    total = 0
    with suppress(psutil.Error):
        for each in [process, *process.children(recursive=True)]:
            total += each.memory_info().rss
    return total


def whole_command(run, rows):
    terms = " + ".join(f"x{k}" for k in range(CONTROLS))
    with tempfile.TemporaryDirectory() as folder:
        write_table(run, rows, table := f"{folder}/table.dta")
        command = [sys.executable, "-m", "doe_dask", "compare", run, table, "--directed"]
        command += ["--cinc", f"y ~ {terms} + ratio", "--doe", f"y ~ {terms} + pr_win_a + pr_win_b"]
        start, peak, process = time.monotonic(), 0, psutil.Popen([*command, "--workers", "2"])
        while process.poll() is None:
            peak = max(peak, memory(process))
            time.sleep(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(f"{time.monotonic() - start:.0f} s, {cpu:.0f} CPU s, at most {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", help="a finished run on real data")
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    if arguments.run:
        whole_command(arguments.run, arguments.rows)
    else:
        one_fit(arguments.rows)
