"""Covariates and events as their publishers leave them. All values are invented."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from doe_dask.api.check import check_job
from doe_dask.cli.summaries import check_summary
from doe_dask.common.messages import InputError
from doe_dask.data.countries import meanings_in
from doe_dask.data.load import load_study
from doe_dask.data.study import COMPONENTS
from doe_dask.data.variables import apparent_missing_codes
from doe_dask.job.loading import load_job
from doe_dask.job.schema import Job
from doe_dask.store.manifest import citations

FOUNDED = {255: 1990, 341: 2006, 347: 2008, 626: 2011, 679: 1990, 850: 1999}
STATES = (2, 200, 210, 220, 365, 625, 710, 750, 770, 946, *FOUNDED)
CAPABILITIES = f"ccode,year,cinc,{','.join(COMPONENTS)}\n" + "".join(
    f"{ccode},{year},0.1,1,2,3,4,5,6\n"
    for ccode in STATES
    for year in range(FOUNDED.get(ccode, 1980), 2013)
)
EVENTS = "statea,stateb,year,outcome\n2,365,1980,win_a\n200,220,1998,win_b\n750,770,2012,win_a\n"


@pytest.fixture
def load(tmp_path):
    """A study of real states from 1980 to 2012, with `text` as the covariate table `t`."""

    def study(text=None, unit="country-year", x=None, rows=EVENTS, events=None, **table):
        for name, content in {"nmc.csv": CAPABILITIES, "e.csv": rows, "t.csv": text or ""}.items():
            (tmp_path / name).write_text(content, encoding="utf-8")
        job = {"data": {"capabilities": "nmc.csv"}, "events": {"file": "e.csv", **(events or {})}}
        if text or table:
            table = {"file": "t.csv", "unit": unit, "columns": {"x": x or {}}, **table}
            job["covariates"] = {"t": table}
        return load_study(Job.model_validate(job), str(tmp_path))

    return study


def at(study, *state_years, name="x"):
    return study.panel.set_index(["ccode", "year"])[name][list(state_years)].tolist()


def of_pair(study, a, b, years):
    return study.dyad_covariates[0].lookup(*np.broadcast_arrays(a, b, years)).tolist()


POLITY = """ccode,start,end,x
2,1980,2012,1
200,1980,2012,-66
364,1980,1991,5
365,1992,2012,6
341,2008,2012,7
348,2006,2012,8
626,2011,2012,9
525,2011,2012,10
"""


def test_politys_codes(load):
    with pytest.raises(InputError, match=r'Polity.*covariates\.t\.codes = "polity"'):
        load(POLITY.replace("-66", "2"), "country-spell")
    study = load(POLITY, "country-spell", codes="polity")
    asked = (341, 2012), (347, 2012), (625, 2012), (626, 2012), (365, 1980), (200, 1980)
    assert_array_equal(at(study, *asked), [8, 7, 9, 10, 5, np.nan])
    overruled = load(POLITY, "country-spell", {"missing": [-66]}, codes="cow")
    assert at(overruled, (341, 2012)) == [7]


def test_gleditsch_and_wards_codes(load):
    text = "gwcode,year,x\n2,1980,1\n2,2012,2\n260,2012,3\n970,2012,4\n"
    with pytest.raises(InputError, match=r'Gleditsch.*codes = "gw"'):
        load(text)
    assert at(load(text, codes="gw"), (255, 2012), (946, 2012)) == [3, 4]
    rows = EVENTS + "260,678,2005,win_b\n"
    with pytest.raises(InputError, match=r'events\.codes = "gw"'):
        load(rows=rows)
    events = load(rows=rows, events={"codes": "gw"}).events
    assert events[["ccode_a", "ccode_b"]].to_numpy()[-1].tolist() == [255, 679]


def test_names_are_reported_and_never_guessed(load):
    text = "country,x\nUK,1\nSoviet Union,2\nFrance,3\nChina,4\nAtlantis,5\n"
    study = load(text, "country", codes="name")
    assert at(study, (200, 1980), (365, 1980), (220, 1980)) == [1, 2, 3]
    assert "covariates.t: 'UK' is taken for United Kingdom (200)." in study.notes
    assert "1 row left out: a name is unknown or ambiguous ('Atlantis')" in study.notes[0]
    with pytest.raises(InputError, match=r"row 6.*'Atlantis', 'Mu', 'Virgin Islands'"):
        load(text + "Mu,6\nVirgin Islands,7\n", "country", codes="name")


def test_the_world_banks_shape(load):
    regions = ["WLD", "EUU", "ARB", "SSF", "LIC", "HIC"]
    years = range(1980, 2013)
    lines = [",".join(["Country Code", *(f"{year} [YR{year}]" for year in years)])]
    for k, code in enumerate(["USA", "FRA", *regions, *list(meanings_in("iso3"))[2:12]]):
        lines.append(",".join([code, "..", *(str(k + year) for year in years[1:])]))
    study = load("\n".join(lines), x={"missing": [".."]}, codes="iso3", years=[1980, 2012])
    assert_array_equal(at(study, (2, 1980), (2, 1981), (220, 2012)), [np.nan, 1981, 2013])
    assert "'WLD', 'EUU'" in study.notes[0]


def test_years_as_columns(load):
    text = "ccode,1980,1981,1982\n2,1.5,1.6,1.7\n200,0.5,0.6,0.7\n"
    with pytest.raises(InputError, match="from 1980 to 1982"):
        load(text)
    assert at(load(text, carry_forward=True), (2, 1981), (200, 2012)) == [1.6, 0.7]
    both = {"x": {}, "y": {}}
    with pytest.raises(InputError, match="years as its columns"):
        load(text, columns=both)
    text = "ccode,x1980,x2012,y_1980,y_1990,y_2012\n2,1,2,3,4,5\n"
    study = load(text, columns=both)
    assert_array_equal(at(study, (2, 1990), (2, 2012)), [np.nan, 2])
    assert at(study, (2, 1990), name="y") == [4]


def test_a_dyad_number_and_a_date_as_the_year(load):
    text = "dyad,date,x\n2200,1980-03-01,0.5\n750770,31dec2012,0.25\n"
    study = load(text, "undirected-dyad-year")
    assert of_pair(study, [200, 750], [2, 770], [1980, 2012]) == [0.5, 0.25]


def test_undeclared_missing_codes(load):
    text = "ccode,x\n2,4\n200,-3\n220,-88\n365,6\n710,-66\n750,1\n"
    with pytest.raises(InputError, match=r"row 4.*\[-88, -66\] to .*x\.missing.*not_missing"):
        load(text, "country")
    study = load(text, "country", {"missing": [-88], "not_missing": [-66]})
    assert_array_equal(at(study, (220, 1980), (710, 1980)), [np.nan, -66])


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (range(-10, 11), []),
        (range(-9, 11), []),
        (range(101), []),
        ([*range(-10, 11), -77], [-77]),
        ([0, 1e6, -9], [-9]),
        ([-2.5, 0.1, 3.2, -9], [-9]),
        ([-2.5, 0.1, 3.2, np.float32(-99.9)], [-99.9]),
        ([1, 2, 3, 4, 5, 99, 999], [99, 999]),
        ([*np.arange(-30.1, 30, 0.5), -9], []),
        ([*np.arange(-30.1, 30, 0.5), *[-9] * 10], [-9]),
    ],
)
def test_which_values_look_like_codes(values, codes):
    assert apparent_missing_codes(np.array(values, float)) == codes


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.sampled_from([1, 10, 100]), st.sampled_from([0, 1, 3]))
def test_an_ordinary_measurement_holds_no_codes(seed, spread, decimals):
    values = np.random.default_rng(seed).normal(0, spread, 2000).round(decimals)
    assert apparent_missing_codes(values) == []


TREATIES = "ccode1,ccode2,start,end,x\n2,200,1980,2012,0\n200,2,1990,1995,1\n220,255,1991,2012,1\n"


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ({"type": "binary", "combine": "max"}, [0, 1, 1, 0]),
        ({"combine": "min"}, [0, 0, 0, 0]),
        ({"combine": "mean"}, [0, 0.5, 0.5, 0]),
        ({"source": "*", "combine": "sum"}, [1, 2, 2, 1]),
    ],
)
def test_two_treaties_at_once(x, expected, load):
    study = load(TREATIES, "undirected-dyad-spell", {"absent": 0, **x})
    assert of_pair(study, 2, 200, [1989, 1990, 1995, 1996]) == expected


def test_rows_with_one_key_need_combine(load):
    with pytest.raises(InputError, match=r"(?s)columns\.x\.combine.*row 2.*row 3"):
        load(TREATIES, "undirected-dyad-spell", {"type": "binary", "absent": 0})
    with pytest.raises(InputError, match="makes no binary column"):
        load(TREATIES, "undirected-dyad-spell", {"type": "binary", "combine": "sum"})
    study = load("ccode,x\n2,1\n2,\n2,3\n200,\n", "country", {"combine": "sum"})
    assert_array_equal(at(study, (2, 1980), (200, 1980)), [4, np.nan])


def test_a_spell_table_that_starts_late(load):
    text, x = TREATIES.replace("1980", "1985"), {"absent": 0, "combine": "max"}
    with pytest.raises(InputError, match=r"covariates\.t\.years = \[1980, 2012\], and no dispute"):
        load(text, "undirected-dyad-spell", x)
    assert of_pair(load(text, "undirected-dyad-spell", x, years=[1980, 2012]), 2, 200, [1980]) == [
        0
    ]


def test_a_few_stray_rows_are_counted_and_many_refused(load):
    text = "ccode,year,x\n2,1980,0.5\n200,2012,0.2\n,,\n220,,0.3\n,1990,1\n0,1990,1\n"
    study = load(text)
    assert at(study, (2, 1980), (200, 2012)) == [0.5, 0.2]
    assert study.notes == (
        "covariates.t: 1 row left out: a state is blank.",
        "covariates.t: 1 row left out: a code is not one of COW's ('0').",
        "covariates.t: 1 row left out: the year is missing.",
    )
    assert study.coverage[["rows", "rows_matched"]].to_numpy().tolist() == [[5, 2]]
    with pytest.raises(InputError, match=r"row 5, column 'year'.*these are many"):
        load(text + "220,,0.3\n" * 2)


def test_stray_events(load):
    strays = "210,850,1987,win_b\n2,2,1990,win_a\n,2,1990,total\n2,200,,win_a\n"
    study = load(rows=EVENTS + strays)
    assert study.events["event"].tolist() == [2, 3, 4]
    assert study.outcomes.classes == ("win_a", "win_b")
    assert study.left_out == {
        "a state is blank": 1,
        "the year is missing": 1,
        "the same state on both sides": 1,
        "a state has no row in the capabilities in that year": 1,
    }


def test_a_missing_code_among_the_outcomes(load):
    rows = EVENTS.replace("win_a", "1").replace("win_b", "2") + "2,200,1990,-9\n"
    with pytest.raises(InputError, match=r"\[-9\] may stand for a missing value"):
        load(rows=rows, events={"swaps": []})
    assert len(load(rows=rows, events={"swaps": [], "classes": [-9, 1, 2]}).events) == 4


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["Победа А", "ничьей"], ("победа_а", "ничьей")),  # noqa: RUF001
        (["胜 1", "负 1"], ("胜_1", "负_1")),
        (["जीत", "हार"], ("जीत", "हार")),
        (["Défaite", "???"], ("defaite", "class_2")),
    ],
)
def test_classes_in_any_script(labels, classes, load):
    rows = EVENTS.replace("win_a", labels[0]).replace("win_b", labels[1])
    assert load(rows=rows, events={"classes": labels, "swaps": []}).outcomes.classes == classes


def test_thousands_beside_a_version_number(load):
    text = "ccode;year;x;version\n2;1980;1.234;4.1\n200;2012;56.789;4.1\n"
    with pytest.raises(InputError, match=r"two ways.*#decimal=comma"):
        load(text)
    assert at(load(text, file="t.csv#decimal=comma"), (2, 1980)) == [1234]


def test_north_america_is_no_gap_in_a_typed_file(load, tmp_path):
    regions = pd.DataFrame({"ccode": [2, 200, 710], "x": ["NA", "EU", "AS"]})
    regions.to_parquet(tmp_path / "t.parquet")
    study = load(None, "country", {"type": "categorical"}, file="t.parquet")
    assert study.country_covariates[0].levels == ("AS", "EU", "NA")


def test_a_tables_source_and_citation(load):
    study = load("ccode,x\n2,1\n", "country", source="Ours 2.0", citation="One.\nTwo.")
    assert study.sources[-1].release == "Ours 2.0"
    assert citations(study.sources)[-2:] == ["One.", "Two."]


def test_check_shows_the_range_and_long_gaps(load, tmp_path):
    spells = "".join(f"{ccode},1980,2012,{k}\n" for k, ccode in enumerate(STATES[2:-1]))
    rows = EVENTS + "".join(f"2,{b},{year},win_b\n" for b in STATES[1:9] for year in (1990, 2000))
    load(
        f"ccode,start,end,x\n2,1992,2012,-1.5\n200,1985,2012,0\n{spells}",
        "country-spell",
        rows=rows,
    )
    table = {"file": "t.csv", "unit": "country-spell", "columns": {"x": {}}}
    changes = {"data.capabilities": "nmc.csv", "events.file": "e.csv", "covariates.t": table}
    summary = check_summary(check_job(load_job("latest", changes | {"folds": 2}), data=tmp_path))
    assert "values: -1.5 to 12;" in summary
    assert ": Indonesia (850) 1999-2012, United States (2) 1980-1991\n" in summary
