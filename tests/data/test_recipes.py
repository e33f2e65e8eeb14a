"""The built-in jobs for published data sets, on invented files of their publishers' shapes."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from doe_dask import check_job, init_job, load_job, screen_covariates
from doe_dask.data.load import load_study
from doe_dask.data.simulate import simulated_files
from doe_dask.job.input_schema import Data, Simulation

pytestmark = pytest.mark.slow

STATES = [
    (2, "USA", "United States of America"),
    (200, "GBR", "United Kingdom"),
    (220, "FRA", "France"),
    (365, "RUS", "Russia"),
    (490, "COD", "Congo, DR"),
    (710, "CHN", "China"),
    (732, "KOR", "Korea, South"),
    (750, "IND", "India"),
]


def value(ccode, year):
    return round(1 + (ccode * 7 + year * 3) % 90 / 10, 1)


def rows(first, last):
    return [(*state, y, value(state[0], y)) for state in STATES for y in range(first, last + 1)]


def across(ccode, years):
    return [value(ccode, year) for year in years]


def write_text(path, header, lines):
    pd.DataFrame(lines, columns=header.split()).to_csv(path, index=False)


def write_book(path, sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, lines in sheets.items():
        sheet = book.create_sheet(title)
        for line in lines:
            sheet.append(line)
    book.save(path)


NOTES = [["Variable", "Meaning"], ["year", "The year"]]


def vdem(path):
    lines = [(name, iso, 1, y, f"{y}-12-31", c, v) for c, iso, name, y, v in rows(1814, 2024)]
    lines.append(("Somaliland", "SML", 139, 2000, "2000-12-31", None, 1))
    header = "country_name country_text_id country_id year historical_date COWcode v2x_polyarchy"
    write_text(path, header, lines)


def polity5(path):
    lines = [["p5", "cyear", "ccode", "scode", "country", "year", "polity", "polity2"]]
    for ccode, _, name, year, v in rows(1814, 2018):
        code = 364 if ccode == 365 and 1922 < year < 1992 else ccode
        lines.append([0, code * 10_000 + year, code, "ABC", name, year, -88, v])
    write_book(path, {"p5v2018": [*lines, [1, 22020, 2, "USA", "United States", 2020, 5, 5]]})


def maddison(path):
    lines = [[iso, name, "Region", y, v, 9] for _, iso, name, y, v in rows(1, 1) + rows(1820, 2022)]
    header = ["countrycode", "country", "region", "year", "gdppc", "pop"]
    write_book(path, {"Notes": NOTES, "Full data": [header, *lines]})


def pwt(path):
    lines = [[iso, name, "Dollar", y, v, 9] for _, iso, name, y, v in rows(1950, 2023)]
    header = ["countrycode", "country", "currency_unit", "year", "rgdpe", "rgdpo"]
    write_book(path, {"Legend": NOTES, "Data": [header, *lines]})


def world_bank(path):
    years = range(1960, 2025)
    lines = [["Data Source", "World Development Indicators"], []]
    lines += [["Last Updated Date", "2025-07-01"], []]
    lines += [["Country Name", "Country Code", "Indicator Name", "Indicator Code", *years]]
    for ccode, iso, name in [(1, "AFE", "Africa Eastern and Southern"), *STATES]:
        lines.append([name, iso, "GDP per capita", "NY.GDP.PCAP.KD", *across(ccode, years)])
    text = "".join("".join(f'"{cell}",' for cell in line) + "\r\n" for line in lines)
    path.write_bytes(text.encode("utf-8-sig"))


def sipri(path):
    years = range(1949, 2025)
    lines = [["Military expenditure by country as percentage of GDP, 1949-2024"], ["By region"]]
    lines += [["Figures in blue are estimates."], ['". ." = unavailable. "xxx" = no state'], []]
    lines += [["Country", "Notes", *years], [], ["Africa"], ["North Africa"]]
    lines += [["Kenya", "‡", *["xxx"] * 14, *["..."] * 60, ". .", 1], ["Central Europe"]]
    lines += [[name, None, *across(ccode, years)] for ccode, _, name in STATES]
    write_book(path, {"Regional totals": NOTES, "Share of GDP": lines, "Footnotes": NOTES})


def ucdp(path):
    lines = [(1, "India", year, 1, 3, "750", "750") for year in range(1946, 2025)]
    lines += [(2, "Hyderabad, India", 1948, 2, 2, "750", "750, 751")]
    lines += [(3, "Suez", 1990, 2, 2, "200, 220", "200, 220, 651"), (4, "UK", 1990, 1, 3, 200, 200)]
    header = "conflict_id location year intensity_level type_of_conflict gwno_a gwno_loc"
    write_text(path, header, lines)


def ideal_points(path):
    lines = [(c, y - 1945, v, iso, name, y) for c, iso, name, y, v in rows(1946, 2025) if y != 1964]
    lines.append((678, 50, 1, "YEM", "Yemen", 1995))
    write_text(path, "ccode session IdealPointFP iso3c Countryname year", lines)


WRITERS = {
    writer.__name__: writer
    for writer in (vdem, polity5, maddison, pwt, world_bank, sipri, ucdp, ideal_points)
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A made-up world with real codes, and each publisher's file."""
    folder = tmp_path_factory.mktemp("published")
    world = simulated_files(Simulation(states=len(STATES), years=[1816, 2022], disputes=700))
    names = Data().capabilities, Data().disputes, Data().participants
    for name, raw in zip(names, world.values(), strict=True):
        frame = pd.read_csv(io.BytesIO(raw)).drop(columns="stateabb", errors="ignore")
        if "ccode" in frame:
            frame["ccode"] = np.array([state[0] for state in STATES])[frame["ccode"] - 1]
        frame.to_csv(folder / name, index=False)
    for key, spec in load_job("published").covariates.items():
        assert spec == load_job(key.replace("_", "-")).covariates[key]
        WRITERS[key](folder / f"my-{spec.file}".replace(".xls", ".xlsx").replace("xx", "x"))
    return folder


def paths(folder, job):
    files = {key: spec.file for key, spec in load_job(job).covariates.items()}
    found = {key: next(folder.glob(f"my-{file}*")) for key, file in files.items()}
    return {f"covariates.{key}.file": str(path) for key, path in found.items()}


@pytest.mark.parametrize("key", WRITERS)
def test_a_recipe_needs_only_its_files_path(key, folder, tmp_path):
    path = init_job(key.replace("_", "-"), tmp_path / "job.toml")
    job = load_job(path, paths(folder, path))
    check_job(job, data=folder)
    study = load_study(job, str(folder))
    assert study.sources[-1].release
    assert study.sources[-1].citation
    found = study.panel.set_index(["year", "ccode"]).iloc[:, -1]
    for year in 1971, 1991:
        expected = pd.Series({ccode: value(ccode, year - 1) for ccode in found[year].index})
        if key == "ucdp":
            wars = {200: 2, 220: 2} if year == 1991 else {}
            expected[:] = [{750: 1, **wars}.get(ccode, 0) for ccode in expected.index]
        elif job.covariates[key].codes == "iso3":
            expected[365] = np.nan  # Russia is not the USSR
        assert_allclose(found[year], expected)


def test_all_eight_are_screened_together(folder, client, tmp_path, monkeypatch):
    monkeypatch.setattr("doe_dask.api.running.draw_report", lambda run: None)
    small = {"imputations": 1, "folds": 2, "inner_folds": 2, "screen": {"folds": 2, "repeats": 1}}
    overrides = paths(folder, "published") | small
    run = screen_covariates(
        "published", tmp_path / "run", data=folder, overrides=overrides, cluster=client
    )
    table = run.table("screen.csv")
    assert set(table["covariates"]) == {*WRITERS, "all"}
    assert np.isfinite(table["gain"]).all()
