"""One writer at a time for a run folder, on any file system, without a lock that can go stale."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from doe_dask.errors import InputError, RunError
from doe_dask.store.files import Store

CLAIMS = "work/claims"
BEAT_SECONDS = 3
LEASE_SECONDS = 30
RELEASED = b"released"
# Claims of this process that it could not mark as released, as on a full disk.
_abandoned: set[tuple[str, str]] = set()


def _machine() -> str:
    """Where process numbers mean the same. Containers and laptops can share a host name."""
    namespace = "/proc/self/ns/pid"
    container = os.readlink(namespace) if psutil.LINUX else ""
    return f"{socket.gethostname()} {psutil.boot_time():.0f} {container}"


def _is_running(pid: int, started: float) -> bool:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != "zombie"
    return False


def _holder(store: Store, path: str) -> str | None:
    """Who holds this claim. One from another machine is alive if it changes within the lease."""
    content = store.read(path)
    if content == RELEASED or (store.url, path) in _abandoned:
        return None
    with suppress(ValueError, KeyError):  # an unreadable claim may be in the middle of its write
        claim = json.loads(content or b"")
        if claim["host"] == _machine():
            alive = _is_running(claim["pid"], claim["started"])
            return f"process {claim['pid']} on this machine" if alive else None
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(1)
        if (now := store.read(path)) != content:
            return None if now == RELEASED else "a process on another machine"
    return None


class Claim:
    """Claims are numbered, and creating the next number is what takes the folder."""

    def __init__(self, store: Store) -> None:
        self.store = store
        names = [path.rpartition("/")[2] for path in store.sizes(CLAIMS)]
        last = max((int(name) for name in names if name.isdigit()), default=0)
        self.path, self.successor = f"{CLAIMS}/{last + 1}", f"{CLAIMS}/{last + 2}"
        self.lost = False
        holder = _holder(store, f"{CLAIMS}/{last}") if last else None
        if holder or not store.create(self.path, self._beat()):
            raise InputError(
                f"{store} is in use by {holder or 'another run'}. "
                "Wait for it to end, or choose another --out."
            )
        _abandoned.discard((store.url, self.path))

    def _beat(self) -> bytes:
        process = psutil.Process()
        owner = {"host": _machine(), "pid": process.pid, "started": process.create_time()}
        return json.dumps({**owner, "beat": time.time()}).encode()

    def keep_alive(self, done: threading.Event) -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(RunError):  # the work itself reports a store that stays away
                self.store.write(self.path, self._beat())
                self.lost = self.store.read(self.successor) is not None

    def require_held(self) -> None:
        if self.lost:
            raise RunError(f"another run took over {self.store} while this one was not heard from")


@contextmanager
def claimed(store: Store) -> Iterator[Claim]:
    try:
        claim, done = Claim(replace(store, patience=0)), threading.Event()
    except RunError as error:
        raise InputError(f"{error}. Check --out.") from None
    heart = threading.Thread(target=claim.keep_alive, args=(done,), daemon=True)
    heart.start()
    try:
        yield claim
    finally:
        done.set()
        heart.join()
        try:
            claim.store.write(claim.path, RELEASED)
        except RunError:
            _abandoned.add((store.url, claim.path))
