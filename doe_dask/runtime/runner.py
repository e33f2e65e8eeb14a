"""Running work on a cluster, in batches, each until it is done."""

import math
import pickle
import queue
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError
from threadpoolctl import threadpool_limits

from doe_dask.common.messages import InputError, Listener, RunError
from doe_dask.runtime import tasks as worker_side
from doe_dask.runtime.clusters import check_cluster, connect, replace_lost_workers
from doe_dask.runtime.tasks import (
    PROBES,
    RESULTS,
    Result,
    Task,
    WorkerRequirements,
    check_worker,
    result_path,
    stored_result,
)
from doe_dask.store.files import Store
from doe_dask.store.manifest import Stage, code_fingerprint, numeric_libraries, require_code

T = TypeVar("T")
# Dask gives a task up after a few workers die under it, which wall times alone can bring about.
# We give up when that, or the loss of the scheduler, recurs with no task finishing in between.
RESUBMISSIONS = 2
_QUIET_SECONDS = 10
_INLINE_BYTES = 2**16
_Finished = queue.SimpleQueue[tuple[Future, Any]]
# Long enough that the scheduler's few milliseconds for a batch do not count.
LONGEST_BATCH_SECONDS = 2.0
_SECONDS_A_THREAD = 0.012  # shorter batches than this for each thread would swamp the scheduler
_SECONDS_A_BATCH = 0.002  # of the scheduler and the client


class Call(NamedTuple):
    key: Hashable
    name: str
    item: Any
    cost: float = 1.0  # estimated CPU seconds
    kind: str = ""  # calls of a kind share compiled code


Batch = list[Call]


def in_batches(calls: list[Call], threads: int) -> list[Batch]:
    """
    First one call of each kind, so that workers compile different kernels; then the longest first.

    A batch holds half of a thread's share of what is left, so batches shrink and the workers end
    together even if the estimates are poor. They stop shrinking at an eighth of its whole share, or
    sooner if the threads are so many that the scheduler could not keep up.
    """
    by_cost = sorted(calls, key=lambda call: -call.cost)
    pioneers = {call.kind: call.key for call in reversed(by_cost)}
    batches = [[call] for call in by_cost if pioneers[call.kind] == call.key]
    left = total = sum(call.cost for call in calls)
    # At this length, handing out all the batches takes as long as working through one.
    balanced = math.sqrt(_SECONDS_A_BATCH * total)
    room, least = 0.0, min(_SECONDS_A_THREAD * threads, max(total / threads, balanced))
    for call in by_cost:
        if pioneers[call.kind] != call.key:
            if call.cost / 2 >= room:
                batches.append([])
                room = max(least, min(LONGEST_BATCH_SECONDS, max(left / 2, total / 8) / threads))
            batches[-1].append(call)
            room -= call.cost
        left -= call.cost
    return batches


def _entry_point() -> Callable[..., tuple[str, Any]]:
    """A local function travels by value, so even a worker without the package can answer."""

    def doe_task(check: bytes, batch: bytes | None = None, data: bytes = b"") -> tuple[str, Any]:
        import pickle
        import socket

        try:
            reply = pickle.loads(check)()
        except Exception as error:
            reason = f"doe-dask is not installed there ({error})"
            reason = reason if isinstance(error, ImportError) else str(error)
            return "refused", f"a worker on {socket.gethostname()} cannot take part: {reason}"
        return "done", reply if batch is None else pickle.loads(batch)(pickle.loads(data))

    return doe_task


def _accepted(answer: tuple[str, Any]) -> Any:
    if answer[0] == "refused":
        raise InputError(f"{answer[1]}.")
    return answer[1]


def _execute(requirements: WorkerRequirements, task: Task) -> Result:
    return worker_side.execute(requirements, task)  # looked up on the worker, where tests watch it


def _work_through(
    function: Callable[[Any, Any], T], items: list[tuple[str, Any]], data: Any
) -> list[T]:
    results = []
    for name, item in items:
        try:
            results.append(function(data, item))
        except (InputError, RunError):
            raise
        except Exception as error:
            raise RunError(f"a worker failed on {name}: {error!r}") from error
    return results


async def _hand_over(future: Future, finished: _Finished) -> None:
    """On the client's event loop, so that a result whose worker has died blocks nothing."""
    try:
        finished.put((future, await future))
    except BaseException as error:
        finished.put((future, error))


class Runner:
    """
    The cluster starts when it is first needed, and stops with `resources`.

    `run` keeps each result in the store. `map` keeps them in memory, and needs no store.
    """

    def __init__(
        self,
        store: Store | None,
        resources: ExitStack,
        *,
        cluster: str | Client,
        workers: int | None,
        listener: Listener,
        watchdog: Callable[[], None] = lambda: None,
        worker_bytes: int = 2**30,
    ) -> None:
        self.listener = listener
        self.stages: dict[str, Stage] = {}
        self._store, self._resources, self._watchdog = store, resources, watchdog
        self._cluster, self._workers, self._worker_bytes = cluster, workers, worker_bytes
        self._entry, self._count_at = _entry_point(), 0.0

    @property
    def store(self) -> Store:
        assert self._store, "this runner keeps its results in memory"
        return self._store

    @cached_property
    def _requirements(self) -> WorkerRequirements:
        libraries, probe = tuple(numeric_libraries().items()), f"{PROBES}/{uuid.uuid4().hex}"
        return WorkerRequirements(self.store, code_fingerprint(), libraries, probe)

    @cached_property
    def client(self) -> Client:
        connection = connect(self._cluster, self._workers, self._worker_bytes)
        client = self._resources.enter_context(connection)
        try:
            if self._store:
                self._require_shared_store(client)
        except CommClosedError as error:
            raise RunError(f"the connection to the cluster was lost ({error})") from error
        return client

    def _require_shared_store(self, client: Client) -> None:
        self.store.remove(self.store.sizes(PROBES))
        self.store.write(self._requirements.probe, b"written by the client")
        # The store has just answered, so a worker that cannot reach it is not in an outage.
        at_once = replace(self._requirements, store=replace(self.store, patience=0))
        check = pickle.dumps(partial(check_worker, at_once))
        # Workers that join later, or do not answer now, meet the same check in their first task.
        for answer in client.run(self._entry, check, on_error="ignore").values():
            if self.store.read(_accepted(answer)) is None:
                raise InputError(f"the client does not see what workers write to {self.store}.")

    def run(self, stage: str, tasks: Iterable[Task]) -> dict[str, Result]:
        """Every task's result, by key. Only those that are not yet stored are computed."""
        start = time.monotonic()
        wanted = {task.key: task for task in tasks}
        listed = self.store.sizes(RESULTS)
        known = [key for key in wanted if result_path(key) in listed]
        found = self.store.map(lambda key: stored_result(self.store, key), known)
        results = {key: result for key, result in zip(known, found, strict=True) if result}
        reused, todo = len(results), [task for key, task in wanted.items() if key not in results]

        self.listener.stage_started(stage, len(todo), reused, sum(task.cost for task in todo))
        calls = [Call(task.key, task.name, task, task.cost, task.kind) for task in todo]
        check = partial(check_worker, self._requirements)
        results |= self._compute(check, _execute, self._requirements, calls)
        self.listener.stage_finished()

        record = self.stages.setdefault(stage, Stage())
        record.tasks += len(wanted)
        record.reused += reused
        record.cpu_seconds += sum(result.seconds for result in results.values())
        record.wall_seconds += time.monotonic() - start
        return results

    def map(
        self,
        stage: str,
        function: Callable[[Any, Any], T],
        data: Any,
        items: Sequence[Any],
        cost: float = 1,
    ) -> list[T]:
        """`function(data, item)` for each item, at an estimated `cost` each."""
        self.listener.stage_started(stage, len(items), 0, cost * len(items))
        calls = [Call(index, stage, item, cost) for index, item in enumerate(items)]
        computed = self._compute(partial(require_code, code_fingerprint()), function, data, calls)
        self.listener.stage_finished()
        return [computed[call.key] for call in calls]

    def _compute(
        self,
        check: Callable[[], object],
        function: Callable[[Any, Any], T],
        data: Any,
        calls: list[Call],
    ) -> dict[Any, T]:
        """`function(data, call.item)` by `call.key`, on workers that pass the `check`."""
        if not calls:
            return {}
        client: Any = self.client
        finished = _Finished()
        running: dict[Future, Batch] = {}
        setbacks: Counter[object] = Counter()
        results = {}
        content = pickle.dumps(data)
        shared: Future | None = None

        def submit(batches: list[Batch]) -> None:
            nonlocal shared
            self._await_scheduler()
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                absent = shared is None or shared.status in ("cancelled", "error")
                if len(content) > _INLINE_BYTES and absent:
                    # Sent once, and as a task, since scattered data would die with its worker.
                    shared = client.submit(bytes, content, pure=False)
                named = ([(call.name, call.item) for call in batch] for batch in batches)
                payloads = [pickle.dumps(partial(_work_through, function, work)) for work in named]
                entry = partial(self._entry, pickle.dumps(check))
                futures = client.map(entry, payloads, data=shared or content, key="doe", pure=False)
            for future, batch in zip(futures, batches, strict=True):
                running[future] = batch
                client.loop.add_callback(_hand_over, future, finished)

        try:
            submit(in_batches(calls, max(self._threads(), self._workers or 1)))
            while running:
                future, answer = self._next(finished)
                if time.monotonic() > self._count_at:  # a batch system's workers come and go
                    self._count_at = time.monotonic() + _QUIET_SECONDS
                    self.listener.threads_counted(self._threads())
                batch = running.pop(future)
                future.release()
                if isinstance(answer, KilledWorker) and len(batch) > 1:
                    submit([[call] for call in batch])  # to find the one that is to blame
                elif isinstance(answer, KilledWorker | CancelledError | CommClosedError):
                    setbacks[batch[0].key] += 1
                    if setbacks[batch[0].key] > RESUBMISSIONS:
                        raise _given_up(batch[0].name, answer)
                    submit([batch])
                elif isinstance(answer, BaseException):
                    raise answer
                else:
                    setbacks.clear()
                    for call, result in zip(batch, _accepted(answer), strict=True):
                        results[call.key] = result
                        self.listener.task_finished(call.cost)
        finally:
            for future in [*running, *([shared] if shared else [])]:
                future.release()
        return results

    def _threads(self) -> int:
        self._await_scheduler()
        with suppress(OSError):  # a scheduler that has just gone is met on the next turn
            return sum(self.client.nthreads().values())
        return 0

    def _await_scheduler(self) -> None:
        """The client looks for a lost scheduler for as long as Dask's connect timeout allows."""
        if self.client.status == "connecting":
            self.listener.notice("The scheduler is gone. Waiting for it to come back.")
        while self.client.status == "connecting":
            time.sleep(0.1)
        if self.client.status != "running":
            raise RunError("the connection to the scheduler was lost")

    def _next(self, finished: _Finished) -> tuple[Future, Any]:
        tell_at = time.monotonic() + _QUIET_SECONDS
        while True:
            self._watchdog()
            replace_lost_workers(self.client)
            with suppress(queue.Empty):
                return finished.get(timeout=1)
            self._await_scheduler()
            if time.monotonic() > tell_at:
                tell_at += _QUIET_SECONDS
                if not self._threads():
                    self.listener.notice("Waiting for workers to join.")
                    tell_at = math.inf


def _given_up(name: str, error: BaseException) -> RunError:
    if isinstance(error, KilledWorker):
        return RunError(
            f"workers keep dying while they work on {name}. Give them more memory or time"
        )
    return RunError(f"the scheduler keeps losing {name}. See its log")


@contextmanager
def in_memory_runner(
    cluster: str | Client, workers: int | None, listener: Listener
) -> Iterator[Runner]:
    """A runner for `map`, which has no run folder."""
    if isinstance(cluster, str):
        check_cluster(cluster, workers)
    # On a busy machine, BLAS threads that wait for one another slow a small fit a hundredfold.
    with ExitStack() as resources, threadpool_limits(1):
        yield Runner(None, resources, cluster=cluster, workers=workers, listener=listener)
