"""Running `doe` as a user does, and watching all of its processes."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil


def measured_run(*arguments):
    """Wall seconds, peak resident MB summed over the processes, and run.json's stages."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "doe_dask", "run", *map(str, arguments), "--out", out]
        start, peak = time.monotonic(), 0
        process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        wall = time.monotonic() - start
        manifest = json.loads((Path(out) / "run.json").read_text())
    if manifest["status"] != "complete":
        raise SystemExit(f"{command} failed")
    return wall, peak / 1e6, manifest["stages"]
