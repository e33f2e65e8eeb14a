"""Each year's scores for every pair of states, from a few grids of its distinct cases."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints, by_class
from doe_dask.data.study import CODE_LIMIT, Outcomes
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.model import Ensembles, LoadLearner, Model
from doe_dask.ensemble.questions import as_scores
from doe_dask.features.terms import Term, design_matrix
from doe_dask.features.world import Pairs, World
from doe_dask.learners.base import Batch, StateGrid


@dataclass(frozen=True)
class _Side:
    states: Ints
    draws: Ints


def _blocks(complete: Ints, incomplete: Ints, n_draws: int) -> list[tuple[_Side, _Side]]:
    """A complete state appears once, an incomplete one once an imputation."""
    once = _Side(complete, np.zeros_like(complete))
    stacked = _Side(np.tile(incomplete, n_draws), np.arange(n_draws).repeat(len(incomplete)))
    both = _Side(np.r_[once.states, stacked.states], np.r_[once.draws, stacked.draws])
    by_draw = [_Side(incomplete, np.full_like(incomplete, draw)) for draw in range(n_draws)]
    blocks = [(both, once), (once, stacked), *zip(by_draw, by_draw, strict=True)]
    return [(a, b) for a, b in blocks if len(a.states) and len(b.states)]


class YearCells:
    """
    `pairs` lists the cells: those of the blocks, then further imputations of the dyads whose
    only gap is dyadic. `position[draw, i, j]` is the cell that holds states i and j.
    """

    def __init__(self, world: World, year: int) -> None:
        self.world = world
        self.rows = np.flatnonzero(world.year == year)
        n, n_draws = len(self.rows), len(world.draws)
        incomplete = world.incomplete(self.rows)
        state_gap, dyad_gap = incomplete[:, None] | incomplete, np.zeros((n, n), bool)
        if world.dyad_columns:
            dyad_gap = world.dyad_gaps(self.rows.repeat(n), np.tile(self.rows, n)).reshape(n, n)
        self.imputed = state_gap | dyad_gap
        self.blocks = _blocks(np.flatnonzero(~incomplete), np.flatnonzero(incomplete), n_draws)

        cells = [
            (
                a.states.repeat(len(b.states)),
                np.tile(b.states, len(a.states)),
                np.maximum.outer(a.draws, b.draws).ravel(),
            )
            for a, b in self.blocks
        ]
        self.n_in_blocks = sum(len(cell[0]) for cell in cells)
        i, j = np.divmod(np.flatnonzero((dyad_gap | dyad_gap.T) & ~state_gap), n)
        cells += [(i, j, np.full_like(i, draw)) for draw in range(1, n_draws)]
        i, j, draws = (np.concatenate(part) for part in zip(*cells, strict=True))
        self.pairs = world.pairs(self.rows[i], self.rows[j], draws)

        self.position = position = np.full((n_draws, n, n), -1)
        position.ravel()[(draws * n + i) * n + j] = np.arange(len(draws))
        np.copyto(position[1:], position[0], where=position[1:] < 0)
        self.ccode = world.ccode[self.rows]

    def reverse(self) -> Ints:
        """For each cell, the one in which its states change sides."""
        i, j = (rows - self.rows[0] for rows in (self.pairs.a, self.pairs.b))
        return self.position[self.pairs.draw, j, i]

    def holding(self, dyads: Ints) -> Ints:
        """The cells of these dyads."""
        state = np.full(CODE_LIMIT, -1)
        state[self.ccode] = np.arange(len(self.ccode))
        sides = state[np.array(np.divmod(dyads, CODE_LIMIT))]
        sides = sides[:, sides.min(axis=0) >= 0]
        held = np.zeros(len(self.pairs), bool)
        held[self.position[:, sides, sides[::-1]]] = True
        return np.flatnonzero(held)

    def over_imputations(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and variance, from shape (columns, cells) to (states, states, columns)."""
        position = self.position.reshape(len(self.position), -1)
        mean, varied = values.take(position[0], axis=1), np.flatnonzero(position[0] != position[-1])
        variance, by_imputation = np.zeros_like(mean), values.take(position[:, varied], axis=1)
        mean[:, varied], variance[:, varied] = by_imputation.mean(axis=1), by_imputation.var(axis=1)
        return mean.T.reshape(*self.imputed.shape, -1), variance.T.reshape(*self.imputed.shape, -1)


class YearDesign:
    """
    One feature set on a year's cells. A learner that cannot take columns of the pair in a grid gets
    them at their usual values, as contiguity mostly has; cells that have others are scored as rows.
    `of_states` has the columns of each state against itself, by imputation and state.
    """

    def __init__(self, terms: Sequence[Term], cells: YearCells, of_states: Floats) -> None:
        self.terms, self.cells = terms, cells
        sides = np.array([term.side for term in terms] or [""])
        self.of_pair = np.flatnonzero(sides == "pair").tolist()
        self.pair_columns = design_matrix([terms[j] for j in self.of_pair], cells.pairs)
        from_a, from_b = (sides != "b") & (sides != "pair"), sides == "b"
        self.grids = [
            StateGrid(
                of_states[a.draws, a.states] * from_a, of_states[b.draws, b.states] * from_b, from_b
            )
            for a, b in cells.blocks
        ]

    def _as_rows(self, cells: Ints) -> tuple[Ints, Floats]:
        return cells, design_matrix(self.terms, self.cells.pairs[cells])

    @cached_property
    def _with_pair_columns(self) -> tuple[list[StateGrid], Ints, Floats]:
        grids, start = [], 0
        for grid in self.grids:
            block = self.pair_columns[start : (start := start + len(grid.a) * len(grid.b))]
            values = {j: block[:, k].reshape(grid.shape) for k, j in enumerate(self.of_pair)}
            grids.append(replace(grid, of_pair=values))
        return grids, *self._as_rows(np.arange(start, len(self.cells.pairs)))

    @cached_property
    def _at_usual_values(self) -> tuple[list[StateGrid], Ints, Floats]:
        usual = np.median(self.pair_columns, axis=0)
        unusual = (self.pair_columns != usual).any(axis=1)
        unusual[self.cells.n_in_blocks :] = True
        if unusual.mean() > 0.5:
            return [], *self._as_rows(np.arange(len(unusual)))
        added = np.zeros(len(self.grids[0].from_b))
        added[self.of_pair] = usual[: len(self.of_pair)]
        grids = [replace(grid, a=grid.a + added) for grid in self.grids]
        return grids, *self._as_rows(np.flatnonzero(unusual))

    def predict(self, batch: Batch) -> Iterator[Floats]:
        """The cells in pieces, each of shape (the batch's fits, cells, their classes)."""
        whole = batch.first.takes_pair_columns or not len(self.of_pair)
        grids, as_rows, matrix = self._with_pair_columns if whole else self._at_usual_values
        of_rows, start, first = batch.predict_rows(matrix) if len(as_rows) else np.empty(0), 0, 0
        for grid in grids:
            piece = batch.predict_grid(grid)
            piece = piece.reshape(len(piece), -1, piece.shape[-1])
            if (last := int(np.searchsorted(as_rows, start + piece.shape[1]))) > first:
                piece = piece.copy()
                piece[:, as_rows[first:last] - start] = of_rows[:, first:last]
            start, first = start + piece.shape[1], last
            yield piece
        if first < len(as_rows):
            yield of_rows[:, first:]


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


def year_answers(
    model: Model, load: LoadLearner, world: World, years: Sequence[int]
) -> Iterator[tuple[YearCells, list[Floats], Ints, list[Floats]]]:
    """
    Each year's cells and the full fits' answers; then the cells that are held out, and the fold
    fits' answers for those. These come for all the years together, since each fold has too few
    cells in one to repay a call.
    """
    ensembles = Ensembles(model, load)
    every = [YearCells(world, year) for year in years]
    held = [cells.holding(model.dyads) for cells in every]
    parts = [cells.pairs[at] for cells, at in zip(every, held, strict=True)]
    fields = ((part.a, part.b, part.draw, part.dyads) for part in parts)
    pairs = Pairs(world, *map(np.concatenate, zip(*fields, strict=True)))
    answers = [by_class(model.n_ensembles, len(pairs), q.n_answers) for q in model.questions]
    ensembles.hold_out(pairs, dyad_ids(world.ccode[pairs.a], world.ccode[pairs.b]), answers)

    rows, n_draws = np.concatenate([cells.rows for cells in every]), len(world.draws)
    each = np.tile(rows, n_draws)
    states = world.pairs(each, each, np.arange(n_draws).repeat(len(rows)))
    ends = np.cumsum([len(cells.rows) for cells in every])

    @cache
    def of_states(terms: tuple[Term, ...]) -> list[Floats]:
        return np.split(design_matrix(terms, states).reshape(n_draws, len(rows), -1), ends, axis=1)

    def predictor(k: int, terms: tuple[Term, ...]) -> Callable[[Batch], Iterator[Floats]]:
        return YearDesign(terms, every[k], of_states(terms)[k]).predict

    for k, end in enumerate(np.cumsum([len(at) for at in held])):
        full = ensembles.answers(len(every[k].pairs), partial(predictor, k))
        yield every[k], full, held[k], [answer[:, end - len(held[k]) : end] for answer in answers]


def _variances(scores: Floats, cells: YearCells, mirror: list[int]) -> Iterator[Floats]:
    """
    Over ensembles and scoring imputations, directed and then undirected, from shape (classes,
    ensembles, cells) to a grid.
    """
    mean, reverse = scores.mean(axis=1), cells.reverse()
    strays = scores - mean[:, None]
    for directed in True, False:
        if not directed:
            mean, strays = (v + v[mirror].take(reverse, axis=-1) for v in (mean, strays))
        within = np.einsum("kec,kec->kc", strays, strays) / strays.shape[1]
        total = cells.over_imputations(within)[0] + cells.over_imputations(mean)[1]
        yield total if directed else total / 4


def score_years(
    model: Model, load: LoadLearner, world: World, years: Sequence[int]
) -> list[tuple[YearScores, YearScores]]:
    """Directed and undirected scores, with their spread over ensembles and imputations."""
    return [_score_year(model, *year) for year in year_answers(model, load, world, years)]


def _score_year(
    model: Model, cells: YearCells, answers: list[Floats], held: Ints, of_folds: list[Floats]
) -> tuple[YearScores, YearScores]:
    world, mirror = cells.world, list(model.outcomes.mirror)
    # The spread is the full fits'. That of the fold fits would mark out the pairs with disputes.
    as_stored = [answer.astype(np.float32) for answer in answers]
    scores = as_scores(model.questions, as_stored).transpose(2, 0, 1)
    # Each question is averaged before they are multiplied, or the first would tilt the second.
    means = [answer.mean(axis=0) for answer in answers]
    for mean, answer in zip(means, of_folds, strict=True):
        mean[held] = answer.mean(axis=0)
    mean = as_scores(model.questions, [cells.over_imputations(m.T)[0] for m in means])
    one_order, both_orders = _variances(scores, cells, mirror)

    # A complete dyad has one score an ensemble, however many scoring imputations repeat it.
    distinct = model.n_ensembles * np.where(cells.imputed, len(cells.position), 1)[..., None]
    correction = np.where(distinct > 1, distinct / np.maximum(distinct - 1, 1), np.nan)
    either_order = np.fmin(correction, correction.transpose(1, 0, 2))

    ccode = cells.ccode
    assert model.support
    distance = model.support.distances(world, cells.rows, dyad_ids(ccode[:, None], ccode))
    imputed = cells.imputed & (not world.projected)
    spread = np.sqrt(one_order * correction)
    directed = YearScores(ccode, mean, spread, distance, imputed, world.projected)
    undirected = YearScores(
        ccode,
        (mean + mean.transpose(1, 0, 2)[..., mirror]) / 2,
        np.sqrt(both_orders * either_order),
        np.maximum(distance, distance.T),
        imputed | imputed.T,
        world.projected,
    )
    return directed, undirected
