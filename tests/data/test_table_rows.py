"""Every line of a file is data, or a title that holds none, or stops the command."""

import io
import random
import re
from collections import Counter

import openpyxl
import pytest

from doe_dask.common.messages import InputError
from doe_dask.data.tables import delimited, parse_table, read_table
from tests.data.test_table_formats import workbook

HEADER = ["ccode1", "ccode2", "year", "note"]
ROWS = [[2, 365, 1985, "a"], [200, 220, 1986, "b"], [2, 20, 1987, "c"]]
YEARS = ["Country", "Notes", 1960, 1961, 1962]


def read(kind, rows, choices="", delimiter=","):
    if kind == "xlsx":
        return parse_table(f"t.xlsx{choices}", workbook(Data=rows))
    lines = (delimiter.join("" if cell is None else str(cell) for cell in row) for row in rows)
    return parse_table(f"t.csv{choices}", "".join(f"{line}\n" for line in lines).encode())


def padded(rows):
    return [[*row, *[None] * (max(map(len, rows)) - len(row))] for row in rows]


LAYOUTS = {
    "gap words": (0, [YEARS, ["France", None, 0, 1, 2], ["Kenya", "§", "xxx", "xxx", "..."]]),
    "gap words first": (0, [YEARS, ["Kenya", "§", "xxx", "xxx", "..."], ["France", None, 0, 1, 2]]),
    "SIPRI": (
        3,
        [
            ["Military spending 1960-1962"],
            ["xxx = no such country"],
            [],
            YEARS,
            ["Africa"],
            ["Kenya", "§", "xxx", "...", 2.5],
            ["Mali", None, 1971, 1972, 2000],
            ["§ A footnote"],
        ],
    ),
    "World Bank": (
        4,
        [
            ["Data Source", "Indicators"],
            [],
            ["Last Updated Date", "28.06.2024"],
            [],
            ["Country Name", "Country Code", "Indicator Name", 1960, 1961],
            ["Aruba", "ABW", "GDP"],
            ["France", "FRA", "GDP", 1.5, 2.5],
        ],
    ),
    "Maddison, long": (0, [["countrycode", "country", "year", "gdppc"], ["FRA", "France", 1]]),
    "Maddison, wide": (
        2,
        [
            ["GDP pc", "France", "Mali"],
            ["Region", "Europe", "Africa"],
            ["year", "FRA", "MLI"],
            [1],
            [1950, 8000, 700],
        ],
    ),
    "codes as columns": (1, [["Spending"], ["year", 2, 200], [1950, 3, 4]]),
    "no numbers": (1, [["Pacts"], ["a", "b", "kind"], ["USA", "CAN", "x"], ["USA", "UKG", "y"]]),
    "groups of columns": (
        1,
        [[None, "Pair", "Pair", "When"], ["id", *HEADER[:3]], [1, 2, 20, 1990]],
    ),
    "cells like headers": (0, [["ccode", "nato", "eu"], [220, "NATO", "EU"], [2, "NATO", None]]),
    "two levels": (1, [["Sides", None, "Other"], HEADER, *ROWS]),
}


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_header_of_a_publisher_s_layout(layout, kind):
    top, rows = LAYOUTS[layout]
    table = read(kind, padded(rows))
    assert list(table.frame) == list(map(str, rows[top]))
    assert table.lines.tolist() == list(range(top + 2, len(rows) + 1))


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([HEADER, *ROWS], [HEADER, *ROWS]),
        ([HEADER, *ROWS], [[*HEADER, "more"], *([*row, "x"] for row in ROWS * 2)]),
        ([HEADER, *ROWS], [[name.upper() for name in HEADER[::-1]], ROWS[0][::-1]]),
        ([["a", "b"], ["USA", "CAN"]], [["a", "b", "note"], ["USA", "UKG", "x"]]),
        ([YEARS, ["Mali", "", 1, 2, 3]], [["State", "", 1963, 1964, 1965], ["Mali", "", 4, 5, 6]]),
    ],
)
def test_a_second_header_is_named(first, second, kind):
    with pytest.raises(InputError, match=f"row {len(first) + 1}: this is a second header"):
        read(kind, first + second)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_a_table_without_numbers_is_no_title(kind):
    rows = padded([["from", "to", "date"], ["Chad", "Mali", "1991-01-01"], HEADER, *ROWS])
    with pytest.raises(InputError, match=r"row 3: .* look like a table.*#header=3"):
        read(kind, rows)
    assert len(read(kind, rows, "#header=3")) == len(ROWS)


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
def test_the_user_may_name_the_header(kind):
    rows = [["Version", 4], ["Rows", 3], HEADER, *ROWS]
    with pytest.raises(InputError, match="#header=3"):
        read(kind, rows).codes("ccode1")
    assert read(kind, rows, "#header=3").codes("ccode1").tolist() == [2, 200, 2]
    for wrong in ("#header=9", "#header=three"):
        with pytest.raises(InputError, match="row"):
            read(kind, rows, wrong)


@pytest.mark.parametrize(
    ("notes", "line"),
    [
        (['"Star Wars', "plain", '"Turbot war"', "plain"], 2),
        (["plain", '"', '"', "plain"], 3),
        (['"Star Wars', "plain", 'guns of 5"', "plain"], 2),
        (['"two\nlines"', "plain", "plain", '"open'], 6),
        (["plain", '"open', *["plain"] * 20_000], 3),
    ],
)
@pytest.mark.parametrize("after", [[], ["x"]])
def test_a_lone_quotation_mark_is_named(notes, line, after, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    with pytest.raises(InputError, match=f"row {line}: a quotation mark"):
        read("csv", [HEADER + after, *([2, 20, 1990, note, *after] for note in notes)])


def test_a_cell_may_hold_paragraphs_and_inches():
    notes = ['"One, two, three,\nand then four, five, six, seven"', '5" guns']
    table = read("csv", [HEADER, *([2, 20, 1990, note] for note in notes)])
    assert table.text("note").tolist() == [notes[0].strip('"'), notes[1]]


@pytest.mark.parametrize("cell", ["H300", "ZZ200000"])
def test_a_stray_cell_far_away_is_passed_over_or_named(cell):
    book, file = openpyxl.load_workbook(io.BytesIO(workbook(Data=[HEADER, *ROWS]))), io.BytesIO()
    book.active[cell] = " "
    book.save(file)
    if cell == "H300":
        assert len(parse_table("t.xlsx", file.getvalue())) == 3
    else:
        with pytest.raises(InputError, match="reaches to cell ZZ200000"):
            parse_table("t.xlsx", file.getvalue())


def damaged(rng):
    """A table whose rows each have a mark, the marks, and whether all its damage is harmless."""
    marks = (f"m{number}" for number in range(1000))
    names = rng.sample(["a", "b", "year", "note", "x"], rng.randint(1, 5))
    names.insert(rng.randint(0, len(names)), "mark")
    makers = {"mark": lambda: next(marks), "note": lambda: rng.choice(["plain", "NA", ""])}

    def block(header):
        cell = lambda name: makers.get(name, lambda: rng.randint(1, 2000))()  # noqa: E731
        return [list(header), *([cell(name) for name in header] for _ in range(rng.randint(1, 5)))]

    rows = block(names)
    kinds = ["title", "blank", "header", "stack", "quote", "quote", "footer", "short", "long"]
    done = rng.sample(kinds, rng.randint(0, 3))
    for kind in done:
        at = rng.randrange(len(rows))
        if kind == "title":
            rows[:0] = rng.choice([[["Dyads 1816-2016"]], [["Dyads"], []], [[2020]]])
        elif kind == "blank":
            rows.insert(at, rng.choice([[], [""] * len(names)]))
        elif kind == "header":
            rows.insert(at + 1, list(names))
        elif kind == "stack":
            more = rng.choice([[], ["extra"], list("pqrstuv")])
            rows += rng.choice([[], [[]], [["After 1990"]]]) + block(names + more)
        elif kind == "footer":
            rows.append(["Source: invented"])
        elif kind == "long":
            rows[at].append("stray")
        elif rows[at] and kind == "short":
            rows[at].pop()
        elif rows[at]:
            column = rng.randrange(len(rows[at]))
            rows[at][column] = rng.choice(['"{}', '{}"', '"{}"']).format(rows[at][column])
    return rows, re.findall(r"m\d+", str(rows)), set(done) <= {"title", "blank"}


@pytest.mark.parametrize(("kind", "count"), [("csv", 400), ("xlsx", 100)])
def test_no_row_of_a_damaged_table_is_lost_in_silence(kind, count):
    outcomes = Counter()
    for seed in range(count):
        rng = random.Random(seed)
        rows, marks, harmless = damaged(rng)
        try:
            table = read(kind, rows, delimiter=rng.choice(",;\t|"))
            table.column("mark")
        except InputError as error:
            assert not harmless and "cannot be read as" not in str(error), (seed, rows, error)
            outcomes["stopped"] += 1
            continue
        found = [re.findall(r"m\d+", str(row)) for row in table.frame.to_numpy().tolist()]
        assert [row for row in found if row] == [[mark] for mark in marks], (seed, rows)
        outcomes["read"] += 1
    assert min(outcomes["read"], outcomes["stopped"]) > count / 5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            'note, a, year\n"x, 2, 1990\ny, 20, 1991\nz", 40, 1992\nw, 2, 1993\n',
            "row 2: a quotation",
        ),
        ("a,b,year\n2,20,1990\nwhen,first,second\n1991,2,200\n", "row 3: this is a second header"),
    ],
)
def test_rows_are_not_swallowed_after_spaces_nor_read_under_other_names(tmp_path, text, message):
    (tmp_path / "rows.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(str(tmp_path / "rows.csv"))
