"""A Dask client for `--cluster`: local processes, Slurm jobs, or a scheduler that is running."""

import logging
import signal
import sys
import threading
import types
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from multiprocessing import resource_tracker

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.core import Status
from distributed.system import MEMORY_LIMIT

from doe_dask.common.messages import InputError, RunError, nearest, without_credentials
from doe_dask.runtime import dask_settings

_CLIENT_BYTES = 2**30
_KINDS = ("local", "slurm")
# At Python's default, a sixth of a worker's time of importing goes to searches for garbage.
_LESS_COLLECTING = "import gc\ngc.set_threshold(50_000)"


@contextmanager
def _without_main_module() -> Iterator[None]:
    """A spawned worker would run the user's script again, unless it has a `__main__` guard."""
    main = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = main


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """
    Ctrl-C takes effect after the block, since Dask cannot close a cluster that is half started.

    Threads and processes started within it never receive one, so the client alone stops them.
    """
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    resource_tracker.ensure_running()  # starting it later would unblock the signal
    pressed = threading.Event()
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.set())
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)
    if pressed.is_set():
        signal.raise_signal(signal.SIGINT)


@contextmanager
def _local(workers: int) -> Iterator[Client]:
    verbose = logging.getLogger().isEnabledFor(logging.INFO)
    with dask.config.set(dask_settings.CONFIG), _without_main_module(), ExitStack() as stack:
        with _ctrl_c_deferred():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=0,  # Dask holds no results here, so it has nothing to spill
                preload=[*dask.config.get("distributed.worker.preload"), _LESS_COLLECTING],
                host="127.0.0.1",
                security=True,
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": dask_settings.HTTP_ADDRESS},
                silence_logs=logging.INFO if verbose else logging.CRITICAL,
            )
            stack.enter_context(cluster)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        yield client


@contextmanager
def _slurm(workers: int | None) -> Iterator[Client]:
    from doe_dask.runtime.slurm import slurm_cluster

    with (
        dask.config.set(dask_settings.CONFIG),
        slurm_cluster(workers) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _running(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        problem = without_credentials(f"cannot connect to a Dask scheduler at {address}: {error}")
        raise InputError(
            f"{problem}. A tls:// address needs the client's certificate in Dask's "
            "configuration; see docs/clusters.md."
        ) from None
    with client:
        yield client


def check_cluster(cluster: str, workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if ":" in cluster and workers is not None:
        raise InputError("--workers cannot size a cluster that is already running; leave it out.")
    if ":" not in cluster and cluster not in _KINDS:
        raise InputError(
            f"--cluster {cluster} is neither a kind of cluster nor an address such as "
            f"tls://host:8786. {nearest(cluster, _KINDS)}"
        )
    if cluster == "slurm" and not find_spec("dask_jobqueue"):
        raise InputError('--cluster slurm needs dask-jobqueue: pip install ".[slurm]" in a clone.')


def local_workers(worker_bytes: int) -> int:
    """One a core, or as many as the memory holds beside the client."""
    return max(1, min(CPU_COUNT, (MEMORY_LIMIT - _CLIENT_BYTES) // worker_bytes))


@contextmanager
def connect(cluster: str | Client, workers: int | None, worker_bytes: int) -> Iterator[Client]:
    """A client that is passed in stays open afterwards."""
    if isinstance(cluster, Client):
        yield cluster
        return
    if cluster == "local":
        starting = _local(workers or local_workers(worker_bytes))
    else:
        starting = _slurm(workers) if cluster == "slurm" else _running(cluster)
    with starting as client:
        yield client


def replace_lost_workers(client: Client) -> None:
    """Only Slurm needs telling: elsewhere a nanny or the operator sees to it."""
    if replenish := getattr(client.cluster, "replenish", None):
        replenish()
    elif isinstance(client.cluster, LocalCluster):
        states = {nanny.status for nanny in client.cluster.workers.values()}
        if states and states <= {Status.closed, Status.failed}:
            raise RunError("the workers have ended and could not be started again")
