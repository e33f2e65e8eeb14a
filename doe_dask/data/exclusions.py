"""What disputes and a user's own events share: leaving rows out, and counting why."""

import numpy as np
import pandas as pd

from doe_dask.arrays import Bools, Ints
from doe_dask.data.capabilities import in_panel
from doe_dask.data.tables.table import Table
from doe_dask.errors import InputError

_FEW_ROWS, _SMALL_SHARE = 2, 0.05


def are_many(stray: Bools) -> bool:
    """A few stray rows are in most real files. Many mean that the file is misunderstood."""
    return bool(stray.sum() > max(_FEW_ROWS, _SMALL_SHARE * len(stray)) or stray.all())


def year_reasons(year: Ints, panel: pd.DataFrame, years: list[int] | None) -> dict[str, Bools]:
    first, last = years or (year.min(), year.max())
    return {
        "starts outside the years of the capabilities": (year < panel["year"].min())
        | (year > panel["year"].max()),
        "starts outside data.years": (year < first) | (year > last),
    }


def leave_out(name: str, reasons: dict[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """The rows to keep, and a count of the others by the first reason that applies."""
    keep = np.ones_like(next(iter(reasons.values())))
    counts = {}
    for reason, applies in reasons.items():
        if count := int((keep & applies).sum()):
            counts[reason] = count
        keep &= ~applies
    if not keep.any():
        listed = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        raise InputError(f"No row of {name} is left to train on ({listed}).")
    return keep, counts


def require_two_classes(name: str, outcome: Ints) -> None:
    if len(np.unique(outcome)) < 2:
        raise InputError(
            f"All {len(outcome):,} usable rows of {name} have the same outcome, so there is "
            "nothing to learn. Check the outcome column, or widen data.years."
        )


def require_capabilities(table: Table, column: str, year: Ints, panel: pd.DataFrame) -> None:
    """Refuse a row whose state is not in the panel in its year."""
    lacking = ~in_panel(panel, table.codes(column), year)
    table.refuse(
        lacking,
        column,
        f"has no row in the capabilities for {year[lacking.argmax()]}. Check that the code is "
        "COW's and that the capabilities file is whole, or set data.years to leave the year out",
    )
