"""The candidates that a job declares, each an algorithm, a feature set and a grid."""

import json
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from sklearn.model_selection import ParameterGrid

from doe_dask.common.digest import digest
from doe_dask.common.messages import InputError, nearest
from doe_dask.common.source import foreign_digest, source_digest
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.questions import DECIDED, WINNER, is_dispute, question
from doe_dask.features.terms import (
    BUILT_IN,
    Term,
    describe_columns,
    resolve_terms,
    variable_groups,
    variable_signs,
)
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Candidates, Job
from doe_dask.learners.base import Learner, Setting
from doe_dask.learners.imported import (
    Imported,
    import_classifier,
    require_classifier,
)
from doe_dask.learners.registry import ALGORITHMS, learner_class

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


def baselines_of(imputation: int) -> dict[str, Candidate]:
    """The year is never imputed and its model is dear, so only the first two ensembles fit it."""
    return BASELINES if imputation < 2 else {NULL_MODEL: BASELINES[NULL_MODEL]}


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
    stage = declared.stage if declared.stage in (DECIDED, WINNER) else ""
    shared = declared.params, declared.grid, declared.standardise, stage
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
    used = {term.variable for feature_set in terms.values() for term in feature_set}
    for variable in variable_groups(study)["covariates"]:
        if variable.name not in used:
            raise InputError(
                f"no candidate uses the covariate '{variable.name}'. Add it to a feature set that "
                "a candidate names, or take it out of the job."
            )


def takes_part(declared: Candidates, outcomes: Outcomes) -> bool:
    stages = ("all", DECIDED, WINNER) if is_dispute(outcomes) else ("all", "other")
    return declared.stage in stages


def idle_candidates(job: Job, outcomes: Outcomes) -> list[str]:
    """Those that a job has changed or added, and that take no part with these outcomes."""
    inherited = load_job("latest").candidates
    return [
        name
        for name, declared in job.candidates.items()
        if not takes_part(declared, outcomes) and declared != inherited.get(name)
    ]


def _require_fittable(candidates: dict[str, Candidate], study: Study) -> None:
    stages = {candidate.stage for candidate in candidates.values()}
    if not stages:
        raise InputError("the job has no candidates for these outcomes. Add a [candidates.NAME].")
    if len(stages) == 1 and "" not in stages:
        [lacking] = {DECIDED, WINNER} - stages
        raise InputError(f'no candidate has stage = "{lacking}". Add one, or one without a stage.')
    for name, candidate in candidates.items():
        asking = question(candidate.stage, study.outcomes)
        answers = asking.answered(study.events["outcome"].to_numpy())
        rows = (answers >= 0).sum()
        if candidate.stage == WINNER and len(set(answers[answers >= 0])) < 2:
            raise InputError(
                f"of the {len(answers):,} disputes, {rows} were decided, and none for one of the "
                "two sides. So nothing can be learned about who wins. Widen data.years."
            )
        if rows > candidate.kind.max_rows:
            raise InputError(
                f"the candidate {name} takes at most {candidate.kind.max_rows:,} events, and there "
                f"are {rows:,}. Leave it out with candidates.{name} = false, or narrow data.years."
            )
        if asking.n_answers > 2 and not candidate.imported and any(candidate.setting("monotone")):
            raise InputError(f'the monotone candidate {name} needs stage = "winner".')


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
            if takes_part(declared, study.outcomes):
                candidates[name] = candidate
    _require_fittable(candidates, study)
    used = [fitted.features for fitted in (*candidates.values(), *EVALUATION_BASELINES.values())]
    for name in set(job.features).difference(*(c.features for c in job.candidates.values())):
        raise InputError(
            f"features.{name}: no candidate uses it. Name it in a candidate's features."
        )
    signs = variable_signs(job)
    terms = {n: resolve_terms(n, feature_sets[n], study, signs) for n in dict.fromkeys(used)}
    _require_covariates_used(terms, study)
    for name, candidate in candidates.items():
        try:
            candidate.on(terms[candidate.features]).learner(seed=0).check_params()
        except ValueError as error:
            raise InputError(f"the candidate {name}: {error}") from error
    return Library(candidates, terms)
