"""
The one engine of folds, fits and weights, for runs, draws, evaluations and `SuperLearner`.

A `Plan` is one super learner on some of the rows. `fit_ensembles` lists the fits that plans need,
has them made wherever the caller likes, and gathers them into `FittedPlan`s, which find weights.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.candidates import Candidate, Library
from doe_dask.ensemble.folds import episodes, event_dyads, make_folds, splits
from doe_dask.ensemble.questions import Question, question, questions_for
from doe_dask.ensemble.stack import Stack, out_of_fold, without_failures
from doe_dask.ensemble.tuning import Cut, Fit, fit_candidate
from doe_dask.features.world import Pairs, World
from doe_dask.job.schema import Job
from doe_dask.learners.base import Learner
from doe_dask.learners.shares import ClassShares

NO_ROWS = np.empty(0, np.int64)


def event_pairs(study: Study, world: World, imputation: int) -> Pairs:
    events, year = study.events, study.events["year"].to_numpy()
    a, b = (world.find(events[side].to_numpy(), year) for side in ("ccode_a", "ccode_b"))
    return world.pairs(a, b, np.full(len(a), imputation))


def repeat_groups(job: Job, study: Study) -> Ints | None:
    """Rows that may list one event, if there are any. Each of COW's disputes is listed once."""
    groups = episodes(study.events) if job.events else None
    return groups if groups is not None and len(np.unique(groups)) < len(groups) else None


def fold_groups(job: Job, study: Study) -> Ints | None:
    """What the folds for weights and tuning must keep together."""
    if job.scoring.hold_out == "dyad":
        return event_dyads(study.events)
    return repeat_groups(job, study)


def fit_cut(
    candidate: Candidate, X: Any, cut: Cut, outcomes: Outcomes, inner_folds: int, seed: int
) -> tuple[Fit, Learner | None]:
    """Fit on the rows that answer the candidate's question, and predict every held-out row."""
    asking = question(candidate.stage, outcomes)
    cut = cut._replace(y=asking.answered(cut.y))
    cut, options = cut.where(cut.y >= 0), (asking.n_answers, inner_folds, seed)
    if candidate.stage and len(np.unique(cut.y)) < 2:
        # One answer alone would be predicted for certain, so each gets one more case.
        padded = Cut(np.zeros(len(cut.y) + 2, int), np.r_[cut.y, 0, 1], cut.held_out)
        return fit_candidate(ClassShares(), [{}], X, padded, *options)
    return fit_candidate(candidate.learner(seed), candidate.settings(), X, cut, *options)


@dataclass(frozen=True)
class EventSample:
    """The events' outcomes, and how every plan divides them."""

    outcomes: Outcomes
    y: Ints
    ended: Ints | None  # the year
    groups: Ints | None
    n_folds: int
    inner_folds: int
    seed: int
    as_published: bool = False  # then candidates are judged as the paper's Table 3 judges them
    weights: Floats | None = None
    folds: Ints | None = None  # the caller's own, in place of random ones

    @classmethod
    def of(cls, job: Job, study: Study) -> "EventSample":
        y, ended = (study.events[name].to_numpy(np.int64) for name in ("outcome", "end_year"))
        groups, as_published = fold_groups(job, study), job.scoring.hold_out == "none"
        return cls(
            study.outcomes, y, ended, groups, job.folds, job.inner_folds, job.seed, as_published
        )

    def cut(self, training: Ints, held_out: Ints) -> Cut:
        every_row = Cut(
            np.arange(len(self.y)), self.y, held_out, self.ended, self.groups, self.weights
        )
        return every_row.where(training)


@dataclass(frozen=True)
class Plan:
    """
    One super learner: cross-validated within the `training` events, then fitted on them all, to
    predict the events `held_out` if there are any. `baselines` are fitted alongside and get no
    weight.
    """

    name: tuple[str | int, ...]
    imputation: int
    sample: EventSample
    training: Ints
    library: Library
    baselines: Mapping[str, Candidate] = field(default_factory=dict)
    held_out: Ints = field(default_factory=lambda: NO_ROWS)

    @cached_property
    def fitted(self) -> dict[str, Candidate]:
        named, terms = {**self.baselines, **self.library.candidates}, self.library.terms
        return {name: candidate.on(terms[candidate.features]) for name, candidate in named.items()}

    @cached_property
    def folds(self) -> Ints:
        if self.sample.folds is not None:
            return self.sample.folds[self.training]
        whole = self.sample.cut(self.training, NO_ROWS)
        seed = derive_seed(self.sample.seed, "folds", self.name, self.imputation)
        folds = make_folds(whole.y, whole.groups, self.sample.n_folds, seed)
        if not folds.any():
            raise InputError(
                "some models would learn from one pair of states alone, so nothing could be held "
                "out to weigh them. Use events of more pairs."
            )
        return folds

    @cached_property
    def cuts(self) -> list[Cut]:
        """A cut a fold, and then the whole."""
        rows = self.training
        by_fold = [self.sample.cut(rows[kept], rows[left]) for kept, left in splits(self.folds)]
        return [*by_fold, self.sample.cut(rows, self.held_out)]


class Order(NamedTuple):
    """One fit that a plan needs: the candidate of this name, on one of its `cuts`."""

    plan: Plan
    name: str
    cut: int

    @property
    def candidate(self) -> Candidate:
        return self.plan.fitted[self.name]

    @property
    def seed(self) -> int:
        plan, candidate = self.plan, self.candidate
        identity = plan.name, plan.imputation, candidate.algorithm, candidate.features
        return derive_seed(plan.sample.seed, "fit", identity, self.cut)


@dataclass(frozen=True)
class FittedPlan:
    """`fits` holds, by candidate or baseline, a fit for each of the plan's cuts."""

    plan: Plan
    fits: dict[str, list[Fit]]

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        stages = {candidate.stage for candidate in self.plan.library.candidates.values()}
        return questions_for(stages, self.plan.sample.outcomes)

    def out_of_fold(self, name: str) -> Floats:
        return out_of_fold(self.fits[name][:-1], self.plan.folds)

    def answers(self, asking: Question, name: str, predicted: Floats) -> Floats:
        """What a candidate's predictions say to a question, whether or not it was fitted to it."""
        return predicted if self.plan.fitted[name].stage else asking.implied(predicted)

    @cached_property
    def stacks(self) -> dict[Question, Stack]:
        plan, stacks = self.plan, {}
        for asking in self.questions:
            entrants = {
                name: self.fits[name]
                for name, candidate in plan.library.candidates.items()
                if candidate.stage in ("", asking.stage)
            }
            what = f"candidate of the stage '{asking.stage}'" if asking.stage else "candidate"
            answers = {
                name: self.answers(asking, name, self.out_of_fold(name))
                for name in without_failures(entrants, what)
            }
            whole = plan.cuts[-1]
            stacks[asking] = Stack(answers, asking.answered(whole.y), plan.folds, whole.weights)
        return stacks


def fit_ensembles(
    plans: Sequence[Plan], carry_out: Callable[[list[Order]], Iterable[Fit]]
) -> list[FittedPlan]:
    """`carry_out` gets the orders of all the plans at once, and gives a fit for each, in turn."""
    orders = [
        Order(plan, name, cut)
        for plan in plans
        for name in plan.fitted
        for cut in range(len(plan.cuts))
    ]
    fits = iter(carry_out(orders))
    return [
        FittedPlan(
            plan, {name: list(itertools.islice(fits, len(plan.cuts))) for name in plan.fitted}
        )
        for plan in plans
    ]


def fit_in_memory(
    plan: Plan,
    design: Callable[[str], Any],
    starmap: Callable[..., Iterable[tuple[Fit, Learner | None]]] = itertools.starmap,
    *,
    keeps_folds: bool,
) -> tuple[FittedPlan, dict[str, Learner]]:
    """A plan and its learners, by `Fit.learner`. `design` gives a feature set's columns."""
    learners, sample = dict[str, Learner](), plan.sample

    def arguments(order: Order) -> tuple[Any, ...]:
        X, cut = design(order.candidate.features), plan.cuts[order.cut]
        kept = keeps_folds or not len(cut.held_out)
        return kept, order.candidate, X, cut, sample.outcomes, sample.inner_folds, order.seed

    def carry_out(orders: list[Order]) -> Iterator[Fit]:
        results = starmap(_fit_and_keep, map(arguments, orders))
        for order, (fit, learner) in zip(orders, results, strict=True):
            name = f"{order.name} {order.cut}"
            learners.update({} if learner is None else {name: learner})
            yield replace(fit, learner=name)

    return fit_ensembles([plan], carry_out)[0], learners


def _fit_and_keep(kept: bool, *arguments: Any) -> tuple[Fit, Learner | None]:
    fit, learner = fit_cut(*arguments)
    return fit, learner if kept else None
