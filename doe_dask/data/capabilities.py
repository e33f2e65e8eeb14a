"""National Material Capabilities: the panel of state-years."""

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError
from doe_dask.data.study import CODE_LIMIT, COMPONENTS
from doe_dask.data.tables.table import Table, first_of_each_key

COW_MISSING = (-9,)


def read_panel(table: Table) -> pd.DataFrame:
    """`ccode`, `year`, the components and `cinc`, sorted by year and ccode, NaN in gaps."""
    ccode, year = table.codes("ccode"), table.years("year")
    names = [*COMPONENTS, "cinc"]
    values = np.column_stack([table.numbers(name, missing=COW_MISSING) for name in names])
    for name, column in zip(names, values.T, strict=True):
        table.refuse(column < 0, name, "is negative; write -9 or nothing for a missing value")
        if np.isnan(column).all():
            raise InputError(f"{table.name}: the column {name!r} has no values.")
    table.refuse(values[:, -1] > 1, "cinc", "is above 1, but CINC is a share of the world's total")
    rows = first_of_each_key(
        table, year * CODE_LIMIT + ccode, list(values.T), ["ccode", "year", *names]
    )
    panel = pd.DataFrame(values[rows], columns=names)
    panel.insert(0, "ccode", ccode[rows])
    panel.insert(1, "year", year[rows])
    return panel


def in_panel(panel: pd.DataFrame, ccode: Ints, year: Ints) -> Bools:
    """Which of these state-years have a row."""
    return np.isin(year * CODE_LIMIT + ccode, panel["year"] * CODE_LIMIT + panel["ccode"])
