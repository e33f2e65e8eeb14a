"""
Are the scores' standard errors right? python -m benchmarks.standard_errors simulated|real

simulated  Fresh sets of disputes in one world: the errors against the scores' spread over the
           sets, and how often score +- 1.645 errors holds the true probability.
real       Runs on two disjoint halves of the real dyads: their errors against the gap between them.
"""

import sys
import tempfile

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measuring import default_job, many_small_runs
from doe_dask import run_job
from doe_dask.data.simulate import true_probabilities
from doe_dask.data.study import DISPUTE_OUTCOMES
from doe_dask.ensemble.folds import event_dyads, grouped_folds
from doe_dask.stages.session import read_inputs

KEYS = ["ccode_a", "ccode_b", "year"]
CLASSES = list(DISPUTE_OUTCOMES.classes)
ESTIMATES = [*CLASSES, "win_a_if_decided"]
WORLD = {"states": 40, "years": [1980, 1999]}


def _with_if_decided(probabilities):
    return np.c_[probabilities, probabilities[:, 2] / (probabilities[:, 0] + probabilities[:, 2])]


def _scores_and_errors(job, overrides, events, cluster):
    with tempfile.TemporaryDirectory() as folder:
        named = events[KEYS].assign(outcome=np.array(CLASSES)[events["outcome"]])
        named.to_csv(f"{folder}/events.csv", index=False)
        table = {"file": f"{folder}/events.csv", "classes": CLASSES, "ordered": True}
        overrides = overrides | {"events": table, "scoring.draws": 20}
        scores = run_job(job, f"{folder}/run", overrides=overrides, cluster=cluster).scores(
            directed=True
        )
    probabilities = scores[[f"pr_{name}" for name in CLASSES]].to_numpy()
    return _with_if_decided(probabilities), scores[[f"se_{n}" for n in ESTIMATES]].to_numpy()


def _root_mean_square(values):
    return np.sqrt(np.square(values).reshape(-1, len(ESTIMATES)).mean(axis=0))


def contest_truth(job, dyads):
    """A world that the default library can describe: more of everything helps, and time matters."""
    panel = read_inputs(job, None, None).study.panel.set_index(["ccode", "year"])
    logs = (
        np.log(panel[["milex", "pec", "tpop"]])
        .groupby("ccode")
        .transform(lambda series: series.interpolate(limit_direction="both"))
    )
    a, b = (logs.loc[pd.MultiIndex.from_frame(dyads[[s, "year"]])].to_numpy() for s in KEYS[:2])
    winner = expit(0.4 + (a - b) @ [0.3, 0.15, 0.15])
    decided = expit(-1 - (dyads["year"].to_numpy() - 1990) / 12)
    return np.c_[decided * (1 - winner), 1 - decided, decided * winner]


def demo_truth(job, dyads):
    """One that it cannot: there, soldiers without money weaken a state."""
    return true_probabilities(job.simulation, *dyads[KEYS].to_numpy().T)


def simulated(cluster, sets=30, disputes=1500):
    job = default_job(simulation=WORLD, imputations=2, folds=5)
    states = read_inputs(job, None, None).study.panel[["ccode", "year"]]
    dyads = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    dyads = dyads.sort_values(["year", *KEYS[:2]])
    for truth_of in (contest_truth, demo_truth):
        truth, runs = truth_of(job, dyads), []
        for seed in range(sets):
            rng = np.random.default_rng(seed)
            at = rng.choice(len(dyads), disputes, replace=False)
            outcome = (rng.random((disputes, 1)) > truth[at].cumsum(axis=1)[:, :2]).sum(axis=1)
            events = dyads.iloc[at].assign(outcome=outcome)
            runs.append(_scores_and_errors(job, {"seed": seed}, events, cluster))
        scores, errors = np.array(runs).transpose(1, 0, 2, 3)
        held = {
            "covers the truth": np.abs(scores - _with_if_decided(truth)) <= 1.645 * errors,
            "covers the mean score": np.abs(scores - scores.mean(axis=0)) <= 1.645 * errors,
        }
        ratio = _root_mean_square(errors) / _root_mean_square(scores.std(axis=0, ddof=1))
        yield f"{truth_of.__name__}: error / spread", ratio
        yield from ((f"{truth_of.__name__}: {k}", v.mean(axis=(0, 1))) for k, v in held.items())


def real(cluster, splits=6):
    events, gaps, errors = read_inputs("latest", None, None).study.events, [], []
    for seed in range(splits):
        half, overrides = grouped_folds(event_dyads(events), 2, seed), {"imputations": 2}
        (first, first_errors), (second, second_errors) = (
            _scores_and_errors(
                "latest", overrides | {"seed": 2 * seed + k}, events[half == k], cluster
            )
            for k in (0, 1)
        )
        gaps.append(_root_mean_square(first - second))
        errors.append(_root_mean_square(np.hypot(first_errors, second_errors)))
        yield f"split {seed}: error / gap", errors[-1] / gaps[-1]
    yield "all: error / gap", _root_mean_square(errors) / _root_mean_square(gaps)


if __name__ == "__main__":
    with many_small_runs() as client:
        rows = dict({"simulated": simulated, "real": real}[sys.argv[1]](client))
    print(pd.DataFrame(rows, ESTIMATES).T.round(2).to_string())
