"""The fitted ensembles, and the scores they give."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.stack import off_the_bounds
from doe_dask.ensemble.tuning import checked, over_all_classes
from doe_dask.ensemble.year_cells import YearCells, YearDesign
from doe_dask.errors import RunError
from doe_dask.features.support import Support
from doe_dask.features.terms import Term, design_matrix
from doe_dask.features.world import Pairs, World
from doe_dask.learners.base import Learner

LoadLearner = Callable[[str], Learner]


@dataclass(frozen=True)
class Member:
    """A fitted candidate that has weight in one imputation's ensemble."""

    candidate: str
    features: str
    imputation: int
    weight: float
    learner: str  # the name it is stored under


@dataclass(frozen=True)
class Model:
    """One ensemble a training imputation, all fitted on the same events."""

    outcomes: Outcomes
    terms: dict[str, tuple[Term, ...]]
    members: tuple[Member, ...]
    support: Support
    world: str  # the name that the scoring imputations are stored under


@dataclass(frozen=True)
class YearScores:
    """Arrays are (states, states) or (states, states, classes); the diagonal means nothing."""

    ccode: Ints
    probabilities: Floats
    spread: Floats
    distance: Floats
    imputed: Bools
    projected: bool


def _ensemble_scores(
    model: Model,
    load: LoadLearner,
    n_rows: int,
    predictor: Callable[[tuple[Term, ...]], Callable[[Learner], Floats]],
) -> Floats:
    """Shape (training imputations, rows, classes), holding one feature matrix at a time."""
    n_classes = len(model.outcomes.classes)
    n_ensembles = 1 + max(member.imputation for member in model.members)
    scores = np.zeros((n_ensembles, n_rows, n_classes))
    for features, terms in model.terms.items():
        predict = predictor(terms)
        for member in (each for each in model.members if each.features == features):
            learner = load(member.learner)
            probabilities = over_all_classes(predict(learner), learner, n_classes)
            scores[member.imputation] += member.weight * probabilities
    try:
        for ensemble in scores:
            ensemble[:] = off_the_bounds(checked(ensemble))
    except ValueError as error:
        raise RunError(f"the fitted ensemble cannot score these dyads: {error}") from error
    return scores


def score_pairs(model: Model, load: LoadLearner, pairs: Pairs) -> Floats:
    """The plain way, row by row: shape (training imputations, pairs, classes)."""

    def predictor(terms: tuple[Term, ...]) -> Callable[[Learner], Floats]:
        matrix = design_matrix(terms, pairs)
        return lambda learner: learner.predict_proba(matrix)

    return _ensemble_scores(model, load, len(pairs), predictor)


def score_year(
    model: Model, load: LoadLearner, world: World, year: int
) -> tuple[YearScores, YearScores]:
    """Directed and undirected scores, with their spread over ensembles and imputations."""
    cells = YearCells(world, year)
    scores = _ensemble_scores(
        model, load, len(cells.pairs), lambda terms: YearDesign(terms, cells).predict
    )
    mirror = list(model.outcomes.mirror)

    def from_b_side(grid: Floats) -> Floats:
        return grid.transpose(1, 0, 2)[..., mirror]

    mean = scores.mean(axis=0)[cells.position].mean(axis=0)
    squares, undirected_squares = np.zeros_like(mean), np.zeros_like(mean)
    for ensemble in scores:
        for at in cells.position:
            deviation = ensemble.take(at, axis=0) - mean
            squares += deviation**2
            undirected_squares += ((deviation + from_b_side(deviation)) / 2) ** 2
    # A complete dyad has one score an ensemble, however many scoring imputations repeat it.
    count = len(scores) * len(cells.position)
    distinct = np.where(cells.imputed, count, len(scores))[..., None]
    correction = np.where(distinct > 1, distinct / np.maximum(distinct - 1, 1), np.nan) / count

    ccode, distance = world.ccode[cells.rows], model.support.distances(world, cells.rows)
    imputed = cells.imputed & (not world.projected)
    directed = YearScores(
        ccode, mean, np.sqrt(squares * correction), distance, imputed, world.projected
    )
    either_order = np.fmin(correction, correction.transpose(1, 0, 2))
    undirected = YearScores(
        ccode,
        (mean + from_b_side(mean)) / 2,
        np.sqrt(undirected_squares * either_order),
        np.maximum(distance, distance.T),
        imputed | imputed.T,
        world.projected,
    )
    return directed, undirected
