"""What is fitted, as data: candidates, a library of them, and the baselines beside it."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from sklearn.model_selection import ParameterGrid

from doe_dask.common.digest import digest
from doe_dask.common.source import foreign_digest, source_digest
from doe_dask.ensemble.questions import DECIDED, WINNER
from doe_dask.features.terms import (
    Term,
    describe_columns,
)
from doe_dask.learners.base import Learner, Setting
from doe_dask.learners.imported import (
    Imported,
    import_classifier,
    require_classifier,
)
from doe_dask.learners.registry import learner_class

NULL_MODEL = "null_model"
YEAR_ONLY = "year_only"
SUPER_LEARNER = "super_learner"


@dataclass(frozen=True)
class Candidate:
    algorithm: str  # a registered name, or the import path of a classifier
    features: str
    params: Setting = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)
    standardise: bool = False
    stage: str = ""  # the one question that it is fitted to, if not to the outcome itself

    @property
    def imported(self) -> bool:
        return "." in self.algorithm

    @property
    def kind(self) -> type[Learner]:
        return Imported if self.imported else learner_class(self.algorithm)

    def setting(self, name: str) -> list[Any]:
        """The values that it tries of one of the algorithm's settings."""
        return self.grid.get(name, [self.params.get(name, _defaults(self.algorithm).get(name))])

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
        """Tell an algorithm that asks what its columns are."""
        known = _defaults(self.algorithm)
        asked = {name: value for name, value in describe_columns(terms).items() if name in known}
        return replace(self, params=self.params | asked)


@cache
def _defaults(algorithm: str) -> Setting:
    return {} if "." in algorithm else learner_class(algorithm)().get_params()


def code_digest(algorithm: str) -> str:
    """Changes whenever the code that fits or scores the algorithm does."""
    if "." in algorithm:
        return digest(source_digest(Imported), foreign_digest(import_classifier(algorithm)))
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


def usable(baselines: dict[str, Candidate]) -> dict[str, Candidate]:
    """Where XGBoost cannot be loaded, recent shares model the year. No score depends on which."""
    try:
        baselines[YEAR_ONLY].learner(seed=0).check_params()
    except ValueError:
        shares = Candidate("recent_shares", "year", grid={"half_life": [2, 5, 10]})
        return baselines | {YEAR_ONLY: shares}
    return baselines


def baselines_of(imputation: int) -> dict[str, Candidate]:
    """The year is never imputed and its model is dear, so only the first two ensembles fit it."""
    return usable(BASELINES) if imputation < 2 else {NULL_MODEL: BASELINES[NULL_MODEL]}


@dataclass(frozen=True)
class Library:
    candidates: dict[str, Candidate]
    terms: dict[str, tuple[Term, ...]]  # by feature set, those of the baselines too

    def is_monotone(self, name: str) -> bool:
        """Whether no capability of A can lower this candidate's chance that A is the winner."""
        candidate = self.candidates[name]
        if candidate.stage == DECIDED or not any(t.sign for t in self.terms[candidate.features]):
            return True
        variants = candidate.learner(seed=0).variants(candidate.settings())
        return candidate.stage == WINNER and all(learner.keeps_signs() for learner in variants)

    def singles_out_states(self, name: str) -> bool:
        """Whether a state's disputes, later ones too, can reach its own chances of stalemate."""
        candidate = self.candidates[name]
        kind, terms = candidate.kind, self.terms[candidate.features]
        undated = kind.takes_end_years and all(term.role != "y" for term in terms)
        sees_states = candidate.stage != WINNER and any(term.variable for term in terms)
        return sees_states and (kind.singles_out_states or undated)
