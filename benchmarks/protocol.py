"""
What do our three short cuts in the paper's tuning change?

    python -m benchmarks.protocol REFERENCE [ALGORITHM ...]

Each algorithm is tuned over the paper's grid inside each of ten folds, once as `paper` does it and
once the long way. REFERENCE is a folder whose training.csv has the disputes and their folds.
"""

import sys
import time
from contextlib import nullcontext
from unittest import mock

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.tuning_pass import read_disputes
from doe_dask import load_job
from doe_dask.ensemble.candidates import Candidate
from doe_dask.ensemble.losses import row_losses
from doe_dask.ensemble.tuning import Cut, fit_candidate
from doe_dask.learners.base import Learner


def the_long_way(name, learner):
    if name == "nets":
        return mock.patch("doe_dask.learners.nets._tolerance", lambda decay: 1e-7)
    return mock.patch.object(type(learner), "tuning_predictions", Learner.tuning_predictions)


def held_out(learner, settings, X, y, folds):
    """Each dispute's log loss, with the paper's floor, and each fold's setting."""
    losses, chosen = np.empty(len(y)), []
    for fold in np.unique(folds):
        test = folds == fold
        cut = Cut(np.flatnonzero(~test), y[~test], np.flatnonzero(test))
        fit, _ = fit_candidate(learner, settings, X, cut, n_classes=3, inner_folds=10, seed=fold)
        losses[test] = row_losses(fit.probabilities, y[test])
        chosen.append(fit.setting)
    return losses, chosen


def compare(name, X, y, folds):
    declared = load_job("paper").candidates[name]
    candidate = Candidate(declared.algorithm, "", declared.params, declared.grid)
    learner, settings, results = candidate.learner(seed=0), candidate.settings(), []
    for way in (nullcontext(), the_long_way(name, learner)):
        with way:
            start = time.process_time()
            results.append((*held_out(learner, settings, X, y, folds), time.process_time() - start))
    (short, short_choices, short_time), (long, long_choices, long_time) = results
    return {
        "loss": short.mean(),
        "the long way": long.mean(),
        "error of the gap": (short - long).std() / len(y) ** 0.5,
        "same setting": sum(a == b for a, b in zip(short_choices, long_choices, strict=True)),
        "times as slow": long_time / short_time,
    }


if __name__ == "__main__":
    disputes = read_disputes(sys.argv[1])
    with threadpool_limits(1):
        rows = {
            name: compare(name, *disputes) for name in sys.argv[2:] or ("forest", "nets", "svm")
        }
    print(pd.DataFrame(rows).T.round(4).to_string())
