"""What each variable (`doe importance`) and each table (`doe screen`) adds."""

import pandas as pd

from doe_dask.common.messages import listed
from doe_dask.data.study import COMPONENTS
from doe_dask.report.blocks import Block, Chart, Finding, Section, tabulate
from doe_dask.report.plots import interval_plot
from doe_dask.report.reading import SCHEMES, events_noun, failure_blocks
from doe_dask.report.skill import TESTS
from doe_dask.scores.names import table_name, variable_name, with_code
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import clear_leader, importance_of

_SIDES = {"both": "Both states", "a": "Initiator", "b": "Target"}


def _importance_finding(points: pd.DataFrame) -> Finding:
    clear = points[points["low"] > 0].drop_duplicates("row")
    rises = [
        f"{row.row}{'' if row.side == 'both' else f' of the {_SIDES[row.side].lower()}'} "
        f"({row.value:.4f}, interval {row.low:.4f} to {row.high:.4f})"
        for row in clear.itertuples()
    ]
    text = "The log loss does not clearly rise without any one variable."
    if rises:
        text = f"The log loss clearly rises on dropping {listed(rises)}."
        text += " No other rise is clear of zero." * (points["row"].nunique() > len(clear))
    whole = points[points["variable"].isin(COMPONENTS) & (points["side"] == "both")].set_index(
        "row"
    )
    if len(whole) > 1:
        leader = clear_leader(whole["value"], whole["se"])
        text += (
            f" Of the capabilities, {leader.lower()} matters most."
            if leader and whole["low"][leader] > 0
            else " No capability clearly matters more than the rest."
        )
    return Finding(text)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.IMPORTANCE):
        return None
    table, baseline = importance_of(run)
    table = table.sort_values("loss_increase", ascending=False)
    groups, names = run.job.importance.groups, table["variable"].astype(str)
    points = table.assign(
        row=[name if name in groups else variable_name(name, run.job) for name in names],
        series=pd.Categorical(table["side"].map(_SIDES), list(_SIDES.values())),
        value=table["loss_increase"],
        low=table["increase_low"],
        high=table["increase_high"],
    )
    columns = {
        "row": ("Dropped", ""),
        "variable": ("Code name", ""),
        "series": ("For", ""),
        "value": ("Rise in log loss", ".4f"),
        "se": ("Standard error", ".4f"),
        "low": ("From", ".4f"),
        "high": ("To", ".4f"),
    }
    note = f"The intervals are 95% for all {len(points)} together, and are clustered by dyad."
    drawn, is_year = points, points["members"].map(lambda members: "year" in members)
    if is_year.any() and not is_year.all():
        drawn, note = (
            points[~is_year],
            f"{note} The year, whose scale can hide the rest, is in the table.",
        )
    blocks: list[Block] = [
        _importance_finding(points),
        "The whole ensemble was fitted again without each variable, and tested "
        f"{TESTS[table['scheme'].iloc[0]]}. {baseline} A small rise may only mean that other "
        "variables carry the same information, and no rise is a causal effect.",
        Chart(
            "importance",
            "What dropping a variable costs",
            note,
            interval_plot(drawn, "Rise in log loss", headers=("Dropped", "For", "From", "To")),
        ),
        tabulate("Every variable", points, columns, name=["row", "series"], folded=True),
        *failure_blocks(run, TableName.IMPORTANCE_FAILURES),
    ]
    return Section("Importance", blocks)


def _screen_finding(points: pd.DataFrame) -> Finding:
    names = points["row"]
    if set(points["series"]) != {SCHEMES["dyad"]}:
        names = names + " (" + points["series"].str.lower() + ")"
    helps, harms = names[points["low"] > 0], names[points["high"] < 0]
    text = "No table of covariates clearly improves on the capabilities and the year."
    if len(helps):
        text = f"These clearly improve on the capabilities and the year: {listed(helps)}."
    return Finding(text + (f" These clearly do harm: {listed(harms)}." if len(harms) else ""))


def screen_section(run: Run) -> Section | None:
    if not run.has_table(TableName.SCREEN):
        return None
    table = run.table(TableName.SCREEN).sort_values("gain", ascending=False)
    names = {key: with_code(table_name(key, run.job), key) for key in run.job.covariates}
    points = table.assign(
        row=table["covariates"].astype(str).replace(names | {"all": "All tables together"}),
        series=table["scheme"].map(SCHEMES),
        value=table["gain"],
        low=table["gain_low"],
        high=table["gain_high"],
    )
    blocks: list[Block] = [
        _screen_finding(points),
        "Each table was added in turn to a job without covariates, and the whole ensemble was "
        f"fitted again and tested on {events_noun(run)} that it had not seen. The baseline is not "
        "that of importance, which drops one variable from all. A gain is not a causal effect.",
        Chart(
            "screen",
            "What each table of covariates adds",
            "Further right is better. The intervals are 95% for all the tables of a test together.",
            interval_plot(points, "Gain in log loss", headers=("Covariates", "Test", "From", "To")),
        ),
        *failure_blocks(run, TableName.SCREEN_FAILURES),
    ]
    return Section("Covariate screen", blocks)
