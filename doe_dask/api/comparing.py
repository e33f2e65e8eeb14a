"""Does a model fit better with DOE than with CINC?"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from doe_dask.common.messages import InputError, Listener
from doe_dask.compare.comparison import Comparison, compare
from doe_dask.compare.sample import select_sample
from doe_dask.compare.specification import Specification, read_studies, specify
from doe_dask.runtime.runner import in_memory_runner
from doe_dask.store.run import Run, open_run


def compare_models(
    run: str | Path | Run,
    table: str | Path,
    *,
    directed: bool,
    cinc: str,
    doe: str,
    model: str = "logit",
    cluster: Any = "local",
    workers: int | None = None,
    listener: Listener | None = None,
    **options: Any,
) -> Comparison:
    """
    Fit a model with CINC and one with DOE scores to the rows that both can use.

    Parameters
    ----------
    run
        A finished run, or its folder, URL or archive.
    table
        Your file of dyad-years.
    directed
        Whether the first state of each row is the initiator.
    cinc, doe
        The two formulas, written as in R.
    model
        "logit", "probit", "mlogit", "oprobit" or "hetprobit".
    cluster, workers
        Where the cross-validation runs, as in `run_job`.
    listener
        Hears of progress.
    **options
        The command's other options: `where`, `cluster_by`, `draws`, `against`, `folds`, `repeats`,
        `seed`, `random_folds`, `lag`, `initiator_probability`, `codes`, `ccode_a`, `ccode_b` and
        `year`; and `name`, the title of the tables.

    Returns
    -------
    Comparison
        The measures of fit, and the data frames `coefficients`, `effects` and `curve`.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    >>> rows.assign(y=rows.index % 2).to_csv("mine.csv", index=False)
    >>> result = doe_dask.compare_models(
    ...     run, "mine.csv", directed=True, cinc="y ~ ccode_a", doe="y ~ log_pr_win_a", repeats=1
    ... )
    >>> result.effects["variable"].tolist()
    ['ccode_a', 'pr_win_a']
    """
    keys = {"table": str(table), "directed": directed, "cinc": cinc, "doe": doe, "model": model}
    study, listener = specify(keys | options), listener or Listener()
    with in_memory_runner(cluster, workers, listener) as runner:
        return compare(open_run(run), study, runner.map, listener)


def compare_studies(
    run: str | Path | Run,
    studies: str | Path,
    *,
    cluster: Any = "local",
    workers: int | None = None,
    listener: Listener | None = None,
) -> list[Comparison]:
    """
    Make every comparison that a TOML file lists. All are checked before any is fitted.

    Parameters
    ----------
    run
        A finished run, or its folder, URL or archive.
    studies
        The file. Each `[[study]]` in it has the arguments of `compare_models` as its keys.
    cluster, workers
        Where the cross-validation runs, as in `run_job`.
    listener
        Hears of progress.

    Returns
    -------
    list of Comparison
        One for each study, in the file's order.

    Examples
    --------
    >>> from pathlib import Path
    >>> rows = run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    >>> rows.assign(y=rows.index % 2).to_csv("mine.csv", index=False)
    >>> _ = Path("studies.toml").write_text('''
    ... [[study]]
    ... table = "mine.csv"
    ... directed = true
    ... repeats = 1
    ... cinc = "y ~ ccode_a"
    ... doe = "y ~ pr_win_a"
    ... ''')
    >>> [result.n == len(rows) for result in doe_dask.compare_studies(run, "studies.toml")]
    [True]
    """
    run, listed, listener = open_run(run), read_studies(str(studies)), listener or Listener()
    with in_memory_runner(cluster, workers, listener) as runner:
        for study in listed:
            with _naming(study):
                select_sample(run, study)  # and again below, so that memory holds one at a time
        return [compare(run, study, runner.map, listener) for study in listed]


@contextmanager
def _naming(study: Specification) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{study.title}: {error}") from None
