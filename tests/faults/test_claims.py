import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from doe_dask import InputError, RunError
from doe_dask.store import claim
from doe_dask.store.claim import Claim, claimed
from doe_dask.store.files import Store
from tests.faults.harness import wait_for


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.05)
    return Store.at(tmp_path)


def test_a_claim_holds_until_it_is_released(store):
    with claimed(store), pytest.raises(InputError, match="in use by process"):
        Claim(store)
    with claimed(store) as second:
        second.require_held()


def test_of_many_at_once_one_wins(store):
    barrier = threading.Barrier(8)

    def attempt(_):
        barrier.wait()
        try:
            return Claim(store)
        except InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        assert sum(won is not None for won in pool.map(attempt, range(8))) == 1


def test_creating_a_file_is_one_step(store):
    barrier = threading.Barrier(4)

    def attempt(name):
        barrier.wait()
        return store.create(name, b"mine")

    with ThreadPoolExecutor(4) as pool:
        assert {sum(pool.map(attempt, [f"race/{n}"] * 4)) for n in range(300)} == {1}


def test_a_live_run_on_another_machine_is_respected(store, monkeypatch):
    monkeypatch.setattr(claim, "_machine", lambda: threading.current_thread().name)
    refusal = pytest.raises(InputError, match="another machine")
    with claimed(store), ThreadPoolExecutor(1) as pool, refusal:
        pool.submit(Claim, store).result()


def test_a_silent_run_on_another_machine_is_taken_over_and_told(store, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.5)
    silent = Claim(store)
    monkeypatch.setattr(claim, "_machine", lambda: "another")
    with claimed(store):
        done = threading.Event()
        heart = threading.Thread(target=silent.keep_alive, args=(done,))
        heart.start()
        wait_for(lambda: silent.lost, "the old run to notice")
        done.set()
        heart.join()
    with pytest.raises(RunError, match="took over"):
        silent.require_held()
