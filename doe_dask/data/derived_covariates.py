"""The ready-made covariates, computed from their publishers' files."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.shapes import keyed_rows
from doe_dask.data.study import DyadColumn, Variable, dyad_keys
from doe_dask.data.tables.table import Table
from doe_dask.data.units import TableUnits, lay_out
from doe_dask.data.variables import read_variable
from doe_dask.job.input_schema import Column, Covariates
from doe_dask.job.loading import ready_made_table

EARTH_RADIUS_KM = 6371.0088
# These are computed for each pair, and not read as a user's table would be.
COMPUTED_FOR_PAIRS = ("distance", "allies")
# The file gives these states under $12 a head, a thousandth or so of their neighbours' income. All
# were later absorbed, so a model would read their defeats off the error.
_GDP_TOO_SMALL = (240, 245, 267, 269, 271, 273, 275, 280, 327, 329, 332, 335, 337, 730, 817)


def check_computed(spec: Covariates, place: str) -> None:
    """Refuse a setting that the computation would ignore."""
    free = {"file": True, "source": True, "citation": True, "carry_forward": True}
    ignored: Any = {**free, "columns": {"__all__": {"sign", "transform"}}}
    usual = Covariates.model_validate(ready_made_table(str(spec.ready_made)))
    changed = spec.model_dump(exclude=ignored) != usual.model_dump(exclude=ignored)
    if changed or any(column.transform == "log" for column in spec.columns.values()):
        raise InputError(
            f"{place} is computed, so only {', '.join(free)} and a column's sign and transform "
            "can be changed. The transform cannot be log, since 0 is a possible value."
        )


def prepared(table: Table, spec: Covariates) -> Table:
    """The published table with the columns that the ready-made one asks for."""
    match spec.ready_made:
        case "gdp":  # in dollars rather than logs, so that a coalition's can be added up
            added = {"gdp": np.exp(_logged_product(table, "wbgdp2011est"))}
        case "sdp":
            added = {"sdp": np.expm1(_logged_product(table, "sdpest"))}
        case "major_power":  # from the next 1 January, since the status may be that year's prize
            late = (table.numbers("stmonth") > 1) | (table.numbers("stday") > 1)
            added = {"start": table.years("styear") + late}
        case _:
            return table
    return replace(table, frame=table.frame.assign(**added))


def _logged_product(table: Table, header: str) -> Floats:
    return np.where(np.isin(table.codes("ccode"), _GDP_TOO_SMALL), np.nan, table.numbers(header))


def computed_columns(
    table: Table, spec: Covariates, panel: pd.DataFrame, place: str
) -> tuple[TableUnits, list[DyadColumn]]:
    """The table's rows as they were matched, and the columns computed from them."""
    variables = [Variable(name, transform=c.transform) for name, c in spec.columns.items()]
    if spec.ready_made == "distance":
        units = _read(table, "country-spell", ["lat", "lng"], panel, place)
        return units, [_distances(units, variables[0], spec.carry_forward)]
    units = _read(table, "directed-dyad-year", ["atop_defense"], panel, place)
    if spec.carry_forward and units.years[1] < panel["year"].max():
        units.notes.append(f"the pacts of {units.years[1]} are taken to hold from then on.")
    return units, _allies(units, panel, variables, spec.carry_forward)


def _read(
    table: Table, unit: str, headers: list[str], panel: pd.DataFrame, place: str
) -> TableUnits:
    columns = dict.fromkeys(headers, Column())
    spec = Covariates.model_validate({"file": "", "unit": unit, "columns": columns})
    keyed = keyed_rows(table, spec, panel, place)
    values = [read_variable(keyed.table, header, Column(), place) for header in headers]
    return lay_out(keyed, spec, values, panel, place)


def great_circle_km(lat_a: Floats, lng_a: Floats, lat_b: Floats, lng_b: Floats) -> Floats:
    """The haversine distance between points given in degrees."""
    north, east = np.radians(lat_b - lat_a), np.radians(lng_b - lng_a)
    shrink = np.cos(np.radians(lat_a)) * np.cos(np.radians(lat_b))
    haversine = np.sin(north / 2) ** 2 + shrink * np.sin(east / 2) ** 2
    return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(max=1))))


def _distances(capitals: TableUnits, variable: Variable, carry_forward: bool) -> DyadColumn:
    """A pair has a key only for the years in which one of its capitals is new."""
    lat, lng = capitals.values
    ccode, year = capitals.ccode_a, capitals.year
    same = (np.diff(ccode) == 0) & (np.diff(year) == 1) & (np.diff(lat) == 0) & (np.diff(lng) == 0)
    rows = pd.DataFrame({"row": np.arange(len(year)), "year": year})
    pairs = rows[np.r_[True, ~same]].merge(rows, on="year")[["row_x", "row_y"]].to_numpy()
    a, b = np.r_[pairs, pairs[:, ::-1]].T
    keys, first = np.unique(dyad_keys(ccode[a], ccode[b], year[a]), return_index=True)
    a, b = a[first], b[first]
    values = great_circle_km(lat[a], lng[a], lat[b], lng[b])
    return DyadColumn(
        variable, False, keys, values, np.nan, *capitals.years, carry_forward, layout="changes"
    )


def _allies(
    pacts: TableUnits, panel: pd.DataFrame, variables: list[Variable], carry_forward: bool
) -> list[DyadColumn]:
    """Percent of the world's capabilities that is pledged to each side, less the opponent's."""
    # In ATOP's directed rows, the first state promises to defend the second.
    pledges = pd.DataFrame({"ally": pacts.ccode_a, "state": pacts.ccode_b, "year": pacts.year})
    pledges = pledges[pacts.values[0] == 1]
    # Only a pact that was in force when the year began: a dispute may lead to a later one.
    pledges = pledges.merge(pledges.assign(year=pledges["year"] + 1))
    first, last = pacts.years[0] + 1, pacts.years[1]
    if carry_forward:  # the last pacts hold, with each year's own capabilities
        final = pledges[pledges["year"] == last]
        later = range(last + 1, panel["year"].max() + 1)
        pledges = pd.concat([pledges, *(final.assign(year=year) for year in later)])
        last = max([last, *later])
    shares = panel[["ccode", "year"]].assign(percent=100 * panel["cinc"].fillna(0))
    pledges = pledges.merge(shares.rename(columns={"ccode": "ally"}))
    total = pledges.groupby(["state", "year"])["percent"].transform("sum").to_numpy()
    state, ally, year = pledges[["state", "ally", "year"]].to_numpy(np.int64).T
    values = np.r_[total, (total - pledges["percent"].to_numpy()).clip(0)]
    defended: Ints = np.r_[state, state]
    opponent: Ints = np.r_[np.zeros_like(ally), ally]
    columns = []
    for variable in variables:
        is_a = variable.name == "allies_a"
        sides = (defended, opponent) if is_a else (opponent, defended)
        keys, at = np.unique(dyad_keys(*sides, np.r_[year, year]), return_index=True)
        column = DyadColumn(variable, True, keys, values[at], 0.0, first, last, carry_forward)
        columns.append(replace(column, layout="by_a" if is_a else "by_b"))
    return columns
