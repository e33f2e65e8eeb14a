"""Does a model fit better with DOE than with CINC?"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from doe_dask.compare.comparison import Comparison, compare
from doe_dask.compare.sample import draw_sample
from doe_dask.compare.specification import Specification, read_studies, specify
from doe_dask.errors import InputError
from doe_dask.listener import Listener
from doe_dask.runtime.refits import Refits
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
    Fit the R formulas `cinc` and `doe` to the rows of the file `table` that both can use.

    `model` is logit, probit, mlogit, oprobit or hetprobit. The `options` are `where`,
    `cluster_by`, `lag`, `initiator_probability`, `ccode_a`, `ccode_b`, `year`, `folds`,
    `repeats`, `seed` and `name`. `cluster` says where the cross-validation runs.
    """
    keys = {"table": str(table), "directed": directed, "cinc": cinc, "doe": doe, "model": model}
    study = specify(keys | options)
    with ExitStack() as resources:
        refits = Refits(resources, cluster, workers, listener or Listener())
        return compare(open_run(run), study, refits.map)


def compare_studies(
    run: str | Path | Run,
    studies: str | Path,
    *,
    cluster: Any = "local",
    workers: int | None = None,
    listener: Listener | None = None,
) -> list[Comparison]:
    """Every `[[study]]` of a TOML file. All are checked before any is fitted."""
    run, listed = open_run(run), read_studies(str(studies))
    with ExitStack() as resources:
        refits = Refits(resources, cluster, workers, listener or Listener())
        for study in listed:
            with _naming(study):
                draw_sample(run, study)  # and again below, so that memory holds one at a time
        return [compare(run, study, refits.map) for study in listed]


@contextmanager
def _naming(study: Specification) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{study.title}: {error}") from None
