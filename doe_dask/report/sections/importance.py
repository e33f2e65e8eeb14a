"""Each input's weight, and what each variable (`doe importance`) and table (`doe screen`) adds."""

import numpy as np
import pandas as pd

from doe_dask.report.blocks import Block, Chart, Section, tabulate
from doe_dask.report.plots import Z_95, interval_plot
from doe_dask.report.reading import SCHEMES, events_noun, failure_blocks, variable_label
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

_SIDES = {"both": "Both states", "a": "Initiator", "b": "Target"}


def weights_section(run: Run) -> Section | None:
    if not run.has_table(TableName.COMPONENT_WEIGHTS):
        return None
    table = run.table(TableName.COMPONENT_WEIGHTS)
    table["row"] = table["input"].astype(str).map(variable_label) + ", " + table["change"]
    table["cell"] = [
        f"{effect:z.3f}" + (f" ({se:.3f})" if pd.notna(se) else "")
        for effect, se in zip(table["effect"], table["se"], strict=True)
    ]
    wide = table.pivot(index="row", columns="era", values="cell").loc[table["row"].unique()]
    columns = {"row": ("Input", "")} | {era: (era, "") for era in wide}
    blocks: list[Block] = [
        "How much a change in one input adds to a state's log odds of winning a decided dispute, "
        "on average over pairs of states. A covariate of the pair counts for the initiator. Near "
        "even odds, 0.1 is 2.5 percentage points. Capabilities rise and fall together, so their "
        "separate weights are much less certain than their sum, and none is a causal effect.",
        tabulate(
            "Effects on the log odds, by era",
            wide.reset_index(),
            columns,
            "Standard errors are in brackets." if table["se"].notna().any() else "",
        ),
    ]
    return Section("What makes a state strong", blocks)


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


def screen_section(run: Run) -> Section | None:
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
