"""Adding a run's stored scores to the user's own data frame or files."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from doe_dask.common.messages import InputError, Listener
from doe_dask.data.tables import read_table
from doe_dask.runtime.partitions import columns_of, extend_lazily, is_lazy, place_of_work
from doe_dask.scores.addition import Merging, Request, remember_own
from doe_dask.scores.merge import Merged, write_merged
from doe_dask.store.run import Run, open_run

Frame = TypeVar("Frame")


def add_scores(
    run: str | Path | Run,
    frame: Frame,
    *,
    directed: bool | None = None,
    lags: int | Iterable[int] = (),
    leads: int | Iterable[int] = (),
    **options: Any,
) -> Frame:
    """
    A copy of a data frame with scores added. Its index, order and types stay as they are.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    frame : DataFrame
        A dyad-year a row. A is the state in the first key column, directed or not. A Dask frame
        gives a lazy Dask frame, whose new columns are all floats.
    directed : bool
        Whether A is the initiator. Scores of pairs need it.
    lags, leads : int or sequence of int
        Give a row of year t the scores of t - K, in columns that end in _lagK, or of t + K, in
        _leadK. Those of lag 0, the default, have no ending.
    **options
        `strength` and `capabilities` add each side's strength, and CINC with its ratios.
        `by_state` is for a frame with one state a row, which gets `strength` and `se_strength`.
        `details` adds `distance`, `sd_*` and `se_*`. `derived=False` leaves out the minimum,
        maximum, gap, ratio and logarithms, and `scores=False` all the scores.
        `initiator_probability` is the chance that A initiates, or a column that holds it.
        `ccode_a`, `ccode_b`, `ccode` and `year` name the keys, `codes` says how they give the
        states if not by COW's numbers, and `prefix` goes before each new name.
        `relevant="flag"` adds `politically_relevant`, from the tables in the folder `data`, and
        "keep" also drops the rows where it is not 1.

    Returns
    -------
    DataFrame
        The new columns come last, and are empty in rows that have no scores.

    Examples
    --------
    >>> import pandas as pd
    >>> mine = pd.DataFrame({"ccode1": [1], "ccode2": [2], "year": [1990]})
    >>> scored = doe_dask.add_scores(run, mine, directed=False, lags=[0, 5])
    >>> list(scored.filter(like="pr_win_a_if_decided"))
    ['pr_win_a_if_decided', 'pr_win_a_if_decided_lag5']
    """
    if not (isinstance(frame, pd.DataFrame) or is_lazy(frame)):
        raise InputError(
            "add_scores takes a pandas or Dask data frame. For a file, use merge_scores."
        )
    request = Request(directed=directed, lags=lags, leads=leads, **options)
    merging = Merging.of(open_run(run), request)
    if is_lazy(frame):
        new = merging.check(columns_of(frame))
        for note in new.renamings:
            warnings.warn(note, stacklevel=2)
        return extend_lazily(frame, merging, dict.fromkeys(new.labels, float))
    scored = merging.check(read_table(frame)).added_to(frame)
    remember_own(scored, frame)
    return scored


def merge_scores(
    run: str | Path | Run,
    table: str | Path | pd.DataFrame,
    out: str | Path,
    *,
    directed: bool | None = None,
    lag: int | Iterable[int] = (),
    draws: bool | int = False,
    draws_file: str | Path | None = None,
    draws_of: Sequence[str] = (),
    replace: bool = False,
    cluster: Any = None,
    workers: int | None = None,
    listener: Listener | None = None,
    **options: Any,
) -> Merged:
    """
    Write a copy of a table with scores added, and a codebook beside it.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or an archive.
    table : str, Path or DataFrame
        The table to add scores to. A is the state in its first key column, directed or not.
        It may be a folder or a pattern of Parquet or CSV files.
    out : str or Path
        The file to write, ending in .csv, .dta or .parquet. A name that ends in a slash, such as
        "with_doe.parquet/", gets a folder with a file for each partition.
    directed, lag, **options
        As in `add_scores`, where `lag` is called `lags`.
    draws : bool or int
        Also write the table once for each draw, or for each of the first so many. Scores that it
        already had are drawn too.
    draws_file : str or Path, optional
        Write the draws to this one long file instead, keyed by `row` and `draw`.
    draws_of : sequence of str
        The columns of that file, or "all". By default, each side's chance of winning,
        `pr_win_a_if_decided`, each side's strength, and the scores that the table already had.
    replace : bool
        Overwrite the files if they exist.
    cluster, workers, listener
        As in `score_table`. A table with draws is merged in this process.

    Returns
    -------
    Merged
        What was written, and the rows without scores by cause.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990]).head(3)[["ccode_a", "ccode_b", "year"]]
    >>> merged = doe_dask.merge_scores(run, rows, "with_doe.dta", directed=False, lag=1)
    >>> merged.matched, merged.columns[:2]
    (3, ['pr_win_a_lag1', 'pr_stalemate_lag1'])
    """
    if is_lazy(table):
        raise InputError("For a Dask frame, use add_scores and write its result with to_parquet.")
    options.setdefault("lags", lag)
    run, request = open_run(run), Request(directed=directed, **options)
    drawing: dict[str, Any] = {"draws": draws, "draws_file": draws_file, "draws_of": draws_of}
    with place_of_work(cluster, workers, listener) as place:
        return write_merged(run, table, str(out), request, replace=replace, place=place, **drawing)
