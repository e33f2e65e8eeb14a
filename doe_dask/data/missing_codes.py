"""Numbers that a data set writes in place of a missing value."""

import numpy as np

from doe_dask.arrays import Floats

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
