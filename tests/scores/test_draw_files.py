from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, export_scores, merge_scores
from doe_dask.scores import draw_files
from doe_dask.store.draws import draws_by_year

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]


def drawn(run, draw, directed=True):
    return pd.concat(draws_by_year(run, draw, directed=directed), ignore_index=True)


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in.csv").write_text(
        "ccode1,ccode2,year,x\n365,2,1994,a\n2,3,1994,b\n20,2,1991,c\n"
    )
    return tmp_path / "in.csv"


def test_each_draw_is_the_merged_table_with_that_draw_s_scores(run, table, tmp_path):
    options = {"directed": False, "initiator_probability": 0.8, "lag": 1, "details": True}
    done = merge_scores(run, table, tmp_path / "out.csv", draws=True, **options)
    assert done.draws == [str(tmp_path / "out_draws" / f"{k}.csv") for k in (1, 2, 3)]
    plain = merge_scores(run, table, tmp_path / "plain.csv", **options)
    assert Path(done.out).read_bytes() == Path(plain.out).read_bytes()
    for number, path in enumerate(done.draws, 1):
        got, stored = pd.read_csv(path), drawn(run, number).set_index(KEYS)
        assert list(got) == [*pd.read_csv(done.out), "draw"]
        assert (got["draw"] == number).all() and got["x"].tolist() == ["a", "b", "c"]
        ours, theirs = stored.loc[365, 2, 1993], stored.loc[2, 365, 1993]
        a = 0.8 * ours.pr_win_a + 0.2 * theirs.pr_win_b
        b = 0.8 * ours.pr_win_b + 0.2 * theirs.pr_win_a
        names = ["pr_win_a_lag1", "pr_win_a_if_decided_lag1", "log_pr_win_max_lag1"]
        np.testing.assert_allclose(got.loc[0, names].tolist(), [a, a / (a + b), np.log(max(a, b))])
        assert got.loc[1, names].isna().all()


@pytest.mark.parametrize("directed", [True, False])
def test_an_export_s_draws_have_its_rows(run, tmp_path, directed):
    options = {"directed": directed, "years": [1994, 1995], "states": [740], "details": True}
    done = export_scores(run, tmp_path / "s.dta", draws=2, **options)
    scores, second = pd.read_stata(done.out), pd.read_stata(done.draws[-1])
    wanted = scores[KEYS].merge(drawn(run, 2, directed))
    np.testing.assert_array_equal(second[KEYS + SCORES], wanted)
    np.testing.assert_allclose(
        second.pr_win_a_if_decided, wanted.pr_win_a / (1 - wanted.pr_stalemate)
    )
    assert len(done.draws) == 2 and "se_win_a" in scores and "se_win_a" not in second


def test_an_absurd_size_is_refused_before_anything_is_written(run, table, tmp_path, monkeypatch):
    monkeypatch.setattr(draw_files, "MAX_CELLS", 150)
    with pytest.raises(InputError, match="--first-draws 2"):
        merge_scores(run, table, tmp_path / "out.csv", directed=True, draws=True)
    with pytest.raises(InputError, match="the limit is 150"):
        export_scores(run, tmp_path / "out.csv", draws=True)
    assert list(tmp_path.iterdir()) == [table]


def test_draws_that_are_not_there_are_refused(run, odd_run, tmp_path):
    with pytest.raises(InputError, match=r"scoring\.draws=20"):
        export_scores(odd_run, tmp_path / "s.csv", draws=True)
    with pytest.raises(InputError, match="1 to 3, not 4"):
        export_scores(run, tmp_path / "s.csv", draws=4)
