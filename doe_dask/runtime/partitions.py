"""A fitted model over the partitions of a table, by dask-ml: on threads, or on a cluster."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar

import dask.array as da
import numpy as np
from dask import delayed
from dask_ml.wrappers import ParallelPostFit
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits

from doe_dask.common.arrays import Floats
from doe_dask.runtime.runner import Runner

T = TypeVar("T")
PARTITION_ROWS = 50_000


def _transformed(model: BaseEstimator, matrix: da.Array) -> da.Array:
    return ParallelPostFit(model, transform_meta=np.empty((0, 0))).transform(matrix)


def transform_here(model: BaseEstimator, X: Floats) -> Floats:
    """A partition a thread. The kernels release the GIL."""
    with threadpool_limits(1):
        matrix = da.from_array(X, chunks=(PARTITION_ROWS, -1))
        return _transformed(model, matrix).compute(scheduler="threads")


class PartitionedTable:
    """
    A table that one worker reads and the others share out, so that the client never holds it.

    `read()` gives a summary, a matrix, and a source from which `source.where(rows)` takes rows.
    """

    def __init__(self, runner: Runner, read: Callable[[], tuple[Any, Floats, Any]]) -> None:
        runner.require_same_code()
        self._runner, self._whole = runner, runner.client.submit(read, pure=False)
        about = runner.client.submit(_described, self._whole)
        [(self.summary, self._shape)] = runner.await_futures("read", [about])

    def transform(
        self, model: BaseEstimator, write: Callable[[int, Any, Floats], T]
    ) -> Sequence[T]:
        """`write(number, its rows of the source, the model's columns)` for each partition."""
        (n_rows, width), blocks, sources = self._shape, [], []
        for start in range(0, n_rows, PARTITION_ROWS):
            stop = min(start + PARTITION_ROWS, n_rows)
            part = delayed(_partition)(self._whole, start, stop)
            blocks.append(
                da.from_delayed(delayed(itemgetter(0))(part), (stop - start, width), float)
            )
            sources.append(delayed(itemgetter(1))(part))
        scored = _transformed(model, da.concatenate(blocks)).to_delayed(optimize_graph=False)
        writing = [delayed(write)(k, rows, scored[k, 0]) for k, rows in enumerate(sources)]
        return self._runner.await_futures("score", self._runner.client.compute(writing))


def _described(whole: tuple[Any, Floats, Any]) -> tuple[Any, tuple[int, ...]]:
    return whole[0], whole[1].shape


def _partition(whole: tuple[Any, Floats, Any], start: int, stop: int) -> tuple[Floats, Any]:
    return whole[1][start:stop], whole[2].where(np.arange(start, stop))
