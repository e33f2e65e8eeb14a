"""
Compiling kernels with numba, and keeping their machine code between runs.

numba's own cache looks only at the file that holds a kernel, so it runs old code after an edit to
a kernel or constant imported from another. This one names the code by all the source that it uses.
It needs parts of numba that are not public, so pyproject.toml allows no untested release.
"""

import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from platformdirs import user_cache_path

from doe_dask.common.atomic import atomic_file
from doe_dask.common.digest import digest
from doe_dask.common.source import source_digest

# Options that the environment sets. Those given in code are part of a kernel's source.
_CONFIGURED = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def _cache_folders() -> list[Path]:
    """Code is read from any of these, and written to the first that allows it."""
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    usual = [user_cache_path("doe-dask") / "kernels", Path(__file__).with_name("__pycache__")]
    return [Path(chosen), *usual] if chosen else usual


class _MachineCode(NullCache):
    """One file for each version of a kernel's source, options, types of arguments and processor."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        # Read now: by the first call, the files may no longer be what this process imported.
        self.source = source_digest(function)

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        versions = sys.implementation.cache_tag, numba.__version__, np.__version__
        options = [repr(getattr(numba.config, name)) for name in _CONFIGURED]
        key = digest(self.source, options, str(signature), codegen.magic_tuple(), versions)
        return [folder / f"{self.name}-{key}.nbc" for folder in _cache_folders()]

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                return CompileResult._rebuild(context, *pickle.loads(path.read_bytes()))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process alone
            return
        for path in self._paths(signature, result.codegen):
            with suppress(OSError):
                with atomic_file(path) as file:
                    file.write(pickle.dumps(result._reduce()))
                return


def compiled(*, allocates: bool = True, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """
    `numba.njit` for a top-level function of this package: cached, and free of the GIL.

    A kernel that neither `allocates` nor returns an array is spared the counting of references,
    which takes a locked instruction for each array and slice.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(nogil=True, _nrt=allocates, **options)(function)
        kernel._cache = _MachineCode(function)
        return kernel

    return decorate
