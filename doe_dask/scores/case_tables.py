"""The user's table as cases for a stored model to score."""

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.codes import first_uses, read_states, state_columns
from doe_dask.data.countries import meanings_in
from doe_dask.data.states import find_state, state_label
from doe_dask.data.study import CODE_LIMIT, COMPONENTS, COW_MISSING, Variable
from doe_dask.data.tables import Table, cells
from doe_dask.data.tables.table import has_dyad_columns, plain
from doe_dask.data.variables import read_variable
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.features.world import World
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Column, Keys
from doe_dask.job.schema import Job
from doe_dask.scores.lookup import lifetime
from doe_dask.scores.what_if import StoredModels
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_CAPABILITIES = (*COMPONENTS, "cinc")


def _column(table: Table, header: str, variable: Variable, job: Job) -> Floats:
    """The table's values of a variable, on the raw scale."""
    if variable.name in _CAPABILITIES:
        values = table.numbers(header, missing=COW_MISSING)
        table.refuse(values < 0, header, "is negative; give the raw value, in COW's units")
        if variable.name == "cinc":
            table.refuse((values == 0) | (values > 1), header, "is not a share above 0 and up to 1")
        return values
    key, declared = next(
        (f"covariates.{name}.columns.{variable.name}", source.columns[variable.name])
        for name, source in job.covariates.items()
        if variable.name in source.columns
    )
    if variable.kind != "categorical":
        spec = Column(type=declared.type, transform=declared.transform, missing=declared.missing)
        return read_variable(table, header, spec, key).by_row
    text = table.text(header, missing=declared.missing)
    level = pd.Index(variable.levels).get_indexer(text)
    known = ", ".join(map(repr, variable.levels))
    table.refuse((level < 0) & text.notna().to_numpy(), header, f"is not one of {known}")
    return np.where(level < 0, np.nan, level)


def _state_headers(table: Table, keys: Keys, codes: CodeSystem | None) -> tuple[str, ...]:
    """Empty if the table names no states, as one that gives every input need not."""
    try:
        return state_columns(table, keys, codes)
    except InputError:
        if codes or has_dyad_columns(table, keys):
            raise
        return ()


def telling_keys(table: Table, keys: Keys, codes: CodeSystem | None) -> Ints:
    """The `first_uses`, and the first row that sets a state against itself."""
    headers = _state_headers(table, keys, codes)
    rows = first_uses(table, headers, keys.year or "year")
    if headers:
        a, b = (pd.factorize(pd.concat(map(table.cells, headers)))[0]).reshape(2, -1)
        rows = np.r_[rows, np.flatnonzero(a == b)[:1]]
    return rows


def key_columns(table: Table, keys: Keys, codes: CodeSystem | None) -> pd.DataFrame:
    """The states and the year under the table's own headers. Coalitions and names stay text."""
    states = {header: table.cells(header) for header in _state_headers(table, keys, codes)}
    for header in states:
        with suppress(InputError):
            states[header] = pd.Series(table.integers(header))
    year = table.column(keys.year or "year")
    return pd.DataFrame(states | {year: table.years(year)})


def _by_cow_name(
    table: Table, header: str, states: pd.DataFrame, settled: dict[str, str], declared: bool
) -> Ints:
    """Codes, abbreviations and names, as `doe show` takes them."""
    cell, spellings = pd.factorize(table.frame[header])
    ccodes = []
    for position, spelled in enumerate(spellings):
        try:
            is_code = spelled.isdecimal() and int(spelled) < CODE_LIMIT
            ccodes.append(int(spelled) if is_code else find_state(states, spelled))
        except InputError as error:
            table.refuse(cell == position, header, f"cannot be read: {str(error).rstrip('.')}")
        by_iso = {meaning.ccode for meaning in meanings_in("iso3").get(spelled.upper(), ())[:1]}
        if by_iso and ccodes[-1] not in by_iso and not declared:
            problem = "means one state to COW and another to ISO. Say --codes cow or --codes iso3"
            table.refuse(cell == position, header, problem)
        if not spelled.isdecimal():
            settled[spelled] = state_label(states, ccodes[-1])
    return np.array(ccodes)[cell]


def _members(
    table: Table, run: Run, year: Ints, keys: Keys, codes: CodeSystem | None
) -> tuple[Ints, dict[str, str]]:
    """COW's codes by (row, side, member), with 0 for none, and what names were taken for."""
    if not (headers := _state_headers(table, keys, codes)):
        return np.zeros((len(table), 2, 1), np.int64), {}
    parts = {}
    for header in headers:
        cell, spellings = pd.factorize(cells.as_text(table.cells(header)).fillna(""))
        parts[header] = cell, [[part.strip() for part in text.split("+")] for text in spellings]
    distinct = [listed for _, lists in parts.values() for listed in lists]
    lettered = any(character.isalpha() for listed in distinct for character in "".join(listed))
    by_name = lettered and codes in (None, "cow") and has_dyad_columns(table, keys)
    members = np.zeros((len(table), 2, max(map(len, distinct))), np.int16)
    states, settled = run.table(TableName.STATES), dict[str, str]()
    for k in range(members.shape[2]):
        # A side that has no kth member repeats its first, and that is struck out again below.
        kth = {
            header: pd.array([m[k % len(m)] for m in lists], "str").take(cell)
            for header, (cell, lists) in parts.items()
        }
        named = (
            replace(table, frame=pd.DataFrame(kth)) if by_name or members.shape[2] > 1 else table
        )
        if by_name:
            found = tuple(
                _by_cow_name(named, header, states, settled, bool(codes)) for header in headers
            )
        else:
            read = read_states(named, headers, year, codes, states=states["ccode"])
            read.refuse()
            found, settled = read.ccodes, settled | read.settled
        for side, (cell, lists) in enumerate(parts.values()):
            members[:, side, k] = found[side] * np.array([len(m) > k for m in lists])[cell]
    everyone = np.sort(members.reshape(len(table), -1), axis=1)
    twice = (np.diff(everyone, axis=1) == 0) & (everyone[:, 1:] > 0)
    for ccode in everyone[:, 1:][twice][:1]:
        problem = f"is in a row that names the same state twice: {state_label(states, ccode)}"
        table.refuse((twice & (everyone[:, 1:] == ccode)).any(axis=1), headers[1], problem)
    return members, settled


def _require_members(
    table: Table, members: Ints, year: Ints, world: World, run: Run, headers: Sequence[str]
) -> None:
    absent = (members > 0) & (world.find(members, year[:, None, None]) < 0)
    for side, header in enumerate(headers):
        lacking = absent[:, side] & ((members[:, side] > 0).sum(axis=1, keepdims=True) > 1)
        for ccode in members[:, side][lacking][:1]:
            problem = f"has a member that is not a state in that year: {lifetime(run, ccode)}"
            table.refuse((lacking & (members[:, side] == ccode)).any(axis=1), header, problem)


def _require_inputs(
    table: Table, cases: Cases, world: World, run: Run, keys: Keys, headers: Sequence[str]
) -> None:
    """Refuse a row with a value that neither the table nor the run has."""
    year_header = keys.year or "year"
    headers = headers or 2 * (year_header,)
    lacking = {
        (name, f"{name}_{side}", headers[s]): (
            np.isnan(cases.states[:, s, j]),
            cases.rows[:, s] < 0,
        )
        for s, side in enumerate("ab")
        for j, name in enumerate(world.scales.names)
        if name != "cinc"
    }
    for given, column in zip(cases.dyads.T, world.dyad_columns, strict=True):
        name = column.variable.name
        lacking[name, name, year_header] = np.isnan(given), cases.rows.min(axis=1) < 0
    covered = (
        run.table(TableName.COVERAGE).set_index("column")
        if run.has_table(TableName.COVERAGE)
        else None
    )
    for (name, header, key), (blank, unknown) in lacking.items():
        problem = (
            "is not a state of the run in that year"
            if key != year_header
            else "is in a row that names no two states of the run"
        )
        remedy = f"correct it, or for a made-up state give every input, such as {header}"
        table.refuse(blank & unknown, key, f"{problem}; {remedy}")
        if (
            covered is not None
            and name in covered.index
            and pd.notna(covered.at[name, "last_year"])
        ):
            source, first, last = covered.loc[name, ["table", "first_year", "last_year"]]
            carried = run.job.covariates[source].carry_forward
            outside = (cases.year < first) | ((cases.year > last) & (not carried))
            problem = f"is outside the years of {name}, {first} to {last}; give the row's {header}"
            table.refuse(blank & outside, year_header, problem)


@dataclass(frozen=True)
class CaseLayout:
    """How cases lie in a matrix: the year, each side's `members`, and then the `given` inputs."""

    members: int
    given: tuple[str, ...]

    def cases(self, X: Floats, world: World) -> Cases:
        year, members, inputs = np.hsplit(X, [1, 1 + 2 * self.members])
        named = members.astype(np.int64).reshape(len(X), 2, self.members)
        cases = Cases.of_states(world, year[:, 0].astype(np.int64), named)
        values = dict(zip(self.given, inputs.T, strict=True))
        for s, side in enumerate("ab"):
            for j, name in enumerate(world.scales.names):
                cases.states[:, s, j] = values.get(f"{name}_{side}", np.nan)
        for j, scale in enumerate(world.scales.dyads):
            cases.dyads[:, j] = values.get(scale.variable.name, np.nan)
        return cases


@dataclass(frozen=True)
class Reading:
    """What the user should know of how their table was read."""

    layout: CaseLayout
    rows: int
    given: dict[str, int]  # columns taken from the table: in how many rows they are new
    notes: list[str]  # what the user may have meant otherwise
    settled: dict[str, str]  # the states that names and abbreviations were taken for


def read_cases(
    table: Table, run: Run, models: StoredModels, keys: Keys, codes: CodeSystem | None
) -> tuple[Floats, Reading]:
    """The table as a matrix of cases, every one of which the run's models can score."""
    year_header = keys.year or "year"
    year, first, last = table.years(year_header), models.first_year, models.last_year
    outside = (year < first) | (year > last)
    table.refuse(outside, year_header, f"is outside the run's scoring years, {first} to {last}")
    members, settled = _members(table, run, year, keys, codes)
    scales = next(models.by_era(year[:1]))[1].world.scales
    inputs = {f"{s.variable.name}_{side}": s.variable for side in "ab" for s in scales.states}
    inputs |= {scale.variable.name: scale.variable for scale in scales.dyads}
    given = {h: _column(table, h, v, run.job) for h, v in inputs.items() if table.find(h)}
    layout = CaseLayout(members.shape[2], tuple(given))
    X = np.column_stack([year, members.reshape(len(table), -1), *given.values()])

    altered, notes = Counter(dict.fromkeys(given, 0)), set(table.notes)
    for rows, scorer in models.by_era(year):
        part, world = table if len(rows) == len(table) else table.where(rows), scorer.world
        cases, headers = layout.cases(X[rows], world), _state_headers(part, keys, codes)
        part.refuse(~np.isin(cases.year, world.year), year_header, "is a year without capabilities")
        _require_members(part, members[rows], cases.year, world, run, headers)
        _require_inputs(part, cases, world, run, keys, headers)
        if given and part.own.any():
            counts = (cases if part.own.all() else cases[part.own]).altered(world)
            altered.update({header: counts[header] for header in given})
        notes.update(_warnings(part, scorer, cases))
    return X, Reading(layout, int(table.own.sum()), dict(altered), sorted(notes), settled)


def _warnings(table: Table, scorer: CaseScorer, cases: Cases) -> Iterator[str]:
    world = scorer.world
    used = {term.variable for terms in scorer.model.terms.values() for term in terms}
    used |= set(COMPONENTS) if "cinc" in used else set()
    raw = world.scales.invert(world.draws[0])
    columns = [
        (name, f"{name}_{side}", cases.states[:, s, j], raw[:, j])
        for s, side in enumerate("ab")
        for j, name in enumerate(world.scales.names)
    ]
    for given, dyadic in zip(cases.dyads.T, world.dyad_columns, strict=True):
        name = dyadic.variable.name
        columns.append((name, name, given, np.r_[dyadic.values, dyadic.absent]))
    for name, header, given, known in columns:
        low, high = np.nanmin(known), np.nanmax(known)
        beyond = ~np.isclose(given.clip(low, high), given, equal_nan=True)
        if beyond.any():
            yield f"{header} has values outside the run's, {low:g} to {high:g}; check its units."
        if table.find(header) and name not in used:
            yield f"{header} changes nothing, since no candidate that has weight uses it."
    for name in world.scales.names:
        for suffix in ("", "1", "2", "_1", "_2", "a", "b"):
            if unused := table.find(name + suffix):
                yield f"{unused} is not used. To use it, call it {name}_a or {name}_b."
    inputs = [header for _, header, _, _ in columns]
    for header in map(plain, table.frame.columns):
        if header not in inputs and (near := difflib.get_close_matches(header, inputs, 1, 0.85)):
            yield f"{header} is not used. Did you mean {near[0]}?"
