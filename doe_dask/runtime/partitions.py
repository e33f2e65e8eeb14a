"""A fitted model over the partitions of a table: on threads, by dask-ml, or on a cluster."""

import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask_ml.wrappers import ParallelPostFit
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from doe_dask.common.arrays import Floats
from doe_dask.runtime.runner import Runner

T = TypeVar("T")
Whole = tuple[Any, Floats, Any]
PARTITION_ROWS = 50_000


def transform_here(model: BaseEstimator, X: Floats) -> Floats:
    """A partition a thread. The kernels release the GIL."""
    parallel = ParallelPostFit(model, transform_meta=np.empty((0, 0)))
    with threadpool_limits(1):
        matrix = da.from_array(X, chunks=(PARTITION_ROWS, -1))
        return parallel.transform(matrix).compute(scheduler="threads")


def _sealed(function: Callable[..., T]) -> Callable[..., T]:
    """The scheduler unpickles each task, and may lack our package. This one travels by value."""
    content = pickle.dumps(function)
    return lambda *arguments: pickle.loads(content)(*arguments)


class PartitionedTable:
    """
    A table that one worker reads and the others share out, so that the client never holds it.

    `read()` gives a summary, a matrix, and a source from which `source.where(rows)` takes rows.
    """

    def __init__(self, runner: Runner, read: Callable[[], Whole]) -> None:
        runner.require_same_code()
        self._runner, self._whole = runner, runner.client.submit(_sealed(read), pure=False)
        about = runner.client.submit(_sealed(_described), self._whole, pure=False)
        [(self.summary, self._rows)] = runner.await_futures("read", [about])

    def transform(
        self, model: BaseEstimator, write: Callable[[int, Any, Floats], T]
    ) -> Sequence[T]:
        """`write(number, its rows of the source, the model's columns)` for each partition."""
        client, starts = self._runner.client, range(0, self._rows, PARTITION_ROWS)
        cut = _sealed(partial(_partition, PARTITION_ROWS))
        parts = client.map(cut, [self._whole] * len(starts), starts, key="cut", pure=False)
        score = _sealed(partial(_transform_and_write, model, write))
        writing = client.map(score, range(len(parts)), parts, key="score", pure=False)
        del parts  # so that each is freed once it is written
        return self._runner.await_futures("score", writing)


def _described(whole: Whole) -> tuple[Any, int]:
    return whole[0], len(whole[1])


def _partition(size: int, whole: Whole, start: int) -> tuple[Floats, Any]:
    rows = np.arange(start, min(start + size, len(whole[1])))
    return whole[1][rows], whole[2].where(rows)


def _transform_and_write(
    model: BaseEstimator, write: Callable[..., T], number: int, part: tuple[Floats, Any]
) -> T:
    return write(number, part[1], model.transform(part[0]))
