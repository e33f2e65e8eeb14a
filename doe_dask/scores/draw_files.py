"""The files of an export or a merge: the result, its codebook and its draws."""

import hashlib
import os
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any
from urllib.parse import quote, unquote

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.data.tables.destination import Outputs, check_table_name, is_folder, same_file
from doe_dask.data.tables.locations import (
    display_name,
    ending,
    from_anywhere,
    is_url,
    reaching,
    read_bytes,
)
from doe_dask.data.tables.output import ENDINGS, arrow_table, check_names, stata_name, write_stata
from doe_dask.data.tables.table import StataLabels
from doe_dask.store.columns import ScoreColumn
from doe_dask.store.draws import draws_held, require_draw
from doe_dask.store.run import Run

DRAW = ScoreColumn("draw", "int32", "Number of this resampled set of scores")
ROW = ScoreColumn("row", "int32", "Number of the row in the merged table")
MAX_CELLS = 2_000_000_000  # some 30 GB of CSV; all dyad-years in 20 draws are a fifth of it


def count_draws(run: Run, draws: bool | int) -> int:
    """True stands for all that the run has, and a number for its first so many."""
    if not draws:
        return 0
    require_draw(run, 1)
    held = draws_held(run)
    if draws is not True and not 1 <= draws <= held:
        raise InputError(f"{run.store} has {held} draws: ask for 1 to {held}, not {draws}.")
    return held if draws is True else draws


@dataclass(frozen=True)
class DrawFiles:
    """For with_doe.dta, the files with_doe_draws/1.dta, with_doe_draws/2.dta and so on."""

    out: str
    count: int
    long: str = ""  # one file for all the draws, in place of those

    @property
    def codebook(self) -> str:
        return f"{self.out.rstrip('/' + os.sep)}.codebook.txt"

    def outputs(
        self, *, replace: bool, sources: Collection[str] = (), parts: bool = False
    ) -> Outputs:
        """The result, its draws and its codebook. The draws of the result that it replaces go."""
        named = list(filter(None, [self.out, self.long]))
        for name in named:
            check_table_name(name)
            if is_folder(name) and (self.count or not parts):
                raise InputError(f"{without_credentials(name)} is a folder. Name a file.")
        with reaching(os.path.dirname(self.path(1)), "write") as (filesystem, folder):
            filesystem.invalidate_cache()
            listed = filesystem.ls(folder, detail=False) if filesystem.isdir(folder) else []
        found = (re.fullmatch(rf"([1-9]\d*){ending(self.out)}", display_name(n)) for n in listed)
        others = sorted(
            n for n in (int(match[1]) for match in found if match) if n > len(self.paths)
        )
        if others and others[-1] > self._earlier_count():
            raise InputError(
                f"{self.folder} holds {display_name(self.path(others[-1]))}, which no codebook "
                "accounts for and which could be taken for a draw of the new file. Delete it, or "
                "choose another name."
            )
        # The codebook is the last to go and the first to come, since it tells which draws are ours.
        named += self._earlier_long(sources) if replace else []
        names = [*named, *self.paths.values(), *map(self.path, others), self.codebook]
        return Outputs(
            names, replace=replace, sources=sources, folders=[os.path.dirname(self.path(1))]
        )

    def _earlier(self, pattern: str) -> re.Match[str] | None:
        """In the codebook that is there now."""
        with suppress(InputError):
            return re.search(
                pattern, " ".join(read_bytes(self.codebook).decode(errors="replace").split())
            )
        return None

    def _earlier_count(self) -> int:
        return int(said[1]) if (said := self._earlier(r"same rows in each of (\d+) ")) else 0

    def identify_long(self, written: str) -> str:
        """For the codebook: where the long file is, seen from there, and the hash of `written`."""
        place, here = (without_credentials(from_anywhere(n)) for n in (self.long, self.codebook))
        with suppress(ValueError):  # they are on two drives
            if place.rpartition("://")[0] == here.rpartition("://")[0]:
                place = os.path.relpath(place, os.path.dirname(here)).replace(os.sep, "/")
        return f"The SHA-256 of {quote(place, safe='/:')} is {_hash(written)}."

    def _earlier_long(self, sources: Collection[str]) -> list[str]:
        """The long file of the result that is replaced, unless it has changed or is needed."""
        # A codebook of 0.2 has only the name, so its file is looked for beside it.
        said = self._earlier(r"The SHA-256 of (\S+) is (\w{64})") or self._earlier(
            r"The file ([^/\\]+?) has, by \w+ and draw()"
        )
        if not said:
            return []
        place, (protocol, mark, path) = unquote(said[1]), self.codebook.rpartition("://")
        if not is_url(place):
            beside = posixpath.join(os.path.dirname(path if mark else from_anywhere(path)), place)
            place = protocol + mark + posixpath.normpath(beside)
        with suppress(InputError):
            taken = any(
                same_file(place, name) for name in filter(None, [self.out, self.long, *sources])
            )
            if not taken and ending(place) in ENDINGS and said[2] in (_hash(place), ""):
                return [place]
        return []

    def path(self, draw: int) -> str:
        return f"{os.path.splitext(self.out.rstrip('/'))[0]}_draws/{draw}{ending(self.out)}"

    @property
    def paths(self) -> dict[int, str]:
        return {draw: self.path(draw) for draw in range(1, self.count + 1) if not self.long}

    @property
    def folder(self) -> str:
        return without_credentials(os.path.dirname(self.path(1)))

    def check_size(self, rows: int, columns: int) -> None:
        if (cells := self.count * rows * columns) > MAX_CELLS:
            raise InputError(
                f"{self.count} draws of {rows:,} rows and {columns} columns are {cells:,} cells, "
                f"and the limit is {MAX_CELLS:,}. Take fewer rows or columns, or fewer draws with "
                f"--first-draws {MAX_CELLS // (rows * columns)}."
            )

    def describe(self, drawn: list[str], undrawn: list[str], row: str = "") -> list[str]:
        """For the codebook, from which a later command learns how many files are ours."""
        where = f"The folder {display_name(self.folder)} has the same rows in each of {self.count}"
        if self.long:
            where = f"The file {display_name(self.long)} has, by {row} and draw, {self.count}"
        sentences = [
            f"{where} resampled sets of scores. Take a model's coefficients from "
            f"{display_name(self.out)}, refit it on each draw, and add the variance of the "
            "refitted coefficients to their squared standard errors.",
            f"The draws are of {', '.join(drawn)}. Compute anything else that depends on the "
            "scores again in each draw.",
        ]
        if undrawn:
            sentences.append(f"They lack {', '.join(undrawn)}, which --draws-of can add.")
        return sentences if self.count else []


def _hash(location: str) -> str:
    with reaching(location, "read") as (filesystem, path), filesystem.open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def packing(frame: pd.DataFrame, *, small: bool) -> dict[str, Any]:
    """For Parquet. Floats compress only when their bytes are regrouped, which old readers lack."""
    floats = list(frame.select_dtypes("floating"))
    options: dict[str, Any] = {"use_dictionary": [name for name in frame if name not in floats]}
    return options | ({"compression": "zstd", "use_byte_stream_split": floats} if small else {})


def write_frames(
    file: IO[bytes],
    out: str,
    frames: Iterator[pd.DataFrame],
    labels: StataLabels,
    *,
    small: bool = False,
) -> None:
    """Frames of numbers as one table."""
    if ending(out) == ".dta":
        whole = pd.concat(frames, ignore_index=True)
        named = whole.rename(columns=stata_name)
        check_names(whole.columns if named.columns.has_duplicates else ())
        write_stata(file, named, labels)
        return
    first = next(frames)
    schema = arrow_table(first[:0], labels.variables).schema.with_metadata(
        {"title": labels.dataset}
    )
    with (
        pyarrow.csv.CSVWriter(file, schema)
        if ending(out) == ".csv"
        else pq.ParquetWriter(file, schema, **packing(first, small=small))
    ) as writer:
        for frame in chain([first], frames):
            writer.write_table(
                pa.Table.from_pandas(frame, schema, preserve_index=False, nthreads=1)
            )
