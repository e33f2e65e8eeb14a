"""The out-of-fold predictions: the paper's Figure 1, and their calibration."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from doe_dask.arrays import Floats
from doe_dask.report.blocks import Block, Chart, Section
from doe_dask.report.charts import calibration_figure, interval_figure
from doe_dask.report.plotting import BLUE, FAINT, GREY, new_figure, shorten
from doe_dask.report.reading import class_labels, events_noun, model_label, read_parquet
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName
from doe_dask.validation.metrics import calibration_bins

MOST_POINTS = 5000
# Where each of three classes is certain: left, top and right.
CORNERS = np.array([[0, 0], [0.5, np.sqrt(3) / 2], [1, 0]])
_CELL = np.array([1.42, -1.22])  # from one triangle to the next


def _out_of_fold(run: Run) -> dict[str, pd.DataFrame]:
    """By model, the weakest first: `outcome` and a column a class, averaged over imputations."""
    models = ["capability_ratio", "year_only", "super_learner"]
    table = read_parquet(run, TableName.OUT_OF_FOLD, filters=[("candidate", "in", models)])
    columns = [f"pr_{name}" for name in class_labels(run)]
    means = table.groupby(["candidate", "event", "outcome"])[columns].mean()
    present = set(table["candidate"])
    return {model: means.loc[model].reset_index("outcome") for model in models if model in present}


def _joined(lines: list[Floats]) -> Floats:
    """Many lines as the x and y of one, which is far cheaper to draw."""
    return np.vstack([np.vstack([line, [np.nan, np.nan]]) for line in lines]).T


def _guides() -> list[Floats]:
    ends = [np.array([[p, 1 - p, 0], [p, 0, 1 - p]]) for p in (0.25, 0.5, 0.75)]
    return [np.roll(each, shift, axis=1) @ CORNERS for each in ends for shift in range(3)]


def ternary_figure(predictions: dict[str, pd.DataFrame], labels: dict[str, str]) -> Figure:
    """A triangle for each model and observed outcome, all on one axes."""
    rows = len(predictions)
    figure, (axes,) = new_figure(2.1 * rows + 0.2, left=0.2, top=0.05, bottom=0.2)
    outlines, guides, points = [], [], []
    for column, (name, label) in enumerate(labels.items()):
        heading = f"Outcome: {shorten(label, 22)}"
        axes.text(column * _CELL[0] + 0.5, 1.06, heading, ha="center", weight="bold")
        for row, table in enumerate(predictions.values()):
            origin = _CELL * (column, row)
            own = table[table["outcome"] == name].drop(columns="outcome").to_numpy()
            points.append(own[:: 1 + len(table) // MOST_POINTS] @ CORNERS + origin)
            outlines.append(CORNERS[[0, 1, 2, 0]] + origin)
            guides += [line + origin for line in _guides()]
            places = CORNERS + origin + [[0.05, -0.09], [0, 0.03], [-0.05, -0.09]]
            for (x, y), corner in zip(places, labels.values(), strict=True):
                axes.text(x, y, shorten(corner, 16), ha="center", size=7.5, color=GREY)
    for row, model in enumerate(predictions):
        at = -0.3, row * _CELL[1] + 0.43
        axes.text(*at, model_label(model), rotation=90, va="center", weight="bold")
    axes.plot(*_joined(guides), color=FAINT, linewidth=0.5)
    axes.plot(*_joined(outlines), color=GREY, linewidth=0.8)
    axes.plot(*np.vstack(points).T, "o", color=BLUE, alpha=0.4, markersize=2.8, markeredgewidth=0)
    axes.set(xlim=(-0.35, 4.0), ylim=((rows - 1) * _CELL[1] - 0.15, 1.17), aspect="equal")
    axes.set_axis_off()
    return figure


def _spread(run: Run, predictions: dict[str, pd.DataFrame]) -> Chart:
    labels, title = class_labels(run), "Figure 1. Out-of-fold predictions by observed outcome"
    first = "capability_ratio" if "capability_ratio" in predictions else "year_only"
    shown = {m: predictions[m] for m in (first, "super_learner") if m in predictions}
    if len(labels) == 3:
        note = (
            f"Each point is one of the {events_noun(run)}. The nearer to a corner, the likelier "
            "the model thought that outcome, so a good model pulls each column's points towards "
            "its own corner."
        )
        if (step := 1 + len(shown["super_learner"]) // MOST_POINTS) > 1:
            note += f" One in {step} is drawn."
        return Chart("ternary", title, note, ternary_figure(shown, labels))
    quartiles = pd.DataFrame(
        [
            [labels[str(name)], model_label(model), *own[f"pr_{name}"].quantile([0.25, 0.5, 0.75])]
            for model, table in reversed(shown.items())
            for name, own in table.groupby("outcome")
        ],
        columns=["row", "series", "low", "value", "high"],
    )
    figure = interval_figure(quartiles, "Probability given to the outcome that occurred")
    note = "Medians and quartiles; further right is better. A ternary plot needs three outcomes."
    return Chart("predictions", title, note, figure)


def _calibration(run: Run, predictions: dict[str, pd.DataFrame]) -> Chart:
    rows = [
        (model, name, predicted, observed)
        for model, table in reversed(predictions.items())
        for name in class_labels(run)
        for _, predicted, observed in calibration_bins(
            table[f"pr_{name}"].to_numpy(), (table["outcome"] == name).to_numpy(float)
        )
    ]
    bins = pd.DataFrame(rows, columns=["model", "outcome", "predicted", "observed"])
    note = (
        "Predictions in up to ten bins of about equal size. On the diagonal, an outcome happens "
        "as often as predicted."
    )
    figure = calibration_figure(bins, class_labels(run))
    return Chart("calibration", "Calibration of the out-of-fold predictions", note, figure)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.OUT_OF_FOLD):
        return None
    predictions = _out_of_fold(run)
    text = (
        "No candidate was fitted on the outcome that it predicts here, but the super learner's "
        "weights were chosen on these predictions, which flatters it a little. Predictions are "
        "averaged over the imputations."
    )
    if run.job.past_only:
        text += " They are those of the last refit."
    blocks: list[Block] = [text, _spread(run, predictions), _calibration(run, predictions)]
    return Section("Predictions", blocks)
