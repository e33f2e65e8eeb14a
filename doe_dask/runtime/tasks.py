"""A task, as a worker sees it: a pure function whose result is stored once, under its content."""

import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from types import ModuleType
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from doe_dask.common.digest import digest
from doe_dask.common.messages import RunError
from doe_dask.common.source import classes_in, edited_modules, source_digest
from doe_dask.store.files import FileIndex, Store
from doe_dask.store.manifest import numeric_libraries, require_code
from doe_dask.store.run import describe_file

RESULTS = "work/results"
PROBES = "work/probes"


class Output(NamedTuple):
    """A small `value` for the client, and `files` that stay in the store."""

    value: Any = None
    files: dict[str, bytes] = {}  # noqa: RUF012
    failed: bool = False  # then it is not stored, since its cause may lie outside its key


def work_digest(function: Callable[..., Any], args: tuple[Any, ...], code: tuple[str, ...]) -> str:
    """A name for what the function makes of these arguments, with this software."""
    return digest(args, source_digest(function, *classes_in(args)), code, numeric_libraries())


@dataclass(frozen=True)
class Task:
    """`function(store, *args)`, which is not run again while a result is stored under its key."""

    name: str
    function: Callable[..., Output]
    args: tuple[Any, ...]
    cost: float = 0.1  # estimated CPU seconds
    kind: str = ""  # tasks of a kind share compiled code
    code: tuple[str, ...] = ()  # digests of code that it reaches by a name, as it does a learner

    @cached_property
    def key(self) -> str:
        return work_digest(self.function, self.args, self.code)

    def given(self, name: str, *more: int | str) -> "Task":
        """With more arguments. For hundreds of such tasks, what they share is digested once."""
        task = replace(self, name=name, args=(*self.args, *more))
        vars(task)["key"] = digest(self.key, more)
        return task


@dataclass(frozen=True)
class Result:
    value: Any
    seconds: float
    files: FileIndex = field(default_factory=dict)


def _codec() -> ModuleType:
    """It imports scikit-learn, for which a merge on a cluster would wait twice in a row."""
    from doe_dask.store import codec

    return codec


def result_path(key: str) -> str:
    return f"{RESULTS}/{key}.npz"


def stored_result(store: Store, key: str) -> Result | None:
    """The task's result, if it and every file it wrote are intact."""
    try:
        result = Result(**_codec().unpack(store.read(result_path(key)) or b""))
    except _codec().DamagedError:
        return None
    return result if store.holds(result.files) else None


def share(store: Store, value: Any) -> str:
    """
    Put an input where tasks can fetch it. Scattered data would die with its worker.

    It waits among the new results, and is dropped when they are published.
    """
    name = digest(value, source_digest(*classes_in(value)))
    path, content = f"inputs/{name}.npz", _codec().pack(value)
    if store.read(path) != content:
        store.write(path, content)
    return path


@lru_cache(maxsize=512)
def fetch(store: Store, path: str) -> Any:
    """Paths name their content, so what is cached cannot go stale."""
    try:
        return _codec().unpack(store.read(path) or b"", trust=True)  # the job's own work
    except _codec().DamagedError:
        raise RunError(f"{store}/{path} was removed or changed during the run") from None


@dataclass(frozen=True)
class WorkerRequirements:
    """What a worker must share with the client before it may do any work."""

    store: Store
    code: str
    libraries: tuple[tuple[str, str], ...]
    probe: str


@lru_cache(maxsize=8)
def check_worker(requirements: WorkerRequirements) -> str:
    """Check this worker, and return the path of a file it wrote for the client to find."""
    require_code(requirements.code)
    for here, wanted in zip(numeric_libraries().items(), requirements.libraries, strict=True):
        if here != wanted:
            raise RunError(f"it has {' '.join(here)}, and the client {wanted[1]}; install the same")
    store = requirements.store
    if store.read(requirements.probe) is None:
        raise RunError(
            f"it does not see the client's {store}; give --out a shared file system or an S3 URL"
        )
    reply = f"{requirements.probe}-{uuid.uuid4().hex}"
    store.write(reply, b"written by a worker")
    threadpool_limits(1)
    fetch.cache_clear()
    return reply


def execute(requirements: WorkerRequirements, task: Task) -> Result:
    """The result is written last, so that its presence means the files are whole."""
    store = requirements.store
    # When a worker dies, Dask sends again the tasks whose results it had not yet handed over.
    if finished := stored_result(store, task.key):
        return finished
    start, imported = time.thread_time(), set(sys.modules)
    value, files, failed = task.function(store, *task.args)
    if edited := edited_modules(set(sys.modules) - imported):  # then the key names other code
        raise RunError(f"{edited[0]} was changed during the run")
    # A task can outlive its client. The folder's next client removes the probe before it writes.
    if files and store.read(requirements.probe) is None:
        raise RunError(f"{store} was emptied, or taken over by another run")
    store.map(lambda item: store.write(*item), files.items())
    index = {path: describe_file(content) for path, content in files.items()}
    result = Result(value, time.thread_time() - start, index)
    if not failed:
        store.write(result_path(task.key), _codec().pack(vars(result)))
    return result
