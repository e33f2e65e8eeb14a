"""Estimates of CPU seconds, which order the tasks, time the progress bar and inform `doe check`."""

from doe_dask.data.study import Study
from doe_dask.ensemble.library import Candidate, Library
from doe_dask.job.schema import Job

_ROUGH = {"nets": 0.02, "forest": 0.02, "svm": 0.005, "c50": 0.005, "xgboost": 0.03}


def fit_cost(candidate: Candidate, rows: int, features: int, inner_folds: int) -> float:
    return 0.01 + _ROUGH.get(candidate.algorithm, 0.001) * len(candidate.settings()) * inner_folds


def imputation_cost(job: Job, study: Study) -> float:
    return 1.0


def scoring_cost(job: Job, library: Library, dyads: int) -> float:
    return dyads * 1e-5
