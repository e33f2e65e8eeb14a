"""The drop-and-refit importance of `doe importance`."""

import pandas as pd

from doe_dask.report.blocks import Block, Chart, Section, tabulate
from doe_dask.report.charts import Z_95, interval_plot
from doe_dask.report.reading import SCHEMES, failure_blocks, variable_label
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_SIDES = {"both": "Both states", "a": "Initiator", "b": "Target"}


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.IMPORTANCE):
        return None
    table = run.table(TableName.IMPORTANCE).sort_values("loss_increase", ascending=False)
    points = table.assign(
        row=table["variable"].astype(str).map(variable_label),
        series=pd.Categorical(table["side"].map(_SIDES), list(_SIDES.values())),
        value=table["loss_increase"],
        low=table["loss_increase"] - Z_95 * table["se"],
        high=table["loss_increase"] + Z_95 * table["se"],
    )
    columns = {
        "row": ("Dropped", ""),
        "series": ("For", ""),
        "value": ("Rise in log loss", ".4f"),
        "se": ("SE", ".4f"),
        "loss": ("Log loss without it", ".4f"),
    }
    blocks: list[Block] = [
        "The whole ensemble was fitted again without each variable, and tested out of sample "
        f"({SCHEMES[table['scheme'].iloc[0]].lower()}). With every variable its log loss is "
        f"{table['full_loss'].iloc[0]:.4f}. A small rise may only mean that other variables carry "
        "the same information, and no rise is a causal effect.",
        Chart(
            "importance",
            "What dropping a variable costs",
            "Lines are 95% intervals from paired differences, clustered by dyad.",
            interval_plot(points, "Rise in log loss"),
        ),
        tabulate("The values as a table", points, columns, folded=True),
        *failure_blocks(run, TableName.IMPORTANCE_FAILURES),
    ]
    return Section("Importance", blocks)
