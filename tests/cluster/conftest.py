import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec

import psutil
import pytest

from doe_dask.data.simulate import simulated_files
from doe_dask.job.loading import load_job
from tests.cluster import servers
from tests.faults.fixtures import bench, run_here, unavailable, undisturbed  # noqa: F401
from tests.faults.harness import DOE, TINY, wait_for


class Sandbox:
    """Running servers, which only commands given to `enter` can reach."""

    def __init__(self, folder, names):
        self.folder, self.enter = folder, folder / "enter"
        self.script = psutil.Popen([sys.executable, servers.__file__, folder, *names])

    def processes(self):
        return self.script.children(recursive=True)

    def attempt(self, *words, **options):
        command = [self.enter, *map(str, words)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    def run(self, *words, **options):
        done = self.attempt(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def doe(self, *words, **options):
        return self.attempt(*DOE, *words, **options)

    def s3(self, verb, source, target):
        code = f"import s3fs, sys; s3fs.S3FileSystem().{verb}(*sys.argv[1:], recursive=True)"
        self.run(sys.executable, "-c", code, source, target)
        return target

    def exposed(self):
        """The addresses that something listens on, other than loopback and Slurm's bridge."""
        addresses = [line.split()[4] for line in self.run("ss", "-ltnuH").splitlines()]
        assert addresses
        expected = "127.", f"{servers.SLURM_NETWORK}."
        return [address for address in addresses if not address.startswith(expected)]


def lacking(names):
    programs = ["unshare", "nsenter", "chroot", "setpriv", "ip", "ss"]
    programs += [program for name in names for program in servers.PROGRAMS[name]]
    missing = [p for p in programs if not shutil.which(p, path=servers.search_path())]
    missing += [servers.MODULES[name] for name in names if not find_spec(servers.MODULES[name])]
    return missing if os.geteuid() == 0 else [*missing, "root"]


@pytest.fixture(scope="session")
def serving(tmp_path_factory, unavailable):  # noqa: F811
    @contextmanager
    def serve(*names):
        if missing := lacking(names):
            unavailable(f"needs {', '.join(missing)}")
        sandbox = Sandbox(tmp_path_factory.mktemp("servers"), names)
        script = sandbox.script
        try:
            wait_for(lambda: script.poll() is not None or sandbox.enter.exists(), "the servers")
            assert script.poll() is None, f"see the logs in {sandbox.folder}"
            started = sandbox.processes()
            yield sandbox
            assert sandbox.exposed() == []
        finally:
            script.terminate()
            script.wait()
        assert not [process for process in started if process.is_running()]

    return serve


@pytest.fixture
def own_data(tmp_path):
    """The tiny job in parts: a data folder, a job that extends another, and a covariate file."""
    data, project = tmp_path / "data", tmp_path / "my project"
    for folder in (data, project):
        folder.mkdir()
    files = simulated_files(load_job(TINY).simulation)
    names = dict(zip(("capabilities", "disputes", "participants"), files, strict=False))
    for name, content in files.items():
        (data / name).write_bytes(content)
    before, _, rest = TINY.read_text().partition("[simulation]")
    named = "".join(f'{role} = "{name}"\n' for role, name in names.items())
    (project / "base.toml").write_text(f"{before}[data]\n{named}{rest[rest.index('[scoring]') :]}")
    rows = [f"{code},{code * 37 % 11}" for code in range(1, 9)]
    (project / "höhe $(HOME).csv").write_text("\n".join(["ccode,height", *rows]))
    (project / "mine.toml").write_text(
        """extends = "base.toml"
        [covariates.terrain]
        file = "höhe $(HOME).csv"
        unit = "country"
        columns = { height = {} }
        [features.terrain]
        columns = ["height"]
        capability_ratio = true
        [candidates.terrain]
        algorithm = "ordered_logit"
        features = ["terrain"]
        """,
        encoding="utf-8",
    )
    return project / "mine.toml", data
