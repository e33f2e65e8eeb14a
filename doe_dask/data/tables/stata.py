"""Writing Stata files (format 118, read by Stata 14 and later) with their labels and formats."""

import re
import shutil
import tempfile
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pandas as pd

from doe_dask.data.tables.table import StataLabels
from doe_dask.errors import InputError

_LABEL_LENGTH = 80
_LARGEST_LONG = 2_147_483_620
_RESERVED = r"_(all|b|coef|cons|n|N|pi|pred|rc|se|skip)|byte|int|long|float|double|str(L|\d+)"
_RESERVED += "|if|in|using|with"


def stata_name(header: str) -> str:
    """The header, or the nearest name that Stata allows."""
    name = re.sub(r"\W+", "_", header.strip())
    return (f"_{name}" if re.fullmatch(rf"\d.*|{_RESERVED}", name) else name)[:32]


def check_names(names: Iterable[str]) -> None:
    if wrong := [name for name in names if stata_name(name) != name]:
        raise InputError(
            f"Stata does not allow the column name {wrong[0]!r} (up to 32 letters, digits and _, "
            "no digit first, no reserved word). Rename the column, or write .csv or .parquet."
        )


def write_stata(file: IO[bytes], frame: pd.DataFrame, labels: StataLabels) -> None:
    """`frame` is indexed by line, as the lettered missing values are."""
    import pyreadstat

    def by_name(by_header: dict[str, Any]) -> dict[str, Any]:
        return {stata_name(header): item for header, item in by_header.items() if len(item)}

    values, letters, columns = by_name(labels.values), by_name(labels.letters), {}
    tags = {name: [code for code in values[name] if isinstance(code, str)] for name in values}
    for name in frame.columns:
        if isinstance((column := frame[name]).dtype, pd.CategoricalDtype):
            values[name] = dict(enumerate(map(str, column.cat.categories)))
            column = column.cat.codes.astype("Int32").where(column.notna())
        columns[name] = _storable(column)
        if name in letters:
            lettered = frame.index.isin(letters[name].index)
            columns[name] = columns[name].astype(object).mask(lettered, letters[name])
            tags[name] = sorted({*tags.get(name, ()), *letters[name]})
    with tempfile.TemporaryDirectory() as folder:  # the library writes only to a path
        try:
            pyreadstat.write_dta(
                pd.DataFrame(columns).reset_index(drop=True),
                f"{folder}/table.dta",
                version=14,
                file_label=labels.dataset[:_LABEL_LENGTH],
                column_labels=by_name({h: t[:_LABEL_LENGTH] for h, t in labels.variables.items()}),
                variable_value_labels=values,
                variable_format=by_name(labels.formats),
                missing_user_values=by_name(tags),
            )
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise InputError(
                f"Cannot write a Stata file ({error}). Try .csv or .parquet."
            ) from None
        with open(f"{folder}/table.dta", "rb") as written:
            shutil.copyfileobj(written, file)


def _storable(column: pd.Series) -> pd.Series:
    """Stata has no infinity and no missing text, and holds whole numbers exactly up to 2**53."""
    if pd.api.types.is_integer_dtype(column):
        if (column.abs() > 2**53).any():
            return column.astype("str").fillna("")
        small = not (column.abs() > _LARGEST_LONG).any()
        return column.astype(("Int32" if column.hasnans else "int32") if small else "float64")
    if column.dtype.kind == "M":  # the library would write a column in seconds as all 1960
        return column.dt.tz_localize(None).dt.as_unit("ms")
    if pd.api.types.is_float_dtype(column) and np.isinf(column).any():
        raise InputError(f"Stata cannot hold the infinite values of {column.name!r}. Write .csv.")
    return column.fillna("") if pd.api.types.infer_dtype(column) == "string" else column
