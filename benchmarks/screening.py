"""
Does `doe screen` find a planted covariate among ten, and leave noise alone?

    python -m benchmarks.screening

Each covariate is a random walk in each state of a simulated world, and is a table of its own.
"""

import tempfile

import numpy as np
import pandas as pd

from benchmarks.measuring import default_job, many_small_runs
from doe_dask import screen_covariates
from doe_dask.stages.session import read_inputs

STATES, YEARS = 30, range(1980, 2000)


def clear_gains(seed, cluster, planted=False, tables=10):
    """The tables whose intervals lie above zero. A planted one is x0, and helps its side to win."""
    rng = np.random.default_rng(seed)
    world = {"seed": seed, "states": STATES, "years": [YEARS[0], YEARS[-1]]}
    job = default_job(seed=seed, simulation=world, folds=3)
    steps = rng.normal(size=(tables, STATES, len(YEARS))) / np.sqrt(len(YEARS))
    values = rng.normal(size=(tables, STATES, 1)) + steps.cumsum(axis=2)
    keys = pd.MultiIndex.from_product([range(1, STATES + 1), YEARS], names=["ccode", "year"])
    with tempfile.TemporaryDirectory() as folder:
        overrides = {}
        for k, of_table in enumerate(values):
            pd.DataFrame({f"x{k}": of_table.ravel()}, keys).to_csv(f"{folder}/x{k}.csv")
            about = {"file": f"{folder}/x{k}.csv", "unit": "country-year"}
            overrides[f"covariates.x{k}"] = about | {"columns": {f"x{k}": {}}}
        # Outcomes are drawn anew, so that no walk can stand in for a trait that the library misses.
        events = read_inputs(job, None, None).study.events[["ccode_a", "ccode_b", "year"]]
        a, b, year = (events - [1, 1, YEARS[0]]).to_numpy().T
        edge = planted * (values[0, a, year] - values[0, b, year]) + rng.logistic(size=len(a))
        outcome = np.where(
            rng.random(len(a)) < 0.6, "stalemate", np.where(edge > 0, "win_a", "win_b")
        )
        events.assign(outcome=outcome).to_csv(f"{folder}/events.csv", index=False)
        overrides["events"] = {"file": f"{folder}/events.csv"}
        run = screen_covariates(job, f"{folder}/run", overrides=overrides, cluster=cluster)
        return run.table("screen.csv").query("gain_low > 0")["covariates"].tolist()


if __name__ == "__main__":
    with many_small_runs() as client:
        print("Planted x0, found:", clear_gains(20, client, planted=True), flush=True)
        alarms = [clear_gains(seed, client) for seed in range(20)]
    print(f"Noise: a gain in {sum(map(bool, alarms))} of {len(alarms)} seeds", alarms)
