"""The nested cross-validation of `doe evaluate`."""

import io

import pandas as pd

from doe_dask.report.blocks import Block, Chart, Section, TableBlock, tabulate
from doe_dask.report.charts import CALIBRATION_NOTE, Z_95, calibration_plot, interval_plot
from doe_dask.report.reading import SCHEMES, class_labels, events_noun, failure_blocks, model_label
from doe_dask.store import layout
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

_COLUMNS = {
    "row": ("Model", ""),
    "prl": ("PRL", ".1%"),
    "se": ("SE", ".1%"),
    "loss": ("Log loss", ".4f"),
    "ensemble_gain": ("Gain", ".4f"),
    "ensemble_gain_se": ("SE of gain", ".4f"),
    "brier": ("Brier", ".4f"),
    "loss_decided": ("Is it decided?", ".4f"),
    "loss_winner": ("Who wins?", ".4f"),
}
_MEANINGS = {
    "random": "The same pair of states can be on both sides of a split, which flatters.",
    "dyad": "No pair of states is on both sides of a split.",
    "forward": "Each block of years is predicted from what had ended before it.",
}


def _scheme_table(run: Run, scheme: str, rows: pd.DataFrame) -> TableBlock:
    columns = {name: column for name, column in _COLUMNS.items() if name in rows}
    note = f"{rows['events'].iloc[0]:,} {events_noun(run)}. {_MEANINGS[scheme]}"
    return tabulate(SCHEMES[scheme], rows.sort_values("loss"), columns, note)


def _calibration(run: Run) -> Chart:
    content = io.BytesIO(run.read(layout.table_path(TableName.EVALUATION_CALIBRATION)))
    bins = pd.read_csv(content, converters={"outcome": str})  # a class may be named "01"
    bins = bins[bins["model"] == "super_learner"]
    plot = calibration_plot(bins.assign(series=bins["scheme"].map(SCHEMES)), class_labels(run))
    title = "Calibration of the super learner, out of sample"
    return Chart("evaluation_calibration", title, CALIBRATION_NOTE, plot)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.EVALUATION):
        return None
    table, settings = run.table(TableName.EVALUATION), run.job.evaluation
    table["row"] = table["model"].map(model_label)
    table.loc[table["model"] == "super_learner", ["ensemble_gain", "ensemble_gain_se"]] = None
    points = table[table["model"] != "null_model"].assign(
        series=table["scheme"].map(SCHEMES),
        value=table["prl"],
        low=table["prl"] - Z_95 * table["se"],
        high=table["prl"] + Z_95 * table["se"],
    )
    reading = (
        "In the tables, the gain is how much lower the super learner's log loss is than the "
        "model's, and SE is a standard error. The Brier score is the squared error of the "
        "probabilities."
    )
    if "loss_decided" in table:
        reading += (
            " The last two columns are the loss on whether a dispute ends in stalemate, and, among "
            "those that do not, on who wins."
        )
    blocks: list[Block] = [
        "The whole ensemble, with its tuning and its weights, was fitted without the "
        f"{events_noun(run)} that it predicts here (outer folds: {settings.folds}, repeats: "
        f"{settings.repeats}, imputations: {settings.imputations}). Standard errors are "
        "clustered by dyad.",
        Chart(
            "evaluation",
            "Skill out of sample",
            "Lines are 95% intervals against the null model. The models' errors are correlated, "
            "so compare two models by the gain below, not by whether their intervals overlap.",
            interval_plot(points, "Reduction in log loss (PRL)", "{:z.0%}"),
        ),
        reading,
        *(_scheme_table(run, str(s), rows) for s, rows in table.groupby("scheme", sort=False)),
        *failure_blocks(run, TableName.EVALUATION_FAILURES),
        _calibration(run),
    ]
    return Section("Evaluation", blocks)
