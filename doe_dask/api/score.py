"""A stored ensemble applied to the user's own table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from doe_dask.data.tables import read_table
from doe_dask.data.tables.destination import require_new
from doe_dask.data.tables.output import check_columns, check_output, write_extended
from doe_dask.job.input_schema import CodeSystem, Keys
from doe_dask.runtime.partitions import score_cases
from doe_dask.scores.case_tables import cases_by_model, what_if_warnings
from doe_dask.scores.what_if import case_frame, case_labels, with_if_decided
from doe_dask.store.run import Run, open_run


@dataclass(frozen=True)
class ScoredRows:
    scores: pd.DataFrame  # a row for each of the table's, in its order
    given: dict[str, int]  # columns taken from the table: in how many rows they are new
    notes: list[str]  # what the user may have meant otherwise
    settled: dict[str, str]  # the states that names and abbreviations were taken for


def score_table(
    run: str | Path | Run,
    table: str | Path,
    out: str | Path | None = None,
    *,
    keys: Keys | None = None,
    codes: CodeSystem | None = None,
    trust: Sequence[str] = (),
    replace: bool = False,
) -> ScoredRows:
    """
    Directed scores for each row of a table, real or hypothetical.

    Parameters
    ----------
    run : str, Path or Run
        A run folder.
    table : str or Path
        A row has a `year` and two states, or coalitions such as "USA+UKG". Columns such as
        `milex_a`, on the raw scale, take the place of the run's values. A row that gives every
        input needs no states.
    out : str or Path, optional
        Where to write the table with the scores after its own columns.
    keys : Keys, optional
        The table's key columns, if they do not have the usual names.
    codes : str, optional
        How the table names states: "cow", "gw", "polity", "iso3", "iso-numeric" or "name".
    trust : sequence of str
        Your own modules that the run's estimators come from. Installed packages need no naming.
    replace : bool
        Whether to overwrite `out`.

    Returns
    -------
    ScoredRows
        `scores` has a row for each of the table's.

    Examples
    --------
    >>> import pandas as pd
    >>> pd.DataFrame({"ccode_a": [1], "ccode_b": [2], "year": [1990]}).to_csv("cases.csv")
    >>> len(doe_dask.score_table(run, "cases.csv").scores)
    1
    """
    run, source = open_run(run), str(table)
    if out is not None:
        check_output(str(out), source=source)
        require_new(str(out), replace=replace)
    theirs, labels = read_table(source), case_labels(run)
    if out is not None:
        check_columns(theirs, labels, str(out))
    frames, given, notes, settled = [], Counter[str](), list[str](), dict[str, str]()
    for rows, scorer, cases, names in list(
        cases_by_model(theirs, run, keys or Keys(), codes, trust)
    ):
        frames.append(case_frame(run, scorer, cases, score_cases(scorer, cases)).set_index(rows))
        given.update(
            {name: n for name, n in cases.altered(scorer.world).items() if theirs.find(name)}
        )
        notes += what_if_warnings(theirs, scorer, cases)
        settled |= names
    scores = with_if_decided(pd.concat(frames).sort_index(), run.manifest.outcomes)
    scores = scores[list(labels)].reset_index(drop=True)
    if out is not None:
        write_extended(theirs, scores, labels, str(out), source=source)
    return ScoredRows(scores, dict(given), list(dict.fromkeys(notes)), settled)
