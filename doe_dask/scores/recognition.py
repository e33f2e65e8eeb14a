"""
Finding a run's scores and strengths among the columns of a user's table, so that draws move them.

Names get lost, so a column is known by its values. Every recipe is tried on a few rows, and those
that fit are then tried on all. Other functions of the scores cannot be drawn, only noticed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import CODE_LIMIT
from doe_dask.data.tables.table import Table, plain
from doe_dask.scores.lookup import Lookup
from doe_dask.scores.sides import STRENGTHS, Sides, Term, score_columns
from doe_dask.store.layout import TableName

REACH = 20  # years of lag or lead that are tried for a column whose name does not tell
_PROBED_ROWS = 40
_ROWS_FOR_A_LINE = 8
_ROWS_FOR_A_CURVE = 500
_TRIES = 6
_JOINS = (np.subtract, lambda x, y: np.abs(x - y), np.divide)


class _Recipe(NamedTuple):
    """A term, or the difference, gap or ratio of two, as in a shift of power."""

    kind: int  # which of the ways of weighing the initiators
    first: Term
    second: Term | None = None
    join: Callable[[Floats, Floats], Floats] = np.subtract

    def of(self, values: Mapping[str, Floats]) -> Floats:
        first = values[str(self.first)]
        return self.join(first, values[str(self.second)]) if self.second else first


@dataclass(frozen=True)
class Held:
    """The columns that follow from the run: each one's values, recipe and factor."""

    kinds: list[Lookup]
    columns: dict[str, tuple[Floats, _Recipe, float]]
    estimates: dict[int, dict[str, Floats]]
    table: Table
    others: dict[str, Floats]  # the numbers that were not recognised
    names: list[str]
    likely_shifts: set[int]

    @property
    def shifts(self) -> set[int]:
        return {t.shift for _, r, _ in self.columns.values() for t in (r.first, r.second) if t}

    def stale(self) -> list[str]:
        """Other columns that were made from the run's, such as a square, a dummy or a product."""
        whole = self.kinds[0]
        # A dummy for an era, or for one state's pairs, may well be a threshold of some score too.
        groups = [whole.year, whole.a * CODE_LIMIT + whole.b]
        varied = {
            header: values
            for header, values in self.others.items()
            if all(pd.Series(values).groupby(group).nunique().max() > 1 for group in groups)
        }
        if not (varied and self.names):
            return []
        rows = _scored_rows(whole)
        ends = [
            np.argsort(sign * v[rows])[:_PROBED_ROWS] for v in varied.values() for sign in (1, -1)
        ]
        rows = rows[pd.unique(np.concatenate([np.arange(len(rows))[:_ROWS_FOR_A_CURVE], *ends]))]
        _, made = _probe(self.kinds, self.names, rows, self.likely_shifts, self.likely_shifts)
        factors = [np.ones(len(rows)), *_numbers(self.table.where(rows), self.table.frame).values()]
        return [
            header
            for header, values in varied.items()
            if _is_curve(values[rows], made) or _is_product(values[rows], made, np.array(factors))
        ]

    def draw(self, number: int) -> dict[str, Floats]:
        """The user's own gaps and fillings stay."""
        drawn = _values(self.kinds, [recipe for _, recipe, _ in self.columns.values()], number)
        return {
            header: own + factor * np.nan_to_num(r.of(drawn[r.kind]) - r.of(self.estimates[r.kind]))
            for header, (own, r, factor) in self.columns.items()
        }


def recognise(table: Table, headers: Iterable[str], lookup: Lookup, remedy: str | None) -> Held:
    """With a `remedy`, a column that has a score's name but not its values is refused."""
    scores = [column.name for column in score_columns(lookup.run.manifest.outcomes)]
    own = _numbers(table, headers)
    columns = {h: values for h, values in own.items() if (values % 1 > 0).any()}  # no counts
    shifts = {0, *lookup.shifts, *(Term.parse(plain(header)).shift for header in table.frame)}
    kinds = [lookup] * lookup.sides.weighted + [
        replace(lookup, sides=sides, chances=np.full(len(table), chance))
        for sides, chance in ((Sides(False), 0.5), (Sides(True), 1), (Sides(False, 0.0), 0))
    ]
    names = (scores if lookup.a is not lookup.b else []) + _strengths(lookup, columns)
    tried = _shortlists(kinds, names, columns, shifts) if columns and names else {}
    estimates = _values(kinds, [recipe for listed in tried.values() for recipe in listed])
    found = {}
    for header, listed in tried.items():
        made = np.array([recipe.of(estimates[recipe.kind]) for recipe in listed])
        if fitting := _fitting(header, columns[header], listed, made, _tolerance(columns[header])):
            found[header] = columns[header], *fitting[0]
    named = [
        h for h in columns if h not in found and Term.parse(plain(h)).name.endswith((*scores,))
    ]
    if named and remedy:
        raise InputError(
            f"{table.name} has the scores {', '.join(named)}, which are not this run's for these "
            "keys and this initiator probability, so they cannot be drawn. Drop them and add them "
            f"afresh, or {remedy}."
        )
    others = {header: values for header, values in own.items() if header not in found}
    shifts |= {listed[0].first.shift for listed in tried.values()}
    return Held(kinds, found, estimates, table, others, names, shifts)


def made_earlier(stale: list[str]) -> str:
    return f"The column(s) {', '.join(stale)} follow from the scores, but cannot be drawn."


def _numbers(table: Table, headers: Iterable[str]) -> dict[str, Floats]:
    found = {}
    for header in headers:
        with suppress(InputError):
            found[header] = table.numbers(header)
    return found


def _strengths(lookup: Lookup, columns: dict[str, Floats]) -> list[str]:
    """A run that did not store its strengths takes seconds to derive them, so it needs a sign."""
    likely = lookup.run.has_table(TableName.STRENGTHS) or any(
        "strength" in plain(header) or np.nanmedian(values) < 0
        for header, values in columns.items()
    )
    return list(STRENGTHS) if likely and lookup.run.manifest.outcomes.has_winner else []


def _values(
    kinds: list[Lookup], recipes: list[_Recipe], draw: int | None = None
) -> dict[int, dict[str, Floats]]:
    found = {}
    for kind in {recipe.kind for recipe in recipes}:
        terms = {t for r in recipes if r.kind == kind for t in (r.first, r.second) if t}
        lookup = replace(kinds[kind], shifts=sorted({term.shift for term in terms}))
        found[kind] = lookup.values({term.name for term in terms}, draw)
    return found


def _recipes(kinds: int, names: list[str], shifts: list[int], known: set[int]) -> Iterator[_Recipe]:
    terms = [(kind, Term(name, at)) for kind in range(kinds) for at in shifts for name in names]
    yield from (_Recipe(kind, term) for kind, term in terms)
    for kind, term in terms:
        nearer = shifts[: shifts.index(term.shift)]
        others = [Term(term.name, at) for at in nearer if not at or {at, term.shift} <= known]
        if (twin := re.sub("_a$", "_b", term.name)) != term.name and twin in names:
            others.append(Term(twin, term.shift))
        yield from (_Recipe(kind, term, other, join) for other in others for join in _JOINS)


def _scored_rows(lookup: Lookup) -> Ints:
    """In no order."""
    rows = np.flatnonzero((lookup.a > 0) & (lookup.b > 0) & np.isin(lookup.year, lookup.run.years))
    return np.random.default_rng(0).permutation(rows if len(rows) else len(lookup.a))


def _probe(
    kinds: list[Lookup], names: list[str], rows: Ints, tried: set[int], known: set[int]
) -> tuple[list[_Recipe], Floats]:
    """Every recipe at the `tried` shifts, and its values in these rows."""
    whole, shifts = kinds[0], sorted(tried, key=abs)
    a, b, year = (np.tile(key[rows], len(kinds)) for key in (whole.a, whole.b, whole.year))
    chances = np.concatenate([kind.chances[rows] for kind in kinds])
    values = Lookup(whole.run, a, b, year, Sides(False, "any"), chances, shifts).values(names)
    by_kind = [
        {name: column[at * len(rows) : (at + 1) * len(rows)] for name, column in values.items()}
        for at in range(len(kinds))
    ]
    recipes = list(_recipes(len(kinds), names, shifts, known))
    with np.errstate(all="ignore"):
        made = np.array([recipe.of(by_kind[recipe.kind]) for recipe in recipes])
    return recipes, np.where(np.isinf(made), np.nan, made)


def _shortlists(
    kinds: list[Lookup], names: list[str], columns: dict[str, Floats], known: set[int]
) -> dict[str, list[_Recipe]]:
    """The probed rows are of years close together, so that few files are read."""
    year, rows, listed = kinds[0].year, _scored_rows(kinds[0]), {}
    rows = rows[np.argsort(np.abs(year[rows] - np.median(year[rows])), kind="stable")]
    # A filled gap or a rounded zero tells nothing.
    own = {h: rows[np.abs(values[rows]) > 0][:_PROBED_ROWS] for h, values in columns.items()}
    probed = np.unique(np.concatenate(list(own.values())))
    recipes, made = _probe(kinds, names, probed, {*range(-REACH, REACH + 1), *known}, known)
    for header, at in own.items():
        there, column = made[:, np.searchsorted(probed, at)], columns[header]
        if fitting := _fitting(header, column[at], recipes, there, _tolerance(column)):
            listed[header] = [recipe for recipe, _ in fitting[:_TRIES]]
        elif (hits := (np.abs(there - column[at]) < 1e-6).sum(axis=1)).max() >= _ROWS_FOR_A_LINE:
            listed[header] = [recipes[hits.argmax()]]  # it will not fit, but tells of a likely lag
    return listed


def _is_curve(own: Floats, made: Floats) -> bool:
    """Whether the column turns at most once as some recipe rises. Zeros may be a dummy's work."""
    rows = ~np.isnan(own) & ((own != 0) | (pd.Series(own).nunique() == 2))
    ranks = pd.Series(own[rows]).rank().to_numpy()
    for x in made[:, rows]:
        path = ranks[np.argsort(x)[: np.isfinite(x).sum()]]
        # One rise and fall covers the range twice, and rounding may add a little.
        smooth = 2 * len(path) > len(x) and np.abs(np.diff(path)).sum() < 2.2 * np.ptp(path)
        if smooth and (path != np.median(path)).sum() >= 2 * _ROWS_FOR_A_LINE:
            return True
    return False


def _is_product(own: Floats, made: Floats, factors: Floats) -> bool:
    """Most rows will do, since a lag taken from the row above is wrong after a gap."""
    rows = np.flatnonzero(np.abs(own) > 0)[:_PROBED_ROWS]
    # A score of nearly 1 times the column itself tells nothing.
    factors = factors[(factors[:, rows] != own[rows]).any(axis=1)][:, rows]
    same = np.abs(made[:, None, rows] * factors / own[rows] - 1) < 1e-6
    return pd.Series(own[rows]).nunique() >= _ROWS_FOR_A_LINE and same.mean(axis=2).max() > 0.5


def _tolerance(values: Floats) -> float:
    """The last decimal of a rounded column, and else what single precision loses."""
    values = values[~np.isnan(values)]
    least = 1e-6 * max(1, np.abs(values).max())
    rounded = (d for d in range(1, 6) if np.allclose(values, values.round(d), 2e-7, 1e-12))
    return max(least, 1.1 * 10.0 ** -next(rounded, 6))


def _fitting(
    header: str, own: Floats, recipes: list[_Recipe], made: Floats, tolerance: float
) -> list[tuple[_Recipe, float]]:
    """The recipes that give the column, as it is or rescaled, with their factors; best first."""
    both = ~np.isnan(made) & ~np.isnan(own)
    x, y, count = np.where(both, made, 0), np.where(both, own, 0), both.sum(axis=1)
    with np.errstate(all="ignore"):
        dx, dy = (both * (v - (v.sum(axis=1) / count)[:, None]) for v in (x, y))
        factors = (dx * dy).sum(axis=1) / (dx * dx).sum(axis=1)
        off_line = np.abs(dy - factors[:, None] * dx).max(axis=1, initial=0)
    off = np.abs(x - y).max(axis=1, initial=0)
    enough = (count > 0) & (2 * count >= (~np.isnan(own)).sum())
    # A column that hardly varies beyond its rounding would fit many recipes by chance.
    varied = np.abs(dy).max(axis=1, initial=0) > 10 * tolerance
    rescaled = varied & (count >= _ROWS_FOR_A_LINE) & (off_line <= tolerance)
    ranked = []
    for at in np.flatnonzero(enough & ((off <= tolerance) | rescaled)):
        named = not recipes[at].second and plain(header).endswith(str(recipes[at].first))
        same = off[at] <= tolerance
        if named or varied[at]:
            error = round((off if same else off_line)[at], 9)
            ranked.append((not same, not named, error, at, 1.0 if same else factors[at]))
    return [(recipes[at], factor) for *_, at, factor in sorted(ranked)]
