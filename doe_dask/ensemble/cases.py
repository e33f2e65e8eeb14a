"""The user's own rows: dyad-years whose inputs are given, or else looked up in the run."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from itertools import product
from threading import Lock
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from doe_dask.common.arrays import Bools, Floats, Ints, among, by_class
from doe_dask.data.study import CODE_LIMIT, COMPONENTS
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.losses import off_the_bounds
from doe_dask.ensemble.model import ALL_EVENTS, Ensembles, LoadLearner, Model, by_row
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


def _taken(values: np.ndarray, at: Ints) -> np.ndarray:
    """`values[at]`, with the first axes last in memory."""
    return values.T.take(at.T, axis=-1).T if values.flags.f_contiguous else values[at].copy("F")


@dataclass(frozen=True)
class Cases:
    """
    Values are raw, and NaN where the run's own are to be used.

    A coalition is its strongest member, with the capabilities of its `partners` added.
    The cases come last in memory, since NumPy is slow along the other axes, which are short.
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
        if members.shape[2] > 1:
            strength = np.where(rows >= 0, world.draws[..., _CINC].mean(axis=0)[rows], -np.inf)
            order = np.lexsort((-members, -strength), axis=2)
            members, rows = (np.take_along_axis(v, order, axis=2) for v in (members, rows))
        states = np.full((len(year), 2, len(world.scales.states)), np.nan, order="F")
        dyads = np.full((len(year), len(world.scales.dyads)), np.nan, order="F")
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
        rows = np.flatnonzero(at) if at.dtype == bool else np.asarray(at, np.int64)
        return type(self)(*(_taken(getattr(self, part.name), rows) for part in fields(self)))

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

    def _stored_states(self, world: World, count: int) -> Floats:
        """Shape (the first imputations, sides, cases, variables), with coalitions summed."""
        values = world.draws[:count].take(self.rows.T, axis=1)
        if (joined := (self.partners >= 0).any(axis=2).T).any():
            others = self.partners.swapaxes(0, 1)[joined]
            raw = world.scales.invert(values[:, joined])
            added = world.scales.invert(world.draws[:count, others]) * (others >= 0)[..., None]
            raw[..., _SUMMED] += added.sum(axis=2)[..., _SUMMED]
            values[:, joined, _SUMMED] = world.scales.apply(raw)[..., _SUMMED]
        return values

    def gaps(self, world: World) -> Bools:
        gaps = _taken(np.asfortranarray(world.gaps), self.rows)
        gaps &= (self.rows >= 0).copy("F")[..., None]
        if self.partners.size:
            of_partners = world.gaps[self.partners] & (self.partners >= 0)[..., None]
            gaps[..., _SUMMED] |= of_partners[..., _SUMMED].any(axis=2)
        return gaps

    def altered(self, world: World) -> dict[str, int]:
        """By the user's name for a column: how many given values are not the run's observed."""
        unobserved = self.gaps(world) | (self.rows < 0)[..., None]
        stored, columns = self._stored_states(world, 1)[0], {}
        for (s, side), (j, scale) in product(enumerate("ab"), enumerate(world.scales.states)):
            if not np.isnan(given := self.states[:, s, j]).all():
                observed = np.where(unobserved[:, s, j], np.nan, scale.invert(stored[s, :, j]))
                columns[f"{scale.variable.name}_{side}"] = given, observed
        of_pair = zip(self.dyads.T, self.stored_dyads(world).T, strict=True)
        columns |= zip((scale.variable.name for scale in world.scales.dyads), of_pair, strict=True)
        return {
            name: int((~np.isnan(given) & ~np.isclose(given, observed, rtol=1e-6)).sum())
            for name, (given, observed) in columns.items()
        }

    def imputed(self, world: World) -> Bools:
        states = np.isnan(self.states) & self.gaps(world)
        dyads = np.isnan(self.dyads) & np.isnan(self.stored_dyads(world))
        return np.asarray(states.any(axis=(1, 2)) | dyads.any(axis=1))

    def _states(self, world: World, count: int) -> Floats:
        """`_stored_states` with the given values in their place, and the variables first."""
        values = np.moveaxis(self._stored_states(world, count), -1, 0).copy()
        for side, given in enumerate(self.states.swapaxes(0, 1)):
            if (lacking := np.isnan(given)).all():
                continue
            given, own = world.scales.apply(given), values[:, :, side]
            lacking, stored = np.isnan(given), own.copy()
            for j in np.flatnonzero(~lacking.all(axis=0)):
                np.copyto(own[j], given[:, j], where=~lacking[:, j])
            # CINC is the mean share of the components, so it moves with any that was changed.
            if (moved := ~lacking[:, :_CINC].all(axis=1) & lacking[:, _CINC]).any():
                totals = np.moveaxis(world.totals[:count, :, :_CINC], -1, 0)
                totals = np.moveaxis(totals.take(self.year - world.first_year, axis=2), 0, -1)
                new, old = (
                    log_mean_share(world.scales.invert(np.moveaxis(v, 0, -1)), totals)
                    for v in (own, stored)
                )
                cinc = np.where(self.rows[:, side] >= 0, stored[_CINC] + (new - old), new)
                np.copyto(own[_CINC], cinc, where=moved)
        np.minimum(values[_CINC], 0, out=values[_CINC])
        return values

    def pairs(self, world: World, count: int = 1) -> Pairs:
        """The cases' inputs under each of the first imputations, one after another."""
        n, states = len(self.year), self._states(world, count)
        a, draw = np.tile(np.arange(n), count), np.arange(count).repeat(n)
        dyads = self.dyads[a]
        if len(wanted := np.flatnonzero(np.isnan(dyads).any(axis=1))):
            rows = self.rows[a[wanted]]
            filled = world.pairs(rows[:, 0], rows[:, 1], draw[wanted]).dyads
            dyads[wanted] = np.where(np.isnan(dyads[wanted]), filled, dyads[wanted])
        states = np.moveaxis(states.reshape(len(states), count, 2 * n), 0, -1)
        year, totals = np.tile(self.year, 2), world.totals[:count]
        theirs = replace(world, year=year, draws=states, totals=totals)
        return Pairs(theirs, a, a + n, draw, dyads)


def log_mean_share(raw: Floats, totals: Floats) -> Floats:
    """The logarithm of CINC, as its components give it."""
    shares = raw[..., :_CINC] / np.where(totals > 0, totals, np.inf)
    return np.log(np.maximum(shares.mean(axis=-1), 1e-12))


def _of_mean_chance(log_odds: Floats) -> Floats:
    odds = np.exp(log_odds)
    losing = 1 / (1 + odds)
    return np.log((odds * losing).sum(axis=0) / losing.sum(axis=0))


def who_wins(model: Model, learners: dict[str, Learner], world: str) -> DrawModel:
    """As much of a draw's model as the errors of what-ifs need: the full fits on who wins."""
    members = tuple(m for m in model.members if m.fold == ALL_EVENTS and m.stage != DECIDED)
    terms = {member.features: model.terms[member.features] for member in members}
    kept = {member.learner: learners[member.learner] for member in members}
    return Model(model.outcomes, terms, members, None, world), kept


def _side_by_side(draws: Sequence[DrawModel]) -> Ensembles:
    """As one model, of which each draw is an ensemble."""
    members, learners = [], dict[str, Learner]()
    terms = {name: terms for model, _ in draws for name, terms in model.terms.items()}
    for k, (model, fits) in enumerate(draws):
        members += [replace(m, imputation=k, learner=f"{k} {m.learner}") for m in model.members]
        learners |= {f"{k} {name}": fit for name, fit in fits.items()}
    return Ensembles(replace(model, terms=terms, members=tuple(members)), learners.__getitem__)


class Scored(NamedTuple):
    probabilities: Floats  # (cases, classes)
    drawn: Floats  # (draws, cases): the log odds that A wins, if one side does
    spread: Floats  # (cases, classes); this and the distance are zero unless asked for
    distance: Floats


@dataclass(frozen=True)
class CaseScorer:
    """A stored model, applied to cases. `draws` gives the models of its draws, if it has any."""

    model: Model
    world: World
    load: LoadLearner
    draws: Callable[[], Sequence[DrawModel]] = tuple
    _stretches: dict[int, float] = field(default_factory=dict, init=False)  # found so far
    _drawn: dict[int, list[Ensembles]] = field(default_factory=dict, init=False)  # by copies

    @cached_property
    def ensembles(self) -> Ensembles:
        return Ensembles(self.model, self.load)

    def order(self, cases: Cases) -> Ints:
        """The quickest in which to score them: the like together, and then by year and pair."""
        dyads = dyad_ids(*cases.ccodes.T)
        kind = 2 * among(dyads, self.model.dyads) + cases.gaps(self.world).any(axis=(1, 2))
        return np.argsort((kind * CODE_LIMIT + cases.year) * CODE_LIMIT**2 + dyads)

    def _blocks(self, cases: Cases) -> Iterator[tuple[Ints, Pairs]]:
        """Some cases, and their inputs: once if complete, and otherwise once an imputation."""
        incomplete, by_year = cases.imputed(self.world), np.argsort(cases.year, kind="stable")
        for group, count in (~incomplete, 1), (incomplete, len(self.world.draws)):
            every, step = by_year[group[by_year]], max(_PAIRS_AT_ONCE // count, 1)
            for rows in (every[start : start + step] for start in range(0, len(every), step)):
                yield rows, cases[rows].pairs(self.world, count)

    def _drawn_log_odds(self, copies: int, size: int, predictor: Callable[..., Any]) -> Floats:
        """The draws take the copies of the cases in turn, which are the imputations."""
        draws = self.draws()
        if copies not in self._drawn:
            turns = range(min(copies, len(draws)))
            self._drawn[copies] = [_side_by_side(draws[first::copies]) for first in turns]
        log_odds = np.empty((len(draws), size))
        for first, some in enumerate(self._drawn[copies]):
            at = slice(first * size, (first + 1) * size)
            [answers] = map(off_the_bounds, some.answers(size, partial(predictor, at=at)))
            if some.model.questions[0].stage == WINNER:
                win_a, win_b = answers[..., 1], answers[..., 0]
            else:
                win_a, win_b = chances(answers, self.model.outcomes)
            log_odds[first::copies] = np.log(win_a / win_b)
        return log_odds

    def score(self, cases: Cases, *, drawn: bool = True, details: bool = False) -> Scored:
        """With `details`, also the spread over the full fits and imputations, and the distance."""
        n, model = len(cases.year), self.model
        mean, spread = (by_class(n, len(model.outcomes.classes)) for _ in range(2))
        found = Scored(mean, np.empty((len(self.draws()) if drawn else 0, n)), spread, np.zeros(n))
        for rows, pairs in self._blocks(cases):
            size, predictor = len(rows), by_row(pairs)
            answers = self.ensembles.answers(len(pairs), predictor)
            dyads = dyad_ids(*cases.ccodes[rows].T)
            if details:
                assert model.support
                scores = as_scores(model.questions, answers).reshape(-1, size, mean.shape[1])
                spread[rows] = scores.std(axis=0, ddof=1) if len(scores) > 1 else np.nan
                once = pairs[:size]
                found.distance[rows] = model.support.distance(once.world, once.a, once.b, dyads)
            if among(dyads, model.dyads).any():
                self.ensembles.hold_out(pairs, np.resize(dyads, len(pairs)), answers)
            means = [a.reshape(-1, size, a.shape[-1]).mean(axis=0) for a in answers]
            mean[rows] = as_scores(model.questions, means)
            if len(found.drawn):
                found.drawn[:, rows] = self._drawn_log_odds(len(pairs) // size, size, predictor)
        return found

    def probabilities(self, cases: Cases) -> Floats:
        return self.score(cases, drawn=False).probabilities

    def drawn_log_odds(self, cases: Cases) -> Floats:
        """The `drawn` of `score` alone."""
        log_odds = np.empty((len(self.draws()), len(cases.year)))
        for rows, pairs in self._blocks(cases):
            size = len(rows)
            log_odds[:, rows] = self._drawn_log_odds(len(pairs) // size, size, by_row(pairs))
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
        found = scorer.score(cases)
        wanted = np.log(np.divide(*chances(found.probabilities, self.model.outcomes)))
        both = np.c_[wanted, _of_mean_chance(found.drawn)]
        wanted, drawn = np.transpose([both[in_year == y].std(axis=0) for y in years])
        return np.divide(wanted, drawn, out=np.ones_like(drawn), where=drawn > FLAT)

    def wins(self, orders: Sequence[Cases | Scored], stretch: Floats | float = 1.0) -> Floats:
        """
        A's chance if one side wins, of shape (1 + draws, cases): the score, and then each draw's.

        `orders` has the cases, and for undirected chances also the cases turned round, or else
        their scores. The draws' log odds are centred on the score, and their distances from it are
        multiplied by `stretch`.
        """
        initiators, decided = [], []
        for order in orders:
            found = self.score(order) if isinstance(order, Cases) else order
            win_a, win_b = chances(found.probabilities, self.model.outcomes)
            against = np.ones((1 + len(found.drawn), len(win_a)))  # what multiplies B's odds
            if len(found.drawn):
                strays = stretch * (_of_mean_chance(found.drawn) - found.drawn)
                np.exp(strays.clip(-300, 300), out=against[1:])
            initiators.append(win_a / (win_a + win_b * against))
            decided.append(win_a + win_b)
        if len(orders) == 1:
            return initiators[0]
        return (decided[0] * initiators[0] + decided[1] * (1 - initiators[1])) / sum(decided)
