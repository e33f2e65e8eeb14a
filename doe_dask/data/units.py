"""Which states and years each row of a covariate table speaks of."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.data.codes import NO_STATE, settled_names, state_name
from doe_dask.data.countries import Standing
from doe_dask.data.exclusions import listed
from doe_dask.data.shapes import EARLY_YEAR, KeyedRows, is_static, refuse_absent
from doe_dask.data.study import dyad_keys, in_panel
from doe_dask.data.tables import limits
from doe_dask.data.tables.table import ONGOING, Dates, Table, show_rows
from doe_dask.data.variables import LISTED, Values
from doe_dask.job.input_schema import Covariates

LONG_GAP = 10  # years
_PAST_UNKNOWN_END = 100  # a standing below any other


@dataclass(frozen=True)
class TableUnits:
    """One item a key, in the order of `dyad_keys`. An undirected pair is there in both orders."""

    ccode_a: Ints
    ccode_b: Ints  # equal to ccode_a in a table of countries
    year: Ints  # 0 in a static table
    values: list[Floats]  # of each column
    withheld: Bools  # the keys that are gaps, since their rows do not speak of that state and year
    years: tuple[int, int]  # the table's first and last
    rows: int
    rows_matched: int
    unmatched_codes: tuple[int, ...]
    left_out: dict[str, int]  # rows that name no state or no year, by cause
    notes: list[str]


@dataclass(frozen=True)
class _Entries:
    """What the rows say, a year at a time. Several entries may share a key."""

    row: Ints
    a: Ints
    b: Ints
    year: Ints
    claim: Ints
    stood_for: Ints  # a state of the row's for which it describes another territory, or 0

    def __getitem__(self, at: Ints | Bools) -> "_Entries":
        return _Entries(*(getattr(self, field.name)[at] for field in fields(self)))


def lay_out(
    keyed: KeyedRows, spec: Covariates, columns: list[Values], panel: pd.DataFrame, place: str
) -> TableUnits:
    """`columns` are those in use: only these can make two rows conflict."""
    table, undirected = keyed.table, spec.unit.startswith("undirected")
    if spec.unit.endswith("-spell"):
        rows, year, claim, years, moments = _spells(table, keyed.time_headers, spec, panel, place)
    else:
        rows, moments = np.arange(len(table)), np.zeros((2, len(table)))
        year = np.zeros_like(rows) if is_static(spec) else table.years(keyed.time_headers[0])
        claim, years = np.zeros(len(rows), np.int16), (int(year.min()), int(year.max()))
    if spec.unit == "country" and spec.codes in ("iso3", "iso-numeric", "name"):
        years = int(panel["year"].min()), int(panel["year"].max())  # Italy's row is not Sardinia's
        rows, year = (grid.ravel() for grid in np.meshgrid(rows, np.arange(years[0], years[1] + 1)))
        claim = claim[rows]
    entries, left_out = _in_cow_codes(keyed, rows, year, claim, spec, place)
    unmatched = _unmatched_codes(table, entries, panel, spec, place)
    matched = _present(panel, entries.a, entries.year) & _present(panel, entries.b, entries.year)
    _refuse_united(keyed, entries, matched, spec, place)
    rows_matched = _count_rows(
        entries.row[matched & ((entries.a != entries.b) | (not spec.dyadic))]
    )
    if undirected:
        a, b = np.sort([entries.a, entries.b], axis=0)
        entries = replace(entries, a=a, b=b)
    elif spec.dyadic:
        _refuse_undirected(table, entries.a, entries.b)

    entries, key, last = _by_key(entries, moments)
    withheld = entries.claim >= (_PAST_UNKNOWN_END if spec.stand_ins else Standing.STAND_IN)
    overlap = _overlap(entries.row, entries.row[last][key], moments) & ~withheld
    values = []
    for column, options in zip(columns, spec.columns.values(), strict=True):
        by_entry = column.by_row[entries.row]
        if options.combine:
            groups = pd.Series(by_entry).groupby(key)
            values.append(groups.agg(options.combine).where(groups.count() > 0).to_numpy())
            continue
        holding = by_entry[last][key]
        conflict = overlap & (by_entry != holding) & ~(np.isnan(by_entry) & np.isnan(holding))
        if conflict.any():
            pair = entries.row[[conflict.argmax(), last[key[conflict.argmax()]]]]
            raise _conflict(keyed, spec, column, np.sort(pair), place)
        values.append(by_entry[last])
    a, b, year, withheld = entries.a[last], entries.b[last], entries.year[last], withheld[last]
    filled = last[~np.isnan(values).all(axis=0)]
    notes = [
        *table.notes,
        *(f"{counted(n, 'row')} left out: {why}." for why, n in left_out.items()),
    ]
    notes += [*settled_names(keyed.states), *_stand_ins(entries[filled], spec, panel, place)]
    if undirected:
        a, b, year = np.r_[a, b], np.r_[b, a], np.r_[year, year]
        _, order = np.unique(dyad_keys(a, b, year), return_index=True)
        a, b, year, pair = a[order], b[order], year[order], order % len(last)
        values, withheld = [by_key[pair] for by_key in values], withheld[pair]
    counts = len(table) + sum(keyed.left_out.values()), rows_matched
    return TableUnits(a, b, year, values, withheld, years, *counts, unmatched, left_out, notes)


def _count_rows(rows: Ints) -> int:
    return int(np.count_nonzero(np.bincount(rows)))


def _in_cow_codes(
    keyed: KeyedRows, rows: Ints, year: Ints, claim: Ints, spec: Covariates, place: str
) -> tuple[_Entries, dict[str, int]]:
    """
    One row may serve two of COW's states, as Germany's does in 1990, or none, as Korea's does then.
    The rows left out so far are counted by cause.
    """
    table, before, stood_for = keyed.table, _count_rows(rows), np.zeros_like(rows)
    ccodes: list[Ints] = []
    lost = []
    for column in keyed.states:
        at, ccode, standing = column.in_years(rows, year)
        unplaced = np.isin(np.arange(len(table)), np.delete(rows, at))
        refuse_absent(table, unplaced, column.header, spec, place)
        lost += [column.spelled[cell] for cell in pd.unique(column.cell[unplaced])]
        ccodes = [*(side[at] for side in ccodes), ccode]
        rows, year, claim = rows[at], year[at], claim[at] + standing
        stood_for = np.where(standing >= Standing.STAND_IN, ccode, stood_for[at])
    cause, count = f"{NO_STATE} ({listed(lost)})", before - _count_rows(rows)
    if not len(rows):
        raise InputError(f"{table.name}: in every row, {cause}.")
    entries = _Entries(rows, ccodes[0], ccodes[-1], year, claim, stood_for)
    return entries, keyed.left_out | ({cause: count} if count else {})


def _stand_ins(entries: _Entries, spec: Covariates, panel: pd.DataFrame, place: str) -> list[str]:
    """A sentence on the state-years for which the table has only another territory's values."""
    entries = entries[entries.stood_for > 0]
    found = pd.DataFrame({"ccode": entries.stood_for, "year": entries.year})
    found = found[_present(panel, entries.stood_for, entries.year)].drop_duplicates()
    if found.empty:
        return []
    found = found.sort_values(["ccode", "year"])
    runs = found.groupby(["ccode", (found["year"].diff() != 1).cumsum()])["year"].agg(
        ["min", "max"]
    )
    named = [state_name(c) + f" {a}-{b}" * (b > 0) for (c, _), a, b in runs.itertuples()]
    some = counted(len(found), "state-year" if entries.year.any() else "state")
    if spec.stand_ins:
        return [f"{some} may have a larger or smaller country's values: {', '.join(named)}."]
    return [
        f"Gaps in {some}, since a union or a partition makes the table's country another one: "
        f"{', '.join(named)}. If its values should serve, set {place}.stand_ins = true."
    ]


def _by_key(entries: _Entries, moments: Floats) -> tuple[_Entries, Ints, Ints]:
    """
    The entries with the best claim to their key, sorted by key and then by time; the position of
    each one's key; and each key's last entry, since in a year that two spells share it holds.
    """
    keys = dyad_keys(entries.a, entries.b, entries.year)
    begins, ends = moments[:, entries.row]
    order = np.lexsort((entries.row, ends, begins, entries.claim, keys))
    is_first = np.r_[True, np.diff(keys[order]) != 0]
    key, claim = is_first.cumsum() - 1, entries.claim[order]
    # Two meanings of one cell may be the same state, and a sum must count the row once.
    best = (claim == claim[is_first][key]) & (
        is_first | (np.diff(entries.row[order], prepend=0) != 0)
    )
    key = key[best]
    return entries[order[best]], key, np.flatnonzero(np.r_[np.diff(key) != 0, True])


def _overlap(rows: Ints, later: Ints, moments: Floats) -> Bools:
    """Whether each row holds at the same time as the later one. Rows without spells always do."""
    begins, ends = moments
    same = (ends[rows] == ends[later]) & (begins[rows] == begins[later])
    return np.asarray((rows != later) & ((ends[rows] > begins[later]) | same))


def _conflict(
    keyed: KeyedRows, spec: Covariates, column: Values, rows: Ints, place: str
) -> InputError:
    name = column.variable.name
    problem = "spells that overlap" if spec.unit.endswith("-spell") else "rows with the same key"
    combine = (
        f"If they hold together, as two treaties do, set {place}.columns.{name}.combine to "
        '"max", "min", "sum" or "mean". Otherwise keep only one'
    )
    remedy = "Keep only one" if column.variable.kind == "categorical" else combine
    headers = [*(state.header for state in keyed.states), *keyed.time_headers, column.header]
    return InputError(
        f"{keyed.table.name} has {problem} and different values of {name!r}. {remedy}. "
        f"The first case:\n{show_rows(keyed.table, rows, [h for h in headers if h != LISTED])}"
    )


def _present(panel: pd.DataFrame, ccode: Ints, year: Ints) -> Bools:
    return in_panel(panel, ccode, year) if year.any() else np.isin(ccode, panel["ccode"])


def _unmatched_codes(
    table: Table, entries: _Entries, panel: pd.DataFrame, spec: Covariates, place: str
) -> tuple[int, ...]:
    codes, states = np.union1d(pd.unique(entries.a), pd.unique(entries.b)), panel["ccode"].unique()
    unknown = np.setdiff1d(codes, states)
    most_states_found = np.isin(states, codes).mean() >= 0.8
    if not spec.codes and len(unknown) >= max(3, 0.4 * len(codes)) and not most_states_found:
        raise InputError(
            f"{table.name}: {len(unknown)} of its {len(codes)} country codes are not in the "
            f"capabilities ({', '.join(map(str, unknown[:8]))}). Name their system with "
            f'{place}.codes: "iso-numeric" for ISO numbers, or "cow" if they are COW\'s after all.'
        )
    return tuple(unknown.tolist())


def _refuse_united(
    keyed: KeyedRows, entries: _Entries, matched: Bools, spec: Covariates, place: str
) -> None:
    """Many files keep a number that COW gave up in 1990, and the united state is not absent."""
    for old, united in ((260, 255), (678, 679)):
        if not ((entries.year > 1990) & ((entries.a == united) | (entries.b == united))).any():
            for state, ccode in zip(keyed.states, (entries.a, entries.b), strict=False):
                stale = entries.row[(entries.year > 1990) & (ccode == old) & ~matched]
                rows = np.isin(np.arange(len(keyed.table)), stale)
                problem = f"ended in 1990, and {state_name(united)} has no later row, so it"
                refuse_absent(keyed.table, rows, state.header, spec, place, problem)


def _refuse_undirected(table: Table, a: Ints, b: Ints) -> None:
    on_both_sides = len(np.intersect1d(pd.unique(a), pd.unique(b)))
    if on_both_sides >= 5 and ((a < b).all() or (a > b).all()):
        raise InputError(
            f"{table.name} lists every pair in one order of the codes only, as an undirected "
            "table does, but its unit is directed. Choose an undirected unit, or add the rows "
            "for the other direction."
        )


def _spells(
    table: Table, headers: list[str], spec: Covariates, panel: pd.DataFrame, place: str
) -> tuple[Ints, Ints, Ints, tuple[int, int], Floats]:
    """A row, a year and a standing for each year of each spell, the table's years, `_moments`."""
    start = table.dates(headers[0], gaps=EARLY_YEAR)
    end, written = table.dates(headers[1], gaps=f"{EARLY_YEAR}|{ONGOING}"), table.text(headers[1])
    ended_early = np.isnan(end.year) & written.str.fullmatch(EARLY_YEAR).to_numpy()
    start = start._replace(year=np.nan_to_num(start.year, nan=999))
    end = end._replace(year=np.where(ended_early, 999, end.year))
    moments = _moments(start, end)
    table.refuse(moments[1] < moments[0], headers[1], "is before the start")
    first, last = spec.years or (start.year.min(), np.nanmax([start.year, end.year]))
    until = np.fmin(end.year, min(last, panel["year"].max()))
    blank = written.isna().to_numpy()
    table.refuse(
        blank & (until - start.year >= LONG_GAP) & (spec.blank_end is None),
        headers[1],
        f"ends a spell that began {LONG_GAP} years or more before the table's last year, {last:.0f}"
        f'. If such spells go on, set {place}.blank_end = "ongoing". If their ends are not known, '
        'set it to "unknown", and the years after their first are gaps',
    )
    lengths = np.maximum(until - start.year + 1, 0).astype(np.int64)
    if not lengths.any():
        raise InputError(f"{table.name}: no spell falls in the years of the capabilities.")
    limits.check_shape(f"{table.name}, with a row for each year of a spell,", lengths.sum(), 1)
    rows = np.repeat(np.arange(len(table)), lengths)
    year = start.year.astype(np.int64)[rows] + np.arange(len(rows))
    year -= np.repeat(lengths.cumsum() - lengths, lengths)
    unknown = blank[rows] & (year > start.year[rows]) & (spec.blank_end == "unknown")
    return rows, year, unknown * _PAST_UNKNOWN_END, (int(first), int(last)), moments


def _moments(start: Dates, end: Dates) -> Floats:
    """Numbers that order the starts and the ends: by day if every day is known, else by year."""
    by_day = not np.isnan(start.day).any() and not np.isnan(end.day[~np.isnan(end.year)]).any()
    begins, ends = (d.year * 10_000 + (d.day if by_day else 0) for d in (start, end))
    return np.array([begins, np.where(np.isnan(ends), np.inf, ends)])
