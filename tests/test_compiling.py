"""Machine code is reused for exactly as long as the source that it came from stands."""

import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult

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
    """The package's lowest layer, and two kernels of which one imports the other."""
    copy = tmp_path / "doe_dask"
    source, ignore = Path(doe_dask.__file__).parent, shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "common", copy / "common", ignore=ignore)
    (copy / "__init__.py").touch()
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
    blocked = package / "common/__pycache__"
    blocked.touch()  # a file where a folder is wanted stops even root
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    assert call(package, **places) == "20 compiled"
    assert not list(package.parent.rglob("*.nbc"))


def test_other_options_recompile_it(package):
    assert call(package) == "20 compiled"
    assert call(package, NUMBA_BOUNDSCHECK="1") == "20 compiled"
    file = package / "common/compiling.py"
    file.write_text(file.read_text().replace("nogil=True", "nogil=True, fastmath=True"))
    assert call(package) == "20 compiled"


def test_numbas_private_parts_are_as_we_use_them():
    """If this file passes with a new numba, its upper bound in pyproject.toml may be raised."""

    def parameters(function):
        return list(inspect.signature(function).parameters)

    assert parameters(NullCache.load_overload) == ["self", "sig", "target_context"]
    assert parameters(NullCache.save_overload) == ["self", "sig", "cres"]
    assert parameters(CompileResult._reduce) == ["self"]
    assert parameters(CompileResult._rebuild)[0] == "target_context"
    allocating = numba.njit(_nrt=False)(lambda: np.zeros(2))
    assert type(allocating._cache) is NullCache
    with pytest.raises(numba.TypingError):
        allocating()
    project = (Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8")
    bound = re.search(r'"numba>=[\d.]+,<0\.(\d+)"', project)
    assert numba.version_info.short < (0, int(bound[1]))
