"""
How cost grows, on simulated worlds: python -m benchmarks.scaling WHAT

dyads       the default library on about ten times the dyad-years, by having more states
events      the default library on 10,000 and 100,000 disputes
other       as many events of other outcomes, which have other candidates
covariates  the default library with 6 and with 50 country-year covariates
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import DOE, default_job, measured
from doe_dask import check_job
from doe_dask.stages.session import read_inputs

SMALL = ["imputations = 2", "folds = 5"]


def _row(lines, effort=SMALL):
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.toml")
        job.write_text("\n".join([*effort, *lines]))
        usage = measured(*DOE, "run", job, "--out", f"{folder}/run", "--workers", 2)
        check = check_job(job)
    return {
        "events": check["disputes"],
        "dyad-years": check["dyad_years"],
        "CPU s": usage.cpu_seconds,
        "estimate": check["estimated_cpu_seconds"],
        "peak MB": usage.peak_mb,
    }


def dyads(states=(200, 632)):
    return pd.DataFrame({n: _row([f"simulation.states = {n}"]) for n in states})


def events(counts=(11_400, 114_000)):
    """About an eighth of the simulated disputes are left out of the sample."""
    lines = ["scoring.draws = 2", "simulation.states = 100"]
    return pd.DataFrame({n: _row([*lines, f"simulation.disputes = {n}"]) for n in counts})


def other(counts=(11_400, 114_000)):
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for n in counts:
            world = {"states": 100, "disputes": n}
            table = read_inputs(default_job(simulation=world), None, None).study.events
            table.drop(columns="event").to_csv(path := Path(folder, "events.csv"), index=False)
            lines = ["simulation.states = 100", "[events]", f"file = '{path}'", "swaps = [[0, 2]]"]
            rows[n] = _row(lines, ["imputations = 1", "folds = 2"])
    return pd.DataFrame(rows)


def covariates(counts=(6, 50), states=130):
    """About as many state-years and dyad-years as the real data, with 2% of each column missing."""
    world = f"simulation = {{ states = {states}, years = [1900, 2019], disputes = 1800 }}"
    rng, rows = np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as folder:
        for count in counts:
            walks = rng.normal(size=(states, 120, count)).cumsum(axis=1).reshape(-1, count)
            keys = pd.MultiIndex.from_product([range(1, states + 1), range(1900, 2020)])
            table = pd.DataFrame(walks, keys.rename(["ccode", "year"])).add_prefix("x")
            table.mask(rng.random(table.shape) < 0.02).reset_index().to_parquet(
                f"{folder}/x.parquet"
            )
            lines = [world, "[covariates.x]", f"file = '{folder}/x.parquet'"]
            lines += ["unit = 'country-year'", *(f"columns.{name} = {{}}" for name in table)]
            rows[count] = _row(lines)
    return pd.DataFrame(rows)


if __name__ == "__main__":
    table = {f.__name__: f for f in (dyads, events, other, covariates)}[sys.argv[1]]()
    print(table.assign(ratio=table.iloc[:, 1] / table.iloc[:, 0]).round(3).to_string())
