"""A task for each imputation, fold and candidate, and the fits that have weight into model/."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import digest, sha256
from doe_dask.common.messages import InputError, RunError
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.candidates import Candidate, Library, code_digest
from doe_dask.ensemble.cases import CaseScorer
from doe_dask.ensemble.eras import Era
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.model import LoadLearner, Model, assemble
from doe_dask.ensemble.plans import FittedPlan, Order, Plan, event_pairs, fit_cut, fit_ensembles
from doe_dask.ensemble.tuning import Cut, Fit
from doe_dask.features.support import Support
from doe_dask.features.terms import design_matrix
from doe_dask.features.world import World
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Result, Task, fetch, share
from doe_dask.scores.probes import TOLERANCE, probe_keys
from doe_dask.stages.costs import TASK_OVERHEAD, fit_cost
from doe_dask.stages.session import Session
from doe_dask.store import layout
from doe_dask.store.codec import pack, unpack
from doe_dask.store.files import Store
from doe_dask.store.writing import RunWriter
from doe_dask.validation.score_checks import scores_at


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
            copy, rows = unpack(content, trust=True), X[cut.training[:20]]
            if abs(copy.predict_proba(rows) - learner.predict_proba(rows)).max() > TOLERANCE:
                raise ValueError("its stored copy gives other predictions")
    except (TypeError, ValueError, AttributeError) as error:
        # If it were only dropped, the draws and evaluations, which store nothing, would use it.
        raise InputError(
            f"{spec.candidate.algorithm} cannot be stored without pickling: {error}. Leave it out."
        ) from error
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
        self._code = cache(code_digest)

    def task(self, order: Order, cuts: str) -> Task:
        """`cuts` is where the plan's are shared."""
        plan, candidate, cut = order.plan, order.candidate, order.plan.cuts[order.cut]
        terms, sample = plan.library.terms[candidate.features], plan.sample
        will_score = order.name in plan.library.candidates and not len(plan.held_out)
        spec = _FitSpec(
            candidate,
            self._design(terms, plan.imputation),
            cuts,
            order.cut,
            sample.outcomes,
            sample.inner_folds,
            order.seed,
            stores_learner=will_score and (self.stores_folds or not len(cut.held_out)),
        )
        label = f"{order.name}, imputation {plan.imputation + 1}, fold {order.cut + 1}"
        size = len(cut.training), len(terms), sample.inner_folds
        cost = TASK_OVERHEAD + fit_cost(candidate, *size, grouped=sample.groups is not None)
        code = self._code(candidate.algorithm)
        return Task(label, _fit, (spec,), cost, candidate.algorithm, (code,))


def fit_plans(runner: Runner, stage: str, work: Sequence[tuple[Fitter, Plan]]) -> list[FittedPlan]:
    """All the plans in one fan-out. A fit that several of them share is made once."""
    as_task = {
        id(plan): partial(fitter.task, cuts=share(fitter.store, plan.cuts)) for fitter, plan in work
    }

    def carry_out(orders: list[Order]) -> list[Fit]:
        tasks = [as_task[id(order.plan)](order) for order in orders]
        done = runner.run(stage, tasks)
        return [replace(done[task.key].value, seconds=done[task.key].seconds) for task in tasks]

    return fit_ensembles([plan for _, plan in work], carry_out)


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


def save_part(writer: RunWriter, value: World | Model | tuple[Ints, Floats]) -> str:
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
    for name in model.learners:
        content = read_back(session.writer.store, learner_path(name))
        session.writer.add({layout.model_path(name): content})
    return model


def _probe(store: Store, name: str, first_year: int, last_year: int) -> Output:
    model, load, world = fetch_model(store, name)
    scorer = CaseScorer(model, world, load)
    keys = probe_keys(scorer, range(first_year, last_year + 1))
    return Output((keys, scores_at(scorer, keys)))


def probing_tasks(session: Session, models: Sequence[tuple[Era, str]]) -> list[Task]:
    """Each era comes with the name that its model is stored under."""
    code = learners_code(session.library)
    return [
        Task("the model's probes", _probe, (name, era.first_year, era.last_year), code=code)
        for era, name in models
    ]


def index_models(
    writer: RunWriter, models: Sequence[tuple[Era, str]], probes: Sequence[Result]
) -> None:
    index = [
        {"first_year": era.first_year, "last_year": era.last_year, "model": name}
        | {"probes": save_part(writer, result.value)}
        for (era, name), result in zip(models, probes, strict=True)
    ]
    writer.add({layout.MODEL_INDEX: json.dumps(index, indent=2).encode()})
