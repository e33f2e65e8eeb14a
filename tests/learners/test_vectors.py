import os
import subprocess
import sys

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from numba import njit

from doe_dask.learners.vectors import aligned, loader, rough_log2, store

FIT = """
import hashlib
import numpy as np
from doe_dask.learners.nets import AveragedNets

rng = np.random.default_rng(0)
X, y = rng.normal(size=(300, 5)), rng.integers(3, size=300)
fitted = AveragedNets(decay=1e-4, random_state=0).fit(X, y)
print(hashlib.sha256(fitted.predict_proba(X)).hexdigest())
"""


def test_the_rough_logarithm_is_as_near_as_the_screen_of_cuts_assumes():
    load = loader(16)

    @njit
    def apply(values):
        for at in range(0, len(values), 16):
            store(values, at, rough_log2(load(values, at)))

    values = np.r_[0, -1e-4, np.geomspace(1e-6, 3e6, 15_998)].astype(np.float32)
    expected = np.log2(np.abs(values[1:]), dtype=float)
    apply(values)
    assert np.isfinite(values[0])
    np.testing.assert_allclose(values[1:], expected, atol=2e-5)


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_aligned_arrays_start_on_a_cache_line(dtype):
    arrays = [aligned((rows, 3), dtype) for rows in range(1, 40)]
    assert {array.ctypes.data % 64 for array in arrays} == {0}
    assert [array.shape for array in arrays] == [(rows, 3) for rows in range(1, 40)]


@pytest.mark.slow
@pytest.mark.skipif(not get_host_cpu_features().get("avx512f"), reason="needs AVX-512 to compare")
def test_nets_are_the_same_on_narrower_registers():
    """Under weak decay, one rounding that differed would lead to quite other nets."""
    narrow = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
    fits = [
        subprocess.check_output([sys.executable, "-c", FIT], env=os.environ | processor)
        for processor in ({}, narrow)
    ]
    assert fits[0] == fits[1]
