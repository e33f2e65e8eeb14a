"""Which tables of covariates help, from `doe screen`."""

import numpy as np

from doe_dask.report.blocks import Block, Chart, Section, tabulate
from doe_dask.report.charts import interval_plot
from doe_dask.report.reading import SCHEMES, events_noun, failure_blocks
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.SCREEN):
        return None
    table = run.table(TableName.SCREEN).sort_values("gain", ascending=False)
    low, high = table["gain_low"], table["gain_high"]
    points = table.assign(
        row=table["covariates"].astype(str).replace({"all": "All tables together"}),
        series=table["scheme"].map(SCHEMES),
        value=table["gain"],
        low=low,
        high=high,
        finding=np.select([low > 0, high < 0], ["Helps", "Harms"], "No clear difference"),
    )
    columns = {
        "row": ("Covariates", ""),
        "series": ("Test", ""),
        "value": ("Gain", ".4f"),
        "low": ("From", ".4f"),
        "high": ("To", ".4f"),
        "finding": ("Finding", ""),
    }
    blocks: list[Block] = [
        "Each table of covariates was added to the capabilities in turn, and the whole super "
        f"learner was fitted again and tested on {events_noun(run)} that it had not seen. The gain "
        "is the fall in average log loss, against capabilities alone on the same folds. A gain is "
        "not a causal effect.",
        Chart(
            "screen",
            "What each table of covariates adds",
            "Further right is better. The intervals allow for the number of tables that were "
            "tried, so a table helps only if its whole interval lies above zero.",
            interval_plot(points, "Gain in log loss"),
        ),
        tabulate("Gains over capabilities alone", points, columns),
        *failure_blocks(run, TableName.SCREEN_FAILURES),
    ]
    return Section("Covariate screen", blocks)
