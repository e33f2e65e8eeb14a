"""Machine code is reused for exactly as long as the source that it came from stands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import doe_dask

pytestmark = pytest.mark.slow

INNER = """
from doe_dask.common.compiling import compiled

STEP = 1
UNUSED = 1

@compiled()
def inner(x):
    return x + STEP
"""
OUTER = """
from doe_dask.common.compiling import compiled
from doe_dask.inner import inner

@compiled()
def outer(x):
    return 10 * inner(x)

print(outer(1), "loaded" if outer._cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    """The package's top-level modules, and two kernels of which one imports the other."""
    copy = tmp_path / "doe_dask"
    copy.mkdir()
    for file in Path(doe_dask.__file__).parent.glob("*.py*"):
        shutil.copy(file, copy)
    (copy / "inner.py").write_text(INNER)
    (copy / "outer.py").write_text(OUTER)
    return copy


def call(package, **variables):
    variables = {"NUMBA_CACHE_DIR": str(package.parent / "cache")} | variables
    command = [sys.executable, "-c", "import doe_dask.outer"]
    return subprocess.check_output(
        command, cwd=package.parent, env=os.environ | variables, text=True
    ).strip()


def test_only_an_edit_to_what_a_kernel_uses_recompiles_it(package):
    assert call(package) == "20 compiled"
    (package / "inner.py").write_text(INNER.replace("UNUSED = 1", "\nUNUSED = 22  # moves inner"))
    assert call(package) == "20 loaded"
    (package / "inner.py").write_text(INNER.replace("STEP = 1", "STEP = 2"))
    assert call(package) == "30 compiled"
    for file in (package.parent / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert call(package) == "30 compiled"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows does not take its cache from HOME")
def test_kernels_run_where_nothing_can_be_written(package):
    blocked = package / "__pycache__"
    blocked.touch()  # a file where a folder is wanted stops even root
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert call(package, **places) == "20 compiled"
    assert not list(package.parent.rglob("*.nbc"))
