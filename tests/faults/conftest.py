import shutil

import pytest

from tests.faults.fixtures import bench, run_here, unavailable, undisturbed  # noqa: F401


@pytest.fixture
def finished(bench, undisturbed):  # noqa: F811
    """A copy of the undisturbed run, in the bench's folder."""
    return shutil.copytree(undisturbed.store.url, bench.out)
