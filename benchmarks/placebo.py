"""
Do held-out scores betray a dispute's outcome once time is controlled for?

    python -m benchmarks.placebo

Outcomes are shuffled within each year, so given the year nothing can predict them. Each is then
regressed on its own score, with dummies for time. The table gives z, which should be near zero.
"""

import tempfile

import numpy as np
import pandas as pd
import statsmodels.api as sm

from benchmarks.measuring import many_small_runs
from doe_dask import run_job, score_table
from doe_dask.ensemble.folds import event_dyads
from doe_dask.stages.session import read_inputs


def _z(happened, score, controls, dyads):
    fit = sm.OLS(1.0 * happened, np.c_[score, controls]).fit(
        cov_type="cluster", cov_kwds={"groups": dyads}
    )
    return fit.tvalues[0]


def shuffled(study, seed, cluster):
    rng, events = np.random.default_rng(seed), study.events
    outcome = events.groupby("year")["outcome"].transform(rng.permutation)
    named = np.array(study.outcomes.classes)[outcome]
    with tempfile.TemporaryDirectory() as folder:
        events.drop(columns="event").assign(outcome=named).to_csv(
            path := f"{folder}/events.csv", index=False
        )
        overrides = {
            "events": {"file": path},
            "seed": seed,
            "imputations": 2,
            "scoring.universe": False,
        }
        scores = score_table(
            run_job("latest", f"{folder}/run", overrides=overrides, cluster=cluster), path
        ).scores
    for years in (1, 5, 10):
        dummies = pd.get_dummies(events["year"] // years).to_numpy(float)
        for name in ("stalemate", "win_a"):
            z = _z(named == name, scores[f"pr_{name}"], dummies, event_dyads(events))
            yield {"dummies for years": years, "outcome": name, "z": z}


if __name__ == "__main__":
    study = read_inputs("latest", None, None).study
    with many_small_runs() as client:
        table = pd.DataFrame(row for seed in range(6) for row in shuffled(study, seed, client))
    by_control = table.assign(size=table["z"].abs()).groupby(["dummies for years", "outcome"])
    print(by_control.agg({"z": ["mean", "min", "max"], "size": "mean"}).round(1))
