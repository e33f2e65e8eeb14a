"""A folder, a pattern or a large file as partitions, each of which can be read by itself."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from typing import IO, Any, NamedTuple, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.utils import glob_translate

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.data.tables import (
    COMPRESSION,
    READERS,
    from_arrow,
    limits,
    naming_damage,
    parse_table,
)
from doe_dask.data.tables.delimited import cut_between_rows
from doe_dask.data.tables.locations import (
    Choices,
    display_name,
    from_anywhere,
    is_url,
    reaching,
    read_bytes,
    split_choices,
)
from doe_dask.data.tables.table import LINES_A_FILE, NoRowsError, Table, plain

PART_ROWS = 250_000
PART_BYTES = 2**25
_SHORT_ROW = 16  # bytes
_PARQUET = (".parquet", ".pq")
# Such as _SUCCESS, _metadata, .part-0.crc and _temporary/, but not the folder _year=1990/.
_NO_ROWS = re.compile(r"(?i)(^|/)(\.|_[^/=]*(/|$)|readme[^/]*$)|\.codebook\.txt$|/$")
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Piece(NamedTuple):
    """Rows of a Parquet file, or bytes of a text file. Without a `stop`, any whole file."""

    file: int
    share: float  # of a partition
    start: int = 0
    stop: int = 0
    head: tuple[int, int] = (0, 0)  # the bytes and lines at the top, which show a text's layout
    line: int = 0  # the lines before `start`
    version: object = None  # of the file when it was cut


def _naturally(name: str) -> list[list[str | int]]:
    """part.10 comes after part.9."""
    steps = (re.split("([0-9]+)", step) for step in name.split("/"))
    return [[int(word) if at % 2 else word for at, word in enumerate(step)] for step in steps]


@dataclass(frozen=True)
class Files:
    """The files that hold one table, in the order of its rows."""

    name: str
    root: str  # a folder, or else the one file
    names: tuple[str, ...]  # within the folder
    choices: str
    pattern: str = ""

    @classmethod
    def find(cls, location: str) -> Self:
        given, choices = split_choices(location)
        name, root, pattern = display_name(given), from_anywhere(given), "**"
        if re.match("https?://", root) or (is_url(root) and "::" in root):  # no folders there
            return cls(name, root, (), choices)
        with reaching(root, "read") as (filesystem, path):
            filesystem.invalidate_cache()
            if not filesystem.isdir(path):
                wild = re.search(r"[/\\]([^/\\]*[*?[].*)", root)
                if not wild or filesystem.exists(path):
                    return cls(name, root, (), choices)
                root, pattern = root[: wild.start()], wild[1].replace(os.sep, "/")
        with reaching(root := root.rstrip("/"), "read") as (filesystem, path):
            depth = None if "**" in pattern else pattern.count("/") + 1
            top = len(filesystem._strip_protocol(path).rstrip("/")) + 1
            listed = [found[top:] for found in filesystem.find(path, maxdepth=depth)]
        files = cls(name, root, (), choices, pattern)
        files = replace(files, names=tuple(sorted(filter(files._takes, listed), key=_naturally)))
        if not files.names:
            raise InputError(f"There is no file in {without_credentials(given)}.")
        files._require_one_format()
        return files

    def _takes(self, name: str) -> bool:
        return bool(re.match(glob_translate(self.pattern), name)) and not _NO_ROWS.search(name)

    def _require_one_format(self) -> None:
        kinds = {Choices.parse(self.choices).kind(name): name for name in reversed(self.names)}
        if len(kinds) > 1 or (set(kinds) & {*READERS, ".zip"} - {*_PARQUET} and self.names[1:]):
            raise InputError(
                f"{self.name} has {' and '.join(kinds.values())}, but the files of a table must be "
                "all Parquet or all CSV. Choose them with a pattern in quotes, as 'rows/*.csv'."
            )

    def refuse_among(self, outputs: Iterable[str]) -> None:
        """The next command would read such a file as rows of the table."""
        root = self.root if is_url(self.root) else os.path.realpath(self.root)
        for out in outputs if self.names else ():
            place = out if is_url(out) else os.path.realpath(from_anywhere(out))
            inside = f"{place}/".replace(os.sep, "/").removeprefix(f"{root}/".replace(os.sep, "/"))
            if f"{place}/".startswith((root + os.sep, f"{root}/")) and (
                self._takes(inside.rstrip("/")) or self._takes(f"{inside}{self.names[0]}")
            ):
                raise InputError(
                    f"{display_name(out)} would be among the files of {self.name}, and be taken "
                    "for more of its rows. Write it to another folder."
                )

    @property
    def locations(self) -> list[str]:
        return [f"{self.root}/{name}" for name in self.names] or [self.root]

    def _about(self, file: int) -> tuple[str, str, str]:
        """Where it is, what it is called, and its format."""
        name = self.names[file] if self.names else self.name
        location = f"{self.root}/{name}" if self.names else self.root
        return location, name, Choices.parse(self.choices).kind(name)

    def cut(self, rows: int, file: int) -> list[Piece]:
        """Into pieces of at most about so many rows, if its format allows."""
        if self.root.startswith(("http:", "https:")) or Choices.parse(self.choices).part:
            return [Piece(file, 1)]
        version = self._version(file)
        return [piece._replace(version=version) for piece in self._cut(rows, file)]

    def _version(self, file: int) -> object:
        """It is the same on every machine, until the file is written to."""
        with reaching(self._about(file)[0], "read") as (filesystem, path):
            filesystem.invalidate_cache()
            return [*map(filesystem.info(path).get, ("size", "mtime", "ETag", "etag"))]

    def _cut(self, rows: int, file: int) -> list[Piece]:
        (location, name, kind), choices = self._about(file), Choices.parse(self.choices)
        with reaching(location, "read") as (filesystem, path):
            length = filesystem.size(path) or 0
            share = length / (rows * _SHORT_ROW)
            is_text = kind not in (*READERS, ".zip")
            if not length or not (
                share > 1 if is_text else kind in _PARQUET and not choices.header
            ):
                return [Piece(file, share)]
            with filesystem.open(path, "rb") as stream:
                if stream.read(3) in COMPRESSION:
                    return [Piece(file, share)]
                stream.seek(0)
                if not is_text:
                    with naming_damage(name, kind):
                        return list(_cut_parquet(file, pq.read_metadata(stream), rows))
                blocks = list(cut_between_rows(stream, rows, PART_BYTES))
        if len(blocks) < 2:
            return [Piece(file, share)]
        stops, lines = (list(accumulate(counts)) for counts in zip(*blocks, strict=True))
        later = zip(stops[1:], stops[2:], lines[1:], strict=False)
        return [Piece(file, 1, 0, stops[1])] + [
            Piece(file, 1, start, stop, blocks[0], line) for start, stop, line in later
        ]

    def read(self, pieces: Iterable[Piece]) -> Table:
        """It may have no rows."""
        tables, rows = [], 0
        for piece in pieces:
            with self._unchanged(piece), suppress(*[NoRowsError] * bool(self.names or piece.stop)):
                tables.append(table := self._with_keys(self._read(piece), piece.file))
                limits.check_shape(self.name, rows := rows + len(table), table.frame.shape[1])
        return stacked(tables) if tables else Table(self.name, "", pd.DataFrame(), np.zeros(0, int))

    @contextmanager
    def _unchanged(self, piece: Piece) -> Iterator[None]:
        """In a file that has changed, the cuts would lose rows, or fall within them."""
        try:
            yield
        finally:
            if piece.version and piece.version != self._version(piece.file):
                name = self._about(piece.file)[1]
                raise InputError(f"{name} changed while it was being read. Run the command again.")

    def _read(self, piece: Piece) -> Table:
        location, name, kind = self._about(piece.file)
        if not piece.stop:
            return parse_table(name, read_bytes(location), self.choices)
        with reaching(location, "read") as (filesystem, path), filesystem.open(path, "rb") as file:
            if kind in _PARQUET:
                with naming_damage(name, kind):
                    table = from_arrow(name, _parquet_rows(file, piece), piece.start)
                return replace(table, decimal=Choices.parse(self.choices).decimal)
            head = file.read(piece.head[0])
            file.seek(piece.start)
            raw = head + file.read(piece.stop - piece.start)
        table = parse_table(name, raw, self.choices, piece.line - piece.head[1])
        return table.where(slice(np.searchsorted(table.lines, piece.line, "right"), None))

    def _with_keys(self, table: Table, file: int) -> Table:
        """A folder such as year=1990 stands for a column, even if it is the one that was named."""
        if not self.names:
            return table
        keys: dict[str, Any] = {}
        above = takewhile(lambda folder: "=" in folder, re.split(r"[/\\]", self.root)[::-1])
        path = "/".join([*reversed([*above]), self.names[file]])
        for key, value in re.findall("([^/=]+)=([^/]*)/", path):
            is_number = not table.delimiter and re.fullmatch("0|-?[1-9][0-9]{0,17}", value)
            cell = None if value == _NO_KEY else int(value) if is_number else unquote(value)
            if not table.find(unquote(key)):
                keys[unquote(key)] = pd.Series([cell], dtype="Int64" if is_number else "str").array
        columns = {key: cell.repeat(len(table)) for key, cell in keys.items()}
        frame, lines = table.frame.assign(**columns), table.lines + file * LINES_A_FILE
        return replace(table, name=self.name, frame=frame, lines=lines, files=self.names)


def _cut_parquet(file: int, about: pq.FileMetaData, rows: int) -> Iterator[Piece]:
    total = about.num_rows
    stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    share = max(total / rows, max(stored, 8 * total * about.num_columns) / PART_BYTES)
    step = int(np.ceil(total / np.ceil(share))) if total else 1
    for start in range(0, total, step):
        yield Piece(file, share * step / total, start, min(start + step, total))


def _parquet_rows(stream: IO[bytes], piece: Piece) -> pa.Table:
    """A row group may be far larger than a piece, so it is read in batches."""
    file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**20)
    sizes = [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]
    ends = np.cumsum(sizes)
    groups = np.flatnonzero((ends > piece.start) & (ends - sizes < piece.stop)).tolist()
    row, batches = int(ends[groups[0]]) - sizes[groups[0]], []
    for batch in file.iter_batches(min(2**16, piece.stop - piece.start), groups, use_threads=False):
        if row + len(batch) > piece.start:
            batches.append(batch[max(piece.start - row, 0) : piece.stop - row])
        if (row := row + len(batch)) >= piece.stop:
            break
    return pa.Table.from_batches(batches, file.schema_arrow)


def grouped(pieces: Iterable[Piece]) -> list[list[Piece]]:
    """Small files share a partition."""
    parts: list[list[Piece]] = []
    room = -1.0
    for piece in pieces:
        if piece.share > room:
            parts.append([])
            room = 1
        parts[-1].append(piece)
        room -= piece.share
    return parts


def stacked(tables: Sequence[Table]) -> Table:
    """One below the other, with the columns in the order of the first."""
    first, *others = tables = [table for table in tables if len(table)] or tables[:1]
    if not others:
        return first
    frames = [first.frame, *(_arranged(table, first) for table in others)]
    if all(frame.dtypes.equals(first.frame.dtypes) for frame in frames):
        frame = pd.concat(frames, ignore_index=True)
    else:
        columns = zip(*([column for _, column in f.items()] for f in frames), strict=True)
        frame = pd.concat(map(_stacked_column, columns), axis=1)
    return replace(first, frame=frame, lines=np.concatenate([table.lines for table in tables]))


def _arranged(table: Table, first: Table) -> pd.DataFrame:
    ours, theirs = ([plain(header) for header in t.frame.columns] for t in (first, table))
    odd = sorted(set(ours) ^ set(theirs)) or [
        h for h in ours + theirs if ours.count(h) > 1 or theirs.count(h) > 1
    ]
    if table.delimiter != first.delimiter or (ours != theirs and odd):
        one, other = (t.place(0).rpartition(", row")[0] or "a partition" for t in (first, table))
        how = "their separators" if ours == theirs or not odd else f"the column {odd[0]!r}"
        if odd and (odd[0] in ours) != (odd[0] in theirs):
            how += f", which only {one if odd[0] in ours else other} has"
        raise InputError(f"{table.name}: {one} and {other} differ in {how}. Make them alike.")
    frame = table.frame if ours == theirs else table.frame.iloc[:, [*map(theirs.index, ours)]]
    return frame.set_axis(first.frame.columns, axis=1)


def _stacked_column(parts: Sequence[pd.Series]) -> pd.Series:
    """The type of a part that is empty tells nothing."""
    if len({part.dtype for part in parts}) > 1:
        filled = [part for part in parts if part.notna().any()] or parts[:1]
        like = filled[0][:0]
        parts = [part if part.notna().any() else like.reindex(part.index) for part in parts]
        if all(part.dtype == "category" for part in parts):
            levels = pd.concat(part.cat.categories.to_series() for part in parts).unique()
            parts = [part.cat.set_categories(levels, like.cat.ordered) for part in parts]
    return pd.concat(parts, ignore_index=True)
