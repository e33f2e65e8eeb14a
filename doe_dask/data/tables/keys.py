"""A table's key columns: finding them, and refusing keys that repeat."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from doe_dask.arrays import Ints
from doe_dask.data.tables.table import HALVES, Table
from doe_dask.errors import InputError

_USUAL_PAIRS = (
    ("ccode_a", "ccode_b"),
    ("ccode1", "ccode2"),
    ("ccodea", "ccodeb"),
    ("statea", "stateb"),
    ("state1no", "state2no"),
)
START = ("start", "styear", "start_year", "startyear", "stdate", "start_date", "startdate")
END = ("end", "endyear", "end_year", "enddate", "end_date")
ONGOING = r"-7|9999|9999-12-31.*|"  # an end that has not come
_DYAD_NUMBERS = ("dyad", "dyadid", "dyad_id")


def has_dyad_columns(table: Table, keys: Any) -> bool:
    usual = any(table.find(*names) for names in _USUAL_PAIRS)
    return bool(keys.ccode_a or keys.ccode_b or usual or table.find(*_DYAD_NUMBERS))


def dyad_columns(table: Table, keys: Any = None) -> tuple[str, str]:
    """The columns of A's and B's codes: `keys.ccode_a` and `keys.ccode_b`, else a usual pair."""
    if keys and (keys.ccode_a or keys.ccode_b):
        a, b = table.column(keys.ccode_a or "ccode_a"), table.column(keys.ccode_b or "ccode_b")
        return _halves(table, a) if a == b else (a, b)
    pairs = [
        (table.column(a), table.column(b))
        for a, b in _USUAL_PAIRS
        if table.find(a) and table.find(b)
    ]
    if not pairs and (number := table.find(*_DYAD_NUMBERS)):
        return _halves(table, number)
    if not pairs:
        raise InputError(
            f"{table.name} has none of the usual pairs of country-code columns "
            f"({', '.join('/'.join(pair) for pair in _USUAL_PAIRS)}). "
            "Rename its columns, or name them as the keys ccode_a and ccode_b."
            + "".join(f" {note}" for note in table.notes)
        )
    for other in pairs[1:]:
        if not all(
            table.text(x).equals(table.text(y)) for x, y in zip(pairs[0], other, strict=True)
        ):
            raise InputError(
                f"{table.name} has both {'/'.join(pairs[0])} and {'/'.join(other)}, and they "
                "differ. Name the pair to use as the keys ccode_a and ccode_b."
            )
    return pairs[0]


def _halves(table: Table, header: str) -> tuple[str, str]:
    number = table.numbers(header)
    table.refuse(
        (number >= 0) & (number < 2000) | (number >= 1_000_000),
        header,
        "is not a dyad number, which is 1000 times A's code plus B's, as 2200 is for 2 and 200. "
        "Give each code a column, and name the two as the keys ccode_a and ccode_b",
    )
    return header + HALVES[0], header + HALVES[1]


def first_of_each_key(
    table: Table, keys: Ints, values: Sequence[np.ndarray], shown: Sequence[str]
) -> Ints:
    """The rows sorted by key, without exact repeats. A key with two sets of values is an error."""
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0) + 1
    differs = np.zeros(len(repeats), bool)
    for column in values:
        this, previous = column[order[repeats]], column[order[repeats - 1]]
        differs |= (this != previous) & ~(np.isnan(this) & np.isnan(previous))
    if differs.any():
        conflicts = repeats[differs]
        raise InputError(
            f"{table.name} gives different values for the same key, in {len(conflicts):,} "
            "case(s). Keep one row for each. The first case:\n"
            + show_rows(table, order[[conflicts[0] - 1, conflicts[0]]], shown)
        )
    return np.delete(order, repeats)


def show_rows(table: Table, rows: Ints, columns: Sequence[str]) -> str:
    shown = {table.column(name).strip(): table.cells(name) for name in columns}
    return "\n".join(
        f"  row {table.lines[row]}: " + ", ".join(f"{h}={c.iloc[row]}" for h, c in shown.items())
        for row in rows
    )
