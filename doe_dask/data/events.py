"""The user's own table of events and outcomes, in place of the disputes."""

import re
import unicodedata

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.exclusions import (
    leave_out,
    require_capabilities,
    require_two_classes,
    year_reasons,
)
from doe_dask.data.study import Outcomes
from doe_dask.data.tables.dates import END, START, read_dates
from doe_dask.data.tables.keys import dyad_columns
from doe_dask.data.tables.table import Table
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Events, Keys

MAX_CLASSES = 30
_SUFFIX_LENGTH = 29  # with "pr_", the longest name that Stata allows


def read_events(
    table: Table, spec: Events, panel: pd.DataFrame, years: list[int] | None
) -> tuple[pd.DataFrame, Outcomes, dict[str, int]]:
    """The training events, numbered by their row in the file; their classes; and those left out."""
    column_a, column_b = dyad_columns(table, spec.keys)
    a, b = table.codes(column_a), table.codes(column_b)
    table.refuse(a == b, column_b, "is the state on both sides; correct or delete the row")
    year, end_year = _years(table, spec.keys, int(panel["year"].max()))
    text = table.text(spec.outcome, missing=spec.missing)
    labels = _labels(table, spec, text)
    outcome = pd.Index(labels, dtype="str").get_indexer(text)
    missing = text.isna().to_numpy()
    table.refuse((outcome < 0) & ~missing, spec.outcome, f"is not in events.classes, {labels}")
    reasons = {"outcome is missing": missing, **year_reasons(year, panel, years)}
    keep, left_out = leave_out(table.name, reasons)
    for column in (column_a, column_b):
        require_capabilities(table.where(keep), column, year[keep], panel)
    require_two_classes(table.name, outcome[keep])
    events = pd.DataFrame(
        {
            "event": table.lines,
            "ccode_a": a,
            "ccode_b": b,
            "year": year,
            "end_year": end_year,
            "outcome": outcome,
        }
    )
    outcomes = Outcomes(_suffixes(labels), spec.ordered, _mirror(table, spec, labels))
    return events[keep].reset_index(drop=True), outcomes, left_out


def _years(table: Table, keys: Keys, last_year: int) -> tuple[Ints, Ints]:
    named = keys.year or keys.start
    start = table.column(*([named] if named else ["year", *START]))
    year = read_dates(table, start).year.astype(np.int64)
    end = table.column(keys.end) if keys.end else table.find(*END)
    if end is None:
        return year, year
    end_year = read_dates(table, end, may_be_open=True).year
    table.refuse(end_year < year, end, "is before the year in which the event starts")
    # An event with no known end must never count as over when validating forward in time.
    return year, np.where(np.isnan(end_year), np.maximum(year, last_year), end_year).astype(int)


def _labels(table: Table, spec: Events, text: pd.Series) -> list[str]:
    if spec.classes is not None:
        labels = [table.label(spec.outcome, value) for value in spec.classes]
        if len(set(labels)) < max(len(labels), 2):
            raise InputError("events.classes must list two or more classes, each once.")
    else:
        labels = table.in_order(spec.outcome, text.dropna().unique())
        if spec.ordered and not table.has_order(spec.outcome, labels):
            raise InputError(
                f"events.ordered is true, but {table.name} does not tell the order of "
                f"{labels[:MAX_CLASSES]}. List them under events.classes, lowest first."
            )
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{table.name}: the column {spec.outcome!r} has {len(labels):,} classes, and the limit "
            f"is {MAX_CLASSES}. Group them, or set events.outcome to another column."
        )
    return labels


def _suffixes(labels: list[str]) -> tuple[str, ...]:
    """Names that are safe after "pr_" in R, Stata, formulas and file names."""
    owners: dict[str, str] = {}
    for position, label in enumerate(labels):
        letters = unicodedata.normalize("NFKD", label).encode("ascii", "ignore").decode().lower()
        words = re.findall(r"[a-z0-9]+", re.sub(r"^-(?=\d)", "minus ", letters))
        suffix = "_".join(words)[:_SUFFIX_LENGTH] or f"class_{position + 1}"
        if suffix in owners:
            raise InputError(
                f"The classes {owners[suffix]!r} and {label!r} would share the column "
                f"pr_{suffix}. Spell them alike if they are one class, or else rename one."
            )
        owners[suffix] = label
    return tuple(owners)


def _mirror(table: Table, spec: Events, labels: list[str]) -> tuple[int, ...]:
    mirror = list(range(len(labels)))
    unpaired = set(labels)
    wins = [label for label in labels if label.casefold() in ("win_a", "win_b")]
    if spec.swaps is None and len(wins) != 2:
        raise InputError(
            f"Undirected scores depend on which of the classes {labels} trade places when A and B "
            'do. Say so, as in events.swaps = [["A gains", "B gains"]], or write '
            "events.swaps = [] if every class is the same seen from either side."
        )
    for pair in [list[str | int](wins)] if spec.swaps is None else spec.swaps:
        names = {table.label(spec.outcome, value) for value in pair}
        if len(pair) != 2 or len(names & unpaired) != 2:
            raise InputError(
                f"events.swaps: {pair} must be two of the classes {labels}, "
                "and no class may be in two pairs."
            )
        unpaired -= names
        one, other = map(labels.index, names)
        mirror[one], mirror[other] = other, one
    return tuple(mirror)
