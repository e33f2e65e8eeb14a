"""The out-of-fold predictions: the paper's Figure 1, and their calibration."""

import numpy as np
import pandas as pd

from doe_dask.report.blocks import Block, Chart, Section
from doe_dask.report.charts import CALIBRATION_NOTE, calibration_plot, interval_plot
from doe_dask.report.plots import Axis, Mark, Plot, Subplot, joined
from doe_dask.report.reading import (
    PAPER,
    class_labels,
    events_noun,
    model_label,
    read_parquet,
    shorten,
)
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName
from doe_dask.validation.metrics import calibration_bins

MOST_POINTS = 5000
# Where each of three classes is certain: left, top and right.
CORNERS = np.array([[0, 0], [0.5, np.sqrt(3) / 2], [1, 0]])


def _out_of_fold(run: Run) -> dict[str, pd.DataFrame]:
    """By model, the weakest first: `outcome` and a column a class, averaged over imputations."""
    models = ["capability_ratio", "year_only", "super_learner"]
    table = read_parquet(run, TableName.OUT_OF_FOLD, filters=[("candidate", "in", models)])
    columns = [f"pr_{name}" for name in class_labels(run)]
    means = table.groupby(["candidate", "event", "outcome"])[columns].mean()
    present = set(table["candidate"])
    return {model: means.loc[model].reset_index("outcome") for model in models if model in present}


def _triangle(labels: dict[str, str]) -> list[Mark]:
    ends = [np.array([[p, 1 - p, 0], [p, 0, 1 - p]]) for p in (0.25, 0.5, 0.75)]
    guides = [np.roll(line, shift, axis=1) @ CORNERS for line in ends for shift in range(3)]
    places = CORNERS + np.array([[0.14, -0.09], [0, 0.03], [-0.14, -0.09]])
    return [
        Mark("rule", *joined(guides), size=0.4, opacity=0.35),
        Mark("rule", *joined([CORNERS[[0, 1, 2, 0]]]), size=0.6),
        *(
            Mark("text", [x], [y], label=shorten(label, 16))
            for (x, y), label in zip(places, labels.values(), strict=True)
        ),
    ]


def ternary_plot(predictions: dict[str, pd.DataFrame], labels: dict[str, str]) -> Plot:
    """A triangle for each model and observed outcome."""
    subplots = []
    for model, table in predictions.items():
        for name, label in labels.items():
            chances = table[table["outcome"] == name].drop(columns="outcome").to_numpy()
            x, y = (chances[:: 1 + len(table) // MOST_POINTS] @ CORNERS).T
            marks = [*_triangle(labels), Mark("dots", x, y, 0, size=0.65, opacity=0.4)]
            title = f"{model_label(model)}: {shorten(label, 18)}"
            subplots.append(Subplot(Axis(-0.1, 1.1), Axis(-0.13, 0.98), marks, title))
    return Plot(subplots, columns=3, height=2.1, layout="equal")


def _spread(run: Run, predictions: dict[str, pd.DataFrame]) -> Chart:
    labels, title = class_labels(run), "Out-of-fold predictions by observed outcome"
    first = "capability_ratio" if "capability_ratio" in predictions else "year_only"
    shown = {m: predictions[m] for m in (first, "super_learner") if m in predictions}
    if len(labels) == 3:
        note = (
            f"Each triangle holds the {events_noun(run)} that ended as its title says. The nearer "
            "a point is to a corner, the likelier the model thought that outcome, so a good model "
            "pulls the points towards the corner in the title."
        )
        if (step := 1 + len(shown["super_learner"]) // MOST_POINTS) > 1:
            note += f" One in {step} is drawn."
        return Chart(
            "ternary", title, f"{note} Compare Figure 1 of {PAPER}.", ternary_plot(shown, labels)
        )
    quartiles = pd.DataFrame(
        [
            [labels[str(name)], model_label(model), *rows[f"pr_{name}"].quantile([0.25, 0.5, 0.75])]
            for model, table in reversed(shown.items())
            for name, rows in table.groupby("outcome")
        ],
        columns=["row", "series", "low", "value", "high"],
    )
    figure = interval_plot(quartiles, "Chance given to what happened")
    note = "Points are medians and lines run between the quartiles. Further right is better."
    return Chart("predictions", title, note, figure)


def _calibration(run: Run, predictions: dict[str, pd.DataFrame]) -> Chart:
    labels = class_labels(run)
    rows = [
        (model_label(model), name, *counted)
        for model, table in reversed(predictions.items())
        for name in labels
        for counted in calibration_bins(
            table[f"pr_{name}"].to_numpy(), (table["outcome"] == name).to_numpy(float)
        )
    ]
    bins = pd.DataFrame(rows, columns=["series", "outcome", "events", "predicted", "observed"])
    title = "Calibration of the out-of-fold predictions"
    return Chart("calibration", title, CALIBRATION_NOTE, calibration_plot(bins, labels))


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
