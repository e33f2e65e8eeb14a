import hashlib
import io
import shutil
import subprocess

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from doe_dask.data.tables import delimited, dyad_columns, limits, parse_table, read_table
from doe_dask.data.tables.dates import read_dates
from doe_dask.errors import InputError
from doe_dask.job.input_schema import Keys

CLEAN = "ccode,year,gdp\n2,1990,1.5\n20,1991,\n200,1992,1234.25\n"
FRAME = pd.read_csv(io.StringIO(CLEAN))


def table(text):
    return parse_table("t.csv", text.encode() if isinstance(text, str) else text)


def assert_clean(read):
    assert_array_equal(read.codes("ccode"), [2, 20, 200])
    assert_array_equal(read.years("year"), [1990, 1991, 1992])
    assert_array_equal(read.numbers("gdp"), [1.5, np.nan, 1234.25])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", "\n,,\n \n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.25", '"1,234.25"'),
        CLEAN.replace("ccode,year", " CCode , YEAR"),
        CLEAN.replace("1991,", "1991,NA"),
        CLEAN.replace("1991,", "1991,."),
        CLEAN.replace("\n2,", "\n2.0,"),
        "Output, by state\n\n" + CLEAN,
        "A, long, title, of, many, parts\n" + CLEAN,
        "Output,,\n,,\n" + CLEAN,
        '"","ccode","year","gdp"\n"1",2,1990,1.5\n"2",20,1991,NA\n"3",200,1992,1234.25\n',
        "ccode\tyear\tgdp\n1\t2\t1990\t1.5\n2\t20\t1991\tNA\n3\t200\t1992\t1234.25\n",
        "ccode,year,gdp\n2,1990,1.5,\n20,1991,,\n200,1992,1234.25,\n",
    ],
)
def test_quirks_give_the_clean_result(text):
    assert_clean(table(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.5", "high"), "t.csv, row 2, column 'gdp': 'high' is not a number"),
        ("Title\n\n" + CLEAN.replace("\n200", "\n\nUKG"), "row 7, column 'ccode': 'UKG'.*ISO"),
        (CLEAN.replace("1.5", "inf"), "row 2.*finite"),
        (CLEAN.replace("\n20,", "\n20.5,"), "row 3.*whole number"),
        (CLEAN.replace("\n20,", "\n,"), "row 3.*empty cell"),
        (CLEAN.replace("1990", "90"), "row 2.*four digits"),
        (CLEAN + "220,19", "row 5, column 'gdp'.*cut short"),
        (CLEAN + "220,1990,1,5", "row 5: the row has 4"),
        (CLEAN.replace("1.5", '"1.5'), "row 2.*never closed"),
        ('ccode,year,gdp,note\n2,1990,1,"a\nb"\n2,1991,x,c\n', "row 4, column 'gdp'"),
        ('ccode,year,gdp,note\n2,1990,1,"a\nb"\n2,1991,1,c\n2,19', "row 5, column 'gdp'"),
        (CLEAN.replace("1234.25", '"1,234"'), "row 4.*two ways"),
        ("ccode;year;gdp\n2;1990;1.234\n", "row 2.*two ways"),
        ("ccode;year;gdp\n2;1990;1,234\n", "row 2.*two ways"),
        ("ccode;year;gdp\n2;1990;1.234\n2;1991;0,5\n", "row 2.*two ways"),
        (CLEAN.replace("gdp", "gpd"), "no column 'gdp'. Did you mean 'gpd'"),
        ("ccode,year,GDP,Gdp\n2,1990,1,2\n", "2 columns named 'gdp'"),
        ("ccode,year,gdp\n\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_mistakes_are_placed(text, message):
    with pytest.raises(InputError, match=message):
        read = table(text)
        read.codes("ccode"), read.years("year"), read.numbers("gdp")


def test_other_cells_settle_a_doubtful_number():
    assert table("a;b\n1,234;0,5\n").numbers("a")[0] == 1.234
    assert table("a,b\n1.234,1\n").numbers("a")[0] == 1.234
    assert table('a,b\n"1,234",1\n"1,234,567",1\n').numbers("a")[0] == 1234


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.booleans())
def test_floats_come_back_exactly(values, european):
    frame = pd.DataFrame({"x": values, "half": 0.5})
    text = frame.to_csv(index=False, **({"sep": ";", "decimal": ","} if european else {}))
    assert table(text).numbers("x").tolist() == values


@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ",")])
def test_a_file_of_many_blocks(delimiter, mark, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 128)
    frame = pd.DataFrame({"x": np.arange(200) / 4, "note": "two\nlines"})
    read = table(frame.to_csv(index=False, sep=delimiter, decimal=mark).replace('"\n', '"\n \n'))
    assert_array_equal(read.numbers("x", missing=[0]), [np.nan, *frame["x"][1:]])
    assert read.text("note").tolist() == frame["note"].tolist()
    assert_array_equal(read.lines, 2 + 3 * np.arange(200))


def test_text_in_another_encoding_matters_only_where_it_is_used():
    read = table("ccode,name\n437,Côte\n".encode("latin-1"))
    assert read.codes("ccode").tolist() == [437]
    for use in (lambda: read.text("name"), read.require_intact_text):
        with pytest.raises(InputError, match=r"row 2, column 'name'.*UTF-8"):
            use()


def test_the_frame_is_the_file_as_written():
    read = table(" Code ,x\n002,1.50\n")
    assert read.frame.to_dict("list") == {" Code ": ["002"], "x": ["1.50"]}


@pytest.mark.parametrize("ending", ["dta", "parquet", "xlsx"])
def test_typed_formats(ending, tmp_path):
    path = tmp_path / f"t.{ending}"
    if ending == "dta":
        FRAME.to_stata(path, write_index=False)
    elif ending == "parquet":
        FRAME.set_index("ccode").to_parquet(path)
    else:
        FRAME.to_excel(path, index=False, startrow=2, startcol=1)
        book = openpyxl.load_workbook(path)
        book.active["A1"] = "A title"
        book.save(path)
    read = read_table(str(path))
    assert_clean(read)
    assert read.lines.tolist() == ([4, 5, 6] if ending == "xlsx" else [1, 2, 3])
    assert read.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(InputError, match="cut short"):
        parse_table(path.name, path.read_bytes()[:-20])


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_files_written_by_r(tmp_path):
    script = """
    d <- data.frame(ccode = c(2L, 20L, 200L), year = 1990:1992, gdp = c(1.5, NA, 1234.25),
      n = c(1L, NA, 3L), day = as.Date(c("1816-03-02", NA, "1990-10-03")),
      size = factor(c("small", "big", NA), c("small", "big"), ordered = TRUE))
    write.csv(d, "a.csv"); write.csv2(d, "b.csv"); write.table(d, "c.tsv", sep = "\t")
    class(d) <- c("tbl_df", "tbl", "data.frame"); saveRDS(d, "d.rds"); save(d, file = "e.rda")
    """
    subprocess.run(["Rscript", "-"], input=script, text=True, cwd=tmp_path, check=True)
    for name in ("a.csv", "b.csv", "c.tsv", "d.rds", "e.rda"):
        read = read_table(str(tmp_path / name))
        assert_clean(read)
        assert_array_equal(read.numbers("n"), [1, np.nan, 3])
        assert_array_equal(read_dates(read, "day", may_be_open=True).year, [1816, np.nan, 1990])
        assert read.text("size").fillna("").tolist() == ["small", "big", ""]
    assert read.in_order("size", ["big", "small"]) == ["small", "big"]


def test_stata_labels_and_dates(tmp_path):
    days = pd.to_datetime(["1816-01-01", "1990-10-03", "1959-12-31"])
    labels = {"regime": {1: "monarchy", 2: "democracy", -9: "unknown"}}
    pd.DataFrame({"regime": [2, 1, -9], "x": np.float32([1, -99.9, 2]), "day": days}).to_stata(
        tmp_path / "t.DTA",
        write_index=False,
        value_labels=labels,
        variable_labels={"regime": "Regime type"},
        convert_dates={"day": "td"},
    )
    read = read_table(str(tmp_path / "t.DTA"))
    assert read.labels.values == labels
    assert read.labels.variables["regime"] == "Regime type"
    assert read.frame["regime"].tolist() == [2, 1, -9]
    assert read.text("regime", missing=[-9.0]).fillna("").tolist() == ["democracy", "monarchy", ""]
    assert read.in_order("regime", ["democracy", "monarchy"]) == ["monarchy", "democracy"]
    assert_array_equal(read.numbers("x", missing=[-99.9]), [1, np.nan, 2])
    assert read_dates(read, "day").year.tolist() == [1816, 1990, 1959]


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(limit, monkeypatch, tmp_path):
    (tmp_path / "t.csv").write_text(CLEAN)
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="limit"):
        read_table(str(tmp_path / "t.csv"))


def test_dyad_columns():
    assert dyad_columns(table("StateA,StateB\n2,20\n")) == ("StateA", "StateB")
    both = table("ccode1,ccode2,statea,stateb\n20,2,2,20\n")
    assert dyad_columns(both, Keys(ccode_a="ccode2", ccode_b="ccode1")) == ("ccode2", "ccode1")
    with pytest.raises(InputError, match="differ"):
        dyad_columns(both)
    with pytest.raises(InputError, match="usual pairs"):
        dyad_columns(table(CLEAN))


@pytest.mark.parametrize(
    ("name", "a"), [("TRIANGLE.DTA", "statea"), ("UGSreplication.dta", "ccode1")]
)
def test_published_stata_files(name, a, data_dir):
    read = read_table(str(data_dir / name))
    expected = pd.read_stata(data_dir / name, convert_categoricals=False)
    assert dyad_columns(read)[0] == a
    assert_array_equal(read.numbers(a), expected[a])
