"""The user's own rows: dyad-years whose inputs are given, or else looked up in the run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from doe_dask.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.model import LoadLearner, Model, score_pairs
from doe_dask.features.world import Pairs, World

_CINC = len(COMPONENTS)


@dataclass(frozen=True)
class Cases:
    """Values are raw, and NaN where the run's own are to be used."""

    year: Ints
    rows: Ints  # (cases, sides): rows of the run's world, or -1 for a state that it lacks
    states: Floats  # (cases, sides, state variables)
    dyads: Floats  # (cases, dyadic covariates)

    def matrix(self) -> Floats:
        return np.c_[self.year, self.rows, self.states.reshape(len(self.year), -1), self.dyads]

    @classmethod
    def from_matrix(cls, X: Floats, world: World) -> Self:
        end = 3 + 2 * len(world.scales.states)
        states = X[:, 3:end].reshape(len(X), 2, -1)
        return cls(X[:, 0].astype(np.int64), X[:, 1:3].astype(np.int64), states, X[:, end:])

    def altered(self, world: World) -> Bools:
        """Which given values are not the run's observed ones; shaped like `states`."""
        own = np.where(world.gaps[self.rows], np.nan, world.draws[0, self.rows])
        same = np.isclose(world.scales.apply(self.states), own, rtol=1e-6, atol=1e-9)
        return ~np.isnan(self.states) & ~(same & (self.rows >= 0)[..., None])

    def imputed(self, world: World) -> Bools:
        known = self.rows >= 0
        gaps = (np.isnan(self.states) & world.gaps[self.rows] & known[..., None]).any(axis=(1, 2))
        a, b = world.ccode[self.rows].T
        for given, column in zip(self.dyads.T, world.dyad_columns, strict=True):
            gaps |= np.isnan(given) & np.isnan(column.lookup(a, b, self.year))
        return np.asarray(gaps)

    def pairs(self, world: World, cases: Ints, draw: int) -> Pairs:
        rows, year = self.rows[cases], self.year[cases]
        given = world.scales.apply(self.states[cases])
        values = np.where(np.isnan(given), world.draws[draw, rows], given)

        # CINC is the mean share of the components, so it follows any that the user has changed.
        totals = world.totals[draw, year - world.first_year, None, :_CINC]
        shares = world.scales.invert(values)[..., :_CINC] / np.where(totals > 0, totals, np.inf)
        cinc = np.log(np.maximum(shares.mean(axis=2), 1e-12))
        follows = self.altered(world)[cases, :, :_CINC].any(axis=2) & np.isnan(given[..., _CINC])
        values[..., _CINC] = np.where(follows, cinc, values[..., _CINC])

        dyads = self.dyads[cases]
        wanted = np.flatnonzero(np.isnan(dyads).any(axis=1))
        own = world.pairs(rows[wanted, 0], rows[wanted, 1], np.full(len(wanted), draw)).dyads
        dyads[wanted] = np.where(np.isnan(dyads[wanted]), own, dyads[wanted])

        states = values.reshape(1, 2 * len(cases), -1)
        theirs = replace(world, year=year.repeat(2), draws=states, totals=world.totals[[draw]])
        a = 2 * np.arange(len(cases))
        return Pairs(theirs, a, a + 1, np.zeros_like(a), dyads)


class CaseScorer(ClassifierMixin, BaseEstimator):
    """A stored model as a fitted classifier of `Cases.matrix()`."""

    def __init__(self, model: Model, world: World, load: LoadLearner) -> None:
        self.model = model
        self.world = world
        self.load = load

    @property
    def classes_(self) -> tuple[str, ...]:
        return self.model.outcomes.classes

    def predict_proba(self, X: Floats) -> Floats:
        world, cases = self.world, Cases.from_matrix(X, self.world)
        scores = score_pairs(self.model, self.load, cases.pairs(world, np.arange(len(X)), 0))
        incomplete = np.flatnonzero(cases.imputed(world) | world.projected)
        if len(incomplete):
            for draw in range(1, len(world.draws)):
                pairs = cases.pairs(world, incomplete, draw)
                scores[incomplete] += score_pairs(self.model, self.load, pairs)
            scores[incomplete] /= len(world.draws)
        return scores
