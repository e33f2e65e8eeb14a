import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from doe_dask import InputError, export_scores
from tests.scores.runs import rscript

KEYS = ["ccode_a", "ccode_b", "year"]
SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
READERS = {
    "csv": lambda path: pd.read_csv(path, engine="pyarrow"),
    "dta": pd.read_stata,
    "parquet": pd.read_parquet,
}


@pytest.mark.parametrize("kind", READERS)
@pytest.mark.parametrize("directed", [True, False])
def test_every_format_holds_the_stored_scores(run, tmp_path, kind, directed):
    done = export_scores(run, tmp_path / f"s.{kind}", directed=directed)
    stored = run.scores(directed=directed)[KEYS + SCORES]
    pd.testing.assert_frame_equal(
        READERS[kind](done.out), stored, check_dtype=False, rtol=0, atol=0
    )
    assert (done.rows, done.first_year, done.last_year) == (len(stored), 1990, 1999)


@pytest.mark.slow
def test_r_reads_the_csv_and_stata_files(run, tmp_path):
    for kind in ("csv", "dta"):
        export_scores(run, tmp_path / f"s.{kind}", details=True)
    label = rscript(
        """
        stata <- haven::read_dta("s.dta")
        both <- list(read.csv("s.csv"), stata)
        writeBin(unlist(lapply(both, function(d) as.double(as.matrix(d[1:6])))), "values")
        cat(attr(stata$pr_win_b, "label"))
        """,
        "haven",
        cwd=tmp_path,
    )
    stored = run.scores(directed=True)[KEYS + SCORES].to_numpy().ravel("F")
    from_csv, from_stata = np.fromfile(tmp_path / "values").reshape(2, -1)
    np.testing.assert_array_equal(from_stata, stored)
    np.testing.assert_allclose(from_csv, stored, rtol=1e-15)
    assert label == "Probability: B wins"


def test_the_files_themselves_name_the_scores(run, odd_run, tmp_path):
    with pd.read_stata(export_scores(run, tmp_path / "s.dta").out, iterator=True) as reader:
        assert reader.data_label == f"DOE ({run.scores_id}; directed)"
    out = export_scores(odd_run, tmp_path / "s.parquet", directed=False).out
    title = pq.read_schema(out).metadata[b"title"].decode()
    assert title == f"SIMULATED ({odd_run.scores_id}; not held out; undirected)"


def test_details_have_the_chance_if_decided(run, tmp_path):
    got = pd.read_csv(export_scores(run, tmp_path / "s.csv", years=[1990], details=True).out)
    np.testing.assert_allclose(got.pr_win_a_if_decided, got.pr_win_a / (1 - got.pr_stalemate))


def test_filters_and_the_first_version_s_names(run, tmp_path):
    done = export_scores(run, tmp_path / "s.csv", years=[1991, 1996], states=["S2"], layout="doe1")
    got = pd.read_csv(done.out)
    wanted = run.scores(directed=True).query(
        "year in (1991, 1996) and (ccode_a == 2 or ccode_b == 2)"
    )
    assert list(got) == [*KEYS, "VictoryA", "Stalemate", "VictoryB"]
    np.testing.assert_allclose(got, wanted[KEYS + SCORES])
    codebook = (tmp_path / "s.csv.codebook.txt").read_text()
    assert all(words in codebook for words in ("VictoryA", "Kenkel", "26 rows", "State 2 (2)"))


def test_the_initiator_probability_is_that_of_side_a(odd_run, tmp_path):
    out = tmp_path / "s.parquet"
    export_scores(odd_run, out, directed=False, initiator_probability=0.8, states=[2], details=True)
    got, stored = (
        pd.read_parquet(out).set_index(KEYS),
        odd_run.scores(directed=True).set_index(KEYS),
    )
    ours, theirs = stored.loc[365, 2, 1993], stored.loc[2, 365, 1993]
    row = got.loc[365, 2, 1993]
    assert row.pr_a_yields == pytest.approx(0.8 * ours.pr_a_yields + 0.2 * theirs.pr_b_yields)
    assert row.pr_war == pytest.approx(0.8 * ours.pr_war + 0.2 * theirs.pr_war)
    assert not any(name.startswith("sd_") for name in got)


@pytest.mark.parametrize("kind", READERS)
def test_warning_flags_reach_every_export(odd_run, tmp_path, kind):
    got = READERS[kind](export_scores(odd_run, tmp_path / f"s.{kind}").out)
    assert (got["projected"] == (got["year"] >= 1998)).all() and (got["simulated"] == 1).all()
    early = export_scores(odd_run, tmp_path / f"early.{kind}", years=[1990])
    assert "projected" in READERS[kind](early.out)
    assert (tmp_path / f"s.{kind}.codebook.txt").read_text().startswith("SIMULATED")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"initiator_probability": 0.7}, "needs --undirected"),
        ({"directed": False, "initiator_probability": 70}, "0 to 1"),
        ({"years": [1800]}, "1990 to 1999"),
        ({"years": [1990], "states": [740]}, "No scores are left"),
        ({"layout": "doe1"}, "no names for pr_a_yields"),
    ],
)
def test_mistakes_write_nothing(odd_run, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        export_scores(odd_run, tmp_path / "s.csv", **options)
    assert not list(tmp_path.iterdir())


def test_damage_found_midway_leaves_the_old_file(run, tmp_path):
    copy, out = shutil.copytree(run.store.url, tmp_path / "run"), tmp_path / "s.csv"
    year = copy / "scores/directed/1995.parquet"
    year.write_bytes(year.read_bytes()[::-1])
    out.write_text("old")
    with pytest.raises(InputError, match="damaged"):
        export_scores(copy, out, replace=True)
    assert out.read_text() == "old"
    assert {path.name for path in tmp_path.iterdir()} == {"run", "s.csv"}


def test_the_command(run, doe, tmp_path):
    done = doe("export", run.store, "--out", tmp_path / "s.csv", "--years", "1994-1995")
    assert "98 rows from 1994 to 1995, directed" in done.stdout, done.stderr
    assert f"{run.scores_id}. Held out" in done.stdout


def test_a_file_is_overwritten_only_when_asked(run, tmp_path):
    (out := tmp_path / "mydata.csv").write_text("mine")
    with pytest.raises(InputError, match="--replace"):
        export_scores(run, out)
    assert out.read_text() == "mine"
    assert export_scores(run, out, replace=True).rows == len(pd.read_csv(out))
