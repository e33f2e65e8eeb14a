"""A command's files come all together or not at all, whatever befalls it."""

import io
import itertools
import multiprocessing
import os
import resource
import signal
import sys
import zipfile

import fsspec
import pandas as pd
import pytest

import doe_dask
from doe_dask import InputError, RunError, archive_scores, export_scores, merge_scores
from tests.scores.runs import make_run

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload([__name__])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return str(make_run(tmp_path_factory.mktemp("run"), draws=2).store)


@pytest.fixture
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    for name in ("old", "new"):
        (folder / f"{name}.csv").write_text(f"ccode1,ccode2,year,which\n2,20,1994,{name}.csv\n")
    return folder / "old.csv", folder / "new.csv"


@pytest.fixture(params=["disk", "memory", "s3"])
def folder(request, tmp_path):
    if request.param == "s3":
        return request.getfixturevalue("object_store").url
    return str(tmp_path) if request.param == "disk" else f"memory://{tmp_path.name}"


def files(folder):
    filesystem, root = fsspec.core.url_to_fs(str(folder))
    filesystem.invalidate_cache()
    return {path[len(root) + 1 :]: filesystem.cat_file(path) for path in filesystem.find(root)}


def put(location, content):
    filesystem, path = fsspec.core.url_to_fs(location)
    if "://" not in location:
        filesystem.makedirs(os.path.dirname(path), exist_ok=True)
    filesystem.pipe_file(path, content)


def in_process(target, *arguments):
    process = PROCESSES.Process(target=target, args=arguments)
    process.start()
    return process


def status(process):
    process.join(120)
    return process.exitcode


@pytest.mark.parametrize(("draws", "left"), [(False, []), (1, ["out_draws/1.csv"])])
def test_replacing_a_result_removes_its_draws_and_nothing_else(run, tables, folder, draws, left):
    merge_scores(run, tables[0], f"{folder}/out.csv", directed=True, draws=True)
    mine = ["out_draws/1.dta", "out_draws/notes.csv"]
    for name in mine:
        put(f"{folder}/{name}", b"mine")
    merge_scores(run, tables[1], f"{folder}/out.csv", directed=True, draws=draws, replace=True)
    assert set(files(folder)) == {"out.csv", "out.csv.codebook.txt", *mine, *left}
    assert not any(b"old.csv" in content for content in files(folder).values())


def test_a_numbered_file_that_is_not_ours_is_neither_removed_nor_left_to_be_pooled(run, folder):
    export_scores(run, f"{folder}/out.csv", years=[1990], draws=True)
    put(f"{folder}/out_draws/7.csv", b"mine")
    before = files(folder)
    with pytest.raises(InputError, match=r"holds 7\.csv"):
        export_scores(run, f"{folder}/out.csv", replace=True)
    assert files(folder) == before


@pytest.mark.parametrize("name", ["out.csv.codebook.txt", "out_draws/2.csv"])
def test_no_file_is_overwritten_unasked(run, folder, name):
    put(f"{folder}/{name}", b"mine")
    with pytest.raises(InputError, match=f"{name} exists"):
        export_scores(run, f"{folder}/out.csv", draws=True)
    assert files(folder) == {name: b"mine"}


def test_a_folder_of_parts_is_replaced_whole_and_only_if_it_is_ours(run, folder, monkeypatch):
    monkeypatch.setattr("doe_dask.data.tables.extending.FEW_PARTS", 0)
    table, out = (
        pd.DataFrame({"ccode1": 2, "ccode2": 20, "year": range(1990, 1996)}),
        f"{folder}/o.parquet/",
    )
    for number in range(2):
        put(f"{folder}/in/{number}.parquet", table[3 * number : 3 * number + 3].to_parquet())
    for rows, parts in ((1, 6), (6, 1)):
        monkeypatch.setattr("doe_dask.data.tables.partitions.PART_ROWS", rows)
        merge_scores(run, f"{folder}/in", out, directed=True, replace=True)
        (mark, _), *written = sorted(files(out.rstrip("/")).items())
        assert (mark, len(written), len(files(folder))) == ("_SUCCESS", parts, parts + 4)
        rows = pd.concat(pd.read_parquet(io.BytesIO(content)) for _, content in written)
        assert rows["year"].tolist() == table["year"].tolist()
    before = files(folder)
    for source, name, message in (
        (f"{out}part-000000.parquet", out, "is an input"),
        (table, f"{folder}/in/0.parquet/", "is a file"),
    ):
        with pytest.raises(InputError, match=message):
            merge_scores(run, source, name, directed=True, replace=True)
    put(f"{out}mine.csv", b"")
    with pytest.raises(InputError, match=r"holds mine\.csv"):
        merge_scores(run, table, out, directed=True, replace=True)
    assert files(folder) == before | {"o.parquet/mine.csv": b""}


def merge_until(step, fault, run, table, out):
    renames = itertools.count()

    def befall(event, _):
        if event == "os.rename" and next(renames) == step:
            os.kill(os.getpid(), fault)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(befall)
    try:
        merge_scores(run, table, out, directed=True, draws=True, replace=True)
    except KeyboardInterrupt:
        sys.exit(130)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGINT])
def test_a_stop_at_any_step_mixes_nothing_and_leaves_nothing_for_long(run, tables, tmp_path, fault):
    out, whole = tmp_path / "out.csv", None
    for step in itertools.count():
        merge_scores(run, tables[0], out, directed=True, draws=True, replace=True)
        assert files(tmp_path) == (whole := whole or files(tmp_path))
        if status(in_process(merge_until, step, fault, run, tables[1], out)) == 0:
            break
        shown = {name: text for name, text in files(tmp_path).items() if ".partial" not in name}
        assert len({b"old.csv" in text for text in shown.values()}) <= 1
        assert "out.csv" not in shown or set(shown) == set(whole)
        assert fault == signal.SIGKILL or files(tmp_path) == whole
    assert step >= 4 and all(b"new.csv" in text for text in files(tmp_path).values())


def export_in_step(barrier, run, out, year, replace):
    """Both have found the name free before either writes."""
    waits = [barrier]

    def meet(event, arguments):
        if event == "open" and ".partial" in str(arguments[0]) and waits:
            waits.pop().wait(60)

    sys.addaudithook(meet)
    try:
        export_scores(run, out, years=[year], draws=True, replace=replace)
    except InputError:
        sys.exit(2)


@pytest.mark.parametrize("replace", [False, True])
def test_of_two_exports_to_one_name_one_succeeds(run, tmp_path, replace):
    barrier, out = PROCESSES.Barrier(2), tmp_path / "out.csv"
    rivals = {y: in_process(export_in_step, barrier, run, out, y, replace) for y in (1990, 1991)}
    years = {status(process): year for year, process in rivals.items()}
    assert set(years) == {0, 2} and len(files(tmp_path)) == 4
    assert {pd.read_csv(path)["year"][0] for path in tmp_path.rglob("*.csv")} == {years[0]}


def write_with_little_room(function, run, out):
    sys.dont_write_bytecode = True  # or a late import would leave a file that is cut short
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
    with pytest.raises(RunError, match="File too large"):
        getattr(doe_dask, function)(run, out, draws=True, replace=True)


@pytest.mark.parametrize("kind", ["csv", "dta", "parquet", "zip"])
def test_want_of_room_is_named_and_changes_nothing(run, tmp_path, kind):
    (out := tmp_path / f"out.{kind}").write_text("old")
    function = "archive_scores" if kind == "zip" else "export_scores"
    assert status(in_process(write_with_little_room, function, run, out)) == 0
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "old"


def test_codebooks_name_the_candidates_that_were_dropped(tmp_path):
    failed = make_run(tmp_path / "run", failures="qda,LinAlgError: singular,3\n")
    archive_scores(failed, tmp_path / "a.zip")
    texts = [zipfile.ZipFile(tmp_path / "a.zip").read(f"{failed.scores_id}/codebook.txt")]
    for name, source in (("folder.csv", failed), ("archive.csv", tmp_path / "a.zip")):
        export_scores(source, tmp_path / name)
        texts.append((tmp_path / f"{name}.codebook.txt").read_bytes())
    for text in texts:
        assert b"qda was dropped" in b" ".join(text.split()) and b"singular" in text
