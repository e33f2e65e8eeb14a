import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doe_dask import InputError, merge_scores
from tests.scores.runs import STATES

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
codes = st.sampled_from([*STATES.tolist(), 999])


def merged(run, folder, text, **options):
    (folder / "in.csv").write_text(text)
    done = merge_scores(run, folder / "in.csv", folder / "out.csv", **options)
    return done, pd.read_csv(folder / "out.csv")


@settings(max_examples=10)
@given(st.lists(st.tuples(codes, codes, st.integers(1988, 2003))), st.booleans(), st.integers(0, 2))
def test_it_is_a_left_join_on_the_year_less_the_lag(run, tmp_path_factory, rows, directed, lag):
    table = pd.DataFrame([*rows, (365, 2, 1995)], columns=KEYS)
    folder, text = tmp_path_factory.mktemp("join"), table.to_csv(index=False)
    done, got = merged(run, folder, text, directed=directed, lag=lag)
    stored = run.scores(directed=directed)
    wanted = table.merge(stored.assign(year=stored["year"] + lag), "left", KEYS)
    names = [f"{name}_lag{lag}" if lag else name for name in SCORES]
    np.testing.assert_allclose(got[KEYS + names], wanted[KEYS + SCORES])
    assert sum(cause.rows for cause in done.unmatched) == wanted["pr_win_a"].isna().sum()


def test_undirected_scores_follow_the_order_of_the_user_s_columns(run, tmp_path):
    _, got = merged(run, tmp_path, "statea,stateb,year\n2,365,1990\n365,2,1990\n", directed=False)
    (a, b), swapped = got.loc[0, ["pr_win_a", "pr_win_b"]], got.loc[1]
    assert a != b and (swapped.pr_win_a, swapped.pr_win_b) == (b, a)
    derived = ["pr_win_min", "pr_win_max", "pr_win_absdiff", "log_pr_win_min"]
    wanted = [min(a, b), max(a, b), abs(a - b), np.log(min(a, b))]
    np.testing.assert_allclose(got[derived], [wanted, wanted])


def test_a_column_can_give_each_row_s_initiator(run, tmp_path):
    text = "x,y,t,first\n2,365,1990,1\n2,365,1990,0\n2,365,1990,\n"
    keys = {"ccode_a": "x", "ccode_b": "y", "year": "t"}
    done, got = merged(run, tmp_path, text, directed=False, initiator_probability="first", **keys)
    stored = run.scores(directed=True).set_index(KEYS)
    wanted = [stored.pr_win_a[2, 365, 1990], stored.pr_win_b[365, 2, 1990], np.nan]
    np.testing.assert_allclose(got["pr_win_a"], wanted)
    assert "initiator probability is missing" in done.unmatched[0].cause


def test_unmatched_rows_are_kept_and_explained(run, tmp_path):
    rows = ["2,20,1990", "2,,1990", "-9,2,1990", "0,2,1990", "2,20,", "2,2,1990"]
    rows += ["2,20,1989", "2,20,2000", "2,3,1990", "2,740,1994"]
    done, got = merged(run, tmp_path, "\n".join(["ccode1,ccode2,year", *rows]), directed=True)
    assert got["pr_win_a"].notna().tolist() == [True] + [False] * 9
    words = [
        "year is missing",
        "blank",
        "not one of COW's",
        "same state",
        "before",
        "after",
        "unknown",
        "not in the capability data",
    ]
    assert all(word in cause.cause for word, cause in zip(words, done.unmatched, strict=True))
    assert [cause.rows for cause in done.unmatched] == [1, 1, 2, 1, 1, 1, 1, 1]
    assert done.unmatched[-1].examples == ["row 11 (2, 740, 1994)"]


def test_flags_and_other_classes(odd_run, tmp_path):
    text = "ccode1,ccode2,year\n2,20,1998\n2,20,1999\n2,20,1900\n"
    done, got = merged(odd_run, tmp_path, text, directed=True, lag=1, prefix="my_")
    np.testing.assert_array_equal(got["my_projected_lag1"], [0, 1, np.nan])
    assert got["my_simulated_lag1"].tolist() == [1, 1, 1] and done.projected_rows == 1
    greater = got[["my_pr_a_yields_lag1", "my_pr_b_yields_lag1"]].max(axis=1)
    np.testing.assert_array_equal(got["my_pr_yields_max_lag1"], greater)


@pytest.mark.parametrize(
    ("rows", "question"),
    [
        ("ccode_a < ccode_b", "Did you mean --undirected?"),
        ("ccode_a + ccode_b in (367, 420)", "Did ccode_a initiate?"),  # as dyadic MID files are
        ("year > 0", None),
    ],
)
def test_directed_scores_are_queried_if_a_may_not_be_the_initiator(run, tmp_path, rows, question):
    text = run.scores(directed=True).query(rows)[KEYS].to_csv(index=False)
    assert merged(run, tmp_path, text, directed=False)[0].notes == []
    notes = merged(run, tmp_path, text, directed=True, replace=True)[0].notes
    assert [question in note for note in notes] == ([True] if question else [])


def test_the_chance_if_decided_and_its_forms_for_either_side(run, tmp_path):
    text = "ccode1,ccode2,year\n2,365,1991\n365,2,1991\n"
    _, got = merged(run, tmp_path, text, directed=False, lag=1, details=True)
    stored = run.scores(directed=False).set_index(KEYS).loc[2, 365, 1990]
    p = stored.pr_win_a / (1 - stored.pr_stalemate)
    np.testing.assert_allclose(got["pr_win_a_if_decided_lag1"], [p, 1 - p])
    np.testing.assert_allclose(got["pr_win_max_if_decided_lag1"], max(p, 1 - p))
    np.testing.assert_allclose(got["log_pr_win_ratio_lag1"], abs(np.log(p / (1 - p))))
    assert got["se_win_a_if_decided_lag1"].tolist() == [stored.se_win_a_if_decided] * 2


def test_only_the_column_that_clashes_is_renamed(run, tmp_path):
    done, got = merged(run, tmp_path, "ccode1,ccode2,year,Imputed\n2,365,1995,7\n", directed=True)
    assert got[["Imputed", "doe_imputed"]].to_numpy().tolist() == [[7, 0]] and "pr_win_a" in got
    assert "doe_imputed" in done.notes[0] and "doe_imputed" in done.columns


def test_a_merge_says_which_scores_it_holds(run, odd_run, tmp_path):
    (tmp_path / "in.csv").write_text("ccode1,ccode2,year\n2,365,1995\n")
    for source, words in ((run, "Held out"), (odd_run, "NOT held out")):
        done = merge_scores(
            source, tmp_path / "in.csv", tmp_path / "m.dta", directed=True, replace=True
        )
        with pd.read_stata(done.out, iterator=True) as reader:
            assert source.scores_id in reader.variable_labels()[done.columns[0]]
        codebook = (tmp_path / "m.dta.codebook.txt").read_text()
        assert done.hold_out.startswith(words) and words in codebook
        assert source.scores_id in codebook and "The citation of the disputes." in codebook
    assert run.scores_id != odd_run.scores_id


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("ccode1,ccode2,year\n2,RUS,1990", {}, "'ccode2' holds 'RUS'.*--codes iso3"),
        ("ccode1,ccode2,year\n2,20,1995", {"codes": "iso"}, "Did you mean 'iso3'"),
        ("ccode1,ccode2,year\n2,20,90", {}, "four digits"),
        ("ccode1,ccode2,year\n2,20,1900", {}, "(?s)No row.*before the run's first"),
        ("ccode1,ccode2,year\n2,20,1990", {"lag": -1}, "the year before"),
        ("ccode1,ccode2,year,PR_WIN_A\n2,20,1990,1", {}, "pr_win_a.*--prefix"),
    ],
)
def test_mistakes(run, tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        merged(run, tmp_path, text, directed=True, **options)


def test_the_command_wants_a_direction(demo_run, doe, tmp_path):
    stored = demo_run.scores(directed=False, years=demo_run.years[-1:])
    stored[KEYS].to_csv(tmp_path / "in.csv", index=False)
    arguments = "merge", demo_run.store, tmp_path / "in.csv", "--out", tmp_path / "out.dta"
    refused = doe(*arguments)
    assert refused.returncode == 2 and "--undirected" in refused.stderr
    assert "SIMULATED" in doe(*arguments, "--undirected").stdout
    np.testing.assert_array_equal(pd.read_stata(tmp_path / "out.dta")[SCORES], stored[SCORES])


@pytest.mark.parametrize("directed", [None, True, False])
def test_a_table_of_state_years_is_pointed_to_states(run, tmp_path, directed):
    rows = pd.DataFrame({"ccode": [2], "year": [1995]})
    with pytest.raises(InputError, match="use merge --states"):
        merge_scores(run, rows, tmp_path / "out.csv", directed=directed)
