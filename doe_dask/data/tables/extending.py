"""
Adding columns to a table of any size, a partition at a time.

A first pass finds the table's telling rows: the few that settle whatever is decided from a whole
table. They are checked before the long work, and each partition borrows some, so that no result
and no message depends on where the cuts fall. A small table is one partition, and its own sample.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, ClassVar, Generic, NamedTuple, NoReturn, Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from doe_dask.common.arrays import Bools, Ints
from doe_dask.common.messages import InputError, Listener, Work
from doe_dask.data.tables import limits, partitions, read_table
from doe_dask.data.tables.destination import Outputs, finish_parts, is_folder, part_file
from doe_dask.data.tables.locations import ending, read_bytes
from doe_dask.data.tables.output import check_columns, parquet_writer, write_extended
from doe_dask.data.tables.partitions import Files, Piece, grouped, stacked
from doe_dask.data.tables.table import RowError, Table

T = TypeVar("T")
Part = list[Piece] | Table
# For each partition. The pace corrects their seconds.
_CHECKING, ADDING = Work("Checking the other rows", 1, 0.1), Work("Adding the scores", 1, 1.0)
FEW_PARTS = 10  # one process reads so many at once, and then need not read them twice


class Added(NamedTuple):
    frame: pd.DataFrame  # a row for each of the table's
    kept: Bools
    tally: Any  # what the user is to be told of the table's own rows


class Checked(Protocol):
    """Rows that can get their columns."""

    labels: dict[str, str]
    deciding: list[int]  # the rows that a partition must see, to be given the same columns

    def added(self) -> Added: ...


C_co = TypeVar("C_co", bound=Checked, covariant=True)


class Extension(Protocol[C_co]):
    """What a table is to get."""

    has_model: ClassVar[bool]  # whether the columns are predicted, or else looked up

    def telling(self, table: Table) -> Ints:
        """The rows that `check` must see to judge the whole table, beyond `Table.telling`."""

    def check(self, table: Table) -> C_co: ...


Done = tuple[Any, tuple[Table, pd.DataFrame, Bools] | None]  # a tally, and any rows to `gather`


@dataclass(frozen=True)
class Steps:
    """What is done to a partition, wherever that is."""

    extension: Extension[Checked]
    files: Files | None = None
    lent: Table | None = None  # the rows that each partition borrows
    labels: dict[str, str] = field(default_factory=dict)
    out: str = ""
    folder: str = ""  # for the parts of `out`
    gather: bool = False

    def read(self, part: Part) -> Table:
        if not isinstance(part, Table):
            assert self.files
            part = self.files.read(part)
        if self.lent is None:
            return part
        return stacked([replace(self.lent, lines=-self.lent.lines, is_part=True), part])

    def survey(self, part: Part) -> tuple[int, Table | None]:
        """How many rows it has, and those that tell more than the ones that are lent."""
        if not (table := self.read(part)).own.any():
            return 0, None
        # Its type may be wider than that of the rows that are lent, though no value shows it.
        typed = (table.frame.notna().to_numpy() & table.own[:, None]).argmax(axis=0)
        rows = np.union1d(table.telling(), typed)
        with suppress(InputError):  # `check` meets it again, and in its turn
            rows = np.union1d(rows, self.extension.telling(replace(table, is_part=True)))
        return int(table.own.sum()), table.where(rows[table.own[rows]])

    def fault(self, part: Part) -> tuple[RowError, Table] | None:
        """Its error, if it has one, and the row to blame."""
        try:
            self.extension.check(table := self.read(part))
        except RowError as error:
            return error, table.where(np.abs(table.lines) == error.line)
        return None

    def write(self, number: int, table: Table, added: Added) -> Done:
        if self.folder:
            alone, rows = is_folder(self.out), table.own & added.kept
            with part_file(self.path(number)) as file:
                how = {"header": alone or not number, "to_join": not alone}
                write_extended(file, table, added.frame, self.labels, self.out, rows=rows, **how)
        if not self.gather:
            return added.tally, None
        own = slice(int((~table.own).sum()), None)
        return added.tally, (table.where(own), added.frame[own], added.kept[own])

    def path(self, number: int) -> str:
        return f"{self.folder}/part-{number:06}{ending(self.out)}"


class Here:
    """Partitions stream through this process. `runtime.partitions` shares them out instead."""

    is_shared = False
    is_long = False  # short work shows no progress

    def __init__(self, listener: Listener | None = None) -> None:
        self.listener = listener or Listener()

    def map(
        self, stage: str, function: Callable[[Any], T], items: Sequence[Any], cost: float = 1
    ) -> list[T]:
        listener, results = self.listener if self.is_long else Listener(), []
        listener.stage_started(stage, len(items), 0, cost * len(items))
        for item in items:
            results.append(function(item))
            listener.task_finished(cost)
        listener.stage_finished()
        return results

    def extend(self, steps: Steps, parts: Sequence[Part]) -> list[Done]:
        def one(number: int) -> Done:
            table = steps.read(parts[number])
            return steps.write(number, table, steps.extension.check(table).added())

        return self.map(ADDING.stage, one, range(len(parts)), ADDING.seconds)


def in_order(tables: Iterable[Table | None]) -> Table:
    """The rows of all these, each once and in its place."""
    table = stacked([table for table in tables if table is not None])
    table = replace(table, lines=np.abs(table.lines), is_part=False)
    return table.where(np.unique(table.lines, return_index=True)[1])


def to_lend(sample: Table, deciding: Sequence[int] = ()) -> Table:
    return sample.where(np.union1d(sample.telling(), np.array(deciding, int)))


class Partitioned(Generic[C_co]):
    """
    A table that has been surveyed, and whose `sample` has been `checked`.

    With `whole` it is one partition, as it also is with `uncut` if one process holds it anyway.
    """

    def __init__(
        self,
        source: Files | Table,
        extension: Extension[C_co],
        place: Here,
        *,
        whole: bool = False,
        uncut: bool = False,
    ) -> None:
        self._place = place
        self._steps = steps = Steps(extension, source if isinstance(source, Files) else None)
        parts = _partitions(source, place, whole, uncut and not place.is_shared)
        if isinstance(parts[0], Table) and not parts[1:]:
            self._parts, self.sample, self.rows = parts, parts[0], len(parts[0])
            self.checked = extension.check(self.sample)
            return
        # What the first partition has shown, the others need not send again.
        found = place.map("Checking the first rows", steps.survey, parts[:1])
        place.listener.work_planned([_CHECKING.times(len(parts) - 1), ADDING.times(len(parts))])
        survey = replace(steps, lent=found[0][1]).survey
        found += place.map(_CHECKING.stage, survey, parts[1:], _CHECKING.seconds)
        self._parts = [part for part, (rows, _) in zip(parts, found, strict=True) if rows]
        if not self._parts:
            raise InputError(f"{source.name} has no rows.")
        self.sample, self.rows = in_order(told for _, told in found), sum(n for n, _ in found)
        try:
            self.checked = extension.check(self.sample)
        except RowError:
            self._refuse()
        lent = to_lend(self.sample, self.checked.deciding)
        self._steps = replace(steps, lent=replace(lent, rows_of_whole=self.rows))

    def _refuse(self) -> NoReturn:
        """With the error that the table would get as one partition, which counts all such rows."""
        steps, each = replace(self._steps, lent=to_lend(self.sample)), self._place.map
        faults = each("Finding the first wrong row", steps.fault, self._parts)
        suspects = in_order([self.sample, *(fault[1] for fault in faults if fault)])
        try:
            steps.extension.check(suspects)
        except RowError as first:
            # Beside that row, each partition fails the same check.
            lent = in_order([steps.lent, suspects.where(suspects.lines == first.line)])
            failed = [part for part, fault in zip(self._parts, faults, strict=True) if fault]
            faults = each("Counting the wrong rows", replace(steps, lent=lent).fault, failed)
            count = sum(fault[0].others + 1 for fault in faults if fault)
            raise RowError(first.message, first.line, count - 1) from None
        raise InputError(f"{self.sample.name} changed while it was being read.")

    def extend(
        self, outputs: Outputs | None, out: str, *, gather: bool = False
    ) -> tuple[list[Any], tuple[Table, pd.DataFrame] | None]:
        """Write `out`, if there are `outputs`. Gives the tallies, and any rows to `gather`."""
        labels, is_one, folder = self.checked.labels, self._parts[0] is self.sample, ""
        if outputs:
            check_columns(self.sample, labels, out)
            if ending(out) == ".dta":  # which is written at once
                limits.check_shape(self.sample.name, self.rows, self.sample.frame.shape[1])
            elif is_folder(out) or not is_one:
                folder = outputs.parts_folder(out)
        gather = gather or (bool(outputs) and not folder)
        steps = replace(self._steps, labels=labels, out=out, folder=folder, gather=gather)
        if is_one:
            done = [steps.write(0, self.sample, self.checked.added())]
        else:
            try:
                done = self._place.extend(steps, self._parts)
            except RowError:
                self._refuse()
        if gather:
            tables, frames, kept = zip(*(rows for _, rows in done if rows), strict=True)
            table, added = replace(stacked(tables), is_part=False), pd.concat(frames)
        paths = [*map(steps.path, range(len(done)))]
        if folder:
            finish_parts(folder, paths, out)
        if outputs and not is_folder(out):
            with outputs.file(out) as file:
                if folder:
                    _join(paths, file)
                else:
                    write_extended(file, table, added, labels, out, rows=np.concatenate(kept))
        return [tally for tally, _ in done], (table, added) if gather else None


def _partitions(source: Files | Table, place: Here, whole: bool, uncut: bool) -> Sequence[Part]:
    """A table that is small, or whose format cannot be cut, is read here and cut in memory."""
    rows = partitions.PART_ROWS
    if isinstance(source, Files):
        pieces = [Piece(0, 1)]
        if source.names or not whole:
            cut, numbers = partial(source.cut, rows), range(len(source.locations))
            pieces = [
                piece
                for listed in place.map("Cutting the table into parts", cut, numbers)
                for piece in listed
            ]
        size, is_cut = sum(piece.share for piece in pieces), len(pieces) > 1
        place.is_long = size > 2
        if not whole and (is_cut or size < 1 if place.is_shared else is_cut and size > FEW_PARTS):
            return grouped(pieces) or [[]]
        here = Here() if place.is_shared else place
        [source] = here.map(
            "Reading the table", source.read, [pieces if source.names else [Piece(0, 1)]]
        )
        if not len(source):
            raise InputError(f"{source.name} has no rows.")
    if whole or uncut or len(source) <= rows:
        return [source]
    return [source.where(slice(at, at + rows)) for at in range(0, len(source), rows)]


def open_source(table: Any, written: Sequence[str]) -> Files | Table:
    """A table, a data frame or a location, that is to be read while those files are `written`."""
    if isinstance(table, Table | pd.DataFrame):
        return table if isinstance(table, Table) else read_table(table)
    files = Files.find(str(table))
    files.refuse_among(written)
    return files


def _join(parts: Sequence[str], file: IO[bytes]) -> None:
    """One at a time."""
    if ending(parts[0]) == ".csv":
        file.writelines(map(read_bytes, parts))
        return
    tables = (pa.ipc.open_stream(read_bytes(part)).read_all() for part in parts)
    with parquet_writer(file, (first := next(tables)).schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(writer.schema))
