import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import doe_dask
from doe_dask.common.messages import Listener
from doe_dask.runtime.runner import LONGEST_BATCH_SECONDS, Call, in_batches, in_memory_runner


@given(
    st.lists(st.tuples(st.floats(0, 5), st.sampled_from("abc")), max_size=200), st.integers(1, 300)
)
def test_every_call_is_sent_once_and_no_batch_is_long(described, threads):
    calls = [Call(key, "", None, cost, kind) for key, (cost, kind) in enumerate(described)]
    batches = in_batches(calls, threads)
    assert sorted(call for batch in batches for call in batch) == calls
    for batch in batches:
        assert sum(call.cost for call in batch[:-1]) <= max(LONGEST_BATCH_SECONDS, 0.012 * threads)
    kinds = {call.kind for call in calls}
    assert {batch[0].kind for batch in batches[: len(kinds)]} == kinds


def test_short_calls_travel_together_and_every_worker_gets_some():
    calls = [Call(key, "", None, 0.02) for key in range(50_000)]
    assert 4 * 32 <= len(in_batches(calls, 32)) <= 24 * 32
    assert 256 <= len(in_batches(calls, 256)) <= 2 * 256


@pytest.mark.slow
@pytest.mark.parametrize("size", [100, 100_000], ids=["with each batch", "sent once"])
def test_results_in_memory_come_back_in_order(client, size):
    data, places = np.arange(size) * 3, list(range(99, -1, -1))
    with in_memory_runner(client, None, Listener()) as runner:
        assert runner.map("look up", operator.getitem, data, places) == list(data[places])


@pytest.mark.slow
def test_a_worker_out_of_memory_is_a_run_error(client):
    with (
        in_memory_runner(client, None, Listener()) as runner,
        pytest.raises(doe_dask.RunError, match="failed on padding: MemoryError"),
    ):
        runner.map("padding", operator.mul, b".", [2**60])
