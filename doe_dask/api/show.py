"""One pair of states, year by year."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from doe_dask.errors import InputError
from doe_dask.store.run import Run, open_run
from doe_dask.wording import nearest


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
    hint = nearest(text, known, otherwise="Give a COW code, abbreviation or name.")
    if not names.any():
        hint += " This run knows no names: they come from COW's state list in the data folder."
    raise InputError(f"this run has no state '{given}'. {hint}")


def show_dyad(
    run: str | Path | Run,
    a: str | int,
    b: str | int,
    *,
    directed: bool = True,
    years: Sequence[int] | None = None,
) -> pd.DataFrame:
    """The scores of state `a` against state `b`. If `directed`, `a` is the initiator."""
    run = open_run(run)
    scored = run.years
    states = run.table("states.parquet")
    ccode_a, ccode_b = find_state(states, a), find_state(states, b)
    if ccode_a == ccode_b:
        raise InputError(f"'{a}' and '{b}' are the same state.")
    pair = [("ccode_a", "==", ccode_a), ("ccode_b", "==", ccode_b)]
    frames = [f for f in run.scores_by_year(directed=directed, years=years, filters=pair) if len(f)]
    if not frames:
        raise InputError(
            f"'{a}' and '{b}' are not both states in any scored year"
            f"{' that was asked for' if years else ''}; the run has {scored[0]} to {scored[-1]}."
        )
    return pd.concat(frames, ignore_index=True)
