"""A command's surroundings: who reads its standard error, and any cap on its memory."""

import ctypes
import json
import logging
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from doe_dask.common.messages import STATUS_RECORD, RunError, without_credentials

# Below this the libraries cannot all be loaded, and some of them then hang or abort.
LEAST_ADDRESS_SPACE = 2**30
_M_ARENA_MAX = -8  # of glibc's mallopt
_DROPPED = ("CancelledError", "CommClosedError", "StreamClosedError")


class ForgivingStream:
    """A stream that drops what it cannot write, as after `doe run JOB 2>&1 | head`."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or open(os.devnull, "w")  # noqa: SIM115 - for the life of the process

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()


class _Log(logging.Handler):
    """Our own warnings, and each error of a library as one line. If verbose, all that is logged."""

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s: %(message)s"))
        self._verbose, self._shown = verbose, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        error, line = record.exc_info and record.exc_info[1], record.getMessage()
        if self._verbose:
            line = self.format(record)
        elif not record.name.startswith("doe_dask."):
            line = f"{record.name}: {line}".partition("\n")[0] + (f" ({error!r})" if error else "")
            # Dask logs each connection that drops. The runner mends that, or says that it cannot.
            if record.levelno < logging.ERROR or type(error).__name__ in _DROPPED:
                return
        if line not in self._shown:
            self._shown.add(line)
            print(without_credentials(line), file=sys.stderr)  # which a progress bar replaces


def show_logs(verbose: bool) -> None:
    """Before Dask is imported, or it would add a handler of its own."""
    level = logging.INFO if verbose else logging.WARNING
    logging.basicConfig(level=level, handlers=[_Log(verbose)])


def record_status(**fields: str) -> None:
    """For `doe status`, which can see nothing of a pod but its log."""
    if os.environ.get(STATUS_RECORD):
        print(STATUS_RECORD, json.dumps(fields), file=sys.stderr)


def address_space_cap() -> int | None:
    """The bytes that `ulimit -v` or `ulimit -d` allows each process, if either is set."""
    if sys.platform != "linux":
        return None
    import resource

    caps = {resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)}
    return min(caps - {resource.RLIM_INFINITY}, default=None)


def cap_advice(cap: int) -> str:
    return (
        f"This shell caps a process's memory at {cap / 2**30:.1f} GiB (`ulimit -v` or `-d`), which "
        "counts memory that is only reserved. Lift the cap, as with `ulimit -v unlimited`. If the "
        "site forbids that, run the command as a batch job; see docs/slurm.md."
    )


def reserve_little(cap: int) -> None:
    """By default the libraries reserve gigabytes that they never use. Workers inherit this."""
    if cap < LEAST_ADDRESS_SPACE:
        raise RunError("there is too little address space to load the numerical libraries")
    frugal = {
        "ARROW_DEFAULT_MEMORY_POOL": "system",
        "MALLOC_ARENA_MAX": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
    for name, value in frugal.items():
        os.environ.setdefault(name, value)
    with suppress(AttributeError):  # this process has already read the variable; musl has no arenas
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
