"""Many refits on the same data, held in memory: on a cluster, or here if they are quick."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

from distributed import Client, KilledWorker
from threadpoolctl import threadpool_limits

from doe_dask.errors import RunError
from doe_dask.listener import Listener
from doe_dask.runtime.clusters import check_cluster, connect, replace_lost_workers
from doe_dask.store.manifest import code_fingerprint

T = TypeVar("T")
WORTH_A_CLUSTER_SECONDS = 20  # starting worker processes takes several


def _refit(code: str, function: Callable[[Any, Any], T], data: Any, item: Any) -> T:
    if code != code_fingerprint():
        raise RunError("a worker has another version of doe-dask; install the client's on it")
    return function(data, item)


class Refits:
    """The cluster starts when it is first needed, and stops with `resources`."""

    def __init__(
        self, resources: ExitStack, cluster: str | Client, workers: int | None, listener: Listener
    ) -> None:
        if isinstance(cluster, str):
            check_cluster(cluster, workers)
        self.resources, self.cluster, self.workers = resources, cluster, workers
        self.listener = listener
        # On a busy machine, BLAS threads that wait for one another slow a small fit a hundredfold.
        resources.enter_context(threadpool_limits(1))

    @cached_property
    def client(self) -> Client:
        return self.resources.enter_context(connect(self.cluster, self.workers))

    def map(
        self, stage: str, function: Callable[[Any, Any], T], data: Any, items: Sequence[Any]
    ) -> list[T]:
        """`function(data, item)` for each item. The first ones, run here, show what it costs."""
        self.listener.stage_started(stage, len(items), 0, len(items))
        results: list[T] = []
        start = time.monotonic()
        for item in items if self.cluster == "local" else ():
            each = (time.monotonic() - start) / len(results) if results else 0
            if self.workers != 1 and each * (len(items) - len(results)) > WORTH_A_CLUSTER_SECONDS:
                break
            results.append(function(data, item))
            self.listener.task_finished(1)
        if rest := items[len(results) :]:
            results += self._on_cluster(function, data, rest)
        self.listener.stage_finished()
        return results

    def _on_cluster(
        self, function: Callable[[Any, Any], T], data: Any, items: Sequence[Any]
    ) -> list[T]:
        while not self.client.nthreads():
            replace_lost_workers(self.client)
            time.sleep(0.2)
        # Sent once; workers that join later fetch it from the others.
        [shared] = self.client.scatter([data], hash=False, broadcast=True)
        futures = [
            self.client.submit(_refit, code_fingerprint(), function, shared, item, pure=False)
            for item in items
        ]
        try:
            for future in futures:
                while not future.done():
                    replace_lost_workers(self.client)
                    time.sleep(0.05)
                future.result()
                self.listener.task_finished(1)
            return self.client.gather(futures)
        except (KilledWorker, CancelledError):
            raise RunError(
                "the workers that held the data were lost, perhaps for want of memory; "
                "try fewer --workers"
            ) from None
        finally:
            self.client.cancel([*futures, shared])
