"""The scores in a user's model: does it fit better than with CINC, and what are its errors?"""

import logging
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from doe_dask.common.messages import InputError, Listener
from doe_dask.compare.comparison import Comparison, Refit, compare
from doe_dask.compare.estimates import lopsided_draws, with_draws
from doe_dask.compare.sample import select_sample
from doe_dask.compare.specification import read_studies, specify
from doe_dask.data.tables import read_table
from doe_dask.data.tables.table import has_dyad_columns
from doe_dask.scores.addition import Addition, Merging, Request, made_later
from doe_dask.scores.draw_files import count_draws
from doe_dask.scores.recognition import made_earlier
from doe_dask.store.run import Run, open_run

WORTH_A_CLUSTER_SECONDS = 20  # starting worker processes takes several


@contextmanager
def _refitting(cluster: Any, workers: int | None, listener: Listener) -> Iterator[Refit]:
    """The first folds, fitted here, show whether local workers would be worth starting."""

    @cache
    def runner() -> Any:
        from doe_dask.runtime.runner import in_memory_runner  # Dask is slow to import

        return resources.enter_context(in_memory_runner(cluster, workers, listener))

    def refit(stage: str, function: Callable[..., Any], data: Any, folds: Sequence[Any]) -> Any:
        results, start = list[Any](), time.monotonic()
        listener.stage_started(stage, len(folds), 0, len(folds))
        for done, fold in enumerate(folds):
            pace = (time.monotonic() - start) / done if done else 0
            if workers != 1 and pace * (len(folds) - done) > WORTH_A_CLUSTER_SECONDS:
                break
            results.append(function(data, fold))
            listener.task_finished(1)
        listener.stage_finished()
        left = folds[len(results) :]
        return results + (runner().map(stage, function, data, left) if left else [])

    # On a busy machine, BLAS threads that wait for one another slow a small fit a hundredfold.
    with ExitStack() as resources, threadpool_limits(1):
        yield refit if cluster == "local" and (workers is None or workers > 0) else runner().map


def compare_models(
    run: str | Path | Run,
    table: str | Path | pd.DataFrame,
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
        Your dyad-years, as a file or a data frame.
    directed
        Whether the first state of each row is the initiator.
    cinc, doe
        The two formulas, written as in R. `lag(x, 5)` and `lead(x, 5)` take another year's score.
    model
        "logit", "probit", "mlogit", "oprobit" or "hetprobit".
    cluster, workers
        Where the cross-validation runs, as in `run_job`.
    listener
        Hears of progress.
    **options
        The command's other options: `where`, `cluster_by`, `draws`, `against`, `folds`, `repeats`,
        `seed`, `random_folds`, `initiator_probability`, `codes`, `ccode_a`, `ccode_b` and `year`;
        and `name`, the title of the tables.

    Returns
    -------
    Comparison
        The measures of fit, and the data frames `coefficients`, `effects` and `curve`.

    Examples
    --------
    >>> rows = run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    >>> mine = rows.assign(y=rows.index % 2)
    >>> result = doe_dask.compare_models(
    ...     run, mine, directed=True, cinc="y ~ ccode_a", doe="y ~ log_pr_win_a", repeats=1
    ... )
    >>> result.effects["variable"].tolist()
    ['ccode_a', 'pr_win_a']
    """
    frame = table if isinstance(table, pd.DataFrame) else None
    name = str(table) if frame is None else "data frame"
    keys = {"table": name, "directed": directed, "cinc": cinc, "doe": doe, "model": model}
    study, listener = specify(keys | options), listener or Listener()
    with _refitting(cluster, workers, listener) as refit:
        return compare(open_run(run), study, refit, listener, frame)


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
    with _refitting(cluster, workers, listener) as refit:
        for study in listed:
            try:
                select_sample(run, study)  # and again below, so that memory holds one at a time
            except InputError as error:
                raise InputError(f"{study.title}: {error}") from None
        return [compare(run, study, refit, listener) for study in listed]


def pool(
    run: str | Path | Run,
    frame: pd.DataFrame,
    fit: Callable[[pd.DataFrame], Any],
    *,
    draws: int | None = None,
    fixed: str | Sequence[str] = (),
    **options: Any,
) -> pd.DataFrame:
    """
    Fit your own model, and widen its standard errors by refitting it on each draw of the scores.

    Parameters
    ----------
    run
        A finished run, or its folder, URL or archive.
    frame
        Your data. The scores and strengths in it are drawn, whatever their names and lags.
    fit
        Takes such a frame, and gives a result that has `params` and `bse`, as those of
        statsmodels do, or a pair of the estimates and their standard errors. Compute in it any
        variable that you make from the scores.
    draws
        Use only the first so many.
    fixed
        Columns that you declare not to be made from the scores. Any other that the model uses is
        refused if it came after the scores, or follows from them, and cannot be drawn.
    **options
        Those of `add_scores`. With `directed` or `by_state`, what `frame` lacks is added first.

    Returns
    -------
    DataFrame
        A row a term, with `estimate`, `se`, `z`, `p`, the 95% interval `low` to `high`, and the two
        parts of the error, `se_plain` and `se_draws`. `attrs["drawn"]` lists the drawn columns,
        and `attrs["fixed"]` the others that the model uses, which are logged too.

    Examples
    --------
    >>> import statsmodels.formula.api as smf
    >>> rows = run.scores(directed=True, years=[1990])[["ccode_a", "ccode_b", "year"]]
    >>> mine = doe_dask.add_scores(run, rows.assign(y=rows.index % 2), directed=False)
    >>> pooled = doe_dask.pool(run, mine, lambda data: smf.ols("y ~ pr_win_a", data).fit())
    >>> bool(pooled.loc["pr_win_a", "se"] > pooled.loc["pr_win_a", "se_plain"])
    True
    """
    run = open_run(run)
    if (count := count_draws(run, True if draws is None else draws)) < 2:
        raise InputError(f"A spread needs at least 2 draws, not {count}.")
    if not isinstance(frame, pd.DataFrame):
        raise InputError("pool takes a pandas data frame. Read the file first.")
    adding = options.get("directed") is not None or bool(options.get("by_state"))
    options.setdefault("scores", adding)
    table, request = read_table(frame), Request(**options)
    if not (adding or has_dyad_columns(table, request.keys)) and table.find(
        request.ccode or "ccode"
    ):
        request = replace(request, by_state=True)
    new = Addition(Merging.of(run, request), table, reuse=True)
    drawn, frame = list(new.drawn), new.added_to(frame)
    labels = {str(label): label for label in frame}
    fixed = [fixed] if isinstance(fixed, str) else list(map(str, fixed))
    if unknown := [header for header in fixed if header not in labels]:
        raise InputError(f"`fixed` names {', '.join(unknown)}, which the frame does not have.")

    def refit(columns: dict[str, Any]) -> tuple[pd.Series, pd.Series]:
        data = frame.copy()
        for header, values in columns.items():
            data[labels.get(header, header)] = values
        return _estimated(fit(data))

    def used(headers: list[str]) -> list[str]:
        """Whatever `fit` does inside, it uses a column if shuffling it changes the estimates."""
        moved = {header: _shuffled(frame[labels[header]]) for header in headers}
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if np.allclose(refit(moved)[0], estimates, rtol=1e-10, atol=0, equal_nan=True):
                return []
        half = len(headers) // 2
        return used(headers[:half]) + used(headers[half:]) if half else headers

    (estimates, errors), refits = refit({}), []
    held = used([header for header in labels if header not in drawn])
    doubted = [header for header in held if header not in fixed]
    remedy = "Compute what depends on the scores inside `fit` or its formula. For what does not,"
    if stale := [header for header in new.held.stale() if header in doubted]:
        raise InputError(f"{made_earlier(stale)} {remedy} say fixed={stale}.")
    if later := [header for header in made_later(frame, drawn) if header in doubted]:
        raise InputError(
            f"The model uses {', '.join(later)}, which came after the scores and may be made from "
            f"them, but cannot be drawn with them. {remedy} say fixed={later}."
        )
    for number in range(1, count + 1):
        refits.append(refit(new.draw(number, drawn))[0])
        if (
            not refits[-1].index.equals(estimates.index)
            or (refits[-1].isna() > estimates.isna()).any()
        ):
            raise InputError(f"On draw {number}, the model does not estimate the same terms.")
    if all(map(estimates.equals, refits)):
        raise InputError(
            f"No draw changed the estimates. `fit` must use the frame that it is given, and one of "
            f"{', '.join(drawn)}."
        )
    pooled = with_draws(estimates, errors, np.std(refits, axis=0, ddof=1), count)
    pooled.attrs = {"drawn": drawn, "fixed": held, "draws": count, "scores_id": run.scores_id}
    if held:
        logging.getLogger(__name__).warning("Held fixed over the draws: %s.", ", ".join(held))
    for problem in lopsided_draws(errors, np.array(refits)):
        warnings.warn(f"In this model, {problem}.", stacklevel=2)
    return pooled


def _shuffled(column: pd.Series) -> Any:
    """Values from other rows, some repeated so that means change too. Gaps stay where they are."""
    rows, known = np.arange(len(column)), np.flatnonzero(column.notna())
    rows[known] = np.random.default_rng(0).choice(known, len(known))
    return column.array[rows]


def _estimated(result: Any) -> tuple[pd.Series, pd.Series]:
    pair = (result.params, result.bse) if hasattr(result, "bse") else result
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            "`fit` must give a fitted model that has `params` and `bse`, or a pair of the "
            f"estimates and their standard errors, not {type(result).__name__}."
        )
    # A multinomial model has a column for each outcome.
    estimates, errors = (p.unstack() if isinstance(p, pd.DataFrame) else pd.Series(p) for p in pair)
    if not errors.index.sort_values().equals(estimates.index.sort_values()):
        errors = errors.set_axis(estimates.index)
    return pd.Series(estimates, dtype=float), pd.Series(errors, estimates.index, dtype=float)
