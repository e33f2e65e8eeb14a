"""What each input does to the log odds of winning, found by asking the model, whatever it is."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, permutations
from math import ceil
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import logit

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.data.study import COMPONENTS, DyadColumn, Variable
from doe_dask.ensemble.cases import Cases, CaseScorer, log_mean_share
from doe_dask.features.world import CINC, World

Period: TypeAlias = tuple[int, int]
# An input, its change, the period, the number of pairs, and the sum of their effects in the score
# and then in each draw.
Effect: TypeAlias = tuple[str, str, Period, int, Floats]

_NEW_ERAS = (1914, 1946, 1991)
_PAIRS_AN_ERA = 500
_ORDERS = 60  # drawn at random, where there are too many inputs to try them all
_CINC = len(COMPONENTS)


def periods_of(first: int, last: int) -> list[Period]:
    starts = [first, *(year for year in _NEW_ERAS if first < year <= last), last + 1]
    return [(start, end - 1) for start, end in pairwise(starts)]


def _changes(
    variable: Variable, now: Floats, known: Floats
) -> Iterator[tuple[str, Floats, Floats]]:
    """In words, with the values before and after, which are NaN where it cannot be made."""
    if variable.kind != "numeric":
        first, *others = variable.levels or ("0", "1")
        for k, level in enumerate(others, 1):
            yield f"from {first} to {level}", np.zeros_like(now), np.full_like(now, k)
    elif variable.transform != "none":
        yield "doubled", now, np.where(now > 0, 2 * now, np.nan)
    else:
        step = float(f"{np.nanstd(known):.1g}") or 1.0  # a round number near its spread
        yield f"raised by {step:g}", now, now + step


def _contrasts(world: World, cases: Cases) -> Iterator[tuple[str, str, Floats, Cases, Cases]]:
    """Each change, whether it is made for A (1) or for B (-1), and the cases before and after."""
    case = np.arange(len(cases.year))
    side, raw = case % 2, world.scales.invert(world.draws[0])
    observed = np.where(world.gaps, np.nan, raw)
    for j, variable in enumerate(scale.variable for scale in world.scales.states):
        now = raw[cases.rows[case, side], j]
        for change, *values in () if variable == CINC else _changes(variable, now, observed[:, j]):
            before, after = (replace(cases, states=cases.states.copy()) for _ in values)
            before.states[case, side, j], after.states[case, side, j] = values
            at = ~np.isnan(values[1])
            yield variable.name, change, np.where(side[at], -1.0, 1.0), before[at], after[at]
    of_pair = cases.pairs(world).dyads
    for j, column in enumerate(world.dyad_columns):
        for change, *values in _changes(column.variable, of_pair[:, j], column.values):
            before, after = (replace(cases, dyads=cases.dyads.copy()) for _ in values)
            before.dyads[:, j], after.dyads[:, j] = values
            at = ~np.isnan(values[1])
            yield column.variable.name, change, np.ones(at.sum()), before[at], after[at]


def effects(scorer: CaseScorer, years: Period, periods: list[Period], seed: int) -> list[Effect]:
    """In random pairs of the `years` that this model scores, by the fits to all the events."""
    found: list[Effect] = []
    rng, scorer = np.random.default_rng(seed), replace(scorer, world=scorer.world.only(0))
    for start, end in periods if scorer.model.outcomes.has_winner else ():
        first, last = max(start, years[0]), min(end, years[1])
        if first <= last:
            count = ceil(_PAIRS_AN_ERA * (last - first + 1) / (end - start + 1))
            cases = Cases.at_random(scorer.world, (first, last), count, rng)
            cases = replace(cases, ccodes=np.zeros_like(cases.ccodes))  # so none is held out
            for name, change, sign, before, after in _contrasts(scorer.world, cases):
                gain = logit(scorer.wins([after])) - logit(scorer.wins([before]))
                found.append((name, change, (start, end), len(sign), gain @ sign))
    return found


def component_weights(by_model: Sequence[Sequence[Effect]]) -> pd.DataFrame:
    """The mean effect of each change in each period. It is empty if no pair could have it."""
    groups: dict[tuple[str, str], dict[Period, list[Floats]]] = {}
    for name, change, period, pairs, sums in (effect for some in by_model for effect in some):
        groups.setdefault((name, change), {}).setdefault(period, []).append(np.r_[pairs, sums])
    rows = []
    for (name, change), by_period in groups.items():
        for (first, last), parts in by_period.items():
            pairs, *totals = np.sum(parts, axis=0)
            effect, *draws = np.divide(totals, pairs or np.nan)
            se = np.std(draws, ddof=1) if draws else np.nan
            rows.append((name, f"{first}-{last}", effect, se, change))
    return pd.DataFrame(rows, columns=["input", "era", "effect", "se", "change"])


def usual_value(column: DyadColumn) -> float:
    if not np.isnan(column.absent):
        return column.absent
    return float(np.nanquantile(column.values, 0.5, method="lower"))


@dataclass(frozen=True)
class _AsForRealStates:
    """Fills a pair's gap as its score did, whatever capabilities its sides are given here."""

    world: World
    draw: int
    column: int

    def fill(self, _: DyadColumn, a: Ints, b: Ints, year: Ints, *__: Floats) -> Floats:
        a, b = (self.world.find(ccode, year) for ccode in (a, b))
        return self.world.pairs(a, b, np.full(len(a), self.draw)).dyads[:, self.column]


def _hybrids(world: World, case: Cases, kept: Bools) -> tuple[World, Cases]:
    """
    The case with only the `kept` inputs as they are, for each row of that. Any other input of
    the states is A's on both sides and then, in a second set of cases, B's on both sides.
    """
    of_states, of_pair = np.hsplit(kept, [len(world.scales.states) - 1])
    real = case.pairs(world, len(world.draws)).world.draws
    # The axes are the imputation, the side that is copied, the row of `kept`, the side, the input.
    own, copied = real[:, None, None], real[:, :, None, None]
    values = np.where(np.insert(of_states, _CINC, True, axis=1)[:, None], own, copied)

    # CINC follows its components. So, in equal shares, does any part of it that they do not give.
    totals = world.totals[:, case.year[0] - world.first_year, None, None, None, :_CINC]
    of_own, of_copied, of_hybrid = (
        log_mean_share(world.scales.invert(states), totals) for states in (own, copied, values)
    )
    share = of_states[:, :_CINC].mean(axis=1, keepdims=True)
    rest = share * (own[..., _CINC] - of_own) + (1 - share) * (copied[..., _CINC] - of_copied)
    values[..., _CINC] = of_hybrid + rest

    cases = case[np.zeros(2 * len(kept), int)].alone()
    imputers: Any = [
        [_AsForRealStates(world, draw, j) for j in range(len(world.dyad_columns))]
        for draw in range(len(real))
    ]
    states = replace(
        world,
        dyad_imputers=imputers,
        ccode=cases.ccodes.ravel(),
        year=cases.year.repeat(2),
        gaps=np.tile(case.gaps(world)[0], (len(cases.year), 1)),
        draws=values.reshape(len(real), -1, values.shape[-1]),
    )
    dyads = np.where(np.tile(of_pair, (2, 1)), np.nan, [usual_value(c) for c in world.dyad_columns])
    return states, replace(cases, rows=np.arange(len(states.year)).reshape(-1, 2), dyads=dyads)


def split_log_odds(scorer: CaseScorer, case: Cases, *, directed: bool) -> tuple[Floats, float]:
    """
    Each input's part of one case's log odds, and the rest: those of a state against its twin.

    The inputs are the states' (but for CINC) and then the pair's. Starting from twins, the inputs
    are given their real values one by one, and a part is the mean of what its input adds over the
    orders in which that can be done: its Shapley value. In every order, the steps add up.
    """
    n = len(scorer.world.scales.states) - 1 + len(scorer.world.dyad_columns)
    if n <= len(COMPONENTS):
        turns = np.array(list(permutations(range(n))))
    else:
        turns = np.random.default_rng(0).permuted(np.tile(np.arange(n), (_ORDERS, 1)), axis=1)
        turns = np.vstack([turns, n - 1 - turns])
    steps = turns[:, None] < np.arange(n + 1)[:, None]
    kept, at = np.unique(steps.reshape(-1, n), axis=0, return_inverse=True)
    world, cases = _hybrids(scorer.world, case, kept)
    [wins] = CaseScorer(scorer.model, world, scorer.load).wins(cases.orders(directed=directed))
    paths = logit(wins).reshape(2, -1).mean(axis=0)[at.reshape(len(turns), n + 1)]
    return np.take_along_axis(np.diff(paths), turns, axis=1).mean(axis=0), float(paths[0, 0])
