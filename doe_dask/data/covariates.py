"""Covariate tables, joined to the panel's state-years and dyad-years."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.study import COMPONENTS, DyadColumn, Study, dyad_keys
from doe_dask.data.tables.table import Table
from doe_dask.data.units import TableUnits, is_static, lay_out
from doe_dask.data.variables import LISTED, Values, read_variable
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Covariates
from doe_dask.job.schema import Job

_SHARE_OF_FULLEST_YEAR = 0.1
BUILT_IN = (
    *COMPONENTS,
    *("cinc", "capabilities", "ccode", "ccode_a", "ccode_b", "year", "end_year"),
    *("event", "outcome", "imputation", "imputed", "projected"),
)


@dataclass(frozen=True)
class Coverage:
    """A row of `Study.coverage`."""

    column: str
    table: str
    unit: str
    rows: int
    rows_matched: int  # those whose states are in the capabilities, in the row's own year
    unmatched_codes: tuple[int, ...]
    first_year: int | None  # lag applied; None in a static table
    last_year: int | None
    share_missing: float  # of the state-years or directed dyad-years in the years in use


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
        lagged = any(column.lag for column in spec.columns.values())
        if is_static(spec) and (lagged or spec.years or spec.carry_forward):
            raise InputError(
                f"covariates.{table}: the unit {spec.unit!r} has no years, "
                "so it takes no lag, years or carry_forward."
            )
        usable = {"ccode_a", "ccode_b"} if "dyad" in spec.unit else {"ccode"}
        usable |= {"year": {"year"}, "spell": {"start", "end"}}.get(spec.unit.split("-")[-1], set())
        if unused := sorted(set(spec.keys.model_dump(exclude_none=True)) - usable):
            raise InputError(
                f"covariates.{table}.keys.{unused[0]} means nothing for the unit {spec.unit!r}, "
                f"whose keys are {', '.join(sorted(usable))}."
            )


def add_covariates(study: Study, job: Job, tables: Iterator[tuple[str, Table]]) -> Study:
    """`tables` gives each of the job's covariate tables with its key under `covariates`."""
    panel = study.panel
    ccode, year = panel["ccode"].to_numpy(), panel["year"].to_numpy()
    needed = {"data.years": (int(study.events["year"].min()), int(study.events["year"].max()))}
    if job.scoring.universe:
        needed["scoring.years"] = study.scoring_years
    in_use = np.any([(year >= first) & (year <= last) for first, last in needed.values()], axis=0)
    joined, variables, dyadic, coverage = {}, [], [], []
    for key, table in tables:
        spec = job.covariates[key]
        layout, columns = _columns(table, key, spec, panel)
        for column in columns:
            name = column.variable.name
            _require_years(table, key, column, needed)
            if "dyad" in spec.unit:
                dyadic.append(column)
                share_missing = _share_of_dyads_missing(column, ccode[in_use], year[in_use])
            else:
                variables.append(column.variable)
                joined[name] = column.lookup(ccode, ccode, year)
                share_missing = float(np.isnan(joined[name][in_use]).mean())
            if share_missing == 1 or not layout.rows_matched:
                raise InputError(
                    f"{table.name} has no value of {name!r} for any state and year in use. "
                    "Check that its codes are COW's and that the unit and keys are right."
                )
            matches = len(table), layout.rows_matched, layout.unmatched_codes
            years = column.first_year or None, column.last_year or None
            coverage.append(Coverage(name, key, spec.unit, *matches, *years, share_missing))
    report = pd.DataFrame(map(asdict, coverage), columns=list(Coverage.__annotations__))
    return replace(
        study,
        panel=pd.concat([panel, pd.DataFrame(joined, index=panel.index)], axis=1),
        country_covariates=tuple(variables),
        dyad_covariates=tuple(dyadic),
        coverage=report.astype({"first_year": "Int64", "last_year": "Int64"}),
    )


def _columns(
    table: Table, key: str, spec: Covariates, panel: pd.DataFrame
) -> tuple[TableUnits, list[DyadColumn]]:
    """A country's column is held as that of the dyad it forms with itself, to share `lookup`."""
    read = [
        read_variable(table, name, column, f"covariates.{key}.columns.{name}")
        for name, column in spec.columns.items()
    ]
    layout = lay_out(table, spec, [v for v in read if v.header != LISTED], panel)
    keys_by_lag = {
        lag: dyad_keys(layout.ccode_a, layout.ccode_b, layout.year + lag)
        for lag in {column.lag for column in spec.columns.values()}
    }
    columns = []
    for options in spec.columns.values():
        values = read.pop(0)  # frees each copy as its sorted one is made
        by_key = values.by_row[layout.rows]
        first, last = _years_covered(table, spec, layout, values, panel)
        column = DyadColumn(
            variable=values.variable,
            directed=spec.unit.startswith("directed"),
            keys=keys_by_lag[options.lag],
            values=by_key,
            absent=values.absent,
            first_year=first + options.lag,
            last_year=last + options.lag,
            carry_forward=spec.carry_forward,
        )
        if spec.carry_forward and not np.isnan(values.absent):
            column = _with_gaps_for_new_states(column, last, panel, "dyad" in spec.unit)
        columns.append(column)
    return layout, columns


def _years_covered(
    table: Table, spec: Covariates, layout: TableUnits, values: Values, panel: pd.DataFrame
) -> tuple[int, int]:
    """A column often covers less than its table does, and its empty years must not be imputed."""
    observed = layout.year[~np.isnan(values.by_row[layout.rows])]
    if not len(observed):
        raise InputError(f"{table.name}: the column {values.header!r} has no values.")
    if spec.years:
        return spec.years[0], spec.years[1]
    if np.isnan(values.absent):
        observed = _without_stragglers(observed, panel, "dyad" in spec.unit)
    elif spec.unit.endswith("year"):
        _require_every_year(table, layout)
    # Spells are laid out only to the panel's last year, so the table's own years may go further.
    first, last = layout.years
    if observed.min() > layout.year.min():
        first = int(observed.min())
    if observed.max() < layout.year.max():
        last = int(observed.max())
    return first, last


def _without_stragglers(observed: Ints, panel: pd.DataFrame, dyadic: bool) -> Ints:
    """A straggler does not extend a source: after 2018, Polity codes one state alone."""
    years, counts = np.unique(observed, return_counts=True)
    states = panel.groupby("year").size()
    shares = counts / np.interp(years, states.index, states) ** (2 if dyadic else 1)
    return years[shares >= _SHARE_OF_FULLEST_YEAR * shares.max()]


def _require_every_year(table: Table, layout: TableUnits) -> None:
    first, last = layout.years
    if len(empty := np.setdiff1d(np.arange(first, last + 1), layout.year)):
        raise InputError(
            f"{table.name} has no row at all in {len(empty)} year(s), the first being {empty[0]}. "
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
    table: Table, key: str, column: DyadColumn, needed: dict[str, tuple[int, int]]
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
    if problems:
        carry = f" Or repeat its last year's values with covariates.{key}.carry_forward = true."
        raise InputError(
            f"{table.name} covers {column.variable.name!r} from {column.first_year} to "
            f"{column.last_year} (after any lag), but the job {' and '.join(problems)}. "
            f"Set {' and '.join(remedies)}.{carry if ends_early else ''}"
        )


def _share_of_dyads_missing(column: DyadColumn, ccode: Ints, year: Ints) -> float:
    missing = total = 0
    for one_year in np.unique(year):
        states = ccode[year == one_year]
        a, b = np.repeat(states, len(states)), np.tile(states, len(states))
        values = column.lookup(a, b, np.full(len(a), one_year))[a != b]
        missing, total = missing + int(np.isnan(values).sum()), total + len(values)
    return missing / max(total, 1)
