"""Draws: the ensemble refitted on half of the dyads, and the spread of its scores."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import TypeAlias

import numpy as np

from doe_dask.common.arrays import Floats, Ints, RunningSpread, among
from doe_dask.data.study import Outcomes
from doe_dask.ensemble.candidates import Library
from doe_dask.ensemble.cases import FLAT, DrawModel
from doe_dask.ensemble.folds import dyad_ids
from doe_dask.ensemble.losses import FLOOR
from doe_dask.ensemble.model import Model, assemble
from doe_dask.ensemble.plans import EventSample, Plan, fit_in_memory
from doe_dask.ensemble.questions import WINNER, Question, joint
from doe_dask.ensemble.year_scores import YearScores, year_answers
from doe_dask.features.terms import design_matrix
from doe_dask.features.world import Pairs, World

MOST_FOLDS = 5  # for a half's weights, and to hold its pairs out
_YEARS_AT_ONCE = 25  # more save calls to the fold fits, and take memory

ReadDraw: TypeAlias = Callable[[], list[list[Floats]]]  # gives the `uncentred_years` of a span


def refit_on_half(
    name: tuple[str | int, ...],
    sample: EventSample,
    half: Ints,
    library: Library,
    pairs: Pairs,
    *,
    holds_out: bool,
) -> DrawModel:
    """
    The ensemble of these events, which are those of half of the dyads in `sample.groups`.

    They each count twice. The priors and penalties then weigh against the data as they do in the
    full fit, and the refit strays from the full fit as far as that does from its mean.

    With `holds_out`, the half's own pairs are scored by its fold fits. The other half's ensemble
    would stray the opposite way, and so mark out pairs with disputes in a user's model of onset.
    """
    assert sample.groups is not None
    rows = half.repeat(2)
    plan = Plan(name, 0, replace(sample, n_folds=min(sample.n_folds, MOST_FOLDS)), rows, library)
    design = cache(lambda features: design_matrix(library.terms[features], pairs))
    fitted, learners = fit_in_memory(plan, design, keeps_folds=holds_out)
    model = assemble([fitted], sample.groups[rows] if holds_out else None, None, "")
    return model, {name: learners[name] for name in model.learners}


def uncentred_years(draw: DrawModel, world: World, years: Sequence[int]) -> Iterator[list[Floats]]:
    """For each question, the log odds of its later answers to its first: (answers - 1, A, B)."""
    model, load = draw[0], draw[1].__getitem__
    complete = replace(world, gaps=np.zeros_like(world.gaps))
    together = (years[at : at + _YEARS_AT_ONCE] for at in range(0, len(years), _YEARS_AT_ONCE))
    by_year = (year_answers(model, load, complete, some) for some in together)
    for cells, answers, held, of_folds in chain.from_iterable(by_year):
        n = len(cells.rows)
        for answer, of_fold in zip(answers, of_folds, strict=True):
            answer[:, held] = of_fold
        logs = [np.log(np.maximum(answer[0].T, FLOOR), dtype=np.float32) for answer in answers]
        yield [(log[1:] - log[0]).reshape(-1, n, n) for log in logs]


def _shares(log_odds: Floats) -> Floats:
    shares = np.ones((len(log_odds) + 1, *log_odds.shape[1:]), np.float32)
    np.exp(log_odds, out=shares[1:])
    shares *= 1 / sum(shares[1:], np.float32(1))
    return shares


def _centring_shifts(model: Model, scores: YearScores, means: Sequence[Floats]) -> list[Floats]:
    """
    How to stretch and shift every draw's log odds, so that the draws' `means` move to the `scores`.

    A shift for each pair could rank a weaker state above a stronger one. So on who wins, all the
    pairs that one model scores, those that are not held out, share one rising line.
    """
    ccode, centrings = scores.ccode, []
    shared = ~among(dyad_ids(ccode[:, None], ccode), model.dyads) & (ccode[:, None] != ccode)
    for asking, mean in zip(model.questions, means, strict=True):
        target = np.moveaxis(asking.implied(scores.probabilities), -1, 0)
        wanted, drawn = (np.log(shares[1:] / shares[0]) for shares in (target, mean))
        stretch, shift = np.ones_like(drawn), wanted - drawn
        if asking.stage == WINNER and shared.any():
            wanted, drawn = wanted[:, shared], drawn[:, shared]
            slope = wanted.std() / drawn.std() if drawn.std() > FLAT else 1.0
            stretch[:, shared], shift[:, shared] = slope, wanted.mean() - slope * drawn.mean()
        centrings.append(np.array([stretch, shift], np.float32))
    return centrings


def _mean_answers(draws: Sequence[ReadDraw]) -> list[list[Floats]]:
    """By year and question."""
    sums = [[_shares(log_odds) for log_odds in year] for year in draws[0]()]
    for read in draws[1:]:
        for totals, year in zip(sums, read(), strict=True):
            for total, log_odds in zip(totals, year, strict=True):
                total += _shares(log_odds)
    return [[total / len(draws) for total in totals] for totals in sums]


def centred(questions: Sequence[Question], year: list[Floats], shifts: list[Floats]) -> Floats:
    """One draw's probabilities in one year, of shape (A, B, classes)."""
    moved = (odds * stretch + shift for odds, (stretch, shift) in zip(year, shifts, strict=True))
    return joint(questions, [_shares(log_odds).transpose(1, 2, 0) for log_odds in moved])


def _estimates(probabilities: Floats, outcomes: Outcomes) -> Floats:
    """
    All that has a standard error, of shape (2, estimates, A, B): directed and undirected, each
    class and then, if there are winners, A's chance given that one side wins.
    """
    classes = outcomes.classes
    values = np.empty((2, len(classes) + outcomes.has_winner, *probabilities.shape[:2]), np.float32)
    values[0, : len(classes)] = probabilities.transpose(2, 0, 1)
    for k, other in enumerate(outcomes.mirror):
        values[1, k] = (values[0, k] + values[0, other].T) / 2
    if outcomes.has_winner:
        win_a, win_b = values[:, classes.index("win_a")], values[:, classes.index("win_b")]
        values[:, -1] = win_a / (win_a + win_b)
    return values


def _rounded(values: Floats, bits: int) -> Floats:
    """To so many significant bits, since digits that are only noise do not compress."""
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.rint(mantissa * 2**bits), exponent - bits)


def with_errors(
    model: Model, years: Sequence[tuple[YearScores, YearScores]], draws: Sequence[ReadDraw]
) -> tuple[list[tuple[YearScores, YearScores]], list[list[Floats]]]:
    """The directed and undirected scores with their standard errors, and the centring shifts."""
    means, spreads, completed = _mean_answers(draws), [RunningSpread() for _ in years], []
    shifts = [
        _centring_shifts(model, year[0], mean) for year, mean in zip(years, means, strict=True)
    ]
    for read in draws:
        for spread, log_odds, shift in zip(spreads, read(), shifts, strict=True):
            spread.add(_estimates(centred(model.questions, log_odds, shift), model.outcomes))
    for both, spread in zip(years, spreads, strict=True):
        errors = spread.deviation()
        if model.outcomes.has_winner:  # the same in both orders, but for rounding
            errors[1, -1] = (errors[1, -1] + errors[1, -1].T) / 2
        directed, undirected = (
            replace(scores, spread=_rounded(scores.spread, 16), errors=_rounded(error, 8))
            for scores, error in zip(both, np.moveaxis(errors, 1, -1), strict=True)
        )
        completed.append((directed, undirected))
    return completed, shifts
