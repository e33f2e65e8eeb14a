"""Strengths, the inputs' weights, the parts of a score, and the errors of what-ifs."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from typer.testing import CliRunner

from benchmarks.strength import gains_from_doubling
from doe_dask import InputError, archive_scores, explain_dyad, open_run, score_table, show_dyad
from doe_dask.cli import app
from doe_dask.cli.summaries import run_summary
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import event_dyads
from doe_dask.scores.what_if import StoredModels, why_no_errors
from doe_dask.store.run import Run
from doe_dask.store.strengths import explained, explained_share, rate_states, strength_notice

KEYS = ["ccode_a", "ccode_b", "year"]
LONE_LOGIT = """
imputations = 1
folds = 3
simulation = {}
scoring = { years = [1989, 1992], draws = 3, hold_out = "none" }
[candidates.period]
stage = "decided"
algorithm = "pair_logit"
features = ["year"]
[candidates.logit]
stage = "winner"
algorithm = "sklearn.linear_model.LogisticRegression"
features = ["log_shares_year"]
standardise = true
[covariates.states]
file = "states.csv"
unit = "country"
columns = { regime = { type = "categorical" }, height = {} }
[covariates.pairs]
file = "pairs.csv"
unit = "directed-dyad"
columns = { near = { type = "binary" } }
"""


def without(run, *endings):
    """As a release that did not write these files would have left it."""
    older = Run(run.store, run.manifest)
    older.files = {path: entry for path, entry in run.files.items() if not path.endswith(endings)}
    return older


def contest(strength, advantage):
    win_a = expit(strength[:, None] - strength + advantage)
    return 0.2 * win_a, 0.2 * (1 - win_a)


@given(st.integers(0, 999), st.integers(2, 40))
def test_an_index_is_recovered_with_its_zero_at_the_five_strongest(seed, n):
    truth = np.random.default_rng(seed).normal(size=n)
    rating = rate_states(*contest(truth, 0))
    np.testing.assert_allclose(rating.strength, truth - np.sort(truth)[-5:].mean(), atol=1e-12)
    assert explained([rating]) == (pytest.approx(1), n * (n - 1))


@given(st.integers(0, 999))
def test_small_states_that_join_make_nobody_stronger(seed):
    rng = np.random.default_rng(seed)
    old, new = rng.uniform(-2, 0.3, 89), rng.uniform(-2, -1.5, 18)
    before, after = (rate_states(*contest(s, 0.5)).strength for s in (old, np.r_[old, new]))
    assert np.abs(after[:89] - before).max() < 0.02


@given(st.integers(0, 999), st.integers(2, 12))
def test_better_odds_against_anyone_never_lower_a_strength(seed, n):
    rng = np.random.default_rng(seed)
    win_a, win_b = rng.random((2, n, n))
    before = rate_states(win_a, win_b).strength[0]
    win_a[0] *= 1 + rng.exponential(size=n) * rng.integers(2, size=n)
    win_b[:, 0] *= 1 + rng.exponential(size=n) * rng.integers(2, size=n)
    assert rate_states(win_a, win_b).strength[0] >= before - 1e-12


def test_no_capability_lowers_a_strength(staged_run):
    gains = gains_from_doubling(staged_run, 1980, 25)
    assert gains.min() > -1e-9 and np.median(gains) > 0


def test_strengths_are_the_least_squares_fit_to_the_undirected_log_odds(staged_run):
    total = left = 0
    for year, strengths in staged_run.strengths().groupby("year"):
        scores = staged_run.scores(directed=False, years=[year])
        y = np.log(scores["pr_win_a"] / scores["pr_win_b"]).to_numpy()
        X = pd.get_dummies(scores["ccode_a"], dtype=float) - pd.get_dummies(scores["ccode_b"])
        fitted = X.to_numpy(float) @ np.linalg.lstsq(X.to_numpy(float), y, rcond=None)[0]
        np.testing.assert_allclose(X.to_numpy(float) @ strengths["strength"], fitted, atol=1e-9)
        total, left = total + y @ y, left + np.square(y - fitted).sum()
    assert explained_share(staged_run) == pytest.approx(1 - left / total)
    assert strength_notice(staged_run) in run_summary(staged_run)


def test_a_folder_that_stores_no_strengths_gives_the_same(staged_run):
    older = without(staged_run, "strengths.parquet", "strength_draws.parquet", "validity.csv")
    for draw in (None, 1, 6):
        pd.testing.assert_frame_equal(older.strengths(draw), staged_run.strengths(draw), atol=2e-3)
    assert explained_share(older) == pytest.approx(explained_share(staged_run))
    draws = [staged_run.strengths(draw)["strength"] for draw in range(1, 7)]
    np.testing.assert_allclose(staged_run.strengths()["se_strength"], np.std(draws, 0, ddof=1))
    with pytest.raises(InputError, match="draws 1 to 6, and not 7"):
        staged_run.strengths(7)


@pytest.mark.parametrize("version", [1, 2])
def test_released_folders_have_strengths_and_explanations(version, tmp_path):
    with zipfile.ZipFile(Path(__file__).parents[1] / f"store/format_{version}.zip") as zipped:
        zipped.extractall(tmp_path)
    run = open_run(next(tmp_path.rglob("run.json")).parent)
    files, strengths = set(tmp_path.rglob("*")), run.strengths()
    assert strengths["strength"].notna().all()
    assert strengths["se_strength"].notna().all() == bool(run.job.scoring.draws)
    row = run.scores(directed=True).iloc[0]
    found = explain_dyad(run, *row[KEYS])
    assert sum(found.parts.values()) == pytest.approx(np.log(row["pr_win_a"] / row["pr_win_b"]))
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize("draws", [False, True])
def test_an_archive_keeps_the_strengths_and_their_errors(staged_run, tmp_path, draws):
    archive = open_run(archive_scores(staged_run, tmp_path / "a.zip", draws=draws).out)
    pd.testing.assert_frame_equal(archive.strengths(), staged_run.strengths())
    if draws:
        pd.testing.assert_frame_equal(archive.strengths(2), staged_run.strengths(2))
    else:
        with pytest.raises(InputError, match="Ask for an archive"):
            archive.strengths(2)


def test_a_library_without_one_index_is_said_to_have_none(run_cheaply):
    others = ("null_model", "capability_ratio", "ordered_logit", "knn")
    neighbours = {"algorithm": "knn", "features": ["components_year"], "params": {"k": 3}}
    job = {"imputations": 1, "scoring.draws": 2, "candidates": {"neighbours": neighbours}}
    run = run_cheaply(job | {f"candidates.{name}": False for name in others})
    assert "explain only" in run_summary(run)
    found = explain_dyad(run, 1, 2, 1982)
    assert sum(found.parts.values()) == pytest.approx(found.log_odds)
    assert run.table("component_weights.csv")["se"].gt(0).all()


def test_outcomes_without_winners_are_refused(run_cheaply, demo_study, tmp_path):
    events = demo_study.events[KEYS].assign(
        outcome=np.where(demo_study.events["outcome"], "x", "y")
    )
    events.to_csv(tmp_path / "events.csv", index=False)
    table = {"file": str(tmp_path / "events.csv"), "classes": ["x", "y"], "swaps": []}
    run = run_cheaply({"events": table})
    for refused in (run.strengths, lambda: explain_dyad(run, 1, 2, 1982)):
        with pytest.raises(InputError, match="name no winner"):
            refused()
    assert not run.has_table("component_weights.csv")
    assert not show_dyad(run, "1+3", 2).filter(like="change").size


@pytest.mark.parametrize("directed", [True, False])
def test_the_parts_add_up_to_the_stored_score(staged_run, demo_study, directed, monkeypatch):
    monkeypatch.setattr("doe_dask.api.explaining._ROUNDING", 1e-9)
    scores = staged_run.scores(directed=directed)
    scores["held_out"] = np.isin(event_dyads(scores), event_dyads(demo_study.events))
    rows = scores.groupby(["held_out", "imputed"]).head(1)
    assert len(rows) == 4
    for row in rows.itertuples():
        found = explain_dyad(staged_run, row.ccode_a, row.ccode_b, row.year, directed=directed)
        assert list(found.parts) == [*COMPONENTS, "initiator"]
        stored = np.log(row.pr_win_a / row.pr_win_b)
        assert sum(found.parts.values()) == pytest.approx(stored, abs=1e-12)
        assert bool(found.imputed) == row.imputed
        assert directed or found.parts["initiator"] == pytest.approx(0, abs=1e-12)


def test_the_command_prints_parts_that_add_up_and_marks_what_is_imputed(staged_run):
    row = staged_run.scores(directed=True).query("imputed").iloc[0]
    command = [str(word) for word in ("explain", staged_run.store, *row[KEYS[:2]], "--year")]
    text, as_json = (
        CliRunner().invoke(app, [*command, str(row["year"]), *more]).stdout
        for more in ([], ["--json"])
    )
    lines = [line for line in text.splitlines() if line[-6:-5] in ("+", "-")]
    *parts, total = (float(line[-6:]) for line in lines)
    assert len(parts) == 7 and sum(parts) == pytest.approx(total)
    found = json.loads(as_json)
    assert total == round(found["log_odds"], 3)
    assert sum("*" in line for line in lines) == len(found["imputed"]) > 0


def test_parts_and_weights_are_a_logits_coefficients(run_cheaply, tmp_path):
    rng, codes = np.random.default_rng(0), np.arange(1, 31)
    states = pd.DataFrame({"ccode": codes, "regime": np.array(list("pqr"))[codes % 3]})
    states.assign(height=rng.normal(0, 2, 30)).to_csv(tmp_path / "states.csv", index=False)
    pairs = [(a, b, int(a + b == 3 or a * b % 7 == 0)) for a in codes for b in codes if a != b]
    pd.DataFrame(pairs, columns=[*KEYS[:2], "near"]).to_csv(tmp_path / "pairs.csv", index=False)
    (tmp_path / "job.toml").write_text(LONE_LOGIT)
    run = run_cheaply({}, job=tmp_path / "job.toml")
    [(_, scorer)] = StoredModels(run).by_era(np.array([1990]))
    [member] = [m for m in scorer.model.members if m.stage == "winner"]
    learner = scorer.load(member.learner)
    terms = scorer.model.terms[member.features]
    at = logit(learner.predict_rows(np.r_[np.zeros((1, len(terms))), np.eye(len(terms))])[:, 1])
    slope = {(t.variable, t.side, t.degree): b for t, b in zip(terms, at[1:] - at[0], strict=True)}

    def net(name, level=0):
        return (slope[name, "a", level] - slope[name, "b", level]) / 2

    weights = run.table("component_weights.csv")
    assert set(weights["era"]) == {"1989-1990", "1991-1992"} and (weights["se"] > 0).all()
    effect = weights.groupby(["input", "change"])["effect"].mean()
    assert effect["near", "from 0 to 1"] == pytest.approx(slope["near", "pair", 0])
    assert effect["height", "raised by 2"] == pytest.approx(2 * net("height"), abs=5e-3)
    assert effect["milex", "doubled"] == pytest.approx(np.log(2) * net("milex"), rel=0.02)
    between = net("regime", 2) - net("regime", 0)
    assert effect["regime", "from p to r"] == pytest.approx(between, abs=5e-3)

    found = explain_dyad(run, 1, 2, 1990)
    assert found.values["regime"] == {"a": "q", "b": "r"}
    assert found.parts["near"] == pytest.approx(slope["near", "pair", 0])
    assert found.parts["regime"] == pytest.approx(net("regime", 1) - net("regime", 2))
    height, milex = found.values["height"], found.values["milex"]
    assert found.parts["height"] == pytest.approx(net("height") * (height["a"] - height["b"]))
    ratio = np.log(milex["a"] / milex["b"])
    assert found.parts["milex"] == pytest.approx(net("milex") * ratio, rel=0.02)


def test_a_coalition_is_explained_though_a_covariate_of_the_pair_is_imputed(
    run_cheaply, staged_job, demo_study, tmp_path, monkeypatch
):
    monkeypatch.setattr("doe_dask.api.explaining._ROUNDING", 1e-9)
    states = demo_study.panel[["ccode", "year", "cinc"]]
    pairs = states.merge(states, on="year", suffixes=("_a", "_b")).query("ccode_a != ccode_b")
    trade = np.log(pairs["cinc_a"]).where(pairs["ccode_b"] != 2)
    pairs[KEYS].assign(trade=trade).to_csv(tmp_path / "trade.csv", index=False)
    table = {"file": str(tmp_path / "trade.csv"), "unit": "directed-dyad-year"}
    job = {"covariates.pairs": table | {"columns": {"trade": {}}}, "scoring.draws": 0}
    run = run_cheaply(job | {"folds": 2, "scoring.years": [1980, 1980]}, job=staged_job)
    for directed in (True, False):
        found = explain_dyad(run, "1+3", 2, 1980, directed=directed)
        assert found.imputed["trade"] == ["pair"] and found.parts["trade"]


@pytest.fixture
def scored(tmp_path):
    def score(run, rows, **options):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return score_table(run, tmp_path / "rows.csv", **options).scores

    return score


@pytest.mark.parametrize("directed", [True, False])
def test_a_what_if_has_its_change_and_both_errors(staged_run, scored, directed):
    stored = staged_run.scores(directed=directed, years=[1980])
    real = scored(staged_run, stored[KEYS], directed=directed)
    assert not real[["change_if_decided", "se_change_if_decided"]].any(axis=None)
    ratio = real["se_win_a_if_decided"].mean() / stored["se_win_a_if_decided"].mean()
    assert 0.75 < ratio < 1.25

    what_if = scored(staged_run, stored[KEYS].assign(milex_a=1e7), directed=directed)
    change = what_if["pr_win_a_if_decided"] - real["pr_win_a_if_decided"]
    np.testing.assert_allclose(what_if["change_if_decided"], change, atol=1e-12)
    # The same draws give both chances, so a small change is known better than either of them.
    observed = staged_run.table("observed.parquet").query("year == 1980").set_index("ccode")
    nudged = stored[KEYS].assign(milex_a=1.1 * stored["ccode_a"].map(observed["milex"]))
    small = scored(staged_run, nudged.dropna(), directed=directed)
    assert 0 < small["se_change_if_decided"].mean() < small["se_win_a_if_decided"].mean() / 4


@pytest.mark.parametrize("directed", [True, False])
def test_a_coalitions_change_is_from_its_first_named_member(staged_run, scored, directed):
    options = {"years": [1980], "directed": directed}
    rows = pd.DataFrame({"ccode_a": 2, "ccode_b": ["1+3", "3+1"], "year": 1980})
    table = scored(staged_run, rows, directed=directed)
    assert table["pr_win_a_if_decided"].nunique() == 1
    assert table["change_if_decided"].nunique() == 2
    for side, (_, row) in zip(rows["ccode_b"], table.iterrows(), strict=True):
        joined, alone = (show_dyad(staged_run, 2, b, **options).iloc[0] for b in (side, side[0]))
        change = joined["pr_win_a_if_decided"] - alone["pr_win_a_if_decided"]
        for found in joined, row:
            assert found["change_if_decided"] == pytest.approx(change, abs=1e-6)
            assert min(-change, found["se_change_if_decided"], found["se_win_a_if_decided"]) > 0
        command = ["show", str(staged_run.store), "2", side, "--year", "1980"]
        said = CliRunner().invoke(app, command).stdout
        assert f"({side[0]}), the first-named members" in said


def test_the_draws_of_own_rows_are_stretched_as_the_stored_ones_are(staged_run, scored):
    stored = staged_run.scores(directed=True, years=[1980])
    held = staged_run.table("events.parquet")
    free = ~np.isin(event_dyads(stored), event_dyads(held))
    errors = scored(staged_run, stored[KEYS])["se_win_a_if_decided"]
    ratio = (errors / stored["se_win_a_if_decided"])[free]
    assert ratio.median() == pytest.approx(1, abs=0.03)
    # A row's error does not depend on the other rows of its table.
    rows = pd.concat([stored[KEYS].head(1), stored[KEYS].head(1).assign(year=1979)])
    assert scored(staged_run, rows)["se_win_a_if_decided"].iloc[0] == pytest.approx(errors[0])


@pytest.mark.parametrize("prl", [-0.016, 0.0, 0.1])
def test_a_run_says_if_it_does_not_beat_the_null_model(staged_run, monkeypatch, prl):
    board, table = staged_run.table("leaderboard.csv"), staged_run.table
    board.loc[board["candidate"] == "super_learner_corrected", "prl"] = prl
    monkeypatch.setattr(
        staged_run, "table", lambda n: board if n == "leaderboard.csv" else table(n)
    )
    assert ("does not beat the null model" in run_summary(staged_run)) == (prl <= 0)


def test_a_row_without_states_has_an_error_but_no_change(staged_run, scored):
    inputs = {f"{name}_{side}": [1000] for name in COMPONENTS for side in "ab"}
    row = scored(staged_run, pd.DataFrame({"year": 1980, **inputs})).iloc[0]
    assert row["se_win_a_if_decided"] > 0
    assert row[["change_if_decided", "se_change_if_decided"]].isna().all()


def test_without_the_draws_models_the_change_has_no_error_and_that_is_said(staged_run, monkeypatch):
    older = without(staged_run, "draws.json")
    monkeypatch.setattr("doe_dask.open_run", lambda _: older)
    said = CliRunner().invoke(app, ["show", "RUN", "1+3", "2", "--year", "1980"]).stdout
    assert "did not keep its draws' models" in said
    assert " change_if_decided" in said and "se_" not in said


def test_a_run_without_a_universe_is_told_what_would_give_it_errors(run_cheaply):
    [why] = why_no_errors(run_cheaply({"scoring.universe": False, "scoring.draws": 2}))
    assert why.endswith("again with --set scoring.universe=true.")


def test_a_draws_model_is_checked_when_it_is_loaded(staged_run, monkeypatch):
    from doe_dask.scores import what_if

    sound = what_if.drawn_at
    monkeypatch.setattr(what_if, "drawn_at", lambda *given: sound(*given) + 0.01)
    with pytest.raises(InputError, match="no longer gives the predictions"):
        show_dyad(staged_run, "1+3", 2, years=[1980])


def test_a_refused_coalition_names_the_member(demo_run, scored):
    years = demo_run.table("observed.parquet").query("ccode == 4")["year"]
    lifetime = rf"\(4\) is a state in {years.min()}-{years.max()}"
    with pytest.raises(InputError, match=rf"there is no \w+ \(4\) in .*{lifetime}\.$"):
        show_dyad(demo_run, "1+4", 2, years=[1950])
    with pytest.raises(InputError, match="1700 is not a scored year"):
        show_dyad(demo_run, "1+4", 2, years=[1700])
    rows = pd.DataFrame({"ccode_a": ["1+3", "1+4"], "ccode_b": 2, "year": 1950})
    with pytest.raises(InputError, match=f"row 3.*{lifetime}"):
        scored(demo_run, rows)
    with pytest.raises(InputError, match=r"row 2.*same state twice: \w+ \(3\)"):
        scored(demo_run, rows.assign(ccode_b=3))
