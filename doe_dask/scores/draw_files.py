"""The files of an export or a merge: the result, its codebook and its draws."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from doe_dask.common.messages import InputError, without_credentials
from doe_dask.data.tables.destination import Outputs, check_ending
from doe_dask.data.tables.locations import display_name, ending, reaching, read_bytes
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
        return f"{self.out}.codebook.txt"

    def outputs(self, *, replace: bool, sources: Collection[str] = ()) -> Outputs:
        """The result, its draws and its codebook. The draws of the result that it replaces go."""
        named = list(filter(None, [self.out, self.long]))
        for name in named:
            check_ending(name, ENDINGS)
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
        names = [*named, *self.paths.values(), *map(self.path, others), self.codebook]
        return Outputs(
            names, replace=replace, sources=sources, folders=[os.path.dirname(self.path(1))]
        )

    def _earlier_count(self) -> int:
        try:
            words = b" ".join(read_bytes(self.codebook).split())
        except InputError:
            return 0
        return int(said[1]) if (said := re.search(rb"same rows in each of (\d+) ", words)) else 0

    def path(self, draw: int) -> str:
        return f"{os.path.splitext(self.out)[0]}_draws/{draw}{ending(self.out)}"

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
