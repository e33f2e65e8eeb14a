"""Running tasks on a cluster: those not yet stored, each until it is done."""

import math
import pickle
import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from doe_dask.errors import InputError, RunError
from doe_dask.listener import Listener
from doe_dask.runtime.clusters import connect, replace_lost_workers
from doe_dask.runtime.tasks import (
    PROBES,
    RESULTS,
    Result,
    Task,
    WorkerRequirements,
    result_path,
    stored_result,
)
from doe_dask.store.files import Store
from doe_dask.store.manifest import Stage, code_fingerprint, numeric_libraries

# Dask gives a task up after a few workers die under it, which wall times alone can bring about.
# We give up when that, or the loss of the scheduler, recurs with no task finishing in between.
RESUBMISSIONS = 2
_QUIET_SECONDS = 10


def _entry_point() -> Callable[..., Any]:
    """A local function travels by value, so even a worker without the package can answer."""

    def doe_task(requirements: bytes, task: bytes | None = None) -> Any:
        import pickle
        import socket

        try:
            from doe_dask.runtime.tasks import check_worker, execute

            terms = pickle.loads(requirements)
            reply = check_worker(terms)
        except Exception as error:
            reason = f"doe-dask is not installed there ({error})"
            reason = reason if isinstance(error, ImportError) else str(error)
            return "refused", f"a worker on {socket.gethostname()} cannot take part: {reason}"
        return "done", reply if task is None else execute(terms, pickle.loads(task))

    return doe_task


class Runner:
    """The cluster starts when the first task needs it, and stops with `resources`."""

    def __init__(
        self,
        store: Store,
        resources: ExitStack,
        *,
        cluster: str | Client,
        workers: int | None,
        listener: Listener,
        watchdog: Callable[[], None] = lambda: None,
    ) -> None:
        self.store, self.listener = store, listener
        self.stages: dict[str, Stage] = {}
        self._resources, self._watchdog = resources, watchdog
        self._cluster, self._workers = cluster, workers
        self._entry, self._probe = _entry_point(), f"{PROBES}/{uuid.uuid4().hex}"
        libraries = tuple(numeric_libraries().items())
        self._terms = WorkerRequirements(store, code_fingerprint(), libraries, self._probe)

    @cached_property
    def client(self) -> Client:
        client = self._resources.enter_context(connect(self._cluster, self._workers))
        self.store.remove(self.store.sizes(PROBES))
        self.store.write(self._probe, b"written by the client")
        # The store has just answered, so a worker that cannot reach it is not in an outage.
        at_once = replace(self._terms, store=replace(self.store, patience=0))
        # Workers that join later, or do not answer now, meet the same check in their first task.
        for answer in client.run(self._entry, pickle.dumps(at_once), on_error="ignore").values():
            if self.store.read(self._accepted(answer)) is None:
                raise InputError(f"the client does not see what workers write to {self.store}.")
        return client

    @staticmethod
    def _accepted(answer: tuple[str, Any]) -> Any:
        if answer[0] == "refused":
            raise InputError(f"{answer[1]}.")
        return answer[1]

    def run(self, stage: str, tasks: Iterable[Task]) -> dict[str, Result]:
        """Every task's result, by key."""
        start = time.monotonic()
        wanted = {task.key: task for task in tasks}
        listed = self.store.sizes(RESULTS)
        known = [key for key in wanted if result_path(key) in listed]
        found = self.store.each(lambda key: stored_result(self.store, key), known)
        results = {key: result for key, result in zip(known, found, strict=True) if result}
        reused, todo = len(results), [task for key, task in wanted.items() if key not in results]

        self.listener.stage_started(stage, len(todo), reused, sum(task.cost for task in todo))
        if todo:
            try:
                results |= self._compute(todo)
            except CommClosedError as error:
                raise RunError(f"the connection to the cluster was lost ({error})") from error
        self.listener.stage_finished()

        record = self.stages.setdefault(stage, Stage())
        record.tasks += len(wanted)
        record.reused += reused
        record.cpu_seconds += sum(result.seconds for result in results.values())
        record.wall_seconds += time.monotonic() - start
        return results

    def _compute(self, tasks: list[Task]) -> dict[str, Result]:
        client, finished = self.client, queue.SimpleQueue[Future]()
        running: dict[Future, Task] = {}
        setbacks: Counter[str] = Counter()
        ranks = {task.key: rank for rank, task in enumerate(_in_order(tasks))}
        results = {}

        def submit(task: Task) -> None:
            self._await_scheduler()
            key = f"{task.function.__name__.strip('_')}-{uuid.uuid4().hex}"
            payload = pickle.dumps(self._terms), pickle.dumps(task)
            future = client.submit(self._entry, *payload, key=key, priority=-ranks[task.key])
            running[future] = task
            future.add_done_callback(finished.put)

        try:
            for task in sorted(tasks, key=lambda task: ranks[task.key]):
                submit(task)
            while running:
                future = self._next(finished)
                task = running.pop(future)
                try:
                    results[task.key] = self._accepted(future.result())
                except (KilledWorker, CancelledError, CommClosedError) as error:
                    setbacks[task.key] += 1
                    if setbacks[task.key] > RESUBMISSIONS:
                        raise _given_up(task, error) from None
                    submit(task)
                except (MemoryError, ImportError, OSError) as error:
                    raise RunError(f"a worker failed on {task.name}: {error!r}") from error
                else:
                    setbacks.clear()
                    self.listener.task_finished(task.cost)
                finally:
                    future.release()
        finally:
            for future in running:
                future.release()
        return results

    def _await_scheduler(self) -> None:
        """The client looks for a lost scheduler for as long as Dask's connect timeout allows."""
        if self.client.status == "connecting":
            self.listener.notice("The scheduler is gone. Waiting for it to come back.")
        while self.client.status == "connecting":
            time.sleep(0.1)
        if self.client.status != "running":
            raise RunError("the connection to the scheduler was lost")

    def _next(self, finished: "queue.SimpleQueue[Future]") -> Future:
        tell_at = time.monotonic() + _QUIET_SECONDS
        while True:
            self._watchdog()
            replace_lost_workers(self.client)
            with suppress(queue.Empty):
                return finished.get(timeout=1)
            self._await_scheduler()
            if time.monotonic() > tell_at:
                tell_at += _QUIET_SECONDS
                with suppress(OSError):  # a scheduler that has just gone is met on the next turn
                    if not self.client.nthreads():
                        self.listener.notice("Waiting for workers to join.")
                        tell_at = math.inf


def _given_up(task: Task, error: BaseException) -> RunError:
    if isinstance(error, KilledWorker):
        return RunError(
            f"workers keep dying while they work on {task.name}. Give them more memory or time"
        )
    return RunError(f"the scheduler keeps losing {task.name}. See its log")


def _in_order(tasks: list[Task]) -> list[Task]:
    """One of each kind, so that workers compile different kernels; then the longest first."""
    by_cost = sorted(tasks, key=lambda task: -task.cost)
    pioneers = {task.kind: task.key for task in reversed(by_cost)}
    return sorted(by_cost, key=lambda task: pioneers[task.kind] != task.key)
