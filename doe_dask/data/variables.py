"""One column of a covariate table as floats, checked against its type and transform."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.study import Variable
from doe_dask.data.tables.table import Table
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Column

LISTED = "*"  # as a column's source: 1 for every row that the table has
MAX_LEVELS = 100
_COMBINATIONS = {
    "numeric": (None, "max", "min", "sum", "mean"),
    "binary": (None, "max", "min"),
    "categorical": (None,),
}
_LOWER_BOUNDS = {"log": 0, "log1p": -1}


@dataclass(frozen=True)
class Values:
    variable: Variable
    header: str
    by_row: Floats
    absent: float  # NaN unless the job says what an absent row means


def read_variable(table: Table, name: str, spec: Column, key: str) -> Values:
    """`key` is the column's place in the job, for messages."""
    if spec.type != "numeric" and spec.transform != "none":
        raise InputError(f"{key}: a {spec.type} column takes no transform.")
    if spec.combine not in _COMBINATIONS[spec.type]:
        raise InputError(f'{key}: combine = "{spec.combine}" makes no {spec.type} column.')
    if spec.source == LISTED:
        is_count = spec.combine == "sum" and spec.transform != "log"
        if not (spec.type == "binary" or is_count) or spec.absent != 0:
            raise InputError(
                f'{key}: source = "{LISTED}" needs absent = 0, and type = "binary" or, to count '
                'the rows, combine = "sum".'
            )
        return Values(Variable(name, spec.type, spec.transform), LISTED, np.ones(len(table)), 0.0)
    header = table.column(spec.source or name)
    if spec.type == "categorical":
        return _categorical(table, name, header, spec, key)
    values = table.numbers(header, missing=spec.missing)
    if isinstance(spec.absent, str) or not np.isfinite(spec.absent or 0):
        raise InputError(f"{key}.absent must be a number, because the column is {spec.type}.")
    absent = np.nan if spec.absent is None else spec.absent
    checked = np.r_[values, absent]
    if spec.type == "binary":
        wrong = ~np.isin(checked, (0, 1)) & ~np.isnan(checked)
        problem, remedy = "is neither 0 nor 1", "choose another type"
    else:
        bound = _LOWER_BOUNDS.get(spec.transform, -np.inf)
        wrong = checked <= bound
        problem, remedy = f"is not above {bound}, as {spec.transform} needs", "use asinh"
    table.refuse(wrong[:-1], header, f"{problem}; list it under {key}.missing or {remedy}")
    if wrong[-1]:
        raise InputError(f"{key}.absent {problem}.")
    return Values(Variable(name, spec.type, spec.transform), header, values, absent)


def _categorical(table: Table, name: str, header: str, spec: Column, key: str) -> Values:
    text = table.text(header, missing=spec.missing)
    absent = [] if spec.absent is None else [table.label(header, spec.absent)]
    levels = table.in_order(header, [*text.dropna().unique(), *absent])
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"{table.name}: the column {header!r} has {len(levels):,} categories, and the limit "
            f"is {MAX_LEVELS}. Merge some, or set {key}.type to numeric."
        )
    positions = pd.Index(levels, dtype="str").get_indexer(text)
    return Values(
        Variable(name, "categorical", levels=tuple(levels)),
        header,
        np.where(positions < 0, np.nan, positions),
        float(levels.index(absent[0])) if absent else np.nan,
    )
