"""The user's own table of events and outcomes, in place of the disputes."""

import re
import unicodedata

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.codes import (
    NO_STATE,
    read_columns,
    refuse_other_system,
    settled_names,
    state_columns,
)
from doe_dask.data.exclusions import (
    NO_YEAR,
    are_many,
    leave_out,
    refuse_many,
    require_two_classes,
    stateless_rows,
    year_reasons,
)
from doe_dask.data.study import Outcomes, in_panel
from doe_dask.data.tables.table import END, ONGOING, START, Table
from doe_dask.data.variables import apparent_missing_codes, written
from doe_dask.job.input_schema import Events, Keys

MAX_CLASSES = 30
_SUFFIX_LENGTH = 29  # with "pr_", the longest name that Stata allows


def read_events(
    table: Table, spec: Events, panel: pd.DataFrame, years: list[int] | None
) -> tuple[pd.DataFrame, Outcomes, dict[str, int], list[str]]:
    """
    The training events, numbered by their row in the file; their classes; a count of the rows
    left out, by cause; and what was settled in reading.
    """
    headers = state_columns(table, spec.keys, spec.codes)
    columns = read_columns(table, headers, spec.codes, "events.codes")
    reasons = stateless_rows(table, columns, spec.codes)
    named = ~np.any([np.zeros(len(table), bool), *reasons.values()], axis=0)
    year, end_year = np.zeros((2, len(table)), np.int64)
    year[named], end_year[named] = _years(table.where(named), spec.keys, int(panel["year"].max()))
    refuse_other_system(table, columns, [year], spec.codes, "events.codes", panel["ccode"].unique())
    a, b = (column.ccodes(year) for column in columns)
    text = table.text(spec.outcome, missing=spec.missing)
    reasons |= {NO_YEAR: year == 0, "outcome is missing": text.isna().to_numpy()}
    reasons |= year_reasons(year, panel, years)
    usable = ~np.any(list(reasons.values()), axis=0)
    reasons |= _stray_states(table, headers, (a, b), year, usable, panel)
    kept, left_out = leave_out(table.name, reasons)

    text = text.where(named & (year > 0))  # a note at the foot of a table is no class
    labels = _labels(table, spec, text)
    outcome = pd.Index(labels, dtype="str").get_indexer(text)
    unlisted = (outcome < 0) & text.notna().to_numpy()
    table.refuse(unlisted, spec.outcome, f"is not in events.classes, {labels}")
    require_two_classes(table.name, outcome[kept])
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
    outcomes = Outcomes(class_names(labels), spec.ordered, _mirror(table, spec, labels))
    notes = [*table.notes, *settled_names(columns)]
    return events[kept].reset_index(drop=True), outcomes, left_out, notes


def _stray_states(
    table: Table,
    headers: tuple[str, str],
    ccodes: tuple[Ints, Ints],
    year: Ints,
    usable: Bools,
    panel: pd.DataFrame,
) -> dict[str, Bools]:
    """Events that cannot be set against two states' capabilities. Many are an error."""
    a, b = ccodes
    same = usable & (a == b) & (a > 0)
    refuse_many(table.where(usable), same[usable], headers[1], "is the state on both sides")
    lacking = [usable & ~in_panel(panel, ccode, year) for ccode in ccodes]
    either = lacking[0] | lacking[1]
    if either.any() and are_many(either[usable]):
        side = int(not lacking[0][either.argmax()])
        table.refuse(
            lacking[side],
            headers[side],
            f"has no row in the capabilities for {year[either.argmax()]}. A few such events would "
            f"be left out, but these are {either.sum():,}. Check events.codes, and that the "
            "capabilities file is whole",
        )
    return {
        NO_STATE: (a == 0) | (b == 0),
        "the same state on both sides": same,
        "a state has no row in the capabilities in that year": either,
    }


def _years(table: Table, keys: Keys, last_year: int) -> tuple[Ints, Ints]:
    """The years of the start, 0 where it is missing, and of the end."""
    named = keys.year or keys.start
    start = table.column(*([named] if named else ["year", *START, "date"]))
    year = np.nan_to_num(table.years_or_gaps(start)).astype(np.int64)
    refuse_many(table, year == 0, start, "is not a year")
    end = table.column(keys.end) if keys.end else table.find(*END)
    if end is None:
        return year, year
    end_year, _ = table.dates(end, gaps=ONGOING)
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
        if codes := apparent_missing_codes(pd.to_numeric(text, errors="coerce").to_numpy(float)):
            raise InputError(
                f"{table.name}: among the classes {labels[:MAX_CLASSES]} of {spec.outcome!r}, "
                f"{written(codes)} may stand for a missing value. If so, add that to "
                "events.missing. If not, list every class under events.classes."
            )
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


def _folded(label: str) -> str:
    """In lower case, with Latin letters bare of accents. Other scripts need their marks."""
    apart = unicodedata.normalize("NFKD", label).lower().replace("\N{MINUS SIGN}", "-")
    apart = re.sub(r"(?<=[a-z])[\u0300-\u036f]+|\u2019", "", apart)
    return unicodedata.normalize("NFC", apart)


def _in_a_name(character: str) -> str:
    return character if character != "_" and f"x{character}".isidentifier() else " "


def class_names(labels: list[str]) -> tuple[str, ...]:
    """Names that are safe after "pr_" in R, Stata, formulas and file names."""
    owners: dict[str, str] = {}
    for position, label in enumerate(labels):
        words = "".join(map(_in_a_name, re.sub(r"^-(?=\d)", "minus ", _folded(label)))).split()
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
