"""The user's table as cases for a stored model to score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats, Ints
from doe_dask.data.capabilities import COW_MISSING
from doe_dask.data.study import COMPONENTS, Variable
from doe_dask.data.tables import Table
from doe_dask.data.tables.keys import dyad_columns, has_dyad_columns
from doe_dask.data.variables import read_variable
from doe_dask.ensemble.cases import Cases, CaseScorer
from doe_dask.features.world import World
from doe_dask.job.input_schema import Column, Keys
from doe_dask.job.schema import Job
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_CAPABILITIES = (*COMPONENTS, "cinc")


def _column(table: Table, header: str, variable: Variable, job: Job) -> Floats:
    """The table's values of a variable, on the raw scale; all NaN if it has no such column."""
    if table.find(header) is None:
        return np.full(len(table), np.nan)
    if variable.name in _CAPABILITIES:
        values = table.numbers(header, missing=COW_MISSING)
        table.refuse(values < 0, header, "is negative; give the raw value, in COW's units")
        if variable.name == "cinc":
            table.refuse((values == 0) | (values > 1), header, "is not a share above 0 and up to 1")
        return values
    key, declared = next(
        (f"covariates.{name}.columns.{variable.name}", own.columns[variable.name])
        for name, own in job.covariates.items()
        if variable.name in own.columns
    )
    if variable.kind != "categorical":
        spec = Column(type=declared.type, transform=declared.transform, missing=declared.missing)
        return read_variable(table, header, spec, key).by_row
    text = table.text(header, missing=declared.missing)
    level = pd.Index(variable.levels).get_indexer(text)
    known = ", ".join(map(repr, variable.levels))
    table.refuse((level < 0) & text.notna().to_numpy(), header, f"is not one of {known}")
    return np.where(level < 0, np.nan, level)


def _world_rows(table: Table, world: World, year: Ints, keys: Keys) -> Ints:
    if not has_dyad_columns(table, keys):
        return np.full((len(table), 2), -1)
    headers = dyad_columns(table, keys)
    a, b = (table.codes(header) for header in headers)
    table.refuse(a == b, headers[1], "is the same state as side A")
    return np.c_[world.find(a, year), world.find(b, year)]


def _require_inputs(table: Table, cases: Cases, world: World, run: Run, keys: Keys) -> None:
    """Refuse a row with a value that neither the table nor the run has."""
    year_header = keys.year or "year"
    headers = dyad_columns(table, keys) if has_dyad_columns(table, keys) else 2 * (year_header,)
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
        table.refuse(blank & unknown, key, f"{problem}; correct it, or give the row's {header}")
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


def read_cases(table: Table, world: World, run: Run, keys: Keys) -> Cases:
    job, year = run.job, table.years(keys.year or "year")
    table.refuse(~np.isin(year, world.year), keys.year or "year", "is a year without capabilities")
    states = [
        [_column(table, f"{s.variable.name}_{side}", s.variable, job) for s in world.scales.states]
        for side in "ab"
    ]
    dyads = [_column(table, s.variable.name, s.variable, job) for s in world.scales.dyads]
    cases = Cases(
        year,
        _world_rows(table, world, year, keys),
        np.array(states).transpose(2, 0, 1),
        np.array(dyads).reshape(len(dyads), len(table)).T,
    )
    _require_inputs(table, cases, world, run, keys)
    return cases


def what_if_warnings(table: Table, scorer: CaseScorer, cases: Cases) -> Iterator[str]:
    world = scorer.world
    used = {term.variable for terms in scorer.model.terms.values() for term in terms}
    used |= set(COMPONENTS) if "cinc" in used else set()
    raw = world.scales.invert(world.draws[0])
    columns = [
        (name, f"{name}_{side}", cases.states[:, s, j], raw[:, j])
        for s, side in enumerate("ab")
        for j, name in enumerate(world.scales.names)
    ]
    for given, own in zip(cases.dyads.T, world.dyad_columns, strict=True):
        columns.append((own.variable.name, own.variable.name, given, np.r_[own.values, own.absent]))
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
