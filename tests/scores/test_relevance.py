import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError, export_scores, merge_scores
from tests.scores.runs import make_run


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Invented: contiguity is known to 1996, and major powers to 1998."""
    folder = tmp_path_factory.mktemp("relevance")
    borders = "".join(f"220,255,{year},1\n255,220,{year},1\n" for year in range(1990, 1997))
    (folder / "contdird.csv").write_text(f"state1no,state2no,year,conttype\n{borders}")
    (folder / "majors2024.csv").write_text("ccode,styear,endyear\n2,1990,1998\n710,1993,1994\n")
    return folder


def test_a_merge_flags_or_keeps_the_relevant(run, data, tmp_path):
    wanted = {
        "255,220,1996": 1,
        "20,2,1998": 1,
        "20,710,1992": 0,
        "710,20,1993": 1,  # the row's own year counts, whatever the lag
        "20,710,1995": 0,
        "220,255,1997": 1,
        "2,20,1999": 1,
        "20,200,1999": 0,
        "20,999,1995": np.nan,
        "20,,1995": np.nan,
    }
    (table := tmp_path / "in.csv").write_text("\n".join(["ccode1,ccode2,year", *wanted]))
    options = {"directed": False, "lag": 1, "data": data, "draws": 1}
    flagged = merge_scores(run, table, tmp_path / "flag.csv", relevant="flag", **options)
    kept = merge_scores(run, table, tmp_path / "keep.csv", relevant="keep", **options)
    for whole, part in ((flagged.out, kept.out), (*flagged.draws, *kept.draws)):
        whole = pd.read_csv(whole)
        np.testing.assert_array_equal(whole["politically_relevant"], list(wanted.values()))
        relevant = whole.query("politically_relevant == 1").reset_index(drop=True)
        pd.testing.assert_frame_equal(pd.read_csv(part), relevant, check_dtype=False)
    assert (kept.rows, kept.rows_written) == (10, 5)
    assert "the borders of 1996 and the major powers of 1998" in kept.relevance
    assert "contdird.csv" in (tmp_path / "keep.csv.codebook.txt").read_text()


@pytest.mark.parametrize(
    ("kind", "read"), [("csv", pd.read_csv), ("dta", pd.read_stata), ("parquet", pd.read_parquet)]
)
def test_an_export_keeps_the_relevant(run, data, tmp_path, kind, read):
    done = export_scores(
        run, tmp_path / f"s.{kind}", years=[1996, 1997], relevant="keep", data=data
    )
    flags = read(done.out).groupby("year")["politically_relevant"]
    assert flags.sum().tolist() == [14 + 2, 14 + 2] and done.rows == 32


def test_simulated_states_have_no_neighbours(odd_run, data, tmp_path):
    with pytest.raises(InputError, match="simulated"):
        export_scores(odd_run, tmp_path / "s.csv", relevant="flag", data=data)


def test_russett_and_oneal_s_dyads_are_relevant(data_dir, tmp_path):
    """Theirs are the politically relevant dyads, by an older release and with colonies' borders."""
    theirs = pd.read_stata(data_dir / "TRIANGLE.DTA", columns=["statea", "stateb", "year"])
    theirs = theirs.query("year == 1980")
    theirs.to_csv(tmp_path / "in.csv", index=False)
    states = np.unique(theirs[["statea", "stateb"]]).astype(int)
    run = make_run(tmp_path / "run", states=states, years=[1980])
    options = {"directed": False, "relevant": "flag", "data": data_dir}
    merged = merge_scores(run, tmp_path / "in.csv", tmp_path / "theirs.csv", **options)
    everyone = export_scores(run, tmp_path / "all.csv", **options)
    assert pd.read_csv(merged.out)["politically_relevant"].mean() > 0.95
    assert pd.read_csv(everyone.out)["politically_relevant"].mean() < 0.15
