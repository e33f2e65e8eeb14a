"""One CSV or Parquet file from parts that several processes write."""

import os
import tempfile
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from doe_dask.common.atomic import atomic_file
from doe_dask.common.messages import InputError, without_credentials
from doe_dask.data.tables.locations import ending, reaching, read_bytes, split_choices

_RUN_FOLDERS = ("checksums", "figures", "model", "scores", "tables", "work")


def _identity(location: str) -> object:
    """The same for any two names of one file."""
    with reaching(location, "open") as (filesystem, path):
        if "local" in filesystem.protocol and os.path.exists(path):
            return os.stat(path).st_dev, os.stat(path).st_ino or os.path.realpath(path)
        return filesystem.protocol, path


def check_destination(out: str, endings: Collection[str], sources: Collection[str] = ()) -> None:
    shown = without_credentials(out)
    if ending(out) not in endings or split_choices(out)[1]:
        raise InputError(f"{shown}: the name must end in one of {', '.join(endings)}.")
    if any(_identity(out) == _identity(split_choices(source)[0]) for source in sources):
        raise InputError(f"{shown} is an input, which is never overwritten. Choose another name.")
    with reaching(out, "write") as (filesystem, path):
        local = "local" in filesystem.protocol
        path = os.path.realpath(path).replace(os.sep, "/") if local else path
        for folder in PurePosixPath(path).parents:
            is_of_runs = folder.name.lower() in _RUN_FOLDERS or folder.suffix == ".zarr"
            if is_of_runs and filesystem.exists(f"{folder.parent}/run.json"):
                raise InputError(f"{shown} lies among a run's own files. Choose another folder.")
    if local:
        found = next((parent for parent in Path(path).parents if os.path.exists(parent)), path)
        if os.path.isdir(path):
            raise InputError(f"{shown} is a folder. Name a file.")
        if not os.path.isdir(found) or not os.access(found, os.W_OK):
            raise InputError(f"Cannot write {shown}: {found} is not a folder you may write in.")


def require_new(out: str, *, replace: bool) -> None:
    with reaching(out, "write") as (filesystem, path):
        if not replace and filesystem.exists(path):
            shown = without_credentials(out)
            raise InputError(f"{shown} exists. Choose another name, or add --replace.")


@contextmanager
def whole_file(out: str) -> Iterator[IO[bytes]]:
    """A seekable file that takes the name `out` only if the block ends well."""
    with reaching(out, "write") as (filesystem, path):
        if "local" in filesystem.protocol:
            with atomic_file(os.path.realpath(path)) as file:
                yield file
        else:
            with tempfile.TemporaryDirectory() as folder:
                with open(f"{folder}/upload", "wb") as file:
                    yield file
                filesystem.put_file(file.name, path)


def write_text(out: str, text: str) -> None:
    with whole_file(out) as file:
        file.write(text.encode())


@contextmanager
def parts_folder(out: str) -> Iterator[str]:
    """A new folder beside `out`, which goes at the end of the block."""
    folder = f"{out}.parts-{uuid.uuid4().hex[:8]}"
    try:
        yield folder
    finally:
        with reaching(folder, "remove") as (filesystem, path), suppress(FileNotFoundError):
            filesystem.rm(path, recursive=True)


def _opened(part: str) -> pq.ParquetFile:
    return pq.ParquetFile(pa.BufferReader(read_bytes(part)))


def join_parts(parts: Sequence[str], out: str) -> None:
    """One part at a time. Of CSV parts, only the first may have a header."""
    with whole_file(out) as file:
        if ending(out) == ".csv":
            file.writelines(map(read_bytes, parts))
            return
        # A column that is empty in one part has no type there.
        schemas = [_opened(part).schema_arrow for part in parts]
        with pq.ParquetWriter(file, pa.unify_schemas(schemas, promote_options="permissive")) as to:
            for part in parts:
                to.write_table(_opened(part).read().cast(to.schema))
