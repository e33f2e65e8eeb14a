"""A run's scores for the rows of the user's own table."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from doe_dask.common.messages import InputError, Listener
from doe_dask.data.tables.destination import Outputs, check_ending, join_parts
from doe_dask.data.tables.locations import is_url
from doe_dask.data.tables.output import ENDINGS
from doe_dask.job import CodeSystem
from doe_dask.job.input_schema import Keys
from doe_dask.runtime.partitions import PartitionedTable, transform_here
from doe_dask.runtime.runner import in_memory_runner
from doe_dask.scores import table_scoring as steps
from doe_dask.scores.case_tables import Reading, key_columns
from doe_dask.store.run import Run, open_run


@dataclass(frozen=True)
class ScoredRows(Reading):
    scores: pd.DataFrame | None  # a row for each of the table's; a cluster leaves them in the file
    imputed: int  # the rows with an imputed input
    far: int  # and those far from any training event


def _from_anywhere(location: str | Path) -> str:
    """Workers have working directories of their own."""
    text = str(location)
    return text if is_url(text) else os.path.abspath(os.path.expanduser(text))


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
) -> ScoredRows:
    """
    Scores for each row of a table, real or hypothetical.

    Parameters
    ----------
    run : str, Path or Run
        A run folder.
    table : str, Path or DataFrame
        A row has a `year` and two states, or coalitions such as "USA+UKG". Columns such as
        `milex_a`, on the raw scale, take the place of the run's values. A row that gives every
        input needs no states.
    out : str or Path, optional
        Where to write the table with the scores after its own columns.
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
        As in `run_job`. By default the rows are scored in this process. On a cluster, the workers
        read the table and write `out`, which must then be a CSV or Parquet file.

    Returns
    -------
    ScoredRows
        `scores` has a row for each of the table's, with its keys and a data frame's index. It is
        None after a cluster.

    Examples
    --------
    >>> import pandas as pd
    >>> cases = pd.DataFrame({"ccode_a": ["1+3"], "ccode_b": [2], "year": [1990]})
    >>> list(doe_dask.score_table(run, cases).scores)[:4]
    ['ccode_a', 'ccode_b', 'year', 'pr_win_a']
    """
    run, target, keys = open_run(run), out and _from_anywhere(out), keys or Keys()
    source = table if isinstance(table, pd.DataFrame) else _from_anywhere(table)
    if target:
        check_ending(str(out), ENDINGS)
        outputs = Outputs(
            [str(out)], replace=replace, sources=[source] if isinstance(source, str) else []
        )
    request = steps.Request(run, tuple(trust), uuid.uuid4().hex, target or None, directed)
    read = partial(steps.read_request, request, source, keys, codes)
    if cluster is None:
        if workers is not None:
            raise InputError("--workers sizes a cluster. Add --cluster local, or leave it out.")
        reading, X, theirs = read()
        scores = steps.as_frame(
            request, transform_here(steps.RunTransformer(request, reading.layout), X)
        )
        if request.out:
            with outputs, outputs.file(str(out)) as file:
                steps.write_scored(request, theirs, scores, file)
        imputed, far = steps.count_doubtful(scores)
        scores = pd.concat([key_columns(theirs, keys, codes), scores], axis=1)
        scores.index = scores.index if isinstance(source, str) else source.index
        return ScoredRows(**vars(reading), scores=scores, imputed=imputed, far=far)

    steps.require_written_in_parts(request.out)
    with outputs:
        folder = outputs.parts_folder(str(out))
        with in_memory_runner(cluster, workers, listener or Listener()) as runner:
            shared = PartitionedTable(runner, partial(read, in_parts=True))
            model = steps.RunTransformer(request, shared.summary.layout)
            written = shared.transform(model, partial(steps.write_part, request, folder))
        with outputs.file(str(out)) as file:
            join_parts([path for path, _ in written], file)
    imputed, far = map(sum, zip(*(counts for _, counts in written), strict=True))
    return ScoredRows(**vars(shared.summary), scores=None, imputed=imputed, far=far)
