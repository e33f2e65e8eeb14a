"""How well the scores predict beside the year and CINC, and whether the gain is clear."""

from dataclasses import replace

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.losses import clustered_se, off_the_bounds, reduction_in_loss, row_losses
from doe_dask.report.blocks import Finding
from doe_dask.report.reading import read_parquet
from doe_dask.store.layout import TableName
from doe_dask.store.run import Run
from doe_dask.validation.verdicts import critical_value

CINC_AND_YEAR = "cinc_and_year"
# A model of the year can do worse than none, so the null model must be beaten too.
_YEAR_MODELS = {
    "year_only": "the year alone",
    "recent_shares": "the year alone (the outcomes of nearby years)",
    "null_model": "the null model (a harder rival here than the year alone)",
}
TESTS = {
    "dyad": "on pairs of states that the models had not seen",
    "forward": "forward in time",
    "random": "on random folds, which flatter",
}


def _ratio_losses(run: Run, events: pd.DataFrame, folds: pd.Series) -> Floats:
    """The usual ordered logit, on the first imputation and its folds."""
    from sklearn.model_selection import PredefinedSplit, cross_val_predict  # slow to import

    from doe_dask.learners.ordered_logit import OrderedLogit

    first = read_parquet(run, TableName.IMPUTATIONS, filters=[("imputation", "==", 1)])
    cinc = first.set_index(["ccode", "year"])["cinc"].clip(lower=1e-12)
    a, b = (
        cinc.reindex(pd.MultiIndex.from_frame(events[[side, "year"]])).to_numpy()
        for side in ("ccode_a", "ccode_b")
    )
    y = pd.Index(run.manifest.outcomes.classes).get_indexer(events["outcome"])
    ratio, split = np.log(a / (a + b))[:, None], PredefinedSplit(folds)
    chances = cross_val_predict(OrderedLogit(), ratio, y, cv=split, method="predict_proba")
    return row_losses(off_the_bounds(chances), np.unique(y, return_inverse=True)[1])


def _held_out_losses(run: Run, events: pd.DataFrame) -> pd.DataFrame:
    """Each event's loss by model, on average over the imputations."""
    board = run.table(TableName.LEADERBOARD).set_index("candidate").dropna(subset="cv_loss")
    # For each of a dispute's questions, the best candidate that sees only CINC or the year.
    simple = board.sort_values("cv_loss").reindex(columns=["stage", "features"])
    decided = simple.query("stage == 'decided' and features in ['cinc_year', 'year']").index[:1]
    winner = simple.query("stage == 'winner' and features == 'cinc_year'").index[:1]
    models = ["super_learner", *_YEAR_MODELS, "capability_ratio", *decided, *winner]
    rows = read_parquet(run, TableName.OUT_OF_FOLD, filters=[("candidate", "in", models)])
    classes = pd.Index(run.manifest.outcomes.classes)
    chances = rows[list("pr_" + classes)].to_numpy()
    rows["loss"] = row_losses(chances, classes.get_indexer(rows["outcome"]))
    losses, loss = rows.pivot_table("loss", "event", "candidate"), board["cv_loss"]
    losses["super_learner"] += loss["super_learner_corrected"] - loss["super_learner"]
    if len(decided) and len(winner):  # each has the null model's answer to the other question
        losses[CINC_AND_YEAR] = losses[decided[0]] + losses[winner[0]] - losses["null_model"]
    if "capability_ratio" not in losses and run.manifest.outcomes.ordered:
        folds = rows[rows["imputation"] == 1].groupby("event")["fold"].first()
        losses["capability_ratio"] = _ratio_losses(run, events.loc[losses.index], folds)
    return losses


def cross_validation(run: Run) -> pd.DataFrame:
    """A run's own folds, laid out as an evaluation is. The super learner is bias-corrected."""
    events = run.table(TableName.EVENTS).set_index("event")
    losses = _held_out_losses(run, events)
    dyads, null = event_dyads(events.loc[losses.index]), losses["null_model"].to_numpy()
    rows = {}
    for model, loss in losses.items():
        gains = (loss - losses["super_learner"]).to_numpy()
        prl = reduction_in_loss(loss.to_numpy(), null, dyads)
        rows[model] = *prl, loss.mean(), gains.mean(), clustered_se(gains, dyads)
    return pd.DataFrame(rows, ["prl", "se", "loss", "ensemble_gain", "ensemble_gain_se"]).T


def _judged(subject: str, value: float, se: float, spec: str, unit: str = "") -> Finding:
    low, high = value - critical_value() * se, value + critical_value() * se
    text = f"{subject} is {value:z{spec}}{unit} (95% interval {low:{spec}} to {high:{spec}})"
    if low > 0:
        return Finding(f"{text}: clear of zero.", "passed", "Clear gain")
    if high < 0:
        return Finding(f"{text}: clearly below zero.", "failed", "Worse")
    return Finding(f"{text}: not clear of zero.", "unclear", "No clear gain")


def _gain(rows: pd.DataFrame, rivals: dict[str, str]) -> Finding:
    """Over the best rival, or else the best that is not clearly beaten: "clear" holds for all."""
    point = rows["loss"]["null_model"] / 100
    rows = rows[rows.index.isin(list(rivals))].sort_values("ensemble_gain")
    gain, se = rows["ensemble_gain"] / point, rows["ensemble_gain_se"] / point
    hardest = str((gain > critical_value() * se).idxmin())
    subject = f"Their gain over {rivals[hardest]}"
    return _judged(subject, gain[hardest], se[hardest], ".1f", " points")


def skill_finding(rows: pd.DataFrame, scheme: str) -> Finding:
    """`rows` are one scheme's, by model."""
    over_year, prl = _gain(rows, _YEAR_MODELS), rows["prl"]["super_learner"]
    text = f"Tested {TESTS[scheme]}, the scores cut the log loss by {prl:z.1%}. {over_year.text}"
    if CINC_AND_YEAR in rows.index:
        text += f" {_gain(rows, {CINC_AND_YEAR: 'CINC and the year together'}).text}"
    elif rows["prl"].get("capability_ratio", 0) > rows["prl"].filter(list(_YEAR_MODELS)).max():
        text += f" {_gain(rows, {'capability_ratio': 'the capability ratio'}).text}"
    if scheme == "random" and over_year.state == "passed":
        return Finding(text, "unclear", "Flattered gain")
    return replace(over_year, text=text)


def nested_finding(run: Run, schemes: list[str]) -> Finding:
    """In each of these schemes of the evaluation, and then against CINC."""
    table = run.table(TableName.EVALUATION).set_index("model")
    found = [skill_finding(table[table["scheme"] == scheme], scheme) for scheme in schemes]
    text = " ".join(finding.text for finding in found)
    if run.has_table(TableName.EVALUATION_CONTESTS):
        row = run.table(TableName.EVALUATION_CONTESTS).query("measure == 'doe'").iloc[-1]
        subject = f"On who won {row['contests']:,} contests, their gain in log loss over CINC"
        text += f" {_judged(subject, -row['loss_less_cinc'], row['se_less_cinc'], '.4f').text}"
    fair = [one for one, scheme in zip(found, schemes, strict=True) if scheme != "random"] or found
    if len({finding.state for finding in fair}) > 1:
        return Finding(text, "unclear", "The tests differ")
    return replace(fair[0], text=text)
