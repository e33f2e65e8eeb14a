import errno
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

import doe_dask
from doe_dask import cli
from tests.faults.harness import DOE, TINY

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs ulimit -v")


def capped(gib, *words, kind="-v"):
    script = f'ulimit {kind} {int(gib * 2**20)} && exec "$@"'
    return ["sh", "-c", script, "sh", *DOE, *map(str, words)]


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
@pytest.mark.parametrize("kind", ["-v", "-d"])
def test_too_low_a_cap_is_named_with_its_remedy(tmp_path, kind):
    command = capped(0.25, "run", TINY, "--out", tmp_path, kind=kind)
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 1
    assert "ulimit -v unlimited" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("error", "cap", "message"),
    [
        (MemoryError(), None, "not enough memory"),
        (RuntimeError("can't start new thread"), 2**31, "2.0 GiB (`ulimit -v`"),
        (OSError(errno.ENOSPC, "in a library's own file"), None, "The disk is full"),
        (OSError(errno.EDQUOT, "in a library's own file"), 2**31, "quota is used up"),
    ],
)
def test_running_out_of_memory_or_room_is_a_message(monkeypatch, capsys, error, cap, message):
    def command():
        raise error

    monkeypatch.setattr(cli, "app", command)
    monkeypatch.setattr(cli, "address_space_cap", lambda: cap)
    for name in ("cli.reserve_little", "cli.show_logs", "cli.signal.signal"):
        monkeypatch.setattr(f"doe_dask.{name}", lambda *_, **__: None)
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    with pytest.raises(SystemExit, match="1"):
        cli.main()
    assert message in capsys.readouterr().err


LOGGING = """
import logging
from doe_dask import cli

class CommClosedError(OSError): ...

@cli.app.command()
def speak():
    logging.getLogger("doe_dask.data.downloads").warning("Downloading NMC")
    dask = logging.getLogger("distributed.nanny")
    dask.info("Starting a worker")
    dask.error("A connection dropped", exc_info=CommClosedError())
    for _ in range(2):
        dask.error("Cannot reach s3://me:secret@bucket", exc_info=OSError("refused"))

cli.main()
"""


def logged(*words):
    command = [sys.executable, "-c", LOGGING, *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_our_notices_and_a_librarys_errors_show_by_default():
    assert logged("speak").splitlines() == [
        "Downloading NMC",
        "distributed.nanny: Cannot reach s3://bucket (OSError('refused'))",
    ]


@pytest.mark.parametrize("words", [("--verbose", "speak"), ("speak", "--verbose")])
def test_verbose_shows_all_that_is_logged(words):
    shown = logged(*words)
    assert all(text in shown for text in ("Downloading", "Starting a worker", "CommClosedError"))
    assert "secret" not in shown


def test_the_version_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "doe_dask", "--version"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"doe-dask {version('doe-dask')}\n"
    assert "numpy" not in done.stderr
