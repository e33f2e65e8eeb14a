"""Abbreviations and names of the states, from whichever tables have them."""

from collections.abc import Iterable
from contextlib import suppress

import pandas as pd

from doe_dask.data import downloads
from doe_dask.data.tables import Table, cells, read_table
from doe_dask.data.tables.locations import find_in_folder
from doe_dask.errors import InputError
from doe_dask.wording import nearest

STATE_LISTS = ("statelist2024.csv", "COW-country-codes.csv")
_HEADERS = {"abbreviation": ("stateabb", "stabb"), "name": ("statenme",)}


def state_lists(data_dir: str | None, *, download: bool) -> list[Table]:
    """Those of COW's lists of states that can be had. They give names, so no run needs them."""
    if data_dir is None:
        with suppress(downloads.DownloadError):
            file = downloads.published(STATE_LISTS[0])
            return [downloads.download(file)] if file and download else []
        return []
    locations = [find_in_folder(data_dir, name) for name in STATE_LISTS]
    return [read_table(location) for location in locations if location]


def name_states(panel: pd.DataFrame, tables: Iterable[Table]) -> pd.DataFrame:
    """A row a state of the panel. An earlier table's word goes before a later one's."""
    states = pd.DataFrame(index=pd.Index(sorted(panel["ccode"].unique()), name="ccode"))
    states[list(_HEADERS)] = None
    for table in tables:
        for field, headers in _HEADERS.items():
            if header := table.find(*headers):
                known = cells.as_text(table.frame[header]).groupby(table.codes("ccode")).last()
                states[field] = states[field].fillna(known)
    return states.fillna("").astype("str").reset_index()


def find_state(states: pd.DataFrame, given: str | int) -> int:
    """The code of a state given by COW code, abbreviation, name or an unambiguous part of one."""
    text = str(given).strip().casefold()
    names, abbreviations = states["name"].str.casefold(), states["abbreviation"].str.casefold()
    exact = (states["ccode"].astype(str) == text) | (abbreviations == text) | (names == text)
    found = states[exact if exact.any() else names.str.contains(text, regex=False)]
    if text and len(found) == 1:
        return int(found["ccode"].iloc[0])
    if text and len(found) > 1:
        choices = ", ".join(f"{row.name} ({row.ccode})" for row in found.head(8).itertuples())
        raise InputError(f"'{given}' could be {choices}. Give its code.")
    known = [name for name in (*names, *abbreviations) if name]
    hint = nearest(text, known, otherwise="Give a COW code, abbreviation or name.", likeness=0.75)
    if not names.any():
        hint += " This run knows no names: they come from COW's state list in the data folder."
    raise InputError(f"this run has no state '{given}'. {hint}")
