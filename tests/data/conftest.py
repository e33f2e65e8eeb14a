import functools
import http.server
import threading
from urllib.parse import urlsplit

import pytest

from doe_dask.data import downloads, simulate
from doe_dask.data.load import load_study
from doe_dask.data.tables import locations
from doe_dask.job.input_schema import Simulation
from doe_dask.job.schema import Job

WORLD = {"states": 12, "years": [1990, 1999], "disputes": 80}


@pytest.fixture(autouse=True)
def _no_publishers(monkeypatch, tmp_path):
    """No test may reach a publisher or the user's cache."""
    monkeypatch.setattr(downloads, "CATALOGUE", ())
    monkeypatch.setattr(locations, "PAUSES", (0, 0))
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
def serve(tmp_path):
    """
    Start a server on loopback: its folder, its address, and the paths requested so far.

    `faults` says what goes wrong with the first requests: a status, "drop" or "cut".
    """
    folder, started = tmp_path / "served", []
    folder.mkdir()

    def start(faults=(), tls=None):
        requests, pending = [], list(faults)

        class Handler(http.server.SimpleHTTPRequestHandler):
            def do_GET(self):
                fault = pending.pop(0) if pending else None
                if "Python-urllib" in self.headers["User-Agent"]:
                    fault = 403
                if fault is None:
                    super().do_GET()
                elif fault == "cut":
                    with self.send_head() as file:
                        self.wfile.write(file.read(100))
                elif fault != "drop":
                    self.send_error(fault)

            def translate_path(self, path):  # a proxy is asked for the whole URL
                return super().translate_path(urlsplit(path).path)

            def log_request(self, *_):
                requests.append(self.path)

            def log_message(self, *_):
                pass

        handler = functools.partial(Handler, directory=folder)
        started.append(httpd := http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        if tls:
            httpd.socket = tls.wrap_socket(httpd.socket, server_side=True)
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        return folder, f"http{'s' * bool(tls)}://127.0.0.1:{httpd.server_port}", requests

    yield start
    for httpd in started:
        httpd.shutdown()
        httpd.server_close()


@pytest.fixture
def server(serve):
    return serve()
