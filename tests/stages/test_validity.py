"""Scores that do not contain the answer, and that rise with power."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.api import OLS

from doe_dask import InputError, check_job, score_table
from doe_dask.cli.summaries import run_summary
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import event_dyads
from doe_dask.scores.descriptions import codebook, methods_paragraph
from tests.stages.conftest import ALGORITHMS

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
MEMORISER = {"algorithm": "forest", "features": ["components_year"], "params": {"n_trees": 30}}


def validity(run):
    return run.table("validity.csv").set_index("check")["value"]


def super_learners_prl(run):
    return run.table("leaderboard.csv").set_index("candidate").at["super_learner", "prl"]


@pytest.mark.parametrize(("hold_out", "is_moved"), [("dyad", False), ("none", True)])
def test_a_pairs_outcomes_reach_its_scores_only_if_it_is_not_held_out(
    run_cheaply, with_events, demo_study, hold_out, is_moved
):
    """A lone candidate leaves the weights nothing to carry."""
    events, dyads = demo_study.events, event_dyads(demo_study.events)
    dyad = np.bincount(dyads).argmax()
    others = ("null_model", "capability_ratio", "ordered_logit", "knn")
    job = {f"candidates.{name}": False for name in others} | {
        "candidates.memoriser": MEMORISER | {"grid": {"mtry": [2, 6]}},
        "scoring": {"hold_out": hold_out, "years": [1950, 1999]},
        "imputations": 1,
    }
    before, after = (
        run_cheaply(job | with_events(np.where(dyads == dyad, outcome, events["outcome"]))).scores(
            directed=True
        )
        for outcome in (0, 2)
    )
    moved, of_pair = (before[SCORES] - after[SCORES]).abs(), event_dyads(before) == dyad
    assert moved[of_pair].max(axis=None) > 0.3 if is_moved else not moved[of_pair].any(axis=None)
    assert moved[~of_pair].any(axis=None)


def test_the_validity_table_describes_the_stored_scores(run_cheaply, staged_job, demo_study):
    run = run_cheaply({"scoring": {"years": [1950, 1999], "draws": 0}}, job=staged_job)
    scores, events = run.scores(directed=True), demo_study.events
    at_events = events.merge(scores, on=KEYS)[SCORES[::-1]].to_numpy()
    loss = -np.log(at_events[np.arange(len(events)), events["outcome"]]).mean()
    null = run.table("leaderboard.csv").set_index("candidate").at["null_model", "cv_loss"]
    cinc = run.table("scoring_imputations.parquet").groupby(["ccode", "year"])["cinc"].mean()
    a, b = (cinc[pd.MultiIndex.from_frame(scores[[s, "year"]])].to_numpy() for s in KEYS[:2])
    dwarfs = scores[a <= b / 100]
    assert len(dwarfs) > 10
    assert validity(run).to_dict() == pytest.approx(
        {
            "prl_at_training_events": 1 - loss / null,
            "wrong_way_share": 0,
            "dwarf_favourite_share": (dwarfs["pr_win_a"] > dwarfs["pr_win_b"]).mean(),
            "explained_by_strength": 1,
        },
        abs=2e-3,
    )


def test_the_check_of_what_ifs_catches_a_library_that_is_not_monotone(run_cheaply):
    assert validity(run_cheaply({"imputations": 1}))["wrong_way_share"] > 0.1
    assert "forest" in check_job(ALGORITHMS)["not_monotone"]


def test_the_demo_passes_its_own_checks(demo_run):
    checks = validity(demo_run)
    assert checks["wrong_way_share"] == 0
    assert checks["dwarf_favourite_share"] < 0.05
    assert checks["prl_at_training_events"] == pytest.approx(super_learners_prl(demo_run), abs=0.03)


def test_dummies_for_periods_do_not_reveal_a_held_out_outcome(
    run_cheaply, staged_job, with_events, demo_study
):
    """The outcomes are noise."""
    events, rng = demo_study.events, np.random.default_rng(0)
    outcome = rng.choice(3, len(events), p=[0.2, 0.6, 0.2])
    job = with_events(outcome) | {
        "imputations": 1,
        "scoring": {"universe": False, "years": [1950, 1999]},
    }
    run = run_cheaply(job, job=staged_job)
    scores = score_table(run, job["events"]["file"]).scores
    for years in (1, 5, 10):
        dummies = pd.get_dummies(events["year"] // years).to_numpy(float)
        for k, name in enumerate(SCORES[::-1]):
            assert abs(OLS(1.0 * (outcome == k), np.c_[scores[name], dummies]).fit().tvalues[0]) < 3


def test_a_dispute_moves_its_own_pair_no_more_than_the_others_of_its_year(
    run_cheaply, staged_job, with_events, demo_study
):
    outcome = demo_study.events["outcome"].to_numpy()
    at = np.flatnonzero((demo_study.events["year"] == 1980) & (outcome == 1))[0]
    job = {"imputations": 1, "scoring": {"draws": 0, "years": [1980, 1980]}}
    before, after = (
        run_cheaply(job | with_events(y), job=staged_job).scores(directed=True).set_index(KEYS)
        for y in (outcome, np.where(np.arange(len(outcome)) == at, 2, outcome))
    )
    moved = (after[SCORES] - before[SCORES]).abs()
    own = moved.loc[tuple(demo_study.events[KEYS].iloc[at])]
    assert own.min() > 0
    assert (own - moved.median()).max() < 0.005


def test_your_own_rows_get_the_stored_scores_of_two_stages(staged_run, tmp_path):
    stored = staged_run.scores(directed=True)
    stored[KEYS].to_csv(tmp_path / "rows.csv", index=False)
    numbers = [*SCORES, "sd_win_a", "distance"]
    by_row = score_table(staged_run, tmp_path / "rows.csv").scores
    np.testing.assert_allclose(by_row[numbers], stored[numbers], atol=1e-5)


@given(
    st.integers(0, 10**6), st.sampled_from("ab"), st.sets(st.sampled_from(COMPONENTS), min_size=1)
)
def test_more_of_any_capabilities_never_lowers_the_chance_of_being_the_winner(
    staged_run, tmp_path_factory, seed, side, components
):
    """In this world soldiers really do hurt, and many of the pairs have imputed inputs."""
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "what-ifs.csv"
    rows = staged_run.scores(directed=True)[KEYS].sample(100, random_state=rng)
    amounts = {f"{name}_{side}": 10 ** rng.uniform(-1, 8, 100) for name in sorted(components)}
    more = {name: values * 10 ** rng.exponential(0.5, 100) for name, values in amounts.items()}
    pd.concat([rows.assign(**amounts), rows.assign(**more)]).to_csv(path, index=False)
    before, after = np.split(
        score_table(staged_run, path).scores["pr_win_a_if_decided"].to_numpy(), 2
    )
    gain = (after - before) * (1 if side == "a" else -1)
    assert gain.min() > -1e-12
    assert gain.max() > 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_covariate_keeps_the_sign_that_it_declares(
    run_cheaply, staged_job, with_events, demo_study, tmp_path, sign
):
    """Those with a higher x always win, whatever is declared."""
    x = np.random.default_rng(0).normal(size=31)
    pd.DataFrame({"ccode": range(1, 31), "x": x[1:]}).to_csv(tmp_path / "x.csv", index=False)
    events = demo_study.events
    winner = 2 * (x[events["ccode_a"]] > x[events["ccode_b"]])
    table = {"file": str(tmp_path / "x.csv"), "unit": "country", "columns": {"x": {"sign": sign}}}
    job = with_events(np.where(events["outcome"] == 1, 1, winner))
    run = run_cheaply(job | {"covariates.mine": table, "scoring.draws": 0}, job=staged_job)
    (tmp_path / "rows.csv").write_text("ccode_a,ccode_b,year,x_a\n1,2,1980,-1\n1,2,1980,1\n")
    low, high = score_table(run, tmp_path / "rows.csv").scores["pr_win_a_if_decided"]
    assert high - low > 0.3 if sign > 0 else high <= low


@pytest.fixture
def coin_flips(tmp_path, demo_study):
    """Overrides under which flexible candidates learn from these events."""
    wars = demo_study.events.query("1980 <= year <= 1990").drop_duplicates(["ccode_a", "ccode_b"])
    wars = wars.query("ccode_a < ccode_b and ccode_a % 10 != 7 and ccode_b % 10 != 7")[KEYS]
    won = np.random.default_rng(0).random(len(wars)) < 0.5

    def overrides(listed, **more):
        listed(wars.assign(outcome=np.where(won, "win_a", "win_b"))).to_csv(
            tmp_path / "wars.csv", index=False
        )
        return {
            "events": {"file": str(tmp_path / "wars.csv")},
            "candidates.memoriser": MEMORISER,
            "scoring.universe": False,
            "imputations": 1,
            **more,
        }

    return overrides


@pytest.mark.parametrize("hold_out", ["dyad", "none"])
def test_a_war_listed_yearly_and_from_both_sides_gives_no_skill(run_cheaply, coin_flips, hold_out):
    def repeated(wars):
        mirrored = wars.rename(columns={"ccode_a": "ccode_b", "ccode_b": "ccode_a"})
        mirrored = mirrored.replace({"outcome": {"win_a": "win_b", "win_b": "win_a"}})
        return pd.concat([w.assign(year=w["year"] + k) for w in (wars, mirrored) for k in range(4)])

    run = run_cheaply(coin_flips(repeated, **{"scoring.hold_out": hold_out}))
    assert super_learners_prl(run) < 0.1
    assert validity(run)["repeated_events"] == len(run.table("events.parquet")) * 7 / 8


@pytest.mark.parametrize("hold_out", ["dyad", "none"])
def test_a_class_of_one_event_gives_no_skill(run_cheaply, coin_flips, hold_out):
    def one_unclear(wars):
        return wars.assign(outcome=["unclear", *wars["outcome"][1:]])

    assert (
        super_learners_prl(run_cheaply(coin_flips(one_unclear, **{"scoring.hold_out": hold_out})))
        < 0.05
    )


def test_the_null_model_does_not_beat_itself(run_cheaply, tmp_path, data_dir):
    """MID 5.0 has one win by A in these years."""
    (tmp_path / "job.toml").write_text("""
        imputations = 1
        data.years = [2000, 2014]
        scoring.universe = false
        candidates.null_model = { algorithm = "class_shares", features = ["constant"] }""")
    run = run_cheaply({}, job=tmp_path / "job.toml", data=data_dir)
    assert run.table("outcomes.csv").set_index("outcome").at["win_a", "count"] == 1
    assert super_learners_prl(run) == pytest.approx(0, abs=1e-12)
    assert validity(run)["prl_at_training_events"] == pytest.approx(0, abs=1e-9)


def test_no_side_is_sure_to_lose_for_want_of_disputes(
    run_cheaply, staged_job, with_events, demo_study
):
    """With one win by A, the models that hold its pair out have seen none."""
    outcomes = np.minimum(demo_study.events["outcome"].to_numpy(), 1)
    with pytest.raises(InputError, match="nothing can be learned about who wins"):
        check_job(staged_job, overrides=with_events(outcomes))
    outcomes = np.r_[2, np.zeros(8, int), np.ones(len(outcomes) - 9, int)]
    job = with_events(outcomes) | {"scoring.draws": 0, "imputations": 1}
    assert "Only 9 of the events" in check_job(staged_job, overrides=job)["notes"][0]
    scores = run_cheaply(job, job=staged_job).scores(directed=True)
    of_pair = scores[event_dyads(scores) == event_dyads(demo_study.events)[0]]
    assert (of_pair["pr_win_a"] / of_pair["pr_win_b"]).between(0.1, 0.5).all() and len(of_pair)


def test_a_first_stage_that_sees_states_and_later_disputes_is_named(staged_job):
    mine = {"stage": "decided", "algorithm": "contest", "features": ["log_shares_year"]}
    assert check_job(staged_job)["singling_out_states"] == []
    assert check_job(staged_job, overrides={"candidates.mine": mine})["singling_out_states"] == [
        "mine"
    ]


@pytest.mark.parametrize("change", [{"features": ["components"]}, {"algorithm": "ordered_logit"}])
def test_even_a_line_through_later_disputes_is_named(staged_job, change):
    overrides = {"candidates.period_and_pair": change}
    assert check_job(staged_job, overrides=overrides)["singling_out_states"] == ["period_and_pair"]


def test_the_methods_paragraph_says_what_the_candidates_are(staged_run):
    text = " ".join(methods_paragraph(staged_run).split())
    facts = (
        "the model is a contest in which",
        "share of the world's total",
        "never lowers",
        "explain",
    )
    assert [fact for fact in facts if fact not in text] == []


def test_whatever_describes_the_scores_says_that_they_share_the_curve(staged_run):
    texts = codebook(staged_run, "directed", {}, []), methods_paragraph(staged_run)
    for text in (*texts, run_summary(staged_run), staged_run._repr_html_()):
        assert "smooth curve of the year" in " ".join(text.split())
