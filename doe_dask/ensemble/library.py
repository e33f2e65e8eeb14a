"""The candidates that a job declares, each an algorithm, a feature set and a grid."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from sklearn.model_selection import ParameterGrid

from doe_dask.data.study import Study
from doe_dask.digest import digest
from doe_dask.errors import InputError
from doe_dask.features.sets import BUILT_IN, resolve_terms, variable_groups
from doe_dask.features.terms import Term
from doe_dask.job.schema import Candidates, Job
from doe_dask.learners.base import Learner, Setting
from doe_dask.learners.imported import (
    Imported,
    code_version,
    import_classifier,
    require_classifier,
)
from doe_dask.learners.registry import ALGORITHMS, learner_class
from doe_dask.source import source_digest
from doe_dask.wording import nearest

NULL_MODEL = "null_model"
YEAR_ONLY = "year_only"
SUPER_LEARNER = "super_learner"
MAX_SETTINGS = 10_000


@dataclass(frozen=True)
class Candidate:
    algorithm: str  # a registered name, or the import path of a classifier
    features: str
    params: Setting = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    standardise: bool = False

    @property
    def imported(self) -> bool:
        return "." in self.algorithm

    def settings(self) -> list[Setting]:
        prefix = "estimator__" if self.imported else ""
        return list(ParameterGrid({prefix + name: values for name, values in self.grid.items()}))

    def learner(self, seed: int) -> Learner:
        build = import_classifier if self.imported else learner_class
        estimator = build(self.algorithm)(**self.params)
        if "random_state" in estimator.get_params() and "random_state" not in self.params:
            estimator.set_params(random_state=seed)
        if not self.imported:
            return estimator
        require_classifier(estimator)
        return Imported(estimator, self.standardise)

    def on(self, terms: tuple[Term, ...]) -> "Candidate":
        """Tell an algorithm that asks which columns are A's, B's and the year."""
        if self.imported or not hasattr(learner_class(self.algorithm)(), "roles"):
            return self
        roles = "".join(term.role for term in terms) or "-"
        return replace(self, params={**self.params, "roles": roles})


def code_digest(algorithm: str) -> str:
    """Changes whenever the code that fits or scores the algorithm does."""
    if "." in algorithm:
        return digest(source_digest(Imported), code_version(import_classifier(algorithm)))
    return source_digest(learner_class(algorithm))


# What every run is measured against, whether or not its library has them.
BASELINES = {
    NULL_MODEL: Candidate("class_shares", "constant"),
    YEAR_ONLY: Candidate(
        "xgboost", "year", {"max_depth": 2, "learning_rate": 0.1}, {"n_rounds": [40, 80, 160]}
    ),
}
EVALUATION_BASELINES = {
    **BASELINES,
    "recent_shares": Candidate("recent_shares", "year", {"half_life": 5}),
    "capability_ratio": Candidate("ordered_logit", "capability_ratio"),
}


@dataclass(frozen=True)
class Library:
    candidates: dict[str, Candidate]
    terms: dict[str, tuple[Term, ...]]  # by feature set, those of the baselines too


def _check_settings(candidate: Candidate) -> None:
    json.dumps([candidate.params, candidate.grid])  # TOML's dates could not be recorded
    if not candidate.imported and candidate.algorithm not in ALGORITHMS:
        raise ValueError(
            f"unknown algorithm '{candidate.algorithm}'. {nearest(candidate.algorithm, ALGORITHMS)}"
            " Give any other classifier by its import path"
        )
    if not candidate.imported:
        allowed = learner_class(candidate.algorithm)().get_params()
        for name in {*candidate.params, *candidate.grid} - set(allowed):
            raise ValueError(f"unknown setting '{name}'. {nearest(name, allowed)}")
    for name in set(candidate.params) & set(candidate.grid):
        raise ValueError(f"'{name}' is in both params and grid; keep one")
    if len(ParameterGrid(candidate.grid)) > MAX_SETTINGS:
        raise ValueError(f"the grid has more than {MAX_SETTINGS:,} settings")
    candidate.learner(seed=0).variants(candidate.settings())


def _expand(group: str, declared: Candidates) -> dict[str, Candidate]:
    shared = declared.params, declared.grid, declared.standardise
    candidates = {
        group if len(declared.features) == 1 else f"{group}_{features}": Candidate(
            declared.algorithm, features, *shared
        )
        for features in declared.features
    }
    try:
        _check_settings(next(iter(candidates.values())))
    except (TypeError, ValueError) as error:
        raise InputError(f"candidates.{group}: {error}") from error
    return candidates


def _require_covariates_used(terms: dict[str, tuple[Term, ...]], study: Study) -> None:
    used = {term.variable for own in terms.values() for term in own}
    for variable in variable_groups(study)["covariates"]:
        if variable.name not in used:
            raise InputError(
                f"no candidate uses the covariate '{variable.name}'. Add it to a feature set that "
                "a candidate names, or take it out of the job."
            )


def build_library(job: Job, study: Study) -> Library:
    """Expand and check the job's candidates, so that no mistake waits for the long work."""
    feature_sets = {**BUILT_IN, **job.features}
    for name in set(job.features) & set(BUILT_IN):
        raise InputError(f"features.{name}: a built-in feature set has that name; choose another.")
    candidates: dict[str, Candidate] = {}
    for group, declared in job.candidates.items():
        for features in set(declared.features) - set(feature_sets):
            raise InputError(
                f"candidates.{group}: there is no feature set '{features}'. "
                f"{nearest(features, feature_sets)}"
            )
        for name, candidate in _expand(group, declared).items():
            reserved = (
                name.startswith(SUPER_LEARNER)
                or EVALUATION_BASELINES.get(name, candidate) != candidate
            )
            if reserved or name in candidates:
                raise InputError(f"candidates.{group}: the name '{name}' is taken; choose another.")
            candidates[name] = candidate
    if not candidates:
        raise InputError("the job has no candidates. Add a [candidates.NAME] table.")
    used = [each.features for each in (*candidates.values(), *EVALUATION_BASELINES.values())]
    for name in set(job.features) - set(used):
        raise InputError(
            f"features.{name}: no candidate uses it. Name it in a candidate's features."
        )
    terms = {name: resolve_terms(name, feature_sets[name], study) for name in dict.fromkeys(used)}
    _require_covariates_used(terms, study)
    return Library(candidates, terms)
