"""The kinds of file that people bring to `doe merge`. All values are invented."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata

from doe_dask import InputError, merge_scores
from tests.scores.runs import make_run

SCORES = ["pr_win_a", "pr_stalemate", "pr_win_b"]
STATES = np.array([2, 200, 220, 255, 365, 679, 750, 770, 775, 900, 946, 970])
KEYS = [(2, 365, 1985), (200, 220, 1904)]
DYADS = pd.DataFrame(KEYS, columns=["ccode1", "ccode2", "year"])
NAMES = ["Côte d\u2019Ivoire", "North\u2013South"]
GLEDITSCH_WARD = "ccode1,ccode2,year\n900,970,2005\n2,260,2005\n2,678,2005"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return make_run(tmp_path_factory.mktemp("run"), states=STATES, years=[1904, 1985, 2005])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def merged(run, table, keys=KEYS, **options):
    """Merge to Stata, and check that the rows got the scores of `keys`; None stands for none."""
    done = merge_scores(run, table, "out.dta", directed=True, **options)
    stored = run.scores(directed=True).set_index(["ccode_a", "ccode_b", "year"])
    got = pd.read_stata("out.dta")
    np.testing.assert_array_equal(
        got[SCORES], stored[SCORES].reindex([k or (0, 0, 0) for k in keys])
    )
    return done, got


@pytest.mark.parametrize(
    ("text", "codes", "pairs"),
    [
        (GLEDITSCH_WARD, "gw", [(900, 946), (2, 255), (2, 679)]),
        ("ccode1,ccode2,year\n900,970,2005", "cow", [(900, 970)]),
        ("country1,country2,year\nUK,Burma,2005", "name", [(200, 775)]),
        ("iso3_a,iso3_b,year\nAUS,DEU,2005", "iso3", [(900, 255)]),
        ("dyad,year\n2200,2005\n750770,2005", None, [(2, 200), (750, 770)]),
    ],
)
def test_other_ways_to_give_the_states(run, text, codes, pairs):
    Path("in.csv").write_text(text)
    done, got = merged(run, "in.csv", [(*pair, 2005) for pair in pairs], codes=codes)
    assert list(got)[: -len(done.columns)] == text.splitlines()[0].split(",")
    assert done.settled.get("Burma") == ("Myanmar (775)" if codes == "name" else None)


def test_kiribati_does_not_get_nauru_s_scores(run):
    Path("in.csv").write_text(GLEDITSCH_WARD)
    with pytest.raises(InputError, match=r"Gleditsch and Ward's.*--codes gw"):
        merged(run, "in.csv")


def test_stray_rows_stay_without_scores_and_are_counted(run):
    rows = ["2,365,1985", "0,220,1985", "-9,220,1985", "2,365,0", "Total,,all"]
    Path("in.csv").write_text("\n".join(["ccode1,ccode2,year", *rows]))
    done, _ = merged(run, "in.csv", [KEYS[0], *4 * [None]])
    assert [(cause.cause[:8], cause.rows) for cause in done.unmatched] == [
        ("the year", 2),
        ("a code i", 2),
    ]


def test_a_date_gives_the_year_also_before_stata_s_1960(run):
    dated = DYADS.assign(year=pd.to_datetime(["1985-10-03", "1904-04-08"]))
    dated.to_stata("in.dta", convert_dates={"year": "td"}, write_index=False)
    assert merged(run, "in.dta")[1]["year"].tolist() == dated["year"].tolist()


def test_names_that_only_mata_reserves_are_kept(run):
    pyreadstat.write_dta(DYADS.assign(end=1990, case=1, export=1.5), "in.dta")
    done, got = merged(run, "in.dta")
    assert list(got)[3:6] == ["end", "case", "export"] and done.notes == []


def test_headers_from_r_and_from_a_keyboard_reach_stata(run):
    Path("in.csv").write_text(
        '"", ccode1 ,ccode2,year,pol.rel\n"1",2,365,1985,1\n"2",200,220,1904,0'
    )
    done, got = merged(run, "in.csv")
    assert list(got)[:5] == ["v1", "ccode1", "ccode2", "year", "pol_rel"]
    assert "'pol.rel' is pol_rel" in done.notes[0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("in.csv.gz", {}),
        ("in.zip", {}),
        ("in.txt", {"sep": "\t", "encoding": "utf-16"}),
        ("in.csv", {"encoding": "cp1252"}),
    ],
)
def test_packed_and_windows_text(run, name, options):
    DYADS.assign(name=NAMES).to_csv(name, index=False, **options)
    choice = f"#encoding={options['encoding']}" if options else ""
    assert merged(run, name + choice)[1]["name"].tolist() == NAMES


def test_spss_and_old_excel(run):
    pyreadstat.write_sav(DYADS, "in.sav")
    merged(run, "in.sav")
    merged(run, Path(__file__).parents[1] / "data/samples/dyads.xls", replace=True)


def test_a_second_sheet_is_found_and_the_choices_are_listed(run):
    with pd.ExcelWriter("in.xlsx") as book:
        pd.DataFrame({"About": ["Version one"]}).to_excel(book, sheet_name="About", index=False)
        DYADS.to_excel(book, sheet_name="Data", index=False)
    assert "in.xlsx#About, in.xlsx#Data" in merged(run, "in.xlsx")[0].notes[0]


def test_one_of_two_data_frames_must_be_chosen(run):
    rdata.write_rda("in.RData", {"dyads": DYADS.astype(float), "notes": DYADS[:1].astype(float)})
    with pytest.raises(InputError, match=r"in.RData#dyads, in.RData#notes"):
        merged(run, "in.RData")
    merged(run, "in.RData#dyads")


def test_years_as_columns_are_named_with_the_remedy(run):
    Path("in.csv").write_text("ccode1,ccode2,1985,2005\n2,365,0.5,0.25\n")
    with pytest.raises(InputError, match=r"a column for each year.*reshape long"):
        merged(run, "in.csv")


def test_windows_punctuation_in_an_old_stata_file_is_kept(run):
    as_stored = [name.encode("cp1252").decode("latin-1") for name in NAMES]
    DYADS.assign(name=as_stored).to_stata("in.dta", version=114)
    assert merged(run, "in.dta")[1]["name"].tolist() == NAMES
