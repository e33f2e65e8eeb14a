"""Covariate tables, joined to the panel's state-years and dyad-years."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError, counted
from doe_dask.data import derived_covariates as derived
from doe_dask.data.shapes import is_static, keyed_rows
from doe_dask.data.states import state_labels
from doe_dask.data.study import COMPONENTS, DyadColumn, Study, dyad_keys
from doe_dask.data.tables.table import Table
from doe_dask.data.units import LONG_GAP, TableUnits, lay_out
from doe_dask.data.variables import (
    POLITY_MISSING,
    Values,
    apparent_missing_codes,
    read_variable,
    written,
)
from doe_dask.job.input_schema import Covariates
from doe_dask.job.schema import Job


@dataclass(frozen=True)
class Coverage:
    """A row of `Study.coverage`."""

    column: str
    table: str
    unit: str
    rows: int
    rows_matched: int  # those whose states are in the capabilities, in the row's own year
    unmatched_codes: tuple[int, ...]  # of COW's states that the capabilities lack
    first_year: int | None  # lag applied; None in a static table
    last_year: int | None  # of the source
    share_missing: float  # of the state-years or directed dyad-years in the years in use
    minimum: float  # NaN for categories
    maximum: float
    levels: tuple[str, ...]
    long_gaps: tuple[str, ...]  # such as "Russia (365) 1922-1991", the longest first
    carried_to: int | None  # the last year in use, if the values of `last_year` serve until then
    rows_left_out: int  # of those not matched, the ones that name no state of COW's, or no year
    left_out: tuple[str, ...]  # their numbers by cause, with the codes


@dataclass(frozen=True)
class ValuesInUse:
    share_missing: float
    minimum: float
    maximum: float
    lacking: Bools  # the state-years without a value, or without one for any pair of theirs


def values_in_use(column: DyadColumn, state_years: pd.DataFrame, dyadic: bool) -> ValuesInUse:
    """`state_years` are rows of the panel. Going a year at a time saves memory."""
    ccode, year = state_years["ccode"].to_numpy(), state_years["year"].to_numpy()
    lacking, missing, total = np.zeros(len(year), bool), 0, 0
    low = high = np.nan
    for one_year in np.unique(year):
        states = ccode[year == one_year]
        a, b = np.meshgrid(states, states, indexing="ij") if dyadic else (states[:, None],) * 2
        grid = column.lookup(a, b, np.full(a.shape, one_year))
        values: Floats = grid[a != b] if dyadic else grid.ravel()
        gaps = np.isnan(grid) | (dyadic & (a == b))
        lacking[year == one_year] = (gaps & gaps.T if dyadic else gaps).all(axis=1)
        missing, total = missing + int(np.isnan(values).sum()), total + len(values)
        low, high = np.fmin.reduce(values, initial=low), np.fmax.reduce(values, initial=high)
    if column.variable.kind == "categorical":
        low = high = np.nan
    return ValuesInUse(missing / max(total, 1), float(low), float(high), lacking)


def long_gaps(state_years: pd.DataFrame, lacking: Bools, labels: dict[int, str]) -> tuple[str, ...]:
    """The stretches of `LONG_GAP` years or more without a value, and states that never have one."""
    rows = state_years[["ccode", "year"]].assign(lacking=lacking).sort_values(["ccode", "year"])
    stretch = (rows[["ccode", "lacking"]].diff() != 0).any(axis=1).cumsum()
    rows["never"] = rows.groupby("ccode")["lacking"].transform("all")
    stretches = rows[rows["lacking"]].groupby([stretch, "ccode", "never"])["year"]
    gaps = stretches.agg(["min", "max", "size"]).reset_index(["ccode", "never"])
    gaps = gaps[gaps["never"] | (gaps["size"] >= LONG_GAP)]
    gaps = gaps.sort_values("size", ascending=False, kind="stable")
    return tuple(f"{labels[c]} {a}-{b}" for c, a, b in gaps[["ccode", "min", "max"]].to_numpy())


_SHARE_OF_FULLEST_YEAR = 0.1
BUILT_IN = (
    *COMPONENTS,
    *("cinc", "capabilities", "ccode", "ccode_a", "ccode_b", "year", "end_year"),
    *("event", "outcome", "imputation", "imputed", "projected"),
)


def check_covariates(covariates: Mapping[str, Covariates]) -> None:
    """The mistakes that show without opening a file."""
    owners = dict.fromkeys(BUILT_IN, "a built-in column")
    for table, spec in covariates.items():
        for name in spec.columns:
            if owner := owners.get(name.casefold()):
                raise InputError(
                    f"covariates.{table}.columns.{name} has the name of {owner}. Give it another, "
                    f'and keep the file\'s header with source = "{name}".'
                )
            owners[name.casefold()] = f"a column of covariates.{table}"
        if spec.ready_made in derived.COMPUTED_FOR_PAIRS:
            derived.check_computed(spec, f"covariates.{table}")
        lagged = any(column.lag for column in spec.columns.values())
        if is_static(spec) and (lagged or spec.years or spec.carry_forward):
            raise InputError(
                f"covariates.{table}: the unit {spec.unit!r} has no years, "
                "so it takes no lag, years or carry_forward."
            )
        if spec.blank_end and not spec.unit.endswith("-spell"):
            raise InputError(f"covariates.{table}.blank_end means nothing without spells.")
        usable = {"ccode_a", "ccode_b"} if spec.dyadic else {"ccode"}
        usable |= {"year": {"year"}, "spell": {"start", "end"}}.get(spec.unit.split("-")[-1], set())
        if unused := sorted(set(spec.keys.model_dump(exclude_none=True)) - usable):
            raise InputError(
                f"covariates.{table}.keys.{unused[0]} means nothing for the unit {spec.unit!r}, "
                f"whose keys are {', '.join(sorted(usable))}."
            )


def add_covariates(study: Study, job: Job, tables: Iterator[tuple[str, Table]]) -> Study:
    """`tables` gives each of the job's covariate tables with its key under `covariates`."""
    panel, labels = study.panel, state_labels(study.states)
    ccode, year = panel["ccode"].to_numpy(), panel["year"].to_numpy()
    needed = {"data.years": (int(study.events["year"].min()), int(study.events["year"].max()))}
    if job.scoring.universe:
        needed["scoring.years"] = study.scoring_years
    in_use = panel[np.any([(year >= a) & (year <= b) for a, b in needed.values()], axis=0)]
    joined, variables, dyadic, coverage, notes = {}, [], [], [], list(study.notes)
    for key, table in tables:
        spec, place = job.covariates[key], f"covariates.{key}"
        if spec.ready_made in derived.COMPUTED_FOR_PAIRS:
            units, columns = derived.computed_columns(table, spec, panel, place)
        else:
            units, columns = _columns(derived.prepared(table, spec), spec, panel, place)
        notes += [f"{place}: {note}" for note in units.notes]
        for column in columns:
            variable = column.variable
            _require_years(table, spec, column, needed, place)
            if spec.dyadic:
                dyadic.append(column)
            else:
                variables.append(variable)
                joined[variable.name] = column.lookup(ccode, ccode, year)
            found = values_in_use(column, in_use, spec.dyadic)
            if found.share_missing == 1 or not units.rows_matched:
                raise InputError(
                    f"{table.name} has no value of {variable.name!r} for any state and year in "
                    f"use. Check the unit, the keys and the codes of {place}."
                    + "".join(f" {note}" for note in units.notes)
                )
            # The allies' column runs on with each year's capabilities, but its pacts do not.
            last = units.years[1] if spec.ready_made == "allies" else column.last_year
            end = int(in_use["year"].max())
            carried_to = end if spec.carry_forward and 0 < last < end else None
            if carried_to and last == column.last_year:
                notes.append(f"{place}: {variable.name} keeps its values of {last} from then on.")
            matches = units.rows, units.rows_matched, units.unmatched_codes
            dated = not is_static(spec)
            years = column.first_year if dated else None, last if dated else None
            values = found.share_missing, found.minimum, found.maximum, variable.levels
            causes = tuple(f"{count:,} where {cause}" for cause, count in units.left_out.items())
            gaps, lost = long_gaps(in_use, found.lacking, labels), sum(units.left_out.values())
            row = *matches, *years, *values, gaps, carried_to, lost, causes
            coverage.append(Coverage(variable.name, key, spec.unit, *row))
    report = pd.DataFrame(map(asdict, coverage), columns=list(Coverage.__annotations__))
    return replace(
        study,
        panel=pd.concat([panel, pd.DataFrame(joined, index=panel.index)], axis=1),
        country_covariates=tuple(variables),
        dyad_covariates=tuple(dyadic),
        coverage=report.astype(dict.fromkeys(["first_year", "last_year", "carried_to"], "Int64")),
        notes=tuple(notes),
    )


def _read_column(table: Table, spec: Covariates, name: str, place: str) -> Values:
    column, key = spec.columns[name], f"{place}.columns.{name}"
    if spec.codes == "polity":
        known = [code for code in POLITY_MISSING if code not in column.not_missing]
        column = column.model_copy(update={"missing": [*column.missing, *known]})
    values = read_variable(table, name, column, key)
    apparent = apparent_missing_codes(values.by_row) if column.type == "numeric" else []
    if codes := [code for code in apparent if code not in column.not_missing]:
        is_code = np.asarray(np.isclose(values.by_row[:, None], codes, rtol=1e-7).any(axis=1))
        others = values.by_row[~is_code]
        table.refuse(
            is_code,
            values.header,
            f"looks like a code for a missing value, beside values from {np.nanmin(others):g} to "
            f"{np.nanmax(others):g}. If so, add {written(codes)} to {key}.missing. If these are "
            f"real values, set {key}.not_missing = {written([*column.not_missing, *codes])}",
        )
    return values


def _columns(
    table: Table, spec: Covariates, panel: pd.DataFrame, place: str
) -> tuple[TableUnits, list[DyadColumn]]:
    """A country's column is held as that of the dyad it forms with itself, to share `lookup`."""
    keyed = keyed_rows(table, spec, panel, place)
    read = [_read_column(keyed.table, spec, name, place) for name in spec.columns]
    units = lay_out(keyed, spec, read, panel, place)
    keys_by_lag = {
        lag: dyad_keys(units.ccode_a, units.ccode_b, units.year + lag)
        for lag in {column.lag for column in spec.columns.values()}
    }
    columns = []
    for options, values, by_key in zip(spec.columns.values(), read, units.values, strict=True):
        if np.isnan(by_key).all():
            raise InputError(f"{table.name}: the column {values.header!r} has no values.")
        first, last = _years_covered(table, spec, units, by_key, values.absent, panel)
        column = DyadColumn(
            variable=values.variable,
            directed=spec.unit.startswith("directed"),
            keys=keys_by_lag[options.lag],
            values=np.where(units.withheld, np.nan, by_key),
            absent=values.absent,
            first_year=first + options.lag,
            last_year=last + options.lag,
            carry_forward=spec.carry_forward or is_static(spec),
        )
        if spec.carry_forward and not np.isnan(values.absent):
            column = _with_gaps_for_new_states(column, last, panel, spec.dyadic)
        columns.append(column)
    return units, columns


def _years_covered(
    table: Table,
    spec: Covariates,
    units: TableUnits,
    by_key: Floats,
    absent: float,
    panel: pd.DataFrame,
) -> tuple[int, int]:
    """A column often covers less than its table does, and its empty years must not be imputed."""
    if spec.years or is_static(spec):
        first, last = spec.years or units.years
        return first, last
    observed = units.year[~np.isnan(by_key)]
    if np.isnan(absent):
        observed = _without_stragglers(observed, panel, spec.dyadic)
    elif spec.unit.endswith("year"):
        _require_every_year(table, units)
    # Spells are laid out only to the panel's last year, so the table's own years may go further.
    first, last = units.years
    if observed.min() > units.year.min():
        first = int(observed.min())
    if observed.max() < units.year.max():
        last = int(observed.max())
    return first, last


def _without_stragglers(observed: Ints, panel: pd.DataFrame, dyadic: bool) -> Ints:
    """A straggler does not extend a source: after 2018, Polity codes one state alone."""
    years, counts = np.unique(observed, return_counts=True)
    states = panel.groupby("year").size()
    shares = counts / np.interp(years, states.index, states) ** (2 if dyadic else 1)
    return years[shares >= _SHARE_OF_FULLEST_YEAR * shares.max()]


def _require_every_year(table: Table, units: TableUnits) -> None:
    first, last = units.years
    if len(empty := np.setdiff1d(np.arange(first, last + 1), units.year)):
        raise InputError(
            f"{table.name} has no row at all in {counted(len(empty), 'year')}, from {empty[0]}. "
            f"If the absent value truly holds then, give the table years = [{first}, {last}]. If "
            "those years were not surveyed, write the table as spells."
        )


def _with_gaps_for_new_states(
    column: DyadColumn, last: int, panel: pd.DataFrame, dyadic: bool
) -> DyadColumn:
    """A state founded after the table's last year is unknown to it, not absent from it."""
    later = panel["ccode"][panel["year"] > last].unique()
    new = np.setdiff1d(later, panel["ccode"][panel["year"] == max(last, panel["year"].min())])
    a, b = (grid.ravel() for grid in np.meshgrid(new, later)) if dyadic else (new, new)
    gaps = dyad_keys(np.r_[a, b], np.r_[b, a], column.last_year)
    if not len(gaps):
        return column
    keys, first = np.unique(np.r_[column.keys, gaps], return_index=True)
    values = np.r_[column.values, np.full(len(gaps), np.nan)]
    return replace(column, keys=keys, values=values[first])


def _require_years(
    table: Table,
    spec: Covariates,
    column: DyadColumn,
    needed: dict[str, tuple[int, int]],
    place: str,
) -> None:
    if not column.last_year:
        return
    problems, remedies, ends_early = [], [], False
    for setting, (first, last) in needed.items():
        start = max(first, column.first_year)
        end = last if column.carry_forward else min(last, column.last_year)
        if (start, end) != (first, last):
            use = "trains on" if setting == "data.years" else "scores"
            problems.append(f"{use} {first} to {last}")
            years = f"= [{start}, {end}]" if start <= end else "to years that it covers"
            remedies.append(f"{setting} {years}")
            ends_early |= end < last
    if not problems:
        return
    name, advice = column.variable.name, f"Set {' and '.join(remedies)}."
    lag, earliest = spec.columns[name].lag, min(first for first, _ in needed.values())
    if spec.unit.endswith("-spell") and earliest < column.first_year:
        # A list of treaties starts with the first treaty, which says nothing of what it surveyed.
        absent = f" and {place}.columns.{name}.absent to the value outside a spell"
        advice = (
            f"If no spell began before {column.first_year - lag}, set {place}.years = "
            f"[{earliest - lag}, {column.last_year - lag}]{absent * bool(np.isnan(column.absent))}"
            f", and no dispute is lost. If earlier spells are not listed, s{advice[1:]}"
        )
    if ends_early:
        advice += f" Or repeat its last year's values with {place}.carry_forward = true."
    raise InputError(
        f"{table.name} covers {name!r} from {column.first_year} to {column.last_year} (after any "
        f"lag), but the job {' and '.join(problems)}. {advice}"
    )
