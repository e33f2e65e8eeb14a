"""Leaving rows of disputes, events and covariates out, and counting why."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.codes import BLANK, TERRITORY, StateColumn, by_first_cause, stateless_causes
from doe_dask.data.study import in_panel
from doe_dask.data.tables.table import Table
from doe_dask.job import CodeSystem

NO_YEAR = "the year is missing"
_FEW_ROWS, _SMALL_SHARE = 2, 0.05
_MOST_STATES = 150
_MOST_SHOWN = 60


def are_many(stray: Bools) -> bool:
    """A few stray rows are in most real files. Many mean that the file is misunderstood."""
    return bool(stray.sum() > max(_FEW_ROWS, _SMALL_SHARE * len(stray)) or stray.all())


def refuse_many(table: Table, stray: Bools, header: str, problem: str) -> None:
    if are_many(stray):
        advice = "A few such rows would be left out, but these are many: correct or delete them"
        table.refuse(stray, header, f"{problem}. {advice}")


def listed(cells: Iterable[str]) -> str:
    """The distinct ones, for a message."""
    shown = [repr(cell[:40]) for cell in dict.fromkeys(cells)]
    return ", ".join(shown[:_MOST_SHOWN]) + ", ..." * (len(shown) > _MOST_SHOWN)


def stateless_rows(
    table: Table, columns: list[StateColumn], codes: CodeSystem | None
) -> dict[str, Bools]:
    """The rows that name no state, by cause, with the cells in question. Many are an error."""
    known = {meanings for column in columns for meanings in column.meanings if meanings}
    # A table of the whole world also lists regions and territories, as the World Bank's do.
    is_worldwide = len(known) >= _MOST_STATES
    has_regions = codes in ("iso3", "iso-numeric", "vdem") or (codes == "name" and is_worldwide)
    stateless = {}
    for cause, rows in by_first_cause(stateless_causes(columns, codes)).items():
        guilty = [(column, rows & column.causes(codes or "cow")[cause]) for column in columns]
        cells = [column.spelled[k] for column, at in guilty for k in pd.unique(column.cell[at])]
        described = cause if cause == BLANK else f"{cause} ({listed(cells)})"
        if cause != TERRITORY and (cause == BLANK or not has_regions or rows.mean() > 0.5):
            column = next(column for column, at in guilty if at[rows.argmax()])
            refuse_many(table, rows, column.header, f"names no state: {described}")
        stateless[described] = rows
    return stateless


def year_reasons(year: Ints, panel: pd.DataFrame, years: list[int] | None) -> dict[str, Bools]:
    first, last = years or (year.min(), year.max())
    return {
        "starts outside the years of the capabilities": (year < panel["year"].min())
        | (year > panel["year"].max()),
        "starts outside data.years": (year < first) | (year > last),
    }


def leave_out(name: str, reasons: dict[str, Bools]) -> tuple[Bools, dict[str, int]]:
    """The rows to keep, and a count of the others by the first reason that applies."""
    usable = np.ones_like(next(iter(reasons.values())))
    counts = {}
    for reason, applies in reasons.items():
        if count := int((usable & applies).sum()):
            counts[reason] = count
        usable &= ~applies
    if not usable.any():
        listed = "; ".join(f"{reason}: {count:,}" for reason, count in counts.items())
        raise InputError(f"No row of {name} is left to train on ({listed}).")
    return usable, counts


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
