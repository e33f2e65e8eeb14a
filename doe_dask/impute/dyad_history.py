"""What a dyadic covariate says of a dyad in the years around a gap."""

from dataclasses import dataclass

import numpy as np

from doe_dask.arrays import Floats, Ints
from doe_dask.data.study import CODE_LIMIT, DyadColumn, dyad_keys


@dataclass(frozen=True)
class Sighting:
    """An observed value and how many years away it is; NaN and infinity where there is none."""

    value: Floats
    distance: Floats


class DyadHistory:
    """The observed values of a column, ready for searching."""

    def __init__(self, column: DyadColumn) -> None:
        self.column = column
        seen = ~np.isnan(column.values)
        self.keys = column.keys[seen]
        if not np.isnan(column.absent) and column.last_year:
            # In a sparse table the absent rows on either side of a gap are observations too.
            edges = np.concatenate([column.keys[~seen] - 1, column.keys[~seen] + 1])
            self.keys = np.union1d(self.keys, edges[~np.isnan(column.lookup(*split_keys(edges)))])

    def nearest(self, ccode_a: Ints, ccode_b: Ints, year: Ints, offset: int) -> Sighting:
        """The first observation `offset` or more years away, in the direction of its sign."""
        if self.column.last_year == 0:
            return Sighting(np.full(len(year), np.nan), np.full(len(year), np.inf))
        found = year + offset
        if len(self.keys):
            wanted = dyad_keys(ccode_a, ccode_b, found)
            at = np.searchsorted(self.keys, wanted, "left" if offset > 0 else "right")
            key = self.keys[(at - (offset < 0)).clip(0, len(self.keys) - 1)]
            usable = (key // CODE_LIMIT == wanted // CODE_LIMIT) & ((key - wanted) * offset >= 0)
            missing = np.isnan(self.column.lookup(ccode_a, ccode_b, found))
            found = np.where(usable & missing, key % CODE_LIMIT, found)
        value = self.column.lookup(ccode_a, ccode_b, found)
        value[found > self.column.last_year] = np.nan  # a value carried forward is no observation
        return Sighting(value, np.where(np.isnan(value), np.inf, np.abs(found - year)))


def split_keys(keys: Ints) -> tuple[Ints, Ints, Ints]:
    """The two states and the year of each of `dyad_keys`."""
    return keys // CODE_LIMIT**2, keys // CODE_LIMIT % CODE_LIMIT, keys % CODE_LIMIT
