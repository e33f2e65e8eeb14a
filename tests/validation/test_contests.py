"""DOE, CINC and Beckley's measure, each asked who wins."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import log_loss, roc_auc_score

from doe_dask import evaluate_job
from doe_dask.cli.summaries import evaluation_summary
from doe_dask.common.messages import Listener
from doe_dask.data import downloads, simulate
from doe_dask.data.contests import read_contests
from doe_dask.ensemble.candidates import BASELINES, NULL_MODEL
from doe_dask.job.input_schema import Simulation
from doe_dask.report.sections import evaluation
from doe_dask.stages.session import read_inputs
from doe_dask.validation.contests import contest_trials

NMC, MIDA, MIDB = "nmc.csv", "mida.csv", "midb.csv"
WARS, GDP, MAJORS = "Inter-StateWarData_v4.0.csv", "cw_gdppop.csv", "majors2024.csv"
TABLE, PREDICTIONS = "evaluation_contests.csv", "evaluation_contest_predictions.parquet"
CHANCE = "pr_win_a_if_decided"
JOB = {
    "data": {"capabilities": NMC, "disputes": MIDA, "participants": MIDB},
    "folds": 2,
    "evaluation": {"schemes": ["dyad"], "folds": 3, "repeats": 2},
}


class Notices(Listener):
    def __init__(self):
        self.heard = []

    def notice(self, message):
        self.heard.append(message)


@pytest.fixture(autouse=True)
def _quick_and_offline(monkeypatch, tmp_path):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    null_model = {NULL_MODEL: BASELINES[NULL_MODEL]}
    monkeypatch.setattr("doe_dask.stages.evaluating.usable", lambda baselines: null_model)
    monkeypatch.setattr(downloads, "read_bytes", lambda url: pytest.fail(f"downloaded {url}"))
    monkeypatch.setenv("DOE_CACHE", str(tmp_path / "cache"))


def war(number, year, a, b, a_won, end=None):
    rows = [(code, 1, 1, 2 - a_won) for code in a] + [(code, 2, 2, 1 + a_won) for code in b]
    table = pd.DataFrame(rows, columns=["ccode", "Side", "Initiator", "Outcome"])
    return table.assign(WarNum=number, StartYear1=year, EndYear1=end or year, EndYear2=-8)


@pytest.fixture
def files():
    """An invented world, in which the larger CINC tends to win."""
    rng, world = np.random.default_rng(0), Simulation(states=14, years=[1950, 1989], disputes=700)
    nmc, mida, midb = (pd.read_csv(io.BytesIO(f)) for f in simulate.simulated_files(world).values())
    sides = midb.merge(nmc, left_on=["ccode", "styear"], right_on=["ccode", "year"])
    power = np.log(sides.groupby(["dispnum", "sidea"])["cinc"].sum()).unstack()
    a_won = rng.logistic(size=len(mida)) < 0.6 + 0.7 * (power[1] - power[0]).to_numpy()
    mida["outcome"] = np.where(rng.random(len(mida)) < 0.2, 5, np.where(a_won, 1, 2))
    lasting = nmc.groupby("ccode").size().loc[lambda years: years == 40].index.to_numpy()
    wars = [
        war(k, 1950 + k, *np.split(rng.permutation(lasting)[:4], [1 + k % 3]), k % 3 > 0)
        for k in range(1, 31)
    ]
    gdp = nmc[["ccode", "year"]].assign(pwtrgdp=nmc["cinc"] * 1e6)
    gdp["mrgdppc"] = rng.lognormal(8, 1, len(gdp))
    majors = pd.DataFrame({"ccode": lasting[:3], "styear": [1950, 1950, 1970], "endyear": 1985})
    return {NMC: nmc, MIDA: mida, MIDB: midb, WARS: pd.concat(wars), GDP: gdp, MAJORS: majors}


@pytest.fixture
def save(tmp_path):
    def save(files):
        shutil.rmtree(folder := tmp_path / "data", ignore_errors=True)
        folder.mkdir()
        for name, table in files.items():
            table.to_csv(folder / name, index=False)
        return str(folder)

    return save


@pytest.fixture
def evaluate(tmp_path, client, save):
    def evaluate(files, overrides=None, replace=True, **options):
        options |= {"data": save(files), "overrides": JOB | (overrides or {}), "cluster": client}
        return evaluate_job("latest", tmp_path / "run", replace=replace, **options)

    return evaluate


def read(folder, overrides=JOB):
    inputs = read_inputs("latest", folder, overrides)
    return inputs, read_contests(inputs.job, inputs.study, str(folder), Listener())


def test_the_figures_are_those_of_statsmodels_and_scikit_learn(evaluate, files):
    gdp = files[GDP]
    files[GDP] = gdp[gdp["ccode"] != 5]  # so that Beckley's measure predicts fewer contests
    run = evaluate(files)
    table, predicted = run.table(TABLE).set_index(["kind", "measure"]), run.table(PREDICTIONS)
    assert list(table.index.unique("kind")) == ["bilateral", "multilateral", "wars", "all"]
    assert table.loc[("all", "beckley"), "contests"] < table.loc[("all", "doe"), "contests"]
    predicted["loss"] = -np.log(predicted[CHANCE].where(predicted["a_won"], 1 - predicted[CHANCE]))
    predicted["pair"] = np.sort(predicted[["ccode_a", "ccode_b"]], axis=1) @ [1000, 1]
    for (kind, measure), row in table.iterrows():
        rows = predicted[(predicted["kind"] == kind) | (kind == "all")]
        own = rows[rows["measure"] == measure]
        aucs = [roc_auc_score(one["a_won"], one[CHANCE]) for _, one in own.groupby("repeat")]
        expected = len(own) / 2, log_loss(own["a_won"], own[CHANCE]), np.mean(aucs)
        assert tuple(row[["contests", "loss", "auc"]]) == pytest.approx(expected)
        losses = rows.pivot_table("loss", ["kind", "contest", "pair"], "measure")
        for rival in {"cinc", "beckley"} - {measure}:
            gap = (losses[measure] - losses[rival]).dropna()
            pairs = {"groups": gap.index.get_level_values("pair").to_numpy()}
            fit = sm.OLS(gap.to_numpy(), np.ones(len(gap))).fit(cov_type="cluster", cov_kwds=pairs)
            ours = row[f"loss_less_{rival}"], row[f"se_less_{rival}"]
            assert ours == pytest.approx((fit.params[0], fit.bse[0]))

    # CINC's chances are near a logit on the ratio of the summed sides, with an intercept.
    nmc, midb = files[NMC], files[MIDB]
    sides = midb.merge(nmc, left_on=["ccode", "styear"], right_on=["ccode", "year"])
    power = np.log(sides.groupby(["dispnum", "sidea"])["cinc"].sum()).unstack()
    cinc = predicted.query("measure == 'cinc' and kind != 'wars'")
    X = sm.add_constant((power[1] - power[0])[cinc["contest"]].to_numpy())
    logit = sm.Logit(cinc["a_won"].to_numpy(float), X).fit(disp=False)
    gaps = (cinc[CHANCE] - logit.predict()).abs().groupby(cinc["kind"]).mean()
    assert gaps.max() < 0.04

    hits = []
    for year, states in nmc[nmc["year"] <= 1985].groupby("year"):
        majors = files[MAJORS].query(f"styear <= {year}")["ccode"]
        hits += list(states.nlargest(len(majors), "cinc")["ccode"].isin(majors))
    assert table.loc[("all", "cinc"), "major_share"] == pytest.approx(np.mean(hits))


def test_no_outcome_of_a_war_or_of_its_disputes_reaches_its_prediction(evaluate, files):
    wars, mida, midb = files[WARS], files[MIDA], files[MIDB]
    fought = wars[wars["WarNum"] == 13]  # two against two, in 1963
    a, b = (fought.loc[fought["Side"] == side, "ccode"] for side in (1, 2))
    opposed = set(midb["dispnum"][midb["ccode"].isin(a)]) & set(
        midb["dispnum"][midb["ccode"].isin(b)]
    )
    near = (
        mida["dispnum"].isin(opposed) & mida["styear"].between(1957, 1969) & (mida["outcome"] < 5)
    )
    assert near.sum() >= 4
    before = evaluate(files).table(PREDICTIONS)
    files[MIDA] = mida.assign(outcome=mida["outcome"].mask(near, 3 - mida["outcome"]))
    files[WARS] = wars.assign(
        Outcome=wars["Outcome"].mask(wars["WarNum"] == 13, 3 - wars["Outcome"])
    )
    after = evaluate(files).table(PREDICTIONS)

    same, is_war = before[CHANCE] == after[CHANCE], before["kind"] == "wars"
    the_war = is_war & (before["contest"] == 13)
    assert the_war.sum() == 6  # three measures, two repeats
    assert (before["a_won"] != after["a_won"])[the_war].all()
    assert same[the_war].all()
    assert (same.groupby(before["measure"]).mean() < 0.6).all()


def test_training_lacks_the_leading_pair_and_other_opposed_pairs_within_six_years(files, save):
    files[WARS] = war(1, 1966, *np.split(files[WARS]["ccode"].to_numpy()[:4], 2), True, end=1969)
    inputs, contests = read(save(files), JOB | {"evaluation.folds": 100})
    [row] = np.flatnonzero(contests.table["kind"] == "wars")
    (lead_a, *a), (lead_b, *b) = contests.members[row].tolist()
    events = inputs.study.events
    pair = events[["ccode_a", "ccode_b"]].apply(frozenset, axis=1)
    opposed = pair.isin([frozenset((i, j)) for i in (lead_a, *a) for j in (lead_b, *b)])
    near = (events["end_year"] >= 1960) & (events["year"] <= 1975)
    barred = (pair == frozenset((lead_a, lead_b))) | (opposed & near)
    trials = contest_trials(inputs.job, inputs.study, contests)
    for trial in trials:
        np.testing.assert_array_equal(trial.rows, range(len(contests.table)))
        [training] = [kept for kept, held_out in trial.splits if row in held_out]
        assert not barred[training].any()
        assert opposed[training].any()
    assert list(trials[0].splits[0][1]) != list(trials[1].splits[0][1])


def test_the_candidates_for_a_decision_have_no_say_in_who_wins(evaluate, files, monkeypatch):
    quick = evaluate(files).table(PREDICTIONS)
    monkeypatch.setattr("doe_dask.stages.evaluating.for_winners_only", lambda library: library)
    whole = evaluate(files, {"evaluation.repeats": 1}).table(PREDICTIONS)
    np.testing.assert_allclose(quick.query("repeat == 1")[CHANCE], whole[CHANCE], atol=1e-5)


def test_files_that_are_absent_or_bad_are_named_and_count_once_they_appear(evaluate, files):
    notices, once = Notices(), {"evaluation.repeats": 1}
    few = {name: files[name] for name in (NMC, MIDA, MIDB)} | {GDP: files[GDP].iloc[:, :3]}
    run = evaluate(few, once, listener=notices)
    assert set(run.table(TABLE)["measure"]) == {"doe", "cinc"}
    assert "wars" not in set(run.table(TABLE)["kind"])
    assert any("Beckley" in text and "no column 'mrgdppc'" in text for text in notices.heard)
    [shown] = [b for b in evaluation.section(run).blocks if "measure of power" in repr(b)]
    for text in (evaluation_summary(run), shown.note):
        assert f"{WARS} in the data folder would add wars." in text
        assert "Resort to War" not in text

    evaluate(few, once, replace=False, listener=notices)
    assert "are complete" in notices.heard[-1]
    run = evaluate(files, once, replace=False)
    assert "wars" in set(run.table(TABLE)["kind"])
    assert {WARS, GDP, MAJORS} < {source.name for source in run.manifest.all_inputs}
    assert "would add" not in evaluation_summary(run)
    assert all(work in evaluation_summary(run) for work in ("Resort to War", "Power of Nations"))


def test_a_past_only_job_predicts_each_contest_from_what_had_ended(evaluate, files):
    job, mida = {"past_only.refit": 10, "evaluation.schemes": ["forward"]}, files[MIDA]
    run = evaluate(files, job | {"evaluation.repeats": 1})
    before, later = run.table(PREDICTIONS), (mida["endyear"] >= 1970) & (mida["outcome"] < 5)
    assert "major_share" not in run.table(TABLE)
    files[MIDA] = mida.assign(outcome=mida["outcome"].mask(later, 3 - mida["outcome"]))
    after = evaluate(files, job | {"evaluation.repeats": 1}).table(PREDICTIONS)
    assert before["year"].min() == 1960
    np.testing.assert_array_equal(before[CHANCE] == after[CHANCE], before["year"] < 1980)


def test_a_covariate_need_cover_only_the_years_of_the_events(evaluate, files):
    codes = files[NMC]["ccode"].unique()
    pairs = [(a, b, t) for a in codes for b in codes[codes > a] for t in range(1950, 1976)]
    files["near.csv"] = pd.DataFrame(pairs, columns=["ccode_a", "ccode_b", "year"])
    files["near.csv"]["near"] = (files["near.csv"]["ccode_b"] % 2).astype(int)
    near = {"file": "near.csv", "unit": "undirected-dyad-year", "columns": {"near": {}}}
    years = {"data.years": [1950, 1975], "scoring.years": [1950, 1975]}
    run = evaluate(files, {"covariates.near": near, "evaluation.repeats": 1, **years})
    assert run.table(PREDICTIONS).query("kind == 'wars'")["year"].max() == 1975
    assert run.table(TABLE)["major_share"].count() == 3


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # no held-out dispute has a winner
def test_too_little_to_fit_costs_the_comparison_and_not_the_evaluation(evaluate, files):
    mida, notices = files[MIDA], Notices()
    files[MIDA] = mida.assign(outcome=mida["outcome"].mask(mida["styear"] >= 1960, 5))
    del files[WARS]
    job = {"past_only.refit": 10, "past_only.min_events": 50, "evaluation.schemes": ["forward"]}
    run = evaluate(files, job | {"evaluation.repeats": 1}, listener=notices)
    assert run.has_table("evaluation.csv")
    assert not run.has_table(TABLE)
    assert any("not compared: no contest follows" in text for text in notices.heard)


def test_real_states_files_stay_out_of_a_simulation_and_wars_out_of_own_events(files, save):
    events = read(save(files))[0].study.events.drop(columns=["event", "end_year"])
    classes = ["win_b", "stalemate", "win_a"]
    folder = save(files | {"own.csv": events.assign(outcome=np.array(classes)[events["outcome"]])})
    _, simulated = read(folder, {"simulation": {}})
    assert (set(simulated.table["kind"]), simulated.sources) == ({"bilateral", "multilateral"}, ())
    own = JOB | {"data": {"capabilities": NMC}, "events": {"file": "own.csv", "classes": classes}}
    _, contests = read(folder, own)
    assert set(contests.table["kind"]) == {"events"}
    assert [source.name for source in contests.sources] == [GDP, MAJORS]
    folder = save(files | {"own.csv": events})
    assert read(folder, own | {"events": {"file": "own.csv", "swaps": []}})[1] is None


def test_the_real_contests(data_dir):
    _, contests = read(data_dir, {})
    counts = contests.table["kind"].value_counts().to_dict()
    assert counts == {"bilateral": 259, "multilateral": 101, "wars": 77}
    [row] = contests.table.query("kind == 'wars' and year == 1853").index  # in the Crimea
    assert contests.members[row][contests.members[row] > 0].tolist() == [640, 365]


def test_the_cache_is_at_hand(data_dir, tmp_path):
    assert downloads.at_hand(WARS, None) is None
    (tmp_path / "cache").mkdir()
    shutil.copy(data_dir / WARS, tmp_path / "cache")
    assert downloads.at_hand(WARS, None).name == WARS
