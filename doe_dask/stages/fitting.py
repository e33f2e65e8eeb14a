"""A task for each imputation, fold and candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.data.study import Study
from doe_dask.digest import derive_seed, sha256
from doe_dask.ensemble.folds import random_folds, splits
from doe_dask.ensemble.library import Candidate, code_digest
from doe_dask.ensemble.plans import FittedPlan, Plan, event_pairs
from doe_dask.ensemble.stack import weigh
from doe_dask.ensemble.tuning import Fit, fit_candidate
from doe_dask.features.terms import design_matrix
from doe_dask.features.world import World
from doe_dask.job.schema import Job
from doe_dask.runtime.runner import Runner
from doe_dask.runtime.tasks import Output, Result, Task, fetch, share
from doe_dask.stages.costs import fit_cost
from doe_dask.store.codec import pack, unpack
from doe_dask.store.files import Store


def learner_path(name: str) -> str:
    return f"work/learners/{name}.npz"


@dataclass(frozen=True)
class _FitSpec:
    """All that a fit depends on. Its sample holds no outcome of a held-out row."""

    candidate: Candidate
    design: str
    sample: str
    split: int
    n_classes: int
    inner_folds: int
    seed: int
    keep: bool


def _fit(store: Store, spec: _FitSpec) -> Output:
    X = fetch(store, spec.design)
    training, y, held_out = fetch(store, spec.sample)[spec.split]
    fit, learner = fit_candidate(
        spec.candidate.learner(spec.seed),
        spec.candidate.settings(),
        X[training],
        y,
        X[held_out],
        n_classes=spec.n_classes,
        inner_folds=spec.inner_folds,
        seed=spec.seed,
    )
    if learner is None or not spec.keep:
        return Output(fit, failed=learner is None)
    try:
        content = pack(learner)
        unpack(content, trust=True)
    except (TypeError, ValueError, AttributeError) as error:
        return Output(Fit(error=f"it cannot be stored without pickling: {error}"), failed=True)
    name = sha256(content)[:32]
    return Output(replace(fit, learner=name), {learner_path(name): content})


class Fitter:
    def __init__(self, job: Job, study: Study, world: World, store: Store) -> None:
        self.job, self.store = job, store
        self.y = study.events["outcome"].to_numpy(np.int64)
        self.n_classes = len(study.outcomes.classes)
        pairs = cache(lambda imputation: event_pairs(study, world, imputation))
        self._design = cache(lambda terms, m: share(store, design_matrix(terms, pairs(m))))

    def _folds(self, plan: Plan) -> Ints:
        seed = derive_seed(self.job.seed, "folds", plan.name, plan.imputation)
        return random_folds(self.y[plan.training], self.job.folds, seed)

    def tasks(self, plan: Plan) -> Iterator[tuple[str, Task]]:
        rows = plan.training
        cuts = [*((rows[a], rows[b]) for a, b in splits(self._folds(plan))), (rows, plan.held_out)]
        sample = share(self.store, [(a, self.y[a], b) for a, b in cuts])
        for name, candidate in {**plan.baselines, **plan.candidates}.items():
            terms = plan.terms[candidate.features]
            candidate, design = candidate.on(terms), self._design(terms, plan.imputation)
            identity = plan.name, plan.imputation, candidate.algorithm, candidate.features
            for split, (training, held_out) in enumerate(cuts):
                spec = _FitSpec(
                    candidate,
                    design,
                    sample,
                    split,
                    self.n_classes,
                    self.job.inner_folds,
                    seed=derive_seed(self.job.seed, "fit", identity, split),
                    keep=not len(held_out),
                )
                label = f"{name}, imputation {plan.imputation + 1}, fold {split + 1}"
                cost = fit_cost(candidate, len(training), len(terms), self.job.inner_folds)
                yield (
                    name,
                    Task(
                        label,
                        _fit,
                        (spec,),
                        cost,
                        candidate.algorithm,
                        (code_digest(candidate.algorithm),),
                    ),
                )

    def fit(self, runner: Runner, stage: str, plans: Sequence[Plan]) -> list[FittedPlan]:
        tasks = [list(self.tasks(plan)) for plan in plans]
        results = runner.run(stage, (task for own in tasks for _, task in own))
        return [self._weigh(plan, own, results) for plan, own in zip(plans, tasks, strict=True)]

    def _weigh(
        self, plan: Plan, tasks: list[tuple[str, Task]], done: dict[str, Result]
    ) -> FittedPlan:
        keys: dict[str, list[str]] = {}
        for name, task in tasks:
            keys.setdefault(name, []).append(task.key)
        results = {name: [done[key] for key in own] for name, own in keys.items()}
        fits = {name: [result.value for result in results[name]] for name in keys}
        seconds = {name: sum(result.seconds for result in results[name]) for name in keys}
        folds = self._folds(plan)
        stack = weigh(
            {n: fits[n] for n in plan.candidates}, self.y[plan.training], folds, self.n_classes
        )
        return FittedPlan(plan, folds, fits, seconds, stack)
