"""What a run folder shows to its readers, at any moment of a change."""

import threading
from pathlib import Path

import doe_dask
from doe_dask.store.files import Store
from doe_dask.store.writing import Drawings

# Named as nearly like a run's own files as a user might name them.
USERS_FILES = dict.fromkeys(
    (
        "notes.txt",
        "scores/directed_v1/1990.parquet",
        "scores/mine.csv",
        "figures/doe_vs_cinc.pdf",
        "figures/forecast_mine.png",
        "tables/evaluation_mine.csv",
        "model/mine.npz",
        "work/notes.txt",
    ),
    b"the user's own",
)
STORES = ("scores/directed", "scores/undirected", "scores.zarr", "draws.zarr")


def add_users_files(folder):
    for path, content in USERS_FILES.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def assert_users_files_untouched(folder):
    assert {path: (folder / path).read_bytes() for path in USERS_FILES} == USERS_FILES


def contents(folder):
    """Every byte outside work/ and set-aside/."""
    tops = [top for top in Path(folder).iterdir() if top.name not in ("work", "set-aside")]
    files = [file for top in tops for file in (top, *top.rglob("*")) if file.is_file()]
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def readable_stores(files):
    """The stores that a program which knows nothing of run.json would read without an error."""
    found = {}
    for store in STORES:
        inside = {path: files[path] for path in files if path.startswith(f"{store}/")}
        if store.endswith(".zarr"):
            opens = any([inside.pop(f"{store}/{name}", None) for name in (".zgroup", ".zmetadata")])  # noqa: C419
        else:
            opens = inside and all(content.startswith(b"PAR1") for content in inside.values())
        if opens:
            found[store] = inside
    return found


def whole_run(folder):
    """The run, having checked that it holds just what its records list. None if it is refused."""
    try:
        run = doe_dask.open_run(folder)
    except doe_dask.InputError:
        return None
    drawings = Drawings.read(run.store, run.manifest)
    assert run.store.holds(run.files)
    records = {"run.json", *(f"checksums/{part}.json" for part in (*run.manifest.parts, "report"))}
    records.add("checksums/publishing.json")
    listed = {*run.files, *drawings.report, *drawings.fan_charts, *records, *USERS_FILES}
    assert contents(folder).keys() <= listed
    return run


def after_each_change(monkeypatch, look):
    """Call `look(path)` after each write or removal outside work/, with the folder held still."""
    attempt, lock = Store._attempt, threading.RLock()

    def watched(store, verb, path, action):
        if verb not in ("write", "remove") or path.startswith("work/"):
            return attempt(store, verb, path, action)
        with lock:
            result = attempt(store, verb, path, action)
            look(path)
        return result

    monkeypatch.setattr(Store, "_attempt", watched)


class Killed(BaseException):
    """Nothing catches it, so the folder stays as a killed process would leave it."""
