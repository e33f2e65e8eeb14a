"""
Fill gaps in a dyadic covariate by predictive mean matching.

A regression on both states' capabilities, the year and the dyad's own nearest observations scores
each row, and a gap takes the value of an observed row with a like score. Nearby observations say
more than distant ones, so there is one regression for each situation a gap can be in.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import CODE_LIMIT, DyadColumn, dyad_keys
from doe_dask.impute.panel import CAPABILITIES, Panel

# Situation 0 is a dyad never observed. The others go by years to the nearest observation, first
# with observations on one side of the gap and then on both.
DISTANCES = (1, 2, 4, 8, 16, 32)
TRAINING_ROWS = 40_000
FEW_ROWS = 30
DONORS = 2_000
MATCHES = 10
BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Sighting:
    """An observed value and how many years away it is; NaN and infinity where there is none."""

    value: Floats
    distance: Floats


class DyadHistory:
    """The observed values of a column, ready for searching."""

    def __init__(self, column: DyadColumn) -> None:
        self.column = column
        seen = ~np.isnan(column.values)
        self.keys = column.keys[seen]
        if not np.isnan(column.absent) and column.last_year:
            # In a sparse table the absent rows on either side of a gap are observations too.
            edges = np.concatenate([column.keys[~seen] - 1, column.keys[~seen] + 1])
            self.keys = np.union1d(self.keys, edges[~np.isnan(column.lookup(*split_keys(edges)))])

    def nearest(self, ccode_a: Ints, ccode_b: Ints, year: Ints, offset: int) -> Sighting:
        """The first observation `offset` or more years away, in the direction of its sign."""
        if self.column.last_year == 0:
            return Sighting(np.full(len(year), np.nan), np.full(len(year), np.inf))
        found = year + offset
        if len(self.keys):
            wanted = dyad_keys(ccode_a, ccode_b, found)
            at = np.searchsorted(self.keys, wanted, "left" if offset > 0 else "right")
            key = self.keys[(at - (offset < 0)).clip(0, len(self.keys) - 1)]
            usable = (key // CODE_LIMIT == wanted // CODE_LIMIT) & ((key - wanted) * offset >= 0)
            missing = np.isnan(self.column.lookup(ccode_a, ccode_b, found))
            found = np.where(usable & missing, key % CODE_LIMIT, found)
        value = self.column.lookup(ccode_a, ccode_b, found)
        value[found > self.column.last_year] = np.nan  # a value carried forward is no observation
        return Sighting(value, np.where(np.isnan(value), np.inf, np.abs(found - year)))


def split_keys(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The two states and the year of each of `dyad_keys`."""
    return keys // CODE_LIMIT**2, keys // CODE_LIMIT % CODE_LIMIT, keys % CODE_LIMIT


@dataclass(frozen=True)
class DyadImputer:
    """One imputation of one column."""

    seed: int
    scale: float  # numbers are regressed as asinh(value / scale)
    ccodes: Ints  # sorted
    typical_states: Floats  # each state's mean capabilities, then the mean of all
    slopes: Floats  # (situation, term, level)
    starts: Ints  # where each situation's donors begin
    donor_scores: Floats  # sorted within a situation
    donor_values: Floats

    def fill(
        self,
        column: DyadColumn,
        ccode_a: Ints,
        ccode_b: Ints,
        year: Ints,
        states_a: Floats,
        states_b: Floats,
    ) -> Floats:
        """The column's raw values for these rows, with a draw in each gap."""
        values = column.lookup(ccode_a, ccode_b, year)
        gaps = np.flatnonzero(np.isnan(values))
        if len(gaps) == 0:
            return values
        year, history = _table_years(column, year), DyadHistory(column)
        for rows in np.array_split(gaps, 1 + len(gaps) // BATCH_ROWS):
            a, b, when = ccode_a[rows], ccode_b[rows], year[rows]
            if not column.directed:
                a, b = np.minimum(a, b), np.maximum(a, b)
            sides = (states_a[rows], states_b[rows])
            if column.last_year == 0:
                sides = (self._typical(a), self._typical(b))
            before, after = history.nearest(a, b, when, -1), history.nearest(a, b, when, 1)
            of_history = _history_terms(column, self.scale, before, after)
            terms = np.hstack([_state_terms(column, *sides, when), of_history])
            luck = _uniform(self.seed, dyad_keys(a, b, when))
            values[rows] = self._match(terms, _situation(before, after), luck)
        return values

    def _typical(self, ccode: Ints) -> Floats:
        """A static covariate cannot use capabilities that change. Unknown states get row -1."""
        return self.typical_states[pd.Index(self.ccodes).get_indexer(ccode)]

    def _match(self, terms: Floats, situations: Ints, luck: Floats) -> Floats:
        values = np.empty(len(terms))
        for situation in np.unique(situations):
            rows = situations == situation
            donors = slice(self.starts[situation], self.starts[situation + 1])
            known, score = self.donor_scores[donors], _score(terms[rows], self.slopes[situation])
            low, high = np.zeros(len(score), np.int64), np.full(len(score), len(known))
            if self.slopes.shape[-1] > 1:  # keep to the donors with the same likeliest level
                first, last = np.searchsorted(known, [np.floor(score), np.floor(score) + 1])
                low, high = np.where(last > first, [first, last], [low, high])
            width = np.minimum(MATCHES, high - low)
            start = (np.searchsorted(known, score) - width // 2).clip(low, high - width)
            values[rows] = self.donor_values[donors][start + (luck[rows] * width).astype(np.int64)]
        return values


def fit_dyad_imputer(column: DyadColumn, completed: Panel, seed: int) -> DyadImputer:
    """Learn from a bootstrap sample of the observed dyad-years of the panel's states."""
    rng = np.random.default_rng(seed)
    capabilities = completed.values[:, :CAPABILITIES]
    means = pd.DataFrame(capabilities).groupby(completed.ccode).mean()
    typical = np.vstack([means, means.mean()])
    if column.last_year == 0:
        ccode, year, capabilities = means.index.to_numpy(), np.zeros(len(means), int), typical
    else:
        ccode, year = completed.ccode, completed.year
    row_a, row_b = _training_rows(column, ccode, year, rng)
    a, b, when = ccode[row_a], ccode[row_b], year[row_a]
    values = column.lookup(a, b, when)
    scale = float(np.quantile(np.abs(values[values != 0]), 0.25)) if values.any() else 1.0
    states = _state_terms(column, capabilities[row_a], capabilities[row_b], when)

    def fit(before: Sighting, after: Sighting, rows: Ints) -> tuple[Floats, Floats, Floats]:
        terms = np.hstack([states, _history_terms(column, scale, before, after)])[rows]
        return _fit_donors(terms, _encode(column, scale, values[rows]), values[rows])

    nothing = Sighting(np.full(len(a), np.nan), np.full(len(a), np.inf))
    history, fits = DyadHistory(column), [fit(nothing, nothing, np.arange(len(a)))]
    for distance in DISTANCES:
        before, after = (history.nearest(a, b, when, sign * distance) for sign in (-1, 1))
        use_before = np.isnan(after.value) | (
            np.isfinite(before.value) & (rng.random(len(a)) < 0.5)
        )
        either = Sighting(np.where(use_before, before.value, after.value), np.ones(len(a)))
        for first, second, rows in [
            (either, nothing, np.flatnonzero(np.isfinite(either.value))),
            (before, after, np.flatnonzero(np.isfinite(before.value + after.value))),
        ]:
            fits.append(fit(first, second, rows) if len(rows) >= FEW_ROWS else fits[-1])
    slopes, scores, donors = zip(*fits, strict=True)
    return DyadImputer(
        seed=int(rng.integers(2**53)),
        scale=scale,
        ccodes=means.index.to_numpy(),
        typical_states=typical,
        slopes=np.array(slopes),
        starts=np.cumsum([0, *map(len, scores)]),
        donor_scores=np.concatenate(scores),
        donor_values=np.concatenate(donors),
    )


def _table_years(column: DyadColumn, year: Ints) -> Ints:
    """The year under which the table holds each row. Years it does not cover are not gaps."""
    if column.last_year == 0:
        return np.zeros_like(year)
    year = np.minimum(year, column.last_year) if column.carry_forward else year
    outside = year[(year < column.first_year) | (year > column.last_year)]
    if len(outside):
        raise InputError(
            f"Covariate {column.variable.name!r} covers {column.first_year} to "
            f"{column.last_year}, but is needed for {outside[0]}. Keep to the years it covers "
            "or, for later years, carry its values forward."
        )
    return year


def _training_rows(
    column: DyadColumn, ccode: Ints, year: Ints, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Pairs of rows, sorted by year, for which the column is observed."""
    if np.isnan(column.absent) and column.layout == "rows":
        a, b, when = split_keys(column.keys[~np.isnan(column.values)])
        index = pd.Index(year.astype(np.int64) * CODE_LIMIT + ccode)
        row_a, row_b = (index.get_indexer(when * CODE_LIMIT + side) for side in (a, b))
    else:
        first, last = np.searchsorted(year, year), np.searchsorted(year, year, "right")
        partners = (last - first) * ((year >= column.first_year) & (year <= column.last_year))
        row_a = np.repeat(np.arange(len(year)), partners)
        row_b = first[row_a] + np.arange(len(row_a)) - (np.cumsum(partners) - partners)[row_a]
        row_b[np.isnan(column.lookup(ccode[row_a], ccode[row_b], year[row_a]))] = -1
    usable = np.flatnonzero((row_a >= 0) & (row_b >= 0) & (row_a != row_b))
    if len(usable) == 0:
        raise InputError(
            f"Covariate {column.variable.name!r} has no value for any pair of states in the "
            "capabilities data, so its gaps cannot be imputed. Check its keys and missing codes."
        )
    sample = rng.choice(usable, min(len(usable), TRAINING_ROWS))
    return row_a[sample], row_b[sample]


def _state_terms(column: DyadColumn, states_a: Floats, states_b: Floats, year: Ints) -> Floats:
    a, b = states_a[:, :CAPABILITIES], states_b[:, :CAPABILITIES]
    sides = [a, b] if column.directed else [a + b]
    return np.column_stack([np.ones(len(a)), year - column.first_year, np.abs(a - b), *sides])


def _encode(column: DyadColumn, scale: float, values: Floats) -> Floats:
    if column.variable.kind == "categorical":
        return (values[:, None] == np.arange(len(column.variable.levels))).astype(float)
    return np.arcsinh(np.nan_to_num(values) / scale)[:, None]


def _history_terms(column: DyadColumn, scale: float, before: Sighting, after: Sighting) -> Floats:
    """The line between the dyad's nearest observations, or the only one, or zero."""
    near_before, near_after = 1 / before.distance[:, None], 1 / after.distance[:, None]
    total = near_before * _encode(column, scale, before.value)
    total += near_after * _encode(column, scale, after.value)
    return total / np.maximum(near_before + near_after, 1 / CODE_LIMIT)


def _situation(before: Sighting, after: Sighting) -> Ints:
    nearest = np.minimum(before.distance, after.distance)
    both_sides = np.isfinite(before.distance + after.distance)
    return (2 * np.searchsorted(DISTANCES, nearest, "right") - 1 + both_sides) * (nearest < np.inf)


def _fit_donors(terms: Floats, target: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    gram = terms.T @ terms
    slopes = np.linalg.solve(gram + np.diag(terms.var(axis=0) + 1e-6), terms.T @ target)
    scores = _score(terms, slopes)
    # Thinning by score alone biases no match. It spares the tails, where scores lie far apart.
    places = (1 - np.cos(np.linspace(0, np.pi, DONORS))) / 2 * (len(scores) - 1)
    kept = np.argsort(scores, kind="stable")[np.unique(places.round().astype(np.int64))]
    return slopes, scores[kept], values[kept]


def _score(terms: Floats, slopes: Floats) -> Floats:
    """The prediction; of several levels, the likeliest plus a fraction for how likely it is."""
    # Term by term, since the rounding of a matrix product varies with the size of the batch.
    predicted = np.zeros((len(terms), slopes.shape[1]))
    for term, slope in zip(terms.T, slopes, strict=True):
        predicted += term[:, None] * slope
    if slopes.shape[1] == 1:
        return predicted[:, 0]
    return predicted.argmax(axis=1) + (predicted.max(axis=1) / 2).clip(0, 0.99)


def _uniform(seed: int, keys: Ints) -> Floats:
    """A number in [0, 1) that depends on nothing but the seed and the key."""
    hashed = pd.util.hash_array(pd.util.hash_array(keys) ^ np.uint64(seed))
    return (hashed >> np.uint64(11)) / 2.0**53
