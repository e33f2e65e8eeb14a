import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, score_table, show_dyad
from doe_dask.data.study import COMPONENTS
from doe_dask.ensemble.folds import event_dyads

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


@pytest.fixture
def score(demo_run, tmp_path):
    def scored(rows, out=None):
        rows.to_csv(tmp_path / "rows.csv", index=False)
        return score_table(demo_run, tmp_path / "rows.csv", out)

    return scored


@pytest.fixture(scope="module")
def complete(demo_run, demo_study):
    """Stored scores of fully observed dyad-years, beside both sides' components."""
    rows = demo_run.scores(directed=True).query("not imputed").sample(200, random_state=0)
    for side in "ab":
        panel = demo_study.panel.set_index("year").add_suffix(f"_{side}")
        rows = rows.merge(panel.reset_index())
    return rows


def test_rows_in_any_order_get_the_stored_scores_and_nothing_is_unpickled(
    demo_run, score, tmp_path, monkeypatch
):
    stored = demo_run.scores(directed=True).sample(12_000, random_state=0, replace=True)
    rows = stored[KEYS].rename(columns={"ccode_a": "CCode1", "ccode_b": "ccode2"})
    score(rows[:1])  # numba unpickles its own compiled code
    monkeypatch.setattr(pickle, "load", None)
    score(rows.assign(note="=1+1"), tmp_path / "out.parquet")
    written = pd.read_parquet(tmp_path / "out.parquet")
    numbers = [*SCORES, "sd_win_a", "distance"]
    np.testing.assert_allclose(written[numbers], stored[numbers], atol=1e-5)
    np.testing.assert_array_equal(written["imputed"], stored["imputed"])
    assert (written["note"] == "=1+1").all()


def test_a_data_frame_gets_its_keys_and_index_back(demo_run):
    stored = demo_run.scores(directed=True).sample(20, random_state=0)
    scores = score_table(demo_run, stored[KEYS]).scores
    pd.testing.assert_frame_equal(
        scores.iloc[:, :6], stored.iloc[:, :6], check_dtype=False, atol=1e-5
    )


def test_undirected_rows_get_the_stored_undirected_scores(demo_run, tmp_path):
    stored = demo_run.scores(directed=False).sample(2000, random_state=0)
    stored[KEYS].to_csv(tmp_path / "rows.csv", index=False)
    scores = score_table(demo_run, tmp_path / "rows.csv", directed=False).scores
    numbers = [*SCORES, "distance"]
    np.testing.assert_allclose(scores[numbers], stored[numbers], atol=1e-5)
    np.testing.assert_array_equal(scores["imputed"], stored["imputed"])
    assert not scores.filter(regex="^sd_").size


def test_an_undirected_what_if_stays_with_its_state(demo_run, score, complete, tmp_path):
    rows = complete[KEYS].assign(milex_a=complete["milex_a"] * 20)
    turned = rows.set_axis(["ccode_b", "ccode_a", "year", "milex_b"], axis=1)
    theirs, ours = (score(table).scores[SCORES].to_numpy() for table in (turned, rows))
    either = score_table(demo_run, tmp_path / "rows.csv", directed=False).scores
    np.testing.assert_allclose(either[SCORES], (ours + theirs[:, ::-1]) / 2, atol=1e-6)
    expected = either["pr_win_a"] / (either["pr_win_a"] + either["pr_win_b"])
    np.testing.assert_allclose(either["pr_win_a_if_decided"], expected)


def test_rows_that_give_every_component_need_no_codes(score, complete, demo_study):
    """They are then no pair with disputes of its own, so the full fit scores them."""
    rows = complete[~np.isin(event_dyads(complete), event_dyads(demo_study.events))]
    result = score(rows[["year", *(f"{name}_{side}" for name in COMPONENTS for side in "ab")]])
    assert len(rows) > 10
    np.testing.assert_allclose(result.scores[SCORES], rows[SCORES], atol=1e-4)


def test_a_given_value_replaces_the_runs_in_its_row_alone(score, complete):
    rows = complete[KEYS].assign(milex_a=(complete["milex_a"] * 20).where(complete.index < 100))
    result = score(rows)
    gain = result.scores["pr_win_a"] - complete["pr_win_a"]
    assert result.given == {"milex_a": 100}
    assert gain[:100].mean() > 0.05
    assert gain[100:].abs().max() < 1e-5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ccode_b": 999}, "row 2, column 'ccode_b'.*not a state of the run"),
        ({"year": 2005}, "row 2, column 'year'.*1950 to 1999"),
        ({"milex_a": -3}, "row 2, column 'milex_a'.*negative"),
        ({"milex_a": "much"}, "row 2, column 'milex_a'.*not a number"),
        ({"ccode_a": 1, "ccode_b": 1}, "same state"),
    ],
)
def test_bad_rows_are_named(score, complete, change, message):
    with pytest.raises(InputError, match=message):
        score(complete[KEYS].assign(**change))


def test_columns_that_may_not_do_what_was_meant_are_pointed_out(score, complete):
    assert score(complete[[*KEYS, "milex_a"]]).notes == []
    notes = score(complete[KEYS].assign(milex_a=1e15, tpop2=5, milpers_a=1)).notes
    assert [note.split()[:3] for note in notes] == [
        ["milex_a", "has", "values"],
        ["milpers_a", "is", "not"],
        ["tpop2", "is", "not"],
    ]


def test_a_column_of_the_users_keeps_its_name(score, complete, tmp_path):
    result = score(complete[KEYS].assign(distance=7), tmp_path / "out.csv")
    written = pd.read_csv(tmp_path / "out.csv")
    assert (written["distance"] == 7).all()
    np.testing.assert_allclose(written["doe_distance"], complete["distance"], atol=1e-5)
    assert "doe_distance" in result.notes[0]


def test_a_coalition_is_its_strongest_member_with_the_summed_capabilities(
    demo_run, score, demo_study
):
    states = demo_study.panel.query("year == 1990").dropna().sort_values("cinc").set_index("ccode")
    weak, target, strong = states.index[[0, 5, -1]]
    summed = states.loc[[weak, strong], list(COMPONENTS)].sum().add_suffix("_a")
    by_hand = pd.DataFrame([{"ccode_a": strong, "ccode_b": target, "year": 1990, **summed}])
    joined = by_hand[KEYS].assign(ccode_a=f"{weak} + S{strong:02}")
    shown = show_dyad(demo_run, f"{strong}+{weak}", target, years=[1990])
    expected = score(by_hand).scores[SCORES]
    np.testing.assert_allclose(score(joined).scores[SCORES], expected, atol=1e-6)
    np.testing.assert_allclose(shown[SCORES], expected, atol=1e-6)
    assert np.abs(score(by_hand[KEYS]).scores[SCORES] - expected).max(axis=None) > 1e-4


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_cluster_writes_the_file_that_one_process_does(
    demo_run, complete, client, tmp_path, monkeypatch, ending
):
    """The late rows alone show that one column is text, and that another is not all whole."""
    monkeypatch.setattr("doe_dask.data.tables.partitions.PART_ROWS", 70)
    late = complete.index >= 150
    rows = complete[KEYS].assign(note=np.where(late, "x", "1"), size=np.where(late, "0,5", "2"))
    rows.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    here, there = (
        score_table(demo_run, tmp_path / "rows.csv", tmp_path / f"{name}.{ending}", cluster=cluster)
        for name, cluster in (("here", None), ("there", client))
    )
    read = {"csv": partial(pd.read_csv, sep=";", decimal=","), "parquet": pd.read_parquet}[ending]
    written = read(tmp_path / f"there.{ending}")
    pd.testing.assert_frame_equal(written, read(tmp_path / f"here.{ending}"), rtol=1e-12)
    assert written["size"].tolist() == np.where(late, 0.5, 2).tolist()
    assert (there.rows, there.far, there.scores) == (200, here.far, None)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_bad_row_on_a_cluster_is_named_and_nothing_is_left(demo_run, complete, client, tmp_path):
    complete[KEYS].assign(year=2005).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="row 2, column 'year'"):
        score_table(demo_run, tmp_path / "rows.csv", tmp_path / "out.csv", cluster=client)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
