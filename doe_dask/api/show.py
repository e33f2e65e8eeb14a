"""One pair of states, year by year."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from doe_dask.data.states import find_state
from doe_dask.errors import InputError
from doe_dask.store.run import Run, open_run
from doe_dask.store.table_names import TableName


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
    states = run.table(TableName.STATES)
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
