import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from doe_dask.common.messages import InputError
from doe_dask.data.load import load_study
from doe_dask.job.schema import Job

NAN = np.nan
STATES, YEARS = range(1, 13), range(1990, 2000)
YEARLY = "ccode,year,x\n" + "".join(f"{c},{y},{c * 10_000 + y}\n" for c in STATES for y in YEARS)
SPARSE = "ccode1,ccode2,year,x\n1,2,1990,5\n3,1,1995,7\n1,2,1999,6\n"


@pytest.fixture
def join(simulated):
    def load(text, unit, column=None, job=None, name="x", **table):
        spec = {"file": "t.csv", "unit": unit, "columns": {name: column or {}}, **table}
        return simulated(text, covariates={"t": spec}, **(job or {}))

    return load


def series(study, ccode):
    return study.panel.loc[study.panel["ccode"] == ccode, "x"].tolist()


def lookup(study, *dyad_years):
    return study.dyad_covariates[0].lookup(*np.array(dyad_years).T)


def test_country_years_with_a_lag_and_a_missing_code(join):
    later = {"data": {"years": [1992, 1999]}, "scoring": {"years": [1992, 1999]}}
    study = join(YEARLY + "77,1990,1\n", "country-year", {"lag": 2, "missing": [11993]}, later)
    assert_array_equal(series(study, 1)[:7], [NAN, NAN, 11990, 11991, 11992, NAN, 11994])
    report = study.coverage.iloc[0]
    assert (report["rows"], report["rows_matched"]) == (121, len(study.panel))
    assert (report["first_year"], report["last_year"]) == (1992, 2001)
    assert report["unmatched_codes"] == (77,)
    assert report["share_missing"] == 1 / (study.panel["year"] >= 1992).sum()
    assert study.sources[-1].role == "covariates.t"
    with pytest.raises(InputError, match=r"data.years = \[1992, 1999\] and scoring.years = \[1992"):
        join(YEARLY, "country-year", {"lag": 2})


def test_a_column_that_ends_before_its_table(join):
    text = "ccode,year,x\n" + "".join(
        f"{c},{y},{y if y < 1997 or c == 1 else ''}\n" for c in STATES for y in YEARS
    )
    with pytest.raises(InputError, match=r"1990 to 1996.*carry_forward = true"):
        join(text, "country-year")
    assert series(join(text, "country-year", carry_forward=True), 2)[5:] == [1995] + [1996] * 4
    assert np.isnan(series(join(text, "country-year", years=[1990, 1999]), 2)[-1])


def test_directed_and_undirected_dyads(join):
    asked = (1, 2, 1990), (2, 1, 1990), (3, 1, 1995), (1, 3, 1995), (1, 2, 1991), (1, 2, 2000)
    directed = join(SPARSE, "directed-dyad-year", {"absent": 0}, years=[1990, 1999])
    assert_array_equal(lookup(directed, *asked), [5, 0, 7, 0, 0, NAN])
    undirected = join(SPARSE, "undirected-dyad-year")
    assert_array_equal(lookup(undirected, *asked), [5, 5, 7, 7, NAN, NAN])
    states = undirected.panel.groupby("year").size()
    dyad_years = (states * (states - 1)).sum()
    assert undirected.coverage["share_missing"][0] == pytest.approx(1 - 6 / dyad_years)


def test_an_absent_row_says_nothing_of_a_state_founded_later(join):
    text = "ccode1,ccode2,year,x\n1,2,1990,5\n"
    study = join(text, "undirected-dyad-year", {"absent": 0}, carry_forward=True)
    assert study.panel.groupby("ccode")["year"].min()[4] > 1990
    assert_array_equal(lookup(study, (2, 1, 1999), (1, 3, 1999), (1, 4, 1999)), [5, 0, NAN])


def test_static_tables_and_categories(join):
    column = {"type": "categorical", "absent": "none"}
    study = join("cow,x\n1,west\n2, east\n3,NA\n", "country", column, keys={"ccode": "cow"})
    assert study.country_covariates[0].levels == ("east", "none", "west")
    assert_array_equal([series(study, c)[-1] for c in (1, 2, 3, 5)], [2, 0, NAN, 1])
    text = "statea,stateb,x\n2,1,10.0\n1,3,9\n"
    for unit, reverse in (("directed-dyad", 0), ("undirected-dyad", 2)):
        study = join(text, unit, {"type": "categorical", "absent": 0})
        assert study.dyad_covariates[0].variable.levels == ("0", "9", "10")
        assert lookup(study, (2, 1, 1995), (1, 2, 1995)).tolist() == [2, reverse]


@pytest.mark.parametrize(
    "spells",
    [
        "1,1992,1994,2\n1,1980,1992,1\n1,1998,,3\n2,1990,1999,1",
        "1,1992-06-01,1994-01-01,2\n1,1980-01-01,1992-05-31,1\n1,1998-12-31,,3\n2,19900101,19991231,1",
        "1,1/6/1992,01jan1994,2\n1,1980-01-01,5/31/1992,1\n1,31.12.1998,-7,3\n2,1990,1999,1",
    ],
)
def test_spells(spells, join):
    study = join(f"ccode,start,end,x\n{spells}\n", "country-spell", {"absent": 0})
    assert series(study, 1) == [1, 1, 2, 2, 2, 0, 0, 0, 3, 3]


def test_a_dyad_spell_without_a_value_column(join):
    text, column = (
        "ccode1,ccode2,styear,endyear\n2,1,1992,1993\n",
        {"source": "*", "type": "binary", "absent": 0},
    )
    for unit, reverse in (("directed-dyad-spell", 0), ("undirected-dyad-spell", 1)):
        study = join(text, unit, column, years=[1990, 1999])
        assert lookup(study, (2, 1, 1993), (2, 1, 1994), (1, 2, 1992)).tolist() == [1, 0, reverse]


ONE_ORDER = "ccode1,ccode2,x\n" + "".join(
    f"{a},{b},1\n" for a, b in itertools.combinations(STATES, 2)
)


@pytest.mark.parametrize(
    ("text", "unit", "column", "message"),
    [
        (
            YEARLY + "1,1990,3\n",
            "country-year",
            {},
            r"row 2: ccode=1, year=1990, x=11990\n  row 122",
        ),
        (SPARSE + "2,1,1990,4\n", "undirected-dyad-year", {}, r"row 2: .*\n  row 5"),
        ("ccode,start,end,x\n1,1990,1999,1\n1,1995,1996,2\n", "country-spell", {}, "overlap"),
        ("ccode,start,end,x\n1,1999,1990,1\n", "country-spell", {}, "before the start"),
        ("ccode,start,end,x\n1,1/2/90,1999,1\n", "country-spell", {}, "nor a date"),
        ("ccode,x\nCanada,1\n", "country", {}, "country names"),
        ("ccode,x\n4,1\n840,1\n826,1\n276,1\n", "country", {}, "ISO numbers"),
        (ONE_ORDER, "directed-dyad", {"absent": 0}, "one order"),
        ("ccode,x\n1,0\n", "country", {"transform": "log"}, "row 2.*not above 0"),
        ("ccode,x\n1,1\n", "country", {"transform": "log", "absent": 0}, "absent is not above 0"),
        ("ccode,x\n1,2\n", "country", {"type": "binary"}, "neither 0 nor 1"),
        ("ccode,x\n1,NA\n", "country", {}, "no values"),
        ("ccode,x\n1,2\n", "country", {"lag": 1}, "has no years"),
        (SPARSE.replace("1999", "1998"), "directed-dyad-year", {}, "1990 to 1998"),
        (SPARSE, "directed-dyad-year", {"absent": 0}, r"no row at all in 7 year.*1991"),
    ],
)
def test_mistakes(text, unit, column, message, join):
    with pytest.raises(InputError, match=message):
        join(text, unit, column)


def test_names_may_not_clash(join, simulated):
    with pytest.raises(InputError, match="built-in"):
        join(YEARLY, "country-year", {"source": "x"}, name="tpop")
    spec = {"file": "t.csv", "unit": "country-year", "columns": {"x": {}}}
    with pytest.raises(InputError, match=r"a column of covariates\.one"):
        simulated(YEARLY, covariates={"one": spec, "two": spec})


def test_published_tables_against_a_plain_merge(data_dir):
    major = {"source": "*", "type": "binary", "absent": 0}
    tables = {
        "cw_democracy": ("country-year", {"polity2": {}}),
        "cw_gdppop": ("country-year", {"mrgdppc": {"transform": "log"}}),
        "contdird": ("directed-dyad-year", {"conttype": {"absent": 6}}),
        "majors2016": ("country-spell", {"major": major}),
        "cow_capitals": ("country-spell", {"lng": {}}),
    }
    covariates = {k: {"file": f"{k}.csv", "unit": u, "columns": c} for k, (u, c) in tables.items()}
    job = Job.model_validate({"covariates": covariates, "scoring": {"years": [1816, 2016]}})
    study = load_study(job, str(data_dir))
    assert study.coverage["last_year"].tolist() == [2018, 2019, 2016, 2016, 2024]

    panel = study.panel.query("year <= 2016")
    expected = panel[["ccode", "year"]].merge(pd.read_csv(data_dir / "cw_democracy.csv"), "left")
    assert_array_equal(panel["polity2"], expected["polity2"])
    assert panel.query("year == 1980 and major == 1")["ccode"].tolist() == [2, 200, 220, 365, 710]
    nigeria = panel.query("ccode == 475").set_index("year")["lng"].round()
    assert (nigeria[1990], nigeria[1991]) == (3, 7)  # Lagos, then Abuja

    keys = study.events[["ccode_a", "ccode_b", "year"]]
    types = pd.read_csv(data_dir / "contdird.csv").groupby(["state1no", "state2no", "year"])
    expected = types["conttype"].min().reindex(pd.MultiIndex.from_frame(keys)).fillna(6)
    assert_array_equal(lookup(study, *keys.to_numpy()), expected)
