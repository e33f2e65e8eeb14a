"""One writer at a time for a run folder, on any file system, without a lock that can go stale."""

import json
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from doe_dask.common.messages import InputError, RunError, lack_of_room
from doe_dask.store.files import Store, UnreachableError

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
    if content in (None, RELEASED) or (store.url, path) in _abandoned:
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


def _require_usable(store: Store) -> None:
    """A run writes into folders that it never makes, and publishes by copying within the store."""
    trial = f"{CLAIMS}/trial-{uuid.uuid4().hex}"
    store.write(f"{trial}/written", b"trial")
    store.move(f"{trial}/written", f"{trial}/moved")
    store.remove([f"{trial}/moved"])


def _honours_create_only(store: Store) -> bool:
    """Object stores variously honour such a write, reject it, or take it for a plain one."""
    trial = f"{CLAIMS}/trial-{uuid.uuid4().hex}"
    try:
        honoured = store.create(trial, b"first") and not store.create(trial, b"second")
    except UnreachableError:
        raise
    except RunError:
        return False
    store.remove([trial])
    return honoured


def _claims(store: Store) -> dict[str, int]:
    """The number of each, by its path."""
    found = (re.fullmatch(rf"{CLAIMS}/(\d+)(-\w+)?", path) for path in store.sizes(CLAIMS))
    return {match[0]: int(match[1]) for match in found if match}


def _in_use(store: Store, holder: str) -> InputError:
    return InputError(
        f"{store} is in use by {holder}. Wait for it to end, or choose another --out."
    )


class Claim:
    """Claims are numbered, and being the only one to write the next number takes the folder."""

    def __init__(self, store: Store) -> None:
        self.store, self.lost = store, False
        if not store.local:
            _require_usable(store)
        can_create = store.local or _honours_create_only(store)
        earlier = _claims(store)
        self.number = max(earlier.values(), default=0) + 1
        for path, number in earlier.items():
            if number == self.number - 1 and (holder := _holder(store, path)):
                raise _in_use(store, holder)
        self.path = f"{CLAIMS}/{self.number}" + ("" if can_create else f"-{uuid.uuid4().hex}")
        if not can_create:
            store.write(self.path, self._beat())
        created = not can_create or store.create(self.path, self._beat())
        if not created or not (store.local or self._stands_alone(earlier)):
            raise _in_use(store, "another run, which started at the same moment")
        _abandoned.discard((store.url, self.path))

    def _stands_alone(self, earlier: Collection[str]) -> bool:
        """Of two that write and then look, the later sees the earlier, so both cannot win."""
        new = _claims(self.store).keys() - earlier
        if new == {self.path}:
            return True
        self.store.remove([self.path])
        if self.path not in new:
            raise InputError(
                f"{self.store} does not list a new file at once, so two runs could write to it "
                "together. Give --out another store, and copy the finished folder here."
            )
        return False

    def _beat(self) -> bytes:
        process = psutil.Process()
        owner = {"host": _machine(), "pid": process.pid, "started": process.create_time()}
        return json.dumps({**owner, "beat": time.time()}).encode()

    def _look_for_successor(self, store: Store) -> None:
        self.lost |= any(number > self.number for number in _claims(store).values())

    def keep_alive(self, done: threading.Event) -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(RunError):  # the work itself reports a store that stays away
                self.store.write(self.path, self._beat())
                self._look_for_successor(self.store)

    def require_held(self) -> None:
        """As of the last heartbeat."""
        if self.lost:
            raise RunError(f"another run took over {self.store} while this one was not heard from")

    def confirm(self) -> None:
        """As of now: a laptop that has just woken has had no heartbeat yet."""
        self._look_for_successor(self.store.patient())
        self.require_held()


@contextmanager
def blaming_the_folder() -> Iterator[None]:
    """At the start, a store that answers and refuses was wrongly named or lacks permission."""
    try:
        yield
    except RunError as error:
        if isinstance(error, UnreachableError) or lack_of_room(error):
            raise
        raise InputError(
            f"{error}. Check --out. It must be on a disk or in an object store such as S3, and "
            "writable. For any other server, such as FTP, copy the finished folder there."
        ) from None


@contextmanager
def claimed(store: Store) -> Iterator[Claim]:
    with blaming_the_folder():
        claim, done = Claim(replace(store, patience=0)), threading.Event()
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
