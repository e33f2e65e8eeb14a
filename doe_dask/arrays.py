"""Names for the array types that the layers pass to one another."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def among(values: Ints, ordered: Ints) -> Bools:
    """`np.isin` for a sorted list, which on small arrays is many times as fast."""
    return np.searchsorted(ordered, values, "right") > np.searchsorted(ordered, values)
