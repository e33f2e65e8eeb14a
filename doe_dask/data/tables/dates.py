"""The start and end of a spell or an event, written as years or as dates."""

from dataclasses import dataclass

from doe_dask.arrays import Floats
from doe_dask.data.tables.table import Table

START = ("start", "styear", "start_year", "startyear", "stdate", "start_date", "startdate")
END = ("end", "endyear", "end_year", "enddate", "end_date")
_ONGOING = r"-7|9999|9999-12-31.*|"


@dataclass(frozen=True)
class Dates:
    year: Floats  # NaN in an end that has not come
    day: Floats  # month * 100 + day; NaN unless the order of day and month is beyond doubt


def read_dates(table: Table, name: str, *, may_be_open: bool = False) -> Dates:
    return Dates(*table.dates(name, gaps=_ONGOING if may_be_open else None))
