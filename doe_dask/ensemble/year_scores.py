"""One year's scores for every pair of states."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.model import LoadLearner, Model, full_answers, hold_out
from doe_dask.ensemble.questions import as_scores
from doe_dask.ensemble.year_cells import YearCells, YearDesign
from doe_dask.features.world import World


@dataclass(frozen=True)
class YearScores:
    """Arrays are (states, states) or (states, states, classes); the diagonal means nothing."""

    ccode: Ints
    probabilities: Floats
    spread: Floats
    distance: Floats
    imputed: Bools
    projected: bool
    errors: Floats | None = None  # of each class, and then of A's chance given that one side wins

    def columns(self, outcomes: Outcomes, year: int) -> dict[str, np.ndarray]:
        """A row a pair, in the order of the codes."""
        i, j = np.nonzero(~np.eye(len(self.ccode), dtype=bool))
        classes, errors = outcomes.classes, [] if self.errors is None else list(self.errors[i, j].T)
        return {
            "ccode_a": self.ccode[i],
            "ccode_b": self.ccode[j],
            "year": np.full(len(i), year),
            "imputed": self.imputed[i, j],
            "projected": np.full(len(i), self.projected),
            "distance": self.distance[i, j],
            **{f"pr_{name}": self.probabilities[i, j, k] for k, name in enumerate(classes)},
            **{f"sd_{name}": self.spread[i, j, k] for k, name in enumerate(classes)},
            **{f"se_{n}": e for n, e in zip([*classes, "win_a_if_decided"], errors, strict=False)},
        }


def cell_answers(model: Model, load: LoadLearner, cells: YearCells) -> list[Floats]:
    """From the fits to all the events."""
    return full_answers(model, load, cells.pairs, lambda terms: YearDesign(terms, cells).predict)


def _variance(scores: Floats, cells: YearCells) -> Floats:
    """Over ensembles and scoring imputations, from shape (ensembles, cells, classes) to a grid."""
    within, means = scores.var(axis=0), scores.mean(axis=0)
    return within[cells.position].mean(axis=0) + means[cells.position].var(axis=0)


def score_year(
    model: Model, load: LoadLearner, world: World, year: int
) -> tuple[YearScores, YearScores]:
    """Directed and undirected scores, with their spread over ensembles and imputations."""
    cells, mirror = YearCells(world, year), list(model.outcomes.mirror)
    answers = cell_answers(model, load, cells)
    # The spread is the full fits'. That of the fold fits would mark out the pairs with disputes.
    scores = as_scores(model.questions, answers).astype(np.float32)  # as it is stored
    hold_out(model, load, cells.pairs, cells.dyads, answers)
    # Each question is averaged before they are multiplied, or the first would tilt the second.
    means = [answer.mean(axis=0)[cells.position].mean(axis=0) for answer in answers]
    mean = as_scores(model.questions, means)
    both_orders = (scores + scores.take(cells.reverse, axis=1).take(mirror, axis=2)) / 2

    # A complete dyad has one score an ensemble, however many scoring imputations repeat it.
    distinct = len(scores) * np.where(cells.imputed, len(cells.position), 1)[..., None]
    correction = np.where(distinct > 1, distinct / np.maximum(distinct - 1, 1), np.nan)
    either_order = np.fmin(correction, correction.transpose(1, 0, 2))

    ccode = cells.ccode
    assert model.support
    distance = model.support.distances(world, cells.rows, cells.dyads[cells.position[0]])
    imputed = cells.imputed & (not world.projected)
    spread = np.sqrt(_variance(scores, cells) * correction)
    directed = YearScores(ccode, mean, spread, distance, imputed, world.projected)
    undirected = YearScores(
        ccode,
        (mean + mean.transpose(1, 0, 2)[..., mirror]) / 2,
        np.sqrt(_variance(both_orders, cells) * either_order),
        np.maximum(distance, distance.T),
        imputed | imputed.T,
        world.projected,
    )
    return directed, undirected
