"""
Finding a run's scores and strengths among the columns of a user's table, so that draws move them.

Names get lost, so a column is known by its values. Every recipe is tried on a few rows, and those
that fit are then tried on all.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.data.tables.table import Table, plain
from doe_dask.scores.lookup import Lookup
from doe_dask.scores.sides import STRENGTHS, Sides, Term, score_columns
from doe_dask.store.layout import TableName

REACH = 20  # years of lag or lead that are tried for a column whose name does not tell
_PROBED_ROWS = 40
_ROWS_FOR_A_LINE = 8
_TRIES = 6


class _Recipe(NamedTuple):
    """A term, or the difference of two, as in a shift of power."""

    kind: int  # which of the ways of weighing the initiators
    first: Term
    second: Term | None = None
    absolute: bool = False

    def of(self, values: Mapping[str, Floats]) -> Floats:
        made = values[str(self.first)] - (values[str(self.second)] if self.second else 0)
        return np.abs(made) if self.absolute else made


@dataclass(frozen=True)
class Held:
    """The columns that follow from the run: each one's values, recipe and factor."""

    kinds: list[Lookup]
    columns: dict[str, tuple[Floats, _Recipe, float]]
    estimates: dict[int, dict[str, Floats]]

    @property
    def shifts(self) -> set[int]:
        return {recipe.first.shift for _, recipe, _ in self.columns.values()}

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
    own = {header: _fractions(table, header) for header in headers}
    columns = {header: values for header, values in own.items() if values is not None}
    kinds = [lookup] * lookup.sides.weighted + [
        replace(lookup, sides=sides, chances=np.full(len(table), chance))
        for sides, chance in ((Sides(False), 0.5), (Sides(True), 1), (Sides(False, 0.0), 0))
    ]
    names = (scores if lookup.a is not lookup.b else []) + _strengths(lookup, columns)
    tried = _shortlists(kinds, names, columns) if columns and names else {}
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
    return Held(kinds, found, estimates)


def _fractions(table: Table, header: str) -> Floats | None:
    """Text, counts and dummies are no scores."""
    try:
        values = table.numbers(header)
    except InputError:
        return None
    return values if (values % 1 > 0).any() else None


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


def _recipes(kinds: int, names: list[str], shifts: list[int]) -> Iterator[_Recipe]:
    terms = [(kind, Term(name, at)) for kind in range(kinds) for at in shifts for name in names]
    yield from (_Recipe(kind, term) for kind, term in terms)
    for kind, term in terms:
        others = [Term(term.name)] if term.shift else []
        if (twin := re.sub("_a$", "_b", term.name)) != term.name and twin in names:
            others.append(Term(twin, term.shift))
        yield from (_Recipe(kind, term, other, sign) for other in others for sign in (False, True))


def _shortlists(
    kinds: list[Lookup], names: list[str], columns: dict[str, Floats]
) -> dict[str, list[_Recipe]]:
    """The probed rows are of years close together, so that few files are read."""
    whole, named = kinds[0], {Term.parse(plain(header)).shift for header in columns}
    rows = np.flatnonzero((whole.a > 0) & (whole.b > 0) & np.isin(whole.year, whole.run.years))
    rows = np.random.default_rng(0).permutation(rows if len(rows) else len(whole.a))
    rows = rows[np.argsort(np.abs(whole.year[rows] - np.median(whole.year[rows])), kind="stable")]
    # A filled gap or a rounded zero tells nothing.
    own = {h: rows[np.abs(values[rows]) > 0][:_PROBED_ROWS] for h, values in columns.items()}
    probed = np.unique(np.concatenate(list(own.values())))
    shifts = sorted({*range(-REACH, REACH + 1), *named}, key=abs)
    a, b, year = (np.tile(key[probed], len(kinds)) for key in (whole.a, whole.b, whole.year))
    chances = np.concatenate([kind.chances[probed] for kind in kinds])
    values = Lookup(whole.run, a, b, year, Sides(False, "any"), chances, shifts).values(names)
    by_kind = [
        {name: column[at * len(probed) : (at + 1) * len(probed)] for name, column in values.items()}
        for at in range(len(kinds))
    ]
    recipes = list(_recipes(len(kinds), names, shifts))
    made, listed = np.array([recipe.of(by_kind[recipe.kind]) for recipe in recipes]), {}
    for header, at in own.items():
        there, column = made[:, np.searchsorted(probed, at)], columns[header]
        if fitting := _fitting(header, column[at], recipes, there, _tolerance(column)):
            listed[header] = [recipe for recipe, _ in fitting[:_TRIES]]
    return listed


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
