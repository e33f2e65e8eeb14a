"""Adding scores to the user's dyad-year table."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from doe_dask.arrays import Bools
from doe_dask.data.tables import Table, read_table
from doe_dask.data.tables.destination import require_new
from doe_dask.data.tables.output import check_output, write_extended
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Keys
from doe_dask.scores import matching
from doe_dask.scores.derived import derived_terms
from doe_dask.scores.matching import Dyads, Unmatched
from doe_dask.scores.sides import Sides, value_columns
from doe_dask.store.run import Run, open_run

MAX_LAG = 100


@dataclass(frozen=True)
class Attached:
    """Scores for a table's rows, in its order."""

    dyads: Dyads
    frame: pd.DataFrame
    labels: dict[str, str]
    matched: Bools
    projected: Bools
    unmatched: list[Unmatched]
    notes: list[str]


@dataclass(frozen=True)
class Merged:
    out: str
    sides: str
    keys: tuple[str, str, str]  # the headers taken for A, B and the year
    lag: int
    columns: list[str]
    rows: int
    matched: int
    projected_rows: int
    unmatched: list[Unmatched]
    notes: list[str]
    simulated: bool


def attach_scores(
    run: Run, table: Table, sides: Sides, keys: Keys, lag: int, *, derived: bool, details: bool
) -> Attached:
    """With a lag of k, a row of year t gets the scores of t - k, in columns that end in _lagk."""
    if not isinstance(lag, int) or not 0 <= lag <= MAX_LAG:
        raise InputError(
            f"The lag must be a whole number from 0 to {MAX_LAG}, not {lag}. "
            "A lag of 1 gives each row the scores of the year before."
        )
    dyads, chances = matching.read_dyads(table, keys), matching.initiator_chances(table, sides)
    columns = value_columns(run, sides, imputed=True, details=details)
    frame = matching.look_up(run, dyads, sides, chances, lag, columns)
    matched = frame.iloc[:, 0].notna().to_numpy()
    unmatched = matching.explain_unmatched(run, table, dyads, chances, lag, ~matched)
    if not matched.any():
        causes = "".join(f"\n  {cause}" for cause in unmatched)
        raise InputError(f"No row of {table.name} has scores in this run:{causes}")
    projected = frame.reindex(columns=["projected"])["projected"].fillna(0).to_numpy(bool)
    if "simulated" in frame:
        frame["simulated"] = True

    kind = ("directed" if sides.directed else "undirected") + (f", lag {lag}" if lag else "")
    kind += f", P(A initiates) = {sides.initiator}" if sides.weighted else ""
    labels = {c.name: c.label + (f" ({kind})" if c.name.startswith("pr_") else "") for c in columns}
    for name, label, values in derived_terms(frame, run.manifest.outcomes) if derived else ():
        frame[name], labels[name] = values, f"{label} ({kind})"
    suffix = f"_lag{lag}" if lag else ""
    labels = {name + suffix: label for name, label in labels.items()}
    notes = matching.direction_doubts(dyads, sides)
    return Attached(dyads, frame.add_suffix(suffix), labels, matched, projected, unmatched, notes)


def merge_scores(
    run: str | Path | Run,
    table: str | Path,
    out: str | Path,
    *,
    directed: bool,
    lag: int = 0,
    initiator_probability: float | str | None = None,
    ccode_a: str | None = None,
    ccode_b: str | None = None,
    year: str | None = None,
    derived: bool = True,
    details: bool = False,
    prefix: str = "",
    replace: bool = False,
) -> Merged:
    """
    Write the file `table` to `out` with scores added. A is the state in its first key column,
    directed or not. `initiator_probability`, the chance that A initiates, may name a column.
    """
    source, out, sides = str(table), str(out), Sides(directed, initiator_probability)
    check_output(out, source=source)
    require_new(out, replace=replace)
    run, rows = open_run(run), read_table(source)
    keys = Keys(ccode_a=ccode_a, ccode_b=ccode_b, year=year)
    found = attach_scores(run, rows, sides, keys, lag, derived=derived, details=details)
    added = found.frame.add_prefix(prefix)
    if clashes := [name for name in added.columns if rows.find(name)]:
        raise InputError(
            f"{rows.name} already has the column(s) {', '.join(clashes)}. "
            "Drop them, or give the new columns a --prefix."
        )
    labels = {prefix + name: label for name, label in found.labels.items()}
    write_extended(rows, added, labels, out, source=source)
    return Merged(
        out=out,
        sides=str(sides),
        keys=found.dyads.headers,
        lag=lag,
        columns=list(added.columns),
        rows=len(rows),
        matched=int(found.matched.sum()),
        projected_rows=int(found.projected.sum()),
        unmatched=found.unmatched,
        notes=found.notes,
        simulated=run.manifest.simulated,
    )
