import bz2
import gzip
import hashlib
import io
import lzma
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_array_equal

from doe_dask.common.messages import InputError
from doe_dask.data.tables import dyad_columns, limits, parse_table, read_table
from tests.data.test_tables import CLEAN, assert_clean

FRAME = pd.read_csv(io.StringIO(CLEAN))
ROWS = [["ccode", "year", "gdp"], [2, 1990, 1.5], [20, 1991, None], [200, 1992, 1234.25]]


def workbook(**sheets):
    book, file = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.parametrize("ending", ["dta", "sav", "parquet", "xlsx", "csv.gz", "zip"])
def test_formats(ending, tmp_path):
    path = tmp_path / f"t.{ending}"
    if ending == "dta":
        FRAME.to_stata(path, write_index=False)
    elif ending == "sav":
        pyreadstat.write_sav(FRAME, path)
    elif ending == "parquet":
        FRAME.set_index("ccode").to_parquet(path)
    elif ending == "xlsx":
        path.write_bytes(workbook(Data=[[], ["A title"], *([None, *row] for row in ROWS)]))
    else:
        FRAME.to_csv(path, index=False)
    read = read_table(str(path))
    assert_clean(read)
    first = {"xlsx": 4, "csv.gz": 2, "zip": 2}.get(ending, 1)
    assert read.lines.tolist() == [first, first + 1, first + 2]
    hashed = FRAME.to_csv(index=False).encode() if ending == "zip" else path.read_bytes()
    assert read.sha256 == hashlib.sha256(hashed).hexdigest()
    with pytest.raises(InputError, match="cut short"):
        parse_table(path.name, path.read_bytes()[:-20])


def test_an_old_excel_file():
    read = read_table(Path(__file__).parent / "samples/dyads.xls")
    assert [read.codes(name).tolist() for name in dyad_columns(read)] == [[2, 200], [365, 220]]


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_the_size_limit_holds_after_unpacking(library, monkeypatch):
    assert_clean(parse_table("t.csv.gz", library.compress(CLEAN.encode())))
    monkeypatch.setattr(limits, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        parse_table("t.csv.gz", library.compress(CLEAN.encode() * 100))


def test_sheets_are_chosen_by_name_and_offered():
    raw = workbook(About=[["Notes"], ["Version one"]], Data=ROWS, Other=[["a", "b"], [1, 2]])
    assert_clean(first := parse_table("b.xlsx", raw))
    assert parse_table("b.xlsx#other", raw).numbers("a").tolist() == [1]
    for mistake in (lambda: first.numbers("a"), lambda: parse_table("b.xlsx#Dta", raw)):
        with pytest.raises(InputError, match=r"b.xlsx#About, b.xlsx#Data, b.xlsx#Other"):
            mistake()


def test_the_cells_of_a_sheet():
    rows = [["mixed", "error", 1980], [1.234, "#N/A", 1], ["1.234", "#DIV/0!", 2]]
    read = parse_table("b.xlsx#decimal=comma", workbook(Data=rows))
    assert read.numbers("mixed").tolist() == [1.234, 1234]
    assert read.numbers("1980").tolist() == [1, 2]
    with pytest.raises(InputError, match="row 3, column 'error': '#DIV/0!' is not a number"):
        read.numbers("error")


def test_files_in_a_zip_are_chosen_by_name_and_offered():
    clutter = {"README.txt": "a,b\n1,2\n", "__MACOSX/._t.csv": "", "codebook.pdf": ""}
    assert_clean(parse_table("a.zip", zipped({"data/t.csv": CLEAN, **clutter})))
    inner = zipped({"b.xlsx": workbook(Other=[["a", "b"], [1, 2]], Data=ROWS)})
    raw = zipped({"data/t.csv": "a;b\n1.234;1\n", "inner.zip": inner, **clutter})
    assert_clean(parse_table("a.zip#inner.zip#b.xlsx#Data", raw))
    assert parse_table("a.zip#T.csv#decimal=comma", raw).numbers("a")[0] == 1234
    with pytest.raises(InputError, match=r"holds 2 files.*a.zip#data/t.csv, a.zip#inner.zip"):
        parse_table("a.zip", raw)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_choice_is_never_ignored(name):
    with pytest.raises(InputError, match="one table"):
        parse_table(f"{name}#Data", CLEAN.encode() if name == "t.csv" else FRAME.to_parquet())


def test_na_is_a_word_in_a_typed_file():
    frame = pd.DataFrame({"region": ["NA", "EU", None, "AS"], "x": ["1", "NA", None, "2"]})
    read = parse_table("t.parquet", frame.to_parquet())
    assert read.text("region").fillna("gap").tolist() == ["NA", "EU", "gap", "AS"]
    assert read.text("region", missing=["NA"]).count() == 2
    assert_array_equal(read.numbers("x"), [1, np.nan, np.nan, 2])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_written_by_r(tmp_path):
    script = """
    d <- data.frame(ccode = c(2L, 20L, 200L), year = 1990:1992, gdp = c(1.5, NA, 1234.25),
      n = c(1L, NA, 3L), day = as.Date(c("1816-03-02", NA, "1990-10-03")),
      size = factor(c("small", "big", NA), c("small", "big"), ordered = TRUE))
    write.csv(d, "a.csv"); write.csv2(d, "b.csv"); write.table(d, "c.tsv", sep = "\t")
    class(d) <- c("tbl_df", "tbl", "data.frame"); saveRDS(d, "d.rds"); save(d, file = "e.rda")
    other <- data.frame(a = 1); save(other, d, file = "f.RData")
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, cwd=tmp_path, check=True)
    for name in ("a.csv", "b.csv", "c.tsv", "d.rds", "e.rda", "f.RData#d"):
        read = read_table(str(tmp_path / name))
        assert_clean(read)
        assert_array_equal(read.numbers("n"), [1, np.nan, 3])
        assert_array_equal(read.years_or_gaps("day"), [1816, np.nan, 1990])
        assert read.text("size").fillna("").tolist() == ["small", "big", ""]
    assert read.in_order("size", ["big", "small"]) == ["small", "big"]
    with pytest.raises(InputError, match=r"2 data frames.*f.RData#other, f.RData#d"):
        read_table(tmp_path / "f.RData")


def test_stata_labels(tmp_path):
    labels = {"regime": {1: "monarchy", 2: "democracy", -9: "unknown"}}
    pd.DataFrame({"regime": [2, 1, -9], "x": np.float32([1, -99.9, 2])}).to_stata(
        tmp_path / "t.DTA", value_labels=labels, variable_labels={"regime": "Regime type"}
    )
    read = read_table(str(tmp_path / "t.DTA"))
    assert read.labels.values == labels
    assert read.labels.variables["regime"] == "Regime type"
    assert read.frame["regime"].tolist() == [2, 1, -9]
    assert read.text("regime", missing=[-9.0]).fillna("").tolist() == ["democracy", "monarchy", ""]
    assert read.in_order("regime", ["democracy", "monarchy"]) == ["monarchy", "democracy"]
    assert_array_equal(read.numbers("x", missing=[-99.9]), [1, np.nan, 2])


@pytest.mark.parametrize("unit", ["td", "tc", "tm", "tq", "th", "tw", "ty"])
def test_a_stata_date_gives_its_year(unit, tmp_path):
    days = pd.to_datetime(["1816-01-01", "1990-10-03", "1959-12-30", "1964-01-01"])
    pd.DataFrame({"year": days}).to_stata(tmp_path / "t.dta", convert_dates={"year": unit})
    assert read_table(tmp_path / "t.dta").years("year").tolist() == [1816, 1990, 1959, 1964]


def test_spss_labels_and_declared_missing_values(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"regime": [2, 1, 9]}),
        tmp_path / "t.sav",
        variable_value_labels={"regime": {1: "monarchy", 2: "democracy"}},
        missing_ranges={"regime": [9]},
    )
    text = read_table(tmp_path / "t.sav").text("regime")
    assert text.fillna("").tolist() == ["democracy", "monarchy", ""]
