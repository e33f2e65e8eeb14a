"""One super learner to be fitted on some of the events, and what comes of fitting it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.digest import derive_seed
from doe_dask.common.messages import InputError
from doe_dask.data.study import Outcomes, Study
from doe_dask.ensemble.candidates import Candidate, Library
from doe_dask.ensemble.folds import episodes, event_dyads, make_folds, splits
from doe_dask.ensemble.questions import Question, question, questions_for
from doe_dask.ensemble.stack import Stack, out_of_fold, without_failures
from doe_dask.ensemble.tuning import Fit, fit_candidate
from doe_dask.features.world import Pairs, World
from doe_dask.job.schema import Job
from doe_dask.learners.base import Learner
from doe_dask.learners.null import ClassShares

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


class Cut(NamedTuple):
    """What one fit is given. It holds no outcome of a held-out row."""

    training: Ints
    y: Ints
    ended: Ints
    groups: Ints | None
    held_out: Ints


def fit_cut(
    candidate: Candidate, X: Floats, cut: Cut, outcomes: Outcomes, inner_folds: int, seed: int
) -> tuple[Fit, Learner | None]:
    """Fit on the rows that answer the candidate's question, and predict every held-out row."""
    asking = question(candidate.stage, outcomes)
    answers = asking.answered(cut.y)
    asked = answers >= 0
    if candidate.stage and len(np.unique(answers[asked])) < 2:
        # One answer alone would be predicted for certain, so each gets one more case.
        padded = np.r_[answers[asked], 0, 1]
        rows = np.zeros((len(padded), X.shape[1])), padded, X[cut.held_out]
        return fit_candidate(ClassShares(), [{}], *rows, n_classes=2, inner_folds=2, seed=seed)
    return fit_candidate(
        candidate.learner(seed),
        candidate.settings(),
        X[cut.training[asked]],
        answers[asked],
        X[cut.held_out],
        groups=None if cut.groups is None else cut.groups[asked],
        ended=cut.ended[asked],
        n_classes=asking.n_answers,
        inner_folds=inner_folds,
        seed=seed,
    )


@dataclass(frozen=True)
class EventSample:
    """The events' outcomes, and how every plan divides them."""

    outcomes: Outcomes
    y: Ints
    ended: Ints  # the year
    groups: Ints | None
    n_folds: int
    inner_folds: int
    seed: int
    as_published: bool = False  # then candidates are judged as the paper's Table 3 judges them

    @classmethod
    def of(cls, job: Job, study: Study) -> "EventSample":
        y, ended = (study.events[name].to_numpy(np.int64) for name in ("outcome", "end_year"))
        groups, as_published = fold_groups(job, study), job.scoring.hold_out == "none"
        return cls(
            study.outcomes, y, ended, groups, job.folds, job.inner_folds, job.seed, as_published
        )

    def cut(self, training: Ints, held_out: Ints) -> Cut:
        groups = None if self.groups is None else self.groups[training]
        return Cut(training, self.y[training], self.ended[training], groups, held_out)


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
        whole = self.sample.cut(self.training, NO_ROWS)
        seed = derive_seed(self.sample.seed, "folds", self.name, self.imputation)
        folds = make_folds(whole.y, whole.groups, self.sample.n_folds, seed)
        if not folds.any():
            raise InputError(
                "some models would learn from one pair of states alone, so nothing could be held "
                "out to weigh them. Use events of more pairs."
            )
        return folds

    def cuts(self) -> list[Cut]:
        """A cut a fold, and then the whole."""
        rows = self.training
        by_fold = [self.sample.cut(rows[kept], rows[left]) for kept, left in splits(self.folds)]
        return [*by_fold, self.sample.cut(rows, self.held_out)]

    def seed(self, candidate: Candidate, cut: int) -> int:
        identity = self.name, self.imputation, candidate.algorithm, candidate.features
        return derive_seed(self.sample.seed, "fit", identity, cut)


@dataclass(frozen=True)
class FittedPlan:
    """`fits` holds, by candidate or baseline, a fit for each of the plan's cuts."""

    plan: Plan
    fits: dict[str, list[Fit]]
    cpu_seconds: dict[str, float] = field(default_factory=dict)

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
            stacks[asking] = Stack(
                answers, asking.answered(plan.sample.y[plan.training]), plan.folds
            )
        return stacks
