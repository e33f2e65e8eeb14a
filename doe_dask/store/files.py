"""Whole files under one folder or fsspec URL, or in a zip."""

import errno
import os
import posixpath
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeAlias, TypeVar

from fsspec.implementations.local import LocalFileSystem

from doe_dask.common.atomic import atomic_file, rename_over
from doe_dask.common.digest import sha256
from doe_dask.common.messages import InputError, RunError, without_credentials
from doe_dask.data.tables.locations import file_system, local_path
from doe_dask.store.layout import MANIFEST

T = TypeVar("T")
U = TypeVar("U")
FileIndex: TypeAlias = dict[str, tuple[int, str]]  # by path: size and SHA-256
OUTAGE_SECONDS = 600


class UnreachableError(RunError):
    """The store gave no answer, or was too busy, so the same command may succeed later."""


def matches(content: bytes | None, description: tuple[int, str]) -> bool:
    return content is not None and (len(content), sha256(content)) == tuple(description)


def _reason(url: str, error: Exception) -> str:
    """The libraries' messages quote pieces of the URL, so none is shown if it holds a secret."""
    has_secret = without_credentials(url) != url
    return type(error).__name__ if has_secret else without_credentials(str(error))


def _write_locally(path: str, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


@dataclass(frozen=True)
class Store:
    """Paths are relative to `url`. A file is either absent or whole."""

    url: str
    patience: float = 0.0  # seconds for which a remote store that stops answering is tried again

    @classmethod
    def at(cls, location: str | Path) -> Self:
        """A local path becomes absolute, so that it means the same to every worker."""
        location = str(location)
        if (path := local_path(location)) is not None:
            # Not through fsspec, to which "a::b" is a chain of two file systems.
            return cls(Path(path).absolute().as_posix())
        shown = without_credentials(location)
        if re.search(r"://[^/]*/.*::(?!.*://)", location):
            raise InputError(f"cannot open {shown}: the path of a URL may not hold '::'.")
        try:
            fs, root = file_system(location)
        except Exception as error:  # some file systems connect as they are made
            raise InputError(f"cannot open {shown}: {_reason(location, error)}") from None
        return cls(root if isinstance(fs, LocalFileSystem) else location.rstrip("/"))

    def patient(self) -> Self:
        return replace(self, patience=OUTAGE_SECONDS)

    def __str__(self) -> str:
        return without_credentials(self.url)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return type(self), astuple(self)

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        if self.local:
            return LocalFileSystem(), self.url
        return file_system(self.url, use_listings_cache=False)

    def _locate(self, path: str) -> str:
        if ".." in re.split(r"[/\\]", path):  # a folder's records may come from anyone
            raise InputError(f"{self} is damaged: its records name {path}, which is outside it.")
        return f"{self._opened[1]}/{path}".rstrip("/")

    def _attempt(self, verb: str, path: str, action: Callable[[Any, str], T]) -> T:
        fs, at = self._opened[0], self._locate(path)
        deadline, pause = time.monotonic() + self.patience, 0.5
        while True:
            try:
                return action(fs, at)
            except Exception as error:  # each file system has errors of its own
                missing = isinstance(error, FileNotFoundError)
                if missing and verb != "write":
                    raise
                lasting = self.local or missing or isinstance(error, PermissionError)
                if lasting or time.monotonic() > deadline:
                    busy = not self.local and getattr(error, "errno", None) == errno.EBUSY
                    silent = busy or re.search("Connect|Timeout", type(error).__name__)
                    raise (UnreachableError if silent else RunError)(
                        f"cannot {verb} {self}/{path}: {_reason(self.url, error)}"
                    ) from (error if self.local else None)  # a cause comes back from a worker
            time.sleep(pause)
            pause = min(2 * pause, 10)

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._attempt("read", path, lambda fs, at: fs.cat_file(at))
        return None

    def read_range(self, path: str, start: int, end: int) -> bytes:
        """No bytes if the file is absent."""
        with suppress(FileNotFoundError):
            return self._attempt("read", path, lambda fs, at: fs.cat_file(at, start=start, end=end))
        return b""

    def holds(self, files: FileIndex) -> bool:
        """Whether every one of these files is there, byte for byte."""
        return all(self.map(lambda path: matches(self.read(path), files[path]), files))

    def write(self, path: str, content: bytes) -> None:
        def put(fs: Any, at: str) -> None:
            (_write_locally if self.local else fs.pipe_file)(at, content)

        self._attempt("write", path, put)

    def create(self, path: str, content: bytes) -> bool:
        """Write a file only if it is not there. Of two that try at once, one gets False."""

        def on_disk(_: Any, at: str) -> bool:
            Path(at).parent.mkdir(parents=True, exist_ok=True)
            # fsspec would look first and then write, which two can do at once.
            with suppress(FileExistsError), open(at, "xb") as file:
                file.write(content)
                return True
            return False

        def remotely(fs: Any, at: str) -> bool:
            try:
                fs.pipe_file(at, content, mode="create")
            except OSError as error:
                # Stores word a lost race in many ways, and one of S3's comes before the file does.
                if "ConditionalRequestConflict" in str(error.__cause__):
                    return False
                if isinstance(error, FileExistsError) or fs.exists(at):
                    return False
                raise
            return True

        return self._attempt("write", path, on_disk if self.local else remotely)

    def move(self, source: str, target: str) -> None:
        def move_to(fs: Any, at: str) -> None:
            origin = self._locate(source)
            if not self.local:
                fs.cp_file(origin, at)
                return
            Path(at).parent.mkdir(parents=True, exist_ok=True)
            try:
                rename_over(origin, at)
            except OSError as error:
                if error.errno != errno.EXDEV:  # a linked folder may lie on another disk
                    raise
                _write_locally(at, Path(origin).read_bytes())

        self._attempt("write", target, move_to)
        self._remove_file(source)

    def _remove_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self._attempt("remove", path, lambda fs, at: fs.rm_file(at))

    def remove(self, paths: Iterable[str]) -> None:
        self.map(self._remove_file, paths)

    def remove_empty_folders(self, paths: Iterable[str]) -> None:
        """Those that held these files. Some readers take an empty folder for an empty data set."""
        holders = {PurePosixPath(folder) for folder in {posixpath.dirname(path) for path in paths}}
        folders = {folder for held in holders for folder in (held, *held.parents)[:-1]}
        for folder in sorted(folders, reverse=True) if self.local else ():
            with suppress(OSError):
                os.rmdir(self._locate(str(folder)))

    def sizes(self, folder: str = "", *, depth: int | None = None) -> dict[str, int]:
        """Every file under `folder`. With a `depth`, the folders at that depth are listed too."""
        root = self._opened[1]

        def find(fs: Any, at: str) -> dict[str, Any]:
            return fs.find(at, maxdepth=depth, withdirs=depth is not None, detail=True)

        with suppress(FileNotFoundError):
            found = self._attempt("list", folder, find)
            return {
                name[len(root) + 1 :]: info["size"]
                for name, info in found.items()
                if name[len(root) + 1 :] or info["type"] == "file"
            }
        return {}

    def sizes_of(self, paths: Collection[str]) -> dict[str, int]:
        """Those of these files that exist. A listing would not follow a disk's links."""
        found = {}
        if self.local:
            for path in paths:
                with suppress(OSError):
                    found[path] = os.path.getsize(self._locate(path))
            return found
        for folder in {path.partition("/")[0] for path in paths}:
            found |= self.sizes(folder)
        return {path: found[path] for path in paths if path in found}

    def map(self, action: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`action` on every item, several at a time where each waits for a network."""
        if self.local:
            return [action(item) for item in items]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(action, items))


class ZippedStore(Store):
    """A run folder in a zip, at its root or in one folder, for reading only."""

    @cached_property
    def _members(self) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        def open_zip(fs: Any, at: str) -> zipfile.ZipFile:
            return zipfile.ZipFile(at if self.local else fs.open(at))

        archive = self._attempt("read", "", open_zip)
        manifests = (name for name in archive.namelist() if PurePosixPath(name).name == MANIFEST)
        top = min(manifests, key=len, default="").removesuffix(MANIFEST)
        return archive, {info.filename.removeprefix(top): info for info in archive.infolist()}

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError, KeyError, zipfile.BadZipFile, zlib.error):
            archive, members = self._members
            return archive.read(members[path])
        return None

    def sizes_of(self, paths: Collection[str]) -> dict[str, int]:
        members = self._members[1]
        return {path: members[path].file_size for path in paths if path in members}
