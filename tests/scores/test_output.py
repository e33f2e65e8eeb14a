import ntpath
import os
from contextlib import nullcontext
from types import SimpleNamespace

import fsspec
import numpy as np
import pandas as pd
import pytest

from doe_dask import InputError
from doe_dask.common import atomic
from doe_dask.data.tables import destination, read_table
from doe_dask.data.tables.output import ENDINGS, notes_on_writing, write_extended
from tests.scores.runs import rscript


def check_output(out, *, source="in.csv"):
    destination.check_ending(out, ENDINGS)
    return destination.Outputs([out], replace=True, sources=[source])


def extend(source, out):
    table = read_table(str(source))
    added = pd.DataFrame({"p": np.full(len(table), 0.25)})
    with check_output(str(out), source=str(source)) as outputs, outputs.file(str(out)) as file:
        write_extended(file, table, added, {"p": "A score"}, str(out))
    return notes_on_writing(table, str(out))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('id,x,x, n\n007,1.50,NA,"a,é"\n', 'id,x,x, n,p\n007,1.50,NA,"a,é",0.25\n'),
        ("id;x\n1;2,5\n", "id;x;p\n1;2,5;0,25\n"),
        ('id;x\n"a; ""b""\nc";2.5\n', 'id;x;p\n"a; ""b""\nc";2.5;0.25\n'),
        ('"",x\n"1",2\n', ",x,p\n1,2,0.25\n"),
        ("id\tx\n1\t2.5\n", "id,x,p\n1,2.5,0.25\n"),
    ],
)
def test_text_cells_go_back_as_they_came(tmp_path, text, wanted):
    (tmp_path / "in.csv").write_text(text, "utf-8")
    extend(tmp_path / "in.csv", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text("utf-8") == wanted


@pytest.mark.parametrize("kind", ["dta", "parquet"])
def test_text_becomes_numbers_only_where_nothing_is_lost(tmp_path, kind):
    (tmp_path / "in.csv").write_text("id,big,x,n\n007,12345678901234567,1.5,a\n8,1,NA,2\n")
    extend(tmp_path / "in.csv", tmp_path / f"out.{kind}")
    got = read_table(str(tmp_path / f"out.{kind}")).frame
    assert got.iloc[0].tolist() == ["007", "12345678901234567", 1.5, "a", 0.25]
    assert np.isnan(got["x"][1])


@pytest.mark.slow
def test_r_finds_a_stata_file_unchanged_with_its_labels_and_dates(tmp_path):
    make = """
        d <- data.frame(day = as.Date("1990-01-31") + 0:2, name = c("Côte", "", strrep("x", 3000)))
        d$kind <- haven::labelled(c(1L, NA, 2L), c(war = 1L, peace = 2L), label = "Kind")
        haven::write_dta(d, "in.dta", label = "Mine")
    """
    rscript(make, "haven", cwd=tmp_path)
    extend(tmp_path / "in.dta", tmp_path / "out.dta")
    compare = """
        old <- haven::read_dta("in.dta"); new <- haven::read_dta("out.dta")
        same <- all.equal(as.list(old)[1:3], as.list(new)[1:3])
        cat(same, attr(new, "label"), attr(new$p, "label"))
    """
    assert rscript(compare, "haven", cwd=tmp_path) == "TRUE Mine A score"


@pytest.mark.parametrize(
    ("header", "out", "message"),
    [
        ("a,P", "out.csv", "already has"),
        ("pol_rel,pol.rel", "out.dta", "several columns named 'pol_rel'"),
        ("a,a", "out.parquet", "several columns"),
        ("a,b", "out.xlsx", "must end in"),
        ("a,b", "in.csv", "never overwritten"),
        ("a,b", "link.csv", "never overwritten"),
        ("a,b", "in.csv/out.csv", "not a folder"),
    ],
)
def test_refusals_change_nothing(tmp_path, header, out, message):
    source = tmp_path / "in.csv"
    source.write_text(f"{header}\n1,2\n")
    (tmp_path / "link.csv").symlink_to(source)
    with pytest.raises(InputError, match=message):
        extend(source, tmp_path / out)
    assert source.read_text() == f"{header}\n1,2\n" and len(list(tmp_path.iterdir())) == 2


def test_a_run_s_own_folders_are_refused(run):
    with pytest.raises(InputError, match="run's own files"):
        check_output(f"{run.store}/scores/directed/mine.parquet", source="in.csv")
    check_output(f"{run.store}/mine.parquet", source="in.csv")


def test_a_url(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,2\n")
    extend(tmp_path / "in.csv", "memory://exchange/out.csv")
    assert fsspec.filesystem("memory").cat("exchange/out.csv") == b"a,b,p\n1,2,0.25\n"


@pytest.mark.slow
def test_lettered_missing_values_survive(tmp_path):
    rscript(
        """x <- c(1.5, haven::tagged_na("a"), NA, haven::tagged_na("z"))
        x <- haven::labelled(x, c(none = 0, refused = haven::tagged_na("a")))
        haven::write_dta(data.frame(id = 1:4, x), "in.dta")""",
        "haven",
        cwd=tmp_path,
    )
    extend(tmp_path / "in.dta", tmp_path / "out.dta")
    written = pd.read_stata(tmp_path / "out.dta", convert_missing=True, convert_categoricals=False)
    assert written["x"].map(str).tolist() == ["1.5", ".a", ".", ".z"]
    assert read_table(tmp_path / "out.dta").labels.values == {"x": {0: "none", "a": "refused"}}


@pytest.mark.slow
def test_each_column_keeps_its_own_value_labels_and_its_long_name(tmp_path):
    make = """
        names <- c("side1", paste0("x", letters[1:9]), "side", strrep("n", 32), strrep("m", 32))
        d <- sapply(names, simplify = FALSE, function(name)
          haven::labelled(0:1, setNames(0:1, paste(name, c("non", "é"))), label = name))
        haven::write_dta(as.data.frame(d), "in.dta")
    """
    rscript(make, "haven", cwd=tmp_path)
    extend(tmp_path / "in.dta", tmp_path / "out.dta")
    compare = 'cat(identical(haven::read_dta("in.dta"), haven::read_dta("out.dta")[1:13]))'
    assert rscript(compare, "haven", cwd=tmp_path) == "TRUE"


@pytest.mark.parametrize("cells", [[[1, 2], []], [None, b"\xff"], [{"a": 1}, {"a": 2}]])
def test_lists_and_bytes_go_only_to_parquet(tmp_path, cells):
    pd.DataFrame({"id": [1, 2], "odd": cells}).to_parquet(tmp_path / "in.parquet")
    for kind in ("csv", "dta"):
        with pytest.raises(InputError, match=r"column 'odd'.*write \.parquet"):
            extend(tmp_path / "in.parquet", tmp_path / f"out.{kind}")
    extend(tmp_path / "in.parquet", tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["odd"].count() == len(cells) - cells.count(
        None
    )


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "float32"])
def test_lettered_missing_values_of_every_storage_type(tmp_path, dtype):
    pd.DataFrame({"x": np.array([7, 99, 8], dtype)}).assign(id=1.0).to_stata(
        tmp_path / "in.dta", write_index=False, version=118, byteorder="little"
    )
    b = 2.0**127 * (1 + 2 / 4096) if dtype == "float32" else np.iinfo(dtype).max - 24
    head, tag, rest = (tmp_path / "in.dta").read_bytes().partition(b"<data>")
    rest = rest.replace(np.array(99, dtype).tobytes(), np.array(b, dtype).tobytes(), 1)
    (tmp_path / "in.dta").write_bytes(head + tag + rest)
    extend(tmp_path / "in.dta", tmp_path / "out.dta")
    for name in ("in.dta", "out.dta"):
        assert str(pd.read_stata(tmp_path / name, convert_missing=True)["x"][1]) == ".b"


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "cp1251", "mac_roman"])
def test_text_goes_back_in_its_own_encoding(tmp_path, encoding):
    name = "Curaçao Česko Россия \u2013".encode(encoding, errors="ignore")
    (tmp_path / "in.csv").write_bytes(b"id,name\n1," + name + b"\n")
    extend(tmp_path / f"in.csv#encoding={encoding}", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes() == b"id,name,p\n1," + name + b",0.25\n"


def test_only_names_that_stata_forbids_are_changed(tmp_path):
    (tmp_path / "in.csv").write_text(
        '"", year ,end,case,export,pol.rel,long,1990\n' + "1," * 7 + "1"
    )
    (note,) = extend(tmp_path / "in.csv", tmp_path / "out.dta")
    with pd.read_stata(tmp_path / "out.dta", iterator=True) as reader:
        labels = reader.variable_labels()
    assert " ".join(labels) == "v1 year end case export pol_rel _long _1990 p"
    assert labels["pol_rel"] == "pol.rel" and "'pol.rel' is pol_rel" in note


def test_every_type_of_column_reaches_stata_with_its_values(tmp_path):
    days = pd.Series(["1816-03-02", None], dtype="datetime64[s]")
    pd.DataFrame(
        {
            "day": days,
            "zoned": days.dt.tz_localize("UTC"),
            "kind": pd.Categorical(["war", None]),
            "flag": [True, False],
            "long_id": pd.array([2**60 + 1, None]),
            "large": [2**31 - 1, 1],
            "note": ["x" * 3000, None],
            "accents": ["é" * 1500, None],
            "date": [days[0].date(), None],
            "maybe": [True, None],
            "nothing": [None, None],
        }
    ).to_parquet(tmp_path / "in.parquet")
    extend(tmp_path / "in.parquet", tmp_path / "out.dta")
    got = pd.read_stata(tmp_path / "out.dta")
    first = [days[0], days[0], "war", 1, str(2**60 + 1), 2**31 - 1, "x" * 3000]
    first += ["é" * 1500, days[0], 1, "", 0.25]
    assert got.iloc[0].tolist() == first
    assert got.iloc[1].fillna("").tolist() == ["", "", "", 0, "", 1, *[""] * 5, 0.25]


@pytest.mark.parametrize(("kind", "read"), [("dta", pd.read_stata), ("parquet", pd.read_parquet)])
def test_a_sheet_s_days_and_moments_stay_one_column_of_times(tmp_path, kind, read):
    moments = pd.to_datetime(["1990-01-02 00:00", "1990-01-02 03:30"])
    pd.DataFrame({"id": [1, 2], "at": moments}).to_excel(tmp_path / "in.xlsx", index=False)
    extend(tmp_path / "in.xlsx", tmp_path / f"out.{kind}")
    assert read(tmp_path / f"out.{kind}")["at"].tolist() == moments.tolist()


def test_a_chosen_sheet_does_not_hide_that_the_output_is_the_input(tmp_path):
    with pytest.raises(InputError, match="never overwritten"):
        check_output(f"{tmp_path}/in.csv", source=f"{tmp_path}/in.csv#decimal=comma")


def test_a_run_s_own_folders_are_refused_on_windows(run, monkeypatch):
    path = SimpleNamespace(**vars(os.path) | {"realpath": ntpath.normpath})
    monkeypatch.setattr(
        destination, "os", SimpleNamespace(**vars(os) | {"path": path, "sep": "\\"})
    )
    with pytest.raises(InputError, match="run's own files"):
        check_output(f"{run.store}/Scores/mine.csv")


@pytest.mark.parametrize(("refusals", "content"), [(3, "new"), (99, "old")])
def test_a_file_that_a_scanner_holds_open_is_waited_for(tmp_path, monkeypatch, refusals, content):
    attempts = iter(range(100))

    def replace(source, target):
        if next(attempts) < refusals:
            raise PermissionError(13, "in use")
        os.replace(source, target)

    monkeypatch.setattr(atomic, "os", SimpleNamespace(replace=replace))
    monkeypatch.setattr(atomic, "time", SimpleNamespace(sleep=lambda _: None))
    (out := tmp_path / "a::b.csv").write_text("old")
    with (
        nullcontext() if content == "new" else pytest.raises(InputError, match="Cannot write"),
        check_output(str(out)) as outputs,
    ):
        outputs.write_text(str(out), "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {out.name: content}
