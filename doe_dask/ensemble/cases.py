"""The user's own rows: dyad-years whose inputs are given, or else looked up in the run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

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

    def _stored_dyads(self, world: World) -> Floats:
        a, b = world.ccode[self.rows].T
        values = [column.lookup(a, b, self.year) for column in world.dyad_columns]
        known = (self.rows >= 0).all(axis=1)
        return np.where(known, np.reshape(values, (len(values), len(a))), np.nan).T

    def altered(self, world: World) -> dict[str, int]:
        """By the user's name for a column: how many given values are not the run's observed."""
        unobserved = world.gaps[self.rows] | (self.rows < 0)[..., None]
        own = np.where(unobserved, np.nan, world.scales.invert(world.draws[0, self.rows]))
        given = np.c_[self.states.reshape(len(own), -1), self.dyads]
        stored = np.c_[own.reshape(len(own), -1), self._stored_dyads(world)]
        counts = (~np.isnan(given) & ~np.isclose(given, stored, rtol=1e-6)).sum(axis=0)
        names = [f"{name}_{side}" for side in "ab" for name in world.scales.names]
        names += [scale.variable.name for scale in world.scales.dyads]
        return dict(zip(names, counts.tolist(), strict=True))

    def imputed(self, world: World) -> Bools:
        states = np.isnan(self.states) & world.gaps[self.rows] & (self.rows >= 0)[..., None]
        dyads = np.isnan(self.dyads) & np.isnan(self._stored_dyads(world))
        return np.asarray(states.any(axis=(1, 2)) | dyads.any(axis=1))

    def pairs(self, world: World, cases: Ints, draw: int) -> Pairs:
        rows, year = self.rows[cases], self.year[cases]
        given = world.scales.apply(self.states[cases])
        values = np.where(np.isnan(given), world.draws[draw, rows], given)

        # CINC is the mean share of the components, so it moves with any that the user has changed.
        totals = world.totals[draw, year - world.first_year, None, :_CINC]
        own = world.draws[draw, rows]
        new, old = (_log_mean_share(world.scales.invert(v), totals) for v in (values, own))
        cinc = np.minimum(np.where(rows >= 0, own[..., _CINC] + (new - old), new), 0)
        values[..., _CINC] = np.where(np.isnan(given[..., _CINC]), cinc, values[..., _CINC])

        dyads = self.dyads[cases]
        wanted = np.flatnonzero(np.isnan(dyads).any(axis=1))
        stored = world.pairs(rows[wanted, 0], rows[wanted, 1], np.full(len(wanted), draw)).dyads
        dyads[wanted] = np.where(np.isnan(dyads[wanted]), stored, dyads[wanted])

        states = values.reshape(1, 2 * len(cases), -1)
        theirs = replace(world, year=year.repeat(2), draws=states, totals=world.totals[[draw]])
        a = 2 * np.arange(len(cases))
        return Pairs(theirs, a, a + 1, np.zeros_like(a), dyads)


def _log_mean_share(raw: Floats, totals: Floats) -> Floats:
    shares = raw[..., :_CINC] / np.where(totals > 0, totals, np.inf)
    return np.log(np.maximum(shares.mean(axis=-1), 1e-12))


class CaseScorer(BaseEstimator):
    """A stored model as a fitted transformer, from `Cases.matrix()` to the `columns`."""

    def __init__(self, model: Model, world: World, load: LoadLearner) -> None:
        self.model = model
        self.world = world
        self.load = load

    def __sklearn_is_fitted__(self) -> bool:
        return True

    @property
    def columns(self) -> list[str]:
        classes = self.model.outcomes.classes
        return [*(f"{kind}_{name}" for kind in ("pr", "sd") for name in classes), "distance"]

    def _summarise(self, cases: Cases, rows: Ints, n_draws: int) -> Floats:
        drawn = [cases.pairs(self.world, rows, draw) for draw in range(n_draws)]
        scores = np.concatenate([score_pairs(self.model, self.load, pairs) for pairs in drawn])
        spread = scores.std(axis=0, ddof=1) if len(scores) > 1 else np.nan * scores[0]
        first = drawn[0]
        world = replace(first.world, draws=np.concatenate([pairs.world.draws for pairs in drawn]))
        distance = self.model.support.distance(world, first.a, first.b)
        return np.c_[scores.mean(axis=0), spread, distance]

    def transform(self, X: Floats) -> Floats:
        cases, table = Cases.from_matrix(X, self.world), np.empty((len(X), len(self.columns)))
        incomplete = cases.imputed(self.world)
        for rows, n_draws in ((~incomplete, 1), (incomplete, len(self.world.draws))):
            if rows.any():
                table[rows] = self._summarise(cases, np.flatnonzero(rows), n_draws)
        return table
