"""The paper's Table 3, and the weights."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from doe_dask.report.blocks import SHARE_BAR, Block, Chart, Section, TableBlock, tabulate
from doe_dask.report.plotting import BLUE, INK, new_figure, shorten
from doe_dask.report.reading import events_noun, failure_blocks, model_label
from doe_dask.store.run import Run
from doe_dask.store.table_names import TableName

MOST_BARS = 25
_KINDS = {
    "super_learner": "Optimistic: its weights were chosen on these predictions",
    "super_learner_corrected": "An approximate correction, not a held-out estimate",
}


def _leaderboard(run: Run) -> TableBlock:
    board = run.table(TableName.LEADERBOARD)
    board["order"] = board["role"].map({"ensemble": 0, "candidate": 1, "baseline": 2})
    board = board.sort_values(["order", "cv_loss"])
    described = board["algorithm"].fillna("") + " on " + board["features"].fillna("")
    described = described.mask(board["role"] == "baseline", "Baseline, not in the ensemble")
    board["what"] = board["candidate"].map(_KINDS).fillna(described)
    board["name"] = board["candidate"].map(model_label)
    columns = {
        "name": ("Model", ""),
        "what": ("What it is", ""),
        "cv_loss": ("CV loss", ".3f"),
        "prl": ("PRL", ".3f"),
        "weight": ("Weight", SHARE_BAR),
    }
    note = "Log loss of out-of-fold predictions, averaged over the imputations."
    if run.job.past_only:
        note += " These are the figures of the last refit."
    return tabulate("Table 3. Cross-validation results and weights", board, columns, note)


def _weights_figure(weights: pd.DataFrame) -> Figure:
    means = weights.groupby("candidate")["weight"].mean().sort_values(ascending=False)
    means = means[means > 0].head(MOST_BARS)
    shown = weights[weights["candidate"].isin(means.index)]
    figure, (axes,) = new_figure(0.2 + 0.22 * len(means), left=2.3, top=0.15)
    axes.barh(np.arange(len(means)), means, height=0.65, color=BLUE, alpha=0.45)
    rows = means.index.get_indexer(shown["candidate"])
    axes.plot(shown["weight"], rows, "|", color=INK, markersize=8, clip_on=False)
    axes.set_yticks(range(len(means)), [shorten(model_label(name)) for name in means.index])
    axes.set(xlabel="Weight in the super learner", xlim=(0, None), ylim=(len(means) - 0.4, -0.6))
    return figure


def _eras_table(weights: pd.DataFrame) -> TableBlock:
    means = weights.groupby(["era", "candidate"], sort=False)[["cv_loss", "weight"]].mean()
    rows = []
    for era in weights["era"].unique():
        own = means.loc[era]
        prl = 1 - own["cv_loss"] / own.loc["null_model", "cv_loss"]
        heaviest = own["weight"].idxmax()
        rows.append(
            {
                "era": era,
                "corrected": prl["super_learner_corrected"],
                "year": prl["year_only"],
                "heaviest": model_label(heaviest),
                "weight": own.loc[heaviest, "weight"],
            }
        )
    columns = {
        "era": ("Trained on what ended", ""),
        "corrected": ("PRL, bias-corrected", ".3f"),
        "year": ("PRL, year only", ".3f"),
        "heaviest": ("Heaviest candidate", ""),
        "weight": ("Its weight", ".3f"),
    }
    note = "Cross-validated within each refit's own history, not on the years that it scores."
    return tabulate("Each refit", pd.DataFrame(rows), columns, note)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.LEADERBOARD):
        return None
    weights = run.table(TableName.WEIGHTS)
    last = weights[(weights["era"] == weights["era"].iloc[-1]) & (weights["role"] == "candidate")]
    past_only = run.job.past_only
    blocks: list[Block] = [
        f"Each candidate predicts {events_noun(run)} that it was not fitted on. The super learner "
        "is the weighted average of the candidates that has the least log loss on those "
        "predictions. A good candidate may get no weight because a similar one has it.",
        _leaderboard(run),
        *failure_blocks(run, TableName.FAILURES),
        Chart(
            "weights",
            "Weights of the last refit" if past_only else "Weights",
            f"Bars are means and ticks single imputations. Candidates without weight, and any "
            f"beyond the heaviest {MOST_BARS}, are left out.",
            _weights_figure(last),
        ),
    ]
    if past_only:
        blocks.append(_eras_table(weights))
    return Section("Candidates", blocks)
