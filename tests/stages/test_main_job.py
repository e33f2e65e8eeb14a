import json

import numpy as np
import pandas as pd
import pytest
import xarray

from doe_dask import RunError, check_job, load_job
from doe_dask.data.simulate import true_probabilities
from doe_dask.learners.ordered_logit import OrderedLogit
from tests.stages.conftest import ALGORITHMS

KEYS = ["year", "ccode_a", "ccode_b"]
SCORES = ["pr_win_b", "pr_stalemate", "pr_win_a"]


def stored(run, kind):
    return pd.read_parquet(f"{run.store}/scores/{kind}").set_index(KEYS).sort_index()


def mirrored(scores):
    other = scores.rename_axis(["year", "ccode_b", "ccode_a"]).reorder_levels(KEYS).sort_index()
    return other[SCORES[::-1]].to_numpy()


@pytest.mark.parametrize("kind", ["directed", "undirected"])
def test_every_dyad_year_has_a_proper_score(demo_run, kind):
    scores = stored(demo_run, kind)
    assert len(scores) == check_job("demo")["dyad_years"]
    assert scores.index.is_unique
    assert ((scores[SCORES] > 0) & (scores[SCORES] < 1)).all(axis=None)
    np.testing.assert_allclose(scores[SCORES].sum(axis=1), 1, atol=1e-12)


def test_undirected_scores_average_the_two_orders(demo_run):
    directed, undirected = stored(demo_run, "directed"), stored(demo_run, "undirected")
    np.testing.assert_array_equal(undirected[SCORES], mirrored(undirected))
    np.testing.assert_allclose(undirected[SCORES], (directed[SCORES] + mirrored(directed)) / 2)


def test_zarr_equals_parquet_and_is_nan_elsewhere(demo_run):
    cube = xarray.open_zarr(f"{demo_run.store}/scores.zarr")
    assert cube["pr_win_a"].chunks[0] == (1,) * 50
    cells, directed = cube.to_dataframe(KEYS), stored(demo_run, "directed")
    inside = cells.index.isin(directed.index)
    pd.testing.assert_frame_equal(cells[inside], directed[cells.columns], check_index_type=False)
    assert cells.loc[~inside, SCORES].isna().all(axis=None)


def test_rows_with_a_gap_are_flagged(demo_run, demo_study):
    scores = stored(demo_run, "directed").reset_index()
    gaps = demo_study.panel.set_index(["ccode", "year"]).isna().any(axis=1)
    a, b = (gaps.loc[pd.MultiIndex.from_frame(scores[[s, "year"]])] for s in KEYS[1:])
    assert 0 < scores["imputed"].mean() < 1
    np.testing.assert_array_equal(scores["imputed"], a.to_numpy() | b.to_numpy())


def test_the_ensemble_is_nearer_the_truth_than_the_baselines(run_cheaply, demo_run, demo_study):
    """Soldiers hurt in this world, which the demo's models rule out and the others can learn."""
    flexible = run_cheaply({"candidates.nets": {}, "scoring.years": [1950, 1999]})
    scores, events = stored(flexible, "directed").reset_index(), demo_study.events
    keys = (scores[key].to_numpy() for key in ("ccode_a", "ccode_b", "year"))
    truth = true_probabilities(load_job("demo").simulation, *keys)
    cinc = demo_run.table("imputations.parquet").groupby(["ccode", "year"])["cinc"].mean()

    def log_ratio(rows):
        a, b = (cinc.loc[pd.MultiIndex.from_frame(rows[[s, "year"]])].to_numpy() for s in KEYS[1:])
        return np.log(a / (a + b))[:, None]

    def divergence(predicted):
        return (truth * np.log(truth / predicted)).sum(axis=1).mean()

    ratio = (
        OrderedLogit().fit(log_ratio(events), events["outcome"]).predict_proba(log_ratio(scores))
    )
    null = np.bincount(events["outcome"]) / len(events)
    baseline = min(divergence(null), divergence(ratio))
    assert divergence(scores[SCORES].to_numpy()) < 0.5 * baseline
    assert divergence(stored(demo_run, "directed")[SCORES].to_numpy()) < 0.7 * baseline


def test_shuffled_outcomes_leave_no_skill(run_cheaply, with_events, demo_study):
    shuffled = np.random.default_rng(0).permutation(demo_study.events["outcome"])
    flexible = {"candidates.forest": {}, "candidates.nets": {}, "candidates.xgboost": {}}
    board = run_cheaply(with_events(shuffled) | flexible).table("leaderboard.csv")
    assert {"forest", "nets", "xgboost"} < set(board["candidate"])
    assert board["prl"].max() < 0.01


def test_the_leaderboard_follows_from_the_out_of_fold_predictions(demo_run):
    rows = demo_run.table("out_of_fold.parquet")
    happened = np.choose(
        pd.Index(SCORES).get_indexer("pr_" + rows["outcome"]), rows[SCORES].T.values
    )
    loss = pd.Series(-np.log(happened.clip(1e-14))).groupby(rows["candidate"]).mean()
    board = demo_run.table("leaderboard.csv").set_index("candidate")
    np.testing.assert_allclose(board.loc[loss.index, "cv_loss"], loss)
    np.testing.assert_allclose(
        board.loc[loss.index, "prl"], 1 - loss / loss["null_model"], atol=1e-12
    )
    assert board["weight"].sum() == pytest.approx(1)
    assert loss.idxmin() == "super_learner"
    assert board.at["super_learner_corrected", "cv_loss"] > loss["super_learner"]


def test_scoring_has_imputations_of_its_own_and_observed_values_stay(demo_run, demo_study):
    observed = np.tile(demo_study.panel["milex"], 2)
    training, scoring = (
        demo_run.table(f"{prefix}imputations.parquet")["milex"] for prefix in ("", "scoring_")
    )
    gaps = np.isnan(observed)
    np.testing.assert_array_equal(training[~gaps], observed[~gaps])
    assert (training[gaps] != scoring[gaps]).mean() > 0.9
    assert training.min() >= 0


def test_every_output_says_that_it_is_simulated(demo_run):
    tables = [path.removeprefix("tables/") for path in demo_run.files if path.startswith("tables/")]
    assert all(demo_run.table(name)["simulated"].all() for name in tables)
    assert stored(demo_run, "undirected")["simulated"].all()
    assert "SIMULATED" in xarray.open_zarr(f"{demo_run.store}/scores.zarr").attrs["title"]
    assert json.loads(demo_run.store.read("run.json"))["simulated"] is True


BROKEN = {
    "algorithm": "sklearn.neighbors.KNeighborsClassifier",
    "features": ["components"],
    "params": {"n_neighbors": 100_000},
}


def test_a_failed_candidate_is_named_and_gets_no_weight(run_cheaply):
    run = run_cheaply({"candidates.broken": BROKEN})
    failures = run.table("failures.csv")
    assert set(failures["candidate"]) == {"broken"}
    assert failures["fits"].sum() == 8
    assert failures["error"].str.contains("n_neighbors").all()
    assert run.table("leaderboard.csv").set_index("candidate").at["broken", "weight"] == 0


def test_the_run_fails_when_every_candidate_does(run_cheaply):
    without = {f"candidates.{name}": False for name in load_job(ALGORITHMS).candidates}
    with pytest.raises(RunError, match="every candidate failed"):
        run_cheaply(without | {"candidates.broken": BROKEN})


def test_a_run_records_only_the_candidates_that_it_fitted(run_cheaply):
    idle = {"stage": "other", "algorithm": "class_shares", "features": ["mine"]}
    changes = {"candidates.idle": idle, "features.mine": {"year": True}}
    assert any(
        "Not used: idle" in note for note in check_job(ALGORITHMS, overrides=changes)["notes"]
    )
    run = run_cheaply(changes)
    fitted = run.table("leaderboard.csv").query("role == 'candidate'")["candidate"]
    assert list(run.job.candidates) == list(fitted)
    assert not run.job.features
