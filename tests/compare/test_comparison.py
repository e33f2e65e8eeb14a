import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict

from benchmarks import published_models
from doe_dask import InputError, compare_models, compare_studies, write_comparisons
from doe_dask.runtime import runner
from tests.scores.runs import make_run

STUDIES = """
table = "table.csv"
directed = true
repeats = 1
[[study]]
name = "=Smith & Jones_1"
cinc = "y ~ ratio"
doe = "y ~ pr_win_a + pr_stalemate + pr_win_b"
[[study]]
model = "oprobit"
lag = 1
cinc = "level ~ ratio"
doe = "level ~ pr_win_a_lag1"
"""


def test_prl_with_a_fold_a_row_is_that_of_plain_leave_one_out(compare, rows):
    table = rows.iloc[:60]
    got = compare(table=table, folds=60, repeats=2, random_folds=True)
    x, y = sm.add_constant(table[["x", "ratio"]]), table.y
    held_out = [
        sm.Logit(y.drop(i), x.drop(i)).fit(disp=False).predict(x.loc[[i]]).item() for i in y.index
    ]
    null = cross_val_predict(DummyClassifier(), x, y, cv=LeaveOneOut(), method="predict_proba")
    assert got.null_loss == pytest.approx(log_loss(y, null))
    assert got.prl_cinc == pytest.approx(1 - log_loss(y, held_out) / log_loss(y, null), abs=1e-6)


def test_prl_with_a_fold_a_cluster_is_that_of_scikit_learn(compare, rows):
    got = compare(cluster_by="ccode_a", folds=10, repeats=5)
    options = {"groups": rows.ccode_a, "cv": LeaveOneGroupOut(), "method": "predict_proba"}
    model, null = (
        log_loss(rows.y, cross_val_predict(peer, rows[["x", "ratio"]], rows.y, **options))
        for peer in (LogisticRegression(C=1e12, tol=1e-10), DummyClassifier())
    )
    assert (got.folds, got.repeats, got.null_loss) == (8, 1, pytest.approx(null))
    assert got.prl_cinc == pytest.approx(1 - model / null, abs=1e-6)


def test_copies_of_a_row_fool_only_the_paper_s_folds_and_vuong_test(compare, rows):
    once = rows.drop_duplicates(["ccode_a", "ccode_b"])
    noise = np.random.default_rng(0).normal(size=(len(once), 8))
    once = once.assign(**{f"n{k}": column for k, column in enumerate(noise.T)})
    options = {"cinc": "y ~ " + " + ".join(f"n{k}" for k in range(8)), "folds": 5}
    options |= {"doe": options["cinc"].replace("n7", "pr_win_a")}
    copies = pd.concat([once] * 16)
    single, whole = compare(table=once, **options), compare(table=copies, **options)
    assert whole.prl_cinc == pytest.approx(single.prl_cinc, abs=1e-6)
    assert whole.prl_cinc < 0 < compare(table=copies, random_folds=True, **options).prl_cinc
    assert whole.vuong_clustered == pytest.approx(single.vuong)
    assert whole.vuong == pytest.approx(4 * single.vuong, rel=0.02)


def test_folds_split_clusters_only_if_they_must(compare, rows):
    got = compare(table=rows.assign(group=rows.group * (1 - rows.y)), cluster_by="group")
    assert got.prl_doe == compare(random_folds=True).prl_doe and not got.folds_by_cluster
    assert got.warnings == [
        "One cluster holds every row of an outcome, so the folds split clusters."
    ]


def test_dummies_for_the_clusters_cannot_be_cross_validated(compare):
    got = compare("y ~ factor(year)", cluster_by="year")
    assert got.warnings == ["CINC model, a term is not identified in 3 of 3 training folds."]


def test_noise_fits_in_sample_and_not_out_of_sample(compare):
    got = compare("y ~ factor(group)", "y ~ pr_win_a", folds=10)
    assert got.prl_cinc < -0.03 and got.prl_doe > 0


def test_both_models_use_the_same_rows(compare, rows):
    table = rows.assign(ratio=rows.ratio.mask(rows.index < 10), year=rows.year.replace(1999, 2005))
    got = compare(table=table, where="ccode_a != 740")
    assert got.left_out == {"outside the condition": 35, "no scores": 49, "ratio is missing": 10}
    alone = compare(table=table.dropna().query("ccode_a != 740 and year < 2000"))
    assert (got.n, got.aic_doe, got.prl_doe) == (alone.n, alone.aic_doe, alone.prl_doe)


def test_states_may_have_other_codes(compare, rows):
    iso = {2: "USA", 20: "CAN", 200: "GBR", 220: "FRA", 365: "RUS", 710: "CHN", 740: "JPN"}
    table = rows[rows.ccode_a.isin(iso) & rows.ccode_b.isin(iso) & (rows.year > 1991)]
    recoded = table.assign(ccode_a=table.ccode_a.map(iso), ccode_b=table.ccode_b.map(iso))
    got, wanted = compare(table=recoded, codes="iso3"), compare(table=table)
    pd.testing.assert_frame_equal(got.coefficients, wanted.coefficients)


def test_a_cluster_gives_the_same_answer_and_a_small_problem_starts_none(
    compare, client, monkeypatch
):
    there = compare(cluster=client)
    monkeypatch.setattr(runner, "connect", lambda *_: pytest.fail("started a cluster"))
    assert compare().prl_doe == there.prl_doe != compare(seed=1).prl_doe


def test_a_slow_problem_moves_to_the_cluster(compare, client, monkeypatch):
    here, started, connect = compare(), [], runner.connect
    monkeypatch.setattr("doe_dask.api.comparing.WORTH_A_CLUSTER_SECONDS", 0)
    monkeypatch.setattr(runner, "connect", lambda *a: started.append(a) or connect(client, *a[1:]))
    assert compare().prl_doe == here.prl_doe and [a[:2] for a in started] == [("local", None)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"directed": False}, "pr_win_a.*not this run's value"),
        ({"doe": "y ~ x"}, "uses none of the scores"),
        ({"lag": 1}, "No formula uses the lag of 1. Write pr_win_a_lag1"),
        ({"cinc": "level ~ x", "doe": "level ~ pr_win_a"}, "two values, and level has 4"),
        ({"cinc": "region ~ x", "doe": "region ~ pr_win_a", "model": "oprobit"}, "no order"),
        ({"model": "tobit"}, "not one of logit"),
        ({"where": "year > 3000"}, "No row"),
        ({"where": "year"}, "not a condition"),
        ({"clusterby": "group"}, "Did you mean 'cluster_by'"),
    ],
)
def test_mistakes(compare, options, message):
    with pytest.raises(InputError, match=message):
        compare(**options)


def test_a_file_of_studies_gives_table_4(run, rows, doe, tmp_path):
    rows.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "studies.toml").write_text(STUDIES)
    before = sorted(Path(run.store.url).rglob("*"))
    outs = [word for kind in ("csv", "tex", "txt") for word in ("--out", tmp_path / f"t4.{kind}")]
    done = doe("compare", run.store, tmp_path / "studies.toml", "--json", *outs)
    assert done.returncode == 0, done.stderr
    printed, table = pd.DataFrame(json.loads(done.stdout)), pd.read_csv(tmp_path / "t4.csv")
    figures = ["n", "aic_cinc", "aic_doe", "vuong", "prl_cinc", "prl_doe"]
    np.testing.assert_allclose(table[figures], printed[figures])
    assert table["study"].tolist() == ["'=Smith & Jones_1", "table.csv"]
    assert table["n"].tolist() == [490, 434]
    assert r"=Smith \& Jones\_1 & 490 & " in (tmp_path / "t4.tex").read_text()
    assert "left out pr_win_b" in (tmp_path / "t4.txt").read_text()
    assert sorted(Path(run.store.url).rglob("*")) == before


def test_a_mistake_in_the_last_study_is_found_before_any_fit(run, rows, tmp_path, monkeypatch):
    rows.to_csv(tmp_path / "table.csv", index=False)
    (tmp_path / "studies.toml").write_text(STUDIES.replace("level ~ ratio", "level ~ nothing"))
    monkeypatch.setattr(runner.Runner, "map", lambda *_: pytest.fail("fitted"))
    with pytest.raises(InputError, match="no column 'nothing'"):
        compare_studies(run, tmp_path / "studies.toml")


def test_a_simulated_run_is_called_so(demo_run, tmp_path):
    rows = demo_run.scores(directed=True, years=demo_run.years[:1]).iloc[:200, :3]
    rows.assign(y=rows.index % 2, x=rows.index).to_csv(tmp_path / "in.csv", index=False)
    formulas = {"cinc": "y ~ x", "doe": "y ~ pr_win_a"}
    result = compare_models(demo_run, tmp_path / "in.csv", directed=True, repeats=1, **formulas)
    for kind in ("csv", "tex", "txt"):
        write_comparisons([result], tmp_path / f"t4.{kind}")
    assert pd.read_csv(tmp_path / "t4.csv")["simulated"].tolist() == [1]
    assert all("SIMULATED" in (tmp_path / f"t4.{kind}").read_text() for kind in ("tex", "txt"))
    with pytest.raises(InputError, match="never overwritten"):
        write_comparisons([result], tmp_path / "in.csv")


def test_the_published_cinc_model_of_uzonyi_souva_and_golder(data_dir, tmp_path):
    rows = pd.read_stata(data_dir / "UGSreplication.dta")
    states = np.unique(rows[["ccode1", "ccode2"]]).astype(int)
    run = make_run(tmp_path, states=states, years=range(1946, 2001))
    got = published_models.rerun(run, "Reciprocation", data_dir, random_folds=True)
    assert (got.n, round(got.aic_cinc, 2)) == (1667, 2007.98)
    assert got.prl_cinc == pytest.approx(0.128, abs=0.003)


def test_a_model_without_terms_does_not_beat_the_null(compare, rows):
    table = rows.iloc[:150].assign(y=(np.arange(150) < 20).astype(int))
    options = {"table": table, "folds": 10, "repeats": 10}
    assert -0.01 < compare("y ~ 1", random_folds=True, **options).prl_cinc < 0.002
    assert compare("y ~ 1", **options).prl_cinc == pytest.approx(0, abs=1e-9)


def test_distance_is_the_users_own_column(compare, rows):
    own = compare("y ~ distance", table=rows.assign(distance=rows["x"]))
    assert own.aic_cinc == pytest.approx(compare("y ~ x").aic_cinc)
    with pytest.raises(InputError, match="no column 'distance'"):
        compare("y ~ distance")
