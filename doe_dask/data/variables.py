"""One column of a covariate table as floats, checked against its type and transform."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.common.messages import InputError
from doe_dask.data.study import Variable
from doe_dask.data.tables import cells
from doe_dask.data.tables.table import Table
from doe_dask.job.input_schema import Column

POLITY_MISSING = (-66, -77, -88)
_NEGATIVE = (-7, -8, -9, *POLITY_MISSING, -97, -98, -99, -99.9, -666, -777, -888, -999, -9999)
_POSITIVE = (88, 97, 98, 99, 888, 998, 999, 9998, 9999, 99_999, 999_999)
_LEAST_HEAP = 5


def apparent_missing_codes(values: Floats) -> list[float]:
    """The usual codes among these values that do not fit in with the others."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    # In single precision, since Stata may have stored -99.9 so.
    codes = np.array([*_NEGATIVE, *_POSITIVE], np.float32)
    is_code = np.isin(distinct.clip(-1e9, 1e9).astype(np.float32), codes)
    others, found = distinct[~is_code], distinct[is_code]
    if not len(others):
        return []
    low, high = others[0], others[-1]
    below = (found < 0) & ((low >= 0) | (low - found > (high - low) / 2))
    above = (found > 0) & (high > low) & (found - high > 1.5 * (high - low))
    # Inside the range of a measured quantity, such as growth, a code shows as a heap.
    measured = (others % 1 != 0).mean() > 0.8
    heap = max(_LEAST_HEAP, 3 * counts[~is_code][others != 0].max(initial=0))
    heaped = measured & (found < 0) & (counts[is_code] >= heap)
    return [float(f"{code:g}") for code in found[below | above | heaped]]


def written(codes: list[float]) -> str:
    """As a list in a job file."""
    return f"[{', '.join(f'{code:g}' for code in codes)}]"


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
    values = _numbers(table, header, spec, key)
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


def _numbers(table: Table, header: str, spec: Column, key: str) -> Floats:
    try:
        return table.numbers(header, missing=spec.missing)
    except InputError as error:
        text = cells.as_text(table.cells(header)).dropna().drop_duplicates()
        words = text[~text.str.contains(r"\d|^(?:true|false)$", case=False)]
        if not (new := [word for word in words if word not in spec.missing]):
            raise
        codes = json.dumps([*spec.missing, *new[:10]], ensure_ascii=False)
        raise InputError(f"{error} If words mark gaps, set {key}.missing = {codes}.") from None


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
