"""Running `doe` in the background, stopping it at the gate, and judging what it made."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

import doe_dask
from doe_dask.common.messages import Listener
from tests.faults import gate

TINY = Path(__file__).with_name("tiny.toml")
STAGES = ("fit", "score")
DOE = (sys.executable, "-m", "doe_dask")
PATIENCE = float(os.environ.get("DOE_TEST_PATIENCE", 300))  # seconds, for anything to happen


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


def score_files(folder):
    """As other programs would find them: every byte of the Parquet and Zarr stores."""
    stores = ("scores", "scores.zarr", "draws.zarr")
    paths = [path for store in stores for path in Path(folder, store).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def assert_same_scores(folder, reference):
    assert doe_dask.open_run(folder).years == reference.years
    own, wanted = score_files(folder), score_files(reference.store.url)
    assert wanted
    assert [path for path in own | wanted if own.get(path) != wanted.get(path)] == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Interrupting(Listener):
    def __init__(self, stage):
        self.stage, self.current = stage, None

    def stage_started(self, stage, *counts):
        self.current = stage

    def stage_finished(self):
        if self.current == self.stage:
            raise KeyboardInterrupt


class Command:
    """A process in a session of its own, so that all it starts can be found."""

    def __init__(self, words, log, env):
        self.log = log
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                list(map(str, words)),
                stdout=file,
                stderr=file,
                cwd=log.parent,
                env=os.environ | env,
                start_new_session=True,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    @property
    def output(self):
        return self.log.read_text()

    def family(self):
        found = []
        for process in psutil.process_iter():
            with suppress(ProcessLookupError, psutil.NoSuchProcess):
                if os.getsid(process.pid) == self.process.pid and process.status() != "zombie":
                    found.append(process)
        return found

    def ends_with(self, code):
        assert self.process.wait(PATIENCE) == code, self.output
        wait_for(lambda: not self.family(), "the command's processes to end")
        assert "Traceback" not in self.output, self.output

    def kill(self):
        for process in self.family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Bench:
    """One test's run folder, gates and processes."""

    def __init__(self, folder):
        self.folder, self.out, self.commands = folder, folder / "run", []
        self.env = {
            "GATE_FOLDER": str(folder),
            "DASK_DISTRIBUTED__WORKER__PRELOAD": json.dumps([gate.__file__]),
        }

    def start(self, *words, **env):
        log = self.folder / f"command-{len(self.commands)}.log"
        self.commands.append(Command(words, log, self.env | env))
        return self.commands[-1]

    def doe_run(self, *options, **env):
        return self.start(*DOE, "run", TINY, "--out", self.out, *options, **env)

    def scheduler(self, port, **env):
        where = f"--host 127.0.0.1 --port {port} --no-dashboard --dashboard-address 127.0.0.1:0"
        return self.start(sys.executable, "-m", "dask", "scheduler", *where.split(), **env)

    def worker(self, address, *, prefix=(), **env):
        options = "--host 127.0.0.1 --nthreads 1 --no-nanny --no-dashboard --dashboard-address"
        command = sys.executable, "-m", "dask", "worker", address, *options.split(), "127.0.0.1:0"
        return self.start(*prefix, *command, **env)

    def close_gates(self, stages=STAGES):
        for stage in stages:
            (self.folder / f"closed-{stage}").touch()

    def open_gate(self, stage):
        (self.folder / f"closed-{stage}").unlink(missing_ok=True)

    def held(self, stage, command=None, count=1):
        """Wait until `count` tasks stand at the gate, and give their workers' process ids."""

        def enough():
            assert command is None or command.process.poll() is None, command.output
            pids = [int(pid) for pid, own, _ in self.entries("held") if own == stage]
            return pids if len(pids) >= count else None

        return wait_for(enough, f"{count} tasks at the gate of '{stage}'")

    def entries(self, ledger):
        return gate.entries(self.folder, ledger)

    def computed(self):
        """How many tasks of each stage were computed since this was last asked."""
        counts = Counter(stage for _, stage, _ in self.entries("started"))
        (self.folder / "started").unlink(missing_ok=True)
        return counts

    def assert_recovered(self, reference):
        """The scores are the undisturbed run's, and only tasks in flight were done again."""
        assert_same_scores(self.out, reference)
        starts = Counter(key for _, _, key in self.entries("started"))
        in_flight = Counter(key for _, _, key in self.entries("held"))
        assert len(starts) == sum(stage.tasks for stage in reference.manifest.stages.values())
        assert {key: n for key, n in starts.items() if n > 1 + in_flight[key]} == {}

    def close(self):
        for stage in STAGES:
            self.open_gate(stage)
        for command in self.commands:
            command.kill()
