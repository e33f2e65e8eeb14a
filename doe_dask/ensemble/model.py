"""The fitted ensembles, and which of their members may score which pair of states."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TypeAlias

import numpy as np

from doe_dask.common.arrays import Floats, Ints, among, by_class
from doe_dask.common.messages import RunError
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.plans import NO_ROWS, FittedPlan
from doe_dask.ensemble.questions import Question, questions_for
from doe_dask.ensemble.tuning import checked, over_all_classes
from doe_dask.features.support import Support
from doe_dask.features.terms import Term, design_matrix
from doe_dask.features.world import Pairs
from doe_dask.learners.base import Batch, Learner

ALL_EVENTS = -1  # in place of a fold: the fit that lacks none

LoadLearner: TypeAlias = Callable[[str], Learner]
# Given a feature set's terms, what predicts some rows with any batch that was fitted to them. It
# gives one piece of the rows after another, each of shape (fits, rows, classes).
Predictor: TypeAlias = Callable[[tuple[Term, ...]], Callable[[Batch], Iterable[Floats]]]


@dataclass(frozen=True)
class Member:
    """A fitted candidate that has weight in one imputation's ensemble."""

    candidate: str
    features: str
    imputation: int
    weight: float
    learner: str  # the name it is stored under
    stage: str = ""  # the question in which it has that weight
    fitted_to_stage: bool = False  # or else to all the classes
    fold: int = ALL_EVENTS  # the fold that it has not seen
    year_of: str = ""  # the full fit whose effect of the year it takes, if any


@dataclass(frozen=True)
class Model:
    """
    One ensemble a training imputation. A pair among the sorted `dyads` is scored by the members
    that lack its fold, `folds[imputation]`, and any other pair by those fitted on all the events.

    A fold's own curve of the year would lean away from its held-out events, which a user's dummies
    for periods would reveal. So members that can do so take that one curve from the full fit.
    """

    outcomes: Outcomes
    terms: dict[str, tuple[Term, ...]]
    members: tuple[Member, ...]
    support: Support | None
    world: str  # the name that the scoring imputations are stored under
    dyads: Ints = field(default_factory=lambda: NO_ROWS)
    folds: Ints = field(default_factory=lambda: NO_ROWS)

    @cached_property
    def questions(self) -> tuple[Question, ...]:
        stages = {member.stage for member in self.members}
        return tuple(q for q in questions_for(stages, self.outcomes) if q.stage in stages)

    @cached_property
    def n_ensembles(self) -> int:
        return 1 + max(member.imputation for member in self.members)

    @property
    def learners(self) -> list[str]:
        """The names of all that it loads."""
        return sorted({name for m in self.members for name in (m.learner, m.year_of) if name})

    @cached_property
    def by_fold(self) -> dict[tuple[int, int], list[Member]]:
        groups: dict[tuple[int, int], list[Member]] = {}
        for member in self.members:
            groups.setdefault((member.imputation, member.fold), []).append(member)
        return groups


def members_of(fitted: FittedPlan, imputation: int, fold: int = ALL_EVENTS) -> Iterator[Member]:
    """The candidates that have weight among the fits that lack `fold`."""
    for asking, stack in fitted.stacks.items():
        weights = stack.weights if fold == ALL_EVENTS else stack.weights_without(fold)
        for name, weight in weights.items():
            candidate, learner = fitted.plan.fitted[name], fitted.fits[name][fold].learner
            if weight > 0:
                shares = fold != ALL_EVENTS and candidate.kind.shares_year
                whole = fitted.fits[name][ALL_EVENTS].learner if shares else ""
                place = asking.stage, bool(candidate.stage), fold, whole
                yield Member(name, candidate.features, imputation, weight, learner, *place)


def assemble(
    ensembles: Sequence[FittedPlan],
    held_out_dyads: Ints | None,
    support: Support | None,
    world: str,
) -> Model:
    """With `held_out_dyads`, one a training event, each pair is scored without its own events."""
    members = [member for m, fitted in enumerate(ensembles) for member in members_of(fitted, m)]
    dyads = folds = NO_ROWS
    if held_out_dyads is not None:
        dyads, first = np.unique(held_out_dyads, return_index=True)
        folds = np.array([fitted.plan.folds[first] for fitted in ensembles])
        for m, fitted in enumerate(ensembles):
            for fold in np.unique(folds[m]).tolist():
                members += members_of(fitted, m, fold)
    plan = ensembles[0].plan
    terms = {member.features: plan.library.terms[member.features] for member in members}
    return Model(plan.sample.outcomes, terms, tuple(members), support, world, dyads, folds)


def _answered(member: Member, asking: Question, predicted: Floats, learner: Learner) -> Floats:
    if member.fitted_to_stage:
        return over_all_classes(predicted, learner, asking.n_answers)
    return asking.implied(over_all_classes(predicted, learner, len(asking.answers)))


def _valid(probabilities: Floats) -> Floats:
    try:
        return checked(probabilities)
    except ValueError as error:
        raise RunError(f"the fitted ensemble cannot score these dyads: {error}") from error


def _in_pieces(X: Floats, batch: Batch) -> Iterator[Floats]:
    return map(batch.predict_rows, np.array_split(X, len(X) // batch.at_once + 1))


def by_row(pairs: Pairs) -> Callable[..., Callable[[Batch], Iterable[Floats]]]:
    """A `Predictor` of these pairs, or of a slice of them, which builds each matrix once."""
    matrix = cache(lambda terms: design_matrix(terms, pairs, "F"))
    return lambda terms, at=slice(None): partial(_in_pieces, matrix(terms)[at])


class Ensembles:
    """A model with its learners, which are loaded and put in batches when first needed."""

    def __init__(self, model: Model, load: LoadLearner) -> None:
        self.model, self._load = model, load
        self._questions = {asking.stage: asking for asking in model.questions}
        self._fold_fits = cache(self._load_fold)

    def _batch(self, members: list[Member]) -> tuple[Batch, list[Member]]:
        first, *others = (self._load(member.learner) for member in members)
        return first.batch(*others), members

    @cached_property
    def _full_fits(self) -> dict[str, list[tuple[Batch, list[Member]]]]:
        """By feature set."""
        alike: dict[str, dict[tuple[object, ...], list[Member]]] = {}
        for member in (member for member in self.model.members if member.fold == ALL_EVENTS):
            fit = self._load(member.learner)
            key = member.stage, member.fitted_to_stage, *fit.classes_, fit.batch_key()
            alike.setdefault(member.features, {}).setdefault(key, []).append(member)
        return {name: [*map(self._batch, groups.values())] for name, groups in alike.items()}

    def answers(self, count: int, predictor: Predictor) -> list[Floats]:
        """
        For each of the model's questions, probabilities of shape (ensembles, `count`, answers).

        They come from the fits to all the events.
        """
        answers = {
            stage: by_class(self.model.n_ensembles, count, asking.n_answers)
            for stage, asking in self._questions.items()
        }
        for features, batches in self._full_fits.items():
            predict = predictor(self.model.terms[features])
            for batch, members in batches:
                asking, end = self._questions[members[0].stage], 0
                for piece in predict(batch):
                    totals = answers[asking.stage][:, end : (end := end + piece.shape[1])]
                    found = _answered(members[0], asking, piece, batch.first)
                    for member, its in zip(members, found, strict=True):
                        totals[member.imputation] += member.weight * its
        return [_valid(probabilities) for probabilities in answers.values()]

    def _load_fold(self, imputation: int, fold: int) -> list[tuple[Member, Learner]]:
        fits = [(m, self._load(m.learner)) for m in self.model.by_fold[imputation, fold]]
        return [(m, f.with_year_of(self._load(m.year_of)) if m.year_of else f) for m, f in fits]

    def hold_out(self, pairs: Pairs, dyads: Ints, answers: Sequence[Floats]) -> Sequence[Floats]:
        """Put the fold fits' answers in place of the full fits', for `dyads` that have events."""
        model, questions = self.model, self._questions
        if not len(rows := np.flatnonzero(among(dyads, model.dyads))):
            return answers
        matrix = cache(lambda features: design_matrix(model.terms[features], pairs[rows]))
        by_imputation = model.folds[:, np.searchsorted(model.dyads, dyads[rows])]
        for imputation, folds in enumerate(by_imputation):
            sums = {stage: by_class(len(rows), q.n_answers) for stage, q in questions.items()}
            order, counts = np.argsort(folds.astype(np.int16), kind="stable"), np.bincount(folds)
            ends = counts.cumsum()
            for fold in np.flatnonzero(counts).tolist():
                at = slice(ends[fold] - counts[fold], ends[fold])
                for member, fit in self._fold_fits(imputation, fold):
                    predicted = fit.predict_rows(matrix(member.features).take(order[at], axis=0))
                    found = _answered(member, questions[member.stage], predicted, fit)
                    sums[member.stage][at] += member.weight * found
            for answer, total in zip(answers, sums.values(), strict=True):
                answer[imputation, rows[order]] = _valid(total)
        return answers
