"""Estimates of CPU seconds, which order the tasks, time the progress bar and inform `doe check`."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from doe_dask.data.study import Study
from doe_dask.ensemble.library import Candidate, Library
from doe_dask.job.schema import Job
from doe_dask.learners.registry import learner_class

TASK_OVERHEAD = 0.012
START_AND_REPORT = 12
_ROWS, _FEATURES = 1400, 13
_SHARE_WITH_WEIGHT = 0.5
_SHARE_WITH_GAPS = 0.2


@dataclass(frozen=True)
class _Price:
    """At 1,400 rows and 13 features on the machine of docs/performance.md, for one of `count`."""

    fit: float  # seconds
    grid: float  # microseconds to score a cell of a grid
    row: float  # and to score a row
    count: str = ""  # the setting that says how many trees or nets there are
    shared: tuple[str, ...] = ()  # settings whose values all come from one fit
    growth: float = 1.0  # the power of the number of rows


_PRICES = {
    "class_shares": _Price(0.0, 0.01, 0.01),
    "recent_shares": _Price(0.001, 0.1, 0.1),
    "ordered_logit": _Price(0.003, 0.05, 0.1),
    "kernel_logit": _Price(0.07, 0.5, 35, growth=2),
    "c50": _Price(0.0015, 0.003, 0.06, "trials", ("trials",), growth=1.3),
    "svm": _Price(0.009, 0.4, 10, shared=("C",), growth=2),
    "knn": _Price(0.003, 1.2, 8, shared=("k",), growth=2),
    "cart": _Price(0.005, 0.02, 0.05, shared=("max_depth", "cp")),
    "forest": _Price(0.0004, 0.002, 0.05, "n_trees", ("smoothing",), growth=1.2),
    "nets": _Price(0.0015, 0.01, 0.17, "n_nets"),
    "xgboost": _Price(0.0011, 0.002, 0.05, "n_rounds", ("n_rounds",), growth=0.6),
}
_UNKNOWN = _Price(0.1, 10, 10)


@cache
def _defaults(algorithm: str) -> dict[str, Any]:
    return learner_class(algorithm)().get_params() if algorithm in _PRICES else {}


def _setting(candidate: Candidate, name: str) -> list[Any]:
    default = _defaults(candidate.algorithm).get(name, 1)
    return candidate.grid.get(name, [candidate.params.get(name, default)])


def fit_cost(candidate: Candidate, rows: int, features: int, inner_folds: int) -> float:
    price = _PRICES.get(candidate.algorithm, _UNKNOWN)
    one = price.fit * max(_setting(candidate, price.count)) * (rows / _ROWS) ** price.growth
    fits, settings = 1, 1
    for name, values in candidate.grid.items():
        settings *= len(values)
        fits *= 1 if name in price.shared else len(values)
    out_of_bag = _setting(candidate, "out_of_bag")[0] is True
    tuning = 0 if settings == 1 else fits * (1 if out_of_bag else inner_folds)
    return TASK_OVERHEAD + one * (1 + tuning) * (max(features, 3) / _FEATURES) ** 0.6


def imputation_cost(job: Job, study: Study) -> float:
    columns = 4 + len(study.country_covariates)
    return TASK_OVERHEAD + 6e-6 * len(study.panel) * columns + 0.6 * len(study.dyad_covariates)


def scoring_cost(job: Job, library: Library, dyads: int) -> float:
    microseconds = 0.3
    for candidate in library.candidates.values():
        price = _PRICES.get(candidate.algorithm, _UNKNOWN)
        of_pair = [term for term in library.terms[candidate.features] if term.side == "pair"]
        by_row = any(term.operation not in ("value", "level") for term in of_pair)
        each = price.row if by_row else price.grid + 0.1 * price.row * bool(of_pair)
        microseconds += _SHARE_WITH_WEIGHT * each * max(_setting(candidate, price.count))
    cells = dyads * (1 + _SHARE_WITH_GAPS * ((job.scoring.imputations or job.imputations) - 1))
    writing = 4 * TASK_OVERHEAD + 4e-6 * dyads
    return writing + 1e-6 * microseconds * cells * job.imputations
