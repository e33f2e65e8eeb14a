"""Time by stage."""

import pandas as pd

from doe_dask.report.blocks import SHARE_BAR, Section, tabulate
from doe_dask.store.run import Run


def section(run: Run) -> Section | None:
    if not run.manifest.stages:
        return None
    stages = pd.DataFrame(
        {"stage": name, **stage.model_dump()} for name, stage in run.manifest.stages.items()
    )
    total = stages.drop(columns="stage").sum()
    stages["share"] = stages["cpu_seconds"] / total["cpu_seconds"]
    stages.loc[len(stages)] = {"stage": "Total", **total}
    columns = {
        "stage": ("Stage", ""),
        "tasks": ("Tasks", ",.0f"),
        "reused": ("Reused", ",.0f"),
        "wall_seconds": ("Wall seconds", ",.1f"),
        "cpu_seconds": ("CPU seconds", ",.1f"),
        "share": ("Share of CPU", SHARE_BAR),
    }
    note = (
        "A task reused from an earlier attempt counts in CPU time at what it once cost, and not in "
        "wall time. Drawing this report is not counted."
    )
    return Section("Time", [tabulate("Time by stage", stages, columns, note)])
