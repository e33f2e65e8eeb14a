"""
A table's partitions on a cluster, or in the user's own Dask frame.

Dask is slow to import, so each function imports what it needs.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import call
from threading import Lock
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd

from doe_dask.common.messages import InputError, Listener
from doe_dask.data.tables import Table, from_frame
from doe_dask.data.tables.extending import (
    ADDING,
    Added,
    Done,
    Extension,
    Here,
    Part,
    Steps,
    in_order,
    to_lend,
)
from doe_dask.data.tables.table import RowError

if TYPE_CHECKING:
    from doe_dask.runtime.runner import Runner

T = TypeVar("T")
_UNTYPED: dict[str, Any] = {"meta": pd.DataFrame(), "enforce_metadata": False}
_CONFIGURING = Lock()  # Dask's settings are shared by a worker's threads


@contextmanager
def _types_as_they_are() -> Iterator[None]:
    """Dask would else turn the user's dates, lists and mixed columns into text."""
    import dask

    with _CONFIGURING, dask.config.set({"dataframe.convert-string": False}):
        yield


@contextmanager
def place_of_work(cluster: Any, workers: int | None, listener: Listener | None) -> Iterator[Here]:
    if cluster is None:
        if workers is not None:
            raise InputError("--workers sizes a cluster. Add --cluster local, or leave it out.")
        yield Here(listener)
        return
    from doe_dask.runtime.runner import in_memory_runner

    with in_memory_runner(cluster, workers, listener or Listener()) as runner:
        yield _OnCluster(runner)


class _OnCluster(Here):
    """The runner sends again whatever a worker was doing when it died."""

    is_shared = True

    def __init__(self, runner: "Runner") -> None:
        self._runner, self.listener = runner, runner.listener

    def map(
        self, stage: str, function: Callable[[Any], T], items: Sequence[Any], cost: float = 1
    ) -> list[T]:
        return self._runner.map(stage, call, function, items, cost) if items else []

    def extend(self, steps: Steps, parts: Sequence[Part]) -> list[Done]:
        numbered = list(enumerate(parts))
        return self.map(ADDING.stage, _Transformer(steps).extend, numbered, ADDING.seconds)


@dataclass(frozen=True)
class _Transformer:
    """The steps on data frames, whose index is their lines. To dask-ml, a fitted estimator."""

    steps: Steps

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __dask_tokenize__(self) -> int:
        return id(self)  # its graphs are computed at once, so hashing the steps would be wasted

    def extend(self, numbered: tuple[int, Part]) -> Done:
        """The worker builds the graph, since a scheduler may have neither dask-ml nor our code."""
        import dask.dataframe as dd

        number, part = numbered
        with _types_as_they_are():
            rows = dd.from_map(self._read, [part], **_UNTYPED)
        done = dd.map_partitions(self._write, rows, self._mapped(rows), number, **_UNTYPED)
        return done.compute(scheduler="sync").iat[0, 0]

    def _mapped(self, rows: Any) -> Any:
        meta = pd.DataFrame(columns=[*self.steps.labels])
        if not self.steps.extension.has_model:  # a lookup need not wait a second for dask-ml
            return rows.map_partitions(self.transform, meta=meta)
        from dask_ml.wrappers import ParallelPostFit

        return ParallelPostFit(self, transform_meta=meta).transform(rows)

    def _read(self, part: Part) -> pd.DataFrame:
        table = self.steps.read(part)
        return table.frame.set_axis(table.lines)

    def _table(self, frame: pd.DataFrame) -> Table:
        assert self.steps.lent
        frame, lines = frame.reset_index(drop=True), frame.index.to_numpy()
        return replace(self.steps.lent, frame=frame, lines=lines, is_part=True)

    def transform(self, frame: pd.DataFrame) -> pd.DataFrame:
        added, kept, tally = self.steps.extension.check(self._table(frame)).added()
        added.attrs = {"kept": kept, "tally": tally}
        return added

    def _write(self, frame: pd.DataFrame, added: pd.DataFrame, number: int) -> pd.DataFrame:
        about, added.attrs = added.attrs, {}
        return _boxed(self.steps.write(number, self._table(frame), Added(added, **about)))


def is_lazy(table: object) -> bool:
    return hasattr(table, "__dask_graph__") and hasattr(table, "columns")


def columns_of(frame: Any) -> Table:
    """A Dask frame as a table with one blank row."""
    table = from_frame(frame._meta)
    return replace(table, frame=table.frame.reindex([0]), lines=np.array([1]), is_part=True)


def extend_lazily(frame: Any, extension: Extension[Any], types: dict[str, Any]) -> Any:
    """
    The Dask frame with new columns of these types. To compute it is to go through `frame` twice,
    first for its telling rows, so that its partitions are never all held at once.
    """
    import dask

    steps = dask.delayed(Steps(extension), traverse=False)
    meta = frame._meta.assign(**{name: np.zeros(0, kind) for name, kind in types.items()})
    # Each graph is optimized by itself, which joins the reading of a partition to its use.
    [first] = frame.partitions[0].map_partitions(_survey, steps, None, **_UNTYPED).to_delayed()
    found = frame.map_partitions(_survey, steps, first, **_UNTYPED).to_delayed()
    settled = dask.delayed(_settle)(steps, first, found, list(types))
    return frame.map_partitions(_extend, settled, types, meta=meta, enforce_metadata=False)


def _boxed(value: object) -> pd.DataFrame:
    """Any result as a partition."""
    return pd.Series([value], dtype=object).to_frame()


def _survey(frame: pd.DataFrame, steps: Steps, first: Any) -> pd.DataFrame:
    lent = None if first is None else first.iat[0, 0][1]
    return _boxed(replace(steps, lent=lent).survey(from_frame(frame)))


def _settle(
    steps: Steps, first: Any, others: list[Any], names: list[str]
) -> tuple[Steps, list[int]]:
    """The steps with the rows to lend, and how many rows come before each partition."""
    found = [box.iat[0, 0] for box in (first, *others[1:])]
    starts = [0, *accumulate(rows for rows, _ in found)]
    if not starts[-1]:
        raise InputError("The data frame has no rows.")
    told = zip(starts, (table for _, table in found), strict=False)
    sample = in_order(replace(table, lines=table.lines + start) for start, table in told if table)
    with _uncounted():
        checked = steps.extension.check(sample)
    if odd := [name for name in checked.labels if name not in names]:
        raise InputError(
            f"The data frame has a {odd[0].removeprefix('doe_')} of its own. Rename it."
        )
    return replace(steps, lent=to_lend(sample, checked.deciding)), starts


def _extend(
    frame: pd.DataFrame,
    settled: tuple[Steps, list[int]],
    types: dict[str, Any],
    partition_info: Any,
) -> pd.DataFrame:
    (steps, starts), own = settled, from_frame(frame)
    with _uncounted():
        table = steps.read(replace(own, lines=own.lines + starts[partition_info["number"]]))
        added, kept, _ = steps.extension.check(table).added()
    columns = {name: added[name][table.own].astype(kind).to_numpy() for name, kind in types.items()}
    return frame.assign(**columns).loc[kept[table.own]]


@contextmanager
def _uncounted() -> Iterator[None]:
    """Of the rows that are wrong in the same way, only some have been seen."""
    try:
        yield
    except RowError as error:
        counting = "Rows are counted from 1, after any filter and whatever the index."
        raise InputError(f"{error.message} {counting}") from None
