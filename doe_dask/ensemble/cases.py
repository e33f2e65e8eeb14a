"""The user's own rows: dyad-years whose inputs are given, or else looked up in the run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.model import LoadLearner, Model, full_answers, hold_out
from doe_dask.ensemble.questions import as_scores
from doe_dask.features.world import Pairs, World

_CINC = len(COMPONENTS)
_SUMMED = slice(_CINC + 1)


@dataclass(frozen=True)
class Cases:
    """
    Values are raw, and NaN where the run's own are to be used.

    A coalition is its strongest member, with the capabilities of its `partners` added.
    """

    year: Ints
    ccodes: Ints  # (cases, sides); 0 for a state that is not named
    rows: Ints  # (cases, sides): rows of the run's world, or -1 for a state that it lacks
    states: Floats  # (cases, sides, state variables)
    dyads: Floats  # (cases, dyadic covariates)
    partners: Ints  # (cases, sides, the most of any case): rows of the world, and then -1

    @classmethod
    def of_states(cls, world: World, year: Ints, members: Ints) -> Self:
        """As the run has them. `members` is codes by (case, side), or (case, side, member)."""
        members = members.reshape(len(year), 2, members.shape[2] if members.ndim > 2 else 1)
        rows = world.find(members, year[:, None, None])
        strength = np.where(rows >= 0, world.draws[:, rows, _CINC].mean(axis=0), -np.inf)
        order = np.lexsort((-members, -strength), axis=2)
        members, rows = (np.take_along_axis(values, order, axis=2) for values in (members, rows))
        states = np.full((len(year), 2, len(world.scales.states)), np.nan)
        dyads = np.full((len(year), len(world.scales.dyads)), np.nan)
        return cls(year, members[..., 0], rows[..., 0], states, dyads, rows[..., 1:])

    def turned_round(self) -> Self:
        """With B as the initiator. Values given for the pair hold in both orders."""
        by_side = ("ccodes", "rows", "states", "partners")
        return replace(self, **{name: getattr(self, name)[:, ::-1] for name in by_side})

    def _stored_dyads(self, world: World) -> Floats:
        a, b = world.ccode[self.rows].T
        values = [column.lookup(a, b, self.year) for column in world.dyad_columns]
        known = (self.rows >= 0).all(axis=1)
        return np.where(known, np.reshape(values, (len(values), len(a))), np.nan).T

    def _stored_states(self, world: World, cases: Ints | slice, draw: int) -> Floats:
        """On the transformed scale, with each coalition's capabilities summed."""
        values, partners = world.draws[draw, self.rows[cases]], self.partners[cases]
        if (joined := (partners >= 0).any(axis=2)).any():
            raw, others = world.scales.invert(values[joined]), partners[joined]
            added = world.scales.invert(world.draws[draw, others]) * (others >= 0)[..., None]
            raw[:, _SUMMED] += added.sum(axis=1)[:, _SUMMED]
            values[joined, _SUMMED] = world.scales.apply(raw)[:, _SUMMED]
        return values

    def _gaps(self, world: World) -> Bools:
        gaps = world.gaps[self.rows] & (self.rows >= 0)[..., None]
        of_partners = world.gaps[self.partners] & (self.partners >= 0)[..., None]
        gaps[..., _SUMMED] |= of_partners[..., _SUMMED].any(axis=2)
        return gaps

    def altered(self, world: World) -> dict[str, int]:
        """By the user's name for a column: how many given values are not the run's observed."""
        unobserved = self._gaps(world) | (self.rows < 0)[..., None]
        raw = world.scales.invert(self._stored_states(world, slice(None), 0))
        observed = np.where(unobserved, np.nan, raw)
        given = np.c_[self.states.reshape(len(raw), -1), self.dyads]
        stored = np.c_[observed.reshape(len(raw), -1), self._stored_dyads(world)]
        counts = (~np.isnan(given) & ~np.isclose(given, stored, rtol=1e-6)).sum(axis=0)
        names = [f"{name}_{side}" for side in "ab" for name in world.scales.names]
        names += [scale.variable.name for scale in world.scales.dyads]
        return dict(zip(names, counts.tolist(), strict=True))

    def imputed(self, world: World) -> Bools:
        states = np.isnan(self.states) & self._gaps(world)
        dyads = np.isnan(self.dyads) & np.isnan(self._stored_dyads(world))
        return np.asarray(states.any(axis=(1, 2)) | dyads.any(axis=1))

    def pairs(self, world: World, cases: Ints, draw: int) -> Pairs:
        rows, year = self.rows[cases], self.year[cases]
        given, stored = (
            world.scales.apply(self.states[cases]),
            self._stored_states(world, cases, draw),
        )
        values = np.where(np.isnan(given), stored, given)

        # CINC is the mean share of the components, so it moves with any that the user has changed.
        totals = world.totals[draw, year - world.first_year, None, :_CINC]
        new, old = (_log_mean_share(world.scales.invert(v), totals) for v in (values, stored))
        cinc = np.minimum(np.where(rows >= 0, stored[..., _CINC] + (new - old), new), 0)
        values[..., _CINC] = np.where(np.isnan(given[..., _CINC]), cinc, values[..., _CINC])

        dyads = self.dyads[cases]
        wanted = np.flatnonzero(np.isnan(dyads).any(axis=1))
        filled = world.pairs(rows[wanted, 0], rows[wanted, 1], np.full(len(wanted), draw)).dyads
        dyads[wanted] = np.where(np.isnan(dyads[wanted]), filled, dyads[wanted])

        states = values.reshape(1, 2 * len(cases), -1)
        theirs = replace(world, year=year.repeat(2), draws=states, totals=world.totals[[draw]])
        a = 2 * np.arange(len(cases))
        return Pairs(theirs, a, a + 1, np.zeros_like(a), dyads)


def _log_mean_share(raw: Floats, totals: Floats) -> Floats:
    shares = raw[..., :_CINC] / np.where(totals > 0, totals, np.inf)
    return np.log(np.maximum(shares.mean(axis=-1), 1e-12))


@dataclass(frozen=True)
class CaseScorer:
    """A stored model, applied to cases."""

    model: Model
    world: World
    load: LoadLearner

    @property
    def columns(self) -> list[str]:
        classes = self.model.outcomes.classes
        return [*(f"{kind}_{name}" for kind in ("pr", "sd") for name in classes), "distance"]

    def ensemble_scores(self, cases: Cases, rows: Ints, n_draws: int) -> tuple[Floats, Floats]:
        """These cases' scores, and those of each full fit under each of the first imputations."""
        dyads, questions = dyad_ids(*cases.ccodes[rows].T), self.model.questions
        of_full_fits, by_draw = [], []
        for draw in range(n_draws):
            pairs = cases.pairs(self.world, rows, draw)
            answers = full_answers(self.model, self.load, pairs)
            of_full_fits.append(as_scores(questions, answers))
            by_draw.append(hold_out(self.model, self.load, pairs, dyads, answers))
        means = [np.concatenate(answer).mean(axis=0) for answer in zip(*by_draw, strict=True)]
        return as_scores(questions, means), np.concatenate(of_full_fits)

    def _by_need_of_imputations(self, cases: Cases) -> list[tuple[Ints, int]]:
        incomplete = cases.imputed(self.world)
        groups = (~incomplete, 1), (incomplete, len(self.world.draws))
        return [(np.flatnonzero(rows), n_draws) for rows, n_draws in groups if rows.any()]

    def probabilities(self, cases: Cases) -> Floats:
        table = np.empty((len(cases.year), len(self.model.outcomes.classes)))
        for rows, n_draws in self._by_need_of_imputations(cases):
            table[rows], _ = self.ensemble_scores(cases, rows, n_draws)
        return table

    def _distance(self, cases: Cases, rows: Ints, n_draws: int) -> Floats:
        drawn = [cases.pairs(self.world, rows, draw) for draw in range(n_draws)]
        world = replace(
            drawn[0].world, draws=np.concatenate([pairs.world.draws for pairs in drawn])
        )
        assert self.model.support
        dyads = dyad_ids(*cases.ccodes[rows].T)
        return self.model.support.distance(world, drawn[0].a, drawn[0].b, dyads)

    def table(self, cases: Cases) -> Floats:
        """Shape (cases, `columns`)."""
        table = np.empty((len(cases.year), len(self.columns)))
        for rows, n_draws in self._by_need_of_imputations(cases):
            mean, scores = self.ensemble_scores(cases, rows, n_draws)
            spread = scores.std(axis=0, ddof=1) if len(scores) > 1 else np.nan * mean
            table[rows] = np.c_[mean, spread, self._distance(cases, rows, n_draws)]
        return table
