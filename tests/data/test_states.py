import numpy as np
import pandas as pd
import pytest

from doe_dask.common.messages import InputError
from doe_dask.data.codes import NO_STATE, read_states, state_columns
from doe_dask.data.countries import common_names, name_key
from doe_dask.data.states import find_state, name_states, search_names, state_label
from doe_dask.data.tables import parse_table, read_table
from doe_dask.job.input_schema import Keys

STATES = name_states(common_names())


def read(cells, years, codes, header="c"):
    frame = pd.DataFrame({header: cells, "year": years})
    table = parse_table("t.csv", frame.to_csv(index=False).encode())
    return read_states(table, [header], frame["year"].to_numpy(), codes)


@pytest.mark.parametrize(
    ("codes", "rows"),
    [
        ("gw", [(260, 1989, 260), (260, 2005, 255), (678, 2005, 679), (340, 1900, 345)]),
        ("gw", [(970, 2005, 946), (971, 2005, 970), (972, 2005, 955), (973, 2005, 947)]),
        ("polity", [(364, 1980, 365), (348, 2010, 341), (341, 2010, 347), (347, 2000, 345)]),
        ("polity", [(626, 2012, 625), (525, 2012, 626), (818, 1990, 816), (305, 1900, 300)]),
        ("iso3", [("DEU", 1970, 260), ("deu", 1995, 255), ("AUS", 1970, 900), ("SRB", 1970, 0)]),
        ("iso3", [("YEM", 1980, 678), ("YEM", 1990, 679), ("SUN", 1950, 365), ("HKG", 1990, 0)]),
        ("iso-numeric", [("004", 1990, 700), (840, 1990, 2), (608, 1990, 840), (736, 1990, 625)]),
        ("name", [("Korea, Rep.", 1990, 732), ("Korea", 1990, 0), ("Korea", 1900, 730)]),
        ("name", [("U.K.", 1990, 200), ("Niger", 1990, 436), ("Nige", 1990, 0)]),
        ("name", [("Burma/Myanmar", 1990, 775), ("Sudan (South Sudan)", 2015, 0)]),
        ("name", [("COTE D\u2019IVOIRE", 1990, 437), ("Congo, Dem. Rep.", 1990, 490)]),
        ("name", [("Austria", 1866, 300), ("Prussia", 1866, 255), ("Soviet Union", 1920, 365)]),
        ("cow", [(260, 2005, 260), (364, 1980, 364), ("2.0", 1980, 2)]),
    ],
)
def test_codes_by_year(codes, rows):
    cells, years, expected = zip(*rows, strict=True)
    assert read(cells, years, codes).ccodes[0].tolist() == list(expected)


def test_each_row_without_a_state_has_one_cause():
    states = read(["Burma", None, "Atlantis", "Korea", "France"], 1990, "name")
    assert {cause: np.flatnonzero(rows).tolist() for cause, rows in states.causes.items()} == {
        "a state is blank": [1],
        "a name is unknown or ambiguous": [2],
        NO_STATE: [3],
    }
    assert states.settled == {"Burma": "Myanmar (775)"}
    with pytest.raises(InputError, match=r"row 3, column 'c'.*blank"):
        states.refuse()
    assert read([2, 0, -9, 2.5, "total"], 1950, None).ccodes[0].tolist() == [2, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("cells", "header", "codes", "message"),
    [
        ([2, 260], "c", None, "(?s)--codes gw.*--codes cow.*row 3: 260 in 2005 is West G"),
        ([2, 678], "c", None, "Gleditsch"),
        ([2, 971], "c", None, "Gleditsch"),
        ([2, 20], "GWcode", None, "Gleditsch"),
        ([364, 710], "c", None, "--codes polity"),
        ([840, 826, 364], "c", None, "--codes iso-numeric"),
        (["France", "Peru"], "c", None, "--codes name"),
        (["FRA", "PER"], "c", None, "--codes iso3"),
        (["FRA", "PER"], "c", "name", "--codes iso3"),
        (["UKG", "AUS"], "c", "iso3", "COW's abbreviations"),
        ([2, 20], "c", "name", "--codes name is set"),
    ],
)
def test_the_marks_of_another_system(cells, header, codes, message):
    with pytest.raises(InputError, match=message):
        read(cells, 2005, codes, header)


def test_a_panel_of_every_code_in_every_year_bears_no_mark():
    assert not read(list(common_names()), 2005, None).causes


def test_a_systems_usual_headers_go_before_cows():
    table = parse_table("t.csv", b"ccode1,ccode2,gwcode1,gwcode2\n255,2,260,2\n")
    assert state_columns(table, Keys(), "gw") == ("gwcode1", "gwcode2")
    assert state_columns(table, Keys(), None) == ("ccode1", "ccode2")


def test_no_name_belongs_to_two_states():
    keys = [key for names in common_names().values() for key in {*map(name_key, names)}]
    assert len(keys) == len(set(keys))


def test_names_against_the_lists_of_cow_and_of_gleditsch_and_ward(data_dir):
    cow = pd.read_csv(data_dir / "statelist2024.csv")
    assert set(cow["ccode"]) == set(common_names())
    for year in ("styear", "endyear"):
        assert read(cow["statenme"], cow[year], "name").ccodes[0].tolist() == cow["ccode"].tolist()
    states = name_states(cow["ccode"], [read_table(str(data_dir / "statelist2024.csv"))])
    assert find_state(states, "ukg") == 200
    keys = [key for names in search_names(states).values() for key in {*map(name_key, names)}]
    assert len(keys) == len(set(keys))

    gw = read_table(str(data_dir / "gw_states.rda")).frame
    year = gw["startdate"].dt.year.to_numpy(int)
    by_name = read(gw["statename"].tolist(), year, "name").ccodes[0]
    by_code = read(gw["gwcode"].tolist(), year, "gw").ccodes[0]
    # Their Austria begins in November 1918, a year in which COW still has Austria-Hungary.
    assert gw["statename"][by_name != by_code].tolist() == ["Austria"]


@pytest.mark.parametrize(
    ("given", "ccode"),
    [("UK", 200), ("soviet union", 365), ("Prussia", 255), ("West Germany", 260), (" 2", 2)],
)
def test_common_names(given, ccode):
    assert find_state(STATES, given) == ccode


@pytest.mark.parametrize(
    ("given", "hint"),
    [
        ("Ukr", r"mean Ukraine \(369\)\?"),
        ("Hesse", "Hesse-Kassel.* or Hesse-Darmstadt"),
        ("Slovinia", "mean Slovenia"),
        ("GBR", "mean United Kingdom"),
        ("Atlantis", "Give a COW"),
        ("", "Give a COW"),
    ],
)
def test_a_name_is_never_guessed(given, hint):
    with pytest.raises(InputError, match=hint):
        find_state(STATES, given)


def test_a_simulated_state_has_no_real_name(simulated):
    states = simulated("").states
    assert state_label(states, find_state(states, "s02")) == "S02 (2)"
    with pytest.raises(InputError, match="no state 'USA'"):
        find_state(states, "USA")
