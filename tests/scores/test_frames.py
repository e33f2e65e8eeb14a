"""Lags, leads, strengths and CINC, added to data frames and written to files."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import doe_dask
from doe_dask import InputError, add_scores, archive_scores, export_scores, merge_scores
from tests.scores.runs import STATES

KEYS = ["ccode_a", "ccode_b", "year"]
P = "pr_win_a_if_decided"


@pytest.fixture(scope="module")
def dyads(run):
    """In no order, and with rows that have no scores."""
    rows = run.scores(directed=True)[KEYS].sample(150, random_state=0, ignore_index=True)
    return pd.concat([rows, pd.DataFrame([(2, 999, 1995), (2, 2, 1995)], columns=KEYS)])


def joined(dyads, scores, column, shift=0):
    return dyads.merge(scores.assign(year=scores["year"] + shift), "left")[column].to_numpy()


@pytest.mark.parametrize("directed", [True, False])
def test_each_lag_and_lead_is_a_join_on_its_year(run, dyads, directed):
    got = add_scores(run, dyads, directed=directed, lags=[0, 2], leads=3, details=True)
    for ending, shift in (("", 0), ("_lag2", 2), ("_lead3", -3)):
        for name in (P, "pr_stalemate", "se_win_a"):
            wanted = joined(dyads, run.scores(directed=directed), name, shift)
            np.testing.assert_array_equal(got[name + ending], wanted)


def test_a_frame_keeps_its_index_order_and_types(run):
    mine = pd.DataFrame(
        {
            "ccode1": pd.array([365, 2, None], "Int64"),
            "ccode2": pd.Categorical([2, 365, 20]),
            "when": pd.to_datetime(["1990-01-02"] * 3, utc=True),
            7: ["007", None, "x"],
        },
        index=pd.MultiIndex.from_tuples([("z", 1995)] * 3, names=["case", "year"]),
    )
    before = mine.copy()
    got = add_scores(run, mine, directed=False)
    pd.testing.assert_frame_equal(got.iloc[:, :4], before)
    pd.testing.assert_frame_equal(mine, before)
    assert got[P].iloc[0] + got[P].iloc[1] == pytest.approx(1) and np.isnan(got[P].iloc[2])
    assert all(isinstance(dtype, np.dtype) for dtype in got.dtypes[4:])


@pytest.mark.parametrize(("directed", "ids"), [(False, [20365, 20365]), (True, [3650002, 20365])])
def test_every_merge_has_a_dyad_to_cluster_on_and_only_one(run, directed, ids):
    mine = pd.DataFrame({"ccode1": [365, 2], "ccode2": [2, 365], "year": 1995})
    got = add_scores(run, add_scores(run, mine, directed=directed), directed=directed, lags=1)
    assert got.filter(like="dyad").to_dict("list") == {"dyad_cluster": ids}


def test_a_lead_into_projected_years_is_marked(odd_run, tmp_path):
    mine = pd.DataFrame({"ccode1": 2, "ccode2": 20, "year": [1994, 1996]})
    done = merge_scores(odd_run, mine, tmp_path / "out.csv", directed=True, lag=0, leads=[2])
    got = pd.read_csv(done.out)
    assert got[["projected", "projected_lead2"]].to_numpy().tolist() == [[0, 0], [0, 1]]
    assert done.projected_rows == 1


def test_strengths_of_pairs_and_of_states_in_every_draw(run, dyads, tmp_path):
    long = tmp_path / "draws.parquet"
    options = {"directed": False, "lags": [0, 1], "strength": True, "draws_of": ["all"]}
    done = merge_scores(run, dyads, tmp_path / "out.parquet", draws_file=long, **options)
    second = pd.read_parquet(long).query("draw == 2")
    for got, draw in ((pd.read_parquet(done.out), None), (second, 2)):
        a, b = (
            joined(dyads, run.strengths(draw).rename(columns={"ccode": key}), "strength", 1)
            for key in KEYS[:2]
        )
        wanted = np.transpose([a, b, np.minimum(a, b), np.maximum(a, b)])
        np.testing.assert_allclose(got.filter(regex="^strength.*lag1"), wanted, atol=1e-6)
    states = pd.DataFrame({"ccode": [365, 740, 740], "year": [1991, 1993, 1994]})
    done = merge_scores(run, states, tmp_path / "s.csv", by_state=True, leads=1, draws=True)
    for path, draw in ((done.out, None), (done.draws[2], 3)):
        wanted = joined(states, run.strengths(draw), "strength", -1)
        np.testing.assert_allclose(pd.read_csv(path)["strength_lead1"], wanted)
    assert done.matched == 2 and "not in the capability data" in done.unmatched[0].cause


def test_states_are_exported_from_a_run_and_its_archive(run, tmp_path):
    archive_scores(run, tmp_path / "a.zip", draws=True)
    for source in (run, tmp_path / "a.zip"):
        done = export_scores(source, tmp_path / "s.dta", by_state=True, draws=2, replace=True)
        pd.testing.assert_frame_equal(pd.read_stata(done.out), run.strengths())
        np.testing.assert_allclose(pd.read_stata(done.draws[1]).strength, run.strengths(2).strength)
        assert "Differences of strength explain" in (tmp_path / "s.dta.codebook.txt").read_text()


def test_capabilities_are_the_run_s_own_and_stay_out_of_archives(demo_run, tmp_path):
    done = export_scores(demo_run, tmp_path / "s.parquet", years=[1990], capabilities=True)
    got, observed = pd.read_parquet(done.out), demo_run.table("observed.parquet")
    a, b = (joined(got[KEYS], observed.rename(columns={"ccode": k}), "cinc") for k in KEYS[:2])
    high, low = np.maximum(a, b), np.minimum(a, b)
    wanted = np.transpose([a, b, low, high, a / (a + b), high / (a + b), np.log(high / low)])
    merged = add_scores(demo_run, got[KEYS], directed=True, capabilities=True)
    for frame in (got, merged):
        np.testing.assert_allclose(frame.filter(like="cinc"), wanted)
    with pytest.raises(InputError, match="no Correlates of War data"):
        archive_scores(demo_run, tmp_path / "a.zip", years=[1990], capabilities=True)


@pytest.mark.parametrize("kind", ["csv", "dta", "parquet"])
def test_the_long_file_has_each_row_s_years_from_one_draw(run, dyads, tmp_path, kind):
    read = getattr(pd, "read_stata" if kind == "dta" else f"read_{kind}")
    out, long = tmp_path / f"out.{kind}", tmp_path / f"draws.{kind}"
    done = merge_scores(run, dyads, out, directed=False, lag=[0, 2], draws_file=long)
    got = read(long).merge(read(out)[["row", *KEYS]])
    assert list(read(long)) == ["row", "draw", *done.drawn] and len(got) == 3 * len(dyads)
    for name, shift in ((P, 0), (f"{P}_lag2", 2)):
        wanted = joined(got[["draw", *KEYS]], run.draws(directed=False), P, shift)
        np.testing.assert_allclose(got[name], wanted, rtol=1e-6)
    assert "They lack pr_stalemate, pr_win_min" in Path(done.codebook).read_text()


def test_the_draws_of_a_run_are_near_its_scores_and_mirror_if_undirected(run):
    draws = run.draws(directed=False, years=[1996]).set_index(["draw", *KEYS])
    assert len(draws) == 3 * len(STATES) * (len(STATES) - 1)
    assert draws.pr_win_a[2, 2, 20, 1996] == draws.pr_win_b[2, 20, 2, 1996]
    both = run.draws(draws=[1]).merge(run.scores(directed=True), on=KEYS)
    assert 0.9 < both[f"{P}_x"].corr(both[f"{P}_y"]) < 1


def test_a_notebook_shows_a_summary(run, odd_run):
    assert f"{run.scores_id}, 1990 to 1999" in run._repr_html_()
    assert "SIMULATED" in odd_run._repr_html_() and "SIMULATED" not in run._repr_html_()


def test_reading_a_run_does_not_import_the_libraries_that_fit_one(run):
    code = f"import doe_dask as d, sys; d.open_run({str(run.store)!r}); d.add_scores, d.pool"
    code += "; print({'sklearn', 'distributed', 'statsmodels', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def deposited(run, path, name):
    return zipfile.ZipFile(path).open(f"{run.scores_id}/{name}")


def test_a_deposit_has_the_scores_of_chosen_years(run, tmp_path):
    archive_scores(run, tmp_path / "a.zip", years=[1991], directed=False)
    got = pd.read_csv(deposited(run, tmp_path / "a.zip", "scores.csv"))
    np.testing.assert_allclose(got, run.scores(directed=False, years=[1991])[list(got)])
    assert b"scores.csv" in deposited(run, tmp_path / "a.zip", "README.txt").read()
    assert doe_dask.open_run(tmp_path / "a.zip").years == run.years


def test_a_deposit_has_the_author_s_rows_and_none_of_her_data(run, dyads, tmp_path):
    mine = dyads.assign(secret=pd.Categorical(["hush"] * len(dyads)))
    mine.to_stata(tmp_path / "mine.dta", write_index=False)
    options = {"directed": False, "lags": [0, 1]}
    archive_scores(run, tmp_path / "a.zip", scores="dta", rows=tmp_path / "mine.dta", **options)
    content = deposited(run, tmp_path / "a.zip", "scores.dta")
    np.testing.assert_array_equal(pd.read_stata(content), add_scores(run, dyads, **options))
    assert b"hush" not in deposited(run, tmp_path / "a.zip", "scores.dta").read()


@pytest.mark.parametrize("kind", ["csv", "dta"])
def test_a_deposit_alone_gives_the_pooled_error(run, dyads, tmp_path, kind):
    path, read = tmp_path / "a.zip", pd.read_csv if kind == "csv" else pd.read_stata
    archive_scores(run, path, draws=True, scores=kind, rows=dyads, directed=False)
    scores, draws = (read(deposited(run, path, f"{name}.{kind}")) for name in ("scores", "draws"))
    refits = scores[["row"]].merge(draws).groupby("draw")[P].mean()
    pooled = doe_dask.pool(run, dyads, lambda d: ([d[P].mean()], [1e-3]), directed=False)
    assert np.sqrt(1e-3**2 + refits.var()) == pytest.approx(pooled["se"][0], rel=1e-3)
    readme = deposited(run, path, "README.txt").read().decode()
    assert f"draws.{kind}" in readme and "The pooled error is" in readme
    assert [line for line in readme.splitlines() if " = (" in line] == [
        "  undirected pr_win_a = (pr_win_a of (A, B) + pr_win_b of (B, A)) / 2",
        "  undirected pr_stalemate = (pr_stalemate of (A, B) + pr_stalemate of (B, A)) / 2",
        "  undirected pr_win_b = (pr_win_b of (A, B) + pr_win_a of (B, A)) / 2",
    ]


def test_a_strength_is_not_said_to_be_held_out(run, dyads, tmp_path):
    for done in (
        merge_scores(run, dyads, tmp_path / "m.csv", by_state=True, ccode="ccode_a"),
        export_scores(run, tmp_path / "e.csv", by_state=True),
    ):
        for text in (done.hold_out, Path(done.codebook).read_text()):
            assert "A strength is not held out" in text and "Held out" not in text


def test_a_deposit_never_takes_the_place_of_the_author_s_table(run, dyads, tmp_path):
    dyads.to_csv(
        mine := tmp_path / "mine.zip",
        index=False,
        compression={"method": "zip", "archive_name": "mine.csv"},
    )
    with pytest.raises(InputError, match="is an input"):
        archive_scores(run, mine, rows=mine, directed=False, replace=True)


def test_another_program_can_tell_messages_warnings_and_errors_apart(run, doe, tmp_path):
    rows = run.scores(directed=True).query("ccode_a < ccode_b")[KEYS]
    rows.to_parquet(tmp_path / "in.parquet", index=False)
    words = ["merge", run.store, "in.parquet", "--out=out.parquet", "--json", "--directed"]
    done = doe(*words, "--lag=0", "--lag=5", "--lead=1", cwd=tmp_path)
    said, got = json.loads(done.stdout), pd.read_parquet(tmp_path / "out.parquet")
    assert list(got) == KEYS + said["columns"] and {P, f"{P}_lag5", f"{P}_lead1"} < set(got)
    assert "Did you mean --undirected" in said["warnings"][0] and not done.stderr
    assert any("less the lag of 5" in message for message in said["messages"])
    again = doe(*words, cwd=tmp_path)
    assert (again.returncode, again.stdout) == (2, "") and again.stderr.startswith("error: ")
