"""The user's own rows: dyad-years whose inputs are given, or else looked up in the run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from threading import Lock
from typing import Self, TypeAlias

import numpy as np
from scipy.special import expit

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.losses import off_the_bounds
from doe_dask.ensemble.model import ALL_EVENTS, LoadLearner, Model, by_row, full_answers, hold_out
from doe_dask.ensemble.questions import DECIDED, WINNER, as_scores, chances
from doe_dask.features.world import Pairs, World
from doe_dask.learners.base import Learner

_CINC = len(COMPONENTS)
_SUMMED = slice(_CINC + 1)
_PAIRS_AT_ONCE = 50_000  # fewer would call each fold's fits too often, and more take memory
_SAMPLE = 400  # pairs a year, to find its stretch
_FINDING = Lock()  # or each thread would find the same stretches
FLAT = 0.01  # log odds that vary less than this have no slope to mend

DrawModel: TypeAlias = tuple[Model, dict[str, Learner]]  # with its learners, by name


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
    first_named: Ints  # (cases, sides): the codes of the real pair, which changes are measured from

    @classmethod
    def of_states(cls, world: World, year: Ints, members: Ints) -> Self:
        """As the run has them. `members` is codes by (case, side), or (case, side, member)."""
        members = members.reshape(len(year), 2, members.shape[2] if members.ndim > 2 else 1)
        rows, named = world.find(members, year[:, None, None]), members[..., 0]
        strength = np.where(rows >= 0, world.draws[..., _CINC].mean(axis=0)[rows], -np.inf)
        order = np.lexsort((-members, -strength), axis=2)
        members, rows = (np.take_along_axis(values, order, axis=2) for values in (members, rows))
        states = np.full((len(year), 2, len(world.scales.states)), np.nan)
        dyads = np.full((len(year), len(world.scales.dyads)), np.nan)
        return cls(year, members[..., 0], rows[..., 0], states, dyads, rows[..., 1:], named)

    @classmethod
    def of_sides(cls, world: World, year: Ints, a: Sequence[int], b: Sequence[int]) -> Self:
        """The same two sides, as lists of codes, in each of these years."""
        members = np.zeros((len(year), 2, max(len(a), len(b))), np.int64)
        members[:, 0, : len(a)], members[:, 1, : len(b)] = a, b
        return cls.of_states(world, year, members)

    @classmethod
    def at_random(
        cls, world: World, years: tuple[int, int], count: int, rng: np.random.Generator
    ) -> Self:
        """Nearly `count` real pairs, of these years or the nearest to them."""
        first, last = np.clip(years, world.year[0], world.year[-1])
        a = rng.choice(np.flatnonzero((world.year >= first) & (world.year <= last)), count)
        b = rng.integers(
            *(np.searchsorted(world.year, world.year[a], side) for side in ("left", "right"))
        )
        rows = np.c_[a, b][a != b]
        return cls.of_states(world, world.year[rows[:, 0]], world.ccode[rows])

    def __getitem__(self, at: Ints | Bools) -> Self:
        return type(self)(*(getattr(self, part.name)[at] for part in fields(self)))

    @property
    def hypothetical(self) -> Bools:
        given = ~np.isnan(self.states).all(axis=(1, 2)) | ~np.isnan(self.dyads).all(axis=1)
        return np.asarray(given | (self.partners >= 0).any(axis=(1, 2)))

    def alone(self) -> Self:
        """Each side's strongest member alone, with the run's own values."""
        states, dyads = (np.full_like(given, np.nan) for given in (self.states, self.dyads))
        return replace(self, states=states, dyads=dyads, partners=self.partners[..., :0])

    def orders(self, *, directed: bool) -> list[Self]:
        return [self] if directed else [self, self.turned_round()]

    def turned_round(self) -> Self:
        """With B as the initiator. Values given for the pair hold in both orders."""
        by_side = ("ccodes", "rows", "states", "partners", "first_named")
        return replace(self, **{name: getattr(self, name)[:, ::-1] for name in by_side})

    def stored_dyads(self, world: World) -> Floats:
        a, b = world.ccode[self.rows].T
        values = [column.lookup(a, b, self.year) for column in world.dyad_columns]
        known = (self.rows >= 0).all(axis=1)
        return np.where(known, np.reshape(values, (len(values), len(a))), np.nan).T

    def _stored_states(self, world: World, cases: Ints | slice, draw: int) -> Floats:
        """On the transformed scale, with each coalition's capabilities summed."""
        values, partners = world.draws[draw].take(self.rows[cases], axis=0), self.partners[cases]
        if (joined := (partners >= 0).any(axis=2)).any():
            raw, others = world.scales.invert(values[joined]), partners[joined]
            added = world.scales.invert(world.draws[draw, others]) * (others >= 0)[..., None]
            raw[:, _SUMMED] += added.sum(axis=1)[:, _SUMMED]
            values[joined, _SUMMED] = world.scales.apply(raw)[:, _SUMMED]
        return values

    def gaps(self, world: World) -> Bools:
        gaps = world.gaps[self.rows] & (self.rows >= 0)[..., None]
        of_partners = world.gaps[self.partners] & (self.partners >= 0)[..., None]
        gaps[..., _SUMMED] |= of_partners[..., _SUMMED].any(axis=2)
        return gaps

    def altered(self, world: World) -> dict[str, int]:
        """By the user's name for a column: how many given values are not the run's observed."""
        unobserved = self.gaps(world) | (self.rows < 0)[..., None]
        raw = world.scales.invert(self._stored_states(world, slice(None), 0))
        observed = np.where(unobserved, np.nan, raw)
        given = np.c_[self.states.reshape(len(raw), -1), self.dyads]
        stored = np.c_[observed.reshape(len(raw), -1), self.stored_dyads(world)]
        counts = (~np.isnan(given) & ~np.isclose(given, stored, rtol=1e-6)).sum(axis=0)
        names = [f"{name}_{side}" for side in "ab" for name in world.scales.names]
        names += [scale.variable.name for scale in world.scales.dyads]
        return dict(zip(names, counts.tolist(), strict=True))

    def imputed(self, world: World) -> Bools:
        states = np.isnan(self.states) & self.gaps(world)
        dyads = np.isnan(self.dyads) & np.isnan(self.stored_dyads(world))
        return np.asarray(states.any(axis=(1, 2)) | dyads.any(axis=1))

    def pairs(self, world: World, cases: Ints, draw: int) -> Pairs:
        rows, year, given = self.rows[cases], self.year[cases], self.states[cases]
        given = given if np.isnan(given).all() else world.scales.apply(given)
        stored = self._stored_states(world, cases, draw)
        values = np.where(np.isnan(given), stored, given)

        # CINC is the mean share of the components, so it moves with any that the user has changed.
        if (moved := ~np.isnan(given[..., :_CINC]).all(axis=2) & np.isnan(given[..., _CINC])).any():
            totals = world.totals[draw, year[moved.nonzero()[0]] - world.first_year, :_CINC]
            new, old = (
                log_mean_share(world.scales.invert(v[moved]), totals) for v in (values, stored)
            )
            cinc = np.where(rows[moved] >= 0, stored[moved, _CINC] + (new - old), new)
            values[moved, _CINC] = cinc
        values[..., _CINC] = np.minimum(values[..., _CINC], 0)

        dyads = self.dyads[cases]
        wanted = np.flatnonzero(np.isnan(dyads).any(axis=1))
        filled = world.pairs(rows[wanted, 0], rows[wanted, 1], np.full(len(wanted), draw)).dyads
        dyads[wanted] = np.where(np.isnan(dyads[wanted]), filled, dyads[wanted])

        states = values.reshape(1, 2 * len(cases), -1)
        theirs = replace(world, year=year.repeat(2), draws=states, totals=world.totals[[draw]])
        a = 2 * np.arange(len(cases))
        return Pairs(theirs, a, a + 1, np.zeros_like(a), dyads)

    def copies(self, world: World, cases: Ints, count: int) -> Pairs:
        """The `pairs` under each of the first imputations, one after another."""
        each = [self.pairs(world, cases, draw) for draw in range(count)]
        states = np.concatenate([pairs.world.draws for pairs in each])
        theirs = replace(each[0].world, draws=states, totals=world.totals[:count])
        a, draw = np.tile(each[0].a, count), np.arange(count).repeat(len(cases))
        return Pairs(theirs, a, a + 1, draw, np.concatenate([pairs.dyads for pairs in each]))


def log_mean_share(raw: Floats, totals: Floats) -> Floats:
    """The logarithm of CINC, as its components give it."""
    shares = raw[..., :_CINC] / np.where(totals > 0, totals, np.inf)
    return np.log(np.maximum(shares.mean(axis=-1), 1e-12))


def _of_mean_chance(log_odds: Floats) -> Floats:
    return np.log(expit(log_odds).sum(axis=0) / expit(-log_odds).sum(axis=0))


def who_wins(model: Model, learners: dict[str, Learner], world: str) -> DrawModel:
    """As much of a draw's model as the errors of what-ifs need: the full fits on who wins."""
    members = tuple(m for m in model.members if m.fold == ALL_EVENTS and m.stage != DECIDED)
    terms = {member.features: model.terms[member.features] for member in members}
    kept = {member.learner: learners[member.learner] for member in members}
    return Model(model.outcomes, terms, members, None, world), kept


@dataclass(frozen=True)
class CaseScorer:
    """A stored model, applied to cases. `draws` gives the models of its draws, if it has any."""

    model: Model
    world: World
    load: LoadLearner
    draws: Callable[[], Sequence[DrawModel]] = tuple
    _stretches: dict[int, float] = field(default_factory=dict, init=False)  # found so far

    @property
    def columns(self) -> list[str]:
        classes = self.model.outcomes.classes
        return [*(f"{kind}_{name}" for kind in ("pr", "sd") for name in classes), "distance"]

    def _imputed(self, cases: Cases) -> Iterator[tuple[Ints, Pairs]]:
        """Some cases, and their inputs: once if complete, and otherwise once an imputation."""
        incomplete = cases.imputed(self.world)
        for group, count in (~incomplete, 1), (incomplete, len(self.world.draws)):
            every, step = np.flatnonzero(group), max(_PAIRS_AT_ONCE // count, 1)
            for rows in (every[start : start + step] for start in range(0, len(every), step)):
                yield rows, cases.copies(self.world, rows, count)

    def _answers(self, ccodes: Ints, pairs: Pairs) -> tuple[list[Floats], Floats]:
        """The mean answers, and the scores of each full fit under each imputation."""
        answers = full_answers(self.model, self.load, pairs)
        of_full_fits = as_scores(self.model.questions, answers)
        dyads = np.resize(dyad_ids(*ccodes.T), len(pairs))
        means = [
            answer.reshape(-1, len(ccodes), answer.shape[-1]).mean(axis=0)
            for answer in hold_out(self.model, self.load, pairs, dyads, answers)
        ]
        return means, of_full_fits.reshape(-1, len(ccodes), of_full_fits.shape[-1])

    def probabilities(self, cases: Cases) -> Floats:
        table = np.empty((len(cases.year), len(self.model.outcomes.classes)))
        for rows, pairs in self._imputed(cases):
            means, _ = self._answers(cases.ccodes[rows], pairs)
            table[rows] = as_scores(self.model.questions, means)
        return table

    def table(self, cases: Cases) -> Floats:
        """Shape (cases, `columns`)."""
        assert self.model.support
        table = np.empty((len(cases.year), len(self.columns)))
        for rows, pairs in self._imputed(cases):
            means, scores = self._answers(cases.ccodes[rows], pairs)
            mean, once = as_scores(self.model.questions, means), pairs[: len(rows)]
            spread = scores.std(axis=0, ddof=1) if len(scores) > 1 else np.nan * mean
            dyads = dyad_ids(*cases.ccodes[rows].T)
            distance = self.model.support.distance(once.world, once.a, once.b, dyads)
            table[rows] = np.c_[mean, spread, distance]
        return table

    def drawn_log_odds(self, cases: Cases) -> Floats:
        """Shape (draws, cases). The draws take the imputations in turn."""
        draws = self.draws()
        log_odds = np.empty((len(draws), len(cases.year)))
        for rows, stacked in self._imputed(cases) if draws else ():
            copies = np.arange(len(stacked)).reshape(-1, len(rows))
            for first, pairs in enumerate(stacked[at] for at in copies):
                predictor = cache(partial(by_row, pairs))
                for k in range(first, len(draws), len(copies)):
                    model, learners = draws[k]
                    [[answers]] = full_answers(model, learners.__getitem__, pairs, predictor)
                    answers, staged = off_the_bounds(answers), model.questions[0].stage == WINNER
                    win_a, win_b = answers.T[::-1] if staged else chances(answers, model.outcomes)
                    log_odds[k, rows] = np.log(win_a / win_b)
        return log_odds

    def stretches(self, year: Ints) -> Floats:
        """
        The factor by which the stored draws of each of these years were stretched, so that their
        mean varies between pairs as much as the scores do. A sample of the year's pairs gives it.
        """
        if not self.draws() or self.model.questions[-1].stage != WINNER:
            return np.ones(len(year))
        years, at = np.unique(year, return_inverse=True)
        with _FINDING:
            if new := [y for y in years.tolist() if y not in self._stretches]:
                self._stretches.update(zip(new, self._find_stretches(new), strict=True))
        return np.array([self._stretches[y] for y in years])[at]

    def _find_stretches(self, years: list[int]) -> Floats:
        world = self.world.only(0)
        samples = [Cases.at_random(world, (y, y), _SAMPLE, np.random.default_rng(0)) for y in years]
        in_year = np.repeat(years, [len(sample.year) for sample in samples])
        cases = Cases.of_states(world, in_year, np.vstack([sample.ccodes for sample in samples]))
        scorer, cases = replace(self, world=world), replace(cases, ccodes=0 * cases.ccodes)
        wanted = np.log(np.divide(*chances(scorer.probabilities(cases), self.model.outcomes)))
        both = np.c_[wanted, _of_mean_chance(scorer.drawn_log_odds(cases))]
        wanted, drawn = np.transpose([both[in_year == y].std(axis=0) for y in years])
        return np.divide(wanted, drawn, out=np.ones_like(drawn), where=drawn > FLAT)

    def wins(
        self, orders: Sequence[Cases], scores: Sequence[Floats] = (), stretch: Floats | float = 1.0
    ) -> Floats:
        """
        A's chance if one side wins, of shape (1 + draws, cases): the score, and then each draw's.

        `orders` has the cases, and for undirected chances also the cases turned round. `scores`
        has their probabilities, if those are known. The draws' log odds are centred on the score,
        and their distances from it are multiplied by `stretch`.
        """
        sums = np.zeros((2, 1 + len(self.draws()), len(orders[0].year)))
        for side, cases in enumerate(orders):
            probabilities = scores[side] if scores else self.probabilities(cases)
            win_a, win_b = chances(probabilities, self.model.outcomes)
            strays = np.vstack([np.zeros_like(win_a), self.drawn_log_odds(cases)])
            strays[1:] -= _of_mean_chance(strays[1:]) if len(strays) > 1 else 0
            initiator = expit(np.log(win_a / win_b) + stretch * strays)
            sums[side] += (win_a + win_b) * initiator
            sums[1 - side] += (win_a + win_b) * (1 - initiator)
        return sums[0] / (sums[0] + sums[1])
