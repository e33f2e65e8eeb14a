"""The report's outputs and its input sets (Appendix 3), a row a reference year."""

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Floats, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import COMPONENTS
from doe_dask.data.tables.table import Table
from doe_dask.forecast.history import count_spells, dispute_spells
from doe_dask.forecast.trend import WINDOW, change, lagged, rolling_trend, trailing

WAR_FILES = {
    "interstate_wars": "Inter-StateWarData_v4.0.csv",
    "intrastate_wars": "Intra-StateWarData_v4.1.csv#encoding=cp1252",
}
USA = 2
# Appendix 4's list, in all their years as states. Germany is 255 and 260.
MAJORS = np.array([200, 220, 255, 260, 300, 325, 365, 740])
YEARS = np.arange(1816, 1992)  # the last reference year is 1990
SCALE = {"dm_pr": 1000.0, "r_pr": 10.0, "s_pr": 10.0}  # as Table 7 prints them
USE_OF_FORCE = 4


def _usa_logs(panel: pd.DataFrame) -> dict[str, Floats]:
    usa = panel[panel["ccode"] == USA].set_index("year").reindex(YEARS)
    for name in (name for name in COMPONENTS if name != "upop"):
        if len(lacking := YEARS[~(usa[name] > 0)]):
            raise InputError(
                f"the reproduction needs the USA's {name} above zero from {YEARS[0]} to "
                f"{YEARS[-1]}, and data.capabilities lacks it in {lacking[0]}. Use an NMC release."
            )
    return {name: np.log10(usa[name].to_numpy()) for name in COMPONENTS if name != "upop"}


def _war_spells(wars: Table, wanted: Bools) -> pd.DataFrame:
    wars = wars.where(wanted)
    end = np.maximum(wars.integers("endyear1"), wars.integers("endyear2"))
    spells = {"ccode": USA, "start": wars.years("startyear1"), "end": np.where(end > 0, end, 9999)}
    by_war = pd.DataFrame(spells).groupby(wars.integers("warnum"))
    return by_war.agg({"ccode": "first", "start": "min", "end": "max"})


def _count(spells: pd.DataFrame, ccodes: Ints) -> Floats:
    return count_spells(spells, ccodes, YEARS).sum(axis=1)


def _with_lags(counts: Floats, last: int) -> list[Floats]:
    return [lagged(counts, lag, 0.0) for lag in range(last + 1)]


def _usa_conflicts(
    disputes: pd.DataFrame, interstate: Table, intrastate: Table
) -> dict[str, list[Floats]]:
    usa = np.array([USA])
    at_home = (intrastate.numbers("ccodea") == USA) & (intrastate.numbers("intnl") == 0)
    civil = _count(_war_spells(intrastate, at_home), usa)
    wars = _count(_war_spells(interstate, interstate.integers("ccode") == USA), usa)[1] + civil[1]
    starts, under_way = _count(disputes, usa)[0] + civil[0], [wars, change(wars)]
    return {"cus_1": under_way + _with_lags(starts, 3), "cus_2": under_way + _with_lags(starts, 8)}


def _major_powers(
    panel: pd.DataFrame, disputes: pd.DataFrame, hostility: Floats
) -> dict[str, list[Floats]]:
    majors = panel[panel["ccode"].isin(MAJORS)]
    personnel = majors.groupby("ccode")["milper"].ffill().groupby(majors["year"]).sum()
    growth = change(np.log10(1 + personnel.reindex(YEARS, fill_value=0).to_numpy()))
    entries = _count(disputes, MAJORS)[0]
    clashes = _count(disputes[hostility >= USE_OF_FORCE], MAJORS)[0]
    return {
        # A dispute's highest level may be reached after the year in which it is counted.
        "ext_1": [growth, entries - clashes, *_with_lags(clashes, 3)],
        "ext_2": [growth, *_with_lags(entries, 3)],
    }


def _next_year(values: Floats) -> Floats:
    return np.r_[values[1:], np.nan]


def _outputs(personnel: Floats, following: Floats) -> dict[str, Floats]:
    """Each output of the year after the reference year, if its logarithm is `following`."""
    paths = np.c_[trailing(personnel, WINDOW), following]
    slope, residual, shift = rolling_trend(paths)
    parts = {"dm_pr": slope[:, -1] - slope[:, -2], "r_pr": residual[:, -1], "s_pr": shift[:, -1]}
    return {"dl_pr": following - personnel} | {k: SCALE[k] * part for k, part in parts.items()}


def build_cases(
    panel: pd.DataFrame, participants: Table, interstate: Table, intrastate: Table
) -> dict[str, dict[str, Floats]]:
    """
    "inputs" by set, as (years, columns). By output: what was "observed" in the next year, and what
    it would be after "no_change" in personnel.
    """
    logs, disputes = _usa_logs(panel), dispute_spells(participants)
    three = [logs[name] for name in ("milper", "pec", "tpop")]
    components = [part for series in three for part in rolling_trend(series)]
    increments = [column for y in three for column in (y, change(y), change(change(y)))]
    sets = {
        "cap": components + [change(part) for part in components],
        # Note 6 to Table 5 names population twice; the text's fifth variable is iron and steel.
        "dir_1": [*increments, logs["milex"], logs["irst"]],
        **_usa_conflicts(disputes, interstate, intrastate),
        **_major_powers(panel, disputes, participants.numbers("hostlev")),
    }
    personnel = logs["milper"]
    return {
        "inputs": {name: np.column_stack(columns) for name, columns in sets.items()},
        "observed": _outputs(personnel, _next_year(personnel)),
        "no_change": _outputs(personnel, personnel),
    }
