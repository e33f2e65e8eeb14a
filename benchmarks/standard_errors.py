"""
Are the scores' standard errors right? python -m benchmarks.standard_errors simulated|strength|real

simulated  Fresh sets of disputes in one world: the errors against the scores' spread over the
           sets, and how often score +- 1.645 errors holds the true probability.
strength   The same for strengths, the weights of the inputs, and what-ifs and their changes.
           `strength 100 20` takes 100 sets, 20 of them with draws, for a surer ratio.
real       Runs on two disjoint halves of the real dyads: their errors against the gap between them.
"""

import sys
import tempfile
from contextlib import contextmanager

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.measuring import default_job, many_small_runs
from doe_dask import run_job, score_table
from doe_dask.data.simulate import true_probabilities
from doe_dask.data.study import COMPONENTS, DISPUTE_OUTCOMES
from doe_dask.ensemble.folds import event_dyads, grouped_folds
from doe_dask.stages.session import read_inputs

KEYS = ["ccode_a", "ccode_b", "year"]
CLASSES = list(DISPUTE_OUTCOMES.classes)
ESTIMATES = [*CLASSES, "win_a_if_decided"]
WORLD = {"states": 40, "years": [1980, 1999]}


def _with_if_decided(probabilities):
    return np.c_[probabilities, probabilities[:, 2] / (probabilities[:, 0] + probabilities[:, 2])]


@contextmanager
def _run_on(job, overrides, events, cluster):
    with tempfile.TemporaryDirectory() as folder:
        named = events[KEYS].assign(outcome=np.array(CLASSES)[events["outcome"]])
        named.to_csv(f"{folder}/events.csv", index=False)
        table = {"file": f"{folder}/events.csv", "classes": CLASSES, "ordered": True}
        overrides = {"events": table, "scoring.draws": 20} | overrides
        yield run_job(job, f"{folder}/run", overrides=overrides, cluster=cluster)


def _scores_and_errors(job, overrides, events, cluster):
    with _run_on(job, overrides, events, cluster) as run:
        scores = run.scores(directed=True)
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


def _world():
    job = default_job(simulation=WORLD, imputations=2, folds=5)
    panel = read_inputs(job, None, None).study.panel
    states = panel[["ccode", "year"]]
    dyads = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    return job, panel, dyads.sort_values(["year", *KEYS[:2]])


def _fresh_events(dyads, truth, count, seed):
    rng = np.random.default_rng(seed)
    at = rng.choice(len(dyads), count, replace=False)
    outcome = (rng.random((count, 1)) > truth[at].cumsum(axis=1)[:, :2]).sum(axis=1)
    return dyads.iloc[at].assign(outcome=outcome)


def simulated(cluster, sets=30, disputes=1500):
    job, _, dyads = _world()
    for truth_of in (contest_truth, demo_truth):
        truth, runs = truth_of(job, dyads), []
        for seed in range(sets):
            events = _fresh_events(dyads, truth, disputes, seed)
            runs.append(_scores_and_errors(job, {"seed": seed}, events, cluster))
        scores, errors = np.array(runs).transpose(1, 0, 2, 3)
        held = {
            "covers the truth": np.abs(scores - _with_if_decided(truth)) <= 1.645 * errors,
            "covers the mean score": np.abs(scores - scores.mean(axis=0)) <= 1.645 * errors,
        }
        ratio = _root_mean_square(errors) / _root_mean_square(scores.std(axis=0, ddof=1))
        yield f"{truth_of.__name__}: error / spread", ratio
        yield from ((f"{truth_of.__name__}: {k}", v.mean(axis=(0, 1))) for k, v in held.items())


def _what_ifs(panel, dyads, count=600):
    """A third have one capability of A doubled, a third all six, and a third a partner for A."""
    rng = np.random.default_rng(0)
    rows = dyads.sample(count, random_state=rng).reset_index(drop=True)
    of_a = panel.set_index(["ccode", "year"]).loc[
        pd.MultiIndex.from_frame(rows[["ccode_a", "year"]]), list(COMPONENTS)
    ]
    kind = np.arange(count) % 3
    doubled = (kind == 0)[:, None] & np.eye(6, dtype=bool)[rng.integers(6, size=count)]
    rows[[f"{name}_a" for name in COMPONENTS]] = np.where(
        doubled | (kind == 1)[:, None], 2 * of_a, np.nan
    )
    partner = [min({1, 2, 3} - {a, b}) for a, b in rows[KEYS[:2]].to_numpy()]  # always states
    rows["ccode_a"] = [
        f"{a}+{c}" if k == 2 else a for a, c, k in zip(rows["ccode_a"], partner, kind, strict=True)
    ]
    return rows, kind


def _strength_estimates(run, rows, kind):
    """By name, the estimates and their errors, which are NaN without draws."""
    rows.to_csv(path := f"{run.store}/what_ifs.csv", index=False)
    scored = score_table(run, path).scores
    change = scored.reindex(columns=["change_if_decided", "se_change_if_decided"])
    return {
        "strength": run.strengths()[["strength", "se_strength"]],
        "weight of an input": run.table("component_weights.csv")[["effect", "se"]],
        "what-if": scored.reindex(columns=["pr_win_a_if_decided", "se_win_a_if_decided"]),
        "change, one doubled": change[kind == 0],
        "change, all doubled": change[kind == 1],
        "change, a partner": change[kind == 2],
    }


def _ratio(estimates, with_draws):
    """From shape (sets, estimates, value and error), with a bootstrap error over the sets."""
    values, squares = estimates[..., 0], np.nanmean(estimates[:with_draws, :, 1] ** 2, axis=1)

    def ratio(values, squares):
        return np.sqrt(squares.mean() / np.nanmean(values.var(axis=0, ddof=1)))

    rng = np.random.default_rng(0)
    again = [
        ratio(rng.choice(values, len(values)), rng.choice(squares, with_draws)) for _ in range(200)
    ]
    return ratio(values, squares), np.std(again)


def strength(cluster, sets=40, with_draws=10, disputes=1500):
    """Error / spread. The spread needs many sets, but the errors, which are dear, only a few."""
    job, panel, dyads = _world()
    what_ifs = _what_ifs(panel, dyads)
    for truth_of in (contest_truth, demo_truth):
        truth, runs = truth_of(job, dyads), []
        for seed in range(sets):
            overrides = {"seed": seed, "scoring.draws": 20 * (seed < with_draws)}
            events = _fresh_events(dyads, truth, disputes, seed)
            with _run_on(job, overrides, events, cluster) as run:
                runs.append(_strength_estimates(run, *what_ifs))
        by_name = {name: np.array([run[name] for run in runs]) for name in runs[0]}
        ratios = {name: _ratio(values, with_draws) for name, values in by_name.items()}
        yield truth_of.__name__, {name: ratio for name, (ratio, _) in ratios.items()}
        yield f"its se, {truth_of.__name__}", {name: se for name, (_, se) in ratios.items()}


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
        measure = {"simulated": simulated, "strength": strength, "real": real}[sys.argv[1]]
        rows = dict(measure(client, *map(int, sys.argv[2:])))
    table = pd.DataFrame(rows) if measure is strength else pd.DataFrame(rows, ESTIMATES).T
    print(table.round(2).to_string())
