"""Where a result may be written, and writing it whole or not at all."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

import fsspec
from fsspec.implementations.local import LocalFileSystem

from doe_dask.atomic import atomic_file
from doe_dask.data.tables.locations import display_name
from doe_dask.errors import InputError
from doe_dask.store import layout
from doe_dask.wording import without_credentials

_RUN_FOLDERS = ("checksums", "figures", "model", "scores", "tables", "work", layout.ZARR)


def ending(out: str) -> str:
    return PurePosixPath(display_name(out)).suffix.lower()


def _resolve(location: str) -> tuple[Any, str]:
    try:
        filesystem, path = fsspec.core.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise InputError(
            f"Cannot open {without_credentials(location)}: {type(error).__name__}. Check the "
            "scheme, and that its package (s3fs for s3://) is installed."
        ) from None
    return filesystem, os.path.realpath(path) if _is_local(filesystem) else path


def _is_local(filesystem: Any) -> bool:
    return isinstance(filesystem, LocalFileSystem)


def _same_file(out: str, source: str) -> bool:
    (out_system, out_path), (system, path) = _resolve(out), _resolve(source)
    if _is_local(out_system) and _is_local(system):
        return os.path.exists(out_path) and os.path.exists(path) and Path(out_path).samefile(path)
    return type(out_system) is type(system) and out_path == path


def _inside_a_run(filesystem: Any, path: str) -> bool:
    return any(
        folder.name in _RUN_FOLDERS and filesystem.exists(str(folder.parent / layout.MANIFEST))
        for folder in PurePosixPath(path).parents
    )


def check_destination(out: str, endings: Collection[str], sources: Collection[str] = ()) -> None:
    shown = without_credentials(out)
    if ending(out) not in endings:
        raise InputError(f"{shown}: the name must end in one of {', '.join(endings)}.")
    if any(_same_file(out, source) for source in sources):
        raise InputError(f"{shown} is an input, which is never overwritten. Choose another name.")
    filesystem, path = _resolve(out)
    with _failures(out):
        if _inside_a_run(filesystem, path):
            raise InputError(f"{shown} lies among a run's own files. Choose another folder.")
    if _is_local(filesystem):
        folder = next(parent for parent in Path(path).parents if os.path.exists(parent))
        if os.path.isdir(path):
            raise InputError(f"{shown} is a folder. Name a file.")
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write {shown}: {folder} is not a folder you may write in.")


def require_new(out: str, *, replace: bool) -> None:
    filesystem, path = _resolve(out)
    with _failures(out):
        if not replace and filesystem.exists(path):
            raise InputError(
                f"{without_credentials(out)} exists. Choose another name, or add --replace."
            )


@contextmanager
def _failures(out: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # The libraries' own messages repeat the URL, credentials and all.
        reason = os.strerror(error.errno) if error.errno else type(error).__name__
        raise InputError(f"Cannot write {without_credentials(out)}: {reason}.") from None


@contextmanager
def whole_file(out: str) -> Iterator[IO[bytes]]:
    """A seekable file that takes the name `out` only if the block ends well."""
    filesystem, path = _resolve(out)
    with _failures(out):
        if _is_local(filesystem):
            with atomic_file(path) as file:
                yield file
        else:
            with tempfile.TemporaryDirectory() as folder:
                with open(f"{folder}/upload", "wb") as file:
                    yield file
                filesystem.put_file(file.name, path)


def write_text(out: str, text: str) -> None:
    with whole_file(out) as file:
        file.write(text.encode())
