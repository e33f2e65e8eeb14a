"""Each state gets its own values, and none is made up. All values are invented."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from doe_dask.common.messages import InputError
from doe_dask.data.codes import read_states
from doe_dask.data.covariates import add_covariates, check_covariates
from doe_dask.data.states import name_states
from doe_dask.data.study import DISPUTE_OUTCOMES, Study
from doe_dask.data.tables import parse_table
from doe_dask.job.schema import Job

NAN = np.nan
SPELLS = [
    *((ccode, 1816, 2020) for ccode in (2, 200, 210, 220, 325, 350, 365, 640, 710, 750, 800, 900)),
    *((255, 1816, 1945), (255, 1990, 2020), (260, 1955, 1990), (300, 1816, 1918)),
    *((305, 1919, 2020), (310, 1918, 2020), (315, 1918, 1992), (316, 1993, 2020)),
    *((345, 1878, 2020), (347, 2008, 2020), (501, 1963, 2020), (625, 1956, 2020)),
    *((626, 2011, 2020), (678, 1926, 1990), (679, 1990, 2020), (713, 1949, 2020)),
    *((730, 1887, 1905), (732, 1949, 2020), (770, 1947, 2020), (816, 1954, 2020)),
    (817, 1954, 1975),
]
PANEL = pd.DataFrame(
    [(ccode, year) for ccode, first, last in SPELLS for year in range(first, last + 1)],
    columns=["ccode", "year"],
).sort_values(["year", "ccode"], ignore_index=True)
LISTED = {"source": "*", "type": "binary", "absent": 0}


def join(text, span, unit="country-year", v=None, **table):
    """A study of the years in `span`, with `text` as its covariate table."""
    spec = {"file": "t.csv", "unit": unit, "columns": {"v": v or {}}, **table}
    job = Job.model_validate({"covariates": {"x": spec}})
    check_covariates(job.covariates)
    events, states = pd.DataFrame({"year": span}), name_states(PANEL["ccode"])
    study = Study(PANEL, events, DISPUTE_OUTCOMES, span, {}, states, ())
    return add_covariates(study, job, iter([("x", parse_table("t.csv", text.encode()))]))


def yearly(header, span, **values):
    years = range(span[0], span[1] + 1)
    return f"{header},year,v\n" + "".join(
        f"{c},{y},{v}\n" for c, v in values.items() for y in years
    )


def at(study, *state_years):
    return study.panel.set_index(["ccode", "year"])["v"][list(state_years)].tolist()


def of_pairs(study, *dyad_years):
    return study.dyad_covariates[0].lookup(*np.array(dyad_years).T).tolist()


def merged(text, codes=None):
    table = parse_table("t.csv", f"a,b,year\n{text}".encode())
    return np.transpose(read_states(table, "ab", table.years("year"), codes).ccodes).tolist()


ALL = (1816, 2020)
OTHERS = [
    ("AUT", "Austria", 300, 1900),
    ("CZE", "Czechia", 315, 1970),
    ("DEU", "Germany", 255, 1866),
    ("DEU", "Germany", 260, 1970),
    ("ITA", "Italy", 325, 1859),
    ("KOR", "South Korea", 730, 1900),
    ("NLD", "Netherlands", 210, 1820),
    ("PAK", "Pakistan", 770, 1965),
    ("RUS", "Russia", 365, 1970),
    ("SDN", "Sudan", 625, 2000),
    ("SRB", "Serbia", 345, 1970),
    ("SUN", "USSR", 365, 2000),
    ("TUR", "Turkey", 640, 1900),
    ("VNM", "Vietnam", 816, 1965),
    ("YEM", "Yemen", 678, 1970),
    ("YUG", "Yugoslavia", 345, 1900),
]


@pytest.mark.parametrize(("letters", "name", "ccode", "year"), OTHERS)
def test_another_territory_is_a_gap_unless_stand_ins_are_asked_for(letters, name, ccode, year):
    span = year, year
    for codes, header, cell, france in (
        ("iso3", "iso3", letters, "FRA"),
        ("name", "country", name, "France"),
    ):
        text = yearly(header, span, **{cell: 1, france: 2})
        study = join(text, span, codes=codes, v={"absent": 0})
        assert_array_equal(at(study, (ccode, year), (220, year), (2, year)), [NAN, 2, 0])
        assert "Gaps in 1 state-year," in study.notes[-1]
        assert f"({ccode}) {year}-{year}. If" in study.notes[-1]
    assert at(join(text, span, codes=codes, stand_ins=True), (ccode, year)) == [1]


def test_the_states_own_row_holds_and_border_shifts_make_no_gap():
    values = {"AUT": 1, "RUS": 2, "SUN": 3, "SRB": 4, "YUG": 5, "FRA": 6, "GRC": 7, "DEU": 8}
    study = join(yearly("iso3", ALL, **values), ALL, codes="iso3")
    assert at(study, (305, 1919), (365, 1900), (365, 1991), (365, 1992)) == [1, 3, 3, 2]
    assert at(study, (345, 1900), (345, 1970), (345, 2010)) == [4, 5, 4]
    assert at(study, (220, 1880), (350, 1850), (255, 1871), (255, 1990)) == [6, 7, 8, 8]
    assert "Gaps in 208 state-years," in study.notes[0]
    assert study.notes[0].endswith(
        "Germany (255) 1816-1870, West Germany (260) 1955-1990, Austria-Hungary (300) 1816-1918, "
        "Serbia (345) 1992-2005. If its values should serve, set covariates.x.stand_ins = true."
    )


def test_territory_in_tables_of_other_units():
    study = join("iso3,v\nITA,1\nRUS,2\nSUN,3\n", ALL, "country", codes="iso3")
    assert_array_equal(
        at(study, (325, 1850), (325, 1861), (365, 1970), (365, 2000)), [NAN, 1, 3, 2]
    )
    assert study.coverage["first_year"].isna().all()
    text = "iso3_a,iso3_b,start,end,v\nFRA,DEU,1950,2020,1\nFRA,USA,1950,2020,2\n"
    study = join(text, (1950, 2020), "undirected-dyad-spell", {"absent": 0}, codes="iso3")
    assert_array_equal(of_pairs(study, (260, 220, 1970), (255, 220, 1995)), [NAN, 1])
    study = join(text, ALL, "directed-dyad", codes="iso3")
    assert_array_equal(of_pairs(study, (220, 260, 1970), (220, 255, 1995)), [NAN, 1])


def test_a_row_to_merge_names_an_actor_and_so_keeps_its_state():
    assert merged("AUT,RUS,1914\nDEU,SRB,1970\n", "iso3") == [[300, 365], [260, 0]]


def test_v_dems_letters():
    span = 1960, 1970
    text = yearly("country_text_id", span, VNM=1, VDR=2, THA=3, CZE=4, DEU=5, SRB=6)
    for header in "country_text_id", "iso3":
        with pytest.raises(InputError, match=r"""V-Dem's.*codes = "vdem"\."""):
            join(text.replace("country_text_id", header), span, codes="iso3")
    with pytest.raises(InputError, match=r'codes = "vdem"'):
        join(text, span)
    study = join(text, span, codes="vdem")
    assert at(study, *((ccode, 1965) for ccode in (816, 817, 315, 260, 345))) == [1, 2, 4, 5, 6]
    assert not study.notes
    with pytest.raises(InputError, match=r'codes = "iso3"'):
        join(yearly("country_text_id", span, RUS=1, SUN=2), span, codes="vdem")
    assert merged("VDR,SUN,1965\nCSK,YUG,1965\n", "iso3") == [[816, 365], [315, 345]]


STRAYS = "678,670,1995\n255,220,1995\n946,900,2005\n970,900,2005\n955,920,2005\n563,200,1899\n"


def test_strays_do_not_outweigh_cows_own_marks():
    assert merged(STRAYS)[3] == [970, 900]
    assert merged("255,970,2005\n563,564,1899\n711,815,1900\n")[0] == [255, 970]
    assert merged("563,200,1899\n") == [[563, 200]]  # no reading would change it
    with pytest.raises(InputError) as stop:
        merged(STRAYS, "gw")
    assert "Set --codes cow." in str(stop.value)
    assert "gw: 563, 678\n  cow: 255, 946, 955\n" in str(stop.value)
    assert "row 5: 970 in 2005 is Kiribati (946) by gw but Nauru (970) by cow" in str(stop.value)


@pytest.mark.parametrize(
    ("rows", "system"),
    [
        ("260,678,2010\n340,970,2010\n971,2,2010\n", "gw"),
        ("341,342,2010\n348,529,2010\n818,2,2010\n", "polity"),
        ("840,826,2010\n276,250,2010\n156,392,2010\n", "iso-numeric"),
    ],
)
def test_a_declared_system_that_the_file_contradicts(rows, system):
    assert np.all(merged(rows, system))
    for declared in {None, "cow", "gw", "polity", "iso-numeric"} - {system}:
        with pytest.raises(InputError, match=f"Set --codes {system}"):
            merged(rows, declared)
        text = "ccode1,ccode2,year,v\n" + rows.replace("\n", ",1\n")
        with pytest.raises(InputError, match=f'Set covariates.x.codes = "{system}"'):
            join(text, (2010, 2010), "directed-dyad-year", codes=declared)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 60))
def test_no_sample_of_cows_state_years_is_taken_for_another_system(seed, size):
    rows = PANEL.sample(size, random_state=seed % 2**32).to_numpy()
    text = "".join(f"{ccode},2,{year}\n" for ccode, year in rows)
    assert merged(text) == merged(text, "cow") == [[ccode, 2] for ccode, _ in rows]


def test_a_state_from_before_1816_is_no_mark():
    text = "ccode1,ccode2,start,end\n324,640,1500,1600\n2,365,1950,2014\n625,626,2011,2014\n"
    study = join(text + "345,347,2008,2014\n", (2000, 2014), "undirected-dyad-spell", LISTED)
    assert of_pairs(study, (625, 626, 2013), (347, 345, 2013), (2, 200, 2013)) == [1, 1, 0]


@pytest.mark.parametrize(
    ("codes", "header", "india", "cell"),
    [
        ("gw", "gwno", "750", '"900, 200"'),
        ("gw", "gwno", "750", '"900,751,200,200"'),
        (None, "ccode", "750", "900 200"),
        ("iso3", "iso3", "IND", "AUS;GBR"),
        ("name", "country", "India", '"Australia, United Kingdom"'),
        ("name", "country", "India", '"Australia; Korea, Rep.; UK"'),
    ],
)
def test_a_cell_that_lists_states_counts_for_each(codes, header, india, cell):
    text = yearly(header, (1990, 2010), **{india: 1}) + f"{cell},2003,2\n"
    study = join(text, (1990, 2010), v={"combine": "sum", "absent": 0}, codes=codes)
    assert at(study, (900, 2003), (200, 2003), (900, 2004), (750, 2003)) == [2, 2, 0, 1]


def test_lists_on_both_sides_and_names_that_are_no_lists():
    text = 'ccode1,ccode2,year,v\n"2, 200","710, 365",2000,1\n'
    study = join(text, (2000, 2000), "directed-dyad-year", {"absent": 0})
    assert of_pairs(study, (2, 365, 2000), (200, 710, 2000), (2, 200, 2000)) == [1, 1, 0]
    text = 'country,year,v\n"Hong Kong, China",2000,1\n"Taiwan, China",2000,2\nFrance,2000,3\n'
    assert_array_equal(at(join(text, (2000, 2000), codes="name"), (710, 2000)), [NAN])


@pytest.mark.parametrize(
    "row", ["Frnace,2000,1", ",2000,1", "France,,1", "Korea,2000,1", '"Peru, Mu",2000,1']
)
def test_a_row_that_was_left_out_never_becomes_absent(row):
    text = f"country,year,v\nSource: us,,\nIndia,2000,1\nHong Kong,2000,1\n{row}\n"
    assert at(join(text, (2000, 2000), codes="name"), (750, 2000)) == [1]
    with pytest.raises(
        InputError, match=r"row 5.*would wrongly get covariates\.x\.columns\.v\.abs"
    ):
        join(text, (2000, 2000), v={"absent": 0}, codes="name")
    study = join(text.removesuffix(f"{row}\n"), (2000, 2000), v={"absent": 0}, codes="name")
    assert at(study, (220, 2000)) == [0]


def test_a_table_of_regions_alone():
    with pytest.raises(InputError, match=r"no row to use.*'WLD'"):
        join(yearly("iso3", (2000, 2001), WLD=1), (2000, 2001), codes="iso3")


def test_a_blank_end():
    text, span = (
        "ccode,start,end\n210,1957,\n210,1980,1980\n2,1950,1951\n2,2009,2010\n",
        (1950, 2010),
    )
    asked = [(210, year) for year in (1956, 1957, 1958, 1980, 2010)]
    with pytest.raises(InputError, match=r'row 2.*blank_end = "ongoing".*"unknown"'):
        join(text, span, "country-spell", LISTED)
    ongoing = join(text, span, "country-spell", LISTED, blank_end="ongoing")
    assert at(ongoing, *asked) == [0, 1, 1, 1, 1]
    unknown = join(text, span, "country-spell", LISTED, blank_end="unknown", stand_ins=True)
    assert_array_equal(at(unknown, *asked), [0, 1, NAN, 1, NAN])
    for ended in "1957,-7", "1957,9999", "2005,":
        study = join(text.replace("1957,", ended), span, "country-spell", LISTED)
        assert at(study, (210, 2010)) == [1]
    with pytest.raises(InputError, match="blank_end means nothing"):
        join(text, span, blank_end="unknown")


@pytest.mark.parametrize("titles", ["", "Spending,,,,,\nxxx = not a state,,,,,\n,,,,,\n"])
def test_years_as_headers_among_regions_and_gap_words(titles):
    rows = "France,0,1,2,3,4\nAfrica,,,,,\nEast Africa,, ,,,\nKenya,xxx,xxx,xxx,...,1\n"
    text, span = f"{titles}Country,1960,1961,1962,1963,1964\n{rows}", (1960, 1964)
    with pytest.raises(InputError, match=r'columns\.v\.missing = \["xxx", "\.\.\."\]'):
        join(text, span, codes="name", v={"missing": ["xxx"]})
    study = join(text, span, codes="name", v={"missing": ["xxx", "..."]})
    assert_array_equal(at(study, (220, 1962), (501, 1963), (501, 1964)), [2, NAN, 1])


def test_a_region_with_a_note_beside_it():
    text = "Country,Notes,1960,1961\nWest,see below,,\nFrance,,1,2\nTotal,,1,2\n"
    assert at(join(text, (1960, 1961), codes="name", v={"absent": 0}), (220, 1961)) == [2]


def test_years_before_1000():
    text = yearly("iso3", (1960, 1961), FRA=5, USA=6) + "FRA,1,9\nUSA,1,9\nFRA,730,9\n"
    study = join(text, (1960, 1961), codes="iso3")
    assert at(study, (220, 1960)) == [5]
    assert study.notes == ("covariates.x: 3 rows left out: the year is before 1000.",)
    with pytest.raises(InputError, match="four digits"):
        join(text + "FRA,62,9\n", (1960, 1961), codes="iso3")
    study = join("ccode,start,end,v\n220,843,2020,1\n200,1,927,2\n", ALL, "country-spell")
    assert_array_equal(at(study, (220, 1900), (200, 1900)), [1, NAN])


@pytest.mark.parametrize(
    ("codes", "headers"),
    [(None, "220,2,305"), ("iso3", "FRA,USA,AUT"), ("name", "France,United States,Austria")],
)
def test_states_as_columns(codes, headers):
    text = f"year,{headers}\n1960,1,2,3\n1961,4,,6\n"
    study = join(text, (1960, 1961), codes=codes)
    assert_array_equal(at(study, (220, 1961), (2, 1960), (2, 1961), (305, 1960)), [4, 2, NAN, 3])
    with pytest.raises(InputError, match="states as its columns"):
        join(text, (1960, 1961), codes=codes, columns={"v": {}, "w": {}})


@pytest.mark.parametrize(
    ("name", "ccode", "expected"),
    [
        ("Thailand (Siam)", 800, [1, 1]),
        ("Russia (Soviet Union)", 365, [1, 1]),
        ("Türkiye (Turkey)", 640, [NAN, 1]),
    ],
)
def test_a_double_name_counts_once_and_keeps_its_territory(name, ccode, expected):
    study = join(yearly("country", ALL, **{name: 1}), ALL, v={"combine": "sum"}, codes="name")
    assert_array_equal(at(study, (ccode, 1900), (ccode, 2000)), expected)


@pytest.mark.parametrize("code", [0, 9, 999])
def test_a_code_for_a_missing_start_is_no_early_year(code):
    text = f"ccode,start,end\n2,{code},1991\n200,1900,1995\n"
    with pytest.raises(InputError, match=f"row 2, column 'start': '{code}'"):
        join(text, (1900, 1991), "country-spell", LISTED)


@pytest.mark.parametrize(("old", "united"), [(260, 255), (678, 679)])
def test_a_united_state_under_its_old_number_is_not_absent(old, united):
    text = f"ccode1,ccode2,year,v\n2,{old},2000,1\n2,200,2000,1\n"
    settings = (2000, 2000), "undirected-dyad-year", {"absent": 0}
    with pytest.raises(InputError, match=rf"row 2, column 'ccode2'.*\({united}\) has no later"):
        join(text, *settings, codes="cow")
    assert of_pairs(join(text, *settings, codes="gw"), (2, united, 2000)) == [1]
    study = join(f"{text}2,{united},2000,3\n", *settings, codes="cow")
    assert of_pairs(study, (2, united, 2000)) == [3]


@pytest.mark.parametrize("codes", [None, "cow", "gw", "polity", "iso-numeric"])
def test_a_publishers_own_numbers_stop_whatever_is_declared(codes):
    ids = range(1, 200)
    with pytest.raises(InputError, match="of the 199 codes in 'ccode' are not among"):
        join("ccode,year,v\n" + "".join(f"{k},2000,1\n" for k in ids), (2000, 2000), codes=codes)
    with pytest.raises(InputError, match="may match by chance"):
        merged("".join(f"{k},2,2000\n" for k in ids), codes)


@pytest.mark.parametrize("codes", [None, "cow"])
def test_a_number_that_is_no_states_never_leaves_a_state_absent(codes):
    text = "ccode,year,v\n2,2000,1\n751,2000,1\n"
    assert at(join(text, (2000, 2000), codes=codes), (2, 2000)) == [1]
    with pytest.raises(InputError, match=r"row 3.*'751'.*would wrongly get"):
        join(text, (2000, 2000), v={"absent": 0}, codes=codes)
    # A state of COW's that these capabilities lack is no stranger.
    study = join(text.replace("751", "20"), (2000, 2000), v={"absent": 0}, codes=codes)
    assert at(study, (2, 2000), (750, 2000)) == [1, 0]
