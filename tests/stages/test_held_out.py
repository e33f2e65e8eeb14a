"""Nothing learned from a held-out outcome reaches the model that predicts it."""

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, evaluate_job, measure_importance, run_job
from doe_dask.store.layout import TableName

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
NESTED = {"evaluation": {"folds": 3, "repeats": 1, "first_year": 1970, "block": 10}}
MEMORISER = {"algorithm": "forest", "features": ["components_year"], "params": {"n_trees": 30}}


def test_past_only_scores_ignore_every_later_outcome(run_cheaply, with_events, demo_study):
    events, t = demo_study.events, 1980
    job = {"past_only": {"refit": 10}, "scoring.years": [1950, 1999], "imputations": 1}
    changed = np.where(events["end_year"] >= t, (events["outcome"] + 1) % 3, events["outcome"])
    before, after = (
        run_cheaply(job | with_events(outcomes)).scores(directed=True)
        for outcomes in (events["outcome"], changed)
    )
    assert ((events["year"] < t) & (events["end_year"] >= t)).any()
    assert before["year"].min() == 1960  # the 1950s have too little history
    early = before["year"] < t + 10
    pd.testing.assert_frame_equal(before[early], after[early], check_exact=True)
    assert (before.loc[~early, SCORES] != after.loc[~early, SCORES]).all(axis=None)


def test_shuffled_outcomes_leave_no_nested_skill(run_cheaply, with_events, demo_study):
    shuffled = np.random.default_rng(0).permutation(demo_study.events["outcome"])
    job = NESTED | with_events(shuffled) | {"candidates.memoriser": MEMORISER}
    table = run_cheaply(job, evaluate_job).table("evaluation.csv")
    assert set(table["scheme"]) == {"random", "dyad", "forward"}
    assert table["prl"].max() < 0.01


def test_an_outer_fold_is_predicted_without_its_own_outcomes(run_cheaply, with_events, demo_study):
    from doe_dask import load_job
    from doe_dask.validation.nested import plan_trial

    held_out = plan_trial(load_job("demo"), demo_study, "dyad", 0, 3).splits[0][1]
    outcomes = demo_study.events["outcome"].to_numpy()
    inside = np.isin(np.arange(len(outcomes)), held_out)
    job = NESTED | {"evaluation.schemes": ["dyad"], "candidates.memoriser": MEMORISER}
    before, after = (
        run_cheaply(job | with_events(y), evaluate_job).table("evaluation_predictions.parquet")
        for y in (outcomes, np.where(inside, (outcomes + 1) % 3, outcomes))
    )
    same = (before[SCORES] == after[SCORES]).all(axis=1)
    np.testing.assert_array_equal(same, np.tile(inside, before["model"].nunique()))


def test_evaluation_against_another_job(run_cheaply, tmp_path):
    (tmp_path / "other.toml").write_text(
        "simulation = {}\nfolds = 3\n"
        "candidates.ratio = { algorithm = 'ordered_logit', features = ['capability_ratio'] }"
    )
    job = NESTED | {"evaluation.schemes": ["random"], "evaluation.repeats": 2}
    run = run_cheaply(job, evaluate_job, against=tmp_path / "other.toml")
    table = run.table("evaluation.csv").set_index("model")
    pd.testing.assert_series_equal(
        table.loc["other_job"], table.loc["capability_ratio"], check_names=False
    )
    assert table.at["other_job", "ensemble_gain"] > 5 * table.at["other_job", "ensemble_gain_se"]
    assert table.at["super_learner", "prl_min"] < table.at["super_learner", "prl_max"]
    decided = (run.table("evaluation_predictions.parquet")["outcome"] != "stalemate").mean()
    np.testing.assert_allclose(
        table["loss"], table["loss_decided"] + decided * table["loss_winner"]
    )


def test_jobs_with_other_events_cannot_share_folds(run_cheaply):
    with pytest.raises(InputError, match="same events"):
        run_cheaply(NESTED | {"simulation.disputes": 500}, evaluate_job, against="demo")


def test_importance_finds_the_side_and_variable_that_matter(run_cheaply, with_events, demo_study):
    events, rng = demo_study.events, np.random.default_rng(0)
    panel = demo_study.panel.assign(steel=np.log1p(demo_study.panel["irst"]))
    steel = events.merge(panel, "left", left_on=["ccode_b", "year"], right_on=["ccode", "year"])[
        "steel"
    ]
    index = steel.fillna(steel.median()).rank(pct=True) + rng.normal(0, 0.1, len(events))
    job = with_events(np.searchsorted([0.33, 0.66], index)) | {
        "candidates.knn": False,
        "importance": {"folds": 3, "groups": {"steel": ["irst"], "time": ["year"]}},
    }
    table = run_cheaply(job, measure_importance).table("importance.csv")
    z = (table["loss_increase"] / table["se"]).set_axis(table["variable"] + " " + table["side"])
    assert list(z.index) == ["steel a", "steel b", "steel both", "time both"]
    assert min(z["steel b"], z["steel both"]) > 3
    assert max(z["steel a"], z["time both"]) < 2


def test_a_past_only_job_is_judged_only_forward(run_cheaply):
    with pytest.raises(InputError, match="see the future"):
        run_cheaply({"past_only": {}}, evaluate_job)


def test_without_the_year_the_default_models_still_learn_from_capabilities(
    run_cheaply, with_events, demo_study, staged_job
):
    """The size of the pair alone says which disputes are decided, so the year adds nothing."""
    events, cinc = demo_study.events, demo_study.panel.set_index(["ccode", "year"])["cinc"]
    sides = (zip(events[f"ccode_{side}"], events["year"], strict=True) for side in "ab")
    size = sum(np.log(cinc.fillna(cinc.median())[list(side)].to_numpy()) for side in sides)
    outcome = np.where(size > np.median(size), 2 * (np.arange(len(size)) % 2), 1)
    job = with_events(outcome) | {"importance": {"folds": 2, "groups": {"time": ["year"]}}}
    run = run_cheaply(job | {"folds": 2}, measure_importance, staged_job)
    assert run.table("importance_failures.csv").empty
    assert run.table("importance.csv")["loss_increase"].item() < 0.01


def test_the_shared_curve_reaches_no_leaderboard_and_no_evaluation(
    run_cheaply, with_events, demo_study, staged_job
):
    outcomes, job = demo_study.events["outcome"].to_numpy(), {"imputations": 1, "folds": 2}
    job |= {"scoring.draws": 0, "scoring.universe": False, "evaluation.schemes": ["dyad"]}
    job |= {"evaluation.folds": 2, "evaluation.repeats": 1}
    # Reversed, so that it stays among the contests.
    row, flipped = np.flatnonzero(outcomes == 0)[0], outcomes.copy()
    flipped[row] = 2
    tables = {
        run_job: ["out_of_fold.parquet"],
        evaluate_job: ["evaluation_predictions.parquet", "evaluation_contest_predictions.parquet"],
    }
    for command, names in tables.items():
        runs = [run_cheaply(job | with_events(y), command, staged_job) for y in (outcomes, flipped)]
        if command is run_job:
            event = runs[0].table(TableName.EVENTS)["event"][row]
        for name in names:
            before, after = (run.table(name) for run in runs)
            same = before.filter(like="pr_").fillna(0).eq(after.filter(like="pr_").fillna(0))
            own = before["contest" if "contest" in name else "event"] == event
            assert own.any() and same[own].all(axis=None) and not same.all(axis=None)
