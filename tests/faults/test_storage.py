"""Disks fill up, and files are cut short or lost."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.testing import CliRunner

import doe_dask
from doe_dask.cli import app
from doe_dask.common.messages import lack_of_room
from tests.faults.harness import STAGES, Interrupting, assert_same_scores, free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk(tmp_path, unavailable):
    """A real file system of 16 MB, mounted where only this test sees it."""
    folder = tmp_path / "disk"
    folder.mkdir()
    script = 'mount -t tmpfs -o size=16m none "$0" && echo mounted && exec cat'
    command = ["sh", "-c", 'exec unshare --map-root-user --mount sh -c "$0" "$1"', script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            unavailable("needs unshare, to mount a small file system")
        yield Path(f"/proc/{holder.pid}/root{folder}")


def test_a_full_disk(bench, run_here, undisturbed, small_disk):
    bench.out, filler = small_disk / "run", small_disk / "filler"
    bench.close_gates()
    for stage in STAGES:
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(run_here)
            try:
                bench.held(stage, count=2)
                with suppress(OSError):
                    filler.write_bytes(bytes(2**25))
            finally:
                bench.open_gate(stage)
            with pytest.raises(doe_dask.RunError, match="No space left on device") as stop:
                run.result()
            assert "The disk is full" in lack_of_room(stop.value)
        with pytest.raises(doe_dask.InputError, match="not finished"):
            doe_dask.open_run(bench.out)
        stored = {path.stem for path in bench.out.glob("work/results/*.npz")}
        filler.unlink()
        bench.computed()
    run_here()
    assert_same_scores(bench.out, undisturbed)
    assert len(stored) > 20
    assert not stored & {key for _, _, key in bench.entries("started")}
    assert not list(bench.out.rglob(".partial-*"))


def test_a_disk_that_is_full_from_the_start_is_not_blamed_on_the_command(bench, small_disk):
    bench.out = small_disk / "run"
    with suppress(OSError):
        (small_disk / "filler").write_bytes(bytes(2**25))
    command = bench.doe_run()
    command.ends_with(1)
    assert "The disk is full" in command.output


@pytest.fixture
def ftp(tmp_path, unavailable):
    """The address of a server on which anyone may write to the test's folder."""
    if not find_spec("pyftpdlib"):
        unavailable("needs pyftpdlib")
    port = free_port()
    options = "--interface", "127.0.0.1", "--port", str(port), "--write", "--directory", tmp_path
    command = [sys.executable, "-m", "pyftpdlib", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        next(line for line in server.stderr if "starting FTP server" in line)
        yield f"ftp://127.0.0.1:{port}"
        server.kill()


def test_ftp_is_refused_before_any_work_but_serves_a_finished_run(
    bench, finished, run_here, undisturbed, ftp, tmp_path
):
    for name in ("new", finished.name):  # the second has the folders that a claim needs
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(doe_dask.InputError, match="such as FTP, copy the finished folder"):
            run_here({"seed": 4}, out=f"{ftp}/{name}", replace=True)
        assert sorted(tmp_path.rglob("*")) == before
    assert not bench.computed()
    served = doe_dask.open_run(f"{ftp}/{finished.name}")
    assert served.scores(directed=True).equals(undisturbed.scores(directed=True))


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


def alter(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("stage", STAGES)
def test_a_truncated_checkpoint_is_redone_alone(bench, run_here, undisturbed, stage):
    with pytest.raises(KeyboardInterrupt):
        run_here(listener=Interrupting(stage))
    keys = [key for _, own, key in bench.entries("started") if own == stage]
    cut_short(bench.out / f"work/results/{keys[0]}.npz")
    os.truncate(bench.out / f"work/results/{keys[1]}.npz", 0)
    before = {key for _, _, key in bench.entries("started")}
    bench.computed()
    run_here()
    assert before & {key for _, _, key in bench.entries("started")} == set(keys[:2])
    assert_same_scores(bench.out, undisturbed)


def test_scores_deleted_during_the_run_are_noticed(bench, run_here, undisturbed):
    class Deleting(Interrupting):
        def stage_finished(self):
            if self.current == self.stage:
                (bench.out / "work/staged/scores/scores.zarr/pr_win_a/2.0.0").unlink()

    with pytest.raises(doe_dask.RunError, match="removed or changed during the run"):
        run_here(listener=Deleting("write Zarr"))
    bench.computed()
    run_here()
    assert bench.computed() == {"chunk": 1}
    assert_same_scores(bench.out, undisturbed)


@pytest.mark.parametrize(
    ("pattern", "harm", "redone"),
    [
        ("scores.zarr/pr_win_a/2.0.0", Path.unlink, {"chunk": 1}),
        ("scores/directed/1993.parquet", Path.unlink, {"score": 1}),
        ("scores/undirected/1993.parquet", cut_short, {"score": 1}),
        ("scores/directed/1993.parquet", alter, {"score": 1}),
        ("scores.zarr/.zmetadata", Path.unlink, {}),
        ("model/*.npz", cut_short, {}),
    ],
)
def test_a_damaged_run_is_refused_and_mended(
    bench, finished, run_here, undisturbed, pattern, harm, redone
):
    harm(min(finished.glob(pattern)))
    with pytest.raises(doe_dask.InputError, match="is damaged"):
        doe_dask.open_run(finished).scores(directed=True)
    run_here()
    assert bench.computed() == redone
    assert_same_scores(finished, undisturbed)


@pytest.mark.parametrize("harm", [Path.unlink, cut_short])
def test_a_damaged_report_is_drawn_again(bench, finished, run_here, harm):
    whole = (finished / "report.html").read_bytes()
    harm(finished / "report.html")
    run_here()
    assert (finished / "report.html").read_bytes() == whole
    assert not bench.computed()


FORMULAS = "--cinc", "y ~ x", "--doe", "y ~ pr_win_a"
READERS = {
    "show": ["1", "2"],
    "report": [],
    "export": ["--directed", "--out", "out.csv"],
    "score": ["table.csv", "--out", "out.csv"],
    "merge": ["table.csv", "--directed", "--out", "out.csv"],
    "compare": ["table.csv", "--directed", "--model", "logit", *FORMULAS],
}


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("state", ["not finished", "is damaged"])
def test_no_command_reads_a_broken_run(finished, run_here, monkeypatch, tmp_path, command, state):
    if state == "is damaged":
        (finished / "scores/directed/1993.parquet").unlink()
    else:
        for path in set(finished.iterdir()) - {finished / "work"}:
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        with pytest.raises(KeyboardInterrupt):
            run_here(listener=Interrupting("score"))
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text("ccode_a,ccode_b,year,x,y\n1,2,1990,0.5,1\n")
    result = CliRunner().invoke(app, [command, str(finished), *READERS[command]])
    assert isinstance(result.exception, doe_dask.InputError), result.output
    assert state in str(result.exception)
    assert not Path("out.csv").exists()
