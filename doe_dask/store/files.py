"""Whole files under one folder or fsspec URL."""

import os
import time
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from doe_dask.data.tables.locations import without_secrets
from doe_dask.errors import InputError, RunError
from doe_dask.wording import without_credentials

T = TypeVar("T")
U = TypeVar("U")
PARTIAL = ".partial-"  # readers of Parquet folders pass over names that start with a dot
OUTAGE_SECONDS = 600


def _reason(url: str, error: Exception) -> str:
    """The libraries' messages quote pieces of the URL, so none is shown if it holds a secret."""
    return without_credentials(str(error)) if without_secrets(url) == url else type(error).__name__


@dataclass(frozen=True)
class Store:
    """Paths are relative to `url`. A file is either absent or whole."""

    url: str
    patience: float = 0.0  # seconds for which a remote store that stops answering is tried again

    @classmethod
    def at(cls, location: str | Path) -> Self:
        """A local path becomes absolute, so that it means the same to every worker."""
        try:
            fs, root = fsspec.core.url_to_fs(str(location))
        except Exception as error:  # some file systems connect as they are made
            shown, reason = without_secrets(str(location)), _reason(str(location), error)
            raise InputError(f"cannot open {shown}: {reason}") from None
        return cls(root if isinstance(fs, LocalFileSystem) else str(location).rstrip("/"))

    def patient(self) -> Self:
        return replace(self, patience=OUTAGE_SECONDS)

    def __str__(self) -> str:
        return without_secrets(self.url)

    def __reduce__(self) -> tuple[type, tuple[str, float]]:
        return type(self), (self.url, self.patience)

    @cached_property
    def _opened(self) -> tuple[Any, str]:
        return fsspec.core.url_to_fs(self.url, use_listings_cache=False)

    @property
    def _local(self) -> bool:
        return isinstance(self._opened[0], LocalFileSystem)

    def _failure(self, verb: str, path: str, error: Exception) -> RunError:
        return RunError(f"cannot {verb} {self}/{path}: {_reason(self.url, error)}")

    def _attempt(self, verb: str, path: str, action: Callable[[Any, str], T]) -> T:
        fs, root = self._opened
        deadline, pause = time.monotonic() + self.patience, 0.5
        while True:
            try:
                return action(fs, f"{root}/{path}".rstrip("/"))
            except (FileNotFoundError, FileExistsError):
                raise
            except Exception as error:  # each file system has errors of its own
                lasting = self._local or isinstance(error, PermissionError)
                if lasting or time.monotonic() > deadline:
                    raise self._failure(verb, path, error) from None
            time.sleep(pause)
            pause = min(2 * pause, 10)

    def read(self, path: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self._attempt("read", path, lambda fs, at: fs.cat_file(at))
        return None

    def write(self, path: str, content: bytes) -> None:
        def put(fs: Any, at: str) -> None:
            if not self._local:
                fs.pipe_file(at, content)
                return
            partial = Path(at).with_name(f"{PARTIAL}{uuid.uuid4().hex}")
            partial.parent.mkdir(parents=True, exist_ok=True)
            try:
                partial.write_bytes(content)
                os.replace(partial, at)
            finally:
                partial.unlink(missing_ok=True)

        try:
            self._attempt("write", path, put)
        except (FileNotFoundError, FileExistsError) as error:
            raise self._failure("write", path, error) from None

    def create(self, path: str, content: bytes) -> bool:
        """Write a file only if it is not there. Of two that try at once, one gets False."""

        def put(fs: Any, at: str) -> bool:
            if self._local:
                Path(at).parent.mkdir(parents=True, exist_ok=True)
            try:
                if self._local:  # fsspec would look first and then write, which two can do at once
                    with open(at, "xb") as file:
                        file.write(content)
                else:
                    fs.pipe_file(at, content, mode="create")
            except FileExistsError:
                return False
            return True

        try:
            return self._attempt("write", path, put)
        except (FileNotFoundError, FileExistsError) as error:
            raise self._failure("write", path, error) from None

    def remove(self, paths: Iterable[str]) -> None:
        def remove_one(path: str) -> None:
            with suppress(FileNotFoundError):
                self._attempt("remove", path, lambda fs, at: fs.rm_file(at))

        self.each(remove_one, paths)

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

    def each(self, action: Callable[[T], U], items: Iterable[T]) -> list[U]:
        """`action` on every item, several at a time where each waits for a network."""
        if self._local:
            return [action(item) for item in items]
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(action, items))
