"""What each candidate is, how it did (the paper's Table 3), and its weight."""

import pandas as pd

from doe_dask.report.blocks import SHARE_BAR, Block, Bullets, Chart, Section, TableBlock, tabulate
from doe_dask.report.plots import interval_plot
from doe_dask.report.reading import PAPER, events_noun, failure_blocks, model_label
from doe_dask.scores.descriptions import algorithm_in_words, features_in_words
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

MOST_ROWS = 25
_KINDS = {
    "super_learner": "Optimistic: its weights were chosen on these predictions",
    "super_learner_corrected": "An approximate correction, not a held-out estimate",
}


def _weight_columns(table: pd.DataFrame) -> dict[str, str]:
    if "weight_winner" not in table:
        return {"weight": "Weight"}
    return {"weight_decided": "Weight: is it decided?", "weight_winner": "Weight: who wins?"}


def _introduction(run: Run, board: pd.DataFrame) -> str:
    text = (
        f"Each candidate is an algorithm and a set of inputs, and predicts {events_noun(run)} that "
        "it was not fitted on. The super learner is the weighted average of the candidates that "
        "has the least log loss on those predictions. A good candidate may get no weight because "
        "a similar one has it."
    )
    if "weight_winner" in board:
        text += (
            " Two such averages are multiplied here: one says whether a dispute is decided or ends "
            "in stalemate, and the other says who wins if it is decided."
        )
    return text


def _leaderboard(run: Run, board: pd.DataFrame) -> TableBlock:
    order = board["role"].map({"ensemble": 0, "candidate": 1, "baseline": 2})
    board = board.assign(order=order).sort_values(["order", "cv_loss"])
    described = board["algorithm"].fillna("") + " on " + board["features"].fillna("")
    described = described.mask(board["role"] == "baseline", described + "; for comparison only")
    board["what"] = board["candidate"].map(_KINDS).fillna(described)
    board["name"] = board["candidate"].map(model_label)
    columns = {
        "name": ("Model", ""),
        "what": ("What it is", ""),
        "cv_loss": ("Log loss", ".3f"),
        "prl": ("PRL", ".1%"),
        **{name: (header, SHARE_BAR) for name, header in _weight_columns(board).items()},
    }
    note = "The loss is that of out-of-fold predictions, averaged over the imputations."
    if "weight_winner" in board:
        board["weight_decided"] = board["weight_decided"].mask(board["stage"] == "winner")
        board["weight_winner"] = board["weight_winner"].mask(board["stage"] == "decided")
        note += (
            " Where a candidate answers one question only, the null model answers the other, so "
            "compare its PRL with those of the same question."
        )
    if run.job.past_only:
        note += " These are the figures of the last refit."
    note += f" Compare Table 3 of {PAPER}."
    return tabulate("Cross-validation results and weights", board, columns, note)


def _glossaries(run: Run, board: pd.DataFrame) -> list[Block]:
    features = sorted(set(board["features"].dropna()))
    return [
        Bullets(
            "The algorithms",
            [f"{n}: {algorithm_in_words(c)}" for n, c in run.job.candidates.items()],
        ),
        Bullets(
            "The sets of inputs",
            [f"{name}: {features_in_words(name, run.job)}" for name in features],
        ),
    ]


def _weights_chart(run: Run, weights: pd.DataFrame) -> Chart:
    last = weights[(weights["era"] == weights["era"].iloc[-1]) & (weights["role"] == "candidate")]
    parts = []
    for column, label in _weight_columns(last).items():
        spread = last.groupby("candidate")[column].agg(value="mean", low="min", high="max")
        heaviest = spread[spread["value"] > 0].nlargest(MOST_ROWS, "value")
        parts.append(heaviest.assign(row=heaviest.index.map(model_label), series=label))
    return Chart(
        "weights",
        "Weights of the last refit" if run.job.past_only else "Weights",
        "A point is the mean over the imputations, and its line is their range. Candidates "
        f"without weight, and any beyond the heaviest {MOST_ROWS}, are left out.",
        interval_plot(pd.concat(parts), "Weight in the super learner"),
    )


def _eras_table(weights: pd.DataFrame) -> TableBlock:
    means = weights.groupby(["era", "candidate"], sort=False)[["cv_loss", "weight"]].mean()
    rows = []
    for era in weights["era"].unique():
        refit = means.loc[era]
        prl = 1 - refit["cv_loss"] / refit.loc["null_model", "cv_loss"]
        heaviest = refit["weight"].idxmax()
        rows.append(
            {
                "era": era,
                "corrected": prl["super_learner_corrected"],
                "year": prl["year_only"],
                "heaviest": model_label(heaviest),
                "weight": refit.loc[heaviest, "weight"],
            }
        )
    columns = {
        "era": ("Trained on what ended", ""),
        "corrected": ("PRL, bias-corrected", ".1%"),
        "year": ("PRL, year only", ".1%"),
        "heaviest": ("Heaviest candidate", ""),
        "weight": ("Its weight", ".3f"),
    }
    note = "Cross-validated within each refit's own history, not on the years that it scores."
    return tabulate("Each refit", pd.DataFrame(rows), columns, note)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.LEADERBOARD):
        return None
    board, weights = run.table(TableName.LEADERBOARD), run.table(TableName.WEIGHTS)
    blocks: list[Block] = [
        _introduction(run, board),
        _leaderboard(run, board),
        *_glossaries(run, board),
        *failure_blocks(run, TableName.FAILURES),
        _weights_chart(run, weights),
    ]
    if run.job.past_only:
        blocks.append(_eras_table(weights))
    return Section("Candidates", blocks)
