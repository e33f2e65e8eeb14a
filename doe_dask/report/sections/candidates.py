"""What each candidate is, how it did (the paper's Table 3), and its weight."""

import pandas as pd

from doe_dask.report.blocks import (
    SHARE_BAR,
    Block,
    Bullets,
    Chart,
    Finding,
    Folded,
    Section,
    tabulate,
)
from doe_dask.report.plots import interval_plot
from doe_dask.report.reading import PAPER, coded_names, failure_blocks
from doe_dask.scores.descriptions import algorithm_in_words, features_in_words
from doe_dask.scores.names import model_names
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run

MOST_ROWS = 25
_QUESTIONS = {
    "weight": "",
    "weight_decided": " for whether a dispute is decided",
    "weight_winner": " for who wins",
}


def _weight_columns(table: pd.DataFrame) -> dict[str, str]:
    if "weight_winner" not in table:
        return {"weight": "Weight"}
    return {"weight_decided": "Weight: is it decided?", "weight_winner": "Weight: who wins?"}


def _finding(run: Run, board: pd.DataFrame) -> Finding:
    weights, names = board.set_index("candidate"), model_names(run.job)
    said = [
        f"The heaviest candidate{_QUESTIONS[column]} is “{names[str(weights[column].idxmax())]}”, "
        f"with {weights[column].max():.0%} of the weight."
        for column in _weight_columns(board)
    ]
    return Finding(" ".join(said + ["These are the last refit's."] * bool(run.job.past_only)))


def _leaderboard(run: Run, board: pd.DataFrame) -> Block:
    order = board["role"].map({"ensemble": 0, "candidate": 1, "baseline": 2})
    board = board.assign(order=order).sort_values(["order", "cv_loss"])
    names = model_names(run.job) | {"super_learner": "Super learner, optimistic"}
    board["name"], weights = board["candidate"].map(names), _weight_columns(board)
    columns = {
        "name": ("Model", ""),
        "candidate": ("Code name", ""),
        "cv_loss": ("Log loss", ".3f"),
        "prl": ("Its reduction", ".1%"),
        **{name: (header, SHARE_BAR) for name, header in weights.items()},
    }
    note = (
        "Losses are out of fold, and the weights minimise them. A good candidate may get no weight "
        "because a similar one has it."
    )
    if "weight_winner" in board:
        board["weight_decided"] = board["weight_decided"].mask(board["stage"] == "winner")
        board["weight_winner"] = board["weight_winner"].mask(board["stage"] == "decided")
        note += (
            " The answers to the two questions are multiplied. Where a candidate answers only one, "
            "the null model answers the other, so compare it with those of the same question."
        )
    note += f" Compare Table 3 of {PAPER}."
    return tabulate("Cross-validation and weights", board, columns, note, main=list(weights))


def _glossary(run: Run) -> Folded:
    names = coded_names(run)
    items = [
        f"{names[name]}. {algorithm_in_words(declared)} "
        f"Inputs: {features_in_words(features, run.job)}"
        for group, declared in run.job.candidates.items()
        for name, features in declared.expanded(group).items()
    ]
    return Folded("What each candidate is, and its inputs", [Bullets(items)])


def _weights_chart(run: Run, weights: pd.DataFrame) -> Chart:
    last = weights[(weights["era"] == weights["era"].iloc[-1]) & (weights["role"] == "candidate")]
    parts, headers = [], ("Candidate", "Question", "Least", "Most")
    for column, label in _weight_columns(last).items():
        spread = last.groupby("candidate")[column].agg(value="mean", low="min", high="max")
        heaviest = spread[spread["value"] > 0].nlargest(MOST_ROWS, "value")
        parts.append(heaviest.assign(row=heaviest.index.map(model_names(run.job)), series=label))
    return Chart(
        "weights",
        "Weights of the last refit" if run.job.past_only else "Weights",
        "A point is the mean over the imputations, and its line is their range. Candidates "
        f"without weight, and any beyond the heaviest {MOST_ROWS}, are left out.",
        interval_plot(pd.concat(parts), "Weight in the super learner", headers=headers),
    )


def _eras_table(run: Run, weights: pd.DataFrame) -> Block:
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
                "heaviest": model_names(run.job)[str(heaviest)],
                "weight": refit.loc[heaviest, "weight"],
            }
        )
    columns = {
        "era": ("Trained on what ended", ""),
        "corrected": ("Reduction in log loss, bias-corrected", ".1%"),
        "year": ("By the year only", ".1%"),
        "heaviest": ("Heaviest candidate", ""),
        "weight": ("Its weight", ".3f"),
    }
    note = "Cross-validated within each refit's own history, not on the years that it scores."
    return tabulate("Each refit", pd.DataFrame(rows), columns, note, folded=True)


def section(run: Run) -> Section | None:
    if not run.has_table(TableName.LEADERBOARD):
        return None
    board, weights = run.table(TableName.LEADERBOARD), run.table(TableName.WEIGHTS)
    blocks: list[Block] = [
        _finding(run, board),
        _leaderboard(run, board),
        _glossary(run),
        *failure_blocks(run, TableName.FAILURES),
        Folded("The weights in each imputation", [_weights_chart(run, weights)]),
    ]
    if run.job.past_only:
        blocks.append(_eras_table(run, weights))
    return Section("Candidates", blocks)
