"""A task for each imputation, fold and candidate, and the fits that have weight into model/."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

from doe_dask.common.digest import digest, sha256
from doe_dask.common.messages import RunError
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.candidates import Candidate, Library, code_digest
from doe_dask.ensemble.eras import Era
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.model import LoadLearner, Model, assemble
from doe_dask.ensemble.plans import Cut, FittedPlan, Plan, event_pairs, fit_cut
from doe_dask.ensemble.tuning import Fit
from doe_dask.features.support import Support
from doe_dask.features.terms import design_matrix
from doe_dask.features.world import World
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Task, fetch, share
from doe_dask.stages.costs import TASK_OVERHEAD, fit_cost
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack, unpack
from doe_dask.store.files import Store
from doe_dask.store.writing import RunWriter


def learner_path(name: str) -> str:
    return f"work/learners/{name}.npz"


@dataclass(frozen=True)
class _FitSpec:
    """All that a fit depends on."""

    candidate: Candidate
    design: str
    cuts: str
    cut: int
    outcomes: Outcomes
    inner_folds: int
    seed: int
    stores_learner: bool


def _fit(store: Store, spec: _FitSpec) -> Output:
    X, cut = fetch(store, spec.design), Cut(*fetch(store, spec.cuts)[spec.cut])
    fit, learner = fit_cut(spec.candidate, X, cut, spec.outcomes, spec.inner_folds, spec.seed)
    if learner is None or not spec.stores_learner:
        return Output(fit, failed=learner is None)
    try:
        content = pack(learner)
        if spec.candidate.imported:
            unpack(content, trust=True)
    except (TypeError, ValueError, AttributeError) as error:
        return Output(Fit(error=f"it cannot be stored without pickling: {error}"), failed=True)
    name = sha256(content)[:32]
    return Output(replace(fit, learner=name), {learner_path(name): content})


class Fitter:
    """Makes tasks of plans on one world. With `stores_folds`, the fold fits will score too."""

    def __init__(
        self, study: Study, world: World, store: Store, stores_folds: bool = False
    ) -> None:
        self.study, self.store, self.stores_folds = study, store, stores_folds
        pairs = cache(lambda imputation: event_pairs(study, world, imputation))
        self._design = cache(lambda terms, m: share(store, design_matrix(terms, pairs(m))))

    def tasks(self, plan: Plan) -> dict[str, list[Task]]:
        """By candidate or baseline, a task for each of the plan's cuts."""
        sample, cuts, tasks = plan.sample, plan.cuts(), dict[str, list[Task]]()
        shared = share(self.store, cuts)
        for name, candidate in plan.fitted.items():
            terms = plan.library.terms[candidate.features]
            design, code = self._design(terms, plan.imputation), code_digest(candidate.algorithm)
            will_score = name in plan.library.candidates and not len(plan.held_out)
            for index, cut in enumerate(cuts):
                spec = _FitSpec(
                    candidate,
                    design,
                    shared,
                    index,
                    sample.outcomes,
                    sample.inner_folds,
                    seed=plan.seed(candidate, index),
                    stores_learner=will_score and (self.stores_folds or not len(cut.held_out)),
                )
                label = f"{name}, imputation {plan.imputation + 1}, fold {index + 1}"
                cost = fit_cost(candidate, len(cut.training), len(terms), sample.inner_folds)
                task = Task(
                    label, _fit, (spec,), TASK_OVERHEAD + cost, candidate.algorithm, (code,)
                )
                tasks.setdefault(name, []).append(task)
        return tasks


def fit_plans(runner: Runner, stage: str, work: Sequence[tuple[Fitter, Plan]]) -> list[FittedPlan]:
    """All the plans in one fan-out. A fit that several of them share is made once."""
    tasks = [fitter.tasks(plan) for fitter, plan in work]
    done = runner.run(stage, (t for by_name in tasks for cuts in by_name.values() for t in cuts))
    return [
        FittedPlan(
            plan,
            {name: [done[task.key].value for task in cuts] for name, cuts in by_name.items()},
            {name: sum(done[task.key].seconds for task in cuts) for name, cuts in by_name.items()},
        )
        for (_, plan), by_name in zip(work, tasks, strict=True)
    ]


def read_back(store: Store, path: str) -> bytes:
    if (content := store.read(path)) is None:
        raise RunError(f"{store}/{path} was removed during the run")
    return content


def fetch_part(store: Store, name: str) -> Any:
    return fetch(store, layout.model_path(name))


@lru_cache(maxsize=2)
def fetch_model(store: Store, name: str) -> tuple[Model, LoadLearner, World]:
    """Every year needs all of a model's learners, which may be more than `fetch` remembers."""
    model = fetch_part(store, name)
    return model, cache(lambda learner: fetch_part(store, learner)), fetch_part(store, model.world)


def learners_code(library: Library) -> tuple[str, ...]:
    """For the key of a task that finds its learners by name."""
    return tuple(code_digest(candidate.algorithm) for candidate in library.candidates.values())


def save_part(writer: RunWriter, value: World | Model) -> str:
    """Store it under the name of its content."""
    name = digest(value)
    if layout.model_path(name) not in writer.files:
        writer.add({layout.model_path(name): pack(value)})
    return name


def build_model(
    session: Session, ensembles: Sequence[FittedPlan], training: World, scoring: str
) -> Model:
    """The fits that have weight are copied into model/."""
    rows, holds_out = ensembles[0].plan.training, session.job.seen == "other_pairs"
    pairs, dyads = (
        event_pairs(session.study, training, 0)[rows],
        event_dyads(session.study.events)[rows],
    )
    support = Support.fit(training, pairs.a, pairs.b, dyads, hold_out=holds_out)
    model = assemble(ensembles, dyads if holds_out else None, support, scoring)
    for name in dict.fromkeys(member.learner for member in model.members):
        content = read_back(session.writer.store, learner_path(name))
        session.writer.add({layout.model_path(name): content})
    return model


def save_models(writer: RunWriter, models: Sequence[tuple[Era, Model]]) -> list[tuple[Era, str]]:
    """Each era with the name that its model is stored under."""
    named = [(era, save_part(writer, model)) for era, model in models]
    index = [
        {"first_year": era.first_year, "last_year": era.last_year, "model": name}
        for era, name in named
    ]
    writer.add({layout.MODEL_INDEX: json.dumps(index, indent=2).encode()})
    return named
