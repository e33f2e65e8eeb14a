"""A job's tables of candidates, expanded and checked before the long work begins."""

import json

from sklearn.model_selection import ParameterGrid

from doe_dask.common.messages import InputError, nearest
from doe_dask.data.study import Study
from doe_dask.ensemble.candidates import EVALUATION_BASELINES, SUPER_LEARNER, Candidate, Library
from doe_dask.ensemble.questions import DECIDED, WINNER, is_dispute, question
from doe_dask.features.terms import (
    BUILT_IN,
    Term,
    resolve_terms,
    variable_groups,
    variable_signs,
)
from doe_dask.job.schema import Candidates, Job
from doe_dask.learners.registry import ALGORITHMS, learner_class

MAX_SETTINGS = 10_000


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
        name: Candidate(declared.algorithm, features, *shared)
        for name, features in declared.expanded(group).items()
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
            if declared.takes_part(disputes=is_dispute(study.outcomes)):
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
