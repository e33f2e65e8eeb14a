"""Paths and fsspec URLs: finding a job's files, reading them, and naming them safely."""

import os
import re

import fsspec

from doe_dask.data.tables import limits
from doe_dask.errors import InputError
from doe_dask.wording import without_credentials

without_secrets = without_credentials


def is_url(location: str) -> bool:
    return "://" in location


def display_name(location: str) -> str:
    """The file's own name, which is the same wherever the folder is."""
    return re.split(r"[/\\]", without_credentials(location).split("::")[0].rstrip("/"))[-1]


def _failure(location: str, error: Exception) -> InputError:
    # The libraries' own messages repeat the URL, credentials and all.
    if isinstance(error, FileNotFoundError):
        reason = "there is no such file" + (", or no answer" if is_url(location) else "")
    elif isinstance(error, ImportError):
        reason = f"a package is missing ({error})"
    elif isinstance(error, OSError) and error.errno and error.errno > 0:
        reason = os.strerror(error.errno)
    else:
        reason = type(error).__name__
    return InputError(f"Cannot read {without_credentials(location)}: {reason}.")


def read_bytes(location: str) -> bytes:
    name = display_name(location)
    try:
        filesystem, path = fsspec.core.url_to_fs(location)
        size = filesystem.size(path) or 0
        limits.check_bytes(name, size)
        # A block size of 0 streams, which also suits servers that cannot send ranges.
        streaming = {"block_size": 0} if "http" in filesystem.protocol else {}
        with filesystem.open(path, "rb", **streaming) as file:
            return limits.read_all(name, file, size)
    except InputError:
        raise
    except Exception as error:  # each file system has errors of its own
        raise _failure(location, error) from None


def loose(name: str) -> str:
    """A file name without the letter case and separators that vary between copies."""
    return re.sub(r"[\s_-]+", "_", name.casefold())


def _inside(folder: str, name: str) -> str:
    base, mark, query = folder.partition("?") if is_url(folder) else (folder, "", "")
    return f"{base.rstrip('/')}/{name}{mark}{query}"


def find_in_folder(folder: str, name: str) -> str | None:
    """The location of `name` in the folder, or of the one file whose name differs only loosely."""
    try:
        filesystem, path = fsspec.core.url_to_fs(_inside(folder, name))
        if filesystem.exists(path):
            return _inside(folder, name)
        filesystem, path = fsspec.core.url_to_fs(folder)
        listed = filesystem.ls(path, detail=False) if filesystem.isdir(path) else []
    except Exception as error:  # each file system has errors of its own
        raise _failure(folder, error) from None
    found = sorted({n for n in map(display_name, listed) if loose(n) == loose(name)})
    if len(found) > 1:
        raise InputError(
            f"{without_credentials(folder)} has no {name!r}, but several files that may be it: "
            f"{', '.join(map(repr, found))}. Name one of them in the job."
        )
    return _inside(folder, found[0]) if found else None
