"""
One tuning pass of each algorithm, in CPU seconds: ours, R's caret and plain scikit-learn.

    python -m benchmarks.tuning_pass REFERENCE [ALGORITHM ...]

A pass is the paper's whole grid on one inner training set, so a tenth of tuning by ten inner
folds. Ours is timed over all ten, since they share work, and is the median of three timings, before
and after each peer's. REFERENCE is a folder with training.csv and time_r_stack.R. scikit-learn has
no C5.0, and its nets have a softmax output.
"""

import io
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import ParameterGrid
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from doe_dask import load_job
from doe_dask.data.study import COMPONENTS, DISPUTE_OUTCOMES
from doe_dask.ensemble.candidates import Candidate
from doe_dask.ensemble.folds import random_folds

# By the R script's name: the job's table, and scikit-learn's estimator for one setting.
ALGORITHMS = {
    "polr": ("ordered_logit", None),
    "c50": ("c50", None),
    "svm": (
        "svm",
        lambda sigma, C: CalibratedClassifierCV(SVC(C=C, gamma=sigma), cv=3, ensemble=False),
    ),
    "knn": ("knn", lambda k: KNeighborsClassifier(k)),
    "cart": (
        "cart10",
        lambda max_depth: DecisionTreeClassifier(
            max_depth=max_depth, min_samples_split=20, min_samples_leaf=7
        ),
    ),
    "rf": ("forest", lambda mtry: RandomForestClassifier(100, max_features=mtry)),
    "avnnet": (
        "nets",
        lambda size, decay: MLPClassifier(
            (size,), "logistic", solver="lbfgs", alpha=2 * decay, max_iter=1000
        ),
    ),
}
# scikit-learn grows a tenth of the trees and nets, which are independent, and its time is scaled.
TENTH = ("rf", "avnnet")


def our_pass(declared, X, y, folds):
    candidate = Candidate(declared.algorithm, "", declared.params, declared.grid)
    learner, settings = candidate.learner(seed=0), candidate.settings()
    learner.tuning_predictions(X[::10], y[::10], [settings[0], settings[-1]], folds[::10] % 2)
    start = time.process_time()
    learner.tuning_predictions(X, y, settings, folds)
    return (time.process_time() - start) / len(set(folds))


def scikit_learn_pass(build, grid, X, y, folds):
    start, training = time.process_time(), folds != 0
    for setting in ParameterGrid(grid):
        Z = StandardScaler().fit(X[training]).transform(X)
        build(**setting).fit(Z[training], y[training]).predict_proba(Z[~training])
    return time.process_time() - start


def python_passes(names, X, y, peer=True):
    job, folds, rows = load_job("paper"), random_folds(y, 10, seed=0), {}
    for name in names:
        table, build = ALGORITHMS[name]
        features = np.c_[X, X[:, :-1] * X[:, -1:]] if name == "polr" else X
        rows[name] = {"ours": our_pass(job.candidates[table], features, y, folds)}
        if build and peer:
            seconds = scikit_learn_pass(build, job.candidates[table].grid, X, y, folds)
            rows[name]["scikit-learn"] = seconds * (10 if name in TENTH else 1)
    return pd.DataFrame(rows).T


def read_disputes(reference):
    """The components and the year, the outcome and the outer fold."""
    disputes = pd.read_csv(Path(reference) / "training.csv")
    X = disputes[[*(f"{c}_{side}" for side in "ab" for c in COMPONENTS), "year"]].to_numpy(float)
    y = disputes["outcome"].map(DISPUTE_OUTCOMES.classes.index).to_numpy()
    return X, y, disputes["fold"].to_numpy()


def main(reference, *names):
    names = names or tuple(ALGORITHMS)
    X, y, outer = read_disputes(reference)
    training = X[outer != 1], y[outer != 1]
    first = python_passes(names, *training, peer=False)
    table = python_passes(names, *training)
    printed = subprocess.check_output(["Rscript", Path(reference) / "time_r_stack.R", *names])
    last = python_passes(names, *training, peer=False)
    table["ours"] = np.median([first["ours"], table["ours"], last["ours"]], axis=0)
    table["R"] = pd.read_csv(io.BytesIO(printed), index_col=0)["cpu_seconds"]
    table.loc["total"] = table.sum(skipna=False)
    print(table.join(table.div(table["ours"], axis=0).add_suffix(" / ours").iloc[:, 1:]).round(4))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main(*sys.argv[1:])
