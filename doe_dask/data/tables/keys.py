"""A table's key columns: finding them, and refusing keys that repeat."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from doe_dask.arrays import Ints
from doe_dask.data.tables.table import Table
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Keys

_USUAL_PAIRS = (
    ("ccode_a", "ccode_b"),
    ("ccode1", "ccode2"),
    ("ccodea", "ccodeb"),
    ("statea", "stateb"),
    ("state1no", "state2no"),
)


def has_dyad_columns(table: Table, keys: Keys) -> bool:
    usual = any(table.find(name) for pair in _USUAL_PAIRS for name in pair)
    return bool(keys.ccode_a or keys.ccode_b or usual)


def dyad_columns(table: Table, keys: Keys | None = None) -> tuple[str, str]:
    """The headers of side A's and side B's country codes: those in `keys`, else a usual pair."""
    keys = keys or Keys()
    if keys.ccode_a or keys.ccode_b:
        a, b = table.column(keys.ccode_a or "ccode_a"), table.column(keys.ccode_b or "ccode_b")
        if a == b:
            raise InputError(f"{table.name}: the column {a!r} cannot be both ccode_a and ccode_b.")
        return a, b
    pairs = [
        (table.column(a), table.column(b))
        for a, b in _USUAL_PAIRS
        if table.find(a) and table.find(b)
    ]
    if not pairs:
        raise InputError(
            f"{table.name} has none of the usual pairs of country-code columns "
            f"({', '.join('/'.join(pair) for pair in _USUAL_PAIRS)}). "
            "Rename its columns, or name them as the keys ccode_a and ccode_b."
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
    headers = list(dict.fromkeys(table.column(name) for name in columns))
    shown: pd.DataFrame = table.frame[headers].iloc[rows]
    return "\n".join(
        f"  row {line}: " + ", ".join(f"{h.strip()}={c}" for h, c in zip(headers, row, strict=True))
        for line, row in zip(table.lines[rows], shown.itertuples(index=False), strict=True)
    )
