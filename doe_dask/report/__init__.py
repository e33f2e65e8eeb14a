"""report.html and its figures."""

from pathlib import Path

from doe_dask.common.messages import InputError
from doe_dask.store import layout
from doe_dask.store.run import Run, open_run


def draw_report(run: str | Path | Run) -> str:
    """
    Draw a run's report.html and its figures again, from the results in its folder.

    Parameters
    ----------
    run : str, Path or Run
        A run folder or its URL. Nothing is fitted, and no score changes.

    Returns
    -------
    str
        Where the page is.

    Examples
    --------
    >>> doe_dask.draw_report(run).endswith("report.html")
    True
    """
    from doe_dask.report.page import write_report  # matplotlib is slow to import

    run = open_run(run)
    if run.archived:
        raise InputError(
            f"{run.store} is an archive, which lacks the data that a report needs. Name the run "
            "folder, or make one from the archive with `doe run`."
        )
    write_report(run)
    return f"{run.store}/{layout.REPORT}"
