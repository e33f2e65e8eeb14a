"""Every code and year that we translate, against the panel of the R package countrycode."""

import io
import os
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

from doe_dask.data.codes import StateColumn, look_up
from doe_dask.data.countries import Standing, meanings_in
from doe_dask.data.tables import read_table

pytestmark = pytest.mark.slow

YEARS = np.arange(1816, 2021)
COLUMNS = {"iso3": "iso3c", "iso-numeric": "iso3n", "gw": "gwn", "polity": "p5n"}
VATICAN = "The Vatican is another state than the Papal States were."
# What countrycode gives and we withhold: ISO's letters and number, COW's number and years, and why.
OTHER_TERRITORY = [
    ("DEU", "276", "255 1816-1870", "Prussia was about half of Germany."),
    ("DEU", "276", "260 1955-1989", "Germany includes the East."),
    ("ITA", "380", "325 1816-1860", "Sardinia was a fifth of Italy."),
    ("KOR", "410", "730 1887-1905", "South Korea is half of Korea."),
    ("NLD", "528", "210 1816-1830", "The Netherlands held Belgium."),
    ("PAK", "586", "770 1947-1970", "Pakistan held Bangladesh."),
    ("RUS", "643", "365 1816-1991", "Russia is about half of the Empire and of the USSR."),
    ("SDN", "729", "625 1956-2010", "Sudan held South Sudan."),
    ("SWE", "752", "380 1816-1904", "COW's Sweden held Norway, with 30% of its people."),
    ("TUR", "792", "640 1816-1922", "Turkey is a part of the Ottoman Empire."),
    ("VAT", "336", "327 1816-1860", VATICAN),
    ("VNM", "704", "816 1954-1975", "Vietnam includes the South."),
]
WITHHELD = {
    "iso3": {f"{letters} {years}": why for letters, _, years, why in OTHER_TERRITORY},
    "iso-numeric": {f"{number} {years}": why for _, number, years, why in OTHER_TERRITORY},
    "gw": {},
    "polity": {"99 100 1831-1831": "Gran Colombia's last year is not Colombia's first."},
    "vdem": {"VAT 327 1816-1860": "V-Dem's Papal States are PPS."},
}
SERBIA = "It has no COW number for Serbia, to which COW gives Yugoslavia's."
KOSOVO = "ISO has no letters for Kosovo, and these are the ones in use."
WITHDRAWN = "It has no withdrawn codes."
# What we give and countrycode gives in no year: why, and the codes with COW's numbers.
ADDED = {
    "iso3": {
        SERBIA: "SRB 345",
        KOSOVO: "KSV 347, XKS 347, XKX 347",
        WITHDRAWN: "BUR 775, CSK 315, DDR 265, ROM 360, SCG 345, SUN 365, TMP 860, VDR 816, "
        "YMD 680, YUG 345, ZAR 490",
    },
    "iso-numeric": {
        SERBIA: "688 345",
        WITHDRAWN: "200 315, 230 530, 278 265, 280 260, 714 817, 720 680, 736 625, 810 365, "
        "886 678, 890 345, 891 345",
    },
    "gw": {
        SERBIA: "340 345",
        "It has no COW number for their Yemen after the union.": "678 679",
        "It lacks their microstates, whose numbers differ.": "970 946, 971 970, 972 955, 973 947",
    },
    "polity": {
        SERBIA: "342 345",
        "It has no COW number for Polity's Sardinia, nor Austria before 1919.": "305 300, 324 325",
    },
    "vdem": {
        SERBIA: "SRB 345",
        KOSOVO: "KSV 347, XKS 347, XKX 347",
        "It has no COW number for these series before they take today's.": "AUT 300, YEM 678",
        "It has no COW number for V-Dem's spellings.": "HDM 275, HKS 273, SPD 325, WRG 271",
        "It has no V-Dem letters, so those that ISO lacks are found by name.": "PPS 327",
        "V-Dem lacks these, so they are read as ISO's.": "BUR 775, CSK 315, ROM 360, SCG 345, "
        "SUN 365, TMP 860, YUG 345, ZAR 490",
    },
}
VDEM_BY_NAME = {
    **{"Baden": "BDN", "Bavaria": "BVR", "Hanover": "HVR", "Mecklenburg Schwerin": "MCL"},
    **{"Modena": "MDN", "Parma": "PRM", "Saxony": "SXN", "Tuscany": "TSC", "Two Sicilies": "TWS"},
    **{"Czechoslovakia": "CZE", "German Democratic Republic": "DDR", "Zanzibar": "ZZB"},
    **{"Republic of Vietnam": "VDR", "Yemen People's Republic": "YMD"},
}


@pytest.fixture(scope="module")
def panel():
    unavailable = pytest.fail if os.environ.get("DOE_REQUIRE_SERVERS") else pytest.skip
    script = "write.csv(countrycode::codelist_panel, na = '')"
    if not shutil.which("Rscript"):
        unavailable("needs R, with the package countrycode")
    done = subprocess.run(["Rscript", "-e", script], capture_output=True)
    if done.returncode:
        unavailable("needs the R package countrycode")
    frame = pd.read_csv(io.BytesIO(done.stdout), dtype=str, keep_default_na=False, na_values=[""])
    frame = frame.dropna(subset="cown").astype({"cown": int, "year": int})
    return frame.rename(columns={"cown": "ccode", "country.name.en": "name"})


def ours(system, codes, members, below=Standing.STAND_IN):
    """Each code, year and state to which a covariate would go."""
    column = StateColumn("", codes, [look_up(c, system) for c in codes], np.arange(len(codes)))
    rows, year = (grid.ravel() for grid in np.meshgrid(column.cell, YEARS))
    at, ccode, claim = column.in_years(rows, year)
    found = pd.DataFrame({"code": np.array(codes)[rows[at]], "year": year[at], "ccode": ccode})
    return found[claim < below].merge(members[["ccode", "year"]]).drop_duplicates()


def lacking(one, other):
    both = one.merge(other.drop_duplicates(), how="left", indicator=True)
    return both[both.pop("_merge") == "left_only"]


def spans(frame):
    years = frame.groupby(["code", "ccode"])["year"].agg(["min", "max"])
    return {f"{code} {ccode} {first}-{last}" for (code, ccode), first, last in years.itertuples()}


@pytest.mark.parametrize("system", WITHHELD)
def test_every_code_and_year(system, panel):
    code = panel["name"].map(VDEM_BY_NAME).fillna(panel["iso3c"])
    theirs = panel.assign(code=code if system == "vdem" else panel[COLUMNS[system]])
    theirs = theirs[["code", "year", "ccode"]].dropna()
    mine = ours(system, list(meanings_in(system)), panel)
    assert len(theirs) > 14_000
    assert spans(lacking(theirs, mine)) == set(WITHHELD[system])

    # In a year for which it has nothing, a code keeps the meaning that it has in others. And a
    # number that Polity or Gleditsch and Ward lack, as a microstate's, is read as COW's.
    added = lacking(mine, theirs[["code", "ccode"]])
    if system in ("gw", "polity"):
        added = added[added["code"] != added["ccode"].astype(str)]
    expected = {pair for pairs in ADDED[system].values() for pair in pairs.split(", ")}
    assert {*(added["code"] + " " + added["ccode"].astype(str))} == expected
    disputed = lacking(mine, theirs).merge(theirs[["code", "year"]])
    assert spans(disputed) <= {"678 679 1990-1990", "YEM 678 1990-1990"}  # COW has both Yemens then


def test_every_name(panel):
    theirs = panel.rename(columns={"name": "code"})[["code", "year", "ccode"]]
    mine = ours("name", list(theirs["code"].unique()), panel, below=Standing.PART)
    assert spans(lacking(theirs, mine)) == {
        "South Korea 730 1887-1905",  # which is no name for the whole of Korea
        "Vatican City 327 1816-1860",
    }


def test_gleditsch_and_ward_against_peacesciencer(data_dir):
    members = pd.read_csv(data_dir / "NMC-70-abridged.csv")[["ccode", "year"]]
    oracle = read_table(str(data_dir / "cow_gw_years.rda")).frame[["gwcode", "ccode", "year"]]
    theirs = oracle.dropna().astype(int).merge(members[members["year"] <= YEARS[-1]])
    theirs["code"] = theirs.pop("gwcode").astype(str)
    mine = ours("gw", list(meanings_in("gw")), members)
    assert len(theirs) > 15_000
    assert lacking(theirs, mine).empty
    assert lacking(mine, theirs).merge(theirs[["code", "year"]]).empty
