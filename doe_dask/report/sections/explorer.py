"""The scores of any two states that the reader picks, and a ranking of one state's opponents."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from doe_dask.common.arrays import Floats
from doe_dask.data.countries import former_names, territory_holders
from doe_dask.report import packing
from doe_dask.report.blocks import Block, Caution, Chart, Explorer, Section
from doe_dask.report.plots import Axis, Mark, Plot, Subplot, band, joined, year_axis
from doe_dask.report.reading import (
    PAPER,
    class_labels,
    errors_to_a_side,
    events_noun,
    has_scores,
    spells,
    state_choices,
)
from doe_dask.report.state_years import state_years
from doe_dask.store.columns import IF_DECIDED, if_decided
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

CHANCE_AXIS = Axis(-0.05, 1, [(tick / 4, f"{tick / 4:g}") for tick in range(5)])
SHADES = {  # by flag; the marks lack only their places
    "imputed": Mark("area", [], [], 5, "An input is imputed", opacity=0.6),
    "projected": Mark("hatch", [], [], label="Projected", opacity=0.5),
}
HEIGHTS = {"imputed": 0.03, "projected": 1}  # of a plot; a wash would tint the bands
BAND = Mark("area", [], [], opacity=0.2)
USA_AND_RUSSIA = [2, 365]
# In a label, 0 and 1 stand for the names of the two states.
_NAMED: dict[str, list[str | int]] = {
    "pr_win_a": [0, " wins"],
    "pr_win_b": [1, " wins"],
    IF_DECIDED.name: [0, " wins, if decided"],
}


def ratio_scores(settings: dict[str, Any], log_a: Floats, log_b: Floats) -> Floats:
    """The capability-ratio model's probabilities, a row a year, averaged over who initiates."""
    model = settings["ratio"]

    def directed(initiator: Floats, target: Floats) -> Floats:
        index = -model["slope"] * np.log1p(np.exp(target - initiator))
        below = expit(np.array(model["cutpoints"]) - index[:, None])
        probabilities = np.zeros((len(index), len(settings["mirror"])))
        probabilities[:, model["columns"]] = np.diff(below, prepend=0, append=1)
        return probabilities

    return (directed(log_a, log_b) + directed(log_b, log_a)[:, settings["mirror"]]) / 2


def _shading(rows: pd.DataFrame) -> list[Mark]:
    marks, low = [], CHANCE_AXIS.low
    for flag, mark in SHADES.items():
        ends = [[years[0] - 0.5, years[-1] + 0.5] for years in spells(rows.index[rows[flag] > 0])]
        top = low + HEIGHTS[flag] * (CHANCE_AXIS.high - low)
        x, y = joined(band(pair, [low, low], [top, top]) for pair in ends)
        marks += [replace(mark, x=x, y=y)] * bool(ends)
    return marks


def _series(values: pd.Series, reach: pd.Series | None, index: int, label: str) -> list[Mark]:
    stretches = spells(values.dropna().index)
    alone = [years[0] for years in stretches if len(years) == 1]
    marks = [
        Mark("line", *joined(np.c_[years, values[years]] for years in stretches), index, label)
    ]
    if alone:
        marks.append(Mark("dots", alone, values[alone], index, size=0.7))
    if reach is not None:
        low, high = ((values + sign * reach).clip(0, 1) for sign in (-1, 1))
        x, y = joined(band(years, low[years], high[years]) for years in stretches)
        marks.insert(0, replace(BAND, x=x, y=y, series=index, label=label))
    return marks


def _worded(parts: list[str | int], sides: list[str]) -> str:
    """In `parts`, 0 and 1 stand for the names of the two states."""
    return "".join(part if isinstance(part, str) else sides[part] for part in parts)


def pair_plot(settings: dict[str, Any], rows: pd.DataFrame, log_cinc: pd.Series) -> Plot:
    """Of `settings["pair"]`, whose `rows` are by year. `log_cinc` is by year and state."""
    names = {state["code"]: state["name"] for state in settings["states"]}
    sides = [names[code] for code in settings["pair"]]
    estimates, n_classes = settings["estimates"], len(settings["mirror"])
    models = {"DOE scores": rows}
    if settings["ratio"]:
        logs = log_cinc.unstack().loc[rows.index, settings["pair"]]
        scores = ratio_scores(settings, *logs.to_numpy().T)
        ratio = pd.DataFrame(scores, rows.index, estimates[:n_classes])
        models["Capability-ratio model"] = ratio
        if IF_DECIDED.name in estimates:
            ratio[IF_DECIDED.name] = if_decided(ratio)
    x, subplots = year_axis(rows.index[0], rows.index[-1]), []
    for title, table in models.items():
        series = []
        for index, (name, label) in enumerate(zip(estimates, settings["labels"], strict=True)):
            errors = table.get(name.replace("pr_", "se_", 1))
            reach = None if errors is None else settings["t"] * errors
            series.append(_series(table[name], reach, index, _worded(label, sides)))
        for suffix, shown in (("", series[:n_classes]), (", if decided", series[n_classes:])):
            marks = [*_shading(rows), *(mark for marks in shown for mark in marks)]
            subplots += [Subplot(x, CHANCE_AXIS, marks, title + suffix)] * bool(shown)
    title = _worded(settings["heading"], sides)
    return Plot(subplots, columns=2, height=2.1, title=title, note=settings["figureNote"])


def _first_pair(exists: pd.DataFrame) -> list[int] | None:
    """The paper's pair, or else the leading states that share a year."""
    if set(USA_AND_RUSSIA) <= set(exists) and exists[USA_AND_RUSSIA].all(axis=1).any():
        return USA_AND_RUSSIA
    for state in exists:
        others = exists[exists[state]].drop(columns=state).any()
        if others.any():
            return sorted([int(state), int(others.idxmax())])
    return None


def _ratio_model(run: Run, shown: list[str]) -> dict[str, Any] | None:
    """The ordered logit. `columns` places its classes, lowest first, among those shown."""
    if not run.has_table(TableName.CAPABILITY_RATIO):
        return None
    slope, *cutpoints = run.table(TableName.CAPABILITY_RATIO)["estimate"].tolist()
    seen = np.array(run.manifest.outcomes.classes)[run.table(TableName.OUTCOMES)["count"] > 0]
    return {"slope": slope, "cutpoints": cutpoints, "columns": [shown.index(k) for k in seen]}


def _settings(run: Run, states: list[int], pair: list[int]) -> dict[str, Any]:
    labels, outcomes = class_labels(run), run.manifest.outcomes
    shown, estimates = list(labels), packing.estimates(run)
    mirrored = dict(zip(outcomes.classes, outcomes.mirror, strict=True))
    wording = {f"pr_{name}": [label] for name, label in labels.items()}
    named = outcomes.has_winner
    return {
        "holders": {} if run.manifest.simulated else territory_holders(),
        "formerNames": {} if run.manifest.simulated else former_names(),
        "states": state_choices(run, run.table(TableName.STATES), states),
        "pair": pair,
        "fields": packing.fields(run),
        "estimates": estimates,
        "errors": packing.errors(run),
        "labels": [(wording | (_NAMED if named else {}))[name] for name in estimates],
        "heading": [0, " and ", 1] if named else [0, " against ", 1],
        "mirror": [shown.index(outcomes.classes[mirrored[name]]) for name in shown],
        "ratio": _ratio_model(run, shown),
        "unit": packing.UNIT,
        "missing": packing.MISSING,
        "chanceAxis": CHANCE_AXIS,
        "shades": {flag: vars(mark) | {"height": HEIGHTS[flag]} for flag, mark in SHADES.items()},
        "band": BAND,
        "t": errors_to_a_side(run),
        "figureNote": _figure_note(run),
    }


def _figure_note(run: Run) -> str:
    """What a figure says of itself when it is downloaded."""
    text = (
        "The lines are probabilities. They are undirected: either state is as likely to initiate."
        + " “If decided” supposes that one of the two wins." * run.manifest.outcomes.has_winner
    )
    if run.has_table(TableName.CAPABILITY_RATIO):
        text += " The capability-ratio model is an ordered logit on that ratio."
    if not packing.errors(run):
        return f"{text} This run did not estimate their uncertainty, so there are no bands."
    return (
        f"{text} Bands reach {errors_to_a_side(run)} standard errors to either side, for about "
        f"95% confidence. The errors come from {run.job.scoring.draws:,} refits on resampled "
        f"{events_noun(run)}."
    )


def _caption(run: Run, has_ratio: bool) -> str:
    text, noun = _figure_note(run), events_noun(run)
    if past_only := run.job.past_only:
        text += f" A jump in a year divisible by {past_only.refit} may only be the refit."
    if has_ratio and run.job.seen != "all":
        text += f" Unlike the scores, the ratio's model was fitted on all {noun}."
    return f"{text} Compare Figure 2 of {PAPER}."


def section(run: Run) -> Section | None:
    if not has_scores(run) or (pair := _first_pair(exists := packing.presence(run))) is None:
        return None
    states, years = packing.pack(run, exists[[*pair, *exists.columns.drop(pair)]])
    settings = _settings(run, states, pair)
    table, about = state_years(run)
    table = table[table.index.isin(states, level="ccode")]
    settings |= about | {"stateYears": packing.pack_table(table.reset_index())}
    blocks: list[Block] = []
    if len(states) < exists.shape[1]:
        blocks.append(
            Caution(
                f"To keep this page small, it holds {len(states):,} of the {exists.shape[1]:,} "
                f"states: those in the most {events_noun(run)}. The run's files have all of them."
            )
        )
    caption = _caption(run, settings["ratio"] is not None)
    plot = pair_plot(settings, packing.unpack(years, settings["fields"], *pair), table["log_cinc"])
    chart = Chart("pair", "The scores of a pair of states", caption, plot)
    return Section("Explore the scores", [*blocks, Explorer(chart, settings, years)])
