import shutil
import threading

import fsspec
import pytest

from tests.faults.fixtures import bench, run_here, unavailable, undisturbed  # noqa: F401
from tests.faults.object_store import ObjectStore


@pytest.fixture
def finished(bench, undisturbed):  # noqa: F811
    """A copy of the undisturbed run, in the bench's folder."""
    return shutil.copytree(undisturbed.store.url, bench.out)


@pytest.fixture
def object_store(tmp_path, monkeypatch):
    """Serves the test's folder as the bucket at its `url`."""
    pytest.importorskip("s3fs")
    with ObjectStore(tmp_path.parent) as server:
        server.url = f"s3://{tmp_path.name}"
        endpoint = f"http://127.0.0.1:{server.server_port}"
        options = {"endpoint_url": endpoint, "key": "test", "secret": "test"}
        monkeypatch.setitem(fsspec.config.conf, "s3", options)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
