"""A Dask client for `--cluster`: local worker processes, or a scheduler that is running."""

import logging
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster
from distributed.system import MEMORY_LIMIT

from doe_dask.errors import InputError
from doe_dask.wording import nearest

_BYTES_A_WORKER = 2**30

# For the clusters that we start. Everyone on a login node reaches loopback, and Dask's HTTP
# pages ask for no certificate, so they are left empty.
OWN_CLUSTER_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Dask's default hands every large temporary array back to the system, a page fault at a time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}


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
def _local(workers: int | None) -> Iterator[Client]:
    with (
        dask.config.set(OWN_CLUSTER_CONFIG),
        _without_main_module(),
        LocalCluster(
            n_workers=workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // _BYTES_A_WORKER - 1)),
            threads_per_worker=1,
            memory_limit=0,  # Dask holds no results here, so it has nothing to spill or pause for
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def _running(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot connect to a Dask scheduler at {address}: {error}. A tls:// address needs "
            "the client's certificate in Dask's configuration; see docs/clusters.md."
        ) from None
    with client:
        yield client


def check_cluster(cluster: str, workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise InputError(f"--workers must be at least 1, not {workers}.")
    if ":" in cluster and workers is not None:
        raise InputError("--workers cannot size a cluster that is already running; leave it out.")
    if ":" not in cluster and cluster != "local":
        raise InputError(
            f"--cluster {cluster} is neither a kind of cluster nor an address such as "
            f"tls://host:8786. {nearest(cluster, ['local'])}"
        )


@contextmanager
def connect(cluster: str | Client, workers: int | None) -> Iterator[Client]:
    """A client that is passed in stays open afterwards."""
    if isinstance(cluster, Client):
        yield cluster
        return
    with _local(workers) if cluster == "local" else _running(cluster) as client:
        yield client
