"""The array types that the layers pass to one another, and the operations that several need."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]


def among(values: Ints, ordered: Ints) -> Bools:
    """`np.isin` for a sorted list, which on small arrays is many times as fast."""
    if not len(ordered):
        return np.zeros(np.shape(values), bool)
    return np.asarray(ordered.take(np.searchsorted(ordered, values), mode="clip") == values)


def by_class(*shape: int, dtype: Any = float, make: Callable[..., Floats] = np.zeros) -> Floats:
    """Zeros whose last axis, of classes, comes first in memory: NumPy is slow along a short one."""
    return make((shape[-1], *shape[:-1]), dtype).transpose(*range(1, len(shape)), 0)


class RunningSpread:
    """The variance of arrays that come one at a time, by Welford's method, which holds none."""

    def __init__(self) -> None:
        self.count = 0
        self._mean: Floats | float = 0.0
        self._squares: Floats | float = 0.0

    def add(self, values: Floats) -> None:
        self.count += 1
        before = values - self._mean
        self._mean += before / self.count
        self._squares += before * (values - self._mean)

    def deviation(self) -> Floats:
        return np.sqrt(np.maximum(self._squares, 0) / (self.count - 1))
