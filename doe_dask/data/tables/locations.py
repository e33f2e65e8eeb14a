"""Paths and fsspec URLs: finding a job's files, reading them, and naming them safely."""

import io
import os
import re
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, Self
from urllib.request import url2pathname

import fsspec

from doe_dask.common.messages import InputError, RunError, without_credentials
from doe_dask.data.tables import limits

USER_AGENT = "doe-dask (Dispute Outcome Expectations scores)"
PAUSES = (1.0, 3.0, 8.0)  # seconds before each further attempt at a download
_WEB = re.compile(r"(?:^|(?<=::))https?(?=://)")
_SETTING = r"#(decimal|encoding|format|header)=([^#]*)"
# Elsewhere than after a table's ending, # is a letter of the name.
_ENDING = r"\.(csv|tsv|tab|txt|dta|sav|parquet|pq|xls[xmb]?|ods|rds|rda|rdata|zip|gz|bz2|xz)"
_CHOICES = re.compile(
    rf"(?:{_ENDING}(?:\?[^#]*)?|^https?://[^#]*)(?=#)|(?={_SETTING})", re.IGNORECASE
)


@dataclass(frozen=True)
class Choices:
    """What follows the file in a location such as data.zip#gdp.csv#decimal=comma."""

    part: str  # a sheet, an R object or a file in a zip
    settings: str  # as written, for a file in a zip
    decimal: str
    encoding: str
    format: str  # as an ending
    header: int  # its row, or 0
    skipped: int = 0  # lines that were left out below the head, when a part of a file is read

    @classmethod
    def parse(cls, written: str) -> Self:
        given, marks = dict(re.findall(_SETTING, written)), {"point": ".", "comma": ",", None: ""}
        if given.get("decimal") not in marks:
            raise InputError(f"Write #decimal=point or #decimal=comma, not {written}.")
        if not (header := given.get("header", "0")).isdecimal():
            raise InputError(f"Write the header's row, as in #header=3, not {written}.")
        settings = "".join(f"#{k}={v}" for k, v in given.items() if v.lower() != "zip")
        part, decimal = re.sub(_SETTING, "", written)[1:], marks[given.get("decimal")]
        kind = f".{given['format'].lower().lstrip('.')}" if "format" in given else ""
        return cls(part, settings, decimal, given.get("encoding", ""), kind, int(header))

    def kind(self, name: str) -> str:
        """The file's format. One that is named after a zip is that of the file within."""
        return ".zip" if ending(name) == ".zip" else self.format or ending(name, unpacked=True)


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


def from_anywhere(location: str) -> str:
    """Workers have working directories of their own."""
    return location if is_url(location) else os.path.abspath(os.path.expanduser(location))


def display_name(location: str) -> str:
    """The file's own name, which is the same wherever the folder is."""
    file = split_choices(without_credentials(location))[0]
    return re.split(r"[/\\]", (file.split("::")[0] if is_url(file) else file).rstrip("/"))[-1]


def ending(location: str, *, unpacked: bool = False) -> str:
    name = display_name(location).lower()
    return os.path.splitext(re.sub(r"\.(gz|bz2|xz)$", "", name) if unpacked else name)[1]


@cache
def _web_options() -> dict[str, Any]:
    import aiohttp
    import truststore

    patience = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)
    client = {"trust_env": True, "timeout": patience, "headers": {"User-Agent": USER_AGENT}}
    # The system's own store knows a university's proxy, and on macOS and Windows it completes a
    # chain of certificates that the server sends only in part.
    return {"client_kwargs": client, "ssl": truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}


def file_system(url: str, **options: Any) -> tuple[Any, str]:
    """The file system of a URL, and the path in it. The web is reached through any proxy."""
    web = {protocol: _web_options() for protocol in _WEB.findall(url)}
    return fsspec.core.url_to_fs(url, **web, **options)


@contextmanager
def reaching(location: str, verb: str) -> Iterator[tuple[Any, str]]:
    """The file system and the path in it. A failure within the block becomes a message."""
    try:
        if (path := local_path(location)) is None:
            yield file_system(location)
        else:  # fsspec would cut a path at "::"
            yield fsspec.filesystem("file"), path
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:  # each file system has errors of its own
        if not (is_url(location) or isinstance(error, OSError)):
            raise
        lasting = FileNotFoundError, IsADirectoryError, PermissionError, ImportError, ValueError
        may_pass = verb == "read" and is_url(location) and not isinstance(error, lasting)
        problem = f"Cannot {verb} {without_credentials(location)}: {_reason(error)}."
        raise (RunError if may_pass else InputError)(problem) from None


def _reason(error: Exception) -> str:
    """The libraries' own messages repeat the URL, credentials and all."""
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    if isinstance(error, ImportError):
        return f"a package is missing ({error})"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "this computer does not trust its certificate"
    if status := getattr(error, "status", None):
        return f"the server answered {status}"
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno)
    return type(error).__name__


def read_bytes(location: str) -> bytes:
    """A download that fails is tried again, and then raises RunError."""
    for pause in PAUSES if _WEB.match(location) else ():
        with suppress(RunError):
            return _read_once(location)
        time.sleep(pause)
    return _read_once(location)


def _read_once(location: str) -> bytes:
    name = display_name(location)
    with reaching(location, "read") as (filesystem, path):
        if "http" in filesystem.protocol:  # in one request, whose failure keeps its cause
            hooks = {"limit": lambda size, done: limits.check_bytes(name, max(size or 0, done))}
            filesystem.get_file(path, file := io.BytesIO(), callback=fsspec.Callback(hooks=hooks))
            return file.getvalue()
        with filesystem.open(path, "rb") as file:
            return limits.read_all(name, file, filesystem.size(path) or 0)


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
