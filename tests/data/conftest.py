import functools
import http.server
import threading

import pytest

from doe_dask.data import downloads, simulate
from doe_dask.data.load import load_study
from doe_dask.job.input_schema import Simulation
from doe_dask.job.schema import Job

WORLD = {"states": 12, "years": [1990, 1999], "disputes": 80}


@pytest.fixture(autouse=True)
def _no_publishers(monkeypatch, tmp_path):
    """No test may reach a publisher or the user's cache."""
    monkeypatch.setattr(downloads, "CATALOGUE", ())
    monkeypatch.setenv("DOE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def cow_files():
    files = simulate.simulated_files(Simulation(**WORLD)).values()
    return dict(zip(("nmc.csv", "mida.csv", "midb.csv"), files, strict=True))


@pytest.fixture
def simulated(tmp_path):
    """Load a job on a small simulated world, with the given text as the file t.csv."""

    def load(text, **job):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return load_study(Job.model_validate({"simulation": WORLD, **job}), str(tmp_path))

    return load


@pytest.fixture
def server(tmp_path):
    """A folder, its address on loopback, and the paths requested so far."""
    folder, requests = tmp_path / "served", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}", requests
        httpd.shutdown()
