"""The paper's Figure 2 for one pair, as a file: what the explorer first shows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import expit

from doe_dask.arrays import Floats
from doe_dask.report.packing import IMPUTED, PROJECTED, unpack
from doe_dask.report.plotting import new_figure, series_style, shorten

_MARKS: dict[int, dict[str, Any]] = {
    IMPUTED: {"label": "An input is imputed", "facecolor": "#e4e7eb"},
    PROJECTED: {"label": "Projected", "facecolor": "none", "edgecolor": "#aab1ba", "hatch": "///"},
}


def ratio_scores(settings: dict[str, Any], log_a: float, log_b: float) -> Floats:
    """The capability-ratio model's probabilities, averaged over who initiates."""
    model = settings["ratio"]

    def directed(own: float, other: float) -> Floats:
        index = model["slope"] * (own - np.logaddexp(own, other))
        below = expit(np.array(model["cutpoints"]) - index)
        probabilities = np.zeros(len(settings["labels"]))
        probabilities[model["columns"]] = np.diff(below, prepend=0, append=1)
        return probabilities

    return (directed(log_a, log_b) + directed(log_b, log_a)[settings["mirror"]]) / 2


def _draw_panel(axes: Axes, scores: pd.DataFrame, flags: pd.Series, labels: list[str]) -> None:
    known = scores[0].notna()
    alone = known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False)
    for index, label in enumerate(labels):
        dots = {"marker": ".", "markevery": alone.to_numpy()} if alone.any() else {}
        axes.plot(scores.index, scores[index], label=shorten(label), **series_style(index), **dots)
    for bit, style in _MARKS.items():
        marked = flags.reindex(scores.index, fill_value=0).to_numpy() & bit > 0
        edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2)
        spans = [(scores.index[0] + start - 0.5, stop - start) for start, stop in edges]
        if spans:
            axes.broken_barh(spans, (0, 1), linewidth=0, zorder=0, **style)
    axes.set(ylim=(0, 1), xlim=(scores.index[0] - 0.5, scores.index[-1] + 0.5))
    axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)


def pair_figure(settings: dict[str, Any], years: list[dict[str, Any]]) -> Figure:
    a, b = settings["pair"]
    doe, ratio, flags = {}, {}, {}
    for each in (each for each in years if {a, b} <= set(each["states"])):
        doe[each["year"]], flags[each["year"]] = unpack(each, a, b, settings["mirror"])
        log_cinc = [each["logCinc"][each["states"].index(state)] for state in (a, b)]
        if settings["ratio"] and None not in log_cinc:
            ratio[each["year"]] = ratio_scores(settings, *log_cinc)
    models = {"DOE scores": doe} | ({"Capability ratio": ratio} if ratio else {})
    figure, panels = new_figure(2.5, 1, len(models), top=0.7, bottom=0.95)
    for axes, (title, values) in zip(panels, models.items(), strict=True):
        scores = pd.DataFrame(values).T.reindex(range(min(doe), max(doe) + 1))
        _draw_panel(axes, scores, pd.Series(flags), settings["labels"])
        axes.set_title(title)
    panels[0].set_ylabel("Probability, undirected")
    names = dict(settings["states"])
    title = f"{shorten(names[a])} (A) and {shorten(names[b])} (B)"
    figure.suptitle(title, weight="bold", size=10.5)
    handles = panels[0].get_legend_handles_labels()
    figure.legend(*handles, loc="center", bbox_to_anchor=(0.5, 0.11), ncols=5)
    return figure
