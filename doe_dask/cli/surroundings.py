"""What the shell may do to a long command: cap its address space, or stop reading its progress."""

import ctypes
import os
import sys
from contextlib import suppress
from typing import Any, TextIO

from doe_dask.common.messages import RunError

# Below this the libraries cannot all be loaded, and some of them then hang or abort.
LEAST_ADDRESS_SPACE = 2**30
_M_ARENA_MAX = -8  # of glibc's mallopt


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


def address_space_cap() -> int | None:
    """The bytes that `ulimit -v` allows each process, if it is set."""
    if sys.platform != "linux":
        return None
    import resource

    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    return None if cap == resource.RLIM_INFINITY else cap


def cap_advice(cap: int) -> str:
    return (
        f"This shell caps a process's address space at {cap / 2**30:.1f} GiB (`ulimit -v`), which "
        "counts memory that is only reserved. Lift the cap with `ulimit -v unlimited`. If the site "
        "forbids that, run the command as a batch job; see docs/slurm.md."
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
