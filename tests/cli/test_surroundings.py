import os
import subprocess
import sys

import pytest

import doe_dask
from doe_dask import cli
from tests.faults.harness import DOE, TINY

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")


def capped(gib, *words):
    return ["sh", "-c", f'ulimit -v {int(gib * 2**20)} && exec "$@"', "sh", *DOE, *map(str, words)]


@pytest.mark.slow
@linux_only
def test_a_run_outlasts_a_closed_pipe_and_a_login_nodes_cap(tmp_path):
    unread, pipe = os.pipe()
    os.close(unread)
    command = capped(2, "run", TINY, "--out", tmp_path, "--workers", 1)
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=pipe, timeout=600)
    os.close(pipe)
    assert done.returncode == 0
    assert doe_dask.open_run(tmp_path).years == list(range(1990, 1998))


@pytest.mark.slow
@linux_only
def test_too_low_a_cap_is_named_with_its_remedy(tmp_path):
    command = capped(0.5, "run", TINY, "--out", tmp_path)
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1
    assert "ulimit -v unlimited" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("error", "cap", "message"),
    [
        (MemoryError(), None, "not enough memory"),
        (RuntimeError("can't start new thread"), 2**31, "2.0 GiB (`ulimit -v`)"),
    ],
)
def test_running_out_of_memory_is_a_message(monkeypatch, capsys, error, cap, message):
    def command():
        raise error

    monkeypatch.setattr(cli, "app", command)
    monkeypatch.setattr(cli, "address_space_cap", lambda: cap)
    for name in ("cli.reserve_little", "cli.logging.disable", "cli.signal.signal"):
        monkeypatch.setattr(f"doe_dask.{name}", lambda *_: None)
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert message in capsys.readouterr().err
