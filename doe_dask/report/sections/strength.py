"""Each state's strength, which assets/strength.js draws, and the weights that make it up."""

from dataclasses import replace

import pandas as pd

from doe_dask.data.study import COMPONENTS
from doe_dask.report.blocks import Chart, Finding, Section, StrengthViews
from doe_dask.report.plots import interval_plot
from doe_dask.report.reading import errors_to_a_side, has_scores
from doe_dask.scores.names import variable_name
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.store.strengths import strength_notice
from doe_dask.validation.verdicts import clear_leader, critical_value


def section(run: Run) -> Section | None:
    if not (has_scores(run) and run.manifest.outcomes.has_winner):
        return None
    has_errors = "se_win_a_if_decided" in {column.name for column in run.columns}
    reach = errors_to_a_side(run) if has_errors else None
    return Section("The strongest states", [StrengthViews(strength_notice(run), reach)])


def weights_finding(table: pd.DataFrame, draws: int) -> Finding:
    """Among the capabilities, which share a scale, by their means over the eras."""
    means = table[table["input"].isin(COMPONENTS)].groupby("name")[["effect", "se"]].mean()
    low, high = means["effect"].agg(["min", "max"])
    text = f"Doubling a capability adds from {low:z.3f} to {high:z.3f} to a state's log odds."
    if means["se"].isna().any():
        return Finding(f"{text} This run has no standard errors to say which matters most.")
    if leader := clear_leader(means["effect"], means["se"], draws - 1):
        return Finding(f"{leader} matters most, and is clearly ahead of every other. {text}")
    return Finding(f"{text} The errors are too wide to say which matters most.", "unclear")


def weights_section(run: Run) -> Section | None:
    if not run.has_table(TableName.COMPONENT_WEIGHTS):
        return None
    if (table := run.table(TableName.COMPONENT_WEIGHTS).dropna(subset="effect")).empty:
        return None
    table["name"] = [variable_name(str(name), run.job) for name in table["input"]]
    draws = run.job.scoring.draws
    reach = critical_value(1, draws - 1) * table["se"]
    points = table.assign(
        row=table["name"] + ", " + table["change"],
        series=pd.Categorical(table["era"]),
        value=table["effect"],
        low=table["effect"] - reach,
        high=table["effect"] + reach,
    )
    headers = "Input", "Era", "95% from", "95% to"
    note = (
        "What a change in one input adds to a state's log odds of winning a decided dispute, on "
        f"average over pairs{', with 95% intervals' * bool(reach.notna().any())}. Near even odds, "
        "0.1 is 2.5 percentage points. Capabilities move together, so their separate weights are "
        "much less certain than their sum. None is a causal effect. The built-in models hold a "
        "capability's weight at zero or more, so an interval that crosses zero tests nothing. Most "
        "also give it one weight for all years, so like eras are no evidence of stability."
    )
    of_pair = any(table.unit != "country-year" for table in run.job.covariates.values())
    note += " A covariate of the pair counts for the initiator." * of_pair
    plot = interval_plot(points, "Gain in log odds", headers=headers)
    plot = replace(plot, height=0.75 * plot.height)
    chart = Chart("component_weights", "The weight of each input, by era", note, plot)
    return Section("What makes a state strong", [weights_finding(table, draws), chart])
