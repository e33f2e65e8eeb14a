"""Chunks are plain zlib, and the same bytes wherever in memory they are made."""

import zlib

import numpy as np
import pytest
from isal import isal_zlib

from doe_dask.store.score_files import compressed, decompressed


@pytest.mark.parametrize("size", [1, 7, 8, 9, 300, 2**17])
@pytest.mark.parametrize("values", [1, 3, 256])
def test_zlib_itself_reads_a_chunk(size, values):
    chunk = np.random.default_rng(size).integers(0, values, size, dtype=np.uint8)
    assert zlib.decompress(compressed(chunk)) == decompressed(compressed(chunk)) == chunk.tobytes()


def test_a_chunk_does_not_depend_on_where_the_compressor_lies(monkeypatch):
    """A bare compressor at level 1 gives other bytes at about one address in two thousand."""
    alive, make = [], isal_zlib.compressobj

    def at_a_new_address(*args, **options):
        alive.append(make(*args, **options))
        return alive[-1]

    monkeypatch.setattr(isal_zlib, "compressobj", at_a_new_address)
    chunk = np.random.default_rng(0).integers(0, 3, 3000, dtype=np.uint8)
    assert len({compressed(chunk) for _ in range(6000)}) == 1
