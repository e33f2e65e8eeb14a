"""Abbreviations and names of the states, from whichever tables have them."""

from collections.abc import Iterable
from contextlib import suppress

import pandas as pd

from doe_dask.data import cells, downloads
from doe_dask.data.locations import find_in_folder
from doe_dask.data.tables import Table, read_table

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
