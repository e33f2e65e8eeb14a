"""Held-out predictions: the run's own (the paper's Figure 1), and those of `doe evaluate`."""

import io

import numpy as np
import pandas as pd
from scipy.special import logit

from doe_dask.common.messages import listed
from doe_dask.data.contests import what_would_add
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.losses import FLOOR, calibration_bins, clustered_se
from doe_dask.report.blocks import Block, Chart, Finding, Folded, Section, tabulate
from doe_dask.report.plots import (
    CALIBRATION_NOTE,
    Z_95,
    Axis,
    Mark,
    Plot,
    Subplot,
    calibration_plot,
    interval_plot,
    joined,
)
from doe_dask.report.reading import (
    PAPER,
    SCHEMES,
    class_labels,
    events_noun,
    failure_blocks,
    read_parquet,
    shorten,
)
from doe_dask.report.skill import evaluated, judge
from doe_dask.scores.names import MODELS
from doe_dask.store import layout
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import critical_value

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
            title = f"{MODELS[model]}: {shorten(label, 18)}"
            subplots.append(Subplot(Axis(-0.1, 1.1), Axis(-0.13, 0.98), marks, title))
    values = {"Outcome": table["outcome"].map(labels)} | {
        f"{MODELS[model]}: chance of {label}": rows.iloc[:, k].round(3)
        for model, rows in predictions.items()
        for k, label in enumerate(labels.values(), 1)
    }
    shown = pd.DataFrame(values)[:: 1 + len(table) // MOST_POINTS]
    return Plot(subplots, columns=3, height=2.1, layout="equal", values=shown)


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
            [labels[str(name)], MODELS[model], *rows[f"pr_{name}"].quantile([0.25, 0.5, 0.75])]
            for model, table in reversed(shown.items())
            for name, rows in table.groupby("outcome")
        ],
        columns=["row", "series", "low", "value", "high"],
    )
    figure = interval_plot(
        quartiles,
        "Chance given to what happened",
        headers=("Outcome", "Model", "Lower quartile", "Upper quartile"),
    )
    note = "Points are medians and lines run between the quartiles. Further right is better."
    return Chart("predictions", title, note, figure)


def _calibration(run: Run, predictions: dict[str, pd.DataFrame]) -> Chart:
    labels = class_labels(run)
    rows = [
        (MODELS[model], name, *counted)
        for model, table in reversed(predictions.items())
        for name in labels
        for counted in calibration_bins(
            table[f"pr_{name}"].to_numpy(), (table["outcome"] == name).to_numpy(float)
        )
    ]
    bins = pd.DataFrame(rows, columns=["series", "outcome", "events", "predicted", "observed"])
    title = "Calibration of the out-of-fold predictions"
    note = f"{CALIBRATION_NOTE} The super learner's weights were chosen on these predictions."
    return Chart("calibration", title, note, calibration_plot(bins, labels))


def _calibration_finding(run: Run, table: pd.DataFrame) -> Finding:
    """Score tests of each outcome's level and slope, which allow for their number."""
    dyads = event_dyads(run.table(TableName.EVENTS).set_index("event").loc[table.index])
    labels, faults = class_labels(run), []
    limit = critical_value(2 * len(labels), len(set(dyads)) - 1)
    for name, label in labels.items():
        chance = table[f"pr_{name}"].to_numpy().clip(FLOOR, 1 - FLOOR)
        error, log_odds = (table["outcome"] == name).to_numpy() - chance, logit(chance)
        spread = log_odds - np.average(log_odds, weights=chance * (1 - chance))
        for score, ways in ((error, ("high", "low")), (error * spread, ("extreme", "cautious"))):
            if abs(score.mean()) > limit * clustered_se(score, dyads):
                faults.append(f"too {ways[int(score.mean() > 0)]} for “{label}”")
    subject = f"Out of fold, the {'last refit' if run.job.past_only else 'super learner'}'s chances"
    if faults:
        return Finding(f"{subject} are clearly {listed(faults)}.", "failed", "Miscalibrated")
    return Finding(f"{subject} are not clearly too high, low, extreme or cautious for any outcome.")


def predictions_section(run: Run) -> Section | None:
    if not run.has_table(TableName.OUT_OF_FOLD):
        return None
    predictions = _out_of_fold(run)
    finding = _calibration_finding(run, predictions["super_learner"])
    spread = Folded("The predictions, by what happened", [_spread(run, predictions)])
    return Section("Predictions", [finding, _calibration(run, predictions), spread])


_COLUMNS = {
    "row": ("Model", ""),
    "prl": ("Reduction in log loss", ".1%"),
    "se": ("Its standard error", ".1%"),
    "loss": ("Log loss", ".4f"),
    "ensemble_gain": ("Super learner's gain", ".4f"),
    "ensemble_gain_se": ("Its standard error", ".4f"),
    "brier": ("Squared error (Brier)", ".4f"),
    "loss_decided": ("Loss: is it decided?", ".4f"),
    "loss_winner": ("Loss: who wins, if so?", ".4f"),
}
_MEANINGS = {
    "random": "The same pair of states can be on both sides of a split, which flatters.",
    "dyad": "No pair of states is on both sides of a split.",
    "forward": "Each block of years is predicted from what had ended before it.",
}


def _scheme_table(run: Run, scheme: str, rows: pd.DataFrame) -> Block:
    columns = {name: column for name, column in _COLUMNS.items() if name in rows}
    note = f"{rows['events'].iloc[0]:,} {events_noun(run)}. {_MEANINGS[scheme]}"
    return tabulate(SCHEMES[scheme], rows.sort_values("loss"), columns, note, folded=True)


def _nested_calibration(run: Run) -> Chart:
    content = io.BytesIO(run.read(layout.table_path(TableName.EVALUATION_CALIBRATION)))
    bins = pd.read_csv(content, converters={"outcome": str})  # a class may be named "01"
    bins = bins[bins["model"] == "super_learner"]
    plot = calibration_plot(bins.assign(series=bins["scheme"].map(SCHEMES)), class_labels(run))
    title = "Calibration of the super learner, out of sample"
    return Chart("evaluation_calibration", title, CALIBRATION_NOTE, plot)


_MEASURES = {"doe": "DOE", "cinc": "CINC", "beckley": "Beckley"}
_CONTEST_COLUMNS = {
    "kind": ("Contests", ""),
    "measure": ("Measure", ""),
    "contests": ("Number", ",.0f"),
    "loss": ("Log loss", ".3f"),
    "auc": ("Area under ROC", ".2f"),
    "loss_less_cinc": ("Less CINC's", ".3f"),
    "se_less_cinc": ("Its standard error", ".3f"),
    "loss_less_beckley": ("Less Beckley's", ".3f"),
    "se_less_beckley": ("Its standard error", ".3f"),
    "major_share": ("Major powers", ".0%"),
}


def _contests(run: Run) -> list[Block]:
    if not run.has_table(TableName.EVALUATION_CONTESTS):
        return []
    table = run.table(TableName.EVALUATION_CONTESTS)
    table["kind"] = table["kind"].str.capitalize()
    table["measure"] = table["measure"].map(_MEASURES)
    notes = [
        "Each measure is fitted to the same events, with a slope and an initiator's advantage, and "
        "without the contests that it predicts. A side's states are summed. A negative difference "
        "in log loss is in favour of the row's measure.",
        *["Beckley's is GDP times GDP a head."] * ("loss_less_beckley" in table),
        *["“Major powers” is their share among a measure's top places."] * ("major_share" in table),
        *what_would_add(run.job, run.manifest.all_inputs),
    ]
    columns = {name: column for name, column in _CONTEST_COLUMNS.items() if name in table}
    return [
        tabulate(
            "Who wins, by each measure of power",
            table,
            columns,
            " ".join(notes),
            name=["kind", "measure"],
            main=["loss"],
        )
    ]


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.EVALUATION):
        return None
    table, settings = run.table(TableName.EVALUATION), run.job.evaluation
    table["row"] = table["model"].map(MODELS)
    table.loc[table["model"] == "super_learner", ["ensemble_gain", "ensemble_gain_se"]] = None
    points = table[table["model"] != "null_model"].assign(
        series=table["scheme"].map(SCHEMES),
        value=table["prl"],
        low=table["prl"] - Z_95 * table["se"],
        high=table["prl"] + Z_95 * table["se"],
    )
    blocks: list[Block] = [
        *judge(run, evaluated(run)),
        "The whole ensemble, with its tuning and its weights, was fitted without the "
        f"{events_noun(run)} that it predicts here (outer folds: {settings.folds}, repeats: "
        f"{settings.repeats}, imputations: {settings.imputations}). Standard errors are "
        "clustered by dyad.",
        Chart(
            "evaluation",
            "Skill out of sample",
            "Lines are 95% intervals against the null model. The models' errors are correlated, "
            "so compare two models by their gain, not by whether their intervals overlap.",
            interval_plot(
                points, "Reduction in log loss", "{:z.0%}", ("Model", "Test", "From", "To")
            ),
        ),
        *(_scheme_table(run, str(s), rows) for s, rows in table.groupby("scheme", sort=False)),
        *_contests(run),
        *failure_blocks(run, TableName.EVALUATION_FAILURES),
        Folded("Calibration out of sample", [_nested_calibration(run)]),
    ]
    return Section("Evaluation", blocks)
