import pickle

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, score_table
from doe_dask.data.study import COMPONENTS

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


def test_rows_that_give_every_component_need_no_codes(score, complete):
    result = score(complete[["year", *(f"{name}_{side}" for name in COMPONENTS for side in "ab")]])
    np.testing.assert_allclose(result.scores[SCORES], complete[SCORES], atol=1e-4)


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
    notes = score(complete[KEYS].assign(milex_a=1e15, tpop2=5)).notes
    assert [note.split()[:3] for note in notes] == [
        ["milex_a", "has", "values"],
        ["tpop2", "is", "not"],
    ]
