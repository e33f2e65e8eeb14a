"""The start and end of a spell or an event, written as years or as dates."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from doe_dask.arrays import Floats
from doe_dask.data.tables.table import LAST_YEAR, Table

START = ("start", "styear", "start_year", "startyear", "stdate", "start_date", "startdate")
END = ("end", "endyear", "end_year", "enddate", "end_date")
_ONGOING = ("-7", "9999", "9999-12-31")
_TIME = r"(?:[ T]\d{1,2}:.*)?$"
_YEAR_FIRST = r"^(\d{4})(?:[-/.](\d{1,2})[-/.](\d{1,2})|(\d\d)(\d\d))" + _TIME
_YEAR_LAST = r"^(?:\d{1,2}[-/.]\d{1,2}[-/.]|.*[A-Za-z]{3}.*?(?<!\d))?(\d{4})" + _TIME
_STATA_UNITS = {"%td": "D", "%d": "D", "%tc": "ms"}


@dataclass(frozen=True)
class Dates:
    year: Floats  # NaN in an end that has not come
    day: Floats  # month * 100 + day; NaN unless the order of day and month is beyond doubt


def read_dates(table: Table, name: str, *, may_be_open: bool = False) -> Dates:
    text = _text(table, name).astype(object)
    is_open = text.isna() | text.isin(_ONGOING)
    parts = text.str.extract(_YEAR_FIRST).astype(float)
    month, day = parts[1].fillna(parts[3]), parts[2].fillna(parts[4])
    year = parts[0].fillna(text.str.extract(_YEAR_LAST)[0].astype(float))
    valid = year.between(1000, LAST_YEAR) & (
        month.isna() | (month.between(1, 12) & day.between(1, 31))
    )
    table.refuse(
        ~(valid | (is_open & may_be_open)).to_numpy(bool),
        name,
        "is neither a year of four digits nor a date such as 1990-10-03",
    )
    known = np.where(is_open, np.nan, 1)
    return Dates(year.to_numpy(float) * known, (month * 100 + day).to_numpy(float) * known)


def _text(table: Table, name: str) -> pd.Series:
    stata_format = table.labels.formats.get(table.column(name), "").replace("-", "").lower()
    for prefix, unit in _STATA_UNITS.items():
        if stata_format.startswith(prefix):
            elapsed = table.numbers(name).astype(f"timedelta64[{unit}]")
            return pd.Series(np.datetime64("1960-01-01") + elapsed).dt.strftime("%Y-%m-%d")
    return table.text(name)
