import os
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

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
