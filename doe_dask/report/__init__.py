"""report.html and its figures."""

from pathlib import Path

from doe_dask.store import layout
from doe_dask.store.run import Run, open_run


def draw_report(run: str | Path | Run) -> str:
    """Write the run's report.html and figures/, and return where the page is."""
    from doe_dask.report.page import write_report  # matplotlib is slow to import

    run = open_run(run)
    write_report(run)
    return f"{run.store}/{layout.REPORT}"
