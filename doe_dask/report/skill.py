"""How well the scores predict beside the year and CINC, and whether the gain is clear."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from doe_dask.common.arrays import Floats
from doe_dask.ensemble.folds import event_dyads
from doe_dask.ensemble.losses import clustered_se, off_the_bounds, reduction_in_loss, row_losses
from doe_dask.report.blocks import Bullets, Finding, State
from doe_dask.report.reading import events_noun, read_parquet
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
_CLEAR = {
    "passed": "clearly above zero",
    "unclear": "not distinguishable from zero",
    "failed": "clearly below zero",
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


def _of_cinc(run: Run) -> tuple[pd.Index, pd.Index]:
    """For each of a dispute's questions, any best candidate that sees only CINC or the year."""
    board = run.table(TableName.LEADERBOARD).set_index("candidate").dropna(subset="cv_loss")
    simple = board.sort_values("cv_loss").reindex(columns=["stage", "features"])
    decided = simple.query("stage == 'decided' and features in ['cinc_year', 'year']").index[:1]
    return decided, simple.query("stage == 'winner' and features == 'cinc_year'").index[:1]


def _held_out_losses(run: Run, events: pd.DataFrame) -> pd.DataFrame:
    """Each event's loss by model, on average over the imputations."""
    decided, winner = _of_cinc(run)
    models = ["super_learner", *_YEAR_MODELS, "capability_ratio", *decided, *winner]
    rows = read_parquet(run, TableName.OUT_OF_FOLD, filters=[("candidate", "in", models)])
    classes = pd.Index(run.manifest.outcomes.classes)
    chances = rows[list("pr_" + classes)].to_numpy()
    rows["loss"] = row_losses(chances, classes.get_indexer(rows["outcome"]))
    losses = rows.pivot_table("loss", "event", "candidate")
    loss = run.table(TableName.LEADERBOARD).set_index("candidate")["cv_loss"]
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


class _Gain(NamedTuple):
    state: State
    text: str


def _judged(subject: str, value: float, reach: float, spec: str, unit: str = "") -> _Gain:
    low, high = value - reach, value + reach
    state: State = "passed" if low > 0 else "failed" if high < 0 else "unclear"
    interval = f"95% interval {low:{spec}} to {high:{spec}}"
    return _Gain(state, f"{subject} is {value:z{spec}}{unit} ({interval}): {_CLEAR[state]}.")


def _gain(rows: pd.DataFrame, rivals: dict[str, str], limit: float) -> _Gain:
    """Over the best rival, or else the best that is not clearly beaten: "clear" holds for all."""
    point = rows["loss"]["null_model"] / 100
    rows = rows[rows.index.isin(list(rivals))].sort_values("ensemble_gain")
    gain, reach = rows["ensemble_gain"] / point, limit * rows["ensemble_gain_se"] / point
    hardest = str((gain > reach).idxmin())
    subject = f"Their gain over {rivals[hardest]}"
    return _judged(subject, gain[hardest], reach[hardest], ".1f", " points")


def _over_cinc(rows: pd.DataFrame, limit: float) -> list[_Gain]:
    """The capability ratio does not know the year, so it is a rival only if it beats that."""
    if CINC_AND_YEAR in rows.index:
        return [_gain(rows, {CINC_AND_YEAR: "CINC and the year together"}, limit)]
    if rows["prl"].get("capability_ratio", 0) > rows["prl"].filter(list(_YEAR_MODELS)).max():
        return [_gain(rows, {"capability_ratio": "the capability ratio"}, limit)]
    return []


def _on_winners(run: Run) -> list[_Gain]:
    """In the run's own folds. It has no bias correction, but can only make the verdict worse."""
    if not run.has_table(TableName.OUT_OF_FOLD) or (rival := _of_cinc(run)[1]).empty:
        return []
    models = ("candidate", "in", ["super_learner", *rival])
    rows = read_parquet(run, TableName.OUT_OF_FOLD, filters=[models])
    rows = rows[rows["outcome"].isin(["win_a", "win_b"])]
    winners = rows["pr_win_a"].where(rows["outcome"] == "win_a", rows["pr_win_b"])
    rows = rows.assign(loss=-np.log(winners / (rows["pr_win_a"] + rows["pr_win_b"])))
    losses = rows.pivot_table("loss", "event", "candidate")
    dyads = event_dyads(run.table(TableName.EVENTS).set_index("event").loc[losses.index])
    gains = (losses[rival[0]] - losses["super_learner"]).to_numpy()
    subject = (
        f"On who won the {len(gains):,} {events_noun(run)} that had a winner, their gain in log "
        "loss over CINC and the year, which is somewhat optimistic,"
    )
    reach = critical_value(1, len(set(dyads)) - 1) * clustered_se(gains, dyads)
    return [_judged(subject, gains.mean(), reach, ".4f")]


def _on_contests(run: Run) -> list[_Gain]:
    if not run.has_table(TableName.EVALUATION_CONTESTS):
        return [] if run.has_table(TableName.EVALUATION) else _on_winners(run)
    row = run.table(TableName.EVALUATION_CONTESTS).query("measure == 'doe'").iloc[-1]
    subject = f"On who won {row['contests']:,} contests, their gain in log loss over CINC"
    reach = critical_value(1, row["contests"] - 1) * row["se_less_cinc"]
    return [_judged(subject, -row["loss_less_cinc"], reach, ".4f")]


def _verdict(over_year: dict[str, _Gain], over_cinc: list[_Gain], is_fair: bool) -> Finding:
    """It is a clear gain only if every rival is clearly beaten in every test."""
    said = (f"{_CLEAR[gain.state]} {TESTS[scheme]}" for scheme, gain in over_year.items())
    text = f"The scores' gain over knowing only the year is {', and '.join(said)}."
    cinc: State = max((gain.state for gain in over_cinc), key=list(_CLEAR).index, default="passed")
    text += f" Their gain over the best model of CINC is {_CLEAR[cinc]}." * bool(over_cinc)
    year, *others = {gain.state for gain in over_year.values()}
    if others:
        return Finding(text, "unclear", "The tests differ")
    for rival, state in {"the year": year, "CINC": cinc}.items():
        if state != "passed":
            word = "Worse than" if state == "failed" else "No clear gain over"
            return Finding(text, state, f"{word} {rival}")
    if not is_fair:
        return Finding(text, "unclear", "Flattered gain")
    return Finding(text, "passed", "Clear gain")


def judge(run: Run, tests: dict[str, pd.DataFrame]) -> tuple[Finding, Bullets]:
    """`tests` has each scheme's rows, by model. The finding rests on the fair ones, if any."""
    dyads = np.inf
    if run.has_table(TableName.EVENTS):
        dyads = len(set(event_dyads(run.table(TableName.EVENTS))))
    limit, contests = critical_value(1, dyads - 1), _on_contests(run)
    year = {scheme: _gain(rows, _YEAR_MODELS, limit) for scheme, rows in tests.items()}
    cinc = {scheme: _over_cinc(rows, limit) for scheme, rows in tests.items()}
    lines = [
        f"Tested {TESTS[scheme]}, the scores cut the log loss by "
        f"{rows['prl']['super_learner']:z.1%}. "
        + " ".join(gain.text for gain in [year[scheme], *cinc[scheme]])
        for scheme, rows in tests.items()
    ]
    # Past-only scores never see the future, as models in folds do.
    fair = [s for s in tests if s == "forward" or (s == "dyad" and not run.job.past_only)]
    judged = fair or list(tests)
    over_cinc = [*(gain for scheme in judged for gain in cinc[scheme]), *contests]
    finding = _verdict({scheme: year[scheme] for scheme in judged}, over_cinc, bool(fair))
    return finding, Bullets([*lines, *(gain.text for gain in contests)])


def evaluated(run: Run) -> dict[str, pd.DataFrame]:
    """Each scheme's rows by model, beginning with the scheme that suits the run best."""
    table = run.table(TableName.EVALUATION).set_index("model")
    order = ["forward", "dyad", "random"] if run.job.past_only else TESTS
    return {s: table[table["scheme"] == s] for s in order if s in set(table["scheme"])}
