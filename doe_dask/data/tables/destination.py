"""
The one way in which a command writes its files: all together or not at all, on a disk or at a URL.

Each is first written under a hidden name beside its own. The hidden name tells which process wrote
it, so that the next command to write in that folder can clear away what a killed one left.
"""

import errno
import io
import os
import posixpath
import random
import re
import socket
import tempfile
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

import psutil

from doe_dask.common.atomic import PARTIAL, atomic_file, rename_over
from doe_dask.common.digest import sha256
from doe_dask.common.messages import InputError, RunError, lack_of_room, without_credentials
from doe_dask.data.tables.locations import ending, reaching, split_choices
from doe_dask.data.tables.output import ENDINGS

_HIDDEN = re.compile(rf"{re.escape(PARTIAL)}doe-(?P<machine>\w+)-(?P<pid>\d+)-\w+\.\w+")
# Whether a process on another machine is alive cannot be asked, so it is given this long.
_SECONDS_TO_PUBLISH = 60
_SECONDS_TO_WRITE = 24 * 3600
DONE = "_SUCCESS"  # the last file to come into a folder of parts
_PART = re.compile(rf"part-\d+\.\w+|{DONE}|\..*")
_RUN_FOLDERS = ("checksums", "figures", "model", "scores", "tables", "work")


def _identity(location: str) -> object:
    """The same for any two names of one file."""
    with reaching(location, "open") as (filesystem, path):
        if "local" in filesystem.protocol and os.path.exists(path):
            return os.stat(path).st_dev, os.stat(path).st_ino or os.path.realpath(path)
        return filesystem.protocol, path


def same_file(one: str, other: str) -> bool:
    return _identity(one) == _identity(split_choices(other)[0])


def check_ending(out: str, endings: Collection[str]) -> None:
    if ending(out) not in endings or split_choices(out)[1]:
        shown = without_credentials(out)
        raise InputError(f"{shown}: the name must end in one of {', '.join(endings)}.")


def is_folder(out: str) -> bool:
    """A name such as scored.parquet/ stands for a folder of parts."""
    return out.endswith(("/", os.sep))


def check_table_name(out: str) -> None:
    check_ending(out, (".csv", ".parquet") if is_folder(out) else ENDINGS)


def _check_place(out: str, sources: Collection[str]) -> None:
    shown = without_credentials(out)
    if is_folder(out):  # replacing it would remove an input within
        sources = [*sources, *(os.path.dirname(source) or "." for source in sources)]
    if any(same_file(out.rstrip("/" + os.sep), source) for source in sources):
        raise InputError(f"{shown} is an input, which is never overwritten. Choose another name.")
    with reaching(out, "write") as (filesystem, path):
        local = "local" in filesystem.protocol
        path = os.path.realpath(path).replace(os.sep, "/") if local else path
        for folder in PurePosixPath(path).parents:
            is_of_runs = folder.name.lower() in _RUN_FOLDERS or folder.suffix == ".zarr"
            if is_of_runs and filesystem.exists(f"{folder.parent}/run.json"):
                raise InputError(f"{shown} lies among a run's own files. Choose another folder.")
        if is_folder(out) and filesystem.isfile(path.rstrip("/")):
            raise InputError(f"{shown} is a file. Name a folder, or leave out the slash.")
        held = filesystem.ls(path, False) if is_folder(out) and filesystem.isdir(path) else ()
        for name in (name for name in map(posixpath.basename, held) if not _PART.fullmatch(name)):
            raise InputError(f"{shown} holds {name}, which is no part of a result. Name another.")
    if local:
        found = next((parent for parent in Path(path).parents if os.path.exists(parent)), path)
        if os.path.isdir(path) and not is_folder(out):
            raise InputError(f"{shown} is a folder. Name a file, or end the name with a slash.")
        if not os.path.isdir(found) or not os.access(found, os.W_OK):
            raise InputError(f"Cannot write {shown}: {found} is not a folder you may write in.")


def _machine() -> str:
    """Where process numbers mean the same. Containers can share a host name."""
    container = os.readlink("/proc/self/ns/pid") if psutil.LINUX else ""
    return sha256(f"{socket.gethostname()} {container}".encode())[:8]


class _Place(NamedTuple):
    """A file or a folder, with any link followed."""

    filesystem: Any
    path: str

    @classmethod
    def of(cls, location: str) -> Self:
        with reaching(location, "write") as (filesystem, path):
            local = "local" in filesystem.protocol
            return cls(filesystem, Path(path).resolve().as_posix() if local else path.rstrip("/"))

    @property
    def local(self) -> bool:
        return "local" in self.filesystem.protocol

    @property
    def folder(self) -> "_Place":
        return _Place(self.filesystem, posixpath.dirname(self.path))

    def version(self) -> str | None:
        """It changes whenever the file does, and is None if there is none."""
        self.filesystem.invalidate_cache()
        return self.filesystem.ukey(self.path) if self.filesystem.exists(self.path) else None

    def move(self, to: "_Place") -> None:
        if self.local:
            rename_over(self.path, to.path)
        elif self.path.endswith(".parts") or to.path.endswith(".parts"):
            # `DONE` sorts first, and is the first to go and the last to come.
            for path in self.inside()[:: -1 if self.path.endswith(".parts") else 1]:
                moved = to.path + path.removeprefix(self.path)
                _Place(self.filesystem, path).move(_Place(self.filesystem, moved))
        else:  # `mv` would take a name with [ or * for a pattern
            self.filesystem.cp_file(self.path, to.path)
            self.filesystem.rm_file(self.path)

    def remove(self) -> None:
        with suppress(OSError):  # it is gone already, or is another user's
            if not self.path.endswith(".parts"):
                self.filesystem.rm_file(self.path)
            elif self.local:
                self.filesystem.rm(self.path, recursive=True)
            else:
                for path in self.inside():
                    self.filesystem.rm_file(path)

    def inside(self) -> list[str]:
        """Other processes write parts, so no listing can be kept."""
        self.filesystem.invalidate_cache()
        return sorted(self.filesystem.find(self.path))

    def sweep(self) -> list["_Place"]:
        """Remove this folder's hidden files whose writers are dead, and return the others."""
        self.filesystem.invalidate_cache()
        names, living = list[str](), []
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            names = os.listdir(self.path) if self.local else self.filesystem.ls(self.path, False)
        for found in filter(None, map(_HIDDEN.fullmatch, map(posixpath.basename, names))):
            hidden, dead = _Place(self.filesystem, f"{self.path}/{found[0]}"), False
            if found["machine"] == _machine():
                dead = not psutil.pid_exists(int(found["pid"]))
            else:
                with suppress(OSError, NotImplementedError):
                    written = self.filesystem.modified(hidden.path).timestamp()
                    dead = time.time() - written > _SECONDS_TO_WRITE
            if dead:
                hidden.remove()
            else:
                living.append(hidden)
        return living


@contextmanager
def _naming_the_cause(name: str) -> Iterator[None]:
    with reaching(name, "write"):
        try:
            yield
        except OSError as error:
            if error.errno == errno.ENOMEM:
                raise MemoryError from None
            if not lack_of_room(error):
                raise
            shown, cause = without_credentials(name), error.strerror
            raise RunError(f"Cannot write {shown} ({cause}), so no file was changed.") from error


class Outputs:
    """
    The files of one command. Making this object checks their names, before the long work. They are
    written with `file` inside a `with` block, and take their names when the block ends well.

    Old files all go before new ones come, in the order of `names`, and new ones come in the
    opposite order. So even a kill never mixes the two, and the first is there only if all are.
    A name for which nothing is written loses its old file, and any of `folders` goes if empty.
    """

    def __init__(
        self,
        names: Sequence[str],
        *,
        replace: bool,
        sources: Collection[str] = (),
        folders: Collection[str] = (),
    ) -> None:
        self.names, self._places = list(names), {name: _Place.of(name) for name in names}
        self._found: dict[str, str | None] = {}
        for name, place in self._places.items():
            _check_place(name, sources)
            with reaching(name, "write"):
                self._found[name], shown = place.version(), without_credentials(name)
            if self._found[name] and not replace:
                raise InputError(f"{shown} exists. Choose another name, or add --replace.")
            if names.count(name) > 1 or list(self._places.values()).count(place) > 1:
                raise InputError(f"{shown} would be written twice.")
        self._folders = list(dict.fromkeys(place.folder for place in self._places.values()))
        self._own_folders = list(map(_Place.of, folders))
        self._written: dict[str, _Place] = {}
        self._hidden: list[_Place] = []

    def __enter__(self) -> Self:
        with _naming_the_cause(self.names[0]):
            self._own_folders += [
                f for f in self._folders if f.local and not os.path.exists(f.path)
            ]
            for folder in [*self._folders, *self._own_folders, _Place.of(tempfile.gettempdir())]:
                folder.sweep()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None:
                with _naming_the_cause(self.names[0]):
                    self._publish()
        finally:
            with suppress(Exception):  # a store that has gone away has been reported
                for hidden in self._hidden:
                    hidden.remove()
            for folder in (folder for folder in self._own_folders if folder.local):
                with suppress(OSError):
                    os.rmdir(folder.path)

    def _hide(self, folder: _Place, kind: str) -> _Place:
        name = f"{PARTIAL}doe-{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:12]}.{kind}"
        if folder.local:
            os.makedirs(folder.path, exist_ok=True)
        self._hidden.append(_Place(folder.filesystem, f"{folder.path}/{name}"))
        return self._hidden[-1]

    @contextmanager
    def file(self, name: str) -> Iterator[IO[bytes]]:
        """A file on a local disk, which a library may also open by its `name`."""
        place = self._places[name]
        with _naming_the_cause(name):
            hidden = self._hide(place.folder, "new")
            local = hidden if place.local else self._hide(_Place.of(tempfile.gettempdir()), "new")
            try:
                with open(local.path, "wb") as file:
                    yield file
            except Exception:
                # Libraries word a full disk in their own ways, so ask the system.
                with open(local.path, "ab") as file:
                    file.write(os.urandom(2**16))
                raise
            if not place.local:
                place.filesystem.put_file(local.path, hidden.path)
                local.remove()
        self._written[name] = hidden

    def write_text(self, name: str, text: str) -> None:
        with self.file(name) as file:
            file.write(text.encode())

    def scratch_folder(self) -> str:
        """A local folder that goes with the block."""
        return self._hide(_Place.of(tempfile.gettempdir()), "parts").path

    def parts_folder(self, name: str) -> str:
        """Where other processes may put parts. It takes the name of a folder, and else it goes."""
        with _naming_the_cause(name):
            hidden = self._hide(self._places[name].folder, "parts")
        if is_folder(name):
            self._written[name] = hidden
        if hidden.local:
            return hidden.path
        return f"{name.rstrip('/').rpartition('/')[0]}/{posixpath.basename(hidden.path)}"

    def _take_turn(self) -> None:
        """Of two that leave a mark and then look, the later sees the earlier, and steps back."""
        marks = [self._hide(folder, "turn") for folder in self._folders]
        first_seen: dict[_Place, float] = {}
        while True:
            for mark in marks:
                mark.filesystem.pipe_file(mark.path, b"")
            living = [hidden for folder in self._folders for hidden in folder.sweep()]
            rivals = [h for h in living if h.path.endswith(".turn") and h not in marks]
            now = time.monotonic()
            if all(now - first_seen.setdefault(r, now) > _SECONDS_TO_PUBLISH for r in rivals):
                for rival in rivals:
                    rival.remove()
                return
            for mark in marks:
                mark.remove()
            time.sleep(random.SystemRandom().uniform(0.01, 0.3))

    def _publish(self) -> None:
        self._take_turn()
        places = self._places
        for name, place in places.items():
            if place.version() != self._found[name]:
                raise InputError(
                    f"Another command wrote {without_credentials(name)} while this one worked, so "
                    "this one wrote nothing. Choose another name."
                )
        old = [n for n in places if self._found[n] and (len(places) > 1 or is_folder(n))]
        moves = [
            (places[n], self._hide(places[n].folder, "parts" if is_folder(n) else "old"))
            for n in old
        ]
        moves += [(self._written[n], places[n]) for n in reversed(places) if n in self._written]
        done = 0
        try:
            for source, target in moves:
                source.move(target)
                done += 1
        except BaseException:
            for source, target in reversed(moves[:done]):
                target.move(source)
            raise


@contextmanager
def part_file(part: str) -> Iterator[IO[bytes]]:
    """One file of a `parts_folder`. A worker that was given up for dead may be writing it too."""
    place = _Place.of(part)
    with _naming_the_cause(part):
        if place.local:
            with atomic_file(place.path) as file:
                yield file
        else:
            yield (content := io.BytesIO())
            place.filesystem.pipe_file(place.path, content.getvalue())


def finish_parts(folder: str, parts: Collection[str], name: str) -> None:
    """Remove what killed workers left in a folder of parts, and mark it as whole."""
    place = _Place.of(folder)
    for left in Path(place.path).glob(f"{PARTIAL}*") if place.local else ():
        left.unlink(missing_ok=True)
    with _naming_the_cause(name):
        found = set(map(posixpath.basename, place.inside()))
    if not found.issuperset(map(posixpath.basename, parts)):
        raise InputError(
            f"Workers wrote parts of {without_credentials(name)} that are not to be seen from "
            "here. Give --out a shared file system or an S3 URL."
        )
    with part_file(f"{folder}/{DONE}"):
        pass
