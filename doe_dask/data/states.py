"""A run's table of states, and finding a state in it by what a user calls it."""

import difflib
from collections.abc import Iterable

import pandas as pd

from doe_dask.common.messages import InputError
from doe_dask.data.countries import common_names, meanings_in, name_key
from doe_dask.data.tables import Table, cells, read_table
from doe_dask.data.tables.locations import find_in_folder

STATE_LISTS = ("statelist2024.csv", "COW-country-codes.csv")
_HEADERS = {"abbreviation": ("stateabb", "stabb"), "name": ("statenme",)}
_MOST_CHOICES = 8


def state_lists(data_dir: str | None) -> list[Table]:
    """Those of COW's lists of states that are in the data folder. No run needs them."""
    locations = [find_in_folder(data_dir, name) for name in STATE_LISTS] if data_dir else []
    return [read_table(location) for location in locations if location]


def name_states(ccodes: Iterable[int], tables: Iterable[Table] = ()) -> pd.DataFrame:
    """A row a state. An earlier table's word goes before a later one's, and ours comes last."""
    states = pd.DataFrame(index=pd.Index(sorted(set(ccodes)), name="ccode"))
    states[list(_HEADERS)] = None
    for table in tables:
        for field, headers in _HEADERS.items():
            if header := table.find(*headers):
                known = cells.as_text(table.frame[header]).groupby(table.codes("ccode")).last()
                states[field] = states[field].fillna(known)
    states = states.fillna("").astype("str").reset_index()
    common = _common_names(states)
    ours = [common.get(ccode, [""])[0] for ccode in states["ccode"]]
    return states.assign(name=states["name"].where(states["name"] != "", ours))


def _common_names(states: pd.DataFrame) -> dict[int, list[str]]:
    """State 2 of a simulated world, whose states are S01 and so on, is not the United States."""
    return {} if states["abbreviation"].str.fullmatch(r"S\d+").any() else common_names()


def search_names(states: pd.DataFrame) -> dict[int, list[str]]:
    """All that each state is called beside its code, starting with the name to show."""
    common, names = _common_names(states), {}
    for ccode, abbreviation, name in states[["ccode", "abbreviation", "name"]].to_numpy():
        others = common.get(ccode, [])
        called = [name or next(iter(others), ""), abbreviation, *others]
        names[int(ccode)] = list(dict.fromkeys(filter(None, called)))
    return names


def state_labels(states: pd.DataFrame) -> dict[int, str]:
    """Each state's `state_label`."""
    called = search_names(states)
    return {ccode: f"{next(iter(names), 'State')} ({ccode})" for ccode, names in called.items()}


def state_label(states: pd.DataFrame, ccode: int) -> str:
    """Such as "United Kingdom (200)"."""
    return state_labels(states).get(ccode, f"State ({ccode})")


def find_state(states: pd.DataFrame, given: str | int) -> int:
    """The code of a state given by COW code, abbreviation or a whole name. Nothing is guessed."""
    wanted = name_key(str(given))
    called = search_names(states)
    keys = {ccode: [str(ccode), *map(name_key, names)] for ccode, names in called.items()}
    exact = [ccode for ccode in keys if wanted and wanted in keys[ccode]]
    if len(exact) == 1:
        return exact[0]
    if choices := exact or _resembling(wanted, keys):
        listed = " or ".join(state_label(states, ccode) for ccode in choices[:_MOST_CHOICES])
        hint = f"Did you mean {listed}? Give its code or its whole name."
    else:
        hint = "Give a COW code, abbreviation or name."
    raise InputError(f"this run has no {'one ' * bool(exact)}state '{given}'. {hint}")


def _resembling(wanted: str, keys: dict[int, list[str]]) -> list[int]:
    if not wanted or wanted.isdecimal():
        return []
    iso = [meaning.ccode for meaning in meanings_in("iso3").get(wanted.upper(), ())[:1]]
    parts = wanted.split()
    holding = [
        ccode for ccode in keys if any(all(part in key for part in parts) for key in keys[ccode])
    ]
    owners = {key: ccode for ccode in keys for key in keys[ccode]}
    close = [owners[key] for key in difflib.get_close_matches(wanted, owners, n=1, cutoff=0.75)]
    return [ccode for ccode in iso if ccode in keys] or holding or close
