"""report.html and its figures."""

from pathlib import Path

from doe_dask.store import layout
from doe_dask.store.run import Run, open_run


def draw_report(run: str | Path | Run) -> str:
    """Write the run's report, and return where it is."""
    run = open_run(run)
    tables = [name for name in ("leaderboard.csv", "evaluation.csv") if run.has_table(name)]
    notice = layout.SIMULATED_NOTICE if run.manifest.simulated else ""
    page = notice + "".join(run.table(name).to_html() for name in tables)
    run.store.write(layout.REPORT, page.encode())
    return f"{run.store}/{layout.REPORT}"
