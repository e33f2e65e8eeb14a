"""One pair's scores over time, as a file. assets/explorer.js draws the same for any pair."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from doe_dask.arrays import Floats
from doe_dask.report.charts import Z_95
from doe_dask.report.packing import unpack
from doe_dask.report.plots import Axis, Mark, Plot, Subplot, band, joined, year_axis
from doe_dask.report.reading import spells
from doe_dask.store.columns import IF_DECIDED, if_decided

CHANCE_AXIS = Axis(0, 1, [(tick / 4, f"{tick / 4:g}") for tick in range(5)])
SHADES = {  # by flag; the marks lack only their places
    "imputed": Mark("area", [], [], 5, "An input is imputed", opacity=0.16),
    "projected": Mark("hatch", [], [], label="Projected", opacity=0.5),
}
BAND = Mark("area", [], [], opacity=0.2)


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
    marks = []
    for flag, mark in SHADES.items():
        ends = [[years[0] - 0.5, years[-1] + 0.5] for years in spells(rows.index[rows[flag] > 0])]
        x, y = joined(band(pair, [0, 0], [1, 1]) for pair in ends)
        marks += [replace(mark, x=x, y=y)] * bool(ends)
    return marks


def _series(values: pd.Series, errors: pd.Series | None, index: int, label: str) -> list[Mark]:
    stretches = spells(values.dropna().index)
    alone = [years[0] for years in stretches if len(years) == 1]
    marks = [
        Mark("line", *joined(np.c_[years, values[years]] for years in stretches), index, label)
    ]
    if alone:
        marks.append(Mark("dots", alone, values[alone], index, size=0.7))
    if errors is not None:
        low, high = ((values + sign * Z_95 * errors).clip(0, 1) for sign in (-1, 1))
        x, y = joined(band(years, low[years], high[years]) for years in stretches)
        marks.insert(0, replace(BAND, x=x, y=y, series=index, label=label))
    return marks


def _worded(parts: list[str | int], sides: list[str]) -> str:
    """In `parts`, 0 and 1 stand for the names of the two states."""
    return "".join(part if isinstance(part, str) else sides[part] for part in parts)


def pair_plot(settings: dict[str, Any], years: list[dict[str, Any]]) -> Plot:
    """Of `settings["pair"]`, which has the lower code first."""
    rows = unpack(years, settings["fields"], *settings["pair"])
    names = {state["code"]: state["name"] for state in settings["states"]}
    sides = [names[code] for code in settings["pair"]]
    estimates, n_classes = settings["estimates"], len(settings["mirror"])
    models = {"DOE scores": rows}
    if settings["ratio"] and len(known := rows.dropna(subset=["log_cinc_a", "log_cinc_b"])):
        scores = ratio_scores(settings, *known[["log_cinc_a", "log_cinc_b"]].to_numpy().T)
        models["Capability ratio"] = ratio = pd.DataFrame(
            scores, known.index, estimates[:n_classes]
        )
        if IF_DECIDED.name in estimates:
            ratio[IF_DECIDED.name] = if_decided(ratio)
    x, subplots = year_axis(rows.index[0], rows.index[-1]), []
    for title, table in models.items():
        series = []
        for index, (name, label) in enumerate(zip(estimates, settings["labels"], strict=True)):
            errors = table.get(name.replace("pr_", "se_", 1))
            series.append(_series(table[name], errors, index, _worded(label, sides)))
        for suffix, shown in (("", series[:n_classes]), (", if decided", series[n_classes:])):
            marks = [*_shading(rows), *(mark for marks in shown for mark in marks)]
            subplots += [Subplot(x, CHANCE_AXIS, marks, title + suffix)] * bool(shown)
    return Plot(subplots, columns=2, height=2.1, title=_worded(settings["heading"], sides))
