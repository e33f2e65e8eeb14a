import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from doe_dask.common.messages import InputError
from doe_dask.data.tables import delimited, dyad_columns, limits, parse_table, read_table
from doe_dask.data.tables.locations import find_in_folder, split_choices
from doe_dask.job.input_schema import Keys

CLEAN = "ccode,year,gdp\n2,1990,1.5\n20,1991,\n200,1992,1234.25\n"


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
        CLEAN.replace("1990", "1990-10-03").replace("1991", "3/10/1991"),
        CLEAN.replace("1990", "03oct1990").replace("1991", '"October 3rd, 1991"'),
        CLEAN.replace("1990", "3-Oct-1990 4:30 PM").replace("1991", "1991-10-03T04:30:00+01:00"),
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
        "Output, 1990\n" + CLEAN,
        "Output\nVersion,4.1\n" + CLEAN,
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
        (
            "Title\n\n" + CLEAN.replace("\n200", "\n\nUKG"),
            "row 7, column 'ccode': 'UKG' is not a Correlates",
        ),
        (CLEAN.replace("1.5", "inf"), "row 2.*finite"),
        (CLEAN.replace("\n20,", "\n20.5,"), "row 3.*whole number"),
        (CLEAN.replace("\n20,", "\n,"), "row 3.*empty cell"),
        (CLEAN.replace("1990", "90"), "row 2.*four digits"),
        (CLEAN.replace("1990", "Jan 1985 - Dec 1990"), "row 2.*four digits"),
        (CLEAN.replace("1990", "before 1990"), "row 2.*four digits"),
        (CLEAN.replace("1990", "1985-01-01 00:00 to 1990-01-01"), "row 2.*four digits"),
        (CLEAN.replace("1.5", "\uff15\uff10"), "row 2, column 'gdp'.*not a number"),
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
        (bytes(range(128)), "is not text"),
        (CLEAN.encode("utf-16"), "row 1: this is not utf-8 text.*utf-16"),
        (CLEAN.encode("utf-16-le"), "is not text.*#encoding=utf-16"),
        ("ccode;year;gdp;version\n2;1990;1.234;4.1\n", "row 2.*two ways.*#decimal=comma"),
    ],
)
def test_mistakes_are_placed(text, message):
    with pytest.raises(InputError, match=message):
        read = table(text)
        read.codes("ccode"), read.years("year"), read.numbers("gdp")


@pytest.mark.parametrize(
    ("choice", "text", "value"),
    [
        ("", "a;b\n1,234;1\n0,5;1\n", 1.234),
        ("", "a,b\n1.234,1\n", 1.234),
        ("", 'a,b\n"1,234",1\n"1,234,567",1\n', 1234),
        ("#decimal=comma", "a;version\n1.234;4.1\n", 1234),
        ("#decimal=point", "a;version\n1.234;4,1\n", 1.234),
        ("#decimal=point", 'a,b\n"1,234",1\n', 1234),
    ],
)
def test_its_column_or_the_user_settles_a_doubtful_number(choice, text, value):
    assert parse_table(f"t.csv{choice}", text.encode()).numbers("a")[0] == value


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


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("rows_above", [0, 30_000])
def test_a_single_letter_is_decoded_wherever_it_stands(encoding, rows_above):
    for name in ("Côte d\u2019Ivoire", "North\u2013South", "São Tomé", "£5", "XbéXacba", "Ø"):
        text = "ccode,name\n" + "200,abc\n" * rows_above + f"437,{name}\n"
        choice = "" if encoding.startswith("utf-8") else f"#encoding={encoding}"
        assert parse_table(f"t.csv{choice}", text.encode(encoding)).text("name").iloc[-1] == name


def test_an_encoding_is_named_and_never_guessed():
    raw = "ccode,name\n316,Česko\n".encode("cp1250")
    with pytest.raises(InputError, match=r"row 2: this is not utf-8 text.*t.csv#encoding=cp1252"):
        table(raw)
    assert parse_table("t.csv#encoding=cp1250", raw).text("name").tolist() == ["Česko"]
    with pytest.raises(InputError, match="unknown encoding"):
        parse_table("t.csv#encoding=czech", raw)


def test_years_may_be_headers_and_may_have_gaps():
    assert list(table("GDP,,\nccode,1980,1981\n2,1,2\n").frame) == ["ccode", "1980", "1981"]
    years = table("a,year\n1,1990.0\n1,\n1,-9\n1,NA\n1,1816-03-02\n").years_or_gaps("year")
    assert_array_equal(years, [1990, np.nan, np.nan, np.nan, 1816])


def test_the_frame_is_the_file_as_written():
    read = table(" Code ,x\n002,1.50\n")
    assert read.frame.to_dict("list") == {" Code ": ["002"], "x": ["1.50"]}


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


def test_a_dyad_number_gives_both_codes():
    read = table("Dyad,year,id\n2200,1985,17\n750770,1999,18\n")
    assert [read.codes(name).tolist() for name in dyad_columns(read)] == [[2, 750], [200, 770]]
    assert list(read.frame) == ["Dyad", "year", "id"]
    with pytest.raises(InputError, match=r"row 2, column 'id'.*not a dyad number"):
        dyad_columns(read, Keys(ccode_a="id", ccode_b="id"))


@pytest.mark.parametrize(
    ("location", "file"),
    [
        ("C#/data#1.csv", "C#/data#1.csv"),
        ("book.XLSX#Table #1", "book.XLSX"),
        ("t.dat#decimal=comma", "t.dat"),
        ("https://host/a.zip?key=b.csv#c.xlsx#Data", "https://host/a.zip?key=b.csv"),
    ],
)
def test_choices_are_told_from_the_name(location, file):
    assert split_choices(location) == (file, location.removeprefix(file))


def test_choices_survive_the_search_of_a_folder(tmp_path):
    (tmp_path / "My Data.csv").write_text("a;b\n1.234;1\n")
    found = find_in_folder(str(tmp_path), "my_data.csv#decimal=comma")
    assert read_table(found).numbers("a")[0] == 1234


@pytest.mark.parametrize(
    ("name", "a"), [("TRIANGLE.DTA", "statea"), ("UGSreplication.dta", "ccode1")]
)
def test_published_stata_files(name, a, data_dir):
    read = read_table(str(data_dir / name))
    expected = pd.read_stata(data_dir / name, convert_categoricals=False)
    assert dyad_columns(read)[0] == a
    for header in expected.select_dtypes("number"):
        assert_array_equal(read.numbers(header), expected[header])
