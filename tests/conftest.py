import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from threadpoolctl import threadpool_limits

import doe_dask

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"bench", "client", "data_dir", "demo_run", "doe", "serving"}
LONGEST_FIRST = ("tests/cluster/", "tests/faults/", "tests/test_benchmarks.py", "tests/stages/")
# These start Linux servers, or stop processes by signals that Windows does not have.
collect_ignore = ["cluster", "faults"] if sys.platform == "win32" else []


def pytest_report_header():
    return [f"not run on Windows: tests/{folder}" for folder in collect_ignore]


def pytest_addoption(parser):
    parser.addoption(
        "--demo-run",
        metavar="FOLDER",
        help="use a copy of this finished run of the job demo, and do not compute one",
    )


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # Parallel workers end together when only short files are left for last.
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in LONGEST_FIRST])


@pytest.fixture(scope="session", autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("DOE_DATA"):
        pytest.skip("needs the Correlates of War files: set DOE_DATA")
    return Path(os.environ["DOE_DATA"]).resolve()


@pytest.fixture(scope="session")
def reference_dir(data_dir):
    folder = data_dir.parent / "reference"
    if not (folder / "training.csv").exists():
        pytest.skip("needs R's outputs in a folder 'reference' beside DOE_DATA")
    return folder


@pytest.fixture(scope="session")
def client():
    """A cluster inside this process, for tests that are not about processes."""
    from distributed import Client

    with Client(
        processes=False,
        n_workers=1,
        threads_per_worker=2,
        memory_limit=0,
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        set_as_default=False,
    ) as client:
        yield client


@pytest.fixture(scope="session")
def demo_run(request, tmp_path_factory):
    """A finished run of the demo. Parallel workers compute it once, and each takes a copy."""
    original = request.config.getoption("demo_run")
    if original is None:
        base = tmp_path_factory.getbasetemp()
        original = (base.parent if hasattr(request.config, "workerinput") else base) / "original"
        with FileLock(f"{original}.lock"):
            doe_dask.run_job("demo", original, cluster=request.getfixturevalue("client"))
    copy = shutil.copytree(original, tmp_path_factory.mktemp("demo"), dirs_exist_ok=True)
    return doe_dask.open_run(copy)


@pytest.fixture(scope="session")
def doe():
    def run(*arguments, **options):
        command = [sys.executable, "-m", "doe_dask", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
