"""A run's scores for the rows of the user's own table."""

import uuid
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from doe_dask.common.messages import InputError, Listener
from doe_dask.data.tables.destination import Outputs, check_table_name
from doe_dask.data.tables.extending import Partitioned, open_source
from doe_dask.data.tables.output import check_columns, notes_on_types
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.runtime.partitions import columns_of, extend_lazily, is_lazy, place_of_work
from doe_dask.scores.case_tables import key_columns
from doe_dask.scores.table_scoring import ScoredRows, Scoring
from doe_dask.store.run import Run, open_run


def score_table(
    run: str | Path | Run,
    table: str | Path | pd.DataFrame,
    out: str | Path | None = None,
    *,
    directed: bool = True,
    keys: Keys | None = None,
    codes: CodeSystem | None = None,
    trust: Sequence[str] = (),
    replace: bool = False,
    cluster: Any = None,
    workers: int | None = None,
    listener: Listener | None = None,
    keep: bool | None = None,
) -> ScoredRows | Any:
    """
    Scores for each row of a table, real or hypothetical.

    Parameters
    ----------
    run : str, Path or Run
        A run folder.
    table : str, Path or DataFrame
        A row has a `year` and two states, or coalitions such as "USA+UKG". Columns such as
        `milex_a`, on the raw scale, take the place of the run's values. A row that gives every
        input needs no states. It may be a folder or a pattern of Parquet or CSV files, or a Dask
        data frame.
    out : str or Path, optional
        Where to write the table with the scores after its own columns. A name that ends in a
        slash, such as "scored.parquet/", gets a folder with a file for each partition.
    directed : bool
        Whether A is the initiator. If not, each side is as likely to be.
    keys : Keys, optional
        The table's key columns, if they do not have the usual names.
    codes : str, optional
        How the table names states: "cow", "gw", "polity", "vdem", "iso3", "iso-numeric" or "name".
    trust : sequence of str
        Your own modules that the run's estimators come from. Installed packages need no naming.
    replace : bool
        Whether to overwrite `out`.
    cluster, workers, listener
        As in `run_job`. By default the rows are scored in this process. On a cluster, each worker
        reads, scores and writes its own partitions.
    keep : bool, optional
        Whether to hold the scores in memory too, as is the default without a cluster.

    Returns
    -------
    ScoredRows
        `scores` has a row for each of the table's, with its keys and a data frame's index. It is
        None unless they are kept. For a Dask frame, the result is instead a lazy Dask frame with
        the scores after its own columns.

    Examples
    --------
    >>> import pandas as pd
    >>> cases = pd.DataFrame({"ccode_a": ["1+3"], "ccode_b": [2], "year": [1990]})
    >>> list(doe_dask.score_table(run, cases).scores)[:4]
    ['ccode_a', 'ccode_b', 'year', 'pr_win_a']
    """
    run, out, keys, lazy = open_run(run), str(out or ""), keys or Keys(), is_lazy(table)
    scoring = Scoring(uuid.uuid4().hex, run, keys, codes, tuple(trust), directed, lazy or bool(out))
    if lazy:
        if out or cluster:
            raise InputError("A Dask frame gives a lazy one: leave out `out` and `cluster`.")
        names, _ = scoring.names(columns := columns_of(table))
        check_columns(columns, names.values(), ".parquet")
        return extend_lazily(table, scoring, {names[n]: t for n, t in scoring.types.items()})
    if not (keep := cluster is None if keep is None else keep) and not out:
        raise InputError("Give `out`, or keep=True: the scores would go nowhere.")
    source, outputs = open_source(table, [out] * bool(out)), None
    if out:
        check_table_name(out)
        outputs = Outputs([out], replace=replace, sources=getattr(source, "locations", ()))
    with (
        outputs or nullcontext(),
        place_of_work(cluster, workers, listener) as place,
        threadpool_limits(1),
    ):
        rows = Partitioned(source, scoring, place)
        tallies, kept = rows.extend(outputs, out, gather=keep)
    scores = None
    if keep and kept:
        added = kept[1].set_axis(list(scoring.labels), axis=1).reset_index(drop=True)
        scores = pd.concat([key_columns(kept[0], keys, codes), added], axis=1)
        scores.index = table.index if isinstance(table, pd.DataFrame) else scores.index
    result = ScoredRows.total(rows.checked.reading, tallies, scores)
    result.notes.extend(notes_on_types(rows.sample, out) if out else ())
    return result
