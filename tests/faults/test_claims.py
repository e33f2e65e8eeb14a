import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from doe_dask import InputError, RunError
from doe_dask.store import claim
from doe_dask.store.claim import Claim, claimed
from doe_dask.store.files import Store
from tests.faults.harness import wait_for

HABITS = ("honoured", "rejected", "ignored")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(claim, "BEAT_SECONDS", 0.05)
    return Store.at(tmp_path)


@pytest.fixture(params=["disk", *(pytest.param(habit, marks=pytest.mark.slow) for habit in HABITS)])
def any_store(request, store):
    """A disk, and object stores by what becomes of a create-only write."""
    if request.param == "disk":
        return store
    server = request.getfixturevalue("object_store")
    server.create_only = request.param
    return Store.at(f"{server.url}/run")


def test_a_claim_holds_until_it_is_released(any_store):
    store = any_store
    with claimed(store), pytest.raises(InputError, match="in use by process"):
        Claim(store)
    with claimed(store) as second:
        second.require_held()


def test_of_many_at_once_no_two_win(any_store, monkeypatch):
    barrier, beat = threading.Barrier(4, timeout=60), Claim._beat

    def once_all_have_found_the_folder_free(self):
        barrier.wait()
        return beat(self)

    def attempt(_):
        try:
            return Claim(any_store)
        except InputError as error:
            return str(error)

    monkeypatch.setattr(Claim, "_beat", once_all_have_found_the_folder_free)
    with ThreadPoolExecutor(4) as pool:
        refusals = [end for end in pool.map(attempt, range(4)) if isinstance(end, str)]
    assert all("started at the same moment" in refusal for refusal in refusals)
    assert len(refusals) >= 3
    if len(refusals) == 4:  # without create-only writes all may step back, leaving it free
        assert not claim._honours_create_only(any_store)
        monkeypatch.setattr(Claim, "_beat", beat)
        Claim(any_store).confirm()


@pytest.mark.parametrize("habits", [("rejected", "honoured"), ("ignored", "ignored")], ids=str)
@pytest.mark.slow
def test_a_run_that_was_overtaken_steps_back(object_store, monkeypatch, habits):
    store, beat = Store.at(f"{object_store.url}/run"), Claim._beat

    def overtaken(self):
        monkeypatch.setattr(Claim, "_beat", beat)
        object_store.create_only = habits[0]
        Claim(store)
        object_store.create_only = habits[1]
        return beat(self)

    object_store.create_only = habits[1]
    monkeypatch.setattr(Claim, "_beat", overtaken)
    with pytest.raises(InputError, match="started at the same moment"):
        Claim(store)
    assert len(store.sizes(claim.CLAIMS)) == 1


@pytest.mark.slow
def test_a_race_lost_to_an_unfinished_write_is_told_as_one(object_store, tmp_path):
    object_store.contested.add(f"{tmp_path.name}/run/work/claims/1")
    with pytest.raises(InputError, match="started at the same moment"):
        Claim(Store.at(f"{object_store.url}/run"))


@pytest.mark.slow
def test_a_store_on_which_no_claim_is_safe_is_refused(object_store, tmp_path):
    object_store.create_only, object_store.lists_claims = "ignored", False
    with pytest.raises(InputError, match="does not list a new file at once"):
        Claim(Store.at(f"{object_store.url}/run"))
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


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
