"""The distinct cases among one year's dyads and imputations, laid out as a few grids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.features.terms import Term, design_matrix
from doe_dask.features.world import Pairs, World
from doe_dask.learners.base import Learner
from doe_dask.learners.grid import StateGrid


@dataclass(frozen=True)
class _Side:
    states: Ints
    draws: Ints


def _blocks(complete: Ints, incomplete: Ints, n_draws: int) -> list[tuple[_Side, _Side]]:
    """A complete state appears once, an incomplete one once an imputation."""
    once = _Side(complete, np.zeros_like(complete))
    stacked = _Side(np.tile(incomplete, n_draws), np.arange(n_draws).repeat(len(incomplete)))
    both = _Side(np.r_[once.states, stacked.states], np.r_[once.draws, stacked.draws])
    each = [_Side(incomplete, np.full_like(incomplete, draw)) for draw in range(n_draws)]
    blocks = [(both, once), (once, stacked), *zip(each, each, strict=True)]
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
        state_gap = incomplete[:, None] | incomplete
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
        i, j = np.nonzero(dyad_gap & ~state_gap)
        cells += [(i, j, np.full_like(i, draw)) for draw in range(1, n_draws)]
        i, j, draws = (np.concatenate(part) for part in zip(*cells, strict=True))
        self.pairs = world.pairs(self.rows[i], self.rows[j], draws)

        position = np.full((n_draws, n, n), -1)
        position[draws, i, j] = np.arange(len(draws))
        self.position = np.where(position < 0, position[0], position)

    def side_pairs(self, side: _Side) -> Pairs:
        """Each state against itself, which is enough for the columns of one side."""
        rows = self.rows[side.states]
        return self.world.pairs(rows, rows, side.draws)


class YearDesign:
    """
    One feature set on a year's cells. The grids hold the columns of the pair, such as contiguity,
    at their usual values; cells that have others are scored as rows.
    """

    def __init__(self, terms: Sequence[Term], cells: YearCells) -> None:
        self.n_cells = len(cells.pairs)
        sides = np.array([term.side for term in terms] or [""])
        of_pair = [term for term in terms if term.side == "pair"]
        pair_columns = design_matrix(of_pair, cells.pairs)
        usual = np.median(pair_columns, axis=0)
        unusual = (pair_columns != usual).any(axis=1)
        unusual[cells.n_in_blocks :] = True

        self.grids = []
        if unusual.mean() > 0.5:
            unusual[:] = True
        else:
            from_b = sides == "b"
            for block in cells.blocks:
                a, b = (design_matrix(terms, cells.side_pairs(side)) for side in block)
                a[:, sides == "pair"] = usual[: len(of_pair)]
                self.grids.append(StateGrid(a * ~from_b, b * from_b, from_b))
        self.as_rows = np.flatnonzero(unusual)
        self.matrix = design_matrix(terms, cells.pairs[self.as_rows])

    def predict(self, learner: Learner) -> Floats:
        """Shape (cells, the learner's classes)."""
        probabilities = np.empty((self.n_cells, len(learner.classes_)))
        start = 0
        for grid in self.grids:
            block = learner.predict_grid(grid).reshape(-1, len(learner.classes_))
            probabilities[start : start + len(block)] = block
            start += len(block)
        if len(self.as_rows):
            probabilities[self.as_rows] = learner.predict_proba(self.matrix)
        return probabilities
