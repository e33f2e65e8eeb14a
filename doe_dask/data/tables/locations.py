"""Paths and fsspec URLs: finding a job's files, reading them, and naming them safely."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from urllib.request import url2pathname

import fsspec

from doe_dask.common.messages import InputError, RunError, without_credentials
from doe_dask.data.tables import limits

_SETTING = r"#(decimal|encoding)=([^#]*)"
# Elsewhere than after a table's ending, # is a letter of the name.
_ENDING = r"\.(csv|tsv|tab|txt|dta|sav|parquet|pq|xls[xmb]?|ods|rds|rda|rdata|zip|gz|bz2|xz)"
_CHOICES = re.compile(rf"(?:{_ENDING}(?:\?[^#]*)?(?=#)|(?={_SETTING}))", re.IGNORECASE)


@dataclass(frozen=True)
class Choices:
    """What follows the file in a location such as data.zip#gdp.csv#decimal=comma."""

    part: str  # a sheet, an R object or a file in a zip
    settings: str  # as written
    decimal: str
    encoding: str

    @classmethod
    def parse(cls, written: str) -> Self:
        given, marks = dict(re.findall(_SETTING, written)), {"point": ".", "comma": ",", None: ""}
        if given.get("decimal") not in marks:
            raise InputError(f"Write #decimal=point or #decimal=comma, not {written}.")
        settings = "".join(f"#{key}={value}" for key, value in given.items())
        part = re.sub(_SETTING, "", written)[1:]
        return cls(part, settings, marks[given.get("decimal")], given.get("encoding", ""))


def split_choices(location: str) -> tuple[str, str]:
    """The file, and the choices after it with their #."""
    at = found.end() if (found := _CHOICES.search(location)) else len(location)
    return location[:at], location[at:]


def is_url(location: str) -> bool:
    return "://" in location


def local_path(location: str) -> str | None:
    """The path that a location names on this machine, if it does. file:///C:/x is C:\\x."""
    if location.startswith("file://"):
        return os.path.expanduser(url2pathname(location.removeprefix("file://")))
    return None if is_url(location) else os.path.expanduser(location)


def display_name(location: str) -> str:
    """The file's own name, which is the same wherever the folder is."""
    file = split_choices(without_credentials(location))[0]
    return re.split(r"[/\\]", (file.split("::")[0] if is_url(file) else file).rstrip("/"))[-1]


def ending(location: str, *, unpacked: bool = False) -> str:
    name = display_name(location).lower()
    return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name) if unpacked else name)[1]


@contextmanager
def reaching(location: str, verb: str) -> Iterator[tuple[Any, str]]:
    """The file system and the path in it. A failure within the block becomes a message."""
    try:
        if (path := local_path(location)) is None:
            yield fsspec.core.url_to_fs(location)
        else:  # fsspec would cut a path at "::"
            yield fsspec.filesystem("file"), path
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:  # each file system has errors of its own
        if not (is_url(location) or isinstance(error, OSError)):
            raise
        # The libraries' own messages repeat the URL, credentials and all.
        if isinstance(error, FileNotFoundError):
            reason = "there is no such file" + (", or no answer" if is_url(location) else "")
        elif isinstance(error, ImportError):
            reason = f"a package is missing ({error})"
        elif isinstance(error, OSError) and error.errno and error.errno > 0:
            reason = os.strerror(error.errno)
        else:
            reason = type(error).__name__
        raise InputError(f"Cannot {verb} {without_credentials(location)}: {reason}.") from None


def read_bytes(location: str) -> bytes:
    with reaching(location, "read") as (filesystem, path):
        size = filesystem.size(path) or 0
        limits.check_bytes(display_name(location), size)
        # A block size of 0 streams, which also suits servers that cannot send ranges.
        streaming = {"block_size": 0} if "http" in filesystem.protocol else {}
        with filesystem.open(path, "rb", **streaming) as file:
            return limits.read_all(display_name(location), file, size)


def loose(name: str) -> str:
    """A file name without the letter case and separators that vary between copies."""
    return re.sub(r"[\s_-]+", "_", name.casefold())


def find_in_folder(folder: str, name: str) -> str | None:
    """The location of `name` in the folder, or of the one file whose name differs only loosely."""
    name, choices = split_choices(name)
    base, mark, query = folder.partition("?") if is_url(folder) else (folder, "", "")
    with reaching(f"{base.rstrip('/')}/{name}{mark}{query}", "read") as (filesystem, path):
        found = [name] if filesystem.exists(path) else []
    with reaching(folder, "read") as (filesystem, path):
        listed = filesystem.ls(path, detail=False) if not found and filesystem.isdir(path) else []
    found += sorted({n for n in map(display_name, listed) if loose(n) == loose(name)})
    if len(found) > 1:
        raise InputError(
            f"{without_credentials(folder)} has no {name!r}, but several files that may be it: "
            f"{', '.join(map(repr, found))}. Name one of them in the job."
        )
    return f"{base.rstrip('/')}/{found[0]}{mark}{query}{choices}" if found else None
