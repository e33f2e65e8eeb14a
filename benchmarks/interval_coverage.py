"""
Do the 95% intervals of `doe compare` cover a known coefficient, with and without the draws?

    python -m benchmarks.interval_coverage

Each simulated world gets its own run, with draws. An outcome is then made from the world's true
probabilities, and regressed on the run's estimates of them, as a user would.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm

from benchmarks.measuring import default_job, many_small_runs
from doe_dask import compare_models, run_job
from doe_dask.data.simulate import true_probabilities

COEFFICIENT = 3.0
STUDY_ROWS = (500, 5_000)
KEYS = ["ccode_a", "ccode_b", "year"]
# In the simulated world more soldiers can weaken a state, which the default library rules out.
LIBRARIES = {
    "default": {},
    "suited": {
        "period": {"stage": "decided", "algorithm": "pair_logit", "features": ["year"]},
        "logit": {"stage": "winner", "algorithm": "ordered_logit", "features": ["components_year"]},
    },
}


def small_job(library, seed, draws):
    return default_job(
        seed=seed,
        imputations=1,
        folds=5,
        simulation={"seed": seed, "states": 30, "years": [1990, 1999], "disputes": 400},
        scoring={"draws": draws},
        **({"candidates": LIBRARIES[library]} if LIBRARIES[library] else {}),
    )


def study_table(run, rows, rng):
    table = run.scores(directed=True)[KEYS].sample(rows, random_state=rng)
    truth = true_probabilities(run.job.simulation, *table.to_numpy().T)[:, -1]
    x = rng.normal(size=rows)
    chance = expit(-1 + x / 2 + COEFFICIENT * truth)
    return table.assign(x=x, truth=truth, y=(rng.random(rows) < chance).astype(int))


def world_estimates(library, seed, draws, cluster):
    """A row for each size of study: with the scores, and as a control with the truth."""
    with tempfile.TemporaryDirectory() as folder:
        run = run_job(small_job(library, seed, draws), Path(folder, "run"), cluster=cluster)
        rng, path = np.random.default_rng(seed), Path(folder, "study.csv")
        formulas = {"cinc": "y ~ x + truth", "doe": "y ~ x + pr_win_a"}
        for rows in STUDY_ROWS:
            study_table(run, rows, rng).to_csv(path, index=False)
            result = compare_models(run, path, directed=True, folds=2, repeats=1, **formulas)
            terms = result.coefficients.set_index("term")
            scores, truth = terms.loc["pr_win_a"], terms.loc["truth"]
            yield {
                "library": library,
                "rows": rows,
                "estimate": scores.estimate,
                "se_plain": scores.se_plain,
                "se_pooled": scores.se,
                "plain": abs(scores.estimate - COEFFICIENT) <= norm.ppf(0.975) * scores.se_plain,
                "pooled": scores.low <= COEFFICIENT <= scores.high,
                "control": truth.low <= COEFFICIENT <= truth.high,
            }


def coverage(worlds, draws, cluster):
    """By library and size of study: means over the worlds, and the estimate's true spread."""
    estimates = [
        row
        for library in LIBRARIES
        for seed in range(worlds)
        for row in world_estimates(library, seed, draws, cluster)
    ]
    by_size = pd.DataFrame(estimates).groupby(["library", "rows"])
    return by_size.mean().assign(spread=by_size["estimate"].std())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", type=int, default=60)
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    with many_small_runs() as client:
        print(coverage(arguments.worlds, arguments.draws, client).round(3).to_string())
    print(f"The coefficient is {COEFFICIENT}. {time.process_time():.0f} CPU s.")
