"""Nothing that a table gets, and nothing that is said of it, depends on where it is cut."""

import datetime
import os
import subprocess
import sys
from dataclasses import asdict
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pyarrow.parquet as pq
import pyreadstat
import pytest

from doe_dask import InputError, add_scores, merge_scores, score_table
from doe_dask.common.messages import Listener
from doe_dask.data.tables import delimited, extending, partitions, read_table
from doe_dask.scores import matching
from tests.scores.runs import STATES, YEARS

ROWS = 400
KEYS = ["ccode_a", "ccode_b", "year"]
# A usual cell, and what a few rows have in its place.
ODDITIES = [
    ("1", ["x", "007", "", "0.5", "1e+20", "NA", "TRUE"]),
    ("1,234", ["0,5", "0.5", "1,234.5", "1,234,567"]),
    ("", ["3", "a word"]),
    ("a", ['say "no"', "two\nlines", "two\r\n\r\nmore", "a;b,c"]),
]
FAULTS = [("year", "2100"), ("year", ""), ("milex_a", "-1"), ("milex_a", "x"), ("ccode_b", "999")]


@pytest.fixture
def cut(monkeypatch):
    def into(rows):
        monkeypatch.setattr(partitions, "PART_ROWS", int(rows))
        monkeypatch.setattr(extending, "FEW_PARTS", 0 if rows < ROWS else 10**6)

    return into


def pairs(rng, rows=ROWS):
    a, b = rng.choice(STATES, (2, rows))
    return pd.DataFrame({"ccode_a": a, "ccode_b": b, "year": rng.choice(YEARS, rows)})


def untidy(rng, table):
    table = table.astype(str)
    for at, (usual, odd) in enumerate(ODDITIES):
        table[f"x{at}"] = usual
        rows = rng.choice(len(table), 60 if usual == "a" else rng.integers(3))
        table.loc[rows, f"x{at}"] = rng.choice(odd, len(rows))
    return table


def save(rng, table, path):
    end = rng.choice(["\n", "\r\n"])
    text = table.to_csv(index=False, sep=rng.choice([",", ";", "\t"]), lineterminator=end)
    path.write_bytes((rng.choice(["", f"My table{end}{end}"]) + text).encode())
    return path


def outcome(function, run, table, out, **options):
    """What is written and what is said, or the error."""
    try:
        said = asdict(function(run, table, out, replace=True, **options))
    except InputError as error:
        return str(error)
    said.pop("scores", None)
    if out.suffix == ".csv":
        return said, out.read_bytes()
    table = pq.read_table(out)
    return said, table.schema.to_string(), table.to_pandas().to_csv(float_format="%.9g")


@pytest.mark.parametrize("seed", range(12))
def test_a_text_file_is_merged_alike_wherever_it_is_cut(run, cut, tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = pairs(rng)
    table = table.query("ccode_a < ccode_b") if seed % 4 == 0 else table
    table = untidy(rng, table.reset_index(drop=True).assign(p=0.25))
    table["dyad_cluster"] = table["ccode_a"].astype(int) * 10_000 + table["ccode_b"].astype(int)
    late = rng.integers(100, len(table), 3)
    for row, (header, cell) in zip(
        late, [("year", "1700"), ("ccode_b", ""), ("p", "")], strict=True
    ):
        table.loc[row, header] = cell
    table.loc[late[: seed % 3], "p"] = "1.5"
    options = (
        {"directed": True} if seed % 2 == 0 else {"directed": False, "initiator_probability": "p"}
    )
    path, out = (
        save(rng, table, tmp_path / "t.csv"),
        tmp_path / f"o.{rng.choice(['csv', 'parquet'])}",
    )
    whole = outcome(merge_scores, run, path, out, lag=[0, 1], **options)
    cut(rng.integers(40, 90))
    assert len(partitions.Files.find(str(path)).cut(partitions.PART_ROWS, 0)) > 1
    assert outcome(merge_scores, run, path, out, lag=[0, 1], **options) == whole


@pytest.mark.parametrize("seed", range(8))
def test_what_ifs_are_scored_or_refused_alike_wherever_they_are_cut(demo_run, cut, tmp_path, seed):
    rng = np.random.default_rng(seed)
    table = demo_run.scores(directed=True, years=[1960, 1990])[KEYS].sample(300, random_state=rng)
    table = untidy(rng, table.reset_index(drop=True).assign(milex_a=rng.integers(1, 10**6, 300)))
    for fault in rng.choice(len(FAULTS), seed // 2):
        table.loc[rng.choice(300, 3), FAULTS[fault][0]] = FAULTS[fault][1]
    if seed % 2:
        rows = rng.choice(300, 1 + seed // 3)
        table.loc[rows, "ccode_a"] += "+" + (table.loc[rows, "ccode_b"] if seed > 1 else "S03")
    path, out = save(rng, table, tmp_path / "t.csv"), tmp_path / "o.parquet"
    whole = outcome(score_table, demo_run, path, out)
    assert isinstance(whole, str) == (seed > 1)
    cut(rng.integers(60, 90))
    assert outcome(score_table, demo_run, path, out) == whole


@pytest.mark.parametrize(
    "line", ["2,20\n", "ccode_a,ccode_b,year\n", "one,other,when\n", '2,"20,1990\n', "2,\udcff,1\n"]
)
def test_a_broken_line_is_named_alike(run, cut, tmp_path, line):
    lines = pairs(np.random.default_rng(0)).to_csv(index=False).splitlines(keepends=True)
    lines.insert(300, line)
    (path := tmp_path / "t.csv").write_text("".join(lines), errors="surrogateescape")
    whole = outcome(merge_scores, run, path, tmp_path / "o.csv", directed=True)
    cut(50)
    assert "row 301" in whole
    assert outcome(merge_scores, run, path, tmp_path / "o.csv", directed=True) == whole


def test_no_cut_falls_within_quotes(tmp_path):
    rows = ["a,b\n", *["1,5'11\" tall\n", '2,"x\n3,""y""\n"\n', '"\r",\r\n'] * 90]
    (path := tmp_path / "t.csv").write_bytes("".join(rows).encode())
    for size in range(1, 40):
        with path.open("rb") as file:
            sizes, lines = zip(*delimited.cut_between_rows(file, 1000, size), strict=True)
        assert set(np.cumsum(sizes)) <= set(np.cumsum([len(row) for row in rows]))
        assert (sum(sizes), sum(lines)) == (path.stat().st_size, 1 + 90 * 6)


def test_the_codes_of_another_system_are_noticed_though_no_part_shows_them(run, cut, tmp_path):
    table = pd.DataFrame({"ccode_a": 2, "ccode_b": 20, "year": 1995}, range(ROWS))
    table.loc[[120, 200, 280, 390], "ccode_b"] = [260, 678, 971, 972]
    table.to_parquet(path := tmp_path / "t.parquet")
    whole = outcome(merge_scores, run, path, tmp_path / "o.csv", directed=True)
    cut(50)
    assert "Gleditsch" in whole
    assert outcome(merge_scores, run, path, tmp_path / "o.csv", directed=True) == whole


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_typed_columns_come_out_alike(run, cut, client, tmp_path, ending):
    table = pairs(np.random.default_rng(0)).rename_axis("id")
    late = table.index == ROWS - 1
    table.assign(
        count=pd.Series(7, table.index, "Int32").mask(late),
        flag=np.where(late, None, True),
        when=pd.Timestamp("1990-01-01") + pd.to_timedelta(late * 1, "h"),
        day=np.where(late, datetime.date(1990, 1, 1), None),
        money=np.where(late, Decimal("123.25"), Decimal("1.50")),
        kind=pd.Categorical(np.where(late, "a", "z"), ["z", "a"]),
        big=pd.Series(2**62 + 1, table.index, "Int64").mask(late),
    ).to_parquet(tmp_path / "t.parquet", row_group_size=150)
    job = merge_scores, run, tmp_path / "t.parquet", tmp_path / f"o.{ending}"
    whole = outcome(*job, directed=True)
    cut(70)
    assert not isinstance(whole, str)
    assert outcome(*job, directed=True) == whole == outcome(*job, directed=True, cluster=client)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (np.linspace(0, 1, 100, dtype=np.float32), [np.nan, *[0.123456789012] * 99]),
        (np.arange(100), 5.0),
        (pd.Categorical(["a"] * 100), pd.Categorical(["a"] * 100, ["a", *map(str, range(300))])),
    ],
)
def test_a_wider_type_in_a_later_file_is_every_parts(run, cut, tmp_path, first, second):
    table = pairs(np.random.default_rng(0), 100).assign(gap=np.nan)
    table.assign(x=first).to_parquet(tmp_path / "in.1.parquet", index=False)
    table.assign(x=second).to_parquet(tmp_path / "in.2.parquet", index=False)
    job = merge_scores, run, tmp_path / "in.*", tmp_path / "o.parquet"
    whole = outcome(*job, directed=True)
    cut(100)
    assert not isinstance(whole, str) and outcome(*job, directed=True) == whole


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_file_that_grows_between_the_passes_is_refused(run, cut, tmp_path, ending):
    def write(rows):
        getattr(pairs(np.random.default_rng(0), rows), f"to_{ending}")(path, index=False)

    class Writer(Listener):
        def stage_started(self, stage, *_):
            if stage == "Adding the scores":
                write(ROWS + 1)

    path = tmp_path / f"t.{ending}"
    write(ROWS)
    cut(50)
    with pytest.raises(InputError, match=f"t.{ending} changed while it was being read"):
        merge_scores(run, path, tmp_path / "o.csv", directed=True, listener=Writer())
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize("out", ["o.csv", "o.csv/"])
def test_a_part_on_a_workers_own_disk_leaves_no_result(run, cut, tmp_path, out):
    class Elsewhere(Listener):
        def stage_finished(self):
            for part in tmp_path.glob("*/part-000002.csv"):
                part.unlink()

    pairs(np.random.default_rng(0)).to_csv(path := tmp_path / "t.csv", index=False)
    cut(50)
    with pytest.raises(InputError, match="shared file system"):
        merge_scores(run, path, f"{tmp_path}/{out}", directed=True, listener=Elsewhere())
    assert os.listdir(tmp_path) == [path.name]


def test_small_parts_of_a_large_table_send_back_few_pairs(run, cut, tmp_path, monkeypatch):
    """Or the memory would grow with a wide table, whose partitions have few rows."""
    sent = []
    monkeypatch.setattr(matching, "_ROWS_OF_A_PANEL", ROWS - 1)
    monkeypatch.setattr(matching, "direction_warnings", lambda _, p, n: sent.extend(p.T) or [])
    pairs(np.random.default_rng(0)).to_parquet(path := tmp_path / "t.parquet")
    cut(100)
    merge_scores(run, path, tmp_path / "o.csv", directed=True)
    assert 0 < len(sent) < ROWS / 2


@pytest.mark.parametrize("rows", [ROWS, 50])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_folder_is_one_table(run, cut, tmp_path, ending, rows):
    """The columns lie in any order, one is empty in most files, and one file has no row."""
    table = pairs(np.random.default_rng(0), 120).assign(note=[None] * 119 + ["last"])
    table["year"] = np.repeat([1990, 1995], 60)
    for number in range(13):
        part = table[10 * number : 10 * number + 10].drop(columns="year")
        part = part.iloc[:, ::-1] if number % 2 else part
        part = part.assign(note=np.nan) if number < 5 else part
        path = tmp_path / f"in/year={1990 + 5 * (number > 5)}/part.{number}.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        getattr(part, f"to_{ending}")(path, index=False)
    for name in ("_SUCCESS", "_metadata", ".part.0.crc", "README.md"):
        (tmp_path / "in" / name).write_text("?")
    table = table[["ccode_a", "ccode_b", "note", "year"]]
    merge_scores(run, table, tmp_path / "one.csv", directed=True)
    cut(rows)
    for source in ("in", f"in/*/*.{ending}"):
        done = merge_scores(run, tmp_path / source, tmp_path / "o.csv", directed=True, replace=True)
        assert (tmp_path / "o.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()
        assert done.unmatched[0].examples[0].startswith("year=1990/part.")
    merge_scores(
        run, tmp_path / "in", tmp_path / "d.csv", directed=True, draws_file=tmp_path / "l.csv"
    )
    assert pd.read_csv(tmp_path / "d.csv")["row"].tolist() == list(range(1, 121))


@pytest.mark.parametrize(
    ("name", "text", "out", "message"),
    [
        ("b.csv", "ccode_a,ccode_b,yr\n2,20,1990", "o.csv", "'year', which only a.csv has"),
        ("b.csv", "ccode_a;ccode_b;year\n2;20;1990", "o.csv", "differ in their separators"),
        ("b.csv", "ccode_a,ccode_b,year\n2,20,1990\n2", "o.csv", "b.csv, row 3"),
        ("b.dta", "", "o.csv", "all Parquet or all CSV"),
        ("b.csv", "", "in/o.csv", "among the files of in"),
        ("b.csv", "", "in/o.csv/", "among the files of in"),
    ],
)
def test_a_folder_that_is_no_one_table_is_refused(run, tmp_path, name, text, out, message):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.csv").write_text("ccode_a,ccode_b,year\n2,20,1990\n")
    (tmp_path / "in" / name).write_text(text)
    with pytest.raises(InputError, match=message):
        merge_scores(run, tmp_path / "in", f"{tmp_path}/{out}", directed=True)
    assert len(list(tmp_path.rglob("*"))) == 3


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_file_that_is_unlike_the_others_is_pointed_out(run, cut, tmp_path, ending):
    table = pairs(np.random.default_rng(0), 100).assign(trade=1.5, name="x").drop(columns="year")
    odd = table.assign(trade="n.a.", ccode_a=["DEU", "FRA"] * 50)
    (folder := tmp_path / "year=1990").mkdir()
    for number, part in enumerate([table, table, odd]):
        getattr(part, f"to_{ending}")(folder / f"p{number}.{ending}", index=False)
    job = merge_scores, run, folder, tmp_path / "o.parquet"
    whole = outcome(*job, directed=False)
    letters, _, trade = whole[0]["notes"]
    assert "--codes iso3" in letters and trade.startswith(f"trade is written as text: p2.{ending}")
    cut(100)
    assert outcome(*job, directed=False) == whole
    with pytest.raises(InputError, match=r"no file in .*nope.\*\.csv"):
        merge_scores(run, tmp_path / "nope/*.csv", tmp_path / "o.csv", directed=False)


def test_a_stata_file_keeps_its_labels_and_letters_when_it_is_shared_out(
    run, cut, client, tmp_path
):
    table = pairs(np.random.default_rng(0)).assign(x=[1] * (ROWS - 1) + ["a"])
    labels = {"variable_value_labels": {"x": {1: "one"}}, "missing_user_values": {"x": ["a"]}}
    pyreadstat.write_dta(table, path := tmp_path / "t.dta", **labels)
    merge_scores(run, path, tmp_path / "one.dta", directed=True)
    cut(150)
    merge_scores(run, path, tmp_path / "many.dta", directed=True, cluster=client)
    one, many = (read_table(tmp_path / name) for name in ("one.dta", "many.dta"))
    pd.testing.assert_frame_equal(one.frame, many.frame)
    assert many.labels.letters["x"].to_dict() == {ROWS: "a"} and many.labels.values["x"]


class Killer(Listener):
    """Kills a worker once it has written a part, and so has another in hand."""

    stage, killed = "", None

    def stage_started(self, stage, *_):
        self.stage = stage

    def task_finished(self, cost):
        if self.stage == "Adding the scores" and not self.killed:
            new = set(psutil.Process().children()) - self.others
            [self.killed] = [child for child in new if "spawn_main" in " ".join(child.cmdline())]
            self.killed.kill()


def test_a_killed_worker_loses_nothing(run, cut, tmp_path):
    pairs(np.random.default_rng(0)).to_csv(path := tmp_path / "t.csv", index=False)
    job, killer = (merge_scores, run, path, tmp_path / "o.csv"), Killer()
    whole, killer.others = outcome(*job, directed=True), set(psutil.Process().children())
    cut(25)
    assert outcome(*job, directed=True, cluster="local", workers=1, listener=killer) == whole
    assert not killer.killed.is_running() and len(os.listdir(tmp_path)) == 3


def test_a_dask_frame_gives_a_lazy_one(run, demo_run):
    table, seen = pairs(np.random.default_rng(0)).rename(lambda row: 2 * row), []
    table["gone"] = table.index // 200 == 1  # a whole partition
    frame = dd.from_pandas(table, 4).map_partitions(
        lambda p: seen.append(len(p)) or p, meta=table[:0]
    )
    lazy = add_scores(run, frame[frame["gone"] == 0], directed=False, lags=[0, 1])
    assert isinstance(lazy, dd.DataFrame) and not seen
    eager = add_scores(run, table.drop(range(200, 400, 2)), directed=False, lags=[0, 1])
    pd.testing.assert_frame_equal(lazy.compute(), eager.astype(lazy.dtypes))

    pd.testing.assert_frame_equal(lazy.partitions[3].compute(), eager[-100:].astype(lazy.dtypes))

    cases = demo_run.scores(directed=True, years=[1990])[KEYS][:90].assign(milex_a=1e6)
    scored = score_table(demo_run, dd.from_pandas(cases, 3))
    expected = score_table(demo_run, cases).scores
    assert list(scored.dtypes[4:]) == list(expected.dtypes[3:])
    pd.testing.assert_frame_equal(scored.compute().iloc[:, 4:], expected.iloc[:, 3:])
    cases.loc[70, "milex_a"] = -1
    with pytest.raises(InputError, match="row 71, column 'milex_a'"):
        score_table(demo_run, dd.from_pandas(cases, 3)).compute()


def test_a_small_merge_imports_no_dask_and_a_large_one_no_sklearn(run, tmp_path):
    pairs(np.random.default_rng(0)).to_csv(path := tmp_path / "t.csv", index=False)
    code = "import sys, doe_dask; doe_dask.merge_scores(*sys.argv[1:], directed=True)\n"
    code += "assert 'dask' not in sys.modules\n"
    code += "import doe_dask.runtime.runner; assert 'sklearn' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", code, str(run.store), path, tmp_path / "o.csv"], check=True
    )


@pytest.mark.parametrize("name", ["long.parquet", "other folder/my draws.csv"])
def test_replacing_a_merge_removes_its_file_of_draws_unless_that_has_changed(run, tmp_path, name):
    table, long = pairs(np.random.default_rng(0), 20), tmp_path / name
    job, options = (run, table, tmp_path / "o.csv"), {"directed": True, "replace": True}
    merge_scores(*job, draws_file=long, **options)
    merge_scores(*job, draws_file=long, **options)
    assert long.exists()
    merge_scores(*job, **options)
    assert not long.exists()
    merge_scores(*job, draws_file=long, **options)
    long.write_text("now another's")
    merge_scores(*job, **options)
    assert long.exists()
