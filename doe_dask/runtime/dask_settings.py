"""How every cluster that we start is set up, whether here, on Slurm or on Kubernetes."""

from typing import Any

# Everyone on a login node reaches loopback, and Dask's HTTP pages ask for no certificate, so they
# are left empty.
_SERVERS: dict[str, Any] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # With no dashboard, nothing reads what these measure many times a second.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}
# Dask's default hands every large temporary array back to the system, a page fault at a time.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**25}

CONFIG = {
    **_SERVERS,
    **{f"distributed.nanny.pre-spawn-environ.{name}": size for name, size in _ALLOCATOR.items()},
    # Or Dask closes for good the nanny of a worker that is not back 15 seconds after it died.
    "distributed.deploy.lost-worker-timeout": "365d",
}
HTTP_ADDRESS = "127.0.0.1:0"
# Dask holds no results here, so it has nothing to spill or pause for.
WORKER_ARGUMENTS = ["--memory-limit", "0", "--no-dashboard", "--dashboard-address", HTTP_ADDRESS]


def environment(extra: dict[str, Any] | None = None) -> dict[str, str]:
    """The same settings, and `extra` ones of Dask's, for a process that another system starts."""
    settings = {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): value
        for key, value in (_SERVERS | (extra or {})).items()
    }
    threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), 1)
    return {name: str(value) for name, value in (settings | _ALLOCATOR | threads).items()}
