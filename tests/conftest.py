import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

import doe_dask

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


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
def demo_run(tmp_path_factory, client):
    return doe_dask.run_job("demo", tmp_path_factory.mktemp("demo"), cluster=client)


@pytest.fixture(scope="session")
def doe():
    def run(*arguments, **options):
        command = [sys.executable, "-m", "doe_dask", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run
